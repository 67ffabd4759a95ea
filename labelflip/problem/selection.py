"""Which columns the model learns from, and as what."""

import re
from collections.abc import Collection
from typing import Literal

import polars as pl

from labelflip.errors import OptionsError
from labelflip.options import ProblemOptions
from labelflip.results import Notice
from labelflip.tables.answers import annotator_column
from labelflip.tables.inference.numbers import FEW_NUMBERS
from labelflip.tables.table import Column, Table
from labelflip.wording import listing, quote

Use = Literal["number", "category", "vector", "text", "groups"]

_SERIAL_DAYS = 36_526, 49_310  # the years 2000 to 2034
_INSIST = "To use it, list it in features with all the others"
_WHY_UNUSED = {
    "constant_column": "it has the same value, or none, in all rows or all but one",
    "date_column": "it holds dates or times. To use it, add a column with a number such as an age in days",
    "id_column": f"it looks like a row counter or an id. {_INSIST}",
    "text_column": "it holds free text, names or ids. To use it, list it in text or in categorical",
    "list_column": "its cells are not lists of numbers of one length. To use it, make them so",
    "annotation_column": f"an item's annotations differ in it. {_INSIST}",
    "serial_dates": f"it looks like spreadsheet dates. {_INSIST}",
    "label_copy": f"it has the name of the label. {_INSIST}",
}


def names_of(table: Table, names: list[str]) -> set[str]:
    """The table's own spelling of these columns."""
    return {table.column(name).name for name in names}


def choose_features(
    table: Table, options: ProblemOptions, lists: Collection[str]
) -> tuple[dict[str, Use], list[Notice]]:
    """How to use each column, and why others are left out. `lists` are the group columns that hold lists."""
    who, split = annotator_column(table, options.label), options.split
    special = [
        options.label.column,
        who.name if who else None,
        options.id_column,
        split.column if split else None,
        options.prediction_column,
    ]
    reserved = names_of(table, [name for name in special if name is not None])
    listed, excluded = names_of(table, options.features or []), names_of(table, options.exclude)
    categorical, text = names_of(table, options.categorical), names_of(table, options.text)
    for clash, problem in (
        (
            (listed | text) & reserved,
            "is the label, annotator, id, split or prediction column, and so cannot be a feature",
        ),
        (listed & excluded, "is in both features and exclude"),
        (categorical & text, "is in both categorical and text"),
    ):
        if clash:
            raise OptionsError(
                "conflicting_options", f"Column {listing(sorted(clash))} {problem}. Take it out."
            )

    asked: dict[str, Use] = {}
    asked |= dict.fromkeys(categorical, "category")
    asked |= dict.fromkeys(text, "text")
    asked |= dict.fromkeys(lists, "groups")
    uses: dict[str, Use] = {}
    groups = names_of(table, options.group.names)
    label, notices = _stem(table.column(options.label.column).name), _about_repeats(table)
    for name, column in table.by_name.items():
        if name in reserved or name in excluded or (options.features is not None and name not in listed):
            continue
        is_voted = name in groups and column.profile.describes == "annotation"
        if (
            reason := _why_unused(column, label, is_listed=name in listed or is_voted, is_typed=name in asked)
        ) is None:
            uses[name] = asked.get(name, column.type if column.type in ("number", "vector") else "category")
            continue
        message = f"Column {quote(name)} is not a feature: {_WHY_UNUSED[reason]}."
        if name in listed and reason != "constant_column":
            raise OptionsError("unusable_feature", message)
        notices.append(Notice(code=reason, message=message))

    if not uses.keys() - groups:
        raise OptionsError(
            "no_features",
            "No feature is left besides the group. To learn from free text, list its column in text; to "
            "learn from images or other media, add a vector column of embeddings. "
            + " ".join(notice.message for notice in notices[:5]),
        )
    return uses, notices


def _stem(name: str) -> str:
    """The name without what tells it from a namesake."""
    return re.sub(r"^data\.| \(\d+\)$", "", name)


def _about_repeats(table: Table) -> list[Notice]:
    copies = [
        name for name in table.by_name if name.endswith(")") and _stem(name) in table.by_name.keys() - {name}
    ]
    message = (
        f"Some columns share a name. In options it means the first, and the others are {listing(copies)}."
    )
    return [Notice(code="repeated_columns", message=message)] if copies else []


def _why_unused(column: Column, label: str, *, is_listed: bool, is_typed: bool) -> str | None:
    info = column.profile.info
    if info.distinct + (info.missing > 0) <= 1 or column.values.count() == 1:
        return "constant_column"
    if is_typed:
        return None
    if column.type == "date":
        return "date_column"
    if column.type == "text":
        return "list_column" if str(info.examples[0]).startswith("[") else "text_column"
    if is_listed:
        return None
    if (
        column.values.dtype == pl.Int64
        and info.distinct > FEW_NUMBERS
        and column.values.is_between(*_SERIAL_DAYS).all()
    ):
        return "serial_dates"
    if _stem(column.name) == label:
        return "label_copy"
    return {"item": None, "annotation": "annotation_column"}.get(column.profile.describes, "id_column")
