"""A table, both as it was uploaded and as it was understood."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Literal, Self

import polars as pl
from pydantic import Field

from labelflip.results import ColumnInfo, ColumnType, Record
from labelflip.tables.inference.nested import as_text
from labelflip.tables.names import find_name


class Strays(Record):
    """The cells that are not numbers in a column that mostly is."""

    rows: int
    example: str
    index: int
    has_digits: bool
    """Whether the example may stand for a number, as `>90` does and `refused` does not."""


class Profile(Record):
    """All that reading found out about a column."""

    info: ColumnInfo
    strays: Strays | None = None
    describes: Literal["item", "row", "annotation", "task_or_field"] = "item"
    """`row` for a counter or a numeric id; `annotation` for what differs between an item's annotations;
    `task_or_field` for the id in Label Studio's CSV."""


class Dialect(Record):
    """How a CSV file was written, so that it can be written back the same way."""

    separator: str = ","
    line_end: str = "\n"
    byte_order_mark: bool = False
    has_header: bool = True
    headings: dict[str, str] = Field(default_factory=dict)
    """The header's own text for each column whose name differs from it."""


PLAIN_CSV = Dialect()


@dataclass(frozen=True)
class Cells:
    """What a file or a frame holds, before any cleaning."""

    columns: dict[str, pl.Series]
    dialect: Dialect = PLAIN_CSV
    declared: dict[str, ColumnType] = field(default_factory=dict)  # types that the columns' own do not show


@dataclass(frozen=True)
class Column:
    """Both series are nameless, because Polars reads a name such as `*` as a pattern."""

    profile: Profile
    read_cells: Callable[[], pl.Series]  # a stored table decodes its cells only if they are asked for
    values: pl.Series  # Int64, Float64, Boolean, String or Array of floats; null where missing

    @property
    def cells(self) -> pl.Series:
        """Exactly as uploaded."""
        return self.read_cells()

    @property
    def name(self) -> str:
        return self.profile.info.name

    @property
    def type(self) -> ColumnType:
        return self.profile.info.type

    def with_profile(self, **changes: object) -> Self:
        """The same column, with these fields of its profile changed."""
        return replace(self, profile=self.profile.model_copy(update=changes))


@dataclass(frozen=True)
class Table:
    by_name: dict[str, Column]
    dialect: Dialect = PLAIN_CSV
    # For a table that came with one row per annotation, those: oldest first, with the `row` of their item,
    # `who` made them, whether they are `accepted` as ground truth, and as `answer_N` their text in the Nth
    # column, if that is the label or they differ there.
    read_annotations: Callable[[], pl.DataFrame] = pl.DataFrame

    @property
    def rows(self) -> int:
        return len(next(iter(self.by_name.values())).values)

    @property
    def columns(self) -> list[ColumnInfo]:
        return [column.profile.info for column in self.by_name.values()]

    @property
    def cells(self) -> pl.DataFrame:
        """The table exactly as uploaded."""
        return pl.DataFrame([column.cells.alias(name) for name, column in self.by_name.items()])

    @property
    def values(self) -> pl.DataFrame:
        """The table cleaned and typed."""
        return pl.DataFrame([column.values.alias(name) for name, column in self.by_name.items()])

    def column(self, name: str, where: str = "The table") -> Column:
        """The named column, or an OptionsError that names the near matches."""
        return self.by_name[find_name(name, self.by_name, where)]

    def votes(self, name: str) -> pl.DataFrame | None:
        """The annotations that answer this column, as `row`, `who`, `accepted` and `text`, if any do."""
        annotations, own = self.read_annotations(), f"answer_{list(self.by_name).index(name)}"
        if own not in annotations:
            # Where several annotations never differ, the column is no answer of theirs.
            if len(annotations) != self.rows:
                return None
            column = self.by_name[name]
            texts = as_text(column.cells).set(column.values.is_null(), None)
            annotations = annotations.with_columns(texts.gather(annotations["row"]).alias(own))
        return annotations.select("row", "who", "accepted", text=own).drop_nulls("text")
