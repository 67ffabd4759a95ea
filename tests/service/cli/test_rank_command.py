import argparse
import hashlib
import json
import os
import pty
import stat
import subprocess
import sys
import termios
from contextlib import suppress

import polars as pl
import pytest

from labelflip import example_table
from labelflip.files import write_files
from labelflip.options import Limits, RankOptions, ReadOptions
from labelflip_service.cli import main, rank_command
from labelflip_service.cli.flags import flags_of, read_flags
from tests.report.pages import Page
from tests.support.processes import LABELFLIP

LABEL = "--label approved --favorable yes"
RANK = f"rank loans.csv {LABEL} --group gender --privileged male"


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    example_table().write_csv("loans.csv")
    return tmp_path


@pytest.fixture
def command(capsys):
    """Runs the words of a line, and any further arguments. Gives the status, the output and the errors."""

    def run(line, *more):
        try:
            status = main([*line.split(), *more])
        except SystemExit as ended:
            status = ended.code
        return status, *capsys.readouterr()

    return run


def options_of(line):
    parser = argparse.ArgumentParser()
    rank_command.add_arguments(parser)
    return read_flags(parser.parse_args(["loans.csv", *line.split()]), RankOptions)


@pytest.mark.parametrize("model", [RankOptions, ReadOptions, Limits])
def test_every_option_in_the_schema_has_a_flag_with_help(model, command):
    schema = model.model_json_schema()

    def leaves(node, path):
        node = schema["$defs"][node["$ref"].rpartition("/")[2]] if "$ref" in node else node
        if "anyOf" in node:
            return {leaf for member in node["anyOf"] for leaf in leaves(member, path)}
        if "properties" in node:
            return {
                leaf for name, child in node["properties"].items() for leaf in leaves(child, (*path, name))
            }
        return set() if node["type"] == "null" else {(path, node["type"] == "array")}

    assert {(flag.path, flag.many) for flag in flags_of(model)} == leaves(schema, ())
    _, help_text, _ = command("rank --help")
    assert all(flag.name in help_text.split() for flag in flags_of(model))
    assert "None" not in help_text


def test_flags_make_the_request_that_json_would():
    line = (
        "--label y --favorable-any a --group age --privileged-gt 45 --protected-le -2.5 --exclude a b "
        "--exclude c --model-c 0.5 --trajectory-flips 0 7 --boosted-trees --method fewest_flips --split part"
    )
    assert options_of(line) == RankOptions(
        label={"column": "y", "favorable": ["a"]},
        group={"column": "age", "privileged": {"gt": 45}, "protected": {"le": -2.5}},
        exclude=["a", "b", "c"],
        model={"C": 0.5},
        trajectory={"flips": [0, 7]},
        boosted_trees=True,
        method="fewest_flips",
        split={"column": "part"},
    )


def test_it_gives_what_the_api_gives(command, client, example_id, folder):
    status, output, errors = command(
        f"{RANK} --id-column applicant_id --json --ranking r.csv --corrected c.csv --report r.html"
    )
    job = client.run(example_id)
    assert (status, errors) == (0, "")
    assert json.loads(output) | {"timings": None} == job["result"] | {"timings": None}
    assert (folder / "r.csv").read_bytes() == client.get(f"/v1/jobs/{job['id']}/ranking?format=csv").content
    assert (folder / "c.csv").read_bytes() == client.get(f"/v1/jobs/{job['id']}/dataset").content
    page = Page((folder / "r.html").read_text(encoding="utf-8"))
    assert page.answer == Page(client.get(f"/v1/jobs/{job['id']}/report").text).answer
    assert hashlib.sha256((folder / "loans.csv").read_bytes()).hexdigest() in page.text


def test_other_tables_and_reading_options(command):
    for name, rows in (("loans.csv", 900), ("v.csv", 400), ("t.csv", 300)):
        table = example_table(rows, seed=rows).with_columns((pl.col("approved") == "yes").cast(int))
        table.write_csv(name, separator=";")
    status, output, _ = command(
        "rank loans.csv --label approved --favorable 1 --group gender --validation v.csv --test t.csv "
        "--separator ; --json --corrected c.parquet --flips 7"
    )
    assert status == 0
    assert json.loads(output)["rows"].items() >= {"train": 900, "validation": 400, "test": 300}.items()
    before = pl.read_csv("loans.csv", separator=";")["approved"]
    assert (pl.read_parquet("c.parquet")["approved"].cast(int) != before).sum() == 7


