"""Runs the job that `labelflip rank` describes, writes its files and prints its summary."""

import argparse
import shutil
import signal
import sys
import textwrap
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from threading import Lock

import polars as pl
lazy from tqdm import tqdm

from labelflip.errors import LabelflipError, OptionsError
from labelflip.files import Writer, write_files
from labelflip.library.inputs import Inputs
from labelflip.library.rank import LocalOutcome
from labelflip.options import Limits, RankOptions, ReadOptions
from labelflip.progress import OnStage
from labelflip.ranking.run import run_ranking
from labelflip.report.answer import job_answer
from labelflip.report.words import Words
from labelflip.results import Result, flips_to_make
from labelflip.tables import corrected_table
from labelflip.tables.table import PLAIN_CSV, Dialect
from labelflip.tables.write import write_table
from labelflip.wording import visible
from labelflip_service.cli.outputs import table_format
from labelflip_service.cli.terminal import say

_SUMMARY_WIDTH = 100


def run_local_job(
    arguments: argparse.Namespace, options: RankOptions, reading: ReadOptions, limits: Limits
) -> None:
    """Runs the job and writes its files. If only the corrected table cannot be made, it raises last."""
    with _progress_bar() as progress:
        inputs = Inputs.read({**vars(arguments), **dict(reading), **dict(limits)})
        problem = inputs.problem(options)
        with _interruptible():
            result, ranking = run_ranking(problem, options, progress)

    writers: dict[Path, Writer] = {}
    refusal = None
    if arguments.ranking:
        writers[arguments.ranking] = _writer(
            arguments.ranking, ranking, PLAIN_CSV, arguments.spreadsheet is not False
        )
    if path := arguments.corrected:
        try:
            top = ranking.head(flips_to_make(result.stop, len(ranking), arguments.flips, "--flips"))
            frame = corrected_table(inputs.table, options.label, top["index"], top["suggested_label"])
            writers[path] = _writer(path, frame, inputs.table.dialect, bool(arguments.spreadsheet))
        except LabelflipError as error:
            refusal = OptionsError(error.code, f"{path} was not written. {error}")
    if arguments.report:
        page = LocalOutcome(
            result, ranking, options, inputs.original, inputs.table, inputs.provenance()
        ).report()
        writers[arguments.report] = lambda file: file.write(page.encode())
    write_files(writers)

    if arguments.json:
        print(result.model_dump_json(ensure_ascii=True))
    else:
        _print_summary(result, options, list(writers))
    if refusal:
        raise refusal


def _writer(path: Path, frame: pl.DataFrame, dialect: Dialect, for_spreadsheet: bool) -> Writer:
    return partial(
        write_table, frame, format=table_format(path), for_spreadsheet=for_spreadsheet, dialect=dialect
    )


def _print_summary(result: Result, options: RankOptions, written: list[Path]) -> None:
    width = min(shutil.get_terminal_size().columns, _SUMMARY_WIDTH)
    paragraphs = [
        job_answer(result, options),
        *([f"The model is {result.model}. {result.conclusion.message}"] if result.conclusion else []),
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
