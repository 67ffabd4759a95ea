"""Ranks the training labels to correct so that a model treats groups fairly."""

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

# Loaded on first use, so that reading the options, as `labelflip --help` does, needs no NumPy.
lazy from labelflip.example import example_table
lazy from labelflip.library.client import Client
lazy from labelflip.library.rank import Outcome, rank
lazy from labelflip.library.review import BaseReview, Review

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
