"""How child processes are made. This module imports nothing heavy, so that a command can call it first."""

import multiprocessing
import os
import sys
from multiprocessing import forkserver
from multiprocessing.context import ForkServerContext, SpawnContext

_preloaded: list[str] = []


def process_context(*, only_jobs: bool = False) -> ForkServerContext | SpawnContext:
    """On Linux, children are forked from a server that has imported the library but computed nothing.

    A new child then costs milliseconds and shares the libraries' memory. Forking the caller itself would hang
    once Polars or OpenMP had run in it, and on macOS no fork is safe. The first call starts the server,
    which is smaller if its children will run `only_jobs`.
    """
    if sys.platform != "linux":
        return multiprocessing.get_context("spawn")
    context = multiprocessing.get_context("forkserver")
    if not _preloaded:
        _preloaded.extend(_modules(only_jobs))
        context.set_forkserver_preload(_preloaded)
        forkserver.ensure_running()
    return context


def _modules(only_jobs: bool) -> list[str]:
    modules = ["labelflip_worker.processes.runner", "labelflip_worker.tasks.jobs", "scipy.optimize"]
    if not only_jobs:
        modules += ["labelflip_worker.tasks.reviews", "labelflip_worker.tasks.reports"]
        modules += ["labelflip.report.svg", "labelflip.tables.formats.delimited"]
    if os.environ.get("LABELFLIP_STORAGE_URL", "").startswith("s3"):
        modules.append("s3fs")
    return modules
