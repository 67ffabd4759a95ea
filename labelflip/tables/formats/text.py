"""Where bytes become text."""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class TextFile:
    path: Path
    encoding: str
    has_mark: bool  # whether it starts with a byte-order mark, which the encoding's codec drops
    errors: str = "strict"

    @classmethod
    def of(cls, path: Path, declared: str | None = None) -> TextFile:
        """In the encoding that its byte-order mark names, or else the declared one, or else as Unicode."""
        with path.open("rb") as file:
            named = json.detect_encoding(file.read(4))
        has_mark = named in ("utf-8-sig", "utf-16", "utf-32")
        return cls(path, named if has_mark else declared or named, has_mark)

    def lines(self, longest: int) -> Iterator[str]:
        """Each with its own line end, or cut at `longest`. Files that were joined have marks further down."""
        with self.path.open(encoding=self.encoding, errors=self.errors, newline="") as file:
            while line := file.readline(longest):
                yield line.removeprefix("\ufeff")
