"""Results as self-contained HTML pages. Names load on first use, because matplotlib is slow to import."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from labelflip.report.charts import draw_gaps
    from labelflip.report.comparison import Run, comparison_report
    from labelflip.report.job import LISTED_ROWS, job_report
    from labelflip.report.provenance import Provenance, Source
    from labelflip.report.review import review_report

__all__ = [
    "LISTED_ROWS",
    "Provenance",
    "Run",
    "Source",
    "comparison_report",
    "draw_gaps",
    "job_report",
    "review_report",
]

_MODULES = {
    "LISTED_ROWS": "job",
    "Provenance": "provenance",
    "Run": "comparison",
    "Source": "provenance",
    "comparison_report": "comparison",
    "draw_gaps": "charts",
    "job_report": "job",
    "review_report": "review",
}

if not TYPE_CHECKING:  # Hidden from mypy, which would otherwise accept any name.

    def __getattr__(name: str) -> object:
        if name not in _MODULES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)
