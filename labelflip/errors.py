"""The library's exceptions.

LabelflipError
├── InputError           the caller can put it right
│   ├── TableError       the file cannot be read, or can be read in two ways
│   ├── OptionsError     the options do not fit the table
│   └── LimitError       the input is past a stated limit
└── ModelError           the input is valid, but gives no usable model

Messages name the cause and the remedy. They may quote cells, so they go to the caller and never to a log.
"""


class LabelflipError(Exception):
    """`code` is a stable name for the cause, such as `unknown_column`."""

    def __init__(self, code: str, message: str) -> None:
        super().__init__(code, message)
        self.code = code
        self.message = message

    def __str__(self) -> str:
        return self.message


class InputError(LabelflipError):
    pass


class TableError(InputError):
    pass


class OptionsError(InputError):
    pass


class LimitError(InputError):
    pass


class ModelError(LabelflipError):
    pass
