"""A review with no server."""

import time
from abc import abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from io import BytesIO
from os import PathLike
from pathlib import Path
from threading import Lock
from typing import Any, BinaryIO, Literal, Self

import numpy as np
import polars as pl

from labelflip.errors import OptionsError
from labelflip.library.frames import Frame, Original, TableLike, as_polars
from labelflip.library.inputs import Inputs, open_file, options_in
from labelflip.library.notebook import Reported, with_notices
from labelflip.library.saved import ReviewState, read_review, save_review, write_review
from labelflip.options import (
    DEFAULT_LIMITS,
    Aim,
    BatchRequest,
    Group,
    Label,
    Metric,
    Model,
    Reviewer,
    ReviewOptions,
    Separator,
    Split,
    Verdict,
)
from labelflip.report import review_report
from labelflip.report.review import review_answer
from labelflip.results import Entry, Notice, RecordedVerdict, ReviewResult
from labelflip.review.assessment import Assessor
from labelflip.review.audit import Draws
from labelflip.review.batches import Hold, deal, held, make_offer
from labelflip.review.log import LOG_SCHEMA, about_repeats, audit_trail, numbered, standing_corrections
from labelflip.review.previous import check_continues, inherit_verdicts
from labelflip.review.roster import Roster, corrections
from labelflip.review.summary import continued, summarise
from labelflip.tables.read import is_pandas
from labelflip.tables.write import corrected_table, csv_sha256
from labelflip.wire import BatchItem, VerdictsRequest

VerdictLike = Verdict | Mapping[str, Any]
_BATCH_ONLY = BatchItem.model_fields.keys() - Verdict.model_fields.keys()


class BaseReview(Reported):
    """What a review can do, whether it runs here or on a service."""

    options: ReviewOptions
    _original: Original

    @property
    @abstractmethod
    def result(self) -> ReviewResult:
        """The figures with every verdict applied. `stop.recommended` says whether to go on."""

    @property
    @abstractmethod
    def verdicts(self) -> list[RecordedVerdict]:
        """The audit trail: every verdict, replaced or not, in order of arrival."""

    def next_batch(
        self, size: int = 50, lease_seconds: float = 3600, reviewer: Reviewer | None = None
    ) -> pl.DataFrame:
        """The rows most worth reviewing, with the audit's draws among them. It is empty when no row is free.

        Its columns are index (the row's position, as `iloc` takes it), id, score, label (as uploaded),
        suggested_label, group and probability_wrong. The rows are in no other batch until `lease_seconds`
        have passed, or `give_back` is called. It holds no row that `reviewer` has judged.
        """
        return self._hand_out(BatchRequest(size=size, lease_seconds=lease_seconds, reviewer=reviewer))

    @abstractmethod
    def give_back(self) -> None:
        """Frees the rows that this object has handed out, and that have no verdict."""

    def record(self, verdicts: Iterable[VerdictLike] | VerdictLike | Frame) -> ReviewResult:
        """Takes all of these verdicts or none, refits, and gives the new result. It is safe to repeat.

        A verdict names its row by `index` or `id`, and has a `label` or `abstain`. It may have a `reviewer`,
        a `note`, a `decided_at` and `adjudicate`. A frame has these as columns, and may be a batch in which
        the reviewers have set `label`.
        """
        items: Any = verdicts
        if isinstance(verdicts, pl.DataFrame | pl.LazyFrame) or is_pandas(verdicts):
            items = as_polars(verdicts).to_dicts()
        elif isinstance(verdicts, Mapping | Verdict | str) or not isinstance(verdicts, Iterable):
            items = [verdicts]
        return self._record(VerdictsRequest(verdicts=[*map(_plain, items)]))

    def corrected(self) -> Any:
        """The table with the reviewers' corrections: the kind of frame that came in, or a Polars frame."""
        return self._original.like(self._cells(), self.options)

    def save(self, path: str | PathLike[str]) -> None:
        """Writes the review, with its tables and verdicts, to one file that `Review.load` opens."""
        save_review(Path(path), *self._contents())

    def _answer(self) -> str:
        result = self.result
        return with_notices(review_answer(result, self.options), result.notices)

    @abstractmethod
    def _hand_out(self, request: BatchRequest) -> pl.DataFrame: ...

    @abstractmethod
    def _record(self, request: VerdictsRequest) -> ReviewResult: ...

    @abstractmethod
    def _cells(self) -> pl.DataFrame: ...

    @abstractmethod
    def _contents(self) -> tuple[ReviewState, Inputs]: ...


def _plain(verdict: Any) -> Any:
    """A frame's row as a verdict: without its empty cells or a batch's other columns, in Python's types."""
    if not isinstance(verdict, Mapping):
        return verdict
    fields = {
        name: value.item() if isinstance(value, np.generic) else value
        for name, value in verdict.items()
        if name not in _BATCH_ONLY and not _is_empty(value)
    }
    if isinstance(index := fields.get("index"), float) and index.is_integer():
        fields["index"] = int(index)  # One empty cell makes pandas hold a column of integers as floats.
    return fields


def _is_empty(value: object) -> bool:
    """None, or one of the ways that NumPy and pandas have of saying so."""
    return value is None or (not isinstance(value, str) and str(value) in ("nan", "NaT", "<NA>"))


