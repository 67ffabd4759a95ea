"""Runs the job that `labelflip rank` describes, writes its files and prints its summary."""

import argparse
import hashlib
import shutil
import signal
import sys
import textwrap
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from pathlib import Path
from threading import Lock

import polars as pl

from labelflip import report
from labelflip.errors import OptionsError
from labelflip.options import Limits, RankOptions, ReadOptions
from labelflip.problem.build import build_problem
from labelflip.progress import OnStage
from labelflip.ranking.run import Outcome, run_ranking
from labelflip.report.answer import job_answer
from labelflip.report.words import Words
from labelflip.results import Result
from labelflip.tables import corrected_table
from labelflip.tables.read import read_table
from labelflip.tables.table import PLAIN_CSV, Dialect, Table
from labelflip.tables.write import write_table
from labelflip.wording import visible
from labelflip_service.cli.outputs import Writer, table_format, write_outputs
from labelflip_service.cli.terminal import say

_SUMMARY_WIDTH = 100


def run_local_job(
    arguments: argparse.Namespace, options: RankOptions, reading: ReadOptions, limits: Limits
) -> None:
    given = {"table": arguments.file, "validation": arguments.validation, "test": arguments.test}
    paths = {role: path for role, path in given.items() if path}
    with _progress_bar() as progress:
        tables = {role: read_table(path, reading, limits, path.name) for role, path in paths.items()}
        sources = {role: _source(path, reading) for role, path in paths.items() if arguments.report}
        table = tables.pop("table")
        problem = build_problem(table, options, limits=limits, **tables)
        with _interruptible():
            outcome = run_ranking(problem, options, progress)

    writers = _table_writers(arguments, options, table, outcome)
    if arguments.report:
        provenance = report.Provenance(
            sources["table"], sources.get("validation"), sources.get("test"), computed_at=datetime.now(UTC)
        )
        page = report.job_report(outcome.result, outcome.ranking, options, provenance)
        writers[arguments.report] = lambda file: file.write(page.encode())
    write_outputs(writers)

    if arguments.json:
        print(outcome.result.model_dump_json(ensure_ascii=True))
    else:
        _print_summary(outcome.result, options, list(writers))
    if arguments.corrected and arguments.corrected not in writers:
        raise OptionsError("no_flip_count", _why_not_corrected(arguments, outcome.result))


def _table_writers(
    arguments: argparse.Namespace, options: RankOptions, table: Table, outcome: Outcome
) -> dict[Path, Writer]:
    writers: dict[Path, Writer] = {}

    def add(path: Path, frame: pl.DataFrame, dialect: Dialect, for_spreadsheet: bool) -> None:
        writers[path] = lambda file: write_table(
            frame, file, table_format(path), for_spreadsheet=for_spreadsheet, dialect=dialect
        )

    if arguments.ranking:
        add(arguments.ranking, outcome.ranking, PLAIN_CSV, arguments.spreadsheet is not False)
    stop = outcome.result.stop
    flips = stop.flips if arguments.flips is None and stop.reached else arguments.flips
    if arguments.corrected and flips is not None and flips <= len(outcome.ranking):
        top = outcome.ranking.head(flips)
        frame = corrected_table(table, options.label.column, top["index"].to_numpy(), top["suggested_label"])
        add(arguments.corrected, frame, table.dialect, bool(arguments.spreadsheet))
    return writers


def _why_not_corrected(arguments: argparse.Namespace, result: Result) -> str:
    reason = (
        f"the tolerance was not reached. Choose a count with --flips; the fairest was {result.stop.flips}"
        if arguments.flips is None
        else f"--flips can be at most {result.ranking.total}, the number of ranked rows"
    )
    return f"{arguments.corrected} was not written, because {reason}."


def _source(path: Path, reading: ReadOptions) -> "report.Source":
    with path.open("rb") as file:
        return report.Source(path.name, hashlib.file_digest(file, "sha256").hexdigest(), reading)


def _print_summary(result: Result, options: RankOptions, written: list[Path]) -> None:
    width = min(shutil.get_terminal_size().columns, _SUMMARY_WIDTH)
    paragraphs = [
        job_answer(result, options),
        Words(options, result.groups).gap_meaning
        + " The flips are simulated: nobody has checked these labels.",
        *(f"Notice: {notice.message}" for notice in result.notices),
    ]
    for position, paragraph in enumerate(paragraphs):
        for line in [""] * bool(position) + textwrap.wrap(visible(paragraph), width, break_on_hyphens=False):
            say(line)
    if written:
        say("")
        say(f"Wrote {', '.join(map(str, written))}.")


@contextmanager
def _progress_bar() -> Iterator[OnStage | None]:
    if not sys.stderr.isatty():
        yield None
        return
    from tqdm import tqdm

    updating = Lock()  # Stages report from several threads.
    layout = "{desc:<10} {percentage:3.0f}% {bar} {elapsed}"
    with tqdm(desc="read", total=1.0, leave=False, miniters=0, bar_format=layout) as bar:

        def show(stage: str, fraction: float) -> None:
            with updating:
                bar.set_description_str(stage, refresh=False)
                bar.update(max(0.0, fraction - bar.n))

        yield show


@contextmanager
def _interruptible() -> Iterator[None]:
    """Ctrl-C ends the process at once, where Python would wait for its threads. No file is open meanwhile."""
    previous = signal.signal(signal.SIGINT, signal.SIG_DFL)
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, previous)
