"""The steps of docs/label-studio.md against a real Label Studio, on loopback. The reviewer is simulated.

LABELFLIP_TEST_LABEL_STUDIO names its `label-studio` program, which needs a virtual environment of its own.
"""

import json
import os
import secrets
from contextlib import suppress

import httpx
import polars as pl
import pytest

from labelflip.example import example_table
from tests.support.client import EXAMPLE_REQUEST, Client, expect
from tests.support.processes import Api, Process, free_port, wait_until

KEY = secrets.token_hex(8)
BY_SCORE = {"ordering": ["tasks:predictions_score"]}
CONFIG = """<View><Text name="applicant" value="$gender"/>
<Choices name="approved" toName="applicant"><Choice value="yes"/><Choice value="no"/></Choices></View>"""
# Or it would try whatever listens on Redis's usual port.
SETTINGS = """from core.settings.base import *
RQ_QUEUES.update({{name: {{"UNIX_SOCKET_PATH": {absent!r}, "DB": 0}} for name in RQ_QUEUES}})
SENTRY_DSN = ""
from label_studio.core.settings.label_studio import *
REDIS_ENABLED = False
"""


class LabelStudio(Process):
    def __init__(self, program, folder):
        port, token = free_port(), secrets.token_hex(20)
        (folder / "offline_settings.py").write_text(SETTINGS.format(absent=str(folder / "no-redis")))
        env = os.environ | {
            "COLLECT_ANALYTICS": "false",
            "LATEST_VERSION_CHECK": "false",
            "SENTRY_DSN": "",
            "FRONTEND_SENTRY_DSN": "",
            "SSRF_PROTECTION_ENABLED": "false",
            "NO_PROXY": "127.0.0.1",
            "LABEL_STUDIO_BASE_DATA_DIR": str(folder / "label-studio"),
            "XDG_CONFIG_HOME": str(folder),
            "XDG_DATA_HOME": str(folder),
            "PYTHONPATH": str(folder),
            "DJANGO_SETTINGS_MODULE": "offline_settings",
        }
        command = [program, "start", "--no-browser", "--internal-host", "127.0.0.1", "-p", port]
        account = ["--username", "reviewer@example.com", "--password", token, "--user-token", token]
        super().__init__([*command, *account, "--enable-legacy-api-token"], folder / "label-studio.log", env)
        self.client = Client(f"http://127.0.0.1:{port}")
        self.client.headers["Authorization"] = f"Token {token}"

    def wait_ready(self):
        wait_until(lambda: self.popen.poll() is not None or self.is_ready(), "Label Studio", seconds=400)
        return super().wait_ready()

    def is_ready(self):
        with suppress(httpx.TransportError):
            return self.client.get("/health").is_success


@pytest.fixture
def studio(tmp_path):
    if not (program := os.environ.get("LABELFLIP_TEST_LABEL_STUDIO")):
        pytest.skip("LABELFLIP_TEST_LABEL_STUDIO does not name a label-studio program")
    server = LabelStudio(program, tmp_path)
    try:
        with server.client as client:
            server.start()
            yield client
    finally:
        server.kill()


def choice(label):
    return [
        {"from_name": "approved", "to_name": "applicant", "type": "choices", "value": {"choices": [label]}}
    ]


