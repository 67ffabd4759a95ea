"""The service keeps within its memory and gives disk space back."""

import gzip
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import polars as pl
import psutil

from labelflip.example import example_table
from tests.support.client import EXAMPLE_REQUEST, expect, problem
from tests.support.processes import Api, wait_until


def test_work_that_needs_too_much_memory_is_refused_and_other_work_goes_on(tmp_path, running):
    client = running(Api(tmp_path, max_memory_bytes=600_000_000)).client
    header = ",".join(f"c{column}" for column in range(50)).encode()
    digits = gzip.compress(header + b"\n" + (b"1," * 49 + b"2\n") * 1_000_000, 1)
    assert problem(client.post("/v1/datasets", content=digits), 413)["code"] == "max_memory_bytes"
    long_id = client.upload(b"a,b,y\n" + b"1,x,0\n2,z,1\n2,x,0\n1,z,1\n1,x,1\n2,z,0\n" * 300_000)
    response = client.submit(long_id, label={"column": "y", "favorable": 1}, group={"column": "b"})
    assert problem(response, 413)["code"] == "max_memory_bytes"
    client.run(client.upload(example_table(400)))


def test_many_reads_of_a_large_result_take_the_memory_of_a_few(tmp_path, running):
    api = running(Api(tmp_path))
    frame = example_table(4_000).with_columns(region=pl.Series(np.arange(4_000) % 50).cast(pl.String) + "r")
    request = EXAMPLE_REQUEST | {"group": {"column": "region"}, "method": "entropy", "holdout": 0}
    job = api.client.run(api.client.upload(frame), **request, trajectory={"points": 4_000})
    process, url = psutil.Process(api.pid), f"/v1/jobs/{job['id']}"
    size, before, peak = len(api.client.get(url).content), process.memory_info().rss, 0

    def read_slowly(_):
        with api.client.stream("GET", url) as response:
            time.sleep(1)
            return sum(map(len, response.iter_raw()))

    with ThreadPoolExecutor(60) as threads:
        reads = [threads.submit(read_slowly, number) for number in range(60)]
        while not all(read.done() for read in reads):
            peak = max(peak, process.memory_info().rss)
            time.sleep(0.01)
    assert [read.result() for read in reads] == [size] * 60
    assert size > 3e6
    assert peak - before < 45 * size


def test_expired_batches_do_not_pile_up_and_a_deletion_frees_the_disk(tmp_path, running):
    api = running(Api(tmp_path))

    def megabytes():
        return sum(path.stat().st_size for path in api.data_dir.glob("labelflip.db*")) / 1e6

    request = {"dataset_id": api.client.upload(example_table(20_000)), **EXAMPLE_REQUEST, "aim": "parity"}
    review = f"/v1/reviews/{expect(api.client.post('/v1/reviews', json=request), 201)['id']}"
    for _ in range(6):
        expect(api.client.post(f"{review}/batches", json={"size": 20_000, "lease_seconds": 0.001}), 201)
    assert expect(api.client.get(f"{review}/batches"), 200)["total"] == 3
    assert megabytes() > 5
    expect(api.client.delete(review), 204)
    wait_until(lambda: megabytes() < 0.5, "the space to be given back")
