"""Checks verdicts against a review's rows.

The roster is the dataset's id and label columns alone. It is small enough for an API process to hold, so a
verdict is stored without waiting for a child process, or for the whole table to load.
"""

import hashlib
import time
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from io import BytesIO
from typing import Literal

import polars as pl
from pydantic_core import to_json

from labelflip.errors import InputError
from labelflip.options import Value, Verdict
from labelflip.results import Record
from labelflip.tables.levels import NO_LEVEL, Levels, exact_ids, levels_of
from labelflip.tables.matching import match_ids, match_labels, match_values
from labelflip.tables.store import load_table, save_table
from labelflip.tables.table import Table
from labelflip.wire import ReviewRequest
from labelflip.wording import listing, quote

Source = Literal["api", "label_studio_webhook", "label_studio_export"]
FaultCode = Literal["unknown_row", "unlabelled_row", "unknown_label"]


class Entry(Record):
    """A verdict in the audit trail."""

    index: int
    id: Value | None
    label: Value | None
    """Null for an abstention."""
    abstain: bool
    previous_label: Value
    """The row's label in the table that was under review when the verdict came."""
    reviewer: str | int | None
    decided_at: datetime | None
    received_at: datetime
    note: str | None
    source: Source
    carried_from: str | None = None
    """The earlier review that first took the verdict."""


@dataclass(frozen=True)
class Fault:
    code: FaultCode
    message: str


@dataclass(frozen=True)
class Roster:
    table: Table
    id_column: str | None
    ids: pl.Series | None
    labels: Levels
    favorable: frozenset[Value]

    @classmethod
    def load(cls, content: bytes, request: ReviewRequest) -> "Roster":
        table, wanted = load_table(BytesIO(content)), request.label.favorable
        labels = levels_of([table.column(request.label.column)])
        codes = match_values(wanted if isinstance(wanted, list) else [wanted], labels.values)
        favorable = frozenset(labels.values[code] for code in codes if code is not None)
        ids = None if request.id_column is None else exact_ids(table.column(request.id_column).cells)
        return cls(table, request.id_column, ids, labels, favorable)

    def own_labels(self, labels: Sequence[Value | None]) -> list[Value | None]:
        """Each label in the table's own spelling, or None if the table does not have it."""
        own = iter(match_labels(self.table, self.labels.name, [each for each in labels if each is not None]))
        return [None if label is None else next(own) for label in labels]

    def resolve(self, verdicts: Sequence[Verdict], source: Source) -> list[Entry | Fault]:
        """Each verdict in the table's own terms, or what is wrong with it."""
        named = [verdict.id for verdict in verdicts if verdict.id is not None]
        by_id = iter(match_ids(self.table, self.id_column, named) if named and self.id_column else [])
        rows = [self._row(each, None if each.id is None else next(by_id, None)) for each in verdicts]
        labels = self.own_labels([verdict.label for verdict in verdicts])
        known, now = self.labels.values.to_list(), time.time()

        def entry(verdict: Verdict, row: int, label: Value | None) -> Entry | Fault:
            if verdict.label is not None and label is None:
                message = f"{quote(verdict.label)} is not one of the labels, which are {listing(known)}"
                return Fault("unknown_label", message)
            own = {"index": row, "id": None if self.ids is None else self.ids[row], "label": label}
            added = {"previous_label": known[self.labels.codes[row]], "received_at": now, "source": source}
            return Entry.model_validate(verdict.__dict__ | own | added)

        return [
            row if isinstance(row, Fault) else entry(verdict, row, label)
            for verdict, row, label in zip(verdicts, rows, labels, strict=True)
        ]

    def resolve_all(self, verdicts: Sequence[Verdict]) -> list[Entry]:
        """Raises InputError, naming the first bad verdict."""
        entries: list[Entry] = []
        undated: dict[int, tuple[int, Value | None]] = {}
        for position, entry in enumerate(self.resolve(verdicts, "api")):
            if isinstance(entry, Fault):
                raise _refusal(position, entry.code, entry.message)
            if entry.decided_at is None:
                earlier, label = undated.setdefault(entry.index, (position, entry.label))
                if label != entry.label:
                    cause = (
                        f"verdicts[{earlier}] gives another answer for the row at index {entry.index}, and "
                        "neither has decided_at to say which came last"
                    )
                    raise _refusal(position, "conflicting_verdicts", cause)
            entries.append(entry)
        return entries

    def records(self, entries: Sequence[Entry]) -> list[dict[str, object]]:
        """The entries as the store keeps them."""
        known = self.labels.values.to_list()
        return [
            {
                "row_index": entry.index,
                "fingerprint": _fingerprint(entry),
                "decided_at": entry.decided_at and entry.decided_at.timestamp(),
                "favorable": None if entry.abstain else entry.label in self.favorable,
                "was_favorable": entry.previous_label in self.favorable,
                "corrected": not entry.abstain and entry.label != known[self.labels.codes[entry.index]],
                "entry_json": entry.model_dump_json(),
            }
            for entry in entries
        ]

    def _row(self, verdict: Verdict, by_id: int | None) -> int | Fault:
        if verdict.id is not None:
            if self.id_column is None:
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


def roster_content(table: Table, request: ReviewRequest) -> bytes:
    columns = [table.column(name) for name in (request.label.column, request.id_column) if name is not None]
    file = BytesIO()
    save_table(Table({column.name: column for column in columns}), file)
    return file.getvalue()


def _fingerprint(entry: Entry) -> int:
    """Equal for two deliveries of one verdict on a row, by whatever route and in whatever time zone."""
    reviewer = None if entry.reviewer is None else str(entry.reviewer)
    said = to_json([entry.label, reviewer, entry.decided_at and entry.decided_at.timestamp(), entry.note])
    return int.from_bytes(hashlib.sha256(said).digest()[:8], signed=True)


def _refusal(position: int, code: str, cause: str) -> InputError:
    return InputError(code, f"verdicts[{position}]: {cause}. None of these verdicts was stored.")
