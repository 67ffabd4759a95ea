"""A table's annotators, judged against each other, and what their votes say of each label."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.special import logit

from labelflip.arrays import Bools, Floats, Ints, Sparse, sigmoid
from labelflip.fairness.cells import NO_GROUP, PROTECTED
from labelflip.fairness.metrics import Fairness
from labelflip.labels.votes import NAMELESS, Votes
from labelflip.learners.leans import Leans, measure_leans
from labelflip.learners.logistic.posterior import posterior
from labelflip.problem import Problem, Role

_ROUNDS = 5
_FITTED_VOTES = 50_000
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
    is_measured: Bools  # whether a vote has a name and, with two sides, is on one
    expected: Floats  # the chance that an annotator who is not flagged would vote favourably
    is_reference: Bools  # whether it is such an annotator's
    is_alone: Bools  # whether the item has no other vote of that kind
    leans: Leans | None = None
    support: Floats | None = (
        None  # for each row of the problem, the log-odds that its votes add to "favourable"
    )
    one_vote: float = 0.0  # what an ordinary vote adds

    @classmethod
    def of(cls, problem: Problem, fairness: Fairness, predicted: Floats) -> "Panel":
        """Flags those who lean, and then measures everybody against the rest, until that changes nothing."""
        assert problem.votes is not None
        votes = problem.votes.filter(problem.role[problem.votes.row] != Role.TEST)
        compared = (
            np.array([PROTECTED]) if fairness.two_sided else np.flatnonzero(fairness.compared.any(axis=0))
        )
        is_measured = (votes.who != NAMELESS) & (
            (problem.group[votes.row] != NO_GROUP) | (not fairness.two_sided)
        )
        everyone = np.ones(len(votes.row), dtype=bool)
        panel = cls(problem, votes, compared, is_measured, np.zeros(len(everyone)), everyone, everyone)
        flagged, log_odds = np.zeros(0, dtype=np.int64), logit(predicted.clip(_SUREST, 1 - _SUREST))
        for number in range(_ROUNDS * bool(is_measured.any())):
            panel = panel._against(~np.isin(votes.who, flagged), log_odds)
            leans = panel._measure(votes.favorable - panel.expected)
            panel = replace(panel, leans=leans)
            found = leans.who[leans.are_flagged if number else leans.are_suspect]
            if np.array_equal(found, flagged) or 2 * len(found) > len(leans.who):
                break
            flagged = found
        return panel._weighed()

    def dissent(self, rows: Ints, favorable: Bools) -> Floats:
        """What the votes add to the log-odds that these labels are wrong. A majority of one adds nothing."""
        assert self.support is not None
        against = self.one_vote + np.where(favorable, -1, 1) * self.support[rows]
        return np.asarray(np.nan_to_num(against).round(9).clip(-_MOST_DISSENT, _MOST_DISSENT))

    def leans_given(self, rows: Ints, favorable: Bools) -> Leans | None:
        """With these verdicts in place of the model, for the votes that nobody else's can be compared with.

        Reviews look at one kind of label first. Taken in full, their verdicts would overstate a lean, so they
        count only as far as the other label has been reviewed too, among items that are alike.
        """
        if self.leans is None or not len(rows) or not self.is_alone.any():
            return self.leans
        verdict = np.full(len(self.problem.role), np.nan)
        verdict[rows] = favorable
        own = verdict[self.votes.row]
        is_judged, band = (
            ~np.isnan(own) & self.is_alone,
            (self.expected * _BANDS).astype(np.int64).clip(0, _BANDS - 1),
        )
        alike = (self.problem.group[self.votes.row] - NO_GROUP) * _BANDS + band
        cell, size = 2 * alike + self.votes.favorable, 2 * (int(alike.max()) + 1)
        lone = np.bincount(cell, self.is_alone, size)
        share = np.where(lone > 0, np.bincount(cell, is_judged, size) / np.maximum(lone, 1), 1)
        weight = share.reshape(-1, 2).min(axis=1)[alike] / np.maximum(share[cell], 1e-12)
        known = np.where(is_judged, weight * (own - self.expected), 0)
        surprise = self.votes.favorable - self.expected - known
        # Errors that all annotators make are nobody's lean.
        usual = np.bincount(alike, surprise * self.is_reference) / np.maximum(
            np.bincount(alike, self.is_reference), 1
        )
        return self._measure(surprise - usual[alike])

    def _groups(self, rows: Ints) -> Sparse:
        return self.problem.membership[:, self.compared][rows]

    def _against(self, is_reference: Bools, log_odds: Floats) -> "Panel":
        """Learns to expect a vote from the item's other votes, the model and the group."""
        row, side = self.votes.row, np.where(self.votes.favorable, 1.0, -1.0) * is_reference
        others, lead = (np.bincount(row, each)[row] - each for each in (is_reference * 1.0, side))
        is_alone = others == 0
        terms = [
            np.ones(len(row)),
            log_odds[row],
            log_odds[row] * is_alone,
            lead.clip(-4, 4),
            lead / np.maximum(others, 1),
        ]
        columns, groups = np.column_stack([*terms, is_alone]), self._groups(row)
        fitted = np.flatnonzero(is_reference & (self.is_measured | (self.votes.who == NAMELESS)))
        if len(fitted) > _FITTED_VOTES:
            fitted = np.random.default_rng(0).choice(fitted, _FITTED_VOTES, replace=False)
        known = np.hstack([columns[fitted], groups[fitted].toarray()])
        size = known.shape[1]
        weights, _ = posterior(known, self.votes.favorable[fitted] * 1.0, np.full(size, 3.0), np.zeros(size))
        expected = sigmoid(columns @ weights[: columns.shape[1]] + groups @ weights[columns.shape[1] :])
        return replace(self, expected=expected, is_reference=is_reference, is_alone=is_alone)

    def _measure(self, surprise: Floats) -> Leans:
        at = self.is_measured
        leans = measure_leans(
            self.votes.who[at],
            self._groups(self.votes.row[at]),
            surprise[at],
            self.expected[at],
            self.is_reference[at],
            self.is_alone[at],
        )
        return replace(leans, group=self.compared[leans.group])

    def _weighed(self) -> "Panel":
        """A vote counts by how often its annotator agrees, and for less where it goes the way they lean."""
        votes, rows = self.votes, len(self.problem.role)
        who, side = votes.who - NAMELESS, np.where(votes.favorable, 1.0, -1.0)
        pairs = np.bincount(votes.row)[votes.row] - 1
        differing = (pairs + 1 - side * np.bincount(votes.row, side)[votes.row]) / 2
        usual = 2 * _USUAL_ERRORS * (1 - _USUAL_ERRORS)
        usual = (differing.sum() + _PRIOR_PAIRS * usual) / (pairs.sum() + _PRIOR_PAIRS)
        own = (np.bincount(who, differing) + _PRIOR_PAIRS * usual) / (np.bincount(who, pairs) + _PRIOR_PAIRS)
        # Two who err with the chances a and b differ with the chance a + b - 2 a b.
        typical = (1 - np.sqrt(max(1 - 2 * usual, 0.04))) / 2
        errors = ((own - typical) / (1 - 2 * typical)).clip(max(typical / 2, _LEAST_ERRORS), 0.5)[who]
        spoilt = np.zeros(len(who))  # the chance of such a vote on an item that deserves the other
        if self.leans is not None and (is_flagged := self.leans.are_flagged).any():
            group = np.full(len(votes.names) + 1, NO_GROUP)
            group[self.leans.who[is_flagged] - NAMELESS] = self.leans.group[is_flagged]
            at = np.flatnonzero(group[who] != NO_GROUP)
            cell = 2 * who[at] + (self.problem.membership[votes.row[at], group[who[at]]] > 0)
            given = np.where(votes.favorable[at], 1, 0), self.expected[at]
            surplus, favorable, count = (
                np.bincount(cell, each)[cell] for each in (given[0] - given[1], given[1], None)
            )
            spoilt[at] = (side[at] * surplus).clip(0) / np.where(
                votes.favorable[at], count - favorable, favorable
            )
        weights = np.log((1 - errors) / np.minimum(errors + spoilt, 1 - errors))
        support = np.where(
            np.bincount(votes.row, minlength=rows), np.bincount(votes.row, side * weights, rows), np.nan
        )
        return replace(self, support=support, one_vote=float(-logit(max(typical, _LEAST_ERRORS))))
