"""JSON records and JSON Lines, decoded one record at a time so that a limit stops the reading early."""

import json
import re
from collections import Counter
from collections.abc import Iterator
from itertools import chain, count, islice
from typing import Any, TextIO

import numpy as np
import polars as pl

from labelflip.errors import TableError
from labelflip.labels.label_studio import annotation_rows, is_task, plain_names
from labelflip.options import Limits
from labelflip.tables.formats.text import TextFile
from labelflip.tables.inference.nested import series_of
from labelflip.tables.limits import check_shape, past_limit
from labelflip.tables.names import column_names
from labelflip.wording import BLANKS, quote

_PIECE = 2**20
_LONGEST_RECORD = 2**26
_NEXT_RECORD = re.compile(rf"[^\s{BLANKS}]")
_NUMBER_TYPES = {int, float}


def read_records(text: TextFile, limits: Limits) -> dict[str, pl.Series]:
    """A column for each key of the records. Label Studio's tasks give a row for each annotation."""
    columns: dict[str, list[Any]] = {}
    rows = vector_cells = 0
    with text.path.open(encoding=text.encoding) as file:
        are_tasks, records = json_records(file, limits)
        for record in chain.from_iterable(map(annotation_rows, records, count())) if are_tasks else records:
            for name, value in _flatten(record):
                if type(value) is list and value and set(map(type, value)) <= _NUMBER_TYPES:
                    vector_cells += len(value)
                    value = _packed(value)
                column = columns.setdefault(name, [])
                if len(column) != rows:
                    if len(column) > rows:
                        raise _repeated(name)  # "a.b" beside {"a": {"b": ...}}
                    column.extend([None] * (rows - len(column)))
                column.append(value)
            rows += 1
            check_shape(rows, len(columns), limits, vector_cells)
    names = column_names(plain_names(columns) if are_tasks else columns)
    return {
        name: series_of(column + [None] * (rows - len(column)))
        for name, column in zip(names, columns.values(), strict=True)
    }


def _packed(numbers: list[float]) -> Any:
    """An array takes a quarter of a list's memory."""
    array = np.array(numbers)
    return array if array.dtype.kind in "if" else numbers


def _flatten(record: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in record.items():
        if type(value) is dict:
            yield from _flatten(value, f"{prefix}{key}.")
        else:
            yield prefix + key, value


def json_records(file: TextIO, limits: Limits) -> tuple[bool, Iterator[dict[str, Any]]]:
    """Whether the file holds Label Studio's tasks, and its records, each decoded as it is asked for."""
    values = _decode(file, limits)
    first = list(islice(values, 2))
    if len(first) == 1 and isinstance(first[0], dict) and not is_task(first[0]):
        first = _unwrap(first[0])
    records = (_checked(value, position, limits) for position, value in enumerate(chain(first, values)))
    return any(map(is_task, first[:1])), records


def _checked(value: object, position: int, limits: Limits) -> dict[str, Any]:
    if not isinstance(value, dict):
        raise _not_records(f"The JSON value at index {position} is not an object")
    _check_depth(value, limits.max_json_depth, limits)
    return value


def _unwrap(document: dict[str, Any]) -> list[Any]:
    """The records of a document such as {"count": 2, "items": [{...}, {...}]}."""
    lists = [value for value in document.values() if type(value) is list and value and type(value[0]) is dict]
    if len(lists) == 1:
        return lists[0]
    if lists or all(isinstance(value, dict | list) for value in document.values()):
        raise _not_records("The JSON holds a single object")
    return [document]


def _not_records(found: str) -> TableError:
    return TableError(
        "not_records",
        f"{found}. Send a list with one object for each row, or one object on each line. "
        'In pandas, that is orient="records".',
    )


def _check_depth(value: dict[str, Any] | list[Any], allowed: int, limits: Limits) -> None:
    if not allowed:
        raise _too_deep(limits)
    items = value.values() if isinstance(value, dict) else value
    if not {dict, list}.isdisjoint(map(type, items)):
        for item in items:
            if isinstance(item, dict | list):
                _check_depth(item, allowed - 1, limits)


def _too_deep(limits: Limits) -> Exception:
    return past_limit(limits, "max_json_depth", "levels of nesting", "A JSON record")


def _object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    members = dict(pairs)
    if len(members) < len(pairs):
        raise _repeated(Counter(key for key, _ in pairs).most_common(1)[0][0])
    return members


def _repeated(key: str) -> TableError:
    return TableError(
        "repeated_columns", f"A JSON record has the key {quote(key)} twice. Rename or remove one."
    )


def _decode(file: TextIO, limits: Limits) -> Iterator[Any]:
    """The items of a top-level list, or else the top-level values one after another."""
    decoder = json.JSONDecoder(object_pairs_hook=_object)
    text, position, lines_before = "", 0, 0
    in_list, last = False, ""  # The last is "[", "]", "," or, after a value, "value".
    while True:
        start = _NEXT_RECORD.search(text, position)
        problem = "the list is never closed" if in_list else None
        error_at = len(text)
        if start is not None:
            position = start.start()
            sign = text[position]
            is_comma = sign == "," and in_list and last == "value"
            is_bracket = sign == ("]" if in_list else "[") and last != ","
            if is_comma or is_bracket:
                in_list, last, position = sign != "]", sign, position + 1
                continue
            try:
                if in_list and last == "value":
                    raise json.JSONDecodeError("expecting a comma", text, position)
                value, position = decoder.raw_decode(text, position)
            except RecursionError:
                raise _too_deep(limits) from None
            except json.JSONDecodeError as error:
                problem, error_at = error.msg.removesuffix(" at").lower(), error.pos
            except ValueError:
                problem, error_at = "a number is too long", position
            else:
                last = "value"
                yield value
                continue
        else:
            position = len(text)
        # The record may only be cut off by the end of the piece, so read on before calling it broken.
        pending = len(text) - position
        more = file.read(max(_PIECE, pending)) if pending < _LONGEST_RECORD else ""
        if not more:
            if problem is None:
                return
            line = lines_before + text.count("\n", 0, error_at) + 1
            raise TableError(
                "invalid_json",
                f"The JSON cannot be read at line {line}: {problem}. Check that the file is whole, and that "
                f"no record is longer than {_LONGEST_RECORD:,} characters.",
            )
        lines_before += text.count("\n", 0, position)
        text, position = text[position:] + more, 0
