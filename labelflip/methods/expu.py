"""ExpU: Retrain's effect, times the model's probability that the label is wrong."""

from labelflip.methods import retrain
from labelflip.methods.ranking import Ranking
from labelflip.model.experiment import Experiment
from labelflip.options import RankOptions
from labelflip.progress import Report


def rank(experiment: Experiment, options: RankOptions, report: Report) -> Ranking:
    return retrain.rank(experiment, options, report, experiment.probability_wrong)
