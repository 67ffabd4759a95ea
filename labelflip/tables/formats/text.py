"""Where bytes become text."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import TextIO


@dataclass(frozen=True)
class TextFile:
    path: Path
    encoding: str
    has_mark: bool  # whether it starts with a byte-order mark, which the encoding's codec drops

    @classmethod
    def of(cls, path: Path, declared: str | None = None) -> "TextFile":
        """In the encoding that its byte-order mark names, or else the declared one, or else UTF-8."""
        with path.open("rb") as file:
            named = json.detect_encoding(file.read(4))
        has_mark = named in ("utf-8-sig", "utf-16", "utf-32")
        return cls(path, named if has_mark else declared or named, has_mark)

    def open(self) -> TextIO:
        """Line ends stay as they are."""
        return self.path.open(encoding=self.encoding, newline="")
