"""Label Studio's formats, from generated tasks. test_label_studio_live.py has the real program."""

import json

import pytest

from labelflip.example import example_table
from tests.service.test_reviews import start, take, trail
from tests.support.client import EXAMPLE_REQUEST, expect, problem

EARLIER, LATER = "2020-01-01T00:00:00.000001Z", "2090-01-01T00:00:00.123456Z"


def annotation(task, label, at=LATER, control="approved", **fields):
    result = [{"from_name": control, "type": "choices", "value": {"choices": [label]}}]
    return {"id": task, "task": task, "completed_by": 2, "updated_at": at, "result": result, **fields}


def export(*added):
    tasks = []
    for task, row in enumerate(example_table(300).to_dicts(), 101):
        later = [each for each in added if each["task"] == task]
        annotations = [annotation(task, row.pop("approved"), EARLIER), *later]
        tasks.append({"id": task, "annotations": annotations, "data": row})
    return json.dumps(tasks).encode()


@pytest.fixture(scope="module")
def dataset_id(client):
    return client.upload(export())


@pytest.fixture
def review(client, dataset_id):
    return start(client, dataset_id, id_column="id")


def fire(client, review, annotated, action="ANNOTATION_CREATED"):
    event = {"action": action, "annotation": annotated, "project": {"token": "project-secret"}}
    return expect(client.post(f"{review}/label-studio/webhook", json=event), 200)


def test_predictions_put_the_best_task_lowest(client, dataset_id, review):
    job_id = client.run(dataset_id, **EXAMPLE_REQUEST | {"id_column": "id"})["id"]
    batch = take(client, review, 10)
    for path, version, rows in [
        (f"/v1/jobs/{job_id}", job_id, client.ranking(job_id)),
        (f"{review}/batches/{batch['id']}", batch["id"], batch["items"]),
    ]:
        assert expect(client.get(f"{path}/label-studio/predictions"), 200) == [
            {
                "task": row["id"],
                "model_version": version,
                "score": pytest.approx(rank / len(rows)),
                "result": [],
            }
            for rank, row in enumerate(rows, 1)
        ]


def test_other_ids_are_not_taken_for_task_ids(client, dataset_id):
    response = client.get(f"/v1/jobs/{client.run(dataset_id)['id']}/label-studio/predictions")
    assert problem(response, 422)["code"] == "no_task_ids"


def test_the_webhook_takes_only_real_answers(api, client, review):
    for annotated, cause in [
        (annotation(101, "yes", was_cancelled=True), "skipped"),
        (annotation(101, "yes", result=[]), "no_answer"),
        (annotation(101, "unsure"), "unknown_label"),
        (annotation(7, "yes"), "unknown_row"),
    ]:
        assert fire(client, review, annotated) == {"recorded": 0, "repeated": 0, "ignored": {cause: 1}}
    assert fire(client, review, annotation(101, "yes"), "ANNOTATIONS_DELETED")["recorded"] == 0
    assert fire(client, review, annotation(101, "yes"))["recorded"] == 1
    [entry] = trail(client, review)
    assert [entry[name] for name in ("index", "label", "reviewer", "decided_at")] == [0, "yes", 2, LATER]
    assert expect(client.get(review), 200)["reviewed"] == 1
    assert "project-secret" not in api.log


def test_a_later_export_adds_only_what_was_missed(client, review):
    heard, missed = annotation(101, "yes"), annotation(102, "no")
    fire(client, review, heard)
    receipt = expect(client.post(f"{review}/label-studio/export", content=export(heard, missed)), 200)
    assert receipt == {"recorded": 1, "repeated": 1, "ignored": {"earlier": 300}}
    assert [entry["id"] for entry in trail(client, review)] == [101, 102]


def test_an_export_that_cannot_give_verdicts_is_refused(client, review):
    url = f"{review}/label-studio/export"
    for content in (
        b"",
        b" \n",
        b"\xff",
        b"id,approved\n101,yes\n",
        b'[{"id": 101, "approved": "yes"}]',
        export()[:-50],
    ):
        assert problem(client.post(url, content=content), 422)["code"] == "not_an_export"
    assert problem(client.post(f"{url}?from_name=check", content=export()), 422)["code"] == "unknown_control"


def test_an_edit_belongs_to_its_editor_and_ground_truth_adjudicates(client, review):
    fire(client, review, annotation(101, "yes"))
    fire(client, review, annotation(101, "no", updated_by=3), "ANNOTATION_UPDATED")
    assert expect(client.get(review), 200)["disputed"] == 1
    fire(client, review, annotation(101, "no", updated_by={"id": 3}, ground_truth=True), "ANNOTATION_UPDATED")
    said = [(each["reviewer"], each["adjudicate"], each["stands"]) for each in trail(client, review)]
    assert said == [(2, False, False), (3, False, False), (3, True, True)]
