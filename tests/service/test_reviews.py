"""Reviews over HTTP. Every reviewer here is simulated."""

import threading
import time
from concurrent.futures import ThreadPoolExecutor
from itertools import permutations

import httpx
import polars as pl
import pytest

from labelflip.example import example_table
from labelflip_worker.settings import Settings
from labelflip_worker.store import open_store
from labelflip_worker.store.deletion import delete_expired
from tests.support.client import EXAMPLE_REQUEST, Client, expect, problem
from tests.support.leftovers import files_holding
from tests.support.processes import Api, wait_until

TABLE = example_table()


def start(client, dataset_id, **fields):
    review = expect(
        client.post("/v1/reviews", json=EXAMPLE_REQUEST | {"dataset_id": dataset_id} | fields), 201
    )
    return f"/v1/reviews/{review['id']}"


def take(client, review, size, **fields):
    return expect(client.post(f"{review}/batches", json={"size": size, **fields}), 201)


def say(client, review, *verdicts):
    return expect(client.post(f"{review}/verdicts", json={"verdicts": verdicts}), 200)


def trail(client, review):
    return expect(client.get(f"{review}/verdicts", params={"limit": 1000}), 200)["items"]


def corrected(client, review):
    return pl.read_csv(client.get(f"{review}/dataset").raise_for_status().content)


def indices(batch):
    return [item["index"] for item in batch["items"]]


@pytest.fixture
def review(client, example_id):
    return start(client, example_id)


def test_verdicts_correct_the_table_and_the_model(client, review):
    assert corrected(client, review).equals(TABLE)
    items = take(client, review, 30)["items"]
    verdicts = [
        *({"id": item["id"], "label": item["suggested_label"].upper()} for item in items[:20]),
        *({"index": item["index"], "label": item["label"]} for item in items[20:29]),
        {"index": items[29]["index"], "abstain": True},
    ]
    state = say(client, review, *verdicts)
    assert [state[name] for name in ("reviewed", "corrected", "abstained", "remaining")] == [29, 20, 1, 1970]
    assert [point["reviewed"] for point in state["trajectory"]] == [0, 29]
    assert say(client, review, *verdicts) == state == expect(client.get(review), 200)
    assert len(trail(client, review)) == 30

    table = corrected(client, review)
    assert table.drop("approved").equals(TABLE.drop("approved"))
    assert set((table["approved"] != TABLE["approved"]).arg_true()) == {item["index"] for item in items[:20]}
    fresh = client.run(client.upload(table), holdout=0)["result"]["baseline"]["validation"]
    assert state["current"]["validation"]["gap"] == fresh["gap"]
    assert state["current"]["validation"]["soft_gap"] == pytest.approx(fresh["soft_gap"], abs=1e-7)


def test_a_row_comes_back_only_when_given_back_or_when_its_lease_ends(client, example_id):
    review = start(client, example_id, aim="parity", audit_share=0)
    first, second = take(client, review, 5), take(client, review, 5, lease_seconds=0.05)
    assert not set(indices(first)) & set(indices(second))
    time.sleep(0.1)
    assert indices(take(client, review, 5)) == indices(second)
    say(client, review, {"index": indices(first)[0], "abstain": True})
    expect(client.delete(f"{review}/batches/{first['id']}"), 204)
    assert indices(take(client, review, 4)) == indices(first)[1:]
    assert len(indices(take(client, review, 5000))) == 1990
    assert indices(take(client, review, 1)) == []


def test_a_repeated_request_gets_the_same_batch(client, review):
    headers = {"Idempotency-Key": review}
    first, again = (expect(client.post(f"{review}/batches", json={}, headers=headers), 201) for _ in range(2))
    assert first == again


