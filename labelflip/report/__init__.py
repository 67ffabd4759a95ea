"""Results as self-contained HTML pages."""

from labelflip.report.charts import draw_gaps
from labelflip.report.comparison import Run, comparison_report
from labelflip.report.job import job_report
from labelflip.report.provenance import Provenance, Source
from labelflip.report.review import review_report

__all__ = ["Provenance", "Run", "Source", "comparison_report", "draw_gaps", "job_report", "review_report"]
