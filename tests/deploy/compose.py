"""Runs a compose project's commands, environments and health checks as processes on loopback.

Only addresses and folders are changed. The programs are this machine's, not the images'.
"""

import json
import os
import re
import shutil
import signal
import subprocess
import tempfile
import time
from collections import defaultdict
from contextlib import ExitStack, contextmanager
from graphlib import TopologicalSorter
from pathlib import Path

from tests.deploy.commands import program, run
from tests.support.processes import Labelflip, environment, free_port

PORTS = {"api": 8000, "redis": 6379, "postgres": 5432, "s3": 8333, "seaweedfs": 8334}
# It is 127.0.0.1, spelled so that labelflip does not know it, and so behaves as it does on 0.0.0.0.
DISGUISED_LOOPBACK = "127.1"
# Keeps an S3 client away from the developer's own account and from the cloud's metadata service.
AWS_ISOLATION = {
    "AWS_EC2_METADATA_DISABLED": "true",
    "AWS_CONFIG_FILE": os.devnull,
    "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
    "NO_PROXY": "*",
}


def compose_services(repository, folder, files, **dotenv):
    """The services as Compose itself reads them, with these lines in .env."""
    for name in files:
        shutil.copy(repository / name, folder)
    (folder / ".env").write_text("".join(f"{name}={value}\n" for name, value in dotenv.items()))
    options = [f"--file={name}" for name in files]
    unset = [
        word
        for name in os.environ
        if name.startswith(("POSTGRES_", "AWS_", "LABELFLIP_"))
        for word in ("-u", name)
    ]
    config = run("env", *unset, program("docker-compose"), *options, "config", "--format=json", cwd=folder)
    return json.loads(config)["services"]


class Container(Labelflip):
    def __init__(self, command, folder, settings, check, port):
        inherited = {name: value for name, value in environment().items() if not name.startswith("AWS_")}
        super().__init__(command, folder / "log", inherited | AWS_ISOLATION | settings)
        self.settings, self.check, self.port = settings, check, port
        self.url = f"http://127.0.0.1:{port}"

    def is_healthy(self):
        return subprocess.run(self.check, env=self.env, capture_output=True, timeout=60).returncode == 0

    def is_ready(self):
        time.sleep(0.2)
        return self.is_healthy()


@contextmanager
def compose_up(services, image, folder, **scale):
    """Gives each service's containers, once all are healthy."""
    containers = defaultdict(list)
    order = TopologicalSorter({name: service.get("depends_on", {}) for name, service in services.items()})
    order.prepare()
    with ExitStack() as stack:
        while names := order.get_ready():
            starting = []
            for name in names:
                service = services[name]
                for number in range(scale.get(name, service.get("deploy", {}).get("replicas", 1))):
                    container = create(name, service, image, folder / f"{name}-{number}", containers)
                    if name == "postgres":
                        stack.enter_context(postgres_cluster(container))
                    stack.callback(container.kill)
                    starting.append(container.launch())
                    containers[name].append(container)
            for container in starting:
                if container.check:
                    container.wait_ready()
                elif container not in containers["s3"]:
                    assert container.popen.wait(120) == 0, container.log
            order.done(*names)
        yield containers


def create(name, service, image, folder, containers):
    port = containers["s3"][0].store_port if name == "seaweedfs" else free_port()
    store_port = free_port()
    changes = {"/data": folder / "data", "/tmp": folder / "tmp"}
    changes |= {volume["target"]: folder.with_name(volume["source"]) for volume in service.get("volumes", [])}
    for path in changes.values():
        path.mkdir(parents=True, exist_ok=True)
    for other in {other for other in PORTS if containers[other]} - {name}:
        changes[f"{other}:{PORTS[other]}"] = f"127.0.0.1:{containers[other][0].port}"
    changes["0.0.0.0"] = DISGUISED_LOOPBACK if name == "api" else "127.0.0.1"
    changes["redis-cli"] = f"redis-cli -p {port}"
    if name in PORTS:
        changes[str(PORTS[name])] = port
    if name == "s3":
        changes[str(PORTS["seaweedfs"])] = store_port
    pattern = re.compile(rf"(?<![\w.])({'|'.join(map(re.escape, changes))})\b")

    def changed(text):
        return pattern.sub(lambda match: str(changes[match[0]]), text)

    built = "build" in service
    settings = (image.env if built else {}) | service.get("environment", {})
    settings = {key: value if key == "PATH" else changed(value) for key, value in settings.items()}
    for key, value in settings.items():
        assert "://" not in value or re.search(r"^s3://|[/@]127\.0\.0\.1:", value), f"{key} is not loopback."
    command = [changed(word) for word in service["command"] or (image.command if built else [])]
    if name == "redis":
        command += ["--bind", "127.0.0.1", "--port", port]
    elif name == "s3":
        command = [program("socat"), *command]
    elif name == "seaweedfs":
        command = [program("weed"), *command, *private_seaweed_ports()]
    check = None
    if "healthcheck" in service:
        kind, *words = map(changed, service["healthcheck"]["test"])
        check = words if kind == "CMD" else ["sh", "-c", *words]
    container = Container(command, folder, settings, check, port)
    container.store_port = store_port
    return container


def private_seaweed_ports():
    names = [f"{part}.port{kind}" for part in ("master", "volume", "filer") for kind in ("", ".grpc")]
    return [f"-{name}={free_port()}" for name in [*names, "s3.port.grpc"]]


@contextmanager
def postgres_cluster(container):
    """Does what the image's entry point does, and gives the container its command."""
    programs = Path(program("initdb")).resolve().parent
    user, password = container.settings["POSTGRES_USER"], container.settings["POSTGRES_PASSWORD"]
    # PostgreSQL refuses to run as root, and no other user may enter root's pytest folder.
    with tempfile.TemporaryDirectory() as name:
        folder, as_user = Path(name), []
        if os.geteuid() == 0:
            shutil.chown(folder, "nobody")
            as_user = ["setpriv", "--reuid=nobody", f"--regid={folder.stat().st_gid}", "--clear-groups"]
        (folder / "password").write_text(password)
        data = ["-D", folder / "data"]
        options = ["--no-sync", "--encoding=UTF8", "--auth=scram-sha-256", "--pwfile=password"]
        run(*as_user, programs / "initdb", *data, *options, f"--username={user}", cwd=folder)
        subprocess.run(
            [*as_user, programs / "postgres", "--single", *data, "postgres"],
            input=f"CREATE DATABASE {user}\n".encode(),
            cwd=folder,
            capture_output=True,
            check=True,
        )
        listen = ["-h", "127.0.0.1", "-p", container.port, "-k", ""]
        container.command = [str(word) for word in (*as_user, programs / "postgres", *data, *listen)]
        container.kill = lambda: stop_postgres(container)
        yield


def stop_postgres(container):
    """SIGKILL would leave its shared memory behind."""
    if container.popen:
        container.popen.send_signal(signal.SIGQUIT)
        container.popen.wait(60)
