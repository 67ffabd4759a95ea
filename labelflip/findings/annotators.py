"""Each annotator's record, and what the gap would be without those who lean."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import polars as pl

from labelflip.arrays import Bools, Floats, Ints
from labelflip.fairness.evaluation import Evaluation
from labelflip.fairness.metrics import ratio
from labelflip.labels.votes import NAMELESS
from labelflip.learners.experiment import Experiment
from labelflip.results import AboutVotes, Annotator

_LISTED = 1_000
_REFITTED, _REFITTED_SLOWLY = 10, 3  # Each takes a refit, and one more is for all of them together.
_NO_ROWS = np.zeros(0, dtype=np.int64)


@dataclass(frozen=True)
class Annotators:
    experiment: Experiment
    _gaps: dict[frozenset[int], float | None] = field(default_factory=dict)

    def report(self, judged: Ints = _NO_ROWS, verdicts: Bools = _NO_ROWS > 0) -> AboutVotes:
        """Given which rows reviewers have judged, and whether they found each favourable."""
        problem, panel = self.experiment.problem, self.experiment.panel
        if panel is None or not len(panel.votes.names):
            return AboutVotes()
        counts, agreement = self._records
        leans = panel.leans_given(judged, verdicts)
        # Of many groups the surest is shown, so its interval must allow for that choice.
        margins, names = leans.margin(0.05 / len(panel.compared)), list(problem.groups)
        measured = {
            who: {"lean": lean, "lean_interval": (lean - margin, lean + margin), "group": names[group]}
            for who, lean, margin, group in zip(
                leans.who.tolist(),
                leans.lean.tolist(),
                margins.tolist(),
                panel.compared[leans.group].tolist(),
                strict=True,
            )
        }
        by_effect = np.argsort(-abs(leans.lean) * counts[leans.who], kind="stable")
        flagged = leans.who[by_effect[leans.are_flagged[by_effect]]].tolist()
        refitted = flagged[: _REFITTED if self.experiment.is_logistic else _REFITTED_SLOWLY]
        listed = dict.fromkeys([*flagged, *np.argsort(-counts, kind="stable")[:_LISTED].tolist()])
        unmeasured, is_flagged = dict.fromkeys(["lean", "lean_interval", "group"]), set(flagged)
        return AboutVotes(
            annotators=[
                Annotator.model_validate(
                    {
                        "annotator": panel.votes.names[who],
                        "votes": counts[who],
                        "agreement": None if np.isnan(agreement[who]) else agreement[who],
                        "flagged": who in is_flagged,
                        "gap_without": self._gap_without([who]) if who in refitted else None,
                    }
                    | measured.get(who, unmeasured)
                )
                for who in list(listed)[:_LISTED]
            ],
            gap_without_flagged=self._gap_without(flagged) if flagged else None,
        )

    @cached_property
    def _records(self) -> tuple[Ints, Floats]:
        """Each annotator's votes, and the share of the other votes on their items that agree."""
        votes = self.experiment.problem.votes
        assert votes is not None
        frame = pl.DataFrame({"row": votes.row, "label": votes.label})
        others = frame.select(all=pl.len().over("row") - 1, alike=pl.len().over("row", "label") - 1)
        pairs, agreeing = (np.bincount(votes.who - NAMELESS, each.to_numpy())[1:] for each in others)
        return np.bincount(votes.who - NAMELESS)[1:], ratio(agreeing.astype(float), pairs.astype(float))

    def _gap_without(self, annotators: list[int]) -> float | None:
        """Of the model on the labels that the other votes give. Items that have no other are left out."""
        if (key := frozenset(annotators)) in self._gaps:
            return self._gaps[key]
        experiment, problem = self.experiment, self.experiment.problem
        votes = problem.votes
        assert votes is not None
        is_theirs = np.isin(votes.who, annotators)
        is_lost, favorable = np.zeros(len(problem.role), dtype=bool), problem.favorable.copy()
        is_lost[votes.row[is_theirs]] = True
        winners = votes.filter(is_lost[votes.row] & ~is_theirs).winners()
        favorable[winners.row], is_lost[winners.row] = winners.favorable, False
        train, rows = experiment.train, np.flatnonzero(problem.steering & ~is_lost)
        self._gaps[key] = None
        if len(rows) and len(np.unique(favorable[train[~is_lost[train]]])) == 2:
            steering = Evaluation.of(
                rows, problem.membership, favorable, experiment.compared, experiment.options
            )
            predicted = experiment.learner.probabilities(favorable[train], rows, is_lost[train])[:, 1]
            self._gaps[key] = steering.figures(steering.tally(predicted))[0].gap
        return self._gaps[key]
