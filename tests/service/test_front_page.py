"""The pages in a real browser. LABELFLIP_TEST_SCREENSHOTS names a folder for a picture of each step."""

import csv
import os
import re
from pathlib import Path

import polars as pl
import pytest
from playwright.sync_api import expect as sees

from labelflip import example_table
from tests.report.pages import MARKUP_GROUP, MARKUP_LABEL, MARKUP_NO, MARKUP_YES, markup_table
from tests.support.client import Client, expect, problem
from tests.support.jobs import ENDLESS, ENDLESS_ROWS
from tests.support.leftovers import files_holding
from tests.support.processes import Api

KEY = "s3cret-key"
BROWSER = {"Accept": "text/html,application/xhtml+xml"}


@pytest.fixture(scope="module")
def keyed(tmp_path_factory):
    with Api(tmp_path_factory.mktemp("front"), api_keys=f"ours:{KEY}") as api:
        yield api


@pytest.fixture
def signed_in(keyed):
    with Client(keyed.url) as client:
        client.headers.update(BROWSER)
        assert client.post("/sign-in", data={"key": KEY}).status_code == 303
        yield client


@pytest.mark.parametrize("width", [1280, 360])
def test_from_the_key_to_a_report_and_a_reviewed_sheet(keyed, browser, tmp_path, width):
    tab, faults, addresses = browser.new_page(viewport={"width": width, "height": 800}), [], []
    tab.on("console", lambda message: "Content Security" in message.text and faults.append(message.text))
    tab.on("request", lambda request: addresses.append(request.url))

    def look(step):
        assert tab.locator("script, img, blink, u, i").count() == 0
        assert tab.evaluate("document.documentElement.scrollWidth") <= width
        if folder := os.environ.get("LABELFLIP_TEST_SCREENSHOTS"):
            tab.screenshot(path=Path(folder, f"{width}-{step}.png"), full_page=True)

    def press(name):
        tab.get_by_role("button", name=name).click()

    def download(name):
        with tab.expect_download() as started:
            tab.get_by_role("link", name=name).first.click()
        return started.value.path()

    tab.goto(keyed.url)
    for key in ("wrong", KEY):
        look("sign-in")
        tab.get_by_label("API key").fill(key)
        press("Sign in")
    (table := markup_table()).write_csv(path := tmp_path / "<u>loans.csv")
    tab.get_by_label("Table CSV").set_input_files(path)
    press("Upload")
    tab.get_by_label("Label What").select_option(label=MARKUP_LABEL)
    tab.get_by_label("Group Who").select_option(label=MARKUP_GROUP)
    look("columns")
    press("Continue")
    tab.get_by_label("<i>male</i>").check()
    press("Rank the labels")
    sees(tab.get_by_role("alert")).to_contain_text("good outcome")  # And the other choice is still made.
    tab.get_by_label(MARKUP_YES).check()
    look("values")
    press("Rank the labels")
    sees(tab.locator(".plainly")).to_contain_text("<i>female</i>", timeout=60_000)
    look("report")
    with Client(keyed.url, KEY) as client:
        job = client.job(tab.url.rpartition("/")[2])
    assert job["request"]["group"]["privileged"] == ["<i>male</i>"]
    corrected = pl.read_csv(download("Corrected table"))
    assert (corrected[MARKUP_LABEL] != table[MARKUP_LABEL]).sum() == job["result"]["stop"]["flips"] > 0

    tab.get_by_role("link", name="Have people review").click()
    press("Start a review")
    tab.get_by_label("For reviewer").fill("<u>simulated")
    press("Make a batch")
    with Path(download("Sheet as CSV")).open(encoding="utf-8-sig", newline="") as file:
        rows = list(csv.DictReader(file))
    for verdict, message in (("perhaps", "perhaps"), (MARKUP_YES, "New verdicts: 50")):
        pl.DataFrame(rows).with_columns(verdict=pl.lit(verdict)).write_csv(tmp_path / "sheet.csv")
        tab.get_by_label("Filled sheet").set_input_files(tmp_path / "sheet.csv")
        press("Send the sheet")
        sees(tab.locator("[role=alert], [role=status]")).to_contain_text(message)
    look("review")
    changed = sorted(int(row["index"]) for row in rows if table[int(row["index"]), MARKUP_LABEL] == MARKUP_NO)
    reviewed = pl.read_csv(download("Corrected table"))
    assert (reviewed[MARKUP_LABEL] != table[MARKUP_LABEL]).arg_true().to_list() == changed != []
    tab.get_by_role("link", name="Report").click()
    look("review-report")
    tab.get_by_role("link", name="Home").click()
    sees(tab.locator("#reviews")).to_contain_text("50 verdicts")
    look("home")

    press("Sign out")
    tab.goto(keyed.url + job["links"]["report"])  # A link from elsewhere goes on after signing in.
    tab.get_by_label("API key").fill(KEY)
    press("Sign in")
    sees(tab.locator(".plainly")).to_be_visible()
    assert faults == []
    assert all(url.startswith(keyed.url) and KEY not in url for url in addresses)
    assert KEY not in str(tab.context.cookies())
    assert files_holding(keyed, KEY) == []
    tab.close()


