"""Fewest flips: searches for the smallest set of flips that reaches the tolerance.

Each flip is relaxed to a share sigmoid(support) in [0, 1], and mirror descent minimises their sum:
1. Refit with the shares as they stand, and read the true rates and accuracy from the decisions.
2. Linearise those around the refit, through a sharpened sigmoid, to get each flip's effect on each.
3. Ask for part of the way to each goal. Price the goals, by solving the dual, so that the next shares,
   with support += step (priced effects - 1), meet what was asked.
Support piles up on the flips that stay worth more than they cost, so the shares harden to 0 or 1, and the
support is the ranking. Real refits then judge it, and the simpler methods' rankings beside it.
"""



from labelflip.methods import imp_if
from labelflip.methods.ranking import Ranking
from labelflip.model.experiment import Experiment
from labelflip.options import RankOptions
from labelflip.progress import Report


def rank(experiment: Experiment, options: RankOptions, report: Report) -> Ranking:
    return imp_if.rank(experiment, options, report)
