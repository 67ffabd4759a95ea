"""Turns the chosen columns into features, and finds those that need the caller's decision."""

import numpy as np
import polars as pl

from labelflip.arrays import Bools, Floats, Ints
from labelflip.errors import LimitError, OptionsError
from labelflip.options import Limits, ProblemOptions
from labelflip.problem import BlockFeature, CategoryFeature, Feature, NumberFeature, Role
from labelflip.problem.agreement import mismatches, reused_rows
from labelflip.problem.leaks import LEAK, errors_removed
from labelflip.problem.mentions import Mentions
from labelflip.problem.selection import Use, choose_features, names_of
from labelflip.problem.stack import Stack, stray_notices
from labelflip.problem.text import TEXT_WIDTH, embed_texts
from labelflip.results import Notice
from labelflip.tables.levels import NO_LEVEL, exact_texts, levels_of
from labelflip.tables.table import Column
from labelflip.wording import quote

_FEW_LEVELS = 3  # Among many features, such a category is held as numbers.
_LARGEST_NUMBER = 1e100  # its square, summed over any table, is still a float


def build_features(
    stack: Stack,
    rows: Ints,
    role: Ints,
    favorable: Bools,
    options: ProblemOptions,
    limits: Limits,
    lists: dict[str, Mentions],
) -> tuple[list[Feature], list[Notice], list[Notice]]:
    """The features of `rows`, notices on them, and objections. `role` and `favorable` are for `rows`.

    Each group column among `lists` gives a yes or no for each of its values.
    """
    table, train = stack.main, np.flatnonzero(role == Role.TRAIN)
    uses, notices = choose_features(table, options, lists)
    widths = {
        name: len(lists[name].levels.values) if use == "groups" else _width(use, table.by_name[name])
        for name, use in uses.items()
    }
    _check_width(widths, limits)
    dense = {
        name: width for name, width in widths.items() if uses[name] != "category" or width <= _FEW_LEVELS
    }
    _check_width(dense, limits, "max_dense_width")
    _check_memory(len(rows), sum(widths[name] for name, use in uses.items() if use != "category"), limits)
    categorical, groups = names_of(table, options.categorical), names_of(table, options.group.names)
    features: list[Feature] = []
    objections = []
    for name, use in uses.items():
        try:
            if use in ("number", "category") and name not in categorical:
                notices += stray_notices(stack.parts(name))
            feature = (
                BlockFeature(name, lists[name].ones(rows))
                if use == "groups"
                else _encode(stack, name, use, rows, train, options.seed)
            )
        except OptionsError as error:
            objections.append(Notice(code=error.code, message=error.message))
            continue
        features.append(feature)
        if len(stack.tables) > 1 and use not in ("text", "groups"):
            objections += mismatches(feature, role)
        # A group that all but decides the label is the very unfairness to be measured.
        if (removed := errors_removed(feature, train, favorable)) >= (1 if name in groups else LEAK):
            found = (
                f"Column {quote(name)} gives the label away: by its values or its blanks it removes "
                f"{removed:.0%} of the errors of guessing, so the model would learn little else."
            )
            if options.features is None:
                remedy = (
                    "List it in exclude or, if it really is known beforehand, in features with all others."
                )
                objections.append(Notice(code="label_leak", message=f"{found} {remedy}"))
            else:
                notices.append(Notice(code="label_leak", message=found))
    # Validation and test tables can bring levels of their own.
    widths |= {
        feature.name: len(feature.levels) for feature in features if isinstance(feature, CategoryFeature)
    }
    _check_width(widths, limits)
    return features, notices, [*objections, *reused_rows(stack, features, favorable, role, options.id_column)]


def _check_width(widths: dict[str, int], limits: Limits, setting: str = "max_width") -> None:
    if (width := sum(widths.values())) > (most := getattr(limits, setting)):
        widest = sorted(widths, key=lambda name: -widths[name])[:3]
        raise LimitError(
            setting,
            f"The features make {width:,} encoded columns, more than {most:,}. The widest are "
            f"{', '.join(f'{quote(name)} with {widths[name]:,}' for name in widest)}. "
            f"List some in exclude, or raise the limit {setting}.",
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
        texts = pl.concat([exact_texts(part.cells) for part in stack.parts(name)]).gather(rows)
        if stack.is_outline:
            stand_ins = np.where(texts.is_null(), np.nan, texts.hash().to_numpy() / 2.0**64)
            return BlockFeature(name, stand_ins[:, None])
        return BlockFeature(name, embed_texts(name, texts, train, seed))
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
