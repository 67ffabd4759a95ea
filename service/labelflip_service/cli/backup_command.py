"""`labelflip backup`."""

import argparse
from pathlib import Path

from labelflip.errors import LabelflipError
from labelflip_service.cli.terminal import fail, one_line_errors, say
lazy from labelflip_worker.settings import load_settings
lazy from labelflip_worker.store.backup import back_up


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """The command's arguments and help."""
    parser.description = (
        "Copies the service's records, files and generated key into a new folder, while it runs. Give it "
        "the service's LABELFLIP_* settings. To restore, start the service with that folder as "
        "LABELFLIP_DATA_DIR."
    )
    parser.add_argument("folder", type=Path, metavar="FOLDER", help="a new or empty folder")


@one_line_errors
def run(arguments: argparse.Namespace) -> int:
    """Makes the backup, and gives the exit status."""
    try:
        files = back_up(load_settings(), arguments.folder)
    except LabelflipError as error:
        return fail(error.message)
    say(f"Backed up the database and {files:,} files to {arguments.folder}")
    return 0
