"""What a reader needs in order to decide, in plain words."""

from dataclasses import dataclass

from labelflip.fairness.goal import Goal
from labelflip.fairness.metrics import RATES
from labelflip.findings.conclusion import conclude
from labelflip.findings.notices import could_be_chance
from labelflip.options import RankOptions
from labelflip.report.answer import job_before_and_after
from labelflip.report.words import Words, counted, percent
from labelflip.results import Conclusion, Figures, FlipCounts, Result
from labelflip.wording import listing, points

FOUR_FIFTHS = 0.8
_LISTED_CHANGES = 4
_BADGES = {
    True: ("good", "Holds on unseen rows"),
    False: ("bad", "Does not hold on unseen rows"),
    None: ("warning", "Too few unseen rows to tell"),
}


@dataclass(frozen=True)
class Decision:
    tone: str
    badge: str
    answers: dict[str, str]  # by question


def conclusion_of(result: Result, options: RankOptions) -> Conclusion:
    """Jobs that version 0.1 stored have the figures, but no conclusion."""
    return result.conclusion or conclude(result.baseline, result.stop, result.holdout, Goal.of(options))


def decide(result: Result, options: RankOptions, words: Words) -> Decision:
    """The badge and the opening of a job's report."""
    conclusion, last = conclusion_of(result, options), job_before_and_after(result, options)[-1]
    tone, badge = _BADGES[conclusion.holds]
    verdict = {True: "Yes. ", False: "No. ", None: ""}[conclusion.holds]
    if not result.stop.reached:
        badge = "No fair and useful model was found"
    elif not last.held_out:
        badge = "Not checked on unseen rows"
    before, after = percent(last.before.accuracy), percent(last.after.accuracy)
    change = last.after.accuracy - last.before.accuracy
    cost = (
        f"Accuracy stays at {after} on {last.name}."
        if before == after
        else f"On {last.name}, accuracy {'falls' if change < 0 else 'rises'} from {before} to {after}, "
        f"by {points(abs(change), signed=False)} points."
    )
    costs = [
        each.message for each in result.notices if each.code in ("subgroup_distorted", "worst_off_lowered")
    ]
    answers = {
        "Who is worse off?": who_is_worse_off(result.baseline.validation, words),
        "Whose labels change?": whose_labels(result.flipped, result.ranking.total, words),
        "Does it hold on unseen rows?": verdict + conclusion.message + _about_ratio(result, last.after),
        "What does it cost?": " ".join([cost, *costs[:1]]),
        "What next?": _next_step(result, conclusion.holds, is_checked=last.held_out),
    }
    return Decision(tone, badge, answers)


def who_is_worse_off(figures: Figures, words: Words) -> str:
    """The lowest and the highest group in each of the metric's rates."""
    rates = RATES[words.options.metric]
    if not (ends := {rate: found for rate in rates if (found := words.ends(figures, rate.name))}):
        return "That cannot be said: fewer than two groups have rows to take the rate over."

    def share(group: str, value: float, place: str) -> str:
        remarks = [place] * (not words.two_sided) + [f"{counted(words.groups[group].rows, 'row')} in all"]
        return f"{percent(value)} for {words.group(group)} ({', '.join(remarks)})"

    comparisons = [
        f"the {words.rate(rate.name)} is {share(*low, 'the lowest')} and {share(*high, 'the highest')}"
        for rate, (low, high) in ends.items()
    ]
    widest = max(high[1] - low[1] for low, high in ends.values())
    # A second rate names a group only if its gap is of a like size.
    behind = dict.fromkeys(low[0] for low, high in ends.values() if high[1] - low[1] >= widest / 2)
    if Goal.of(words.options).is_met(figures):
        opening = f"No group is behind by enough to break {words.goal}."
    elif not rates[0].lower_is_worse:
        opening = "The model’s favourable decisions are less often right in one group."  # noqa: RUF001
    else:
        names = " and, in another way, rows with ".join(_members(name, words) for name in behind)
        opening = f"Rows with {names}."
    left_out = [words.group(name) for name in words.groups if words.is_left_out(name)]
    return (
        f"{opening} With the labels as they were, {'; and '.join(comparisons)}."
        + " A gap of that size could be chance." * could_be_chance(figures, words.options)
        + f" Too small to compare, and left out: {listing(left_out, str)}." * bool(left_out)
    )


def _members(group: str, words: Words) -> str:
    if not words.two_sided:
        return f"{words.group_columns} “{words.group(group)}”"
    sides = words.options.group
    is_listed = isinstance(
        sides.protected or sides.privileged if group == "protected" else sides.privileged, list
    )
    return words.group(group) + ", taken together" * (is_listed and len(words.groups[group].values) > 1)


def whose_labels(flipped: list[FlipCounts], total: int, words: Words) -> str:
    """How many labels change, and the largest moves among them."""

    def whose(group: str | None) -> str:
        return "rows in no group" if group is None else words.group(group)

    moves = [
        (count, f"{count:,} {way} {words.favorable} for {whose(each.group)}")
        for each in flipped
        for count, way in ((each.to_favorable, "to"), (each.to_unfavorable, "away from"))
        if count
    ]
    if not (changed := sum(count for count, _ in moves)):
        return "No label changes."
    moves.sort(key=lambda move: -move[0])
    rest = sum(count for count, _ in moves[_LISTED_CHANGES:])
    listed = [text for _, text in moves[:_LISTED_CHANGES]] + [f"{rest:,} others"] * bool(rest)
    return f"{changed:,} of {total:,} ({percent(changed / total)}): {'; '.join(listed)}."


def four_fifths(figures: Figures) -> str:
    """How the ratio of selection rates stands to the rule, which applies in both directions."""
    if (ratio := figures.disparate_impact) is None:
        return "cannot be told"
    if figures.disparate_impact_interval is None:
        return "met, but unconfirmed" if FOUR_FIFTHS <= ratio <= 1 / FOUR_FIFTHS else "not met"
    low, high = figures.disparate_impact_interval
    if high < FOUR_FIFTHS or low > 1 / FOUR_FIFTHS:
        return "not met"
    if low >= FOUR_FIFTHS and high <= 1 / FOUR_FIFTHS:
        return "met"
    return "too close to tell"


def _about_ratio(result: Result, after: Figures) -> str:
    """Where rates are low, a gap of a point or two can be a ratio of a half."""
    if not result.stop.reached or four_fifths(after) != "not met":
        return ""
    return f" The four-fifths rule is not met: the ratio of selection rates is {after.disparate_impact:.2f}."


def _next_step(result: Result, holds: bool | None, *, is_checked: bool) -> str:
    if not result.stop.reached:
        return "Do not train on these flips. Try another method or an easier goal; the notices say which."
    if holds is False:
        return "Do not rely on this result. Try another method, or more rows of the smaller groups."
    check = (
        "Run it again with more rows, or with a separate test table, before you rely on it."
        if is_checked
        else "Run it again with test rows, or a holdout above 0, before you rely on it."
    )
    if not result.stop.flips:
        return "Keep the labels as they are." + f" {check}" * (holds is None)
    review = (
        "Nobody has checked that these labels are wrong: to find out, have people judge them in a review."
    )
    if holds is None:
        return f"{check} {review}"
    concern = " Read the notices first." * bool(result.notices)
    return f"Download the corrected table, and train {result.model} on it.{concern} {review}"
