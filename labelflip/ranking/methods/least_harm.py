"""Least harm: just enough flips to teach the model the most accurate rule that is fair.

Take a row that the rule would pass and the model does not. To raise the model's probability `p` there to a
margin above the threshold, a share (margin - p) / (1 - p) of such rows' unfavourable labels must flip, spread
evenly. Lowering mirrors that. Rows are ranked by how strong the rule must be before their label flips.

With one gap to close, that strength is all there is to find, and the stop does it. With several, each round
refits the model, sees how far its rates are from the rule's, and prices the rule again to make up for that.
"""

from math import inf

import numpy as np

from labelflip.arrays import Bools, Floats
from labelflip.ranking.methods import imp_if
from labelflip.ranking.methods.contest import Contest
from labelflip.ranking.methods.fair_rule import FairRule
from labelflip.ranking.methods.rounds import rank_toward_parity
from labelflip.ranking.order import Ranking, RankingTask

# These three were chosen for boosted trees on compas, adult, sqf and acs_small. `benchmarks.models` shows
# what others do to the flips and the accuracy.
_MARGIN_ODDS = 3.0  # At a threshold of 0.5, the margin is 0.75.
_RELUCTANCE = 10.0  # A row on the right side already joins in this much later, to steady the model there.
_SURENESS = 0.5  # How much to prefer rows whose features give their group away.

_AIM = 0.5  # The share of the tolerance that the rounds aim at, since they cannot hit it exactly.
_SHARES_OF_LOSS = (0.6, 0.8)  # Each search tries to lose only this much of what the best so far does.
_STOP_REFITS = 3  # What the rounds leave of `max_refits`.
_GOLDEN = (5**0.5 - 1) / 2


def rank(task: RankingTask) -> Ranking:
    """The rule's ranking, unless the model is a logistic regression and another leaves it more accurate."""
    experiment = task.experiment
    if not experiment.is_logistic or experiment.goal.is_met(experiment.start):
        return _by_rule(task)
    # A linear model cannot learn every rule, such as one threshold for each of some crossed groups.
    contest = Contest(task, lambda stop: -stop.validation.accuracy)
    for rival in (_by_rule, imp_if.by_effect, _by_doubted_effect):
        contest.enter(rival)
    if not contest.best_stop.reached:
        contest.search(None)
    if contest.best_stop.reached and not experiment.validation.fairness.has_one_contrast:
        for share in _SHARES_OF_LOSS:
            if (loss := experiment.start.accuracy - contest.best_stop.validation.accuracy) > 0:
                contest.search(share * loss, tries=1)
    contest.compromise(None)
    return contest.winner()


def _by_doubted_effect(task: RankingTask) -> Ranking:
    doubt = task.experiment.doubt
    return rank_toward_parity(task, lambda asked: (asked.first_order * doubt)[asked.rows], doubt)


def _by_rule(task: RankingTask) -> Ranking:
    """Scores each row by how early the rule calls for its flip: above 0.5, and it is in the rule's set."""
    experiment = task.experiment
    steering, goal, rule = experiment.validation, experiment.goal, FairRule.of(experiment)
    fairness = steering.fairness
    if goal.is_met(experiment.start):
        return _teach(rule, experiment.contrast.weights, experiment.labels, experiment.may_flip)
    matrix, bounds = experiment.safeguards.constraints(goal, goal.aim(_AIM))
    rates = np.nan_to_num(fairness.group_rates(experiment.baseline_tallies[0].passed[0])).ravel()
    surplus = rates - rule.rates(np.zeros_like(rates))  # of the model's rates over the rule's
    rounds = task.options.max_refits - _STOP_REFITS
    judged: list[tuple[float, Ranking]] = []
    for number in range(rounds):
        task.advance(number / rounds)
        prices = rule.prices(matrix, bounds - matrix @ surplus)
        ranking = _teach(rule, prices, experiment.labels, experiment.may_flip)
        if fairness.has_one_contrast:
            return ranking
        tallies = experiment.tallies(ranking.order[: ranking.landmarks[0]])[0]
        (figures,) = steering.figures(tallies)
        judged.append((inf if experiment.safeguards.flaw(figures) else goal.unfairness(figures), ranking))
        if goal.allows(judged[-1][0]):
            break
        # Later rounds move less, so that they average the model's jitter out rather than chase it.
        missed = fairness.group_rates(tallies.passed[0]).ravel() - rule.rates(prices) - surplus
        surplus += np.nan_to_num(missed) / (1 + number / 6)
    return min(judged, key=lambda each: each[0])[1]


def _teach(rule: FairRule, prices: Floats, labels: Bools, may_flip: Bools) -> Ranking:
    pull = rule.pull(prices)
    pull *= (abs(pull) / (rule.pull(prices, sizes=True) + 1e-300)) ** _SURENESS
    # Mirrored for favourable labels, so that every flip raises `p`.
    p, cut, pull = np.where(
        labels,
        [1 - rule.p, np.full_like(pull, 1 - rule.threshold), -pull],
        [rule.p, np.full_like(pull, rule.threshold), pull],
    )
    helps = may_flip & (pull > 1e-12)
    margin = _MARGIN_ODDS * cut / (_MARGIN_ODDS * cut + 1 - cut)
    # Multiples of the golden ratio are spread evenly over any run of them, so also over any range of `p`.
    turn = np.empty(len(p))
    turn[np.lexsort((p, labels, helps))] = (0.5 + _GOLDEN * np.arange(len(p))) % 1
    raised = p + turn * (1 - p)  # The row flips once its like are to be raised this far.
    steadying = _RELUCTANCE * (margin - cut) * (raised - p) / np.maximum(margin - p, 1e-12)
    strength = np.where(p < cut, cut - p, steadying) / np.where(helps, pull, 1)
    scores = np.where(helps & (raised < margin), 1 / (1 + strength), np.where(helps, 0, -1) - raised)
    ranking = Ranking.by_score(scores)
    return Ranking(ranking.order, scores, landmarks=(int(np.sum(scores > 0.5)),), avoids_flaws=True)
