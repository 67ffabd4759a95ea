"""What it takes to repeat a run, apart from its options."""

import platform
from dataclasses import dataclass, field
from datetime import datetime
from functools import cache
from importlib.metadata import version

from labelflip.options import ReadOptions

_LIBRARIES = ("labelflip", "numpy", "scipy", "polars", "pyarrow", "scikit-learn")


@cache
def software_versions() -> dict[str, str]:
    """Of Python, and of each library that a result depends on."""
    return {"python": platform.python_version()} | {name: version(name) for name in _LIBRARIES}


@dataclass(frozen=True)
class Source:
    """A file that a run read."""

    name: str
    sha256: str
    read_options: ReadOptions | None = None


@dataclass(frozen=True)
class Provenance:
    table: Source | None = None
    validation: Source | None = None
    test: Source | None = None
    id: str | None = None
    computed_at: datetime | None = None
    versions: dict[str, str] = field(default_factory=software_versions)
    corrected_sha256: str | None = None  # of the corrected table as CSV, at the stop
    links: dict[str, str] = field(
        default_factory=dict
    )  # addresses by their words, if a service shows the page
