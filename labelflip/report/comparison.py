"""The page of several rankings of one table, drawn together."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from labelflip.errors import OptionsError
from labelflip.fairness.goal import Goal
from labelflip.options import RankOptions
from labelflip.ranking.methods import METHODS
from labelflip.report.answer import job_before_and_after
from labelflip.report.charts import chart_pair, method_lines
from labelflip.report.page import render
from labelflip.report.plain import conclusion_of
from labelflip.report.provenance import Provenance
from labelflip.report.words import Words, counted, percent
from labelflip.results import Result

# Unless these agree, the gaps are of different things, or the band is right for only some of the lines.
_SHARED_OPTIONS = ("label", "group", "metric", "tolerance", "min_ratio")


@dataclass(frozen=True)
class Run:
    result: Result
    options: RankOptions
    provenance: Provenance = field(default_factory=Provenance)


def comparison_report(runs: Sequence[Run]) -> str:
    """One HTML page, with a line for each run."""
    first = runs[0]
    differing = [
        name
        for name in type(first.options).model_fields
        if any(getattr(run.options, name) != getattr(first.options, name) for run in runs)
    ]
    if conflicts := [name for name in _SHARED_OPTIONS if name in differing]:
        raise OptionsError(
            "not_comparable",
            f"These jobs differ in {' and '.join(conflicts)}, so their gaps cannot share a chart. "
            f"Compare jobs with the same {', '.join(_SHARED_OPTIONS)}.",
        )
    words, named = Words(first.options, first.result.groups), _by_name(runs)
    lines = method_lines({name: run.result for name, run in named.items()})
    kinds = {"validation" if run.result.rows.validation else "training" for run in runs}
    chosen_on = f"{' or '.join(sorted(kinds))} rows"
    across = "Training labels flipped"
    charts = {1.0: chart_pair(lines, words, across, end=1, shares=True)}
    # A second pair of charts spreads out the early stops, which the first crowds against its edge.
    if early := [line.mark for line in lines if line.filled and line.mark and line.mark < 0.25]:
        end = 1.5 * max(early)
        charts[end] = chart_pair(lines, words, across, end=end, shares=True)
    return render(
        "comparison.html",
        words,
        first.provenance,
        answer=_answer(named, words, chosen_on),
        chosen_on=chosen_on,
        runs=named,
        evidence={name: job_before_and_after(run.result, run.options) for name, run in named.items()},
        differing=[name for name in differing if name != "method"],
        holds={name: conclusion_of(run.result, run.options).holds for name, run in named.items()},
        lines=lines,
        model=" or ".join(dict.fromkeys(run.result.model for run in runs)),
        charts=charts,
    )


def _by_name(runs: Sequence[Run]) -> dict[str, Run]:
    has_several_models = len({run.result.model for run in runs}) > 1
    methods = [
        METHODS[run.options.method].title + f" for {run.result.model}" * has_several_models for run in runs
    ]
    return {
        name if methods.count(name) == 1 else f"{name} {methods[: position + 1].count(name)}": run
        for position, (name, run) in enumerate(zip(methods, runs, strict=True))
    }


def _answer(runs: dict[str, Run], words: Words, chosen_on: str) -> str:
    reached = {name: run for name, run in runs.items() if run.result.stop.reached}
    if not reached:
        return f"None of the {len(runs)} rankings reaches {words.goal} with a useful model."
    opening = (
        f"{len(reached)} of {len(runs)} rankings {'reaches' if len(reached) == 1 else 'reach'} {words.goal} "
        f"on {chosen_on}."
    )
    last = {name: job_before_and_after(run.result, run.options)[-1] for name, run in reached.items()}
    unseen = {name: rows.after for name, rows in last.items() if rows.held_out}
    holds = {name: conclusion_of(run.result, run.options).holds for name, run in reached.items()}

    def figures(name: str) -> str:
        result = reached[name].result
        flips = f"{counted(result.stop.flips, 'label')} ({percent(result.stop.flips / result.ranking.total)})"
        if name not in unseen:
            return f"{flips}, and was not checked on unseen rows"
        return f"{flips}, and leaves a gap of {words.gap(unseen[name].gap)} points on unseen rows"

    shortest = min(reached, key=lambda name: reached[name].result.stop.flips)
    if not unseen:
        return f"{opening} The fewest flips are those of {shortest}, which changes {figures(shortest)}."
    goal = Goal.of(words.options)
    best = min(
        unseen, key=lambda name: ((True, None, False).index(holds[name]), goal.unfairness(unseen[name]))
    )
    lead = {
        True: f"{best} does best on unseen rows, where it holds.",
        None: f"Too few rows were unseen to confirm any, though {best} does best on them.",
        False: f"None holds on unseen rows, though {best} comes closest.",
    }[holds[best]]
    has_fewer = reached[shortest].result.stop.flips < reached[best].result.stop.flips
    other = f" {shortest} changes only {figures(shortest)}." * has_fewer
    return f"{lead} It changes {figures(best)}.{other} {opening}"
