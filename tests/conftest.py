import os
import secrets
from contextlib import ExitStack
from types import SimpleNamespace

import pytest
from sqlalchemy import create_engine, make_url

import labelflip
from tests.support.processes import Api, RedisServer
from tests.support.real_data import real_dataset


@pytest.fixture(scope="session")
def real_data():
    """`real_data("adult")` has a `path` and a `request`, or skips the test."""
    return real_dataset


@pytest.fixture(scope="session")
def api(tmp_path_factory):
    """One service with default settings, for all tests that neither break it nor need it empty."""
    with Api(tmp_path_factory.mktemp("api")) as server:
        yield server


@pytest.fixture(scope="session")
def client(api):
    return api.client


@pytest.fixture(scope="session")
def example_id(client):
    """The example table, uploaded to the shared service. Do not delete it."""
    from labelflip.example import example_table

    return client.upload(example_table())


@pytest.fixture
def running():
    """`running(process)` starts a process, and kills it when the test ends."""
    with ExitStack() as stack:
        yield stack.enter_context


@pytest.fixture
def redis_server(tmp_path, running):
    return running(RedisServer(tmp_path))


@pytest.fixture
def database_url(tmp_path):
    """An empty database: SQLite, or a new one on the PostgreSQL server in LABELFLIP_TEST_DATABASE_URL."""
    if not (server := os.environ.get("LABELFLIP_TEST_DATABASE_URL")):
        yield f"sqlite:///{tmp_path / 'test.db'}"
        return
    name, url = f"test_{secrets.token_hex(8)}", make_url(server)
    engine = create_engine(url.set(drivername="postgresql+psycopg"), isolation_level="AUTOCOMMIT")
    with engine.connect() as connection:
        connection.exec_driver_sql(f"CREATE DATABASE {name}")
        yield url.set(database=name).render_as_string(hide_password=False)
        connection.exec_driver_sql(f"DROP DATABASE {name} WITH (FORCE)")
    engine.dispose()


@pytest.fixture
def storage_url(tmp_path):
    """An empty file store: a folder, or a new prefix under LABELFLIP_TEST_STORAGE_URL."""
    if bucket := os.environ.get("LABELFLIP_TEST_STORAGE_URL"):
        return f"{bucket.rstrip('/')}/{secrets.token_hex(8)}"
    return str(tmp_path / "files")


@pytest.fixture
def store(tmp_path, database_url, storage_url):
    from labelflip_worker.settings import Settings
    from labelflip_worker.store import open_store

    with open_store(
        Settings(data_dir=tmp_path / "data", database_url=database_url, storage_url=storage_url)
    ) as opened:
        yield opened


@pytest.fixture
def served(api):
    with labelflip.Client(api.url) as client:
        yield client


@pytest.fixture(params=["local", "served"])
def either(request):
    """`rank` and `review`, with no server and then through the client."""
    if request.param == "local":
        return SimpleNamespace(rank=labelflip.rank, review=labelflip.Review)
    return request.getfixturevalue("served")


@pytest.fixture(scope="module")
def browser():
    from tests.report.pages import chromium

    with chromium() as opened:
        yield opened
