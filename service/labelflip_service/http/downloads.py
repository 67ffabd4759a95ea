"""Files that are made for one response."""

import os
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, BinaryIO

from fastapi.responses import StreamingResponse
from starlette.types import Receive, Scope, Send

from labelflip_service.http.service import Service

# A generated client reads the schema's first type alone, and takes only this one to mean bytes.
MEDIA_TYPES = {"parquet": "application/octet-stream", "csv": "text/csv", "xlsx": "application/octet-stream"}
CHUNK_BYTES = 2**20
FILE = {"type": "string", "format": "binary"}
_TABLE = {"description": "The table.", "content": {kind: {"schema": FILE} for kind in MEDIA_TYPES.values()}}
TABLE_RESPONSE: dict[int | str, dict[str, Any]] = {200: _TABLE}


async def download(
    service: Service, write: Callable[[Path], None], name: str, file_format: str
) -> StreamingResponse:
    """Sends the file that `write` makes in a child process. `name` must hold no user's text."""
    with service.scratch_file() as path:
        await service.pool.call(partial(write, path))
        file = path.open("rb")  # It loses its name here, so nothing is left however the response ends.
    headers = {
        "Content-Disposition": f'attachment; filename="{name}.{file_format}"',
        "Content-Length": str(os.fstat(file.fileno()).st_size),
    }
    return _OpenFileResponse(file, headers, MEDIA_TYPES[file_format])


class _OpenFileResponse(StreamingResponse):
    def __init__(self, file: BinaryIO, headers: dict[str, str], media_type: str) -> None:
        super().__init__(iter(partial(file.read, CHUNK_BYTES), b""), headers=headers, media_type=media_type)
        self._file = file

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        with self._file:
            await super().__call__(scope, receive, send)
