"""Schemathesis against a real server. docs/development.md says how to search for longer."""

import os
import sys

from prometheus_client.parser import text_string_to_metric_families

from tests.deploy.commands import ROOT, run
from tests.support.client import Client, expect
from tests.support.processes import Api

KEY = "a-key"
CHECKS = (
    "not_a_server_error",
    "status_code_conformance",
    "content_type_conformance",
    "response_headers_conformance",
    "response_schema_conformance",
)


def test_no_request_gets_a_500_or_an_answer_outside_the_schema(tmp_path):
    with Api(tmp_path, api_keys=f"default:{KEY}", max_wait_seconds=1) as api, Client(api.url, KEY) as client:
        run(
            *(sys.executable, "-m", "schemathesis.cli", "run", f"{api.url}/openapi.json"),
            f"--header=Authorization: Bearer {KEY}",
            f"--checks={','.join(CHECKS)}",
            f"--max-examples={os.environ.get('LABELFLIP_TEST_EXAMPLES', 15)}",
            f"--seed={os.environ.get('LABELFLIP_TEST_SEED', 1)}",
            "--phases=examples,coverage,fuzzing",
            "--generation-database=none",
            "--suppress-health-check=all",
            "--request-timeout=120",
            "--max-redirects=0",
            cwd=tmp_path,
            env={
                "SCHEMATHESIS_HOOKS": "tests.deploy.schemathesis_hooks",
                "PYTHONPATH": str(ROOT),
                "FUZZ_URL": api.url,
                "FUZZ_KEY": KEY,
                "no_proxy": "*",
            },
        )
        paths = expect(client.get("/openapi.json"), 200)["paths"]
        families = text_string_to_metric_families(client.get("/metrics").text)

    succeeded = {
        (sample.labels["method"].lower(), sample.labels["route"])
        for family in families
        for sample in family.samples
        if sample.labels.get("status", "").startswith("2")
    }
    assert {(method, path) for path in paths for method in paths[path]} - succeeded == set()
