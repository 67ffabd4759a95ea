import re
import stat

import pytest
from fastapi.routing import iter_route_contexts

from labelflip.example import example_table
from labelflip_service.http.access import load_keys, parse_keys
from labelflip_service.http.app import create_app
from labelflip_worker.errors import SetupError
from labelflip_worker.settings import Settings
from tests.support.client import EXAMPLE_REQUEST, Client, expect, problem
from tests.support.leftovers import begin_upload, files_holding
from tests.support.processes import Api

ROUTES = [
    (method, route.path)
    for route in iter_route_contexts(create_app().routes)
    for method in sorted(route.methods or [])
    if method != "HEAD"
]
PAGES = [
    (method, path)
    for method, path in ROUTES
    if not path.startswith(("/v1/", "/docs", "/openapi", "/metrics", "/healthz", "/readyz"))
]
PUBLIC = {"/healthz", "/readyz", "/docs", "/openapi.json"}
# Calls that take no id and give nothing of a tenant's.
NO_TENANT_DATA = {
    ("POST", "/v1/datasets"),
    ("GET", "/v1/limits"),
    ("GET", "/metrics"),
    ("GET", "/docs/oauth2-redirect"),
}


@pytest.fixture(scope="module")
def keyed(tmp_path_factory):
    with Api(
        tmp_path_factory.mktemp("keyed"), api_keys="ours:s3cret-a, theirs:s3cret:b,ours:s3cret-c"
    ) as api:
        yield api


@pytest.fixture(scope="module")
def owner(keyed):
    with Client(keyed.url, "s3cret-a") as client:
        yield client


@pytest.fixture(scope="module")
def stranger(keyed):
    with Client(keyed.url, "s3cret:b") as client:
        yield client


@pytest.fixture(scope="module")
def ids(owner):
    """One of the owner's resources for each parameter of a path. A new parameter needs an entry."""
    dataset_id = owner.upload(example_table(400).with_row_index("id").drop("applicant_id"))
    request = EXAMPLE_REQUEST | {"id_column": "id"}  # Label Studio's calls need task ids.
    review_id = expect(owner.post("/v1/reviews", json=request | {"dataset_id": dataset_id}), 201)["id"]
    return {
        "dataset_id": dataset_id,
        "job_id": owner.run(dataset_id, **request)["id"],
        "review_id": review_id,
        "batch_id": expect(owner.post(f"/v1/reviews/{review_id}/batches", json={}), 201)["id"],
    }


def bodies(ids):
    """A valid body for each call that needs one."""
    request = EXAMPLE_REQUEST | {"dataset_id": ids["dataset_id"]}
    return {
        ("POST", "/v1/jobs"): request,
        ("POST", "/v1/reviews"): request,
        ("POST", "/v1/reviews/{review_id}/batches"): {},
        ("POST", "/v1/reviews/{review_id}/verdicts"): {"verdicts": [{"index": 0, "label": "yes"}]},
        ("POST", "/v1/reviews/{review_id}/label-studio/webhook"): {"action": "PROJECT_UPDATED"},
    }


@pytest.mark.parametrize(("method", "path"), ROUTES)
@pytest.mark.parametrize("authorization", ["", "Bearer wrong", "Basic s3cret-a", "Bearer ours"])
def test_every_route_needs_a_key(keyed, method, path, authorization):
    response = keyed.client.request(
        method, re.sub("{.*?}", "x", path), headers={"Authorization": authorization}
    )
    if path in PUBLIC:
        assert response.status_code == 200
    elif path in ("/", "/sign-in"):
        assert 'type="password"' in response.text
    else:
        assert problem(response, 401)["code"] == "unauthorized"
        assert response.headers["www-authenticate"] == "Bearer"


@pytest.mark.parametrize(
    ("method", "path"), [route for route in ROUTES if route[1] not in PUBLIC and route not in PAGES]
)
def test_no_route_shows_or_changes_another_tenants_data(owner, stranger, ids, method, path):
    def owners_view():
        return [
            owner.get(path.format(**ids)).content
            for method, path in ROUTES
            # A review's report says when it was made.
            if method == "GET" and path.startswith("/v1/") and path != "/v1/reviews/{review_id}/report"
        ]

    before = owners_view() if method != "GET" else None
    body = bodies(ids).get((method, path))
    response = stranger.request(method, path.format(**ids), json=body)
    assert not any(resource_id in response.text for resource_id in ids.values())
    if "{" in path or body is not None:
        assert problem(response, 404)["code"].endswith("_not_found")
        if method == "GET":
            assert owner.get(path.format(**ids)).status_code == 200
    elif (method, path) not in NO_TENANT_DATA:
        assert expect(response, 200) == {"total": 0, "items": []}
        assert owner.get(path).json()["total"] > 0
    assert before is None or owners_view() == before


