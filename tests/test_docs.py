"""Runs the examples in the README and docs/, and follows their links. docs/development.md has the rules."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
from markdown_it import MarkdownIt

from tests.support.processes import LABELFLIP, Api, environment

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").glob("*.md"))]
SHELLS = ("sh", "bash", "shell", "console")
SHELL_START = """
set -e -o pipefail
trap 'echo "failed: $BASH_COMMAND" >&2' ERR
curl() { command curl --fail-with-body --no-progress-meter "$@"; }
"""


def tokens(page):
    return MarkdownIt().enable("table").parse(page.read_text())


def examples(page):
    """The language and text of each block that is to be run."""
    parts = tokens(page)
    return [
        (block.info, block.content)
        for before, block in zip([None, *parts], parts, strict=False)
        if block.type == "fence"
        and block.info in (*SHELLS, "python")
        and not (before and before.content.startswith("<!-- not run: "))
    ]


def console_steps(text):
    """Each command of a console block, with the output shown below it."""
    for step in re.split(r"^\$ ", text, flags=re.MULTILINE)[1:]:
        lines = step.splitlines(keepends=True)
        end = next(end for end in range(1, len(lines) + 1) if is_whole_command("".join(lines[:end])))
        yield "".join(lines[:end]), "".join(lines[end:])


def is_whole_command(text):
    syntax = subprocess.run(["bash", "-n"], input=text, text=True, capture_output=True)
    return not text.endswith("\\\n") and syntax.returncode == 0 and not syntax.stderr


def shows(shown, output):
    def plain(text):
        return re.sub(r"\s", "", re.sub(r"\b([a-z]+)_[0-9a-f]{24}\b", r"\1_id", text))

    return re.fullmatch(".*".join(map(re.escape, plain(shown).split("..."))), plain(output)) is not None


def pointed_at(api, text):
    text = re.sub(r"(localhost|127\.0\.0\.1):8000\b", f"127.0.0.1:{api.port}", text)
    hosts = set(re.findall(r"(?<=://)[\w.:-]+|(?:localhost|127\.0\.0\.1):\d+", text))
    assert hosts <= {f"127.0.0.1:{api.port}"}, "An example that is run may call only localhost:8000."
    return text


def run_script(program, script, folder):
    env = environment() | {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}", "no_proxy": "*"}
    done = subprocess.run(
        [program, "-c", script],
        cwd=folder,
        env=env,
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        timeout=600,
    )
    assert done.returncode == 0, f"{done.stdout[-3000:]}\n{done.stderr[-3000:]}"


@pytest.fixture(scope="module")
def docs_api(tmp_path_factory):
    with Api(tmp_path_factory.mktemp("docs")) as api:
        yield api


@pytest.fixture(scope="module")
def loans(tmp_path_factory):
    path = tmp_path_factory.mktemp("example") / "loans.csv"
    subprocess.run([LABELFLIP, "example", path], check=True, capture_output=True)
    return path.read_bytes()


@pytest.mark.parametrize("page", [page for page in PAGES if examples(page)], ids=lambda page: page.name)
def test_the_examples_run_and_print_what_is_shown(page, docs_api, loans, tmp_path):
    blocks = [(language, pointed_at(docs_api, text)) for language, text in examples(page)]
    (tmp_path / ".venv").symlink_to(sys.prefix)
    if not any("labelflip example loans.csv" in text for _, text in blocks):
        (tmp_path / "loans.csv").write_bytes(loans)

    script, checks = SHELL_START, []
    for language, text in blocks:
        if language in SHELLS:
            for command, shown in console_steps(text) if language == "console" else [(text, "")]:
                if shown.strip():
                    # The output decides, so that a page can show an error.
                    output = tmp_path / f".output-{len(checks)}"
                    checks.append((command, shown, output))
                    script += f"{{ {command}}} >'{output}' 2>&1 || true\n"
                else:
                    script += command
    run_script("bash", script, tmp_path)
    for command, shown, output in checks:
        assert shows(shown, output.read_text()), f"$ {command}{output.read_text()}"
    run_script(sys.executable, "\n".join(text for language, text in blocks if language == "python"), tmp_path)


def test_other_output_than_the_one_shown_is_noticed():
    shown = '{"id": "job_0b7e4c5d91a2f3686d0e1c27",\n "flips": 12, ...}'
    assert shows(shown, '{"id":"job_6f1c0a9b52e84d3fa7c41b08","flips":12,"gap":0}')
    assert not shows(shown, '{"id":"job_6f1c0a9b52e84d3fa7c41b08","flips":120,"gap":0}')


def anchors(page):
    parts = tokens(page)
    headings = [parts[place + 1].content for place, part in enumerate(parts) if part.type == "heading_open"]
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def links(page):
    inline = [child for part in tokens(page) for child in part.children or []]
    targets = [child.attrGet("href") or child.attrGet("src") for child in inline]
    return [target for target in targets if target and "://" not in target]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    def leads_somewhere(link):
        name, _, anchor = link.partition("#")
        target = page.parent / name if name else page
        return target.exists() and (not anchor or anchor in anchors(target))

    assert [link for link in links(page) if not leads_somewhere(link)] == []


def test_the_readme_links_to_every_page():
    linked = {ROOT / link.partition("#")[0] for link in links(ROOT / "README.md")}
    assert set(PAGES[1:]) <= linked
