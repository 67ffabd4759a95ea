"""The `labelflip` command. Heavy imports wait until they are needed, so that `--help` answers at once."""

import argparse
import sys
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from labelflip_service.cli import example_command, rank_command
from labelflip_service.cli.terminal import Parser

if TYPE_CHECKING:
    from labelflip_worker.settings import Settings

SETTINGS_HELP = "Settings are LABELFLIP_* environment variables; docs/deployment.md lists them."


def main(argv: Sequence[str] | None = None) -> int:
    parser = Parser(
        prog="labelflip",
        description="Ranks the training labels to correct so that a model treats groups fairly.",
    )
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)

    for name, summary, module in (
        ("rank", "rank a table's labels, with no server", rank_command),
        ("example", "write a generated table to try things on", example_command),
    ):
        command = commands.add_parser(name, help=summary)
        module.add_arguments(command)
        command.set_defaults(run=module.run)

    serve = commands.add_parser(
        "serve", help="run the API", description="Runs the API.", epilog=SETTINGS_HELP
    )
    serve.add_argument(
        "--host", default="127.0.0.1", help="any but loopback needs a key (default: %(default)s)"
    )
    serve.add_argument("--port", type=int, default=8000, help="(default: %(default)s)")
    serve.set_defaults(run=partial(_run_server, _serve))

    worker = commands.add_parser(
        "worker",
        help="run an RQ worker",
        description="Runs queued jobs, one at a time.",
        epilog=SETTINGS_HELP,
    )
    worker.add_argument(
        "--health-file",
        type=Path,
        metavar="PATH",
        help="touched every few seconds while Redis and the database answer",
    )
    worker.set_defaults(run=partial(_run_server, _work))

    arguments = parser.parse_args(argv)
    status: int = arguments.run(arguments)
    return status


def _serve(settings: "Settings", arguments: argparse.Namespace) -> None:
    from labelflip_service.http.serve import serve

    serve(settings, arguments.host, arguments.port)


def _work(settings: "Settings", arguments: argparse.Namespace) -> None:
    from labelflip_worker.queues.worker import run_worker

    run_worker(settings, arguments.health_file)


def _run_server(run: Callable[["Settings", argparse.Namespace], None], arguments: argparse.Namespace) -> int:
    from labelflip_worker.processes.forking import process_context

    process_context()  # First, so that the fork server imports the library while this process does.

    from labelflip_worker.errors import SetupError
    from labelflip_worker.logs import configure_logging
    from labelflip_worker.settings import load_settings

    try:
        settings = load_settings()
        configure_logging(settings.log_level)
        run(settings, arguments)
    except SetupError as error:
        print(f"labelflip: {error}", file=sys.stderr)
        return 1
    return 0
