"""Bytes in, cells out. A new file format is a reader in this folder, and a branch of `read_cells`."""

import re
from pathlib import Path

from labelflip.errors import TableError
from labelflip.options import Limits, ReadOptions
from labelflip.tables.formats.archives import is_workbook
from labelflip.tables.formats.records import read_records
from labelflip.tables.formats.text import TextFile
from labelflip.tables.table import Cells
from labelflip.wording import BLANKS
lazy from labelflip.tables.formats.columnar import read_columnar
lazy from labelflip.tables.formats.delimited import read_delimited
lazy from labelflip.tables.formats.workbook import read_workbook

# A comment or a code fence before JSON is an error in JSON, not the start of a CSV file.
_JSON_START = re.compile(f"[{BLANKS}]*" + r'((//|```).*\n\s*)*(\{\s*["}]|\[\s*([\[\]{]|$))')
_COLUMNAR = {"Parquet": rb"PAR1[^0-9A-Za-z]", "Arrow": rb"ARROW1\0|\xff{4}"}
# How other formats start, and what turns each into a table that can be read.
_OTHERS = {
    rb"\xd0\xcf\x11\xe0": "an xls workbook, or has a password. Save it as plain xlsx or CSV",
    rb"(?i)(\s|%.*\n)*@relation\s": "Weka's ARFF. Save it as CSV, in Weka or with scipy.io.arff.loadarff",
    rb"<stata_dta>|[n-s][\x01\x02]\x01\x00": "a Stata file. Save it as CSV, in Stata or with pandas",
    rb"FEA1": "an early Feather file. Read it with pandas.read_feather, and save it again",
    rb"\$FL[23]": "an SPSS file. Save it as CSV, in SPSS or with pandas.read_spss",
    rb"\0{12}\xc2\xea|HEADER RECORD\*{7}": "a SAS file. Save it as CSV, with PROC EXPORT or pandas.read_sas",
    rb"(RD[XA][23]\n)?X\n\0\0\0[\x02\x03]": "R's own format. Save it as CSV, with write.csv",
    rb"\x80[\x02-\x05]": "a Python pickle, which could run code. Save it with to_parquet or to_csv",
}


def read_cells(path: Path, options: ReadOptions, limits: Limits, subject: str) -> Cells:
    """The columns of an unpacked file, whose format is told by its content. Messages call it `subject`."""
    with path.open("rb") as file:
        start = file.read(2**16)
    for kind, pattern in _COLUMNAR.items():
        if re.match(pattern, start):
            return read_columnar(path, limits, subject, kind)
    if is_workbook(path):
        return read_workbook(path, options, limits, subject)
    for pattern, cause in _OTHERS.items():
        if re.match(pattern, start):
            raise TableError("unknown_format", f"{subject} is {cause}.")
    text = TextFile.of(path, options.encoding)
    try:
        if _JSON_START.match(start[:4096].decode(text.encoding, errors="ignore")):
            return Cells(read_records(text, limits))
        return read_delimited(text, options, limits)
    except UnicodeError:
        remedy = ", or give the upload option encoding, such as cp1252 for CSV from Excel on Windows"
        remedy = ", as its byte-order mark is wrong" if text.has_mark else remedy
        message = f"{subject} is not {text.encoding} text. Save it as UTF-8{remedy}."
        raise TableError(
            "wrong_encoding", f"{message} The other formats are Parquet, Arrow and xlsx."
        ) from None