class Review(BaseReview):
    """Hands out the rows most worth checking, learns from people's verdicts, and corrects only by those.

        review = Review(frame, label={"column": "approved", "favorable": "yes"},
                        group={"column": "gender", "privileged": ["male"]})
        batch = review.next_batch(50)
        review.record([{"index": 7, "label": "yes", "reviewer": "r1"}])

    It takes the keywords of `rank`, apart from those that choose and tune a ranking method, and the fields
    of `ReviewOptions`. `previous` is a review of an earlier export, whose verdicts carry over by id.
    """

    def __init__(
        self,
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
        seed: int = 0,
        aim: Aim = "bias",
        audit_share: float = 0.08,
        confirmations: int = 1,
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
        max_dense_width: int = DEFAULT_LIMITS.max_dense_width,
        max_dense_bytes: int = DEFAULT_LIMITS.max_dense_bytes,
        max_groups: int = DEFAULT_LIMITS.max_groups,
    ) -> None:
        arguments = dict(locals())
        options = options_in(arguments, ReviewOptions)
        self._open(options, Inputs.read(arguments), is_new=True)
        trail, notices = list[Entry](), list[Notice]()
        if previous is not None:
            trail, notices = self._inherit(previous)
        self._notices, self._holds, self._draws = notices, list[Hold](), list[Draws]()
        self._result = self._add(trail)

    @classmethod
    def load(cls, path: str | PathLike[str]) -> Self:
        """The review that `save` wrote, ready to go on. It needs no other file."""
        with open_file(Path(path)) as file:
            return cls._restore(file)

    @classmethod
    def _restore(cls, file: BinaryIO) -> Self:
        state, inputs = read_review(file)
        review = cls.__new__(cls)
        review._open(state.options, inputs, is_new=False)
        review._notices, review._holds, review._draws = state.notices, state.holds, state.draws
        review._result = continued(state.result, review._add(state.trail))
        return review

    def __reduce__(self) -> tuple[object, ...]:
        write_review(*self._contents(), file := BytesIO())
        return self._restore, (file,)

    @property
    def result(self) -> ReviewResult:
        return self._result

    @property
    def verdicts(self) -> list[RecordedVerdict]:
        with self._lock:
            return audit_trail(self._log, self.options.confirmations, self._trail)

    def give_back(self) -> None:
        """Frees the rows that have been handed out, and that have no verdict."""
        with self._lock:
            self._holds = []

    def report(self) -> str:
        """The review as it stands: one HTML page that needs nothing else."""
        digest = csv_sha256(self._cells(), self._inputs.table.dialect)
        provenance = replace(self._inputs.provenance(), corrected_sha256=digest)
        return review_report(self._result, self.options, provenance)

    def _open(self, options: ReviewOptions, inputs: Inputs, *, is_new: bool) -> None:
        self.options, self._inputs, self._original = options, inputs, inputs.original
        self._lock = Lock()  # Several threads may serve one review, as a web application's do.
        self._assessor = Assessor.of(inputs.problem(options, check=is_new), options)
        self._roster = Roster.of(inputs.table, options)
        self._trail, self._log = list[Entry](), LOG_SCHEMA.to_frame()

    def _inherit(self, previous: BaseReview) -> tuple[list[Entry], list[Notice]]:
        if not isinstance(previous, BaseReview):
            raise OptionsError(
                "cannot_carry_over", "previous must be a review. Review.load opens a saved one."
            )
        # Where all else is equal, row for row, no ids are needed.
        label = self._roster.labels.column
        ours, theirs = (
            [cells for cells in table if cells.name != label]
            for table in (self._inputs.table.cells, previous._cells())
        )
        same_table = pl.DataFrame(ours).equals(pl.DataFrame(theirs))
        check_continues(previous.options, self.options, same_table=same_table)
        earlier = [Entry(**dict(each)) for each in previous.verdicts]
        return inherit_verdicts("previous", earlier, self._roster, same_table=same_table)

    def _add(self, entries: Sequence[Entry]) -> ReviewResult:
        """Nothing changes unless the refit succeeds."""
        new = numbered(self._roster.records(entries), self._log)
        log = pl.concat([self._log, pl.DataFrame(new, LOG_SCHEMA)])
        assessment = self._assessor.assess(log)
        result = summarise(self._assessor, assessment, self._draws, self._notices)
        self._trail = self._trail + [Entry.model_validate_json(record["entry_json"]) for record in new]
        self._log, self._assessment = log, assessment
        return result

    def _hand_out(self, request: BatchRequest) -> pl.DataFrame:
        with self._lock:
            holds = [hold for hold in self._holds if hold.expires_at > time.time()]
            taken = held([hold.indices for hold in holds], [hold.verdicts for hold in holds], self._log)
            offer = make_offer(self._assessment, self._log, self._draws, taken, request, request.size)
            dealt = deal(offer, self.options, request.size, taken)
            assert dealt is not None  # Nobody else can have taken from the offer.
            batch, draws = dealt
            ends, indices = time.time() + request.lease_seconds, batch["index"].to_list()
            self._holds = [*holds, Hold(expires_at=ends, indices=indices, verdicts=len(self._log))]
            self._draws = [*self._draws, draws] if draws.indices else self._draws
            return batch

    def _record(self, request: VerdictsRequest) -> ReviewResult:
        with self._lock:
            entries = self._roster.resolve_all(request.verdicts)
            remarks = about_repeats(self._roster.records(entries), self._log)
            self._result = continued(self._result, self._add(entries))
            return self._result.model_copy(update={"notices": [*self._result.notices, *remarks]})

    def _cells(self) -> pl.DataFrame:
        with self._lock:
            entries = [
                self._trail[number - 1]
                for number in standing_corrections(self._log, self.options.confirmations)
            ]
        return corrected_table(self._inputs.table, self.options.label, *corrections(entries))

    def _contents(self) -> tuple[ReviewState, Inputs]:
        with self._lock:
            state = ReviewState(
                options=self.options,
                trail=self._trail,
                notices=self._notices,
                holds=self._holds,
                draws=self._draws,
                result=self._result,
            )
        return state, self._inputs
