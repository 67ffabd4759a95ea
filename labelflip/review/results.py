"""What a review reports."""

from typing import Literal

from labelflip.results import FlipCounts, GroupSummary, Notice, Point, Record, RowCounts

StopReason = Literal["tolerance_reached", "unlikely_to_help", "no_rows_left"]


class ReviewPoint(Point):
    """The model on the labels as corrected. `flips` counts the training labels that changed sides."""

    reviewed: int
    """How many rows had been judged."""


class Advice(Record):
    recommended: bool
    """Whether to stop reviewing."""
    reason: StopReason | None
    """Why to stop; null while reviewing should go on."""
    message: str
    expected_gain: float
    """To first order, how far the soft gap should close on reviewing a further tenth of the training rows."""


class ReviewResult(Record):
    reviewed: int
    """Rows whose standing verdict is a label."""
    corrected: int
    """Those of them whose verdict differs from the uploaded label."""
    abstained: int
    """Rows retired without a judgement."""
    remaining: int
    """Training rows with no verdict, whether handed out or not."""
    rows: RowCounts
    features: list[str]
    groups: dict[str, GroupSummary]
    baseline: ReviewPoint
    """With the labels as uploaded, and with intervals."""
    current: ReviewPoint
    """With every standing verdict applied, and with intervals."""
    trajectory: list[ReviewPoint]
    """From the baseline to the current point, by rows reviewed."""
    flipped: list[FlipCounts]
    """The corrected training labels, by group and direction."""
    stop: Advice
    notices: list[Notice]
