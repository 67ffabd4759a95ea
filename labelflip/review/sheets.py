"""A batch as a spreadsheet, for reviewers who have no platform, and the verdicts in it when it is back."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import UTC, datetime
from itertools import islice
from pathlib import Path
from typing import BinaryIO

import polars as pl

from labelflip.errors import InputError, TableError
from labelflip.options import Limits, ProblemOptions, Reviewer, Verdict
from labelflip.results import Entry, Notice
from labelflip.review.log import not_counted, voter_of
from labelflip.review.roster import Roster
from labelflip.tables.answers import label_column
from labelflip.tables.formats.archives import is_workbook
from labelflip.tables.formats.header import SAMPLE_ROWS, Row
from labelflip.tables.formats.text import TextFile
from labelflip.tables.inference.nested import as_text
from labelflip.tables.levels import levels_of
from labelflip.tables.limits import check_shape
from labelflip.tables.matching import match_ids, match_labels
from labelflip.tables.table import Dialect, Table
from labelflip.tables.write import write_table, write_workbook
from labelflip.wire import SheetQuery
from labelflip.wording import quote, tidy
lazy from labelflip.tables.formats.delimited import lenient_rows
lazy from labelflip.tables.formats.workbook import sheet_rows

_OWN_COLUMNS = ("index", "verdict", "note", "reviewer", "review")
_ABSTAIN = "abstain"
NO_VERDICTS = Notice(
    code="no_verdicts_in_sheet", message="The sheet's column verdict is empty, so nothing was stored."
)
_LONGEST = {"reviewer": 255, "note": 10_000}


def write_sheet(
    table: Table,
    options: ProblemOptions,
    indices: pl.Series,
    review_id: str,
    reviewer: Reviewer | None,
    query: SheetQuery,
    file: BinaryIO,
) -> None:
    """The rows in table order, which tells nothing of their rank.

    The label is left out unless asked for: its opposite is the suggested answer.
    """
    label, rows = table.column(options.label.column), indices.sort()
    hidden = [name for name in (options.prediction_column, None if query.labels else label.name) if name]
    names = {table.column(name).name for name in hidden}
    sheet = {"index": rows}
    for name, column in table.by_name.items():
        if name not in names:
            while name.casefold() in _OWN_COLUMNS or name in sheet:
                name += " (table)"
            # In a workbook, numbers should sort as numbers. Ids and codes keep their digits as text.
            is_number = (
                column.type == "number" and not column.profile.strays and column.profile.describes != "row"
            )
            sheet[name] = (
                column.values.gather(rows)
                if is_number and query.format == "xlsx"
                else as_text(column.cells.gather(rows))
            )
    added = {"verdict": None, "note": None, "reviewer": reviewer, "review": review_id}
    for name, text in added.items():
        sheet[name] = pl.Series([None if text is None else str(text)] * len(rows), dtype=pl.String)
    frame = pl.DataFrame([cells.alias(name) for name, cells in sheet.items()])
    if query.format == "xlsx":
        write_workbook(
            frame, file, "verdict", as_text(levels_of([label_column(table, options.label)]).values).to_list()
        )
    else:  # Without the mark, Excel reads UTF-8 as another encoding.
        write_table(frame, file, "csv", for_spreadsheet=True, dialect=Dialect(byte_order_mark=True))


@dataclass(frozen=True)
class FilledSheet:
    """The lines that have a verdict, by their number as a spreadsheet shows it."""

    lines: dict[int, dict[str, str]] = field(default_factory=dict)

    def entries(self, roster: Roster, log: pl.DataFrame, review_id: str, reviewer: str | None) -> list[Entry]:
        """Its verdicts. Raises InputError, which names the line, for a bad one."""
        known = match_labels([cells["verdict"] for cells in self.lines.values()], roster.labels.classes)
        ids = [cells.get("id", "") for cells in self.lines.values()]
        # A spreadsheet can mangle an id, so only one that names a row is held against the index.
        rows = [None] * len(ids) if roster.ids is None else match_ids(ids, roster.ids)
        verdicts, numbers = [], list(self.lines)
        for (line, cells), label, row in zip(self.lines.items(), known, rows, strict=True):
            if (cause := _fault(cells, review_id, reviewer)) is not None:
                raise InputError("bad_sheet", f"Line {line}: {cause}. None of these verdicts was stored.")
            abstains = label is None and cells["verdict"].casefold() == _ABSTAIN
            verdicts.append(
                Verdict(
                    index=int(re.split("[.,]", cells["index"])[0]),
                    id=None if row is None else cells["id"],
                    label=None if abstains else cells["verdict"],
                    abstain=abstains,
                    reviewer=cells.get("reviewer") or reviewer,
                    note=cells.get("note") or None,
                )
            )
        entries = roster.resolve_all(verdicts, lambda position: f"Line {numbers[position]}")
        # A sheet says what its reviewer thinks now, even if that is what they thought the time before last.
        now = {"decided_at": datetime.now(UTC)}
        stale = not_counted(roster.records(entries), log)
        return [
            entry.model_copy(update=now) if is_stale else entry
            for entry, is_stale in zip(entries, stale, strict=True)
        ]


def read_sheet(path: Path, id_column: str | None, encoding: str | None, limits: Limits) -> FilledSheet:
    """From CSV or xlsx. Only the sheet's own columns and the id are read, so others may be in any state."""
    found = []
    for grid in _grids(path, encoding, limits):
        rows = enumerate(grid, 1)
        for _, row in islice(rows, SAMPLE_ROWS):
            names = [tidy(cell or "").casefold() for cell in row]
            if "index" in names and "verdict" in names:
                found.append(_filled(rows, names, id_column and tidy(id_column).casefold(), limits))
                break
    if not found:
        cause = (
            "The file has no header with the columns index and verdict. Send a batch's sheet, as CSV or xlsx."
        )
    elif sum(bool(sheet.lines) for sheet in found) > 1:
        cause = "The workbook has verdicts on several tabs. Send each as a file of its own."
    else:
        return max(found, key=lambda sheet: len(sheet.lines))
    raise TableError("bad_sheet", cause)


