"""Ranks a table in one call."""

from os import PathLike
from pathlib import Path
from typing import Any

from labelflip.options import RankOptions
from labelflip.problem.build import build_problem
from labelflip.progress import OnStage
from labelflip.ranking.run import Outcome, run_ranking
from labelflip.tables import table_from_frame
from labelflip.tables.read import read_table
from labelflip.tables.table import Table


def rank(
    table: Any, *, validation: Any = None, test: Any = None, progress: OnStage | None = None, **options: Any
) -> Outcome:
    """Ranks the labels of a pandas or Polars frame, a file or a `Table`.

    `options` are the fields of `RankOptions`, as in a job's request:

        rank(frame, label={"column": "approved", "favorable": "yes"},
             group={"column": "gender", "privileged": ["male"]})

    `validation` and `test` are further tables with the same columns. `progress(stage, fraction)` is called as
    the work goes on. A malformed option raises pydantic's `ValidationError`, and all else a `LabelflipError`.
    """
    checked = RankOptions(**options)
    problem = build_problem(
        as_table(table),
        checked,
        validation=None if validation is None else as_table(validation),
        test=None if test is None else as_table(test),
    )
    return run_ranking(problem, checked, progress)


def as_table(source: Any) -> Table:
    if isinstance(source, Table):
        return source
    return read_table(Path(source)) if isinstance(source, str | PathLike) else table_from_frame(source)
