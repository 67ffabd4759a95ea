"""gzip and zip, unpacked to disk in pieces so that a small file cannot fill the memory or the disk."""

import gzip
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from io import BufferedIOBase
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import IO

from labelflip.errors import TableError
from labelflip.options import Limits
from labelflip.tables.limits import check_bytes
from labelflip.wording import listing

PIECE_BYTES = 2**20
_GZIP, _ZIP = b"\x1f\x8b", (b"PK\x03\x04", b"PK\x05\x06")
_WORKBOOK_PART = "xl/workbook.xml"


def damaged(subject: str, kind: str) -> TableError:
    """The error for a file that starts as this kind, but cannot be read."""
    return TableError(
        "damaged_file",
        f"{subject} starts as {kind} but is damaged, cut short or locked. Save and send it again.",
    )


@contextmanager
def archive_errors(subject: str) -> Iterator[None]:
    """Turns whatever unpacking raises into a TableError."""
    try:
        yield
    except (
        zipfile.BadZipFile,
        gzip.BadGzipFile,
        zlib.error,
        EOFError,
        RuntimeError,  # a password, or an unknown compression method
        ValueError,
    ):
        raise damaged(subject, "a compressed file") from None


def is_workbook(path: Path) -> bool:
    """Whether a file that `unpacked` gave is xlsx: the only kind of zip file that it leaves packed."""
    return _start(path).startswith(_ZIP)


@contextmanager
def unpacked(path: Path, limits: Limits, subject: str) -> Iterator[Path]:
    """The file itself or, if it is compressed, a temporary file with its content."""
    check_bytes(path.stat().st_size, limits)
    with TemporaryDirectory(prefix="labelflip-") as folder:
        target = Path(folder, "content")
        # A zipped workbook is looked into twice.
        if (is_packed := _unpack(path, target, limits, subject)) and _unpack(
            target, Path(folder, "inner"), limits, subject
        ):
            raise TableError("unknown_format", f"{subject} is compressed twice. Compress it once at most.")
        yield target if is_packed else path


def _unpack(path: Path, target: Path, limits: Limits, subject: str) -> bool:
    with archive_errors(subject):
        if _start(path).startswith(_GZIP):
            with gzip.open(path) as source:
                _copy(source, target, limits)
        elif _start(path).startswith(_ZIP):
            with zipfile.ZipFile(path) as archive:
                if _WORKBOOK_PART not in archive.namelist():
                    with archive.open(_only_member(archive, limits, subject)) as member:
                        _copy(member, target, limits)
    return target.exists()


def _start(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(4)


def _only_member(archive: zipfile.ZipFile, limits: Limits, subject: str) -> zipfile.ZipInfo:
    # macOS adds hidden files of its own to every archive.
    members = [
        member
        for member in archive.infolist()
        if not member.is_dir() and not member.filename.rpartition("/")[2].startswith(".")
    ]
    if len(members) != 1:
        raise TableError(
            "not_one_file",
            f"{subject} is a zip archive of {listing([member.filename for member in members]) or 'nothing'}. "
            "It must hold exactly one table. Save spreadsheets as xlsx or CSV.",
        )
    check_members(members, limits, subject)
    return members[0]


def check_members(members: list[zipfile.ZipInfo], limits: Limits, subject: str) -> None:
    """Refuses a zip file's parts if they are too large, or cannot be unpacked in bounded memory."""
    check_bytes(sum(member.file_size for member in members), limits)
    # Python unpacks the other methods without a bound on each piece.
    if any(member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED) for member in members):
        raise TableError("unknown_format", f"{subject} uses an unusual zip method. Compress it with deflate.")
    if any(member.header_offset < 0 for member in members):
        raise damaged(subject, "a compressed file")


def _copy(source: IO[bytes] | BufferedIOBase, target: Path, limits: Limits) -> None:
    with target.open("wb") as file:
        while piece := source.read(PIECE_BYTES):
            check_bytes(file.tell() + len(piece), limits)
            file.write(piece)
