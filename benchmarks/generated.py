"""Generated tables: large ones, and shapes unlike the public datasets."""

import numpy as np
import polars as pl

from benchmarks.common import Request, dataset

REQUEST: Request = {
    "label": {"column": "y", "favorable": 1},
    "group": {"column": "group", "privileged": ["a"]},
}


def like_acs(rows: int) -> tuple[pl.DataFrame, Request]:
    """Resampled rows, with age and hours jittered and birthplace redrawn so that few are duplicates."""
    frame, request = dataset("acs")
    random = np.random.default_rng(0)
    drawn = frame[random.integers(len(frame), size=rows)]
    return drawn.with_columns(
        AGEP=drawn["AGEP"] + random.integers(-2, 3, rows),
        WKHP=drawn["WKHP"] + random.integers(-2, 3, rows),
        POBP=drawn["POBP"].shuffle(0),
    ), request


def _labelled(columns: dict, signal: np.ndarray, protected: np.ndarray, offset: float = 0.5) -> pl.DataFrame:
    noise = np.random.default_rng(1).logistic(size=len(signal))
    favorable = 1.5 * (signal - signal.mean()) / signal.std() + offset - protected + noise > 0
    return pl.DataFrame(columns | {"group": np.where(protected, "b", "a"), "y": favorable.astype(int)})


def embeddings(rows: int = 20_000, width: int = 768) -> tuple[pl.DataFrame, Request]:
    random = np.random.default_rng(0)
    vectors = (
        random.normal(size=(rows, width))
        / np.sqrt(np.arange(1, width + 1))
        @ random.normal(size=(width, width))
    )
    return _labelled(
        {"vector": vectors.astype(np.float32)}, vectors[:, :8].sum(axis=1), random.random(rows) < 0.4
    ), REQUEST


def sparse_columns(rows: int = 50_000, columns: int = 10, levels: int = 500) -> tuple[pl.DataFrame, Request]:
    random = np.random.default_rng(0)
    share = 1 / np.arange(10, levels + 10)
    codes = random.choice(levels, (columns, rows), p=share / share.sum())
    signal = np.take_along_axis(random.normal(size=(columns, levels)), codes, axis=1).sum(axis=0)
    names = [f"c{at}" for at in range(columns)]
    return _labelled(dict(zip(names, codes, strict=True)), signal, random.random(rows) < 0.4), REQUEST | {
        "categorical": names
    }


def plain(rows: int = 50_000, protected: float = 0.4, offset: float = 0.5) -> tuple[pl.DataFrame, Request]:
    random = np.random.default_rng(0)
    numbers, kind = random.normal(size=(12, rows)), random.integers(40, size=rows)
    columns = {f"x{at}": values for at, values in enumerate(numbers)} | {"kind": [f"k{at}" for at in kind]}
    signal = numbers[:6].sum(axis=0) + random.normal(size=40)[kind]
    return _labelled(columns, signal, random.random(rows) < protected, offset), REQUEST


def postcodes(rows: int = 50_000, levels: int = 3_000) -> tuple[pl.DataFrame, Request]:
    random = np.random.default_rng(0)
    numbers, code = random.normal(size=(8, rows)), random.integers(levels, size=rows)
    columns = {f"x{at}": values for at, values in enumerate(numbers)} | {
        "postcode": [f"p{at}" for at in code]
    }
    signal = numbers[:4].sum(axis=0) + random.normal(size=levels)[code]
    return _labelled(columns, signal, random.random(rows) < 0.4), REQUEST
