"""Whole jobs through HTTP and a real RQ worker, against answers from elsewhere."""

import io
from dataclasses import astuple

import pandas as pd
import pytest
from fairlearn.metrics import MetricFrame, selection_rate
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

from labelflip.example import example_table
from labelflip.options import RankOptions
from labelflip.problem.build import build_problem
from labelflip.ranking.run import run_ranking
from labelflip.tables import table_from_frame
from labelflip.wire import JobRequest
from labelflip_worker.settings import Settings
from labelflip_worker.store import open_store
from labelflip_worker.store.jobs import add_job
from tests.support.client import EXAMPLE_REQUEST, expect
from tests.support.jobs import answer
from tests.support.processes import Api, RedisServer, Worker
from tests.support.real_data import PAPER_DATASETS

INLINE, QUEUED = ("random", "entropy", "imp_if"), ("retrain", "expu")


@pytest.fixture(scope="module")
def worker(tmp_path_factory):
    folder = tmp_path_factory.mktemp("rq")
    with RedisServer(folder) as redis, Worker(folder, redis_url=redis.url) as worker:
        yield worker


@pytest.fixture(scope="module")
def rq_client(worker):
    with Api(worker.log_path.parent, **worker.settings) as api:
        yield api.client


def ran_on(worker, job):
    return any(line["job_id"] == job["id"] for line in worker.events("job started"))


def library_answer(method):
    options = RankOptions(**EXAMPLE_REQUEST, method=method)
    result, ranking = run_ranking(build_problem(table_from_frame(example_table()), options), options)
    return result.model_dump(mode="json") | {"timings": None}, ranking.to_dicts()


@pytest.mark.parametrize("method", INLINE + QUEUED)
def test_the_service_and_the_library_give_the_same_answer(client, example_id, rq_client, method):
    expected = library_answer(method)
    assert answer(client, client.run(example_id, method=method)) == expected
    assert answer(rq_client, rq_client.run(rq_client.upload(example_table()), method=method)) == expected


def test_an_inline_method_gives_the_same_answer_on_a_worker(worker, rq_client):
    job = rq_client.run(rq_client.upload(example_table()))
    # Only a large table is queued with an inline method, so the same request is queued by hand.
    with open_store(Settings(**worker.settings)) as store:
        queued = rq_client.wait(add_job(store, "default", JobRequest(**job["request"]), None, start=False))
    assert (ran_on(worker, job), ran_on(worker, queued)) == (False, True)
    assert answer(rq_client, queued) == answer(rq_client, job)


def trained_gap(csv, features, label, favorable, is_privileged):
    table = pd.read_csv(io.BytesIO(csv))
    encode = make_column_transformer(
        (StandardScaler(), make_column_selector(dtype_include="number")),
        (OneHotEncoder(), make_column_selector(dtype_exclude="number")),
    )
    model = make_pipeline(encode, LogisticRegression(solver="newton-cholesky", tol=1e-10))
    labels = table[label] == favorable
    decisions = model.fit(table[features], labels).predict(table[features])
    rates = MetricFrame(
        metrics=selection_rate, y_true=labels, y_pred=decisions, sensitive_features=is_privileged(table)
    ).by_group
    return rates.loc[False] - rates.loc[True]


@pytest.mark.parametrize(
    ("name", "method", "is_privileged"),
    [
        ("example", "imp_if", lambda table: table["gender"] == "male"),
        ("example", "expu", lambda table: table["gender"] == "male"),
        ("german", "retrain", lambda table: table["age"] > 45),
        ("adult", "imp_if", lambda table: table["sex"] == "Male"),
    ],
)
def test_a_model_trained_on_the_download_has_the_reported_gap(
    rq_client, real_data, name, method, is_privileged
):
    table, request = (example_table(), EXAMPLE_REQUEST) if name == "example" else astuple(real_data(name))
    job = rq_client.run(rq_client.upload(table), **request, method=method)
    result, label = job["result"], request["label"]
    assert result["stop"]["flips"] > 0
    for query, point in (("?flips=0", result["baseline"]), ("", result["stop"])):
        csv = rq_client.get(f"/v1/jobs/{job['id']}/dataset{query}").content
        gap = trained_gap(csv, result["features"], label["column"], label["favorable"], is_privileged)
        assert gap == pytest.approx(point["validation"]["gap"], abs=1e-9)
    assert abs(gap) <= 0.01


@pytest.mark.parametrize("name", PAPER_DATASETS)
def test_the_papers_methods_run_on_the_papers_data(worker, rq_client, real_data, name):
    dataset = real_data(name)
    dataset_id = rq_client.upload(dataset.path)
    baselines = []
    for method in INLINE + QUEUED:
        accepted = expect(rq_client.submit(dataset_id, **dataset.request, method=method), 201, 202)
        job = rq_client.wait(accepted["id"])
        assert job["status"] == "succeeded", job["error"]
        assert ran_on(worker, job) == (method in QUEUED)
        result = job["result"]
        assert sorted(row["index"] for row in rq_client.ranking(job["id"])) == list(
            range(result["rows"]["train"])
        )
        assert result["stop"]["reached"] or method in ("random", "entropy")
        baselines.append(result["baseline"]["validation"]["gap"])
    assert len(set(baselines)) == 1
