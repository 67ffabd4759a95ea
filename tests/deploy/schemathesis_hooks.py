"""Loaded by Schemathesis. Points most generated requests at real resources, to get them past the 404s."""

import os
import random
from functools import cached_property

import schemathesis

from labelflip.example import example_table
from tests.support.client import EXAMPLE_REQUEST, Client, expect

ROWS = 200
TABLE = example_table(ROWS).write_csv().encode()
client = Client(os.environ["FUZZ_URL"], os.environ["FUZZ_KEY"])
chance = random.Random(0)


class Resources:
    """Each attribute is a path parameter. What it names is made when it is first asked for."""

    @cached_property
    def dataset_id(self):
        return client.upload(TABLE)

    @cached_property
    def job_id(self):
        return client.run(self.dataset_id, holdout=0)["id"]

    @cached_property
    def review_id(self):
        request = {"dataset_id": self.dataset_id, **EXAMPLE_REQUEST}
        return expect(client.post("/v1/reviews", json=request), 201)["id"]

    @cached_property
    def batch_id(self):
        return expect(client.post(f"/v1/reviews/{self.review_id}/batches", json={"size": 1}), 201)["id"]


lasting = Resources()


@schemathesis.hook
def before_call(context, case, kwargs):
    """A quarter of the requests go as they were generated."""
    if chance.random() < 0.25:
        return
    resources = Resources() if case.method.upper() == "DELETE" else lasting
    for name in list(case.path_parameters or {}):
        case.path_parameters[name] = getattr(resources, name)
    if case.path.endswith("/cancel"):
        case.path_parameters["job_id"] = client.submit(lasting.dataset_id, method="retrain").json()["id"]
    elif case.path == "/v1/datasets" and case.media_type == "application/octet-stream":
        case.body = TABLE
    elif isinstance(case.body, dict) and case.path in ("/v1/jobs", "/v1/reviews"):
        # Any one generated name is enough for a 422, so only some of the generated fields stay.
        case.body = {"dataset_id": lasting.dataset_id, **EXAMPLE_REQUEST} | some_of(case.body)
    elif isinstance(case.body, dict) and isinstance(verdicts := case.body.get("verdicts"), list):
        case.body["verdicts"] = [
            {"index": chance.randrange(ROWS), "label": chance.choice(["yes", "no"])} | some_of(verdict)
            for verdict in verdicts
            if isinstance(verdict, dict)
        ]


def some_of(fields):
    return dict(chance.sample(list(fields.items()), min(len(fields), chance.randrange(3))))
