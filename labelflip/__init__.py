"""Ranks the training labels to correct so that a model treats groups fairly."""

from importlib import import_module
from typing import TYPE_CHECKING

from labelflip.errors import (
    ConflictError,
    InputError,
    LabelflipError,
    LimitError,
    ModelError,
    NotFoundError,
    OptionsError,
    ServiceError,
    TableError,
)

__all__ = [
    "BaseReview",
    "Client",
    "ConflictError",
    "InputError",
    "LabelflipError",
    "LimitError",
    "ModelError",
    "NotFoundError",
    "OptionsError",
    "Outcome",
    "Review",
    "ServiceError",
    "TableError",
    "example_table",
    "rank",
]

if TYPE_CHECKING:
    from labelflip.example import example_table
    from labelflip.library.client import Client
    from labelflip.library.rank import Outcome, rank
    from labelflip.library.review import BaseReview, Review
else:
    # Loaded on first use, so that reading the options, as `labelflip --help` does, needs no NumPy.
    _MODULES = {
        "example_table": "example",
        "BaseReview": "library.review",
        "Client": "library.client",
        "Outcome": "library.rank",
        "rank": "library.rank",
        "Review": "library.review",
    }

    def __getattr__(name: str) -> object:
        if name not in _MODULES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)

    def __dir__() -> list[str]:
        return sorted({*globals(), *__all__})
