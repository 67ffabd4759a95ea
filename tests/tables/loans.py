"""A generated table of loans, and ways to save it and to compare what comes of it."""

import csv
import io
import tempfile
import zipfile
from pathlib import Path

import numpy as np
import polars as pl
import pytest
import xlsxwriter

import labelflip
from labelflip.options import Limits, RankOptions, ReadOptions
from labelflip.problem import CategoryFeature
from labelflip.problem.build import build_problem
from labelflip.tables.read import read_table
from labelflip.tables.store import load_table, save_table

REQUEST = {
    "label": {"column": "approved", "favorable": "yes"},
    "group": {"column": "sex", "privileged": ["Male"]},
}


def loans(rows=240, seed=0):
    """Columns as lists. Men are approved more often than women like them."""
    random = np.random.default_rng(seed)
    male = random.random(rows) < 0.5
    amount = random.integers(300, 19_000, rows)
    rate = np.round(random.uniform(-2, 20, rows), 2)
    merit = 1.5 * male - amount / 5_000 + rate / 8 + random.logistic(size=rows)
    return {
        "sex": np.where(male, "Male", "Female").tolist(),
        "age": random.integers(18, 80, rows).tolist(),
        "amount": amount.tolist(),
        "rate": rate.tolist(),
        "city": random.choice(["Zürich", "São Paulo", "東京", "Val-d'Or, QC"], rows).tolist(),
        "approved": np.where(merit > 0, "yes", "no").tolist(),
    }


def changed(columns, **changes):
    """A copy in which each named column is replaced by a list, or mapped by a function of (index, cell)."""
    return columns | {
        name: [change(*cell) for cell in enumerate(columns[name])] if callable(change) else change
        for name, change in changes.items()
    }


def rows_of(columns):
    return list(zip(*columns.values(), strict=True))


def records(columns):
    return [dict(zip(columns, row, strict=True)) for row in rows_of(columns)]


def to_csv(columns, **dialect):
    text = io.StringIO()
    csv.writer(text, **{"lineterminator": "\n", **dialect}).writerows([list(columns), *rows_of(columns)])
    return text.getvalue()


def parquet(columns):
    file = io.BytesIO()
    pl.DataFrame(columns).write_parquet(file)
    return file.getvalue()


def zipped(**members):
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return file.getvalue()


def workbook(top=0, left=0, **sheets):
    file = io.BytesIO()
    with xlsxwriter.Workbook(
        file, {"default_date_format": "dd/mm/yyyy", "strings_to_formulas": False}
    ) as book:
        for name, rows in sheets.items():
            sheet = book.add_worksheet(name)
            for position, row in enumerate(rows):
                sheet.write_row(top + position, left, row)
    return file.getvalue()


def read(content, limits=None, **options):
    """Columns, text or bytes as a table, by way of a file and of the stored format."""
    content = to_csv(content) if isinstance(content, dict) else content
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "[up]load*")
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        table = read_table(path, ReadOptions(**options), limits or Limits())
    stored = io.BytesIO()
    save_table(table, stored)
    stored.seek(0)
    return load_table(stored)


def problem_of(table, *, validation=None, test=None, limits=None, **request):
    table, validation, test = (read(t) if isinstance(t, dict) else t for t in (table, validation, test))
    options = RankOptions(**REQUEST | request)
    return build_problem(table, options, validation=validation, test=test, limits=limits or Limits())


def rank(table, **request):
    table = read(table) if isinstance(table, dict) else table
    return labelflip.rank(table, **REQUEST | {"holdout": 0, "trajectory": {"points": 2}} | request)


def feature(problem, name):
    return next(feature for feature in problem.features if feature.name == name)


def notices(problem):
    return {notice.code: notice.message for notice in problem.notices}


def refusal(error_type, action, *arguments, **keywords):
    """The code and message with which the action is refused."""
    with pytest.raises(error_type) as caught:
        action(*arguments, **keywords)
    return f"{caught.value.code}: {caught.value.message}"


def assert_same_result(table, clean, clean_request=None, **request):
    """The table gives the model what the clean one gives it, and so the same ranking."""
    table, clean = (read(t) if isinstance(t, dict) else t for t in (table, clean))
    clean_request = request if clean_request is None else clean_request
    found, expected = problem_of(table, **request), problem_of(clean, **clean_request)
    assert [feature.name for feature in found.features] == [feature.name for feature in expected.features]
    for one, other in zip(found.features, expected.features, strict=True):
        assert type(one) is type(other), one.name
        if isinstance(one, CategoryFeature):
            pairs = set(zip(one.codes, other.codes, strict=True))
            assert len(pairs) == len(one.levels) == len(other.levels), one.name
        else:
            np.testing.assert_allclose(one.values, other.values, rtol=1e-12, err_msg=one.name)
    for name in ("favorable", "role", "group"):
        np.testing.assert_array_equal(getattr(found, name), getattr(expected, name), err_msg=name)
    assert found.rows["index"].to_list() == expected.rows["index"].to_list()
    ranking, clean_ranking = rank(table, **request).ranking, rank(clean, **clean_request).ranking
    assert ranking["index"].to_list() == clean_ranking["index"].to_list()
    return found