@pytest.mark.parametrize(
    ("line", "status", "words"),
    [
        ("rank loans.csv", 2, "--label is required"),
        ("rank loans.csv --label approved --group gender", 2, "--favorable is required"),
        (f"rank loans.csv {LABEL}", 2, "--group is required"),
        (f"rank loans.csv {LABEL} --privileged male", 2, "give either --group or --groups"),
        (f"{RANK} --max-accuracy-loss 0.1", 2, "--max-accuracy-loss needs the --method fewest_flips"),
        (f"{RANK} --protected-gt 1 --protected-ge 2", 2, "--protected-gt, --protected-ge: give gt or ge"),
        (f"rank absent.csv {LABEL} --group gender", 2, "no such file"),
        (f"rank . {LABEL} --group gender", 2, "not a regular file"),
        (f"{RANK} --group housing", 2, "--group is given more than once"),
        (f"{RANK} --tolerance 5", 2, "--tolerance: Input should be less than 1"),
        (f"{RANK} --tolerance nan", 2, "--tolerance"),
        (f"{RANK} --method best", 2, "invalid choice"),
        (f"{RANK} --unheard-of", 2, "unrecognized"),
        (f"{RANK} --privileged-gt 4", 2, "not both"),
        (
            f"rank loans.csv {LABEL} --group age --privileged-gt old",
            2,
            "--privileged-gt: Input should be a valid number",
        ),
        (f"{RANK} --flips 3", 2, "needs --corrected"),
        (f"{RANK} --ranking r.xlsx", 2, ".csv or .parquet"),
        (f"{RANK} --report absent/r.html", 2, "folder does not exist"),
        (f"{RANK} --ranking r.csv --corrected ./r.csv", 2, "two outputs"),
        (f"{RANK} --exclude incme", 1, 'Did you mean "income"'),
        (f"rank loans.csv {LABEL} --group age", 1, "--privileged-gt N"),
        (f"{RANK} --max-rows 10", 1, "more than 10 rows"),
        (f"{RANK} --corrected c.csv --flips 2001", 1, "at most 2000"),
    ],
)
def test_an_error_is_one_line(command, folder, line, status, words):
    actual, _, errors = command(line)
    assert (actual, errors.count("\n")) == (status, 1)
    assert words in errors
    assert [path.name for path in folder.iterdir()] == ["loans.csv"]


@pytest.mark.parametrize("flag", ["--ranking", "--corrected", "--report"])
@pytest.mark.parametrize("name", ["loans.csv", "soft.csv", "hard.csv"])
def test_the_input_is_never_overwritten(command, folder, flag, name):
    original = (folder / "loans.csv").read_bytes()
    (folder / "soft.csv").symlink_to("loans.csv")
    (folder / "hard.csv").hardlink_to("loans.csv")
    status, _, errors = command(f"{RANK} {flag} {name}")
    assert status == 2
    assert "one of the input files" in errors
    assert (folder / "loans.csv").read_bytes() == original


def test_a_stop_that_is_not_reached_gives_no_corrected_table(command, folder):
    (folder / "c.csv").write_text("earlier")
    status, output, errors = command(f"{RANK} --tolerance 0 --corrected c.csv --ranking r.csv")
    assert status == 1
    assert "not reached" in output
    assert "Choose a count with --flips" in errors
    assert (folder / "c.csv").read_text() == "earlier"
    assert len(pl.read_csv("r.csv")) == 2000


def test_a_failed_write_replaces_nothing_and_a_good_one_keeps_the_mode(folder):
    def break_off(file):
        file.write(b"half")
        raise OSError("No space left on device")

    first, second = folder / "first", folder / "second"
    for path in (first, second):
        path.write_text("earlier")
        path.chmod(0o600)
    with pytest.raises(OSError, match="No space"):
        write_files({first: lambda file: file.write(b"new"), second: break_off})
    assert (first.read_text(), second.read_text()) == ("earlier", "earlier")
    assert len(list(folder.iterdir())) == 3
    write_files({first: lambda file: file.write(b"new")})
    assert (first.read_text(), stat.S_IMODE(first.stat().st_mode)) == ("new", 0o600)


@pytest.mark.parametrize("flags", ["--privileged male", "--privileged male --json", "--privileged nobody"])
def test_cells_cannot_send_escapes_to_the_terminal(command, flags):
    example_table().with_columns(pl.col("gender").replace("female", "f\x1b[2J\x9b31m\u202ex")).write_csv(
        "loans.csv"
    )
    _, output, errors = command(f"rank loans.csv {LABEL} --group gender {flags}")
    assert "\\u001b[2J" in output + errors
    assert not set(output + errors) & set("\x1b\x9b\u202e")


def test_help_imports_nothing_heavy():
    done = subprocess.run(
        [sys.executable, "-X", "importtime", LABELFLIP, "rank", "--help"],
        capture_output=True,
        text=True,
        check=True,
    )
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "labelflip.options" in imported
    assert not imported & {"numpy", "polars", "matplotlib", "jinja2", "fastapi", "sqlalchemy"}


def test_a_terminal_gets_a_progress_bar_and_any_encoding_the_summary():
    ours, theirs = pty.openpty()
    termios.tcsetwinsize(theirs, (24, 80))
    environment = os.environ | {"PYTHONIOENCODING": "ascii"}
    with subprocess.Popen(
        [LABELFLIP, *RANK.split()], stdout=subprocess.PIPE, stderr=theirs, env=environment
    ) as process:
        os.close(theirs)
        shown = b""
        with suppress(OSError), os.fdopen(ours, "rb", 0) as terminal:  # Linux ends it with an error.
            while chunk := terminal.read(4096):
                shown += chunk
        assert process.stdout.read().startswith(b"Flipping ")
    assert process.returncode == 0
    assert b"0%" in shown


def test_example_writes_the_table_once(command, folder):
    status, output, _ = command("example new.csv")
    assert status == 0
    assert pl.read_csv("new.csv").equals(example_table())
    assert command(output.splitlines()[-1].removeprefix("  labelflip"))[0] == 0
    (folder / "new.csv").write_text("mine")
    assert command("example new.csv")[0] == 2
    assert (folder / "new.csv").read_text() == "mine"
