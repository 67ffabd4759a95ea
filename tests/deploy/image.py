"""Carries out the Dockerfile in a folder, with no Docker engine, on this machine's Python."""

import json
import os
import re
import shutil
import sys
from dataclasses import dataclass
from pathlib import Path

from tests.deploy.commands import PIP_SETTINGS, run


@dataclass(frozen=True)
class Image:
    env: dict
    command: list
    user: str


def build_image(context, root):
    def rooted(text):
        return re.sub(r"(?<![\w/])/(?=src\b|opt/)", f"{root}/", text)

    env, user, command = {}, "root", None
    for line in (context / "Dockerfile").read_text().splitlines():
        match rooted(line).split(maxsplit=1):
            case [] | ["#", _] | ["EXPOSE", _]:
                pass
            case ["FROM", base]:
                assert re.match(r"python:3\.\d+\.\d+-", base), "The base image must be pinned."
                shutil.rmtree(root / "src", ignore_errors=True)  # A new stage does not have the source.
            case ["WORKDIR", path]:
                folder = Path(path)
                folder.mkdir()
            case ["COPY", ". ."]:
                copy_context(context, folder)
            case ["COPY", paths] if paths.startswith("--from="):
                _, source, target = paths.split()
                assert source == target, "A virtual environment cannot move."
                assert Path(source).is_dir()
            case ["RUN", script] if script.startswith("useradd "):
                pass  # It would change this machine.
            case ["RUN", script]:
                path = f"{Path(sys.executable).parent}:{os.environ['PATH']}"
                run("sh", "-c", script, cwd=folder, env=PIP_SETTINGS | {"PATH": path})
            case ["ENV", setting]:
                name, value = setting.split("=", 1)
                env[name] = os.path.expandvars(value)
            case ["USER", user]:
                pass
            case ["CMD", words]:
                command = json.loads(words)
            case _:
                raise AssertionError(f"This test cannot carry out: {line}")
    return Image(env, command, user)


def copy_context(context, folder):
    """.dockerignore leaves out everything but the names that it lists."""
    patterns = (context / ".dockerignore").read_text().splitlines()
    assert "*" in patterns
    for name in (pattern[1:] for pattern in patterns if pattern.startswith("!")):
        copy = shutil.copytree if (context / name).is_dir() else shutil.copy
        copy(context / name, folder / name)
