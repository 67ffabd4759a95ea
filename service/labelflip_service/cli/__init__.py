"""The `labelflip` command. Heavy imports wait until they are needed, so that `--help` answers at once."""

import argparse
from collections.abc import Sequence
from functools import partial
from pathlib import Path

from labelflip_service.cli import backup_command, example_command, rank_command
from labelflip_service.cli.terminal import Parser, fail
lazy from labelflip_service.http.serve import serve
lazy from labelflip_worker.errors import SetupError
lazy from labelflip_worker.logs import configure_logging
lazy from labelflip_worker.processes.forking import process_context
lazy from labelflip_worker.queues.worker import run_worker
lazy from labelflip_worker.settings import load_settings

SETTINGS_HELP = "Settings are LABELFLIP_* environment variables; docs/deployment.md lists them."


def main(argv: Sequence[str] | None = None) -> int:
    """Runs the command that the arguments name, and gives its exit status."""
    parser = Parser(
        prog="labelflip",
        description="Ranks the training labels to correct so that a model treats groups fairly.",
    )
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)

    for name, summary, module in (
        ("rank", "rank a table's labels, with no server", rank_command),
        ("example", "write a generated table to try things on", example_command),
        ("backup", "copy a running service's data", backup_command),
    ):
        command = commands.add_parser(name, help=summary)
        module.add_arguments(command)
        command.set_defaults(run=module.run)

    add_server = partial(commands.add_parser, epilog=SETTINGS_HELP)
    serve = add_server("serve", help="run the API", description="Runs the API.")
    worker = add_server("worker", help="run an RQ worker", description="Runs queued jobs.")
    serve.add_argument(
        "--host", default="127.0.0.1", help="any but loopback needs a key (default: %(default)s)"
    )
    serve.add_argument("--port", type=int, default=8000, help="(default: %(default)s)")
    health = "touched every few seconds while Redis and the database answer"
    worker.add_argument("--health-file", type=Path, metavar="PATH", help=health)
    serve.set_defaults(run=partial(_run_server, is_worker=False))
    worker.set_defaults(run=partial(_run_server, is_worker=True))

    arguments = parser.parse_args(argv)
    if not 0 <= getattr(arguments, "port", 0) < 2**16:
        serve.error("a port is a number up to 65535")
    return int(arguments.run(arguments))


def _run_server(arguments: argparse.Namespace, *, is_worker: bool) -> int:
    # First, so that the fork server imports the library while this process does.
    process_context(only_jobs=is_worker)
    try:
        settings = load_settings()
        configure_logging(settings.log_level)
        if is_worker:
            run_worker(settings, arguments.health_file)
        else:
            serve(settings, arguments.host, arguments.port)
    except SetupError as error:
        return fail(error.message)
    return 0