def _grids(path: Path, encoding: str | None, limits: Limits) -> Iterator[Iterator[Row]]:
    if is_workbook(path):
        return sheet_rows(path, limits, "The file")
    return iter([lenient_rows(TextFile.of(path, encoding), limits)])


def _filled(
    rows: Iterator[tuple[int, Row]], names: list[str], id_name: str | None, limits: Limits
) -> FilledSheet:
    if repeated := [name for name in _OWN_COLUMNS if names.count(name) > 1]:
        raise TableError("bad_sheet", f"The sheet has two columns called {repeated[0]}. Keep one.")
    sheet, places = FilledSheet(), {name: names.index(name) for name in _OWN_COLUMNS if name in names}
    if id_name not in _OWN_COLUMNS and id_name and names.count(id_name) == 1:
        places["id"] = names.index(id_name)
    for line, row in rows:
        check_shape(line - SAMPLE_ROWS, 1, limits)
        cells = {key: tidy(row[at] or "") for key, at in places.items() if at < len(row)}
        if any(cell and cell.strip() for cell in row[len(names) :]):
            raise TableError(
                "bad_sheet", f"Line {line} has more cells than the header, so its verdict may be misplaced."
            )
        if cells.get("verdict"):
            # The apostrophe that kept a cell from running as a formula is no part of it.
            sheet.lines[line] = {name: re.sub("^'(?=[=+@-])", "", cell) for name, cell in cells.items()}
    return sheet


def _fault(cells: dict[str, str], review_id: str, reviewer: str | None) -> str | None:
    if reviewer and cells.get("reviewer") and voter_of(reviewer) != voter_of(cells["reviewer"]):
        return f"its reviewer is {quote(cells['reviewer'])}, not {quote(reviewer)}. Correct one of them"
    if cells.get("review") not in (None, "", review_id):
        return f"it belongs to the review {quote(cells['review'])}"
    if not re.fullmatch(r"[0-9]{1,12}([.,]00?)?", cells.get("index", "")):
        return f"the index {quote(cells.get('index', ''))} is not a row's number"
    if "\ufffd" in cells["verdict"] + cells.get("reviewer", "") + cells.get("note", ""):
        return "its text is not UTF-8. Save the sheet as CSV UTF-8 or xlsx, or give encoding, such as cp1252"
    too_long = (name for name, most in _LONGEST.items() if len(cells.get(name, "")) > most)
    return next((f"its {name} is over {_LONGEST[name]:,} characters" for name in too_long), None)
