"""Large answers. They wait for the client in a file, so that many at once take little memory."""

import os
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import IO, Any

from fastapi import Response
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
    service: Service, tenant: str, write: Callable[[Path], None], name: str, file_format: str
) -> Response:
    """Sends the file that `write` makes in a child process. `name` must hold no user's text."""
    with service.scratch_file() as path:
        await service.pool.call(tenant, partial(write, path))
        file = path.open("rb")  # It loses its name here, so nothing is left however the response ends.
    headers = {"Content-Disposition": f'attachment; filename="{name}.{file_format}"'}
    return _OpenFileResponse(file, 200, headers, MEDIA_TYPES[file_format])


def json_response(body: str, status: int = 200, headers: dict[str, str] | None = None) -> Response:
    """For JSON that is already text. If that may be large, call this through `Service.in_turn`."""
    if len(body) > CHUNK_BYTES:
        file = tempfile.TemporaryFile(buffering=0)  # noqa: SIM115  # The response closes it.
        try:
            for start in range(0, len(body), CHUNK_BYTES):
                if file.write(piece := body[start : start + CHUNK_BYTES].encode()) < len(piece):
                    raise OSError
            file.seek(0)
            return _OpenFileResponse(file, status, headers or {}, "application/json")
        except OSError:  # Reading goes on working on a full disk.
            file.close()
    return Response(body, status, headers, "application/json")


class _OpenFileResponse(StreamingResponse):
    def __init__(self, file: IO[bytes], status: int, headers: dict[str, str], media_type: str) -> None:
        headers = headers | {"Content-Length": str(os.fstat(file.fileno()).st_size)}
        super().__init__(iter(partial(file.read, CHUNK_BYTES), b""), status, headers, media_type)
        self._file = file

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        with self._file:
            await super().__call__(scope, receive, send)
