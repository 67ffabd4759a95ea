"""The page of several rankings of one table, drawn together."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from labelflip.errors import OptionsError
from labelflip.options import RankOptions
from labelflip.ranking.methods import METHODS
from labelflip.report.answer import job_before_and_after
from labelflip.report.charts import chart_pair, method_lines
from labelflip.report.page import render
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
        answer=_answer(named, words),
        runs=named,
        evidence={name: job_before_and_after(run.result, run.options) for name, run in named.items()},
        differing=[name for name in differing if name != "method"],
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


def _answer(runs: dict[str, Run], words: Words) -> str:
    reached = {name: run.result for name, run in runs.items() if run.result.stop.reached}
    outcome = f"{words.goal} on steering rows"
    if not reached:
        return f"None of the {len(runs)} rankings reaches {outcome} with a useful model."
    best = min(reached.values(), key=lambda result: result.stop.flips)
    fewest = best.stop.flips
    leaders = [name for name, result in reached.items() if result.stop.flips == fewest]
    return (
        f"{len(reached)} of {len(runs)} rankings {'reaches' if len(reached) == 1 else 'reach'} {outcome}. "
        f"The first to get there {'is' if len(leaders) == 1 else 'are'} {' and '.join(leaders)}, "
        f"with {counted(fewest, 'label')} ({percent(fewest / best.ranking.total)})."
    )
