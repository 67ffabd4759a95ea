"""Command-line flags made from the option models, so that a new option is a flag without further work."""

import argparse
import re
from collections.abc import Iterator
from dataclasses import dataclass
from types import NoneType, UnionType
from typing import Annotated, Any, Union, get_args, get_origin

from pydantic import BaseModel, ValidationError
from pydantic.fields import FieldInfo

from labelflip.errors import OptionsError

# Any other flag is its field's path, as in --model-threshold.
_SHORT_NAMES = {
    "label.column": "label",
    "label.favorable": "favorable",
    "group.column": "group",
    "group.columns": "groups",
    "group.privileged": "privileged",
    "group.protected": "protected",
    "split.column": "split",
}
_COMPARISONS = {"gt": "above", "ge": "at least", "lt": "below", "le": "at most"}


@dataclass(frozen=True)
class Flag:
    name: str
    path: tuple[str, ...]
    kind: Any  # the type of one value
    many: bool
    help: str


def flags_of(model: type[BaseModel], parent: tuple[str, ...] = ()) -> Iterator[Flag]:
    """The flags for each field of the model, and of the models within it."""
    for field_name, field in model.model_fields.items():
        path = (*parent, field_name)
        name, kinds = _name(path), list(_alternatives(field.annotation))
        models = [kind for kind in kinds if isinstance(kind, type) and issubclass(kind, BaseModel)]
        lists = [kind for kind in kinds if get_origin(kind) is list]
        singles = [kind for kind in kinds if kind not in models and kind not in lists]
        if singles:
            yield Flag(name, path, _one_kind(singles), False, _help(path, field))
        for items in (list(_alternatives(get_args(kind)[0])) for kind in lists):
            if singles:  # One value and a list of one mean different things, so each has its flag.
                yield Flag(f"{name}-any", path, _one_kind(items), True, f"The list form of {name}.")
            else:
                yield Flag(name, path, _one_kind(items), True, _help(path, field))
        for nested in models:
            yield from flags_of(nested, path)


def add_flags(parser: argparse.ArgumentParser, title: str, model: type[BaseModel]) -> None:
    """Adds the model's flags to the parser, as a section of its help."""
    section = parser.add_argument_group(title)
    for flag in flags_of(model):
        help_text = flag.help.replace("%", "%%").replace("`", "")
        settings: dict[str, Any] = {"action": "extend", "nargs": "+" if flag.many else 1}
        if flag.kind is bool:
            settings = {"action": "store_const", "const": [True]}
        elif choices := get_args(flag.kind):
            settings |= {"choices": choices, "metavar": "CHOICE"}
            help_text += f" One of: {' '.join(choices)}"
        else:
            settings["metavar"] = "TEXT" if flag.kind is str else "N"
        section.add_argument(flag.name, dest=flag.name, help=help_text, **settings)


def read_flags[Kind: BaseModel](arguments: argparse.Namespace, model: type[Kind]) -> Kind:
    """The options that the flags give. Values stay text, for pydantic and the table to convert."""
    given = [flag for flag in flags_of(model) if getattr(arguments, flag.name) is not None]
    fields: dict[str, Any] = {}
    for position, flag in enumerate(given):
        for earlier in given[:position]:
            if flag.path[: len(earlier.path)] == earlier.path:
                raise OptionsError("bad_flags", f"Give {earlier.name} or {flag.name}, but not both.")
        values = getattr(arguments, flag.name)
        if len(values) > 1 and not flag.many:
            raise OptionsError("bad_flags", f"{flag.name} is given more than once, but takes one value.")
        holder = fields
        for name in flag.path[:-1]:
            holder = holder.setdefault(name, {})
        holder[flag.path[-1]] = values if flag.many else values[0]
    try:
        return model.model_validate(fields)
    except ValidationError as error:
        raise OptionsError("bad_flags", _explain(error, model, given)) from None


def _explain(error: ValidationError, model: type[BaseModel], given: list[Flag]) -> str:
    # A value that fits no member of a union fails for each of them. The one that it was meant for says most.
    fault = min(error.errors(), key=lambda fault: fault["type"].endswith("_type"))
    place, message = fault["loc"], fault["msg"].removeprefix("Value error, ")
    if fault["type"] == "missing":
        names = [flag.name for flag in flags_of(model) if flag.path[: len(place)] == place]
        return f"{names[0]} is required."
    if fields := {flag.path[-1]: flag.name for flag in flags_of(model) if flag.path[:-1] == place}:
        # A rule that spans several fields names them.
        return re.sub(r"\w+", lambda word: fields.get(word[0], word[0]), message) + "."
    names = [flag.name for flag in given if flag.path[: len(place)] == place[: len(flag.path)]]
    names = names or [flag.name for flag in given if flag.path[:2] == place[:2]]
    return f"{', '.join(names)}: {message}."


def _name(path: tuple[str, ...]) -> str:
    start = _SHORT_NAMES.get(".".join(path[:2]), "-".join(path[:2]))
    return "--" + "-".join((start, *path[2:])).replace("_", "-").lower()


def _help(path: tuple[str, ...], field: FieldInfo) -> str:
    if path[-1] in _COMPARISONS:
        return f"The {path[-2]} rows are those whose {path[0]} is {_COMPARISONS[path[-1]]} this number."
    has_default = not field.is_required() and field.default is not False and field.default not in (None, [])
    is_told = "By default" in str(field.description)
    return f"{field.description}{f' Default: {field.default}.' if has_default and not is_told else ''}"


def _one_kind(kinds: list[Any]) -> Any:
    return kinds[0] if len(kinds) == 1 else str


def _alternatives(annotation: Any) -> Iterator[Any]:
    if get_origin(annotation) is Annotated:
        yield from _alternatives(get_args(annotation)[0])
    elif get_origin(annotation) in (Union, UnionType):
        for member in get_args(annotation):
            yield from _alternatives(member)
    elif annotation is not NoneType:
        yield annotation
