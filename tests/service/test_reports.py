import hashlib
import re
import subprocess
import sys
from pathlib import Path

import polars as pl
import pytest

from labelflip import example_table
from tests.report.pages import (
    MARKUP_GROUP,
    MARKUP_LABEL,
    MARKUP_NO,
    MARKUP_REQUEST,
    Page,
    markup_table,
)
from tests.support.client import Client, expect, problem
from tests.support.processes import Api, environment

EXAMPLE = Path(__file__).parents[2] / "examples" / "platform_flow.py"


@pytest.fixture(scope="module")
def markup_id(client):
    upload = ("<blink>name.csv", markup_table().write_csv().encode())
    return expect(client.post("/v1/datasets", files={"file": upload}), 201)["id"]


@pytest.fixture(scope="module")
def job(client, markup_id):
    return client.run(markup_id, **MARKUP_REQUEST)


@pytest.fixture(scope="module")
def paths(client, markup_id, job):
    other = client.run(markup_id, **MARKUP_REQUEST, method="massaging")
    review = expect(client.post("/v1/reviews", json={"dataset_id": markup_id, **MARKUP_REQUEST}), 201)
    verdicts = [
        {"index": row["index"], "label": row["suggested_label"]} for row in client.ranking(job["id"])[:60]
    ]
    expect(client.post(f"/v1/reviews/{review['id']}/verdicts", json={"verdicts": verdicts}), 200)
    return {
        "job": f"/v1/jobs/{job['id']}/report",
        "comparison": f"/v1/jobs/{job['id']}/report?compare={other['id']}",
        "review": f"/v1/reviews/{review['id']}/report",
    }


@pytest.fixture
def tab(browser):
    """A browser tab that notes its `errors` and its `requested` addresses."""
    page = browser.new_page()
    page.errors, page.requested = [], []
    page.on("console", lambda message: message.type == "error" and page.errors.append(message.text))
    page.on("pageerror", lambda error: page.errors.append(str(error)))
    page.on("request", lambda request: page.requested.append(request.url))
    yield page
    page.close()


def test_a_report_holds_what_it_takes_to_repeat_the_job(client, markup_id, job):
    response = client.get(f"/v1/jobs/{job['id']}/report")
    assert response.headers["content-type"] == "text/html; charset=utf-8"
    assert response.headers["content-security-policy"].startswith("default-src 'none'; style-src 'sha256-")
    page = Page(response.text)
    dataset = expect(client.get(f"/v1/datasets/{markup_id}"), 200)
    for text in (
        job["id"],
        dataset["sha256"],
        dataset["name"],
        f"numpy {job['versions']['numpy']}",
        MARKUP_NO,
    ):
        assert text in page.text
    request = page.text[page.text.index("Request {") + len("Request ") : page.text.rindex("}") + 1]
    again = client.post("/v1/jobs", content=request, headers={"Content-Type": "application/json"})
    assert expect(again, 201, 202)["request"] == job["request"]


@pytest.mark.parametrize("kind", ["job", "review"])
def test_a_report_gives_the_hash_of_the_corrected_table(client, paths, kind):
    table = client.get(paths[kind].replace("/report", "/dataset")).content
    assert f"as CSV SHA-256 {hashlib.sha256(table).hexdigest()}" in Page(client.get(paths[kind]).text).text


def test_a_report_saved_from_the_docs_page_is_an_html_file(api, tab, job):
    tab.goto(f"{api.url}/docs")
    operation = tab.locator("#operations-jobs-get_job_report")
    operation.locator(".opblock-summary-control").click()
    operation.get_by_role("button", name="Try it out").click()
    operation.get_by_placeholder("job_id").fill(job["id"])
    operation.get_by_role("button", name="Execute").click()
    with tab.expect_download() as download:
        operation.get_by_role("link", name="Download file").click()
    assert download.value.suggested_filename.endswith(".html")


def test_a_report_says_how_the_file_was_read(client):
    upload = ("loans.csv", example_table(400).write_csv(separator=";").encode("cp1252"))
    response = client.post("/v1/datasets?encoding=cp1252", files={"file": upload}, data={"separator": ";"})
    job_id = client.run(expect(response, 201)["id"])["id"]
    page = Page(client.get(f"/v1/jobs/{job_id}/report").text)
    assert 'read with {"encoding":"cp1252","separator":";"}' in page.text


