"""Chooses the columns that the model learns from, and turns them into features."""

from collections.abc import Collection
from typing import Literal

import numpy as np
import polars as pl

from labelflip.arrays import Bools, Floats, Ints
from labelflip.errors import LimitError, OptionsError
from labelflip.options import Limits, ProblemOptions
from labelflip.problem import BlockFeature, CategoryFeature, Feature, NumberFeature
from labelflip.problem.leaks import gives_label_away
from labelflip.problem.mentions import Mentions
from labelflip.problem.stack import Stack, stray_notices
from labelflip.problem.text import TEXT_WIDTH, embed_texts
from labelflip.results import Notice
from labelflip.tables.answers import annotator_column
from labelflip.tables.levels import NO_LEVEL, exact_texts, levels_of
from labelflip.tables.table import Column, Table
from labelflip.wording import listing, quote

Use = Literal["number", "category", "vector", "text"]

_LARGEST_NUMBER = 1e100  # its square, summed over any table, is still a float
_WHY_UNUSED = {
    "constant_column": "it has the same value, or none, in every row",
    "date_column": "it holds dates or times. To use it, add a column with a number such as an age in days",
    "id_column": "it looks like a row counter or an id. To use it anyway, list it in features",
    "text_column": "it holds free text or ids. To use it, list it in text or in categorical",
    "list_column": "its cells are not lists of numbers of one length. To use it, make them so",
    "annotation_column": "it differs between an item's annotations. To use it anyway, list it in features",
}


def build_features(
    stack: Stack,
    rows: Ints,
    train: Ints,
    favorable: Bools,
    options: ProblemOptions,
    limits: Limits,
    lists: dict[str, Mentions],
) -> tuple[list[Feature], list[Notice]]:
    """The features of `rows`. `train` and `favorable` are in the order of `rows`.

    Each group column among `lists` gives a yes or no for each of its values.
    """
    table = stack.main
    uses, notices = _choose(table, options, lists)
    widths = {
        name: len(lists[name].levels.values) if name in lists else _width(use, table.by_name[name])
        for name, use in uses.items()
    }
    _check_width(widths, limits)
    _check_memory(len(rows), sum(widths[name] for name, use in uses.items() if use != "category"), limits)
    categorical = _names(table, options.categorical)
    features: list[Feature] = []
    for name, use in uses.items():
        if use in ("number", "category") and name not in categorical:
            notices += stray_notices(stack.parts(name))
        features.append(
            BlockFeature(name, lists[name].ones(rows))
            if name in lists
            else _encode(stack, name, use, rows, train, options.seed)
        )
    # Validation and test tables can bring levels of their own.
    widths |= {
        feature.name: len(feature.levels) for feature in features if isinstance(feature, CategoryFeature)
    }
    _check_width(widths, limits)
    if options.features is None:
        leaks = [feature.name for feature in features if gives_label_away(feature, train, favorable)]
        if leaks:
            raise OptionsError(
                "label_leak",
                f"Column {listing(leaks)} alone predicts every label, so the model would learn nothing "
                "else. List it in exclude or, if it really is known before the label, in features.",
            )
    return features, notices


def _names(table: Table, names: list[str]) -> set[str]:
    return {table.column(name).name for name in names}


def _choose(
    table: Table, options: ProblemOptions, lists: Collection[str]
) -> tuple[dict[str, Use], list[Notice]]:
    split_column = options.split.column if options.split else None
    who = annotator_column(table, options.label)
    special = [
        options.label.column,
        who.name if who else None,
        options.id_column,
        split_column,
        options.prediction_column,
    ]
    reserved = _names(table, [name for name in special if name is not None])
    listed, excluded = _names(table, options.features or []), _names(table, options.exclude)
    categorical, text = _names(table, options.categorical), _names(table, options.text)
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

    uses: dict[str, Use] = {}
    notices = []
    for name, column in table.by_name.items():
        if name in reserved or name in excluded or (options.features is not None and name not in listed):
            continue
        is_typed = name in categorical or name in text or name in lists
        if (reason := _why_unused(column, is_listed=name in listed, is_typed=is_typed)) is None:
            own_use: Use = column.type if column.type in ("number", "vector") else "category"
            uses[name] = (
                "vector"
                if name in lists
                else "text"
                if name in text
                else "category"
                if name in categorical
                else own_use
            )
            continue
        message = f"Column {quote(name)} is not a feature: {_WHY_UNUSED[reason]}."
        if name in listed and reason != "constant_column":
            raise OptionsError("unusable_feature", message)
        notices.append(Notice(code=reason, message=message))

    if not uses.keys() - _names(table, options.group.names):
        raise OptionsError(
            "no_features",
            "No feature is left besides the group. To learn from free text, list its column in text; to "
            "learn from images or other media, add a vector column of embeddings. "
            + " ".join(notice.message for notice in notices[:5]),
        )
    return uses, notices


