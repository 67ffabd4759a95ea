"""Runs the library for a page, and reads pages as a browser would."""

import re
import shutil
from contextlib import contextmanager
from html import unescape
from html.parser import HTMLParser

import polars as pl
import pytest
from playwright.sync_api import sync_playwright

import labelflip
from labelflip.options import RankOptions
from labelflip.report import Run, job_report
from tests.support.client import EXAMPLE_REQUEST

CHROMIUM_FLAGS = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]
MARKUP_LABEL, MARKUP_GROUP = "</title><script>document.title='x'</script>", '"><img src=x> $\\bad{$ 性别'
MARKUP_YES, MARKUP_NO = "<u>yes</u> &amp;", "</style>{{ 7 * 7 }}"
MARKUP_REQUEST = {
    "label": {"column": MARKUP_LABEL, "favorable": MARKUP_YES},
    "group": {"column": MARKUP_GROUP, "privileged": ["<i>male</i>"]},
    "id_column": "<blink>id",
}


def markup_table():
    """The example table, with markup in every header and in every column of text."""
    names = {"approved": MARKUP_LABEL, "gender": MARKUP_GROUP, "applicant_id": "<blink>id"}
    texts = ("applicant_id", "education", "employment", "housing")
    return (
        labelflip.example_table()
        .with_columns(
            pl.col("approved").replace({"yes": MARKUP_YES, "no": MARKUP_NO}),
            gender="<i>" + pl.col("gender") + "</i>",
            **{name: "<blink>" + pl.col(name) for name in texts},
        )
        .rename(lambda name: names.get(name, f"<blink>{name}"))
    )


def ranked(table=None, *, validation=None, test=None, **options):
    """A run of the example table, and its page."""
    options = EXAMPLE_REQUEST | options
    table = labelflip.example_table() if table is None else table
    outcome = labelflip.rank(table, validation=validation, test=test, **options)
    run = Run(outcome.result, RankOptions(**options))
    return run, Page(job_report(run.result, outcome.ranking, run.options))


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.html, self.elements, self._pieces = html, [], []
        self.feed(html)
        self.text = " ".join("".join(self._pieces).split())
        self.tags = {tag for tag, _ in self.elements}
        self.answer = unescape(re.search('<p class="answer">(.*?)</p>', html)[1])

    def handle_starttag(self, tag, attributes):
        self.elements.append((tag, dict(attributes)))
        self._pieces.append("" if tag in ("b", "bdi", "span") else " ")

    def handle_data(self, data):
        if not self.elements or self.elements[-1][0] != "style":
            self._pieces.append(data)

    def numbers_in_answer(self):
        found = re.findall(r"[+\u2212]?\d[\d,]*(?:\.\d+)?", self.answer)
        return [float(number.replace("\u2212", "-").replace(",", "")) for number in found]


@contextmanager
def chromium():
    if (program := shutil.which("chromium") or shutil.which("chromium-browser")) is None:
        pytest.skip("This test needs chromium on the PATH.")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=program, args=CHROMIUM_FLAGS)
        yield browser
        browser.close()
