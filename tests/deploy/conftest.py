import pytest

from tests.deploy.commands import ROOT, run
from tests.deploy.image import build_image


@pytest.fixture(scope="session")
def repository(tmp_path_factory):
    """A new Git repository of the project as it stands, committed or not, less what Git ignores."""
    folder = tmp_path_factory.mktemp("repository")
    git = ["git", f"--git-dir={folder / '.git'}", f"--work-tree={ROOT}"]
    author = ["-c", "user.name=test", "-c", "user.email=test@example.invalid", "-c", "commit.gpgsign=false"]
    run("git", "init", folder)
    run(*git, "add", "--all", cwd=ROOT)
    run(*git, *author, "commit", "--no-verify", "--message", "Snapshot", cwd=ROOT)
    run("git", "checkout", "HEAD", "--", ".", cwd=folder)
    return folder


@pytest.fixture(scope="session")
def image(repository, tmp_path_factory):
    return build_image(repository, tmp_path_factory.mktemp("image"))