def _why_unused(column: Column, *, is_listed: bool, is_typed: bool) -> str | None:
    info = column.profile.info
    if info.distinct + (info.missing > 0) <= 1:
        return "constant_column"
    if is_typed:
        return None
    if column.type == "date":
        return "date_column"
    if column.type == "text":
        return "list_column" if str(info.examples[0]).startswith("[") else "text_column"
    if is_listed:
        return None
    return {"row": "id_column", "annotation": "annotation_column"}.get(column.profile.describes)


def _check_width(widths: dict[str, int], limits: Limits) -> None:
    if (width := sum(widths.values())) > limits.max_width:
        widest = sorted(widths, key=lambda name: -widths[name])[:3]
        raise LimitError(
            "max_width",
            f"The features make {width:,} encoded columns, more than {limits.max_width:,}. The widest are "
            f"{', '.join(f'{quote(name)} with {widths[name]:,}' for name in widest)}. "
            "List some in exclude, or raise the limit max_width.",
        )


def _check_memory(rows: int, dense: int, limits: Limits) -> None:
    if (size := 8 * rows * dense) > limits.max_dense_bytes:
        raise LimitError(
            "max_dense_bytes",
            f"{rows:,} rows of {dense:,} numbers take {size:,} bytes, more than {limits.max_dense_bytes:,}. "
            "Use fewer rows, fewer features or shorter vectors, or raise the limit max_dense_bytes.",
        )


def _width(use: Use, column: Column) -> int:
    info = column.profile.info
    fixed = {"number": 1, "category": info.distinct, "text": TEXT_WIDTH}
    own = fixed[use] if use in fixed else len(column.values.drop_nulls()[0])
    return own + (info.missing > 0)


def _encode(stack: Stack, name: str, use: Use, rows: Ints, train: Ints, seed: int) -> Feature:
    if use == "category":
        levels = levels_of(stack.parts(name)).take(rows)
        missing = levels.codes == NO_LEVEL
        if not missing.any():
            return CategoryFeature(name, levels.codes, levels.values.to_list())
        codes = np.where(missing, len(levels.values), levels.codes)
        return CategoryFeature(name, codes, [*levels.values.to_list(), None])
    if use == "text":
        texts = pl.concat([exact_texts(part.cells) for part in stack.parts(name)])
        return BlockFeature(name, embed_texts(name, texts.gather(rows), train, seed))
    values = _floats(stack.parts_of_one_type(name))
    values = values if len(rows) == len(values) else values[rows]
    if max(np.fmax.reduce(values, axis=None), -np.fmin.reduce(values, axis=None)) > _LARGEST_NUMBER:
        raise OptionsError(
            "number_too_large",
            f"Column {quote(name)} holds a number beyond {_LARGEST_NUMBER:g}, too large to compute with. "
            "Correct it, or list the column in exclude.",
        )
    return NumberFeature(name, values) if use == "number" else BlockFeature(name, values)


def _floats(parts: list[Column]) -> Floats:
    first = np.asarray(parts[0].values.to_numpy(), dtype=np.float64)
    others = [
        part.values.to_numpy()
        if part.values.count()
        else np.full((len(part.values), *first.shape[1:]), np.nan)
        for part in parts[1:]
    ]
    return np.concatenate([first, *others]) if others else first
