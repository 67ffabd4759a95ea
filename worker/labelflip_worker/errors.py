"""What can go wrong around a ranking, as opposed to inside it."""

import errno
import sqlite3

from sqlalchemy import exc

from labelflip.errors import LabelflipError, LimitError, NotFoundError, ServiceError

POSTGRES_DISK_FULL, POSTGRES_READ_ONLY = "53100", "25006"


class StorageFullError(ServiceError):
    """A disk has no room."""


class CrashError(ServiceError):
    """The process that did the work died."""


class TimeLimitError(ServiceError):
    """The work took longer than allowed."""


class OutageError(ServiceError):
    """The database or the file store does not answer. The same call can succeed later."""


class InternalError(ServiceError):
    """A bug. The log has the traceback."""


class SetupError(ServiceError):
    """The settings cannot work."""


def not_found(kind: str) -> NotFoundError:
    """The error for a missing resource, in the same words whether it never existed or is another's."""
    return NotFoundError(
        f"{kind}_not_found", f"There is no {kind} with this id. GET /v1/{kind}s lists the ones you have."
    )


def too_much_memory(limit: int) -> LimitError:
    """The error for work that takes, or plainly would take, more memory than one process may have."""
    return LimitError(
        "max_memory_bytes",
        f"The work needs more than {limit:,} bytes of memory, the server's limit. Use fewer rows or columns, "
        "or raise LABELFLIP_MAX_MEMORY_BYTES.",
    )


def public_error(error: Exception) -> LabelflipError:
    """Any exception, in words that are fit for the caller."""
    if isinstance(error, LabelflipError):
        return error
    if _is_disk_full(error):
        return StorageFullError(
            "storage_full",
            "The server's disk is full, so nothing new was stored. What was stored before is whole. "
            "Delete datasets or jobs, or give the server more space, and try again.",
        )
    if isinstance(error, exc.OperationalError | exc.TimeoutError) or (
        isinstance(error, exc.DBAPIError)
        and (error.connection_invalidated or getattr(error.orig, "sqlstate", None) == POSTGRES_READ_ONLY)
    ):
        return OutageError("database_unavailable", "The database does not answer. Try again.")
    return InternalError("internal_error", "Something went wrong on the server. Its log has the details.")


def _is_disk_full(error: Exception) -> bool:
    if isinstance(error, exc.DBAPIError):
        return (
            getattr(error.orig, "sqlite_errorcode", None) == sqlite3.SQLITE_FULL
            or getattr(error.orig, "sqlstate", None) == POSTGRES_DISK_FULL
        )
    # Polars and Arrow pass on the system's words but not its number.
    return getattr(error, "errno", None) in (errno.ENOSPC, errno.EDQUOT) or (
        "No space left on device" in str(error)
    )
