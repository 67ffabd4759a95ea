"""Each way of installing, outside the checkout and without the development packages."""

import shutil
import sys
import zipfile

import pytest

from labelflip.example import example_table
from tests.deploy.commands import PIP_SETTINGS, run
from tests.support.client import expect
from tests.support.processes import Api, free_port

SOURCE_ROOTS = {"labelflip": ".", "labelflip_worker": "worker", "labelflip_service": "service"}


@pytest.fixture(scope="module")
def checkout(repository, tmp_path_factory):
    folder = tmp_path_factory.mktemp("install") / "my projects" / "labelflip"
    run("git", "clone", repository, folder)
    return folder


@pytest.fixture(scope="module")
def venv(checkout):
    """What scripts/setup makes. The later tests replace labelflip in it, and keep its dependencies."""
    run(checkout / "scripts/setup", env=PIP_SETTINGS | {"PYTHON": sys.executable})
    return checkout / ".venv"


@pytest.fixture(scope="module")
def wheel(repository, tmp_path_factory):
    folder = tmp_path_factory.mktemp("wheel")
    run(sys.executable, "-m", "pip", "wheel", "--no-deps", repository, cwd=folder)
    (path,) = folder.glob("*.whl")
    return path


def assert_serves(api):
    with api:
        job = expect(api.client.submit(api.client.upload(example_table()), method="retrain"), 202)
        assert api.client.wait(job["id"])["result"]["stop"]["reached"]
        assert api.client.get(f"/v1/jobs/{job['id']}/report").status_code == 200
        assert api.terminate() == 0


def test_one_command_serves_and_needs_no_registry_the_second_time(checkout, venv, tmp_path):
    api = Api(tmp_path, env={"PIP_NO_INDEX": "1"})
    api.command = [str(checkout / "scripts/serve"), "--port", str(api.port)]
    assert_serves(api)


def test_setup_names_the_python_that_it_needs(repository, tmp_path):
    shutil.copytree(repository, tmp_path, dirs_exist_ok=True)
    with pytest.raises(AssertionError, match=r"needs Python 3\.15"):
        run(tmp_path / "scripts/serve", "--port", free_port(), env={"PYTHON": "false"})


def test_the_wheel_holds_every_file_of_the_source_and_nothing_else(repository, wheel):
    source = {
        path.relative_to(repository / root).as_posix()
        for package, root in SOURCE_ROOTS.items()
        for path in (repository / root / package).rglob("*")
        if path.is_file()
    }
    with zipfile.ZipFile(wheel) as archive:
        assert {name for name in archive.namelist() if ".dist-info/" not in name} == source


@pytest.mark.parametrize("origin", ["wheel", "git"])
def test_an_installed_copy_serves_and_finishes_a_queued_job(repository, wheel, venv, tmp_path, origin):
    python = venv / "bin/python"
    run(python, "-m", "pip", "uninstall", "--yes", "labelflip")
    run(python, "-m", "pip", "install", wheel if origin == "wheel" else f"git+{repository.as_uri()}")
    location = run(python, "-c", "import labelflip_service; print(labelflip_service.__file__)", cwd=tmp_path)
    assert "site-packages" in location
    assert_serves(Api(tmp_path, program=[venv / "bin/labelflip"]))