def test_the_whole_loop(studio, tmp_path, running):
    api = running(Api(tmp_path, api_keys=f"team:{KEY}"))
    client = running(Client(api.url, KEY))
    settings = {"title": "loans", "label_config": CONFIG, "maximum_annotations": 2}
    project_id = expect(studio.post("/api/projects/", json=settings), 201)["id"]
    project = f"/api/projects/{project_id}"
    account = {"email": "annotator@example.com", "username": "annotator"}
    annotator = expect(studio.post("/api/users/", json=account), 201)["id"]
    made = {"completed_by": annotator, "ground_truth": False}  # An import is ground truth unless it says not.
    tasks = [
        {"annotations": [{"result": choice(row.pop("approved")), **made}], "data": row}
        for row in example_table(300).to_dicts()
    ]
    expect(studio.post(f"{project}/import", json=tasks), 201)

    def export():
        return studio.get(f"{project}/export", params={"exportType": "JSON"}).raise_for_status().content

    def prioritise(path):
        predictions = expect(client.get(f"{path}/label-studio/predictions"), 200)
        imported = expect(studio.post(f"{project}/import/predictions", json=predictions), 201)
        assert imported["created"] == len(predictions)
        current = {"model_version": predictions[0]["model_version"], "show_collab_predictions": False}
        expect(studio.patch(f"{project}/", json=current), 200)

    def listed(count):
        query = {
            "project": project_id,
            "page_size": count,
            "query": json.dumps(BY_SCORE),
        }
        return [task["id"] for task in expect(studio.get("/api/tasks/", params=query), 200)["tasks"]]

    def annotate(item, label, **fields):
        # What the button Label Tasks As Displayed asks for.
        action = {"id": "next_task", "project": project_id}
        served = expect(studio.post("/api/dm/actions/", params=action, json=BY_SCORE), 200)
        assert served["id"] == item["id"]
        body = {"result": choice(item[label]), **fields}
        return expect(studio.post(f"/api/tasks/{item['id']}/annotations/", json=body), 201)["id"]

    request = EXAMPLE_REQUEST | {"id_column": "id"}
    dataset_id = client.upload(export())
    job = client.run(dataset_id, **request)
    prioritise(f"/v1/jobs/{job['id']}")
    assert listed(20) == [row["id"] for row in client.ranking(job["id"])[:20]]

    review = (
        "/v1/reviews/"
        + expect(client.post("/v1/reviews", json=request | {"dataset_id": dataset_id}), 201)["id"]
    )
    batch = expect(client.post(f"{review}/batches", json={"size": 6}), 201)
    prioritise(f"{review}/batches/{batch['id']}")
    assert listed(6) == [item["id"] for item in batch["items"]]
    corrected, confirmed, skipped, revised, missed, edited = batch["items"]

    hook = {
        "project": project_id,
        "url": f"{api.url}{review}/label-studio/webhook",
        "headers": {"Authorization": f"Bearer {KEY}"},
        "send_for_all_actions": False,
        "actions": ["ANNOTATION_CREATED", "ANNOTATION_UPDATED"],
    }
    hook_id = expect(studio.post("/api/webhooks/", json=hook), 201)["id"]
    annotate(corrected, "suggested_label")
    annotate(confirmed, "label")
    annotate(skipped, "suggested_label", was_cancelled=True)
    first_thought = annotate(revised, "suggested_label")
    expect(studio.patch(f"/api/annotations/{first_thought}/", json={"result": choice(revised["label"])}), 200)
    expect(studio.delete(f"/api/webhooks/{hook_id}/"), 204)
    annotate(missed, "suggested_label")
    state = expect(client.get(review), 200)
    assert (state["reviewed"], state["corrected"]) == (3, 1)

    receipt = expect(client.post(f"{review}/label-studio/export", files={"file": export()}), 200)
    assert (receipt["recorded"], receipt["repeated"], receipt["ignored"]["earlier"]) == (1, 3, 300)
    before = pl.read_csv(client.get(f"/v1/jobs/{job['id']}/dataset?flips=0").content)
    after = pl.read_csv(client.get(f"{review}/dataset").content)
    assert set(after.filter(after["approved"] != before["approved"])["id"]) == {corrected["id"], missed["id"]}

    # Another person edits an annotation of the annotator's, and so has a vote of their own on that task.
    expect(studio.post("/api/webhooks/", json=hook), 201)
    (first,) = expect(studio.get(f"/api/tasks/{edited['id']}/annotations/"), 200)
    path, answer = f"/api/annotations/{first['id']}/", {"result": choice(edited["suggested_label"])}
    expect(studio.patch(path, json=answer), 200)
    expect(studio.patch(path, json={"ground_truth": True}), 200)
    me = expect(studio.get("/api/current-user/whoami"), 200)["id"]
    *_, edit, ruling = expect(client.get(f"{review}/verdicts"), 200)["items"]
    assert first["completed_by"] == annotator != me
    assert (edit["id"], edit["reviewer"], edit["adjudicate"]) == (edited["id"], me, False)
    assert (ruling["id"], ruling["adjudicate"], ruling["stands"]) == (edited["id"], True, True)

    next_week = {"dataset_id": client.upload(export()), "previous_review_id": state["id"]}
    assert expect(client.post("/v1/reviews", json=request | next_week), 201)["reviewed"] == 5
