import json
import shutil
import sqlite3
from contextlib import closing
from datetime import UTC, datetime

import pytest

from labelflip.example import example_table
from tests.service.stored_format import KEY, REQUEST, SAMPLES
from tests.service.test_reviews import corrected, say, take
from tests.support.client import expect
from tests.support.leftovers import stored_files
from tests.support.processes import Api


def known_part(answer, expected):
    """The answer less any fields that have been added since the sample was written."""
    if isinstance(answer, dict) and isinstance(expected, dict):
        return {name: known_part(answer[name], value) for name, value in expected.items()}
    if isinstance(answer, list) and isinstance(expected, list):
        return [known_part(*pair) for pair in zip(answer, expected, strict=True)]
    return answer


@pytest.mark.parametrize("sample", SAMPLES, ids=lambda sample: sample.name)
def test_the_kept_data_folder_opens_whole(tmp_path, running, sample):
    shutil.copytree(sample, tmp_path / "data")
    api = running(Api(tmp_path))
    client, expected = api.client, json.loads((sample / "expected.json").read_text())
    ids = expected["ids"]

    for path, body in expected["json"].items():
        assert known_part(expect(client.get(path), 200), body) == body, path
    for path, text in expected["text"].items():
        assert client.get(path).text == text, path
    assert client.wait(ids["queued"])["status"] == "succeeded"
    assert client.run(ids["dataset"], headers=KEY, **REQUEST)["id"] == ids["succeeded"]
    old, new = client.job(ids["succeeded"]), client.run(ids["dataset"], **REQUEST)
    assert new["result"]["groups"] == old["result"]["groups"]
    assert new["result"]["baseline"]["validation"]["gap"] == old["result"]["baseline"]["validation"]["gap"]

    if "voted" in ids:
        old = client.job(ids["voted"])
        votes = [
            [(each["annotator"], each["votes"]) for each in job["result"]["annotators"]]
            for job in (old, client.run(old["dataset_id"], **REQUEST))
        ]
        assert sorted(votes[0]) == sorted(votes[1]) == [(name, 150) for name in "abc"]

    for dataset in client.get("/v1/datasets").json()["items"]:
        expect(client.delete(f"/v1/datasets/{dataset['id']}?force=true"), 204)
    assert stored_files(api) == []


def test_a_stored_review_keeps_its_corrections_and_goes_on(tmp_path, running):
    """To the sample's review come verdicts, as 0.1 stored them, that a majority would decide otherwise."""
    shutil.copytree(SAMPLES[0], tmp_path / "data")
    uploaded = example_table(150)["approved"].to_list()
    other = {"yes": "no", "no": "yes"}
    # Each verdict's reviewer, whether it changes the label, and its year. Then whether a change stood.
    rows = {
        10: ([("a", False, None), ("b", False, None), ("c", True, 2025)], True),
        11: ([("a", True, None), ("a", False, None)], True),
        12: ([("a", True, 2024), ("b", None, 2025)], False),
        13: ([("a", True, 2207), ("a", False, 2025)], True),
        14: ([("a", True, None)], True),
    }
    with closing(sqlite3.connect(tmp_path / "data" / "labelflip.db")) as database, database:
        review_id, number, text = database.execute("SELECT review_id, 2, entry_json FROM verdicts").fetchone()
        for row, (verdicts, _) in rows.items():
            for reviewer, changes, year in verdicts:
                label = None if changes is None else other[uploaded[row]] if changes else uploaded[row]
                at, number = year and datetime(year, 1, 1, tzinfo=UTC), number + 1
                entry = json.loads(text) | {"index": row, "label": label, "abstain": label is None}
                entry |= {"reviewer": reviewer, "decided_at": at and at.isoformat()}
                sides = label and label == "yes", uploaded[row] == "yes", bool(changes)
                values = review_id, number, row, number, at and at.timestamp(), *sides, json.dumps(entry)
                database.execute(f"INSERT INTO verdicts VALUES ({', '.join('?' * 9)})", values)
        database.execute("UPDATE reviews SET verdicts = ?", [number])
    client, review = running(Api(tmp_path)).client, f"/v1/reviews/{review_id}"

    def changed():
        labels = corrected(client, review)["approved"]
        return {row: labels[row] != uploaded[row] for row in rows}

    assert changed() == {row: stood for row, (_, stood) in rows.items()}
    state = expect(client.get(review), 200)
    assert (state["disputed"], state["label_bias"]) == (0, None)
    say(client, review, {"index": 13, "label": uploaded[13], "adjudicate": True})
    say(client, review, {"index": 14, "label": uploaded[14], "reviewer": "a"})
    assert (changed()[13], changed()[14]) == (False, False)
    assert len(take(client, review, 20)["items"]) == 20
