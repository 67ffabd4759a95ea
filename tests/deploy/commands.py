import shutil
import subprocess
from pathlib import Path

import pytest

from tests.support.processes import environment

ROOT = Path(__file__).parents[2]
# Compiling every module of every dependency would double the time of an install.
PIP_SETTINGS = {"PIP_COMPILE": "0"}


def program(name):
    return shutil.which(name) or pytest.skip(f"{name} is not on the PATH. scripts/test installs it.")


def run(*command, cwd=None, env=None):
    """The output of a command that must succeed."""
    done = subprocess.run(
        [str(part) for part in command],
        cwd=cwd,
        env=environment() | (env or {}),
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        timeout=1800,
    )
    assert done.returncode == 0, f"{command}:\n{done.stdout[-6000:]}\n{done.stderr[-6000:]}"
    return done.stdout
