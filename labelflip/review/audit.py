"""How much of the gap is label error, from rows that were drawn at random.

Each draw picks one of the rows that have no verdict yet, with a known chance c, and notes the probability p
that its label is wrong. Once it is judged, it gives an unbiased estimate of how many labels are wrong in each
group and side, however all other rows were chosen:

    (wrong among the rows judged by then) + (the sum of p over the others) + (wrong - p) / c

Draws are independent given the past, so their mean and spread give an estimate and its interval.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from math import hypot

import numpy as np
import polars as pl
from scipy.sparse import csr_array
from scipy.special import stdtrit

from labelflip.arrays import Bools, Floats, Ints, Sparse
from labelflip.fairness.cells import PRIVILEGED, PROTECTED, sum_by_cell
from labelflip.fairness.metrics import ratio
from labelflip.learners.experiment import Experiment
from labelflip.results import ErrorRates, LabelBias, Record
from labelflip.review.log import NEVER, Standing

LEAST_AUDITED = 15
_LEAST_VARIANCE = 0.03  # No row is taken to be surer than this, or one surprise would swamp the estimate.
# Where errors are rare the draws may show none, and so no spread. This much of one is supposed besides.
# In seeded runs the interval covered 88% with none, and 98% with a quarter.
_SUPPOSED_ERRORS = 0.06
_MOST_MISSING = 1 / 3
_GUESS_OFF = 1.0  # How far the log-odds that an abstained row is wrong may be off.


class Draws(Record):
    """Rows that were drawn together. These are stored, so add to the fields but never change them."""

    verdicts: int
    """How many verdicts the review had."""
    expected: list[float]
    """For each cell, how many labels without a verdict were expected to be wrong."""
    variance: float
    """What one draw's estimate of the gap was expected to have."""
    indices: list[int]
    chances: list[float]
    predicted: list[float]

    def part(self, start: int, count: int) -> Draws:
        """This many of them, from `start` on."""
        lists = {
            name: getattr(self, name)[start : start + count] for name in ("indices", "chances", "predicted")
        }
        return self.model_copy(update=lists)


