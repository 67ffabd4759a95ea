"""CSV and TSV. The csv module looks at the first rows, and Arrow reads the rest as text."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import replace
from importlib.util import find_spec, module_from_spec
from itertools import count, islice
from pathlib import Path
from tempfile import NamedTemporaryFile
from typing import Any

import polars as pl
import pyarrow as pa
from pyarrow import csv as arrow_csv

from labelflip.errors import TableError
from labelflip.options import Limits, ReadOptions
from labelflip.tables.formats.header import SAMPLE_ROWS, Row, filled, find_header, name_columns, no_rows
from labelflip.tables.formats.text import TextFile
from labelflip.tables.limits import check_shape, past_limit
from labelflip.tables.table import Cells, Dialect

_SEPARATORS = "\t;|,"  # on a tie, commas are the likeliest to be part of the cells
_BLOCK_BYTES = 2**24
_SAMPLE_CHARACTERS = 2**20

# The csv module refuses long cells, by a limit that the whole process shares. A second copy has its own.
_spec: Any = find_spec("_csv")
csv = module_from_spec(_spec)
_spec.loader.exec_module(csv)
csv.field_size_limit(2**31 - 1)


def read_delimited(text: TextFile, options: ReadOptions, limits: Limits) -> Cells:
    """The columns as text, under the header, and how the file was written."""
    lines = _first_lines(text, options, limits)
    separator = (options.separator or _find_separator(lines)).replace("tab", "\t").replace("space", " ")
    if options.separator is None and _evenness(lines, " ") > 3 * max(_evenness(lines, separator), 1):
        raise TableError(
            "space_separated", "The cells are separated by spaces. Give the upload option separator as space."
        )
    reader = _rows(lines, separator)
    sample = [(row, reader.line_num) for row in reader]
    rows = [row for row, _ in sample]
    check_shape(0, max(map(len, rows), default=0) - 1, limits)  # early, but allowing a trailing separator
    headings, start = find_header(rows, options.header_row)
    skipped = sample[start - 1][1] if start else 0
    heading_text = lines[max(skipped - 1, 0)]
    width = _data_width(
        headings, rows[start:], separator, is_quoted=heading_text.count('"') >= 2 * len(headings)
    )
    if width == len(headings) + 1 and any(filled(row[width - 1 :]) for row in rows[start:]):
        headings = ["", *headings]
    check_shape(0, width, limits)

    try:
        columns = _read_rows(text, separator, skipped, width, limits)
    except pa.ArrowInvalid:
        _check_rows(text, separator, skipped, width, limits)
        raise no_rows() from None
    # Arrow lets a quote that is never closed swallow the rows after it.
    if any(cells.str.contains_any(["\n", "\r"]).any() for cells in columns):
        _check_rows(text, separator, skipped, width, limits)
    dialect = Dialect(
        separator=separator,
        line_end="\r\n" if heading_text.endswith("\r\n") else "\n",
        byte_order_mark=text.has_mark,
        has_header=options.header_row != 0,
    )
    return name_columns(
        headings, columns + [columns[0].clear(len(columns[0]))] * (len(headings) - width), dialect
    )


def _rows(lines: Iterable[str], separator: str, *, strict: bool = False) -> Any:
    """A reader from the csv module. Spaces may come in runs, which line the columns up."""
    lines = (line.strip() + "\n" for line in lines) if separator == " " else lines
    return csv.reader(lines, delimiter=separator, skipinitialspace=separator == " ", strict=strict)


def lenient_rows(text: TextFile, limits: Limits) -> Iterator[Row]:
    """Every row, however blank or uneven. Bytes that are not text become U+FFFD."""
    text, count = replace(text, errors="replace"), 0
    separator = _find_separator(_first_lines(text, ReadOptions(), limits))
    try:
        for row in _rows(_lines(text, limits), separator, strict=True):
            count += 1
            yield row
    except csv.Error:
        raise _unclosed_quote(count + 1) from None


def _lines(text: TextFile, limits: Limits) -> Iterator[str]:
    longest = max(_BLOCK_BYTES, 4 * limits.max_cell_length)
    for line in text.lines(longest):
        if len(line) >= longest - 1:  # a cut line is one shorter if it began with a byte-order mark
            raise past_limit(limits, "max_cell_length", "characters", "A line of the file")
        yield line


def _first_lines(text: TextFile, options: ReadOptions, limits: Limits) -> list[str]:
    lines: list[str] = []
    size = 0
    wanted = min(options.header_row or 0, limits.max_rows) + 2 * SAMPLE_ROWS  # a row can span lines
    for line in islice(_lines(text, limits), wanted):
        if "\0" in line and not lines:
            raise TableError(
                "unknown_format",
                "The file is not a table. Send CSV, TSV, Parquet, Arrow, xlsx, JSON or JSON Lines, "
                "plain or compressed with gzip or zip.",
            )
        lines.append(line)
        size += len(line)
        if size > _SAMPLE_CHARACTERS * (1 if len(lines) > 20 else 16):
            break
    return lines


def _find_separator(lines: list[str]) -> str:
    """The one that gives the most even rows and, of two that do, leaves no quotes inside the cells."""

    def quotes(separator: str) -> int:
        return sum('"' in cell for row in islice(_rows(lines, separator), SAMPLE_ROWS) for cell in row)

    evenness = {separator: _evenness(lines, separator) for separator in _SEPARATORS}
    best = [separator for separator, rows in evenness.items() if rows == max(evenness.values()) > 0]
    return min(best, key=quotes) if len(best) > 1 else next(iter(best), ",")


def _evenness(lines: list[str], separator: str) -> int:
    """How many rows it cuts into the same number of cells."""
    widths = Counter(len(row) for row in islice(_rows(lines, separator), SAMPLE_ROWS) if len(row) > 1)
    width, rows_of_width = max(widths.items(), key=lambda item: item[1], default=(0, 0))
    # A trailing separator can make the header one cell shorter or longer than the data.
    return rows_of_width + (widths[width - 1] + widths[width + 1] == 1)


def _data_width(headings: Row, rows: list[list[str]], separator: str, *, is_quoted: bool) -> int:
    """The cells in a row: the header's, give or take empty ones at the end, or with R's row numbers."""
    rows = [row for row in rows if filled(row)]
    if not rows:
        return len(headings)
    width = Counter(map(len, rows)).most_common(1)[0][0]
    if any(filled(row[len(headings) :]) for row in rows):
        # Between commas, one cell too many is more likely a decimal comma.
        is_numbered = len({row[0] for row in rows if row[0].isdecimal()}) == len(rows) and separator != ","
        fits = is_numbered and width == len(headings) + 1
    else:  # Only names in quotes cannot have been split by mistake.
        fits = width > max(filled(headings)) or (is_quoted and len(filled(headings)) == len(headings))
    return width if fits else len(headings)


def _read_rows(text: TextFile, separator: str, skipped: int, width: int, limits: Limits) -> list[pl.Series]:
    if separator == " ":  # Arrow takes each space of a run for a separator.
        _check_rows(text, separator, skipped, width, limits)
        with NamedTemporaryFile("w", encoding="utf-8", newline="", prefix="labelflip-") as plain:
            csv.writer(plain).writerows(_rows(islice(_lines(text, limits), skipped, None), separator))
            plain.flush()
            return _read_rows(TextFile(Path(plain.name), "utf-8", False), ",", 0, width, limits)
    names = [str(position) for position in range(width)]
    batches, rows = [], 0
    blank_rows = count(1)

    def judge_uneven(row: Any) -> str:
        is_blank = not row.text.strip(f'{separator}" \t\xa0\x1a\0')
        return "skip" if is_blank and next(blank_rows) <= limits.max_rows else "error"

    with (
        pa.OSFile(str(text.path)) as file,
        arrow_csv.open_csv(
            file,
            arrow_csv.ReadOptions(
                skip_rows=skipped,
                column_names=names,
                encoding=text.encoding,
                block_size=max(_BLOCK_BYTES, 4 * limits.max_cell_length),
                use_threads=False,
            ),
            arrow_csv.ParseOptions(
                delimiter=separator, newlines_in_values=True, invalid_row_handler=judge_uneven
            ),
            arrow_csv.ConvertOptions(
                column_types=dict.fromkeys(names, pa.string()), null_values=[""], strings_can_be_null=True
            ),
        ) as reader,
    ):
        for batch in reader:
            rows += len(batch)
            check_shape(rows, width, limits)
            batches.append(pl.DataFrame(batch))
    if not rows:
        raise no_rows()
    return [cells.alias("") for cells in pl.concat(batches, rechunk=True)]


def _check_rows(text: TextFile, separator: str, skipped: int, width: int, limits: Limits) -> None:
    """Read strictly, to name the line at which the file goes wrong."""
    reader = _rows(islice(_lines(text, limits), skipped, None), separator, strict=True)
    line = skipped + 1
    try:
        for rows, row in enumerate(reader, 1):
            if rows > limits.max_rows:
                raise past_limit(limits, "max_rows", "rows")
            if len(row) != width and filled(row):
                raise TableError(
                    "uneven_row",
                    f"Line {line} has {len(row)} cells where the table has {width}. Put quotes around "
                    "cells that hold the separator, and remove lines that are not data. If the header "
                    "was mistaken, give the upload option header_row or separator.",
                )
            if reader.line_num + skipped > line and max(map(len, row)) > limits.max_cell_length:
                raise past_limit(limits, "max_cell_length", "characters", f"A cell on line {line}")
            line = skipped + reader.line_num + 1
    except csv.Error:
        raise _unclosed_quote(line) from None


def _unclosed_quote(line: int) -> TableError:
    return TableError(
        "unclosed_quote",
        f"A quoted cell on line {line} does not end properly. Close its quote, and double any "
        "quote inside it.",
    )
