"""A problem's features in each form that a caller's estimator might take, likeliest first.

A pipeline wants its columns by name, LightGBM wants categories declared, and a bare forest wants numbers.
"""

from collections.abc import Iterator
from importlib.util import find_spec
from typing import Any

import numpy as np
import polars as pl

from labelflip.learners.logistic.encoding import numeric_features
from labelflip.library.inputs import Inputs
from labelflip.options import ProblemOptions
from labelflip.problem import BlockFeature, CategoryFeature, Problem, Role
from labelflip.tables.levels import exact_texts
from labelflip.tables.names import column_names
from labelflip.tables.read import index_columns, is_pandas


def feature_forms(
    inputs: Inputs, problem: Problem, options: ProblemOptions, *, takes_polars: bool
) -> Iterator[tuple[str, Any]]:
    """Each form, after the words that tell a reader of it, if it needs any."""
    declared, texts = (
        {inputs.table.column(name).name for name in names} for names in (options.categorical, options.text)
    )
    categories = {feature.name for feature in problem.features if isinstance(feature, CategoryFeature)}
    shapes = [(_columns(inputs, problem, texts), declared), (_columns(inputs, problem, set()), categories)]
    original = inputs.original.frame
    if find_spec("pandas"):
        yield from (("", _as_pandas(*shape, original if is_pandas(original) else None)) for shape in shapes)
    if takes_polars and not is_pandas(original):
        yield from (("", _as_polars(*shape)) for shape in shapes)
    yield (
        " on standardised and one-hot columns",
        numeric_features(problem.features, problem.role == Role.TRAIN),
    )


def _columns(inputs: Inputs, problem: Problem, texts: set[str]) -> list[pl.Series]:
    columns = []
    for feature in problem.features:
        if feature.name in texts:
            columns.append(_texts(inputs, problem, feature.name).alias(feature.name))
        elif isinstance(feature, CategoryFeature):
            columns.append(pl.Series(feature.name, feature.levels, strict=False).gather(feature.codes))
        elif isinstance(feature, BlockFeature):
            columns += [pl.Series(f"{feature.name}__{at}", each) for at, each in enumerate(feature.values.T)]
        else:
            columns.append(pl.Series(feature.name, feature.values, nan_to_null=True))
    return columns


def _texts(inputs: Inputs, problem: Problem, name: str) -> pl.Series:
    parts = [exact_texts(table.column(name).cells) for table in inputs.tables.values()]
    # Each table's rows follow the last one's, with gaps where a label is missing.
    part = np.cumsum(np.diff(problem.role, prepend=problem.role[0]) != 0) * (len(parts) > 1)
    starts = np.cumsum([0, *map(len, parts)])
    return pl.concat(parts).gather(problem.rows["index"].to_numpy() + starts[part]).fill_null("")


def _as_polars(columns: list[pl.Series], categories: set[str]) -> pl.DataFrame:
    return pl.DataFrame(
        cells.cast(pl.String).cast(pl.Categorical) if cells.name in categories else cells for cells in columns
    )


def _as_pandas(columns: list[pl.Series], categories: set[str], original: Any) -> Any:
    """With the names of the frame that came in, and the dtypes that a pipeline might select its text by."""
    frame = pl.DataFrame(columns).to_pandas()
    dtypes = {} if original is None else original.head(0).reset_index(index_columns(original)).dtypes
    own = dict(zip(column_names(map(str, dtypes.keys())), dtypes.items(), strict=True))
    for cells in columns:
        dtype = own[cells.name][1].name if cells.name in own else None
        if cells.name in categories or dtype == "category":
            frame[cells.name] = frame[cells.name].astype("category")
        elif dtype == "object" and cells.dtype == pl.String:
            frame[cells.name] = frame[cells.name].astype(object)
    return frame.rename(columns={name: given for name, (given, _) in own.items()})
