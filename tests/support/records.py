"""Records for tests of the store, made without a table or a ranking behind them."""

from labelflip.errors import NotFoundError
from labelflip.wire import JobRequest, PageQuery
from labelflip_worker.store import datasets, jobs
from labelflip_worker.store.files import table_file
from labelflip_worker.store.owned import list_owned
from tests.support.client import EXAMPLE_REQUEST

TENANT = "ours"


def write_file(store, name, content=b"content"):
    with store.files.create(name) as file:
        file.write(content)


def has_file(store, name):
    try:
        with store.files.open(name):
            return True
    except NotFoundError:
        return False


def add_dataset(store, tenant=TENANT, key=None):
    with datasets.reserve_dataset(store) as dataset_id:
        write_file(store, table_file(dataset_id))
        dataset = datasets.NewDataset(dataset_id, "name", 1, 1, "hash", "{}", "[]")
        datasets.add_dataset(store, tenant, dataset, key)
    return dataset_id


def add_job(store, dataset_id=None, tenant=TENANT, is_small=False, **fields):
    request = JobRequest(dataset_id=dataset_id or add_dataset(store, tenant), **EXAMPLE_REQUEST, **fields)
    return jobs.add_job(store, tenant, request, None, is_small=is_small)


def job_record(store, job_id):
    return jobs.get_job(store, TENANT, job_id)


def backdate(store, column, seconds):
    """Moves a time into the past, in every row."""
    with store.database.write() as connection:
        connection.execute(column.table.update().values({column: column - seconds}))


def listed(store, table):
    return list_owned(store, table, TENANT, table.select(), PageQuery())
