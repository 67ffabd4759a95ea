"""A review with no server."""

import time
from abc import abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from os import PathLike
from pathlib import Path
from typing import Any, Literal, Self

import numpy as np
import polars as pl

from labelflip.library.frames import Frame, TableLike, as_polars, like
from labelflip.library.inputs import Inputs, options_in
from labelflip.library.notebook import Reported
from labelflip.library.saved import Hold, ReviewState, load_review, save_review
from labelflip.options import (
    DEFAULT_LIMITS,
    BatchRequest,
    Group,
    Label,
    Metric,
    Model,
    ProblemOptions,
    Separator,
    Split,
    Verdict,
)
from labelflip.report import review_report
from labelflip.report.review import review_answer
from labelflip.results import Entry, Notice, RecordedVerdict, ReviewResult
from labelflip.review.assessment import Assessor
from labelflip.review.log import LOG_SCHEMA, Standing, audit_trail, numbered, standing
from labelflip.review.previous import check_continues, inherit_verdicts
from labelflip.review.roster import Roster, corrections
from labelflip.review.summary import best_rows, continued, summarise
from labelflip.tables.read import is_pandas
from labelflip.tables.write import corrected_table
from labelflip.wire import BatchItem, VerdictsRequest


class BaseReview(Reported):
    """What a review can do, whether it runs here or on a service."""

    options: ProblemOptions
    _frame: Any

    @property
    @abstractmethod
    def result(self) -> ReviewResult:
        """The figures with every verdict applied. `stop.recommended` says whether to go on."""

    @property
    @abstractmethod
    def verdicts(self) -> list[RecordedVerdict]:
        """The audit trail: every verdict, replaced or not, in order of arrival."""

    def next_batch(self, size: int = 50, lease_seconds: float = 3600) -> pl.DataFrame:
        """The rows most worth reviewing, best first. It is empty when no row is free.

        Its columns are index, id, score, label, suggested_label, group and probability_wrong. The rows are in
        no other batch until `lease_seconds` have passed, or `give_back` is called.
        """
        return self._hand_out(BatchRequest(size=size, lease_seconds=lease_seconds))

    @abstractmethod
    def give_back(self) -> None:
        """Frees the rows that this object has handed out, and that have no verdict."""

    def record(self, verdicts: Iterable[Verdict | Mapping[str, Any]] | Frame) -> ReviewResult:
        """Takes all of these verdicts or none, refits, and gives the new result. It is safe to repeat.

        A verdict names its row by `index` or `id`, and has a `label` or `abstain`. It may have a `reviewer`,
        a `decided_at` and a `note`. A frame has these as columns, and may be a batch with `label` filled in.
        """
        items: Any = verdicts
        if isinstance(verdicts, pl.DataFrame | pl.LazyFrame) or is_pandas(verdicts):
            unread = BatchItem.model_fields.keys() - Verdict.model_fields.keys()
            items = as_polars(verdicts).drop(unread, strict=False).to_dicts()
        return self._record(VerdictsRequest(verdicts=[*map(_plain, items)]))

    def corrected(self) -> Any:
        """The table with the reviewers' corrections: the kind of frame that came in, or a Polars frame."""
        return like(self._frame, self._cells(), self.options.label.column)

    def save(self, path: str | PathLike[str]) -> None:
        """Writes the review, with its tables and verdicts, to one file that `Review.load` opens."""
        save_review(Path(path), *self._contents())

    def _answer(self) -> str:
        return review_answer(self.result, self.options)

    @abstractmethod
    def _hand_out(self, request: BatchRequest) -> pl.DataFrame: ...

    @abstractmethod
    def _record(self, request: VerdictsRequest) -> ReviewResult: ...

    @abstractmethod
    def _cells(self) -> pl.DataFrame: ...

    @abstractmethod
    def _contents(self) -> tuple[ReviewState, Inputs]: ...


def _plain(verdict: Any) -> Any:
    """A frame's empty cells stand for fields that are left out, and NumPy's numbers for Python's."""
    if not isinstance(verdict, Mapping):
        return verdict
    given = {name: value for name, value in verdict.items() if value is not None}
    return {name: value.item() if isinstance(value, np.generic) else value for name, value in given.items()}


