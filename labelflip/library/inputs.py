"""What a call was given: its options, sorted by kind, and its tables."""

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import UTC, datetime
from io import BufferedReader
from os import PathLike
from pathlib import Path
from typing import Any, Self

from labelflip.errors import TableError
from labelflip.library.frames import Original, snapshot
from labelflip.options import Limits, Options, ProblemOptions, ReadOptions
from labelflip.problem import Problem
from labelflip.problem.build import build_problem
from labelflip.report import Provenance, Source
from labelflip.tables.read import read_table, table_from_frame
from labelflip.tables.table import Table

TABLE_ARGUMENTS = ("table", "validation", "test")


def options_in[Kind: Options](arguments: Mapping[str, Any], kind: type[Kind]) -> Kind:
    """Those of a call's arguments that are fields of this kind of options, checked."""
    return kind(**{name: value for name, value in arguments.items() if name in kind.model_fields})


def open_file(path: Path) -> BufferedReader:
    """The file, to read. Raises TableError where there is none that can be."""
    try:
        if not path.is_file() and path.exists():  # A pipe would wait for a writer, and cannot be read twice.
            raise OSError(None, "It is not a regular file")
        return path.open("rb")
    except OSError as error:
        raise TableError("unreadable_file", f"Cannot read {path}: {error.strerror}.") from None


@dataclass(frozen=True)
class Inputs:
    """The tables of a job or a review, by the names of their arguments."""

    tables: dict[str, Table]
    sources: dict[str, Source]  # for those that were files
    limits: Limits
    original: Original

    @classmethod
    def read(cls, arguments: Mapping[str, Any]) -> Self:
        """Reads the tables among a call's arguments, with its reading options and limits."""
        reading, limits = options_in(arguments, ReadOptions), options_in(arguments, Limits)
        tables, sources, frames = {}, {}, {}
        for name in TABLE_ARGUMENTS:
            if isinstance(given := arguments[name], Table):
                tables[name] = given
            elif isinstance(given, str | PathLike):
                with open_file(path := Path(given)) as file:
                    tables[name] = read_table(path, reading, limits, path.name)
                    sources[name] = Source(
                        path.name, hashlib.file_digest(file, "sha256").hexdigest(), reading
                    )
            elif given is not None or name == "table":
                frames[name] = snapshot(given)
                tables[name] = table_from_frame(frames[name], limits, reading)
        return cls(tables, sources, limits, Original(frames.get("table"), reading))

    @property
    def table(self) -> Table:
        return self.tables["table"]

    def problem(self, options: ProblemOptions, *, check: bool = True) -> Problem:
        """Raises InputError where the options do not fit the tables."""
        return build_problem(options=options, limits=self.limits, check=check, outline=False, **self.tables)

    def provenance(self) -> Provenance:
        """For a report on what is computed now."""
        table, validation, test = map(self.sources.get, TABLE_ARGUMENTS)
        return Provenance(table, validation, test, computed_at=datetime.now(UTC))
