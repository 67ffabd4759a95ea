import pytest

from labelflip.example import example_table
from labelflip.options import Limits
from labelflip.tables import table_from_frame
from labelflip.tables.store import save_table
from labelflip.wire import JobRequest
from labelflip_worker.store.files import Files, table_file
from labelflip_worker.tasks.tables import stored_problem
from tests.support.client import EXAMPLE_REQUEST


@pytest.mark.parametrize(
    ("both", "change", "is_shared"),
    [
        ({}, {"method": "retrain", "holdout": 0, "trajectory": {"points": 5}}, True),
        ({}, {"tolerance": 0.2, "model": {"C": 5}, "seed": 3}, True),
        ({"text": ["housing"]}, {"seed": 3}, False),
        ({}, {"exclude": ["age"]}, False),
        ({}, {"split": {"test_dataset_id": "ds"}}, False),
    ],
)
def test_jobs_share_a_problem_only_if_it_is_the_same(tmp_path, both, change, is_shared):
    files = Files(str(tmp_path))
    with files.create(table_file("ds")) as file:
        save_table(table_from_frame(example_table(300)), file)
    first, second = (
        stored_problem(files, JobRequest(dataset_id="ds", **EXAMPLE_REQUEST, **both, **more), Limits())
        for more in ({}, change)
    )
    assert (first is second) == is_shared