def test_only_comparable_jobs_are_drawn_together(client, markup_id, example_id, job):
    def compare(*others):
        return client.get(f"/v1/jobs/{job['id']}/report", params={"compare": others})

    other_metric = client.run(markup_id, **MARKUP_REQUEST, metric="equal_opportunity")
    assert "differ in metric" in problem(compare(other_metric["id"]), 422)["detail"]
    assert "different datasets" in problem(compare(client.run(example_id)["id"]), 422)["detail"]
    problem(compare("job_absent"), 404)
    problem(compare(*[job["id"]] * 10), 422)


def test_another_tenants_job_cannot_be_drawn_in(tmp_path, running):
    api = running(Api(tmp_path, api_keys="ours:one,theirs:two"))
    ours, theirs = (running(Client(api.url, key)) for key in ("one", "two"))
    own, foreign = (client.run(client.upload(example_table(400)))["id"] for client in (ours, theirs))
    problem(ours.get(f"/v1/jobs/{own}/report", params={"compare": foreign}), 404)


def test_a_reviews_page_follows_its_verdicts(client, markup_id, paths):
    review = expect(client.get(paths["review"].removesuffix("/report")), 200)
    page = Page(client.get(paths["review"]).text)
    before, after = review["baseline"]["validation"], review["current"]["validation"]
    shares = (before["gap"], after["gap"], before["accuracy"], after["accuracy"])
    assert page.answer.startswith("How much of the gap is label error is not known")
    assert page.numbers_in_answer() == pytest.approx([60, 60, *(100 * share for share in shares)], abs=0.051)
    assert "Rows reviewed" in page.text
    assert "Simulated flips" not in page.text
    fresh = expect(client.post("/v1/reviews", json={"dataset_id": markup_id, **MARKUP_REQUEST}), 201)
    assert "No row has been judged" in Page(client.get(f"/v1/reviews/{fresh['id']}/report").text).answer


@pytest.mark.parametrize("kind", ["job", "comparison", "review"])
def test_a_browser_shows_markup_as_text_at_any_width(api, tab, paths, kind):
    tab.goto(api.url + paths[kind])
    assert tab.inner_text("h1") == f"{MARKUP_LABEL} by {MARKUP_GROUP}"
    assert tab.locator("script, img, blink, u, i").count() == 0
    assert tab.locator("svg.chart").first.is_visible()
    assert tab.evaluate("getComputedStyle(document.body).margin") == "0px"  # The policy let the styles in.
    for width in (1280, 760, 320):
        tab.set_viewport_size({"width": width, "height": 800})
        assert tab.evaluate("document.documentElement.scrollWidth") <= width
    if kind == "comparison":  # On a phone, the figures on unseen rows are in view.
        assert tab.locator(".stops").first.evaluate("table => table.getBoundingClientRect().right") <= 320
    assert (tab.errors, tab.requested) == ([], [api.url + paths[kind]])


def test_a_browser_opens_the_docs_page_from_the_service_alone(api, tab, markup_id):
    tab.goto(f"{api.url}/docs")
    operation = tab.locator("#operations-datasets-get_dataset")
    operation.locator(".opblock-summary-control").click()
    operation.get_by_role("button", name="Try it out").click()
    operation.get_by_placeholder("dataset_id").fill(markup_id)
    operation.get_by_role("button", name="Execute").click()
    assert "<blink>employment" in operation.locator(".live-responses-table pre").first.inner_text()
    assert tab.locator("blink").count() == 0
    assert tab.errors == []
    assert all(url.startswith((api.url, "data:")) for url in tab.requested)


def test_the_platform_example(api, tmp_path):
    example_table().write_csv(tmp_path / "loans.csv")
    command = [sys.executable, EXAMPLE, "loans.csv", "--url", api.url]
    done = subprocess.run(command, cwd=tmp_path, env=environment(), capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    rounds = re.findall(r"(\d+) corrected, gap (\S+)", done.stdout)
    assert abs(float(rounds[-1][1])) < abs(float(rounds[0][1]))
    corrected = pl.read_csv(next(tmp_path.glob("rev*.csv")))
    assert (corrected["approved"] != example_table()["approved"]).sum() == int(rounds[-1][0]) > 0
    assert corrected.drop("approved").equals(example_table().drop("approved"))
    assert len(list(tmp_path.glob("*.html"))) == 2
