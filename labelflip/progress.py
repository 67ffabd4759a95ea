"""How long-running work reports on itself."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from time import perf_counter

# Both take the share of the work that is done. They may be called from any thread, and may raise to abort.
Report = Callable[[float], None]
Progress = Callable[[str, float], None]


def unreported(fraction: float) -> None:
    """For work that nobody watches."""


def part_of(report: Report, start: float, end: float) -> Report:
    return lambda fraction: report(start + (end - start) * fraction)


class Stages:
    """Times named stages, which may overlap, and adds their progress up to one fraction that never falls."""

    def __init__(self, shares: dict[str, float], progress: Progress | None) -> None:
        self.seconds: dict[str, float] = {}
        self._shares = shares
        self._done = dict.fromkeys(shares, 0.0)
        self._progress = progress

    @contextmanager
    def run(self, stage: str) -> Iterator[Report]:
        def report(fraction: float) -> None:
            self._done[stage] = max(self._done[stage], fraction)
            if self._progress:
                done = sum(self._done[name] * share for name, share in self._shares.items())
                self._progress(stage, min(1.0, done / sum(self._shares.values())))

        started = perf_counter()
        report(0)
        yield report
        report(1)
        self.seconds[stage] = perf_counter() - started
