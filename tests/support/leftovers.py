"""What a service has on its disk, and uploads that never finish."""

import socket


def stored_files(api):
    return sorted(path.name for path in (api.data_dir / "files").iterdir())


def scratch_files(api):
    return [path for path in (api.data_dir / "scratch").rglob("*") if path.is_file()]


def files_holding(api, text):
    """The log is searched too."""
    paths = [api.log_path, *api.data_dir.rglob("*")]
    return [path for path in paths if path.is_file() and text.encode() in path.read_bytes()]


def begin_upload(api, declared_bytes, first_bytes, key=""):
    """A connection on which the start of an upload has been sent."""
    connection = socket.create_connection(("127.0.0.1", api.port), timeout=60)
    head = f"POST /v1/datasets HTTP/1.1\r\nHost: localhost\r\nContent-Length: {declared_bytes}\r\n"
    head += f"Authorization: Bearer {key}\r\n\r\n"
    connection.sendall(head.encode() + first_bytes)
    return connection
