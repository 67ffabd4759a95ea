"""Ranks the training labels to correct so that a model treats groups fairly."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from labelflip.errors import InputError, LabelflipError, LimitError, ModelError, OptionsError, TableError

if TYPE_CHECKING:
    from labelflip.example import example_table
    from labelflip.library.rank import rank
    from labelflip.ranking.run import Outcome

__all__ = [
    "InputError",
    "LabelflipError",
    "LimitError",
    "ModelError",
    "OptionsError",
    "Outcome",
    "TableError",
    "example_table",
    "rank",
]

# Loaded on first use, so that reading the options, as `labelflip --help` does, needs no NumPy.
_MODULES = {"Outcome": "ranking.run", "example_table": "example", "rank": "library.rank"}


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)
