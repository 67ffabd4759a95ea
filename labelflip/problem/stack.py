"""The training table and any validation and test table, read as one."""

from dataclasses import dataclass

from labelflip.errors import OptionsError
from labelflip.problem import Role
from labelflip.results import Notice
from labelflip.tables.table import Column, Table
from labelflip.wording import quote


def describe(role: Role) -> str:
    """What a message calls the table that has this role."""
    return "The table" if role == Role.TRAIN else f"The {role.name.lower()} table"


@dataclass(frozen=True)
class Stack:
    tables: dict[Role, Table]
    is_outline: bool = False  # whether one number stands for each text, which is enough to check a request

    @property
    def main(self) -> Table:
        return self.tables[Role.TRAIN]

    def parts(self, name: str) -> list[Column]:
        """The named column of each table."""
        return [table.column(name, describe(role)) for role, table in self.tables.items()]

    def parts_of_one_type(self, name: str) -> list[Column]:
        """The parts of a column of numbers or vectors, which must be that in each table that fills it."""
        parts = self.parts(name)
        for role, part in zip(self.tables, parts, strict=True):
            shapes = {getattr(column.values.dtype, "size", None) for column in (part, parts[0])}
            if part.values.count() and (part.type != parts[0].type or len(shapes) > 1):
                example = (
                    part.profile.strays.example if part.profile.strays else part.profile.info.examples[0]
                )
                raise OptionsError(
                    "column_types_differ",
                    f"{describe(role)} has cells such as {quote(example)} in column {quote(name)}, unlike "
                    f"the {parts[0].type}s of the training table. Make them alike, or exclude the column.",
                )
        return parts


def stray_notices(parts: list[Column]) -> list[Notice]:
    """Notices of words among numbers, which count as missing. A cell such as `>90` is refused instead."""
    notices = []
    for part in parts:
        if (strays := part.profile.strays) is None:
            continue
        found = (
            f"Column {quote(part.name)} holds numbers, except for {strays.rows:,} of its cells, such as "
            f"{quote(strays.example)} at index {strays.index}."
        )
        if part.type != "number":
            notices.append(
                Notice(code="numbers_as_categories", message=f"{found} All are read as categories.")
            )
        elif strays.has_digits:
            raise OptionsError(
                "not_a_number",
                f"{found} Correct them, name them in the upload option missing, or list the column in "
                "categorical or exclude.",
            )
        else:
            notices.append(Notice(code="words_among_numbers", message=f"{found} They count as missing."))
    return notices
