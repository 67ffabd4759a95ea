"""ExpU: Retrain's effect, times the model's probability that the label is wrong."""

from labelflip.learners.experiment import Experiment
from labelflip.options import RankOptions
from labelflip.progress import Report
from labelflip.ranking.methods import retrain
from labelflip.ranking.order import Ranking


def rank(experiment: Experiment, options: RankOptions, report: Report) -> Ranking:
    return retrain.rank(experiment, options, report, experiment.probability_wrong)
