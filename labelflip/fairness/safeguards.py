"""What flips may not do on the way to the goal: ruin the model, or lower the group that is worst off."""

from dataclasses import dataclass
from itertools import permutations
from typing import Literal

import numpy as np

from labelflip.arrays import Floats
from labelflip.fairness.evaluation import Evaluation, Tallies
from labelflip.fairness.goal import Goal, beats_chance, is_ruined
from labelflip.results import Figures

Flaw = Literal["no_better_than_chance", "ruined", "worst_off_lowered"]
_ROOM = 0.003  # A search meets its constraints only roughly, so it keeps the worst-off group this far up.


@dataclass(frozen=True)
class Safeguards:
    steering: Evaluation
    start: Figures  # before any flip
    worst_off: tuple[int, int] | None  # the positions of a rate, and of the group that is lowest in it

    @classmethod
    def of(cls, steering: Evaluation, unflipped: Tallies) -> Safeguards:
        """For a model that starts with these tallies."""
        return cls(steering, steering.figures(unflipped)[0], steering.fairness.worst_off(unflipped.passed[0]))

    def flaw(self, figures: Figures) -> Flaw | None:
        """What makes a model with these figures no answer, however fair it is."""
        if not beats_chance(figures):
            return "no_better_than_chance"
        if is_ruined(self.start, figures):
            return "ruined"
        is_levelled_down = not self.steering.fairness.two_sided and self.lowers_worst_off(figures)
        return "worst_off_lowered" if is_levelled_down else None

    def lowers_worst_off(self, figures: Figures) -> bool:
        """Whether that group's rate is below where it started."""
        return self._rate_of_worst_off(figures) < self._rate_of_worst_off(self.start)

    def constraints(self, goal: Goal, allowed: float) -> tuple[Floats, Floats]:
        """The goal with this much unfairness allowed, as matrix @ flattened rates <= bounds."""
        fairness = self.steering.fairness
        unit = np.eye(fairness.compared.size).reshape(*fairness.compared.shape, -1)
        matrix = [
            (1 - allowed * goal.is_ratio) * ahead - behind
            for groups, counts in zip(unit, fairness.compared, strict=True)
            for ahead, behind in permutations(groups[counts], 2)
        ]
        bounds = [0.0 if goal.is_ratio else allowed] * len(matrix)
        if self.worst_off is not None and not fairness.two_sided:
            matrix.append(-unit[self.worst_off])
            bounds.append(-self._rate_of_worst_off(self.start) - _ROOM)
        return np.array(matrix), np.array(bounds)

    def _rate_of_worst_off(self, figures: Figures) -> float:
        if self.worst_off is None:
            return 0.0
        rate, group = self.worst_off
        return figures.rates[self.steering.fairness.rates[rate].name][self.steering.group_names[group]] or 0.0
