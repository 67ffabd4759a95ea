"""Logs as one JSON object a line, on standard error."""

import json
import logging
import traceback
import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from datetime import UTC, datetime
from types import MappingProxyType

log = logging.getLogger("labelflip")
log_context: ContextVar[Mapping[str, object]] = ContextVar("log_context", default=MappingProxyType({}))


@contextmanager
def logging_with(**fields: object) -> Iterator[None]:
    """Adds the fields to every line logged inside the block."""
    token = log_context.set({**log_context.get(), **fields})
    try:
        yield
    finally:
        log_context.reset(token)


def log_event(event: str, level: int = logging.INFO, **fields: object) -> None:
    """Logs one line with these fields, which must hold no cell and no secret."""
    with logging_with(**fields):
        log.log(level, event)


class JsonFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        line = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname.lower(),
            "logger": record.name,
            "pid": record.process,
            "event": record.getMessage(),
            **log_context.get(),
        }
        if record.exc_info and (error := record.exc_info[1]):
            # An exception's message can quote cells or a password, so only its type and place are kept.
            line["exception"] = type(error).__qualname__
            line["traceback"] = [
                f"{frame.filename}:{frame.lineno} in {frame.name}"
                for frame in traceback.extract_tb(error.__traceback__)
            ]
        return json.dumps(line, default=str)


def configure_logging(level: str) -> None:
    """Sends every logger's lines, and Python's warnings, to standard error as JSON."""
    handler = logging.StreamHandler()
    handler.setFormatter(JsonFormatter())
    logging.basicConfig(level=logging.WARNING, handlers=[handler], force=True)
    log.setLevel(level)
    logging.getLogger("python_multipart").setLevel(logging.CRITICAL)  # It quotes bytes of the upload.
    warnings.showwarning = _log_warning


def _log_warning(
    message: object,
    category: type[Warning],
    filename: str,
    lineno: int,
    file: object = None,
    line: object = None,
) -> None:
    log_event("warning", logging.WARNING, category=category.__name__, place=f"{filename}:{lineno}")