class Review(BaseReview):
    """Hands out the rows most worth checking, learns from people's verdicts, and corrects only by those.

        review = Review(frame, label={"column": "approved", "favorable": "yes"},
                        group={"column": "gender", "privileged": ["male"]})
        batch = review.next_batch(50)
        review.record([{"index": 7, "label": "yes", "reviewer": "r1"}])

    It takes the keywords of `rank`, apart from those that choose and tune a ranking method. `previous` is a
    review of an earlier export, whose verdicts carry over by id.
    """

    def __init__(
        self,
        table: TableLike,
        *,
        label: Label | Mapping[str, Any],
        group: Group | Mapping[str, Any],
        metric: Metric = "statistical_parity",
        tolerance: float = 0.01,
        split: Split | Mapping[str, Any] | None = None,
        id_column: str | None = None,
        features: Sequence[str] | None = None,
        exclude: Sequence[str] = (),
        categorical: Sequence[str] = (),
        text: Sequence[str] = (),
        model: Model | Mapping[str, Any] = Model(),
        seed: int = 0,
        previous: BaseReview | None = None,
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
        max_dense_bytes: int = DEFAULT_LIMITS.max_dense_bytes,
        max_groups: int = DEFAULT_LIMITS.max_groups,
    ) -> None:
        arguments = dict(locals())
        options = options_in(arguments, ProblemOptions)
        self._open(options, Inputs.read(arguments))
        trail, notices = list[Entry](), list[Notice]()
        if previous is not None:
            same_table = isinstance(previous, Review) and previous._inputs.table.cells.equals(
                self._inputs.table.cells
            )
            check_continues(previous.options, options, same_table=same_table)
            earlier = [Entry(**dict(each)) for each in previous.verdicts]
            trail, notices = inherit_verdicts("previous", earlier, self._roster, same_table=same_table)
        self._notices, self._holds = notices, list[Hold]()
        self._result = self._add(trail)

    @classmethod
    def load(cls, path: str | PathLike[str]) -> Self:
        """The review that `save` wrote, ready to go on. It needs no other file."""
        state, inputs = load_review(Path(path))
        review = cls.__new__(cls)
        review._open(state.options, inputs)
        review._notices, review._holds = state.notices, state.holds
        review._result = continued(state.result, review._add(state.trail))
        return review

    @property
    def result(self) -> ReviewResult:
        return self._result

    @property
    def verdicts(self) -> list[RecordedVerdict]:
        return audit_trail(self._log, self._trail)

    def give_back(self) -> None:
        """Frees the rows that have been handed out, and that have no verdict."""
        self._holds = []

    def report(self) -> str:
        """The review as it stands: one HTML page that needs nothing else."""
        return review_report(self._result, self.options, self._inputs.provenance())

    def _open(self, options: ProblemOptions, inputs: Inputs) -> None:
        self.options, self._inputs, self._frame = options, inputs, inputs.frame
        self._assessor = Assessor.of(inputs.problem(options), options)
        self._roster = Roster.of(inputs.table, options)
        self._trail, self._log = list[Entry](), LOG_SCHEMA.to_frame()

    def _add(self, entries: Sequence[Entry]) -> ReviewResult:
        """Nothing changes unless the refit succeeds."""
        new = numbered(self._roster.records(entries), self._log)
        log = pl.concat([self._log, pl.DataFrame(new, LOG_SCHEMA)])
        assessment = self._assessor.assess(Standing.of(self._assessor.experiment.problem, log))
        result = summarise(self._assessor, assessment, self._notices)
        self._trail = self._trail + [Entry.model_validate_json(record["entry_json"]) for record in new]
        self._log, self._assessment = log, assessment
        return result

    def _hand_out(self, request: BatchRequest) -> pl.DataFrame:
        holds = [hold for hold in self._holds if hold.expires_at > time.time()]
        held = pl.Series([index for hold in holds for index in hold.indices], dtype=pl.Int64)
        batch = best_rows(self._assessment, request.size, held)
        self._holds = [
            *holds,
            Hold(expires_at=time.time() + request.lease_seconds, indices=batch["index"].to_list()),
        ]
        return batch

    def _record(self, request: VerdictsRequest) -> ReviewResult:
        self._result = continued(self._result, self._add(self._roster.resolve_all(request.verdicts)))
        return self._result

    def _cells(self) -> pl.DataFrame:
        entries = [self._trail[number - 1] for number in standing(self._log).filter("corrected")["number"]]
        return corrected_table(self._inputs.table, self.options.label.column, *corrections(entries))

    def _contents(self) -> tuple[ReviewState, Inputs]:
        state = ReviewState(
            options=self.options,
            trail=self._trail,
            notices=self._notices,
            holds=self._holds,
            result=self._result,
        )
        return state, self._inputs
