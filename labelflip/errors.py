"""The exceptions. The client raises the same ones as the library.

Messages name the cause and the remedy. They may quote cells, so they go to the caller and never to a log.
"""


class LabelflipError(Exception):
    """`code` is a stable name for the cause, such as `unknown_column`."""

    def __init__(self, code: str, message: str) -> None:
        super().__init__(code, message)
        self.code, self.message = code, message

    def __str__(self) -> str:
        return self.message

    @property
    def kind(self) -> str:
        """The name of its class or, for one that the library lacks, of the nearest that it has."""
        return next(each.__name__ for each in type(self).__mro__ if each.__module__ == __name__)


class InputError(LabelflipError):
    """The caller can put it right."""


class TableError(InputError):
    """The file cannot be read, or can be read in two ways."""


class OptionsError(InputError):
    """The options do not fit the table."""


class LimitError(InputError):
    """The input is past a stated limit."""


class ModelError(LabelflipError):
    """The input is valid, but gives no usable model."""


class ConflictError(LabelflipError):
    """The state of a job, a review or a dataset does not allow this."""


class NotFoundError(LabelflipError):
    """The service has no such job, review or dataset for this key."""


class ServiceError(LabelflipError):
    """The service cannot be reached, refuses the key, or failed to do the work."""
