"""A table's annotators, judged against each other, and what their votes say of each label."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.special import logit

from labelflip.arrays import Bools, Floats, Ints, sigmoid
from labelflip.fairness.cells import NO_GROUP, PROTECTED
from labelflip.fairness.metrics import Fairness
from labelflip.labels.votes import NAMELESS, Votes
from labelflip.learners.leans import Comparisons, Leans, measure_leans
from labelflip.learners.logistic.posterior import posterior
from labelflip.problem import Problem, Role

_ROUNDS = 5
_FITTED_VOTES = 50_000
_PRIOR_SPREAD = 3.0
_SUREST = 0.001
# How often a vote is wrong, as supposed before any two have been compared, and with the weight of this many.
_USUAL_ERRORS, _PRIOR_PAIRS = 0.1, 30
_LEAST_ERRORS = 0.05  # Annotators who always agree still share mistakes.
_MOST_DISSENT = 6.0
_BANDS = 4


@dataclass(frozen=True)
class Panel:
    """The votes outside the test rows. The arrays have an entry for each."""

    problem: Problem
    votes: Votes
    compared: Ints  # the groups on which a lean is looked for
    is_measured: Bools  # whether a vote has a name, something to be compared with and, of two sides, one
    expected: Floats  # the chance that an annotator who is not flagged would vote favourably
    comparisons: Comparisons  # of the votes that are measured
    leans: Leans

    @classmethod
    def of(cls, problem: Problem, fairness: Fairness, predicted: Floats) -> Panel | None:
        """Flags those who lean, and then measures everybody against the rest, until that changes nothing."""
        if problem.votes is None or not (is_used := problem.role[problem.votes.row] != Role.TEST).any():
            return None
        votes, log_odds = problem.votes.filter(is_used), logit(predicted.clip(_SUREST, 1 - _SUREST))
        flagged: Ints = np.zeros(0, dtype=np.int64)
        for number in range(_ROUNDS):
            # Nameless votes are no reference, since nobody who leans could be taken out of them.
            panel = cls._against(
                problem, votes, fairness, ~np.isin(votes.who, [*flagged, NAMELESS]), log_odds
            )
            if np.array_equal(found := panel.leans.minority(at_first=not number), flagged):
                break
            flagged = found
        return panel

    @classmethod
    def _against(
        cls, problem: Problem, votes: Votes, fairness: Fairness, is_reference: Bools, log_odds: Floats
    ) -> Panel:
        """Learns to expect a vote from the model, the group, and the item's other votes in the reference."""
        row, side = votes.row, np.where(votes.favorable, 1.0, -1.0) * is_reference
        others, lead = (np.bincount(row, each)[row] - each for each in (is_reference * 1.0, side))
        compared = (
            np.array([PROTECTED]) if fairness.two_sided else np.flatnonzero(fairness.compared.any(axis=0))
        )
        groups, odds = problem.membership[:, compared][row], log_odds[row]
        is_placed = (problem.group[row] != NO_GROUP) | (not fairness.two_sided)

        def columns(others: Floats, lead: Floats) -> Floats:
            none = others < 1
            return np.column_stack(
                [np.ones(len(row)), odds, none, odds * none, lead.clip(-4, 4), lead / np.maximum(others, 1)]
            )

        fitted, known = np.flatnonzero(is_reference & is_placed), columns(others, lead)
        if len(fitted) > _FITTED_VOTES:
            fitted = np.random.default_rng(0).choice(fitted, _FITTED_VOTES, replace=False)
        sample = np.hstack([known[fitted], groups[fitted].toarray()])
        prior = np.full(sample.shape[1], _PRIOR_SPREAD), np.zeros(sample.shape[1])
        found = posterior(sample, votes.favorable[fitted] * 1.0, *prior)[0] if len(fitted) else prior[1]
        weights, by_group = np.split(found, [known.shape[1]])
        expected = sigmoid(known @ weights + groups @ by_group)
        hints = sigmoid(
            np.array([columns(others - 1, lead - each) @ weights for each in (-1, 1)]) + groups @ by_group
        )

        is_alone = np.bincount(row)[row] == 1
        at = (votes.who != NAMELESS) & is_placed & (is_alone | (others > 0))
        share = np.where(is_alone, expected, (1 + lead / np.maximum(others, 1)) / 2)
        hints = np.where(is_alone, expected, hints)
        comparisons = Comparisons(
            votes.who[at],
            groups[at],
            votes.favorable[at] * 1.0,
            share[at],
            hints[:, at],
            is_alone[at],
            is_reference[at],
        )
        return cls(problem, votes, compared, at, expected, comparisons, measure_leans(comparisons))

    def dissent(self, rows: Ints, favorable: Bools) -> Floats:
        """What the votes add to the log-odds that these labels are wrong. A majority of one adds nothing."""
        support, one_vote = self._support
        against = one_vote + np.where(favorable, -1, 1) * support[rows]
        return np.asarray(np.nan_to_num(against).round(9).clip(-_MOST_DISSENT, _MOST_DISSENT))

    def leans_given(self, rows: Ints, favorable: Bools) -> Leans:
        """With these verdicts in place of the model, for the votes that are alone on their item.

        Reviews look at one kind of label first. Taken in full, their verdicts would overstate a lean, so they
        count only as far as the other label has been reviewed too, among items that are alike.
        """
        votes, row = self.comparisons, self.votes.row[self.is_measured]
        if not len(rows) or not votes.is_alone.any():
            return self.leans
        verdict = np.full(len(self.problem.role), np.nan)
        verdict[rows] = favorable
        is_judged = ~np.isnan(verdict[row]) & votes.is_alone
        band = (votes.others * _BANDS).astype(np.int64).clip(0, _BANDS - 1)
        alike = (self.problem.group[row] - NO_GROUP) * _BANDS + band
        cell, size = 2 * alike + votes.own.astype(np.int64), 2 * (int(alike.max()) + 1)
        lone = np.bincount(cell, votes.is_alone, size)
        share = np.where(lone > 0, np.bincount(cell, is_judged, size) / np.maximum(lone, 1), 1)
        weight = share.reshape(-1, 2).min(axis=1)[alike] / np.maximum(share[cell], 1e-12)
        own = votes.own - np.where(is_judged, weight * (verdict[row] - votes.others), 0)
        # Errors that all annotators make are nobody's lean.
        is_usual = votes.is_reference & votes.is_alone
        usual = np.bincount(alike, (own - votes.others) * is_usual) / np.maximum(
            np.bincount(alike, is_usual), 1
        )
        return measure_leans(replace(votes, own=own - usual[alike] * votes.is_alone))

    @cached_property
    def _support(self) -> tuple[Floats, float]:
        """The log-odds of a favourable label by each row's votes, or NaN, and those of one ordinary vote.

        A vote counts by how often its annotator agrees, and for less where it goes the way they lean.
        """
        votes, rows = self.votes, len(self.problem.role)
        who, side = votes.who - NAMELESS, np.where(votes.favorable, 1.0, -1.0)
        pairs = np.bincount(votes.row)[votes.row] - 1
        differing = (pairs + 1 - side * np.bincount(votes.row, side)[votes.row]) / 2
        # Two who err with the chances a and b differ with the chance a + b - 2 a b.
        supposed = 2 * _USUAL_ERRORS * (1 - _USUAL_ERRORS)
        usual = (differing.sum() + _PRIOR_PAIRS * supposed) / (pairs.sum() + _PRIOR_PAIRS)
        own = (np.bincount(who, differing) + _PRIOR_PAIRS * usual) / (np.bincount(who, pairs) + _PRIOR_PAIRS)
        typical = (1 - np.sqrt(max(1 - 2 * usual, 0.04))) / 2
        errors = ((own - typical) / (1 - 2 * typical)).clip(max(typical / 2, _LEAST_ERRORS), 0.5)[who]
        weights = np.log((1 - errors) / np.minimum(errors + self._spoilt(), 1 - errors))
        support = np.where(
            np.bincount(votes.row, minlength=rows), np.bincount(votes.row, side * weights, rows), np.nan
        )
        return support, float(-logit(max(typical, _LEAST_ERRORS)))

    def _spoilt(self) -> Floats:
        """For a flagged annotator's vote, the chance that they give it to an item that deserves the other."""
        votes, is_flagged, spoilt = self.votes, self.leans.are_flagged, np.zeros(len(self.expected))
        group = np.full(len(votes.names) + 1, NO_GROUP)  # NAMELESS picks the last.
        group[self.leans.who[is_flagged]] = self.compared[self.leans.group[is_flagged]]
        if len(at := np.flatnonzero(group[votes.who] != NO_GROUP)):
            who, is_favorable = votes.who[at], votes.favorable[at]
            cell = 2 * who + (self.problem.membership[votes.row[at], group[who]] > 0)
            given, due, count = (
                np.bincount(cell, each)[cell] for each in (is_favorable, self.expected[at], None)
            )
            spoilt[at] = np.where(
                is_favorable, (given - due) / (count - due + 1e-9), (due - given) / (due + 1e-9)
            ).clip(0)
        return spoilt
