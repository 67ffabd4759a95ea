"""A multipart form with one file, read as it arrives. Starlette would take a file with no name for text."""

from collections.abc import AsyncIterator

from python_multipart.exceptions import FormParserError
from python_multipart.multipart import MultipartParser, parse_options_header

from labelflip_service.http.errors import HttpError

MAX_FIELDS, MAX_FIELD_BYTES = 20, 4096


class FormWithFile:
    def __init__(self) -> None:
        self.fields: dict[str, bytearray] = {}
        self.file_name: str | None = None
        self.has_file = self._has_ended = False
        self._parts = 0
        self._header, self._disposition = bytearray(), b""
        self._part = self._file = bytearray()  # where the current part's bytes go, and the file's latest

    async def file_content(self, body: AsyncIterator[bytes], boundary: bytes | None) -> AsyncIterator[bytes]:
        """The part named `file`, in pieces. The other attributes are complete once it has all been read."""
        try:
            parser = MultipartParser(
                boundary or b"",
                {
                    "on_header_field": self._on_header,
                    "on_header_value": self._on_header,
                    "on_header_end": self._on_header_end,
                    "on_headers_finished": self._on_headers_finished,
                    "on_part_data": self._on_data,
                    "on_end": self._on_end,
                },
            )
            async for chunk in body:
                parser.write(chunk)
                yield bytes(self._file)
                self._file.clear()
        except FormParserError as error:
            raise _malformed("It does not keep to its boundary") from error
        if not self._has_ended:
            raise _malformed("It ends before its last boundary")

    def _on_header(self, data: bytes, start: int, end: int) -> None:
        self._header += data[start:end]

    def _on_header_end(self) -> None:
        if self._header.lower().startswith(name := b"content-disposition"):
            self._disposition = bytes(self._header[len(name) :])
        self._header.clear()

    def _on_headers_finished(self) -> None:
        (_, parameters), self._disposition = parse_options_header(self._disposition), b""
        name = parameters.get(b"name", b"").decode(errors="replace")
        self._parts += 1
        if (name == "file" and self.has_file) or self._parts > MAX_FIELDS + 1:
            raise _malformed(f"It may hold one file and {MAX_FIELDS} other fields")
        if name == "file":
            self.has_file, self._part = True, self._file
            self.file_name = parameters.get(b"filename", b"").decode(errors="replace") or None
        elif b"filename" in parameters:
            raise HttpError(
                422, "no_file", "Send the table in the field `file`, as in: curl -F file=@table.csv"
            )
        else:
            self._part = self.fields[name] = bytearray()

    def _on_data(self, data: bytes, start: int, end: int) -> None:
        self._part += data[start:end]
        if self._part is not self._file and len(self._part) > MAX_FIELD_BYTES:
            raise _malformed(f"A field other than `file` is over {MAX_FIELD_BYTES:,} bytes")

    def _on_end(self) -> None:
        self._has_ended = True


def _malformed(cause: str) -> HttpError:
    return HttpError(400, "bad_request", f"The multipart body cannot be read. {cause}.")
