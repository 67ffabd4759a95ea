"""Checks verdicts against a review's rows. It needs the table's id and label columns alone."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Literal

import polars as pl

from labelflip.errors import InputError
from labelflip.labels.classes import Labels
from labelflip.options import ReviewOptions, Value, Verdict
from labelflip.results import Channel, Entry
from labelflip.review.log import digest, vote_of, voter_of
from labelflip.tables.answers import label_column, labels_of
from labelflip.tables.levels import NO_LEVEL, exact_ids
from labelflip.tables.matching import match_ids, match_labels
from labelflip.tables.table import Table
from labelflip.wording import listing, quote

FaultCode = Literal["unknown_row", "unlabelled_row", "unknown_label", "no_reviewer"]


@dataclass(frozen=True)
class Fault:
    code: FaultCode
    message: str


@dataclass(frozen=True)
class Roster:
    ids: pl.Series | None
    labels: Labels
    needs_names: bool

    @classmethod
    def of(cls, table: Table, options: ReviewOptions) -> Roster:
        """For a table that the options are known to fit."""
        ids = None if options.id_column is None else exact_ids(table.column(options.id_column).cells)
        return cls(
            ids, labels_of([label_column(table, options.label)], options.label), options.confirmations > 1
        )

    def resolve(self, verdicts: Sequence[Verdict], source: Channel) -> list[Entry | Fault]:
        """Each verdict in the table's own terms, or what is wrong with it."""
        named = [verdict.id for verdict in verdicts if verdict.id is not None]
        by_id = iter(match_ids(named, self.ids) if named and self.ids is not None else [])
        rows = [self._row(each, None if each.id is None else next(by_id, None)) for each in verdicts]
        labels = match_labels([verdict.label for verdict in verdicts], self.labels.classes)
        known, now = self.labels.classes.to_list(), time.time()

        def entry(verdict: Verdict, row: int, label: Value | None) -> Entry | Fault:
            if verdict.label is not None and label is None:
                message = f"{quote(verdict.label)} is not one of the labels, which are {listing(known)}"
                return Fault("unknown_label", message)
            if self.needs_names and verdict.reviewer is None and not verdict.adjudicate:
                return Fault(
                    "no_reviewer", "confirmations counts reviewers, so each verdict must name its reviewer"
                )
            own = {"index": row, "id": None if self.ids is None else self.ids[row], "label": label}
            added = {"previous_label": known[self.labels.codes[row]], "received_at": now, "source": source}
            return Entry.model_validate(verdict.__dict__ | own | added)

        return [
            row if isinstance(row, Fault) else entry(verdict, row, label)
            for verdict, row, label in zip(verdicts, rows, labels, strict=True)
        ]

    def resolve_all(
        self, verdicts: Sequence[Verdict], name: Callable[[int], str] = "verdicts[{}]".format
    ) -> list[Entry]:
        """As `resolve`, all or not at all. Raises InputError, which calls a bad one `name(position)`."""
        entries: list[Entry] = []
        said: dict[tuple[object, ...], tuple[int, Value | None]] = {}

        def refusal(position: int, code: str, cause: str) -> InputError:
            return InputError(code, f"{name(position)}: {cause}. None of these verdicts was stored.")

        for position, entry in enumerate(self.resolve(verdicts, "api")):
            if isinstance(entry, Fault):
                raise refusal(position, entry.code, entry.message)
            if entry.decided_at is None:
                key = entry.index, voter_of(entry.reviewer), entry.adjudicate
                earlier, label = said.setdefault(key, (position, entry.label))
                if label != entry.label:
                    cause = (
                        f"{name(earlier)} gives another answer for the row at index {entry.index}. If they "
                        "are two people's, name each as reviewer"
                    )
                    raise refusal(position, "conflicting_verdicts", cause)
            entries.append(entry)
        return entries

    def records(self, entries: Sequence[Entry]) -> list[dict[str, object]]:
        """The entries as rows of a log, without numbers, and each whole as `entry_json`."""
        known = self.labels.classes.to_list()
        favorable = set(self.labels.classes.filter(self.labels.is_favorable))
        return [
            {
                "row_index": entry.index,
                "fingerprint": fingerprint(entry),
                **vote_of(entry),
                "favorable": None if entry.abstain else entry.label in favorable,
                "was_favorable": entry.previous_label in favorable,
                "corrected": not entry.abstain and entry.label != known[self.labels.codes[entry.index]],
                "entry_json": entry.model_dump_json(),
            }
            for entry in entries
        ]

    def _row(self, verdict: Verdict, by_id: int | None) -> int | Fault:
        if verdict.id is not None:
            if self.ids is None:
                return Fault("unknown_row", "the review has no id_column, so name the row by its index")
            if by_id is None:
                return Fault("unknown_row", f"no row has the id {quote(verdict.id)}")
            if verdict.index not in (None, by_id):
                return Fault(
                    "unknown_row", f"id {quote(verdict.id)} is at index {by_id}, not {verdict.index}"
                )
        row = verdict.index if by_id is None else by_id
        if row is None or row >= len(self.labels.codes):
            return Fault("unknown_row", f"index {row} is past the last row, {len(self.labels.codes) - 1}")
        if self.labels.codes[row] == NO_LEVEL:
            return Fault("unlabelled_row", f"the row at index {row} has no label, so it is not under review")
        return row


def corrections(entries: Sequence[Entry]) -> tuple[pl.Series, pl.Series]:
    """The indices and the labels of these verdicts, as `corrected_table` takes them."""
    return pl.Series([entry.index for entry in entries]), pl.Series([entry.label for entry in entries])


def fingerprint(entry: Entry) -> int:
    """Equal for two deliveries of one verdict on a row, by whatever route and in whatever time zone."""
    reviewer = None if entry.reviewer is None else str(entry.reviewer)
    said = [entry.label, reviewer, entry.decided_at and entry.decided_at.timestamp(), entry.note]
    return digest(*said, *[True] * entry.adjudicate)
