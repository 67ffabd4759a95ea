"""How long-running work says how far it has come."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from time import perf_counter

# Callbacks that take the share of the work that is done, the second after the stage's name. They may be
# called from any thread, and may raise to abort.
OnFraction = Callable[[float], None]
OnStage = Callable[[str, float], None]


def part_of(advance: OnFraction, start: float, end: float) -> OnFraction:
    """A callback for a step that takes the whole work from the fraction `start` to `end`."""
    return lambda fraction: advance(start + (end - start) * fraction)


class Stages:
    """Times named stages, which may overlap, and adds their progress up to one fraction that never falls."""

    def __init__(self, shares: dict[str, float], progress: OnStage | None) -> None:
        self.seconds: dict[str, float] = {}
        self._shares, self._progress = shares, progress
        self._done = dict.fromkeys(shares, 0.0)

    @contextmanager
    def run(self, stage: str) -> Iterator[OnFraction]:
        """Times the block, and gives it a callback for its own fraction done."""

        def advance(fraction: float) -> None:
            self._done[stage] = max(self._done[stage], fraction)
            if self._progress:
                done = sum(self._done[name] * share for name, share in self._shares.items())
                self._progress(stage, min(1.0, done / sum(self._shares.values())))

        started = perf_counter()
        advance(0)
        yield advance
        advance(1)
        self.seconds[stage] = perf_counter() - started
