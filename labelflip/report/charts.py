"""Gap and accuracy as labels change. No user's text is drawn: legends and captions are the page's."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from math import nan
from typing import Literal

from markupsafe import Markup
lazy from matplotlib.axes import Axes

from labelflip.report.words import Words
from labelflip.results import Figures, Point, Result
lazy from labelflip.report.svg import inline_svg

Measure = Literal["gap", "accuracy"]
STEERING, HELD_OUT = "#2f55d4", "#c2570c"
_BAND, _INK = "#cdebd9", "#1b2230"
_DASHED, _DOTTED, _DASH_DOT = (4.0, 2.0), (1.0, 1.5), (5.0, 1.5, 1.0, 1.5)
# Neighbours differ in their dashes too, for readers and printers that do not tell colours apart.
_STROKES: list[tuple[str, tuple[float, ...]]] = [
    (STEERING, ()),
    (HELD_OUT, _DASHED),
    ("#0b8a6b", _DASH_DOT),
    ("#b4339a", ()),
    ("#566072", _DOTTED),
    ("#1a9bd0", _DASHED),
    ("#a88400", ()),
    ("#cf2540", _DOTTED),
    ("#6d3fd1", _DASH_DOT),
    (_INK, ()),
]
_FEW_POINTS = 15
_STEPS = [1, 2, 5, 10]


@dataclass(frozen=True)
class Line:
    name: str
    color: str
    dashes: tuple[float, ...]
    figures: Mapping[float, Figures]  # by position on the horizontal axis, ascending
    mark: float | None  # the position of the stop
    filled: bool = True


def job_points(result: Result) -> list[Point]:
    """The trajectory with the baseline and the stop, which chosen flip counts may leave out."""
    by_flips = {point.flips: point for point in (*result.trajectory, result.baseline, result.stop)}
    return [by_flips[flips] for flips in sorted(by_flips)]


def row_lines(
    points: Mapping[float, Point], mark: float | None, name: str, *, filled: bool = True
) -> list[Line]:
    """A line for the steering rows, which have this name, and one for the test rows if there are any."""
    steering = {at: point.validation for at, point in points.items()}
    lines = [Line(name.capitalize(), *_STROKES[0], steering, mark, filled)]
    if test := {at: point.test for at, point in points.items() if point.test}:
        lines.append(Line("Unseen rows", *_STROKES[1], test, mark, filled))
    return lines


def method_lines(results: Mapping[str, Result]) -> list[Line]:
    """A line a result, on the steering rows, against the fraction of labels flipped."""
    return [
        Line(
            name,
            *_STROKES[position % len(_STROKES)],
            {point.flips / result.ranking.total: point.validation for point in job_points(result)},
            result.stop.flips / result.ranking.total,
            result.stop.reached,
        )
        for position, (name, result) in enumerate(results.items())
    ]


def draw_gaps(axes: Axes, results: Mapping[str, Result], tolerance: float = 0.01) -> None:
    """Draws the signed gap on the steering rows against the fraction flipped, as in the paper's Figure 1.

    Each result is a line, labelled with its key for `axes.legend()`. Its stop is a dot, hollow if unreached.
    """
    _draw_band(axes, -tolerance, tolerance)
    _draw_lines(axes, method_lines(results), "gap")
    axes.xaxis.set_major_formatter(_percents("%"))
    axes.set(xlabel="Training labels flipped", ylabel="Gap")


def chart_pair(
    lines: Sequence[Line], words: Words, across: str, *, end: float, shares: bool = False
) -> dict[Measure, Markup]:
    """Gap and accuracy from 0 to `end`. `across` names that axis, which holds counts or else `shares`."""

    def draw(measure: Measure, axes: Axes) -> None:
        if measure == "gap" and words.options.min_ratio is None:  # A ratio is no fixed band of gaps.
            _draw_band(axes, -words.options.tolerance * words.two_sided, words.options.tolerance)
        _draw_lines(axes, lines, measure, end)
        if len(marks := {line.mark for line in lines}) == 1 and (mark := marks.pop()) is not None:
            axes.axvline(mark, color=_INK, linewidth=0.8, dashes=(2, 3), zorder=1.5)
        axes.set_xlim(0, end)
        axes.locator_params("x", nbins=5, steps=_STEPS, integer=not shares)
        axes.xaxis.set_major_formatter(_percents("%") if shares else "{x:,.0f}")
        axes.locator_params("y", nbins=6, steps=_STEPS)
        axes.yaxis.set_major_formatter(_percents(""))
        axes.set(xlabel=across, ylabel="Gap, in points" if measure == "gap" else "Accuracy, in %")
        if measure == "accuracy":
            # On a tighter scale, a change of no consequence would look like a cliff.
            low, high = axes.get_ylim()
            axes.set_ylim(max(0, min(low, high - 0.05)), min(1.002, high + 0.005))

    extent = f"{end:.0%}" if shares else f"{end:,.0f}"
    measures: tuple[Measure, ...] = ("gap", "accuracy")
    return {
        measure: inline_svg(
            f"Line chart of {measure} against {across.lower()}, up to {extent}", partial(draw, measure)
        )
        for measure in measures
    }


def _percents(unit: str) -> Callable[[float, float], str]:
    return lambda share, _: f"{round(100 * share, 8) + 0:g}{unit}".replace("-", "\N{MINUS SIGN}")


def _draw_band(axes: Axes, low: float, high: float) -> None:
    axes.axhspan(low, high, color=_BAND, linewidth=0, zorder=0.6)
    axes.axhline(0, color="#4c9a6d", linewidth=0.6, zorder=0.7)


def _draw_lines(axes: Axes, lines: Sequence[Line], measure: Measure, end: float = 1) -> None:
    for line in lines:
        # One point past the end takes the line to the edge. Those after it would only stretch the scale.
        shown = list(line.figures)[: sum(at < end for at in line.figures) + 1]
        heights = {at: nan if (y := getattr(line.figures[at], measure)) is None else y for at in shown}
        axes.plot(
            shown,
            list(heights.values()),
            label=line.name,
            color=line.color,
            linestyle=(0, line.dashes) if line.dashes else "-",
            linewidth=1.7,
            marker="." if len(shown) <= _FEW_POINTS else "",
        )
        if line.mark is not None and line.mark <= end:
            face = line.color if line.filled else "white"
            axes.plot(line.mark, heights[line.mark], "o", color=line.color, mfc=face, zorder=3, clip_on=False)
