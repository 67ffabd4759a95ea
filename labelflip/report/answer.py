"""The rows that a result was measured on, and the sentence that sums it up."""

from dataclasses import dataclass

from labelflip.fairness.goal import Goal, beats_chance, is_ruined
from labelflip.options import RankOptions
from labelflip.report.words import Words, counted, percent
from labelflip.results import Figures, Point, Result, ReviewResult, RowCounts

_UNSEEN = "unseen rows"
_GRAVE = ("few_test_rows", "label_leak", "near_perfect_model")


@dataclass(frozen=True)
class BeforeAfter:
    """The model before and after, on one set of rows."""

    name: str
    description: str
    before: Figures
    after: Figures

    @property
    def held_out(self) -> bool:
        return self.name == _UNSEEN


def before_and_after(
    before: Point, after: Point, rows: RowCounts, *, out_of_fold: bool = False
) -> list[BeforeAfter]:
    """The steering rows, then the test rows if there are any."""
    steering = (
        f"The {rows.validation:,} validation rows."
        if rows.validation
        else f"The {rows.train:,} training rows{', each judged by a model fitted without it' * out_of_fold}."
    )
    found = [
        BeforeAfter(
            f"{'validation' if rows.validation else 'training'} rows",
            steering,
            before.validation,
            after.validation,
        )
    ]
    if before.test and after.test:
        description = f"The {counted(rows.test, 'test row')}, which took no part in fitting or choosing."
        found.append(BeforeAfter(_UNSEEN, description, before.test, after.test))
    return found


def job_before_and_after(result: Result, options: RankOptions) -> list[BeforeAfter]:
    """A job's figures on the steering rows, then on its test rows or those of its rehearsal."""
    found = before_and_after(
        result.baseline, result.stop, result.rows, out_of_fold=options.model.kind != "logistic"
    )
    if (run := result.holdout) and run.baseline.test and run.stop.test:
        description = (
            f"{100 * options.holdout:g}% of the training rows, set aside. The same method, "
            f"run again without them, flipped {counted(run.stop.flips, 'label')}"
            f"{'' if run.stop.reached else ' and did not reach the goal'}."
        )
        found.append(BeforeAfter(_UNSEEN, description, run.baseline.test, run.stop.test))
    return found


def job_answer(result: Result, options: RankOptions) -> str:
    """What sums a job up."""
    return _outcome(result, options) + caveats(result)


def caveats(result: Result | ReviewResult) -> str:
    """Sentences on what the figures leave out, or cannot be trusted for. Each has a space before it."""
    rows = {
        "no label, and so no part in this": result.rows.left_out,
        "no group, and so no part in any rate": result.rows.no_group,
    }
    said = [
        f"{counted(count, 'row')} {'has' if count == 1 else 'have'} {what}."
        for what, count in rows.items()
        if count
    ]
    said += [each.message for each in result.notices if each.code in _GRAVE]
    return "".join(f" {each}" for each in said)


def _outcome(result: Result, options: RankOptions) -> str:
    words, stop = Words(options, result.groups), result.stop
    evidence = job_before_and_after(result, options)
    if stop.flips == 0:
        opening = (
            f"No label needs flipping to be within {words.goal}"
            if stop.reached
            else f"No flips were found that reach {words.goal}, or come closer to it"
        )
        return f"{opening}: {describe_gap(evidence, words)}."
    total = result.ranking.total
    effect = describe_change(evidence, words, rehearsed=result.holdout is not None)
    flipping = f"{stop.flips:,} of {total:,} labels ({percent(stop.flips / total)}) takes {effect}."
    if stop.reached:
        return f"Flipping {flipping}"
    is_useful = beats_chance(stop.validation) and not is_ruined(result.baseline.validation, stop.validation)
    how = "" if is_useful else " with a useful model"
    if is_useful and Goal.of(options).is_met(stop.validation):
        how = " without lowering the worst-off group"
    return f"T{words.goal[1:]} is not reached{how}: flipping {flipping}"


def describe_gap(evidence: list[BeforeAfter], words: Words) -> str:
    """A clause on the gap and the accuracy, for when no label has changed."""
    gaps = " and ".join(f"{_gap(rows.before, words)} on {rows.name}" for rows in evidence)
    return (
        f"the gap is {gaps}, where accuracy is {percent(evidence[-1].before.accuracy)}{_unchecked(evidence)}"
    )


def describe_change(evidence: list[BeforeAfter], words: Words, *, rehearsed: bool = False) -> str:
    """A clause on how the gap and the accuracy moved."""
    gaps = (" and, in a second run that set some aside, " if rehearsed else " and ").join(
        f"from {words.gap(rows.before.gap)} to {_gap(rows.after, words)} on {rows.name}" for rows in evidence
    )
    last = evidence[-1]
    before, after = percent(last.before.accuracy), percent(last.after.accuracy)
    verb = "falls" if last.after.accuracy < last.before.accuracy else "rises"
    accuracy = f"stays at {after}" if before == after else f"{verb} from {before} to {after}"
    return f"the gap {gaps}, where accuracy {accuracy}{_unchecked(evidence)}"


def _gap(figures: Figures, words: Words) -> str:
    has_ratio = words.options.min_ratio is not None and figures.disparate_impact is not None
    ratio = f" (a ratio of {figures.disparate_impact:.2f})" if has_ratio else ""
    return words.gap(figures.gap) + " points" * (figures.gap is not None) + ratio


def _unchecked(evidence: list[BeforeAfter]) -> str:
    return "" if evidence[-1].held_out else "; nothing was checked on unseen rows"
