"""What a file cannot say for itself. Flat, so that the fields serve as query parameters and as flags."""

from typing import Literal, Self

from pydantic import Field, field_validator, model_validator

from labelflip.options import Options


class ReadOptions(Options):
    encoding: str | None = None
    """The text encoding, such as cp1252. By default UTF-8, or what a byte-order mark says."""
    separator: Literal[",", ";", "|", "tab"] | None = None
    """What stands between the cells of a CSV file. By default, the one that gives even rows."""
    header_row: int | None = Field(default=None, ge=1)
    """The row that holds the column names, counted from 1. By default, the first that is not a title."""
    sheet: str | None = None
    """The name of the sheet to read, if a workbook has several."""
    decimal: Literal[".", ","] | None = None
    """The decimal mark. By default, the one that the table's numbers show."""
    missing: str | None = None
    """The texts that mark a missing cell, separated by commas, in place of the usual ones such as NA."""
    item_column: str | None = None
    """For a table with one row per annotation: the column that says which item was annotated."""
    annotator_column: str | None = None
    """With item_column: the column that says who annotated. Without it, every row is one vote."""
    label_column: str | None = None
    """With item_column: the column that holds the annotator's label."""
    time_column: str | None = None
    """With item_column: when each annotation was made. Without it, a later row is a later annotation."""

    @field_validator("encoding")
    @classmethod
    def _is_a_text_encoding(cls, encoding: str | None) -> str | None:
        try:
            "a".encode("utf-8" if encoding is None else encoding)
        except (LookupError, ValueError):
            raise ValueError("not a known text encoding; try utf-8, cp1252 or utf-16") from None
        return encoding

    @model_validator(mode="after")
    def _names_items_and_labels_together(self) -> Self:
        named = (self.item_column, self.label_column, self.annotator_column, self.time_column)
        if any(name is not None for name in named) and None in named[:2]:
            raise ValueError("a table with one row per annotation needs both item_column and label_column")
        return self


DEFAULT_READ_OPTIONS = ReadOptions()
