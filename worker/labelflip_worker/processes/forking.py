"""How child processes are made. This module imports nothing heavy, so that a command can call it first."""

import multiprocessing
import os
import sys
from functools import cache
from multiprocessing import forkserver
from multiprocessing.context import ForkServerContext, SpawnContext


@cache
def process_context() -> ForkServerContext | SpawnContext:
    """On Linux, children are forked from a server that has imported the library but computed nothing.

    A new child then costs milliseconds and shares the libraries' memory. Forking the caller itself would hang
    once Polars or OpenMP had run in it, and on macOS no fork is safe.
    """
    if sys.platform != "linux":
        return multiprocessing.get_context("spawn")
    context = multiprocessing.get_context("forkserver")
    own = [
        f"labelflip_worker.{name}"
        for name in ("processes.runner", "tasks.jobs", "tasks.reviews", "tasks.reports")
    ]
    lazy = ["scipy.optimize", "labelflip.report.svg", "labelflip.tables.formats.delimited"]
    is_on_s3 = os.environ.get("LABELFLIP_STORAGE_URL", "").startswith("s3")
    context.set_forkserver_preload([*own, *lazy, *["s3fs"] * is_on_s3])
    forkserver.ensure_running()
    return context
