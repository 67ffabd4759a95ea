"""Bytes in, cells out. A new file format is a reader in this folder, and a branch of `read_cells`."""

import re
from pathlib import Path

import polars as pl

from labelflip.errors import TableError
from labelflip.options import Limits, ReadOptions
from labelflip.tables.formats.archives import is_workbook
from labelflip.tables.formats.records import read_records
from labelflip.tables.formats.text import TextFile
from labelflip.tables.table import PLAIN_CSV, Dialect
from labelflip.wording import BLANKS

# A comment or a code fence before JSON is an error in JSON, not the start of a CSV file.
_JSON_START = re.compile(f"[{BLANKS}]*" + r'((//|```).*\n\s*)*(\{\s*["}]|\[\s*([\[\]{]|$))')


def read_cells(
    path: Path, options: ReadOptions, limits: Limits, subject: str
) -> tuple[dict[str, pl.Series], Dialect]:
    """The columns of an unpacked file, whose format is told by its content. Messages call it `subject`."""
    with path.open("rb") as file:
        start = file.read(4096)
    # Each reader is imported when needed, because Arrow and the workbook reader are slow to load.
    if start.startswith(b"PAR1") and not start[4:5].isalnum():
        from labelflip.tables.formats.parquet import read_parquet

        return read_parquet(path, limits, subject), PLAIN_CSV
    if is_workbook(path):
        from labelflip.tables.formats.workbook import read_workbook

        return read_workbook(path, options, limits, subject), PLAIN_CSV
    if start.startswith(b"\xd0\xcf\x11\xe0"):
        raise TableError(
            "unknown_format",
            f"{subject} is an xls workbook, or has a password. Save it as plain xlsx or CSV.",
        )
    text = TextFile.of(path, options.encoding)
    try:
        if _JSON_START.match(start.decode(text.encoding, errors="ignore")):
            return read_records(text, limits), PLAIN_CSV
        from labelflip.tables.formats.delimited import read_delimited

        return read_delimited(text, options, limits)
    except UnicodeError:
        remedy = ", or give the upload option encoding, such as cp1252 for CSV from Excel on Windows"
        remedy = ", as its byte-order mark is wrong" if text.has_mark else remedy
        message = f"{subject} is not {text.encoding} text. Save it as UTF-8{remedy}."
        raise TableError("wrong_encoding", f"{message} The other formats are Parquet and xlsx.") from None
