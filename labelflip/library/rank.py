"""Ranks a table in one call."""

from abc import abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal

import polars as pl

from labelflip.library.frames import Original, TableLike
from labelflip.library.inputs import Inputs, options_in
from labelflip.library.notebook import Reported, with_notices
from labelflip.library.own_estimator import Estimator, OwnEstimator, OwnModelOptions, with_own_model
from labelflip.options import (
    DEFAULT_LIMITS,
    Group,
    Label,
    Method,
    Metric,
    Model,
    RankOptions,
    Separator,
    Split,
    Trajectory,
)
from labelflip.progress import OnStage
from labelflip.ranking.run import run_ranking
from labelflip.report import Provenance, job_report
from labelflip.report.answer import job_answer
from labelflip.results import Result, flips_to_make
from labelflip.tables.table import Table
from labelflip.tables.write import corrected_table, csv_sha256
from labelflip.wire import CorrectedQuery


@dataclass(frozen=True, eq=False, repr=False)
class Outcome(Reported):
    """What a job found."""

    result: Result
    """The figures: `baseline`, `stop`, `trajectory`, `holdout`, `notices` and more."""
    ranking: pl.DataFrame
    """Every training row, best first: rank, index, id, score, label, suggested_label, group and
    probability_wrong."""
    options: RankOptions
    """What was asked, with every default filled in."""
    _original: Original

    def corrected(self, flips: int | None = None) -> Any:
        """The table with the first `flips` labels of the ranking flipped; by default, up to the stop.

        A frame comes back as the same kind of frame, with its index and dtypes, and a file as a Polars frame.
        If the stop was not reached there is no default, and leaving `flips` out raises ConflictError.
        """
        asked = CorrectedQuery(flips=flips).flips
        cells = self._cells(flips_to_make(self.result.stop, len(self.ranking), asked))
        return self._original.like(cells, self.options)

    @abstractmethod
    def _cells(self, flips: int) -> pl.DataFrame: ...

    def _answer(self) -> str:
        conclusion = f" {self.result.conclusion.message}" if self.result.conclusion else ""
        return with_notices(job_answer(self.result, self.options) + conclusion, self.result.notices)


@dataclass(frozen=True, eq=False, repr=False)
class LocalOutcome(Outcome):
    _table: Table
    _provenance: Provenance

    def report(self) -> str:
        """The report: one HTML page that needs nothing else."""
        digest = csv_sha256(self._cells(self.result.stop.flips), self._table.dialect)
        provenance = replace(self._provenance, corrected_sha256=digest)
        return job_report(self.result, self.ranking, self.options, provenance)

    def _cells(self, flips: int) -> pl.DataFrame:
        top = self.ranking.head(flips)
        return corrected_table(self._table, self.options.label, top["index"], top["suggested_label"])


def rank(
    table: TableLike,
    *,
    label: Label | Mapping[str, Any],
    group: Group | Mapping[str, Any],
    metric: Metric = "statistical_parity",
    tolerance: float = 0.01,
    min_ratio: float | None = None,
    split: Split | Mapping[str, Any] | None = None,
    id_column: str | None = None,
    prediction_column: str | None = None,
    features: Sequence[str] | None = None,
    exclude: Sequence[str] = (),
    categorical: Sequence[str] = (),
    text: Sequence[str] = (),
    model: Model | Mapping[str, Any] = Model(),
    estimator: Estimator | None = None,
    seed: int = 0,
    method: Method | None = None,
    holdout: float = 0.2,
    score_tolerance: float = 0.001,
    trajectory: Trajectory | Mapping[str, Any] = Trajectory(),
    max_refits: int = 16,
    max_accuracy_loss: float | None = None,
    boosted_trees: bool = False,
    progress: OnStage | None = None,
    validation: TableLike | None = None,
    test: TableLike | None = None,
    encoding: str | None = None,
    separator: Separator | None = None,
    header_row: int | None = None,
    sheet: str | None = None,
    decimal: Literal[".", ","] | None = None,
    missing: str | None = None,
    item_column: str | None = None,
    annotator_column: str | None = None,
    label_column: str | None = None,
    time_column: str | None = None,
    max_bytes: int = DEFAULT_LIMITS.max_bytes,
    max_rows: int = DEFAULT_LIMITS.max_rows,
    max_columns: int = DEFAULT_LIMITS.max_columns,
    max_cells: int = DEFAULT_LIMITS.max_cells,
    max_cell_length: int = DEFAULT_LIMITS.max_cell_length,
    max_json_depth: int = DEFAULT_LIMITS.max_json_depth,
    max_width: int = DEFAULT_LIMITS.max_width,
    max_dense_width: int = DEFAULT_LIMITS.max_dense_width,
    max_dense_bytes: int = DEFAULT_LIMITS.max_dense_bytes,
    max_groups: int = DEFAULT_LIMITS.max_groups,
) -> Outcome:
    """Ranks the labels to flip so that a model trained on the table treats groups fairly.

        outcome = rank(frame, label={"column": "approved", "favorable": "yes"},
                       group={"column": "gender", "privileged": ["male"]})
        fair_frame = outcome.corrected()

    `table` is a pandas or Polars frame, or a file's path. So are `validation`, whose rows decide the stop,
    and `test`, whose rows are only reported on. `progress(stage, fraction)` is called as the work goes on.
    `estimator` is the model that you deploy, in place of `model.kind`: any with `fit` and `predict_proba`.
    The other keywords are the fields of `RankOptions`, `ReadOptions` and `Limits` in `labelflip.options`.

    A malformed option raises pydantic's `ValidationError`, and any other bad input a `LabelflipError`.
    """
    arguments = dict(locals())
    options = (
        options_in(arguments, RankOptions)
        if estimator is None
        else options_in(with_own_model(arguments), OwnModelOptions)
    )
    inputs = Inputs.read(arguments)
    learner = None if estimator is None else OwnEstimator(estimator, inputs)
    result, ranking = run_ranking(inputs.problem(options), options, progress, learner)
    return LocalOutcome(result, ranking, options, inputs.original, inputs.table, inputs.provenance())
