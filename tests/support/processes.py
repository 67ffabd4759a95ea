"""Real servers for tests. Each is a process of the test's own, on a free loopback port, stopped by its id."""

import json
import os
import secrets
import shutil
import socket
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import psutil
import pytest
import redis

from tests.support.client import Client

LABELFLIP = str(Path(sys.executable).with_name("labelflip"))


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def wait_until(condition, what="the condition", seconds=90):
    """Returns the first true value of `condition()`. The time limit only keeps a failure finite."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, f"Gave up waiting for {what}."
        time.sleep(0.02)
    return value


def environment(**settings):
    """This environment less its own LABELFLIP_* variables, plus `name=value` as LABELFLIP_NAME."""
    inherited = {name: value for name, value in os.environ.items() if not name.startswith("LABELFLIP_")}
    return inherited | {
        f"LABELFLIP_{name.upper()}": str(value) for name, value in settings.items() if value is not None
    }


def is_alive(process):
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


class Process:
    """A command with its output in a file. Use it in a `with` block. It can be killed and started again."""

    def __init__(self, command, log_path, env=None):
        self.command, self.log_path, self.env = [str(part) for part in command], Path(log_path), env
        self.popen = None

    def __enter__(self):
        return self.start()

    def __exit__(self, *_):
        self.kill()

    def start(self):
        return self.launch().wait_ready()

    def launch(self):
        self.log_path.parent.mkdir(parents=True, exist_ok=True)
        with self.log_path.open("ab") as log:
            self.popen = subprocess.Popen(
                self.command,
                env=self.env,
                cwd=self.log_path.parent,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
            )
        return self

    def wait_ready(self):
        def ready():
            assert self.popen.poll() is None, f"{self.command} ended early:\n{self.log}"
            return self.is_ready()

        try:
            wait_until(ready, f"{self.command} to start")
        except BaseException:
            self.kill()
            raise
        return self

    def is_ready(self):
        return True

    @property
    def pid(self):
        return self.popen.pid

    @property
    def log(self):
        return self.log_path.read_text()

    def descendants(self):
        return psutil.Process(self.pid).children(recursive=True) if self.popen.poll() is None else []

    def terminate(self):
        """Sends SIGTERM, and returns the exit status."""
        self.popen.terminate()
        return self.popen.wait(60)

    def kill(self, descendants=True):
        """Sends SIGKILL."""
        if self.popen is None:
            return
        children = self.descendants() if descendants else []
        self.popen.kill()
        self.popen.wait()
        for child in children:
            with suppress(psutil.NoSuchProcess):
                child.kill()


class RedisServer(Process):
    """It saves nothing unless it is sent SAVE, so by default it comes back empty."""

    def __init__(self, folder):
        if (program := shutil.which("redis-server")) is None:
            pytest.fail("These tests need redis-server on the PATH.")
        self.port = free_port()
        self.url = f"redis://127.0.0.1:{self.port}/0"
        super().__init__(
            [program, "--bind", "127.0.0.1", "--port", self.port, "--save", ""], Path(folder) / "redis.log"
        )

    def connect(self):
        return redis.Redis.from_url(self.url)

    def is_ready(self):
        with suppress(redis.RedisError), self.connect() as connection:
            return connection.ping()


class Labelflip(Process):
    def events(self, name=None):
        """The lines of the log, parsed."""
        lines = [json.loads(line) for line in self.log.splitlines(keepends=True) if line.endswith("}\n")]
        return [line for line in lines if name in (None, line["event"])]

    def has_logged(self, start):
        return any(line["pid"] == self.pid and line["event"].startswith(start) for line in self.events())


class Api(Labelflip):
    """`labelflip serve`, with a `client`. It keeps its log, and by default its data, in `folder`.

    Settings are keywords in lower case. `env` adds other variables, and `program` replaces the command.
    """

    def __init__(self, folder, *, host="127.0.0.1", program=(LABELFLIP,), env=None, **settings):
        self.settings = {"data_dir": Path(folder) / "data"} | settings
        self.data_dir = Path(self.settings["data_dir"])
        self.port = free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        command = [*program, "serve", "--host", host, "--port", self.port]
        super().__init__(
            command, Path(folder) / f"api-{self.port}.log", environment(**self.settings) | (env or {})
        )
        self.client = Client(self.url)

    def __exit__(self, *_):
        self.client.close()
        self.kill()

    def is_ready(self):
        return self.has_logged("Serving on")


class Worker(Labelflip):
    """`labelflip worker`. `Worker(folder, **api.settings)` serves that API."""

    def __init__(self, folder, *, program=(LABELFLIP,), env=None, **settings):
        self.settings = {"data_dir": Path(folder) / "data"} | settings
        name = f"worker-{secrets.token_hex(4)}"
        self.health_file = Path(folder) / f"{name}.health"
        command = [*program, "worker", "--health-file", self.health_file]
        super().__init__(command, Path(folder) / f"{name}.log", environment(**self.settings) | (env or {}))

    def is_ready(self):
        return self.has_logged("worker ready")