@dataclass(frozen=True)
class Audit:
    """The labels of the training rows, as uploaded. Tables of cells are (groups + 1, 2)."""

    experiment: Experiment
    cells: Sparse  # (training rows, cells)
    totals: Floats
    pair: tuple[int, int]  # the gap is the first of these groups' rates minus the second's

    @classmethod
    def of(cls, experiment: Experiment) -> Audit:
        """Of many groups, the gap is between those whose uploaded labels are furthest apart."""
        cells, fairness = experiment.problem.cells(experiment.train), experiment.validation.fairness
        totals = sum_by_cell(cells)
        if fairness.two_sided:
            return cls(experiment, cells, totals, (PROTECTED, PRIVILEGED))
        counted = np.flatnonzero(fairness.compared.any(axis=0))
        lowest, *_, highest = counted[
            np.argsort(totals[counted, 1] / np.maximum(totals[counted].sum(axis=1), 1))
        ]
        return cls(experiment, cells, totals, (int(highest), int(lowest)))

    @property
    def _effects(self) -> Floats:
        """What correcting one label in each cell adds to the gap, flattened."""
        sides = np.zeros(len(self.totals))
        sides[list(self.pair)] = 1, -1
        return np.outer(sides / np.maximum(self.totals.sum(axis=1), 1), [1, -1]).ravel()

    def _sums(self, values: Floats | Bools, rows: Ints) -> Floats:
        """By cell, flattened."""
        return np.asarray(np.bincount(rows, values, self.cells.shape[0]) @ self.cells)

    def draw(self, verdicts: Standing, probability_wrong: Floats, count: int) -> Draws:
        """The first `count` draws, with replacement, of the one stream that these verdicts give."""
        experiment = self.experiment
        rows = np.flatnonzero(verdicts.first_verdict[experiment.train] == NEVER)
        wrong = probability_wrong[rows]
        variance = np.maximum(wrong * (1 - wrong), _LEAST_VARIANCE)
        # The two groups of the gap get as much attention each as all other groups together.
        attention = np.append(np.full(len(self.totals) - 1, 1 / max(len(self.totals) - 3, 1)), 0)
        attention[:-1] *= experiment.validation.fairness.compared.any(axis=0)
        attention[list(self.pair)] = 1
        by_cell = np.repeat(attention / np.maximum(self.totals.sum(axis=1), 1), 2)
        weights = (self.cells @ by_cell)[rows] * np.sqrt(variance)
        chances = np.nan_to_num(ratio(weights, np.asarray(weights.sum())))
        drawn = np.zeros(0, dtype=np.int64)
        if chances.any():
            random = np.random.default_rng([experiment.options.seed, 4, verdicts.verdicts])
            drawn = random.choice(len(rows), count, p=chances)
        return Draws(
            verdicts=verdicts.verdicts,
            expected=self._sums(wrong, rows).tolist(),
            variance=np.nansum(ratio((self.cells @ self._effects)[rows] ** 2 * variance, chances)),
            indices=experiment.problem.rows["index"].gather(experiment.train[rows[drawn]]).to_list(),
            chances=chances[drawn].tolist(),
            predicted=wrong[drawn].tolist(),
        )

    def drawn_rows(self, draws: Sequence[Draws]) -> Ints:
        """The position among the training rows of each draw."""
        indices = pl.Series([index for each in draws for index in each.indices], dtype=pl.Int64)
        return np.searchsorted(self.experiment.train, self.experiment.problem.positions(indices))

    def answered(self, verdicts: Standing, draws: Sequence[Draws]) -> tuple[int, bool]:
        """How many drawn rows have a label from a reviewer, and whether too many were passed over to go by.

        Reviewers who send back only the labels that they change would make every label seem wrong.
        """
        train, rows = self.experiment.train, self.drawn_rows(draws)
        is_back = verdicts.first_verdict[train[rows]] != NEVER
        audited = len(np.unique(rows[is_back & ~np.isin(train[rows], verdicts.abstained)]))
        # Draws after the last one that came back may simply not have been reached yet.
        ends = np.cumsum([0, *(len(each.indices) for each in draws)])
        reached = is_back[: ends[ends.searchsorted(np.flatnonzero(is_back).max(initial=-1) + 1)]]
        return audited, bool(np.count_nonzero(~reached) > _MOST_MISSING * len(reached))

    def label_bias(
        self, verdicts: Standing, probability_wrong: Floats, draws: Sequence[Draws]
    ) -> LabelBias | None:
        """None until enough draws have a verdict, or every row has."""
        train, effects = self.experiment.train, self._effects
        first, is_abstained = verdicts.first_verdict[train], np.isin(train, verdicts.abstained)
        moved = np.where(is_abstained, probability_wrong, verdicts.moved[train])
        is_unsettled = (first == NEVER) | np.isin(train, verdicts.disputed) | is_abstained
        known = (moved * ~is_unsettled) @ self.cells
        unsettled = is_unsettled @ self.cells
        rows, (audited, is_lopsided) = self.drawn_rows(draws), self.answered(verdicts, draws)
        is_answered = first[rows] != NEVER
        if audited >= LEAST_AUDITED and not is_lopsided:
            wrong, margin = self._estimate(draws, rows, first, moved)
            # Disputes and abstentions are guessed at, and a guess is off for all of them alike.
            is_challenged = np.isin(train, verdicts.challenged)
            for off in (
                is_challenged * 2 * np.sqrt(moved * (1 - moved) / (verdicts.disputes_ended + 3)),
                is_abstained * _GUESS_OFF * moved * (1 - moved),
            ):
                if off.any():
                    margin = hypot(
                        margin, effects @ (self._estimate(draws, rows, first, moved + off)[0] - wrong)
                    )
        elif not unsettled.any():
            wrong, margin = known.astype(float), 0.0
        else:
            return None
        # What is known already bounds the answer.
        uploaded = -effects[1::2] @ self.totals[:, 1]
        least, most = (effects @ known + side(effects, 0) @ unsettled for side in (np.minimum, np.maximum))
        centre = float(np.clip(effects @ wrong, least, most))
        low, high = uploaded + np.clip([centre - margin, centre + margin], least, most)
        names = list(self.experiment.problem.groups)
        rates = ratio(np.clip(wrong, known, known + unsettled).reshape(-1, 2), self.totals)
        is_drawn = self._sums(is_answered, rows) > 0
        is_told = (is_drawn | (unsettled == 0)).reshape(-1, 2) & ~np.isnan(rates)
        return LabelBias(
            audited=audited,
            between=(names[self.pair[0]], names[self.pair[1]]),
            uploaded_gap=uploaded,
            current_gap=uploaded + effects @ known,
            estimated_gap=uploaded + centre,
            interval=(low, high),
            error_rates={
                name: ErrorRates(wrongly_unfavorable=unfavorable, wrongly_favorable=favorable)
                for name, (unfavorable, favorable) in zip(names, np.where(is_told, rates, None), strict=False)  # type: ignore[call-overload]
            },
        )

    def _estimate(
        self, draws: Sequence[Draws], rows: Ints, first: Ints, moved: Floats
    ) -> tuple[Floats, float]:
        """The wrong labels in each cell, and the 95% margin of what they do to the gap."""
        effects = self._effects
        # Rows that had a verdict at the time count as they stand now, so a later adjudication is taken in.
        times, when = np.unique([each.verdicts for each in draws], return_inverse=True)
        at = np.flatnonzero(moved)
        since = csr_array(
            (moved[at], (times.searchsorted(first[at]), at)), shape=(len(times) + 1, len(moved))
        )
        bases = np.cumsum((since @ self.cells).toarray(), axis=0)[when] + [each.expected for each in draws]
        answered = np.flatnonzero(first[rows] != NEVER)
        batch = np.repeat(np.arange(len(draws)), [len(each.indices) for each in draws])[answered]
        chances = np.concatenate([each.chances for each in draws])[answered]
        predicted = np.concatenate([each.predicted for each in draws])[answered]
        cells, surprise = self.cells[rows[answered]], (moved[rows[answered]] - predicted) / chances
        # Later draws have less left to estimate, and count for more.
        weights = 1 / (np.array([each.variance for each in draws])[batch] + 1e-12)
        weights /= weights.sum()
        wrong = np.bincount(batch, weights, len(draws)) @ bases + (weights * surprise) @ cells
        misses = weights * ((bases @ effects)[batch] + cells @ effects * surprise - effects @ wrong)
        variance = misses @ misses + _SUPPOSED_ERRORS * weights @ (cells @ effects * weights / chances) ** 2
        return wrong, float(stdtrit(max(1 / (weights @ weights) - 1, 1), 0.975) * np.sqrt(variance))