def test_a_reviewers_last_decision_counts_in_any_order_of_arrival(client, review):
    verdicts = [
        {"label": "no", "decided_at": "2025-03-01T09:00:00Z", "note": "a\0b"},
        {"label": "no", "decided_at": "2025-03-01T12:00:00+02:00"},
        {"label": "yes", "decided_at": "2025-03-01T11:00:00Z"},
    ]
    tied = [{"label": label, "decided_at": "2025-03-01T11:00:00Z"} for label in ("yes", "no")]
    for row, order in enumerate([*permutations(verdicts), *permutations(tied)]):
        for verdict in order:
            say(client, review, verdict | {"index": row})
    entries = trail(client, review)
    assert (len(entries), entries[0]["note"]) == (22, "a\0b")
    assert [entry["label"] for entry in entries if entry["stands"]][:6] == ["yes"] * 6
    labels = corrected(client, review)["approved"].to_list()
    assert labels[:6] == ["yes"] * 6
    assert labels[6] == labels[7]


def test_batches_can_be_listed_and_fetched(client, review):
    first, second = take(client, review, 5, reviewer="a\0b"), take(client, review, 7)
    listed = expect(client.get(f"{review}/batches"), 200)
    assert [(each["id"], each["size"], each["reviewer"]) for each in listed["items"]] == [
        (second["id"], 7, None),
        (first["id"], 5, "a\0b"),
    ]
    assert expect(client.get(f"{review}/batches/{first['id']}"), 200) == first


@pytest.mark.parametrize(
    "bad",
    [
        {"index": 2000, "label": "yes"},
        {"index": -1, "label": "yes"},
        {"id": "nobody", "label": "yes"},
        {"index": 5, "id": "A000001", "label": "yes"},
        {"index": 5, "label": "maybe"},
        {"index": 5},
        {"index": 5, "label": "yes", "abstain": True},
        {"index": 5, "label": "yes", "decided_at": "2025-03-01T11:00:00"},
        {"index": 0, "label": "no"},
    ],
)
def test_one_bad_verdict_refuses_them_all(client, review, bad):
    response = client.post(f"{review}/verdicts", json={"verdicts": [{"index": 0, "label": "yes"}, bad]})
    assert problem(response, 422)["detail"].startswith(("verdicts[1]", "body.verdicts.1"))
    assert trail(client, review) == []


@pytest.mark.parametrize("separate", [False, True])
def test_indices_survive_unlabelled_rows_splits_and_many_valued_labels(client, separate):
    row = pl.int_range(pl.len())
    grade = pl.when(pl.col("approved") == "no").then(0).otherwise(1 + row % 2)
    table = TABLE.with_columns(approved=pl.when(row >= 10).then(grade))
    split = {"validation_dataset_id": client.upload(table[:900])} if separate else {"column": "part"}
    if not separate:
        table = table.with_columns(part=pl.Series(["train", "validation", "train", "test"] * 500))
    review = start(
        client, client.upload(table), label={"column": "approved", "favorable": [1, 2]}, split=split
    )
    refusal = client.post(f"{review}/verdicts", json={"verdicts": [{"index": 0, "label": 1}]})
    assert problem(refusal, 422)["code"] == "unlabelled_row"
    up, within = (table.with_row_index().filter(row % 2 == 0, approved=value)["index"][0] for value in (0, 1))
    state = say(client, review, {"index": up, "label": "2"}, {"index": within, "label": 2.0})
    assert (state["corrected"], state["current"]["flips"]) == (2, 1)
    assert corrected(client, review)["approved"].gather([up, within]).to_list() == [2, 2]
    trains = set(range(10, 2000, 1 if separate else 2))
    assert set(indices(take(client, review, 2000))) == trains - {up, within}


def test_verdicts_carry_over_by_id(client, review):
    items = take(client, review, 40)["items"]
    before = say(client, review, *({"id": item["id"], "label": item["suggested_label"]} for item in items))
    # The new export is reordered, has the corrections in it, has lost one row and has gained others.
    kept = corrected(client, review).filter(pl.col("applicant_id") != items[0]["id"]).reverse()
    grown = client.upload(pl.concat([example_table(2200)[2000:], kept]))
    later = start(client, grown, previous_review_id=before["id"])
    state = expect(client.get(later), 200)
    assert (state["reviewed"], state["corrected"]) == (39, 0)
    assert "verdicts_not_carried" in [notice["code"] for notice in state["notices"]]
    assert {entry["carried_from"] for entry in trail(client, later)} == {before["id"]}
    rest = take(client, later, 5000)["items"]
    assert len(rest) == 2199 - 39
    assert not {item["id"] for item in rest} & {item["id"] for item in items}
    assert rest[0]["probability_wrong"] > 0.5  # They still count as corrections, not as confirmations.
    request = EXAMPLE_REQUEST | {"dataset_id": grown, "previous_review_id": before["id"], "id_column": None}
    assert problem(client.post("/v1/reviews", json=request), 422)["code"] == "cannot_carry_over"


