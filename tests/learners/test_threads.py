"""Tasks that share the cores."""

from threading import Barrier, Event, get_ident
from time import monotonic, sleep

import numpy as np
import polars as pl
import pytest

from labelflip import rank, threads
from labelflip.threads import in_parallel

WAIT = 30  # A barrier that is never filled fails the test instead of hanging it.


@pytest.fixture
def three_cores(monkeypatch):
    monkeypatch.setattr(threads, "thread_count", lambda: 3)


def wait_until(is_so):
    deadline = monotonic() + WAIT
    while not is_so():
        assert monotonic() < deadline
        sleep(0.001)


def meet(count):
    """Ends only if this many tasks run at once."""
    barrier = Barrier(count, timeout=WAIT)
    return in_parallel(lambda _: (barrier.wait(), get_ident())[1], range(count), worthwhile=True)


def test_answers_keep_their_order_in_nested_calls(three_cores):
    def row(first):
        return in_parallel(lambda second: (first, second), range(30), worthwhile=True)

    assert in_parallel(row, range(20), worthwhile=True) == [[(a, b) for b in range(30)] for a in range(20)]


def test_a_nested_call_takes_only_the_idle_cores(three_cores):
    barrier = Barrier(3, timeout=WAIT)

    def outer(_):
        barrier.wait()
        inner = set(in_parallel(lambda _: get_ident(), range(50), worthwhile=True))
        barrier.wait()
        return inner == {get_ident()}

    assert in_parallel(outer, range(3), worthwhile=True) == [True] * 3


def test_a_caller_that_only_waits_lends_its_core(three_cores):
    started = Event()

    def outer(number):
        if number == 0:
            return started.wait(WAIT)
        started.set()
        wait_until(lambda: threads._busy_cores() == 1)
        return len(set(meet(3)))

    assert in_parallel(outer, range(2), worthwhile=True) == [True, 3]


@pytest.mark.parametrize("failing", range(3))
def test_an_error_on_any_thread_reaches_the_caller_and_frees_the_cores(three_cores, failing):
    barrier = Barrier(3, timeout=WAIT)

    def task(number):
        barrier.wait()
        if number == failing:
            raise KeyError(number)

    with pytest.raises(KeyError, match=str(failing)):
        in_parallel(task, range(3), worthwhile=True)
    assert len(set(meet(3))) == 3


def test_no_item_is_begun_after_an_error(three_cores):
    barrier, begun = Barrier(3, timeout=WAIT), []

    def task(number):
        begun.append(number)
        barrier.wait()
        if number == 0:
            raise KeyError(number)
        wait_until(lambda: threads._busy_cores() < 3)

    with pytest.raises(KeyError):
        in_parallel(task, range(9), worthwhile=True)
    assert sorted(begun) == [0, 1, 2]


def test_rounding_does_not_depend_on_the_cores(monkeypatch):
    random = np.random.default_rng(0)
    vectors, group = random.normal(size=(9_000, 220)), random.integers(2, size=9_000)
    label = vectors[:, 0] + group + random.logistic(size=9_000) > 0.5
    table = pl.DataFrame(
        {"vector": vectors, "kind": (vectors[:, 1] * 9).astype(int), "group": group, "y": label}
    )

    libraries, _ = threads._blas()

    def result(cores):
        monkeypatch.setattr(threads, "_blas", lambda: (libraries, cores))
        options = {"label": {"column": "y", "favorable": True}, "group": {"column": "group"}}
        return rank(table, **options, categorical=["kind"], holdout=0).result.model_dump(exclude={"timings"})

    assert result(1) == result(4)
