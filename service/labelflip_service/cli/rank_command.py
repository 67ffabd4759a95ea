"""`labelflip rank`: its flags and its errors. The work, with its heavy imports, is in local_job.py."""

import argparse
from pathlib import Path

from labelflip.errors import LabelflipError, OptionsError
from labelflip.options import Limits, RankOptions, ReadOptions
from labelflip_service.cli.flags import add_flags, read_flags
from labelflip_service.cli.outputs import check_outputs, table_format
from labelflip_service.cli.terminal import fail, one_line_errors
lazy from labelflip_service.cli.local_job import run_local_job

# The library's messages spell options as a request does. These are the ones whose flags are hard to guess.
_HINTS = {
    "group_needs_cut": " Here, a cut is written --privileged-gt N.",
    "label_not_two_classes": " Here, a list of favourable values is given with --favorable-any.",
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Describes the command to its parser."""
    parser.usage = (
        "%(prog)s FILE --label COLUMN --favorable VALUE --group COLUMN [--privileged VALUE ...] [options]"
    )
    parser.description = "Ranks a table's labels with no server, and prints a summary."
    parser.epilog = (
        "Example: labelflip rank loans.csv --label approved --favorable yes --group gender --privileged male"
    )
    parser.allow_abbrev = False
    parser.add_argument(
        "table", type=Path, metavar="FILE", help="the table: CSV, Parquet, Arrow, xlsx or JSON"
    )

    files = parser.add_argument_group("other files")
    for name, help_text in (
        ("--validation", "Read a table whose rows steer the ranking and decide the stop."),
        ("--test", "Read a table whose rows are only reported on."),
        ("--ranking", "Write the whole ranking, as .csv or .parquet."),
        ("--corrected", "Write the table with its labels flipped up to the stop, as .csv or .parquet."),
        ("--report", "Write the report, an HTML page."),
    ):
        files.add_argument(name, type=Path, metavar="FILE", help=help_text)
    files.add_argument(
        "--flips", type=int, metavar="N", help="With --corrected: flip this many labels instead."
    )
    files.add_argument(
        "--spreadsheet",
        action=argparse.BooleanOptionalAction,
        help="In CSV, keep text from running as a formula. By default this is done for the ranking only.",
    )
    files.add_argument(
        "--json", action="store_true", help="Print the result as JSON, in place of the summary."
    )
    add_flags(parser, "the job", RankOptions)
    add_flags(parser, "reading the files", ReadOptions)
    add_flags(parser, "limits", Limits)


@one_line_errors
def run(arguments: argparse.Namespace) -> int:
    """Runs the job, and gives the exit status: 2 for wrong flags, and 1 for a table that cannot be used."""
    try:
        options = read_flags(arguments, RankOptions)
        reading, limits = read_flags(arguments, ReadOptions), read_flags(arguments, Limits)
        _check_files(arguments)
    except OptionsError as error:
        return fail(error.message, 2)

    try:
        run_local_job(arguments, options, reading, limits)
    except LabelflipError as error:
        return fail(error.message + _HINTS.get(error.code, ""))
    return 0


def _check_files(arguments: argparse.Namespace) -> None:
    inputs = [path for path in (arguments.table, arguments.validation, arguments.test) if path]
    for path in inputs:
        if not path.is_file():
            fault = "it is not a regular file" if path.exists() else "there is no such file"
            raise OptionsError("bad_input", f"Cannot read {path}: {fault}.")
    tables = [path for path in (arguments.ranking, arguments.corrected) if path]
    check_outputs([*tables, arguments.report] if arguments.report else tables, inputs)
    for path in tables:
        table_format(path)
    if arguments.flips is not None and (arguments.flips < 0 or not arguments.corrected):
        raise OptionsError("bad_flags", "--flips needs --corrected, and a count of 0 or more.")
