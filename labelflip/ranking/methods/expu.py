"""ExpU: Retrain's effect, times the model's probability that the label is wrong."""

from labelflip.ranking.methods import retrain
from labelflip.ranking.order import Ranking, RankingTask


def rank(task: RankingTask) -> Ranking:
    """Scores each row by the gain to expect from checking its label."""
    return retrain.rank(task, task.experiment.doubt)
