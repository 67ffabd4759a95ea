"""The public datasets, which are not part of the project. LABELFLIP_TEST_DATA names their folder."""

import json
import os
from dataclasses import dataclass
from pathlib import Path

import pytest

PAPER_DATASETS = ("german", "compas", "adult", "sqf", "acs_small")


@dataclass(frozen=True)
class RealDataset:
    path: Path
    request: dict  # A job's fields, less `dataset_id`.


def real_dataset(name):
    """Skips the test where the data is absent."""
    folder = os.environ.get("LABELFLIP_TEST_DATA")
    if not folder or not (index := Path(folder) / "datasets.json").exists():
        pytest.skip(
            "LABELFLIP_TEST_DATA does not name a folder with the real datasets and their datasets.json"
        )
    entry = json.loads(index.read_text())[name]
    return RealDataset(index.with_name(entry["file"]), entry["request"])
