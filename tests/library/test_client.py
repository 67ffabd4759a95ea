"""The client, against a real service and through a proxy of the test's own that loses answers."""

import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import httpx
import pytest

import labelflip
from labelflip.library import client as client_module
from labelflip.library import connection, served
from tests.support.client import EXAMPLE_REQUEST, expect
from tests.support.processes import Api, free_port

TABLE = labelflip.example_table(600)


@pytest.fixture(scope="module")
def own_api(tmp_path_factory):
    with Api(
        tmp_path_factory.mktemp("client"), api_keys="a:one,b:two,c:three,d:four", max_bytes=200_000
    ) as api:
        yield api


def totals(api, key):
    with httpx.Client(base_url=api.url, headers={"Authorization": f"Bearer {key}"}, trust_env=False) as http:
        return [expect(http.get(f"/v1/{kind}"), 200)["total"] for kind in ("datasets", "jobs", "reviews")]


@pytest.fixture
def flaky_url(own_api, monkeypatch):
    """Of every three calls, one is carried out and never answered, one gets a 503, and one goes through."""
    monkeypatch.setattr(connection, "_LONGEST_PAUSE_SECONDS", 0)
    calls = iter(range(10_000))

    class Flaky(BaseHTTPRequestHandler):
        def forward(self):
            body, turn = self.rfile.read(int(self.headers.get("Content-Length", 0))), next(calls) % 3
            answer = httpx.Response(503, text="Bad gateway")
            if turn != 1:
                answer = upstream.request(self.command, self.path, headers=dict(self.headers), content=body)
            if turn != 0:
                self.send_response(answer.status_code)
                self.end_headers()
                self.wfile.write(answer.content)

        do_GET = do_POST = do_DELETE = forward

        def log_message(self, *_):
            pass

    with (
        httpx.Client(base_url=own_api.url, timeout=180, trust_env=False) as upstream,
        ThreadingHTTPServer(("127.0.0.1", 0), Flaky) as server,
    ):
        threading.Thread(target=server.serve_forever).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


def test_lost_answers_are_retried_and_create_nothing_twice(own_api, flaky_url):
    with labelflip.Client(flaky_url, "one") as client:
        outcome = client.rank(TABLE, **EXAMPLE_REQUEST, method="retrain")
        assert outcome.ranking.equals(labelflip.rank(TABLE, **EXAMPLE_REQUEST, method="retrain").ranking)
        review = client.review(TABLE, **EXAMPLE_REQUEST)
        batch = review.next_batch(10)
        assert batch.equals(labelflip.Review(TABLE, **EXAMPLE_REQUEST).next_batch(10))
        assert review.record(batch).reviewed == len(review.verdicts) == 10
        assert totals(own_api, "one") == [2, 1, 1]
        outcome.delete()
        review.delete()
    assert totals(own_api, "one") == [0, 0, 0]


def test_a_refused_or_interrupted_job_leaves_no_table_behind(own_api):
    def interrupt(stage, fraction):
        raise KeyboardInterrupt

    with labelflip.Client(own_api.url, "two\n") as client:
        with pytest.raises(labelflip.OptionsError, match="salary"):
            client.rank(TABLE, **EXAMPLE_REQUEST, exclude=["salary"], test=TABLE)
        with pytest.raises(KeyboardInterrupt):
            client.rank(TABLE, **EXAMPLE_REQUEST, method="fewest_flips", progress=interrupt)
    assert totals(own_api, "two") == [0, 0, 0]


def test_rankings_and_verdicts_come_whole_across_pages(own_api, monkeypatch):
    monkeypatch.setattr(client_module, "_ROWS_A_PAGE", 250)
    monkeypatch.setattr(served, "_VERDICTS_A_PAGE", 7)
    with labelflip.Client(own_api.url, "three") as client:
        assert client.rank(TABLE, **EXAMPLE_REQUEST).ranking.equals(
            labelflip.rank(TABLE, **EXAMPLE_REQUEST).ranking
        )
        review = client.review(TABLE, **EXAMPLE_REQUEST)
        review.record(batch := review.next_batch(20).with_columns(label="suggested_label"))
        reopened = client.open_review(review.id)
        assert [each.index for each in reopened.verdicts] == batch["index"].to_list()
        assert reopened.corrected().equals(review.corrected())
        assert (
            labelflip.Review(TABLE, **EXAMPLE_REQUEST, previous=reopened).result.current
            == review.result.current
        )


def test_refusals_that_only_a_service_can_make(own_api, tmp_path):
    def refusal(call):
        with pytest.raises(labelflip.LabelflipError) as failure:
            call()
        return type(failure.value), failure.value.code

    labelflip.example_table(50_000).write_csv(large := tmp_path / "large.csv")
    with labelflip.Client(own_api.url, "four") as client:
        assert refusal(lambda: client.rank(large, **EXAMPLE_REQUEST)) == (
            labelflip.LimitError,
            "body_too_large",
        )
        assert refusal(lambda: client.rank(TABLE, **EXAMPLE_REQUEST, max_rows=9))[1] == "service_limit"
        assert refusal(lambda: client.open_review("review_0")) == (
            labelflip.NotFoundError,
            "review_not_found",
        )
    for url, code in ((own_api.url, "unauthorized"), (f"http://127.0.0.1:{free_port()}", "unreachable")):
        with labelflip.Client(url, "wrong", retries=1) as client:
            assert refusal(lambda: client.rank(TABLE, **EXAMPLE_REQUEST)) == (labelflip.ServiceError, code)


def test_a_file_that_has_changed_is_not_saved_with_the_verdicts_on_its_old_rows(own_api, tmp_path):
    TABLE.write_csv(path := tmp_path / "loans.csv")
    with labelflip.Client(own_api.url, "four") as client:
        review = client.review(path, **EXAMPLE_REQUEST)
        TABLE.reverse().write_csv(path)
        with pytest.raises(labelflip.TableError, match="has changed"):
            review.save(tmp_path / "saved")


def test_an_outcome_outlives_its_clients_block(own_api):
    with labelflip.Client(own_api.url, "four", timeout=None) as client:
        outcome = client.rank(TABLE, **EXAMPLE_REQUEST)
    assert outcome.corrected(0).equals(TABLE)


@pytest.mark.parametrize("url", [None, "", "localhost:8000", "http://127.0.0.1:80a"])
def test_an_address_that_cannot_work_is_refused_at_once(url):
    with pytest.raises(labelflip.OptionsError, match="address"):
        labelflip.Client(url)
