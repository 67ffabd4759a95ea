"""What the benchmarks share: the public datasets, and how results are printed."""

import argparse
import json
import os
import sys
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from time import perf_counter
from typing import Any

import numpy as np
import polars as pl

Request = dict[str, Any]

PAPER_DATASETS = ("german", "compas", "adult", "sqf", "acs_small")
SPLIT: Request = {"split": {"column": "split"}}


def dataset_file(name: str) -> tuple[Path, Request]:
    if not (folder := os.environ.get("LABELFLIP_TEST_DATA")):
        sys.exit("Set LABELFLIP_TEST_DATA to the folder that holds the public datasets and datasets.json.")
    entry = json.loads((Path(folder) / "datasets.json").read_text())[name]
    return Path(folder) / entry["file"], entry["request"]


def dataset(name: str) -> tuple[pl.DataFrame, Request]:
    path, request = dataset_file(name)
    return pl.read_parquet(path) if path.suffix == ".parquet" else pl.read_csv(path), request


def with_split(frame: pl.DataFrame, seed: int = 0, held_out: str = "test") -> pl.DataFrame:
    """Adds the column `split`, with a fifth of the rows held out."""
    is_held_out = np.random.default_rng(seed).permutation(len(frame)) < len(frame) // 5
    return frame.with_columns(split=pl.Series(np.where(is_held_out, held_out, "train")))


def without_group(request: Request) -> Request:
    return request | {"exclude": [*request.get("exclude", []), request["group"]["column"]]}


def timed[Answer](work: Callable[[], Answer]) -> tuple[float, Answer]:
    started = perf_counter()
    answer = work()
    return perf_counter() - started, answer


def duration(seconds: float) -> str:
    return f"{1000 * seconds:.3g} ms" if seconds < 0.9995 else f"{seconds:,.{2 if seconds < 10 else 0}f} s"


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """As Markdown, a row at a time."""
    print(f"\n| {' | '.join(header)} |\n|{' --- |' * len(header)}")
    for row in rows:
        print(f"| {' | '.join(map(str, row))} |", flush=True)


def run_parts(description: str, *parts: Callable[[range], None]) -> None:
    """Runs those that the command line names, each with its seeds."""
    by_name = {part.__name__: part for part in parts}
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument(
        "parts", nargs="*", metavar="PART", help=f"any of {', '.join(by_name)}; by default, all"
    )
    parser.add_argument("--seeds", type=int, default=8, help="how many")
    parser.add_argument("--first-seed", type=int, default=0)
    given = parser.parse_args()
    for name in given.parts or by_name:
        print(f"\n## {name}")
        by_name[name](range(given.first_seed, given.first_seed + given.seeds))
