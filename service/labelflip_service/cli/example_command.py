"""`labelflip example`: writes the generated table of loans."""

import argparse
import shlex
from pathlib import Path

from labelflip.errors import OptionsError
from labelflip.files import write_files
from labelflip_service.cli.outputs import check_outputs, table_format
from labelflip_service.cli.terminal import fail, one_line_errors, say
lazy from labelflip.example import example_table
lazy from labelflip.tables.write import write_table

_FLAGS = "--label approved --favorable yes --group gender --privileged male"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Describes the command to its parser."""
    parser.description = (
        "Writes a generated table of loan decisions with a planted bias. Nobody in it is real."
    )
    parser.add_argument("file", type=Path, metavar="FILE", help="a new .csv or .parquet file")


@one_line_errors
def run(arguments: argparse.Namespace) -> int:
    """Writes the table, and gives the exit status."""
    path: Path = arguments.file
    if path.exists():
        return fail(f"{path} exists already. Choose another name, or remove it.", 2)
    try:
        check_outputs([path], [])
        file_format = table_format(path)
    except OptionsError as error:
        return fail(error.message, 2)

    table = example_table()
    write_files({path: lambda file: write_table(table, file, file_format, for_spreadsheet=False)})
    say(f"Wrote {len(table):,} generated loan decisions. To rank their labels:")
    say(f"  labelflip rank {shlex.quote(str(path))} {_FLAGS}")
    return 0
