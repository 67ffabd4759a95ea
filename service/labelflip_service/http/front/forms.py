"""From what a form sends to the API's own requests."""

import json
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any
from urllib.parse import parse_qsl

from fastapi import Request
from fastapi.exceptions import RequestValidationError
from pydantic import ValidationError
from pydantic_core import from_json
from starlette.datastructures import FormData

from labelflip.results import ColumnInfo
from labelflip_service.http.errors import HttpError


async def read_form(request: Request) -> FormData:
    """The fields of a form with no file. Those left blank are absent."""
    return FormData(parse_qsl((await request.body()).decode(errors="replace")))  # type: ignore[arg-type]


@contextmanager
def checking() -> Iterator[None]:
    """Gives a request made from a form the errors that it would get in JSON."""
    try:
        yield
    except ValidationError as error:
        raise RequestValidationError(error.errors()) from error


def column_at(columns: Sequence[ColumnInfo], position: object) -> ColumnInfo:
    """Forms and addresses name a column by its position, so that no address holds a table's text."""
    if (found := {str(at): column for at, column in enumerate(columns)}.get(str(position))) is None:
        raise HttpError(422, "unknown_column", "Choose one of the table's columns.")
    return found


def problem_fields(form: FormData, columns: Sequence[ColumnInfo]) -> dict[str, Any]:
    """What a job and a review both ask for."""

    def side(name: str) -> object:
        if limit := form.get(f"{name}_limit"):
            if name in form:
                raise HttpError(422, "values_and_limit", "Either tick values or give a limit, not both.")
            return {form.get(f"{name}_comparison"): limit}
        return [_parsed(value) for value in form.getlist(name)] or None

    if (favorable := side("favorable")) is None:
        raise HttpError(422, "no_favorable", "Choose which of the label's values is the good outcome.")
    fields: dict[str, Any] = {
        "label": {"column": column_at(columns, form.get("label")).name, "favorable": favorable},
        "group": {"column": column_at(columns, form.get("group")).name, "privileged": side("privileged")},
        "model": {"kind": form.get("model", "logistic")},
        "exclude": [column_at(columns, position).name for position in form.getlist("exclude")],
        "id_column": column_at(columns, form["id"]).name if "id" in form else None,
    }
    for name in ("metric", "goal", "more"):
        if name in form:
            given = _parsed(form[name]) if name != "metric" else {name: form[name]}
            if not isinstance(given, dict):
                raise HttpError(422, "invalid_json", 'Write other options as one object, as in {"seed": 1}.')
            fields = _merged(fields, given)
    return fields


def _merged(chosen: Any, typed: Any) -> Any:
    """Typed options add to the choices made above them, as a further column to exclude does."""
    if isinstance(chosen, dict) and isinstance(typed, dict):
        return chosen | {name: _merged(chosen.get(name), value) for name, value in typed.items()}
    return chosen + typed if isinstance(chosen, list) and isinstance(typed, list) else typed


def as_field(value: object) -> str:
    """A value as a form carries it: in JSON, which keeps its type and every character."""
    return json.dumps(value)


def _parsed(text: object) -> Any:
    try:
        return from_json(str(text), allow_inf_nan=False)
    except ValueError as error:
        raise HttpError(422, "invalid_json", f"The other options are not valid JSON: {error}.") from error
