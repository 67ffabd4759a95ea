"""Receiving a table, as multipart or as the raw body, without holding it in memory."""

import hashlib
import unicodedata
from collections.abc import AsyncIterator
from dataclasses import dataclass, replace
from pathlib import Path

from fastapi import Request
from fastapi.exceptions import RequestValidationError
from pydantic import Field, ValidationError
from python_multipart.multipart import parse_options_header
from starlette.concurrency import run_in_threadpool

from labelflip.options import Options, ReadOptions
from labelflip_service.http.downloads import FILE
from labelflip_service.http.errors import HttpError
from labelflip_service.http.multipart import FormWithFile

MULTIPART_OVERHEAD_BYTES = 2**16
MAX_NAME_LENGTH = 255
_FORM = {"type": "object", "properties": {"file": FILE}, "required": ["file"]}
_CONTENT = {"multipart/form-data": {"schema": _FORM}, "application/octet-stream": {"schema": FILE}}
UPLOAD_BODY = {"requestBody": {"required": True, "content": _CONTENT}}


class UploadOptions(ReadOptions):
    name: str | None = Field(default=None, min_length=1, max_length=MAX_NAME_LENGTH)
    """What to call the dataset; by default, the file's name."""


@dataclass(frozen=True)
class Upload:
    name: str
    options: ReadOptions
    bytes: int
    sha256: str


@dataclass(frozen=True)
class Received:
    name: str | None
    bytes: int
    sha256: str


async def receive_upload(
    request: Request, options: UploadOptions, max_bytes: int, target: Path, *, skip_blank: bool = False
) -> Upload:
    """Writes a table's file to `target`."""
    file, options = await receive_file(request, options, max_bytes, target, skip_blank=skip_blank)
    # Control characters mean nothing in a name, and PostgreSQL cannot store NUL.
    letters = options.name or file.name or ""
    name = "".join(letter for letter in letters if unicodedata.category(letter) not in ("Cc", "Cs"))
    # A plain ReadOptions, which a child process can unpickle without importing the web framework.
    reading = ReadOptions(**options.model_dump(exclude={"name"}))
    return Upload(name[-MAX_NAME_LENGTH:] or "table", reading, file.bytes, file.sha256)


async def receive_file[Kind: Options](
    request: Request, options: Kind, max_bytes: int, target: Path, *, skip_blank: bool = False
) -> tuple[Received, Kind]:
    """Writes the file to `target`. Options come in the query or, with multipart, also as form fields.

    A browser sends the fields that were left blank too, which `skip_blank` takes as absent.
    """
    kind, parameters = parse_options_header(request.headers.get("content-type"))
    if kind.lower() != b"multipart/form-data":
        request.state.max_body_bytes = max_bytes
        return await _save(request.stream(), target), options
    request.state.max_body_bytes = max_bytes + MULTIPART_OVERHEAD_BYTES
    form = FormWithFile()
    received = await _save(form.file_content(request.stream(), parameters.get(b"boundary")), target)
    # A client may send a file with no name. A short line with none is rather a path that lacks curl's @.
    if not form.has_file or (
        not form.file_name and received.bytes < 4096 and b"\n" not in target.read_bytes()
    ):
        raise HttpError(
            422, "no_file", "Send the table as a file in the field `file`, as in: curl -F file=@table.csv"
        )
    fields = {
        name: value.decode(errors="replace") for name, value in form.fields.items() if value or not skip_blank
    }
    try:
        options = options.model_validate(options.model_dump() | fields)
    except ValidationError as error:
        raise RequestValidationError(error.errors()) from error
    return replace(received, name=form.file_name), options


async def _save(chunks: AsyncIterator[bytes], target: Path) -> Received:
    digest = hashlib.sha256()
    with target.open("wb") as file:

        def write(chunk: bytes) -> None:
            digest.update(chunk)
            file.write(chunk)

        async for chunk in chunks:
            await run_in_threadpool(write, chunk)
        return Received(None, file.tell(), digest.hexdigest())
