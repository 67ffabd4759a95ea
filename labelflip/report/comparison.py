"""The page of several rankings of one table, drawn together."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from labelflip.errors import OptionsError
from labelflip.options import RankOptions
from labelflip.ranking.methods import METHODS
from labelflip.report.answer import BeforeAfter, job_before_and_after
from labelflip.report.charts import chart_pair, method_lines
from labelflip.report.page import render
from labelflip.report.plain import conclusion_of
from labelflip.report.provenance import Provenance
from labelflip.report.words import Words, counted, percent
from labelflip.results import Result
from labelflip.wording import points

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
    evidence = {name: job_before_and_after(run.result, run.options) for name, run in named.items()}
    holds = {name: conclusion_of(run.result, run.options).holds for name, run in named.items()}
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
        answer=_answer(named, evidence, holds, words, chosen_on),
        chosen_on=chosen_on,
        runs=named,
        evidence=evidence,
        differing=[name for name in differing if name != "method"],
        holds=holds,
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


def _answer(
    runs: dict[str, Run],
    evidence: dict[str, list[BeforeAfter]],
    holds: dict[str, bool | None],
    words: Words,
    chosen_on: str,
) -> str:
    reached = {name: run for name, run in runs.items() if run.result.stop.reached}
    if not reached:
        return f"None of the {len(runs)} rankings reaches {words.goal} with a useful model."
    opening = (
        f"{len(reached)} of {len(runs)} rankings {'reaches' if len(reached) == 1 else 'reach'} {words.goal} "
        f"on {chosen_on}."
    )
    unseen = {name: rows.after for name in reached for rows in evidence[name] if rows.held_out}
    if not unseen:
        return f"{opening} None was checked on unseen rows, so that does not say which is best."
    if not (confirmed := [name for name in unseen if holds[name]]):
        sizes = sorted(abs(figures.gap or 0.0) for figures in unseen.values())
        least, most = (points(size, signed=False) for size in (sizes[0], sizes[-1]))
        verdict = (
            "Too few rows were unseen to confirm any"
            if any(holds[name] is None for name in reached)
            else "None holds on unseen rows"
        )
        gaps = f"the gap there is {least}" if least == most else f"the gaps there run from {least} to {most}"
        return f"{verdict}: {gaps} points. {opening}"

    def figures(name: str) -> str:
        result, after = reached[name].result, unseen[name]
        return (
            f"{counted(result.stop.flips, 'label')} ({percent(result.stop.flips / result.ranking.total)}), "
            f"and leaves a gap of {words.gap(after.gap)} points at {percent(after.accuracy)} accuracy"
        )

    shortest = min(confirmed, key=lambda name: reached[name].result.stop.flips)
    best = max([shortest, *confirmed], key=lambda name: unseen[name].accuracy)
    lead = f"{best} is the only one that holds on unseen rows."
    if len(confirmed) > 1:
        lead = f"Of the {len(confirmed)} that hold on unseen rows, {best} is the most accurate there."
    other = f" {shortest} changes only {figures(shortest)}." * (shortest != best)
    return f"{lead} It changes {figures(best)}.{other} {opening}"
