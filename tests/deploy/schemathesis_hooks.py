"""Loaded by Schemathesis. Points most generated requests at real resources, to get them past the 404s."""

import json
import os
import random
from functools import cached_property

import schemathesis

from labelflip.example import example_table
from labelflip.labels.label_studio import TASK
from tests.support.client import EXAMPLE_REQUEST, Client, expect

ROWS = 200
LABELS = ("yes", "no")
# With task ids, Label Studio's calls work on it too.
TABLE = example_table(ROWS).drop("applicant_id").with_row_index(TASK).write_csv().encode()
REQUEST = EXAMPLE_REQUEST | {"id_column": TASK}
client = Client(os.environ["FUZZ_URL"], os.environ["FUZZ_KEY"])
chance = random.Random(0)


class Resources:
    """Each attribute is a path parameter. What it names is made when it is first asked for."""

    @cached_property
    def dataset_id(self):
        return client.upload(TABLE)

    @cached_property
    def job_id(self):
        return client.run(self.dataset_id, **REQUEST, holdout=0)["id"]

    @cached_property
    def review_id(self):
        request = {"dataset_id": self.dataset_id, **REQUEST}
        return expect(client.post("/v1/reviews", json=request), 201)["id"]

    @cached_property
    def batch_id(self):
        return expect(client.post(f"/v1/reviews/{self.review_id}/batches", json={"size": 1}), 201)["id"]


lasting = Resources()


@schemathesis.hook
def before_call(context, case, kwargs):
    """A quarter of the requests go as they were generated."""
    is_deletion = case.method.upper() == "DELETE"
    # Schemathesis reuses ids that it has seen, and would delete what the other requests need.
    names_lasting = any(value in vars(lasting).values() for value in (case.path_parameters or {}).values())
    if chance.random() < 0.25 and not (is_deletion and names_lasting):
        return
    resources = Resources() if is_deletion else lasting
    for name in list(case.path_parameters or {}):
        case.path_parameters[name] = getattr(resources, name)
    if case.path.endswith("/cancel"):
        queued = expect(client.submit(lasting.dataset_id, **REQUEST, method="retrain"), 201, 202)
        case.path_parameters["job_id"] = queued["id"]
    elif case.path.endswith("/webhook") and isinstance(case.body, dict):
        case.body = {"action": "ANNOTATION_CREATED", "annotation": annotation()} | some_of(case.body)
    elif case.method.upper() == "POST" and (make_file := FILES.get(case.path.rpartition("/")[2])):
        case.media_type, case.body = "application/octet-stream", make_file()
        case.query = some_of(case.query or {})
    elif isinstance(case.body, dict) and case.path in ("/v1/jobs", "/v1/reviews"):
        # Any one generated name is enough for a 422, so only some of the generated fields stay.
        case.body = {"dataset_id": lasting.dataset_id, **REQUEST} | some_of(case.body)
    elif isinstance(case.body, dict) and isinstance(verdicts := case.body.get("verdicts"), list):
        case.body["verdicts"] = [
            {"index": chance.randrange(ROWS), "label": chance.choice(LABELS)} | some_of(verdict)
            for verdict in verdicts
            if isinstance(verdict, dict)
        ]


def annotation():
    answer = {"from_name": "approved", "type": "choices", "value": {"choices": [chance.choice(LABELS)]}}
    made = {"id": 1, "task": chance.randrange(ROWS), "updated_at": "2100-01-01T00:00:00Z", "result": [answer]}
    # The schema leaves an annotation's fields open, so Schemathesis would never spoil one.
    if chance.random() < 0.3:
        part = chance.choice([made, answer])
        part[chance.choice(list(part))] = chance.choice([None, "", [], [None], {}, -1, 1e300])
    return made


def some_of(fields):
    return dict(chance.sample(list(fields.items()), min(len(fields), chance.randrange(3))))


def export():
    made = annotation()
    return json.dumps([{"id": made["task"], "data": {}, "annotations": [made]}]).encode()


def sheet():
    return f"index,verdict\n{chance.randrange(ROWS)},{chance.choice(LABELS)}\n".encode()


FILES = {"datasets": lambda: TABLE, "export": export, "sheet": sheet}