@pytest.mark.parametrize(("method", "path"), [page for page in PAGES if "{" in page[1] or page[1] == "/"])
def test_no_page_shows_or_changes_another_tenants_data(stranger, ids, method, path):
    response = stranger.request(method, path.format(**ids))
    assert not any(resource_id in response.text for resource_id in ids.values())
    assert response.status_code == (200 if path == "/" else 404)


@pytest.mark.parametrize("field", ["validation_dataset_id", "test_dataset_id"])
def test_a_split_cannot_name_another_tenants_dataset(stranger, ids, field):
    own = stranger.upload(example_table(400))
    problem(stranger.submit(own, split={field: ids["dataset_id"]}), 404)
    expect(stranger.delete(f"/v1/datasets/{own}"), 204)


def test_a_review_cannot_continue_another_tenants(stranger, ids):
    own = stranger.upload(example_table(400))
    request = EXAMPLE_REQUEST | {"dataset_id": own, "previous_review_id": ids["review_id"]}
    assert problem(stranger.post("/v1/reviews", json=request), 404)["code"] == "review_not_found"
    expect(stranger.delete(f"/v1/datasets/{own}"), 204)


def test_two_keys_with_one_name_are_one_tenant(keyed, ids):
    with Client(keyed.url, "s3cret-c") as client:
        assert client.job(ids["job_id"])["status"] == "succeeded"
    assert files_holding(keyed, "s3cret") == []


def test_the_key_is_checked_before_the_body_is_read(keyed):
    with begin_upload(keyed, 1000, b"") as connection:
        assert connection.recv(100).startswith(b"HTTP/1.1 401")


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({"Host": "localhost:8000"}, 200),
        ({"Host": "[::1]:8000"}, 200),
        ({"Host": "localhost:8000", "Origin": "http://localhost:8000", "Sec-Fetch-Site": "same-origin"}, 200),
        ({"Host": "other.example"}, 403),
        ({"Host": "127.0.0.1.other.example"}, 403),
        ({"Host": "localhost:8000", "Origin": "http://localhost:3000"}, 403),
        ({"Origin": "null"}, 403),
        ({"Sec-Fetch-Site": "cross-site"}, 403),
        ({"X-Forwarded-For": "192.0.2.1"}, 403),
    ],
)
def test_without_a_key_only_local_callers_are_answered(client, headers, status):
    assert client.get("/v1/datasets", headers=headers).status_code == status


def test_a_link_from_another_site_opens_the_docs(client):
    assert client.get("/docs", headers={"Sec-Fetch-Site": "cross-site"}).status_code == 200
    assert client.get("/docs", headers={"Host": "other.example"}).status_code == 403


def test_listening_wider_makes_a_lasting_private_key_for_the_same_data(tmp_path, running):
    with Api(tmp_path) as keyless:
        dataset_id = keyless.client.upload(example_table(100))
    wide = running(Api(tmp_path, host="0.0.0.0"))
    key_file = wide.data_dir / "api-key"
    key = key_file.read_text().strip()
    assert stat.S_IMODE(key_file.stat().st_mode) == 0o600
    assert stat.S_IMODE((wide.data_dir / "labelflip.db").stat().st_mode) == 0o600
    assert str(key_file) in wide.log
    assert key not in wide.log
    problem(wide.client.get("/v1/datasets"), 401)
    expect(running(Client(wide.url, key)).get(f"/v1/datasets/{dataset_id}"), 200)
    assert load_keys(Settings(data_dir=wide.data_dir), "0.0.0.0") == parse_keys(f"default:{key}")


def test_replicas_on_a_shared_database_must_be_given_keys(tmp_path):
    with pytest.raises(SetupError, match="LABELFLIP_API_KEYS"):
        load_keys(Settings(data_dir=tmp_path, database_url="postgresql://unused.invalid/db"), "0.0.0.0")


@pytest.mark.parametrize("keys", ["hunter2", "a:", ":hunter2", "a:hunter2,b:hunter2", " ", "a:hunter 2"])
def test_malformed_keys_are_refused_without_being_shown(keys):
    with pytest.raises(SetupError, match="LABELFLIP_API_KEYS") as refusal:
        parse_keys(keys)
    assert "hunter" not in str(refusal.value)


def test_only_the_named_tenant_reads_the_metrics_of_several(owner, stranger, tmp_path):
    assert {problem(each.get("/metrics"), 403)["code"] for each in (owner, stranger)} == {"not_operator"}
    with Api(tmp_path, api_keys="ours:a,watcher:b", metrics_tenant="watcher") as api:
        for key, status in (("a", 403), ("b", 200)):
            with Client(api.url, key) as client:
                assert client.get("/metrics").status_code == status
