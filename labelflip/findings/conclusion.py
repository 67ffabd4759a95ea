"""Whether a result holds on rows that took no part in it."""

import numpy as np

from labelflip.fairness.goal import Goal, is_ruined
from labelflip.results import Conclusion, Holdout, Point, Stop

# No sample proves a gap to be within a point of zero. It confirms a result if it fits the goal, and rules out
# anything further from it than half the starting gap, or than these bounds on that margin.
_LEAST_MARGIN, _MOST_MARGIN = 0.02, 0.1


def conclude(baseline: Point, stop: Stop, rehearsal: Holdout | None, goal: Goal) -> Conclusion:
    """From the test rows or, without any, from those of the rehearsal."""
    if not stop.reached:
        return Conclusion(holds=False, message=f"No flips were found that give a sound model with {goal}.")
    before, after = (
        (rehearsal.baseline.test, rehearsal.stop.test) if rehearsal else (baseline.test, stop.test)
    )
    if before is None or after is None:
        return Conclusion(
            holds=None, message="Nothing was checked on unseen rows. That takes test rows, or a holdout."
        )
    too_few = "Too few rows were unseen to tell whether the result holds"
    if (interval := goal.unfairness_interval(after)) is None:
        return Conclusion(holds=None, message=f"{too_few}: a group has none to take its rate over.")
    least, most = interval
    margin = float(np.clip(goal.unfairness(baseline.validation) / 2, _LEAST_MARGIN, _MOST_MARGIN))
    found = goal.reading(after) + (" in a second run that set them aside" if rehearsal else "")
    if not goal.allows(least):
        return Conclusion(holds=False, message=f"It does not hold on unseen rows: {found}, not {goal}.")
    # A ratio is a line that people are held to, so an estimate on its wrong side confirms nothing.
    if not goal.allows(most - margin) or (goal.is_ratio and not goal.is_met(after)):
        return Conclusion(holds=None, message=f"{too_few}: on them {found}.")
    accuracy = f"accuracy goes from {before.accuracy:.1%} to {after.accuracy:.1%}"
    if is_ruined(before, after):
        return Conclusion(
            holds=False, message=f"On unseen rows the model is of little use: {found}, but {accuracy}."
        )
    within = "" if goal.is_met(after) else ", within sampling error"
    return Conclusion(holds=True, message=f"It holds on unseen rows{within}: {found}, and {accuracy}.")
