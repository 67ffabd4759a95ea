"""Refits the model as labels are flipped in ranked order, and finds where to stop."""

from bisect import bisect
from collections.abc import Iterable
from itertools import pairwise
from math import inf

import numpy as np

from labelflip.arrays import Floats, Ints
from labelflip.model.experiment import Experiment, beats_chance
from labelflip.model.solver import Fit, move, problems_per_block, refit
from labelflip.options import RankOptions, Trajectory
from labelflip.progress import Report, unreported
from labelflip.results import Point, Stop

# Once this share of the labels has been flipped since the last Hessian, a new one saves more than it costs.
_HESSIAN_REACH = 0.03
_SCAN_RATIO = 1.3
_PROBES = 7


class Path:
    """The models along one ranking. Every point on it is a refit to convergence."""

    def __init__(
        self, experiment: Experiment, order: Ints, options: RankOptions, report: Report = unreported
    ) -> None:
        self.experiment = experiment
        self.order = order
        self.points = {0: experiment.points([0], experiment.baseline.theta)[0]}
        self._report, self._wanted = report, options.trajectory
        # Rates are fractions, so a gap that equals the tolerance must not be lost to rounding.
        self._tolerance = options.tolerance + 1e-12
        self._reach = _HESSIAN_REACH * len(order)
        self._avoids_chance = options.method == "fewest_flips"
        loss = options.max_accuracy_loss
        self._min_accuracy = 0.0 if loss is None else self.points[0].validation.accuracy - loss - 1e-12
        self._near, self._hessian_count = experiment.baseline, 0

    def visit(self, counts: Iterable[int], report: Report | None = None) -> None:
        wanted = sorted({int(count) for count in counts} - self.points.keys())
        size = problems_per_block(self.experiment.objective)
        start = 0
        while start < len(wanted):
            (report or self._report)(start / len(wanted))
            end = min(start + size, bisect(wanted, wanted[start] + 2 * self._reach))
            block, start = wanted[start:end], end
            self.points.update(
                zip(block, self.experiment.points(block, self.coefficients(block)), strict=True)
            )

    def coefficients(self, counts: list[int]) -> Floats:
        """The refitted model at each of the ascending `counts`, a column each."""
        experiment = self.experiment
        label_sums = self._label_sums(counts)
        middle = len(counts) // 2
        if counts[middle] < abs(counts[middle] - self._hessian_count):
            self._near, self._hessian_count = experiment.baseline, 0
        if abs(counts[middle] - self._hessian_count) > self._reach:
            self._near = move(experiment.objective, label_sums[:, middle], self._near, tolerance=1.0)
            self._hessian_count = counts[middle]
        thetas = refit(experiment.objective, label_sums, self._near)
        self._near = Fit(thetas[:, middle], label_sums[:, middle], self._near.curvature)
        return thetas

    def _label_sums(self, counts: list[int]) -> Floats:
        shifts = self.experiment.shifts(self.order[: counts[-1]], np.array(counts))
        return self.experiment.baseline.label_sums[:, None] + np.cumsum(shifts, axis=1)

    def find_stop(self, landmarks: Iterable[int] = ()) -> Stop:
        """The count at which the gap first enters the band, or else the fairest count found.

        `landmarks` are counts that the method knows to be good. A count that loses more accuracy than the
        options allow is never the stop.
        """
        total = len(self.order)
        scan = np.geomspace(max(1, total // 300), total, 1 + int(np.log(300) / np.log(_SCAN_RATIO)))
        pending = sorted({*np.rint(scan).astype(int).tolist(), *landmarks})
        while (entry := self._first_entry()) is None and pending:
            self.visit(pending[:8])
            del pending[:8]
        while entry is None:
            # A gap with no sign, or a narrow dip, can hide an entry beside the fairest count.
            counts = sorted(self.points)
            at = counts.index(min(counts, key=self._distance))
            neighbours = counts[max(at - 1, 0) : at + 2]
            around = [count for low, high in pairwise(neighbours) for count in _between(low, high)]
            if not around:
                return Stop(**dict(self.points[counts[at]]), reached=False)
            self.visit(around)
            entry = self._first_entry()
        point = self.points[entry]
        return Stop(**dict(point), reached=beats_chance(point.validation))

    def trace(self, stop: Stop, report: Report) -> tuple[Stop, list[Point]]:
        """The trajectory, and the stop again: a point can reveal an earlier entry into the band."""
        settled = -1
        while stop.flips != settled:
            settled = stop.flips
            counts = trajectory_counts(self._wanted, settled, len(self.order))
            self.visit(counts, report)
            stop = self.find_stop()
        return self.with_test_intervals(stop), [self.points[count] for count in counts]

    def with_test_intervals(self, stop: Stop) -> Stop:
        """The steering rows chose the stop, so only test rows can give it an honest interval."""
        test = self.experiment.test
        if test is None:
            return stop
        return stop.model_copy(
            update={"test": test.with_intervals(test.tally(self.coefficients([stop.flips])))}
        )

    def _distance(self, count: int) -> float:
        figures = self.points[count].validation
        is_barred = figures.accuracy < self._min_accuracy or (
            self._avoids_chance and not beats_chance(figures)
        )
        return inf if figures.gap is None or is_barred else abs(figures.gap)

    def _lead(self, count: int) -> float:
        """The baseline's contrast at this count: it changes sign where the groups change places."""
        rates, contrast = self.points[count].validation.rates, self.experiment.contrast
        return float(
            sum(
                weight * (value or 0.0)
                for rate, weights in zip(contrast.fairness.rates, contrast.weights.tolist(), strict=True)
                for weight, value in zip(weights, rates[rate.name].values(), strict=True)
            )
        )

    def _first_entry(self) -> int | None:
        """Narrows each stretch that enters or crosses the band, in order, down to single flips."""
        if self._distance(0) <= self._tolerance:
            return 0
        settled = 0
        while True:
            for before, after in pairwise(count for count in sorted(self.points) if count >= settled):
                is_inside = self._distance(after) <= self._tolerance
                if after - before > 1 and (is_inside or self._lead(before) * self._lead(after) < 0):
                    self.visit(_between(before, after))
                    break
                if is_inside:
                    return after
                settled = after
            else:
                return None


def _between(low: int, high: int) -> list[int]:
    return sorted({low + (high - low) * step // (_PROBES + 1) for step in range(1, _PROBES + 1)} - {low})


def trajectory_counts(wanted: Trajectory, stop: int, total: int) -> list[int]:
    """The chosen counts; or else points that are dense up to the stop, and sparse from there to the end."""
    if wanted.flips is not None:
        return sorted(set(wanted.flips))
    steps = min(wanted.points - 1, total)
    dense = min(
        stop, max(steps // 2, round(steps * stop / total), steps - (total - stop)), steps - (stop < total)
    )
    counts = np.concatenate([np.linspace(0, stop, dense + 1), np.linspace(stop, total, steps - dense + 1)])
    return sorted(set(np.rint(counts).astype(int).tolist()))
