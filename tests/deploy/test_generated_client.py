"""A client that openapi-python-client makes from the schema, against a real server."""

import importlib
import io
import sys

import polars as pl

from labelflip import example_table
from tests.deploy.commands import run
from tests.support.client import EXAMPLE_REQUEST, expect


def test_it_uploads_a_file_with_no_name_and_fetches_the_ranking_as_csv(api, tmp_path, monkeypatch):
    (tmp_path / "schema.json").write_bytes(api.client.get("/openapi.json").content)
    (tmp_path / "settings.yml").write_text("post_hooks: []")
    options = ["--path=schema.json", "--config=settings.yml", "--meta=none", "--output-path=generated"]
    run(sys.executable, "-m", "openapi_python_client", "generate", *options, cwd=tmp_path)
    monkeypatch.syspath_prepend(tmp_path)

    def module(name):
        return importlib.import_module(f"generated.{name}")

    models, table = module("models"), example_table(400)
    table.write_parquet(content := io.BytesIO())
    with module("client").AuthenticatedClient(api.url, "any", httpx_args={"trust_env": False}) as client:
        for wrap in (lambda file: models.CreateDatasetFilesBody(file=file), lambda file: file):
            body = wrap(module("types").File(io.BytesIO(content.getvalue())))
            dataset = module("api.datasets.create_dataset").sync(client=client, body=body)
            assert dataset.rows == 400
        request = models.JobRequest.from_dict({"dataset_id": dataset.id, **EXAMPLE_REQUEST})
        job = module("api.jobs.create_job").sync(client=client, body=request)
        text = module("api.jobs.get_ranking_csv").sync(job.id, client=client)
        page = module("api.jobs.get_ranking").sync(job.id, client=client)
    assert pl.read_csv(text.encode())["index"].to_list() == [row.index for row in page.items]
    assert (
        api.client.get(job.links.ranking_csv).text
        == api.client.get(f"{job.links.ranking}?format=csv").text
        == text
    )


def test_each_errors_example_has_its_own_status(client):
    operations = [
        each for path in expect(client.get("/openapi.json"), 200)["paths"].values() for each in path.values()
    ]
    errors = [
        pair for operation in operations for pair in operation["responses"].items() if int(pair[0]) >= 400
    ]
    assert len(errors) > 100
    assert all(
        each["content"]["application/problem+json"]["example"]["status"] == int(status)
        for status, each in errors
    )
