"""What importing and reading leave behind, each seen in a new process."""

import subprocess
import sys

import polars as pl

import labelflip


def run(code, *arguments):
    done = subprocess.run([sys.executable, "-c", code, *map(str, arguments)], capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")
    return done.stdout.strip()


def test_the_client_loads_no_server_and_draws_nothing():
    heavy = {
        "fastapi",
        "starlette",
        "sqlalchemy",
        "redis",
        "labelflip_worker",
        "matplotlib",
        "sklearn",
        "pandas",
    }
    assert run(f"import sys; from labelflip import *; print({heavy} & set(sys.modules))") == "set()"


def test_the_contracts_load_no_arrays():
    code = "import sys, labelflip.wire; print({'numpy', 'polars', 'pyarrow'} & set(sys.modules))"
    assert run(code) == "set()"


def test_importing_and_reading_change_no_shared_setting(tmp_path):
    table = labelflip.example_table(100).with_columns(empty=pl.lit(None, pl.String))
    table.write_excel(tmp_path / "empty_column.xlsx", position="C3")
    table.with_columns(long=pl.lit("line\n" * 40_000))[:3].write_csv(tmp_path / "long_cells.csv")
    code = """
import csv, logging, sys, tracemalloc
from pathlib import Path
import numpy, polars, scipy.optimize
tracemalloc.start()
from labelflip import *
assert tracemalloc.get_traced_memory()[1] - tracemalloc.get_traced_memory()[0] < 10_000_000
tracemalloc.stop()
from labelflip.tables.read import read_table
print(*(read_table(Path(name)).rows for name in sys.argv[1:]), csv.field_size_limit())
print(logging.getLogger("fastexcel.types.dtype").level)
"""
    assert run(code, tmp_path / "empty_column.xlsx", tmp_path / "long_cells.csv") == "100 3 131072\n0"


def test_the_first_boosted_trees_of_a_process_keep_to_one_openmp_thread():
    code = """
import labelflip, threadpoolctl
limit, limited = threadpoolctl.ThreadpoolController.limit, set()
def watched(self, **arguments):
    limited.update(library["user_api"] for library in self.info())
    return limit(self, **arguments)
threadpoolctl.ThreadpoolController.limit = watched
labelflip.Review(
    labelflip.example_table(300),
    label={"column": "approved", "favorable": "yes"},
    group={"column": "gender", "privileged": ["male"]},
    id_column="applicant_id",
    model={"kind": "boosted_trees", "params": {"n_estimators": 5}},
).next_batch(1)
print("openmp" in limited)
"""
    assert run(code) == "True"
