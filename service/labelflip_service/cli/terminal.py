"""What the commands print. Users' text never reaches a terminal as control characters."""

import argparse
import sys
from collections.abc import Callable
from functools import wraps
from typing import NoReturn, TextIO

from labelflip.wording import visible

Command = Callable[[argparse.Namespace], int]


def say(line: str, stream: TextIO | None = None) -> None:
    """Prints a line, with whatever the terminal cannot show safely spelled out."""
    stream = stream or sys.stdout
    text = visible(line).replace("\N{MINUS SIGN}", "-")
    print(text.encode(stream.encoding, "backslashreplace").decode(stream.encoding), file=stream)


def fail(message: str, status: int = 1) -> int:
    """Prints an error, and gives the exit status."""
    say(f"labelflip: {message}", sys.stderr)
    return status


def one_line_errors(run: Command) -> Command:
    """For what can befall any command: a file that fails, and Ctrl-C."""

    @wraps(run)
    def guarded(arguments: argparse.Namespace) -> int:
        try:
            return run(arguments)
        except OSError as error:
            cause = error.strerror or str(error)
            return fail(f"{error.filename}: {cause}." if error.filename else f"{cause}.")
        except KeyboardInterrupt:
            return 130

    return guarded


class Parser(argparse.ArgumentParser):
    """Its errors are one line too."""

    def error(self, message: str) -> NoReturn:
        sys.exit(fail(f"{message}. See {self.prog} --help.", 2))