def test_verdicts_outlast_retention_and_any_deletion_that_is_not_forced(tmp_path, running):
    api = running(Api(tmp_path))
    client = api.client
    dataset_id = client.upload(TABLE)
    idle, review = start(client, dataset_id), start(client, dataset_id)
    take(client, review, 5)
    say(client, review, {"index": 0, "label": "yes", "note": "a-telling-note"})
    with open_store(Settings(data_dir=api.data_dir)) as store:
        delete_expired(store, days=1e-9)
    problem(client.get(idle), 404)
    assert problem(client.delete(f"/v1/datasets/{dataset_id}"), 409)["code"] == "dataset_has_verdicts"
    assert len(trail(client, review)) == 1
    expect(client.delete(f"/v1/datasets/{dataset_id}?force=true"), 204)
    problem(client.get(review), 404)
    assert files_holding(api, "a-telling-note") == files_holding(api, "A000") == []


def test_eight_reviewers_two_replicas_and_a_restart(tmp_path, running, database_url, storage_url):
    shared = {"database_url": database_url, "storage_url": storage_url}
    replicas = [running(Api(tmp_path / name, **shared)) for name in "ab"]
    review = start(replicas[0].client, replicas[0].client.upload(TABLE))
    handed_out, acknowledged, restarted = [], {}, threading.Event()

    def reviewer(number):
        def post(path, body, key):
            def attempt():
                try:
                    response = client.post(f"{review}/{path}", json=body, headers={"Idempotency-Key": key})
                except httpx.TransportError:
                    return None
                return expect(response, 200, 201)

            return wait_until(attempt, "an answer")

        with Client(replicas[number % 2].url) as client:
            for turn in range(8):
                if turn == 7:
                    restarted.wait(120)
                rows = indices(post("batches", {"size": 10}, f"{number}-{turn}"))
                handed_out.extend(rows)
                said = {row: "yes" if row % 3 else "no" for row in rows}
                post("verdicts", {"verdicts": [{"index": k, "label": v} for k, v in said.items()]}, "unused")
                acknowledged.update(said)

    with ThreadPoolExecutor(8) as pool:
        reviewers = [pool.submit(reviewer, number) for number in range(8)]
        wait_until(lambda: len(acknowledged) >= 200 or any(each.done() for each in reviewers))
        replicas[0].kill()
        replicas[0].start()
        restarted.set()
        for each in reviewers:
            each.result()

    assert len(handed_out) == len(set(handed_out)) == 640
    entries = trail(replicas[0].client, review)
    assert sorted((entry["index"], entry["label"]) for entry in entries) == sorted(acknowledged.items())
    # A review that is given the same verdicts at once, on the other replica, ends in the same state.
    twin = start(replicas[1].client, expect(replicas[0].client.get(review), 200)["dataset_id"])
    at_once = say(replicas[1].client, twin, *({"index": k, "label": v} for k, v in acknowledged.items()))
    assert expect(replicas[0].client.get(review), 200)["current"] == at_once["current"]
    rests = (take(replicas[at].client, each, 5000)["items"] for at, each in enumerate((review, twin)))
    ours, theirs = (sorted(items, key=lambda item: item["index"]) for items in rests)
    assert ours == theirs
    draws = expect(replicas[0].client.get(f"{review}/draws"), 200)["items"]
    drawn = [
        (each["verdicts"], index) for each in draws if each["verdicts"] < 640 for index in each["indices"]
    ]
    assert len(set(drawn)) >= len(drawn) - 1 > 20  # Batches made at the same moment do not share their draws.
