"""A call's tables, sent to a service."""

import json
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from io import BytesIO
from os import PathLike
from pathlib import Path
from typing import Any, BinaryIO

from labelflip.errors import LabelflipError, OptionsError, TableError
from labelflip.library.connection import Connection
from labelflip.library.frames import Original, as_polars, snapshot
from labelflip.library.inputs import TABLE_ARGUMENTS, Inputs, open_file, options_in
from labelflip.options import Limits, ProblemOptions, ReadOptions
from labelflip.tables.read import declared_types
from labelflip.tables.table import Table
from labelflip.wire import Dataset
from labelflip.wording import well_formed


@dataclass(frozen=True)
class Uploaded:
    given: dict[str, Any]  # by the name of its argument: each file's path, or a copy of each frame
    reading: ReadOptions
    datasets: dict[str, Dataset]

    @property
    def original(self) -> Original:
        return Original(
            None if isinstance(table := self.given["table"], Path | Table) else table, self.reading
        )

    @property
    def dataset_ids(self) -> list[str]:
        return [dataset.id for dataset in self.datasets.values()]

    def request(self, options: ProblemOptions, **more: object) -> dict[str, Any]:
        """The body that asks for these options on these tables."""
        body = options.model_dump(mode="json", exclude_defaults=True)
        others = {f"{name}_dataset_id": each.id for name, each in self.datasets.items() if name != "table"}
        split = body.get("split", {}) | others
        return body | more | {"dataset_id": self.datasets["table"].id, "split": split or None}

    def inputs(self, limits: Limits) -> Inputs:
        """The same tables, read here."""
        inputs = Inputs.read(self.given | dict(self.reading) | dict(limits))
        for name, source in inputs.sources.items():
            if source.sha256 != self.datasets[name].sha256:
                raise TableError("file_changed", f"{self.given[name]} has changed since it was uploaded.")
        return inputs


@contextmanager
def upload(connection: Connection, arguments: Mapping[str, Any]) -> Iterator[Uploaded]:
    """Sends the tables among a call's arguments, and deletes them again if the block fails."""
    if limits := sorted(arguments.keys() & Limits.model_fields.keys()):
        raise OptionsError(
            "service_limit", f"A service has its own limits. Set LABELFLIP_{limits[0].upper()} there instead."
        )
    given = {name: arguments.get(name) for name in TABLE_ARGUMENTS}
    kept = {
        name: Path(each).absolute() if isinstance(each, str | PathLike) else snapshot(each)
        for name, each in given.items()
    }
    uploaded = Uploaded(kept, options_in(arguments, ReadOptions), {})
    try:
        for name, table in kept.items():
            if table is not None or name == "table":
                query = uploaded.reading.model_dump(exclude_none=True)
                with _as_file(table) as file:
                    title = table.name if isinstance(table, Path) else name
                    answer = connection.call("POST", "/v1/datasets", file, name=well_formed(title), **query)
                uploaded.datasets[name] = Dataset.model_validate_json(answer.content)
        yield uploaded
    except BaseException:
        with suppress(LabelflipError):  # If the service is down, the caller has waited long enough.
            for dataset_id in uploaded.dataset_ids:
                replace(connection, retries=0).delete(f"/v1/datasets/{dataset_id}", force=True)
        raise


def _as_file(table: Any) -> BinaryIO:
    if isinstance(table, Path):
        return open_file(table)
    notes = [{"field_name": name, "pandas_type": "categorical"} for name in declared_types(table)]
    (table.cells if isinstance(table, Table) else as_polars(table)).write_parquet(
        file := BytesIO(), compression="lz4", metadata={"pandas": json.dumps({"columns": notes})}
    )
    return file