def test_without_a_key_the_example_is_queued_for_trees_and_lands_on_its_report(api, browser):
    tab = browser.new_page()
    tab.goto(api.url)
    tab.get_by_role("button", name="Try the example").click()
    tab.get_by_label(re.compile("^\\s*yes")).check()
    tab.get_by_label("Model The kind").select_option(label="boosted trees")
    tab.get_by_text("More options").click()
    tab.get_by_label("Other options").fill('{"holdout": 0, "max_refits": 8}')
    tab.get_by_role("button", name="Rank the labels").click()
    sees(tab.locator("progress")).to_be_visible()
    sees(tab.locator(".status").first).to_have_text(re.compile("Not checked|No fair"), timeout=120_000)
    sees(tab.locator("footer")).to_contain_text("boosted trees")
    tab.close()


def test_a_cut_is_chosen_and_a_job_cancelled(keyed, signed_in):
    table = example_table(400)
    page = signed_in.post(
        "/tables", files={"file": ("t.csv", table.write_csv())}, data={"sheet": ""}
    ).headers["location"]
    form = {
        "label": table.columns.index("approved"),
        "group": table.columns.index("age"),
        "favorable": '"yes"',
    }
    job = signed_in.post(
        page,
        data=form
        | {
            "privileged_comparison": "gt",
            "privileged_limit": "40",
            "exclude": table.columns.index("income"),
            "more": '{"exclude": ["housing"]}',
        },
    ).headers["location"]
    with Client(keyed.url, KEY) as client:
        asked = client.job(job.rpartition("/")[2])["request"]
        assert (asked["group"]["privileged"]["gt"], asked["exclude"]) == (40, ["income", "housing"])
        job_id = expect(client.submit(client.upload(example_table(ENDLESS_ROWS)), **ENDLESS), 202)["id"]
    assert "The job was cancelled" in signed_in.post(f"/jobs/{job_id}/cancel", follow_redirects=True).text


@pytest.mark.parametrize("path", ["/example", "/sign-in", "/sign-out", "/v1/datasets"])
@pytest.mark.parametrize(
    "headers",
    [
        {"Origin": "http://other.example"},
        {"Origin": "null"},
        {"Origin": "http://127.0.0.1:1"},
        {"Sec-Fetch-Site": "same-site", "Sec-Fetch-Dest": "document"},
    ],
)
def test_another_site_cannot_act_through_a_browser(signed_in, path, headers):
    assert signed_in.post(path, headers=headers, data={"key": KEY}).status_code == 403


def test_another_site_can_link_to_a_page_but_not_read_or_frame_it(signed_in):
    def status(destination):
        return signed_in.get(
            "/", headers={"Sec-Fetch-Site": "cross-site", "Sec-Fetch-Dest": destination}
        ).status_code

    assert [status(destination) for destination in ("document", "iframe", "empty")] == [200, 403, 403]
    assert {signed_in.get(path).headers["x-frame-options"] for path in ("/", "/docs")} == {"DENY"}


@pytest.mark.parametrize("wanted", ["//other.example", "/\\other.example", "https://other.example", "/\t/x"])
def test_signing_in_leads_nowhere_else(signed_in, wanted):
    assert signed_in.post("/sign-in", data={"key": KEY, "wanted": wanted}).headers["location"] == "/"


def test_a_cookie_cannot_be_prolonged(keyed, signed_in):
    ((name, cookie),) = signed_in.cookies.items()
    end, _, signature = cookie.partition(".")
    for forged, status in ((cookie, 200), (f"{int(end) + 1}.{signature}", 401), ("", 401)):
        assert keyed.client.get("/v1/jobs", headers={"Cookie": f"{name}={forged}"}).status_code == status


def test_a_cookie_works_behind_a_proxys_own_password_but_not_beside_a_wrong_key(signed_in):
    for authorization, status in (("Basic dTpw", 200), ("Bearer wrong", 401)):
        assert signed_in.get("/v1/jobs", headers={"Authorization": authorization}).status_code == status


def test_errors_are_pages_for_browsers_alone(keyed, signed_in):
    for path in ("/nowhere", "/v1/jobs/absent/report"):
        response = signed_in.get(path)
        assert (response.status_code, response.headers["content-type"]) == (404, "text/html; charset=utf-8")
    with Client(keyed.url, KEY) as program:
        problem(program.get("/v1/jobs/absent/report", headers={"Accept": "text/html"}), 404)
