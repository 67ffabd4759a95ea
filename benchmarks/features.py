"""Each kind of work, from a CSV file to its result, through each interface. No table here was tuned on."""

import subprocess
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

import polars as pl
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.preprocessing import OneHotEncoder, StandardScaler

import labelflip
from benchmarks.common import Request, duration, print_table, timed
from benchmarks.models import DEPLOYED
from benchmarks.service import Service, running_service
from tests.support import annotators
from tests.support.client import expect
from tests.support.processes import LABELFLIP

_SEED, _ROUNDS, _BATCH = 16, 3, 100
_SMALL, _LARGE = 2_000, 200_000
# `benchmarks.models time` has the two slowest kinds on a larger table.
_KINDS = {"boosted_trees": (_SMALL, _LARGE // 2), "random_forest": (_SMALL,), "neural_network": (_SMALL,)}
_LOANS = {"label": {"column": "approved", "favorable": "yes"}, "id_column": "applicant_id"}
_SIDES = _LOANS | {"group": {"column": "gender", "privileged": ["male"]}}
_FLAGS = "--label approved --favorable yes --id-column applicant_id"
_SIDE_FLAGS = f"{_FLAGS} --group gender --privileged male"


@dataclass(frozen=True)
class _Work:
    name: str
    sizes: tuple[int, ...]
    request: Request
    flags: str | None  # None for a review, which the command does not run
    reading: dict[str, str] = field(default_factory=dict)

    def table(self, rows: int) -> pl.DataFrame:
        if self.reading:
            return annotators.annotations(rows, annotators=30, harsh=2, seed=_SEED)
        return labelflip.example_table(rows, _SEED)


_WORK = (
    _Work("the default job", (_SMALL, _LARGE), _SIDES, _SIDE_FLAGS),
    _Work(
        "eight crossed groups",
        (_SMALL, _LARGE),
        _LOANS | {"group": {"columns": ["gender", "education"]}},
        f"{_FLAGS} --groups gender education",
    ),
    _Work(
        "three votes an item",
        (_SMALL, _LARGE),
        annotators.REQUEST,
        "--label label --favorable keep --group group --privileged a "
        "--item-column item --annotator-column annotator --label-column label",
        annotators.READING,
    ),
    _Work("a review: three rounds, with its audit", (_SMALL, _LARGE), _SIDES, None),
    *(
        _Work(kind, sizes, _SIDES | {"model": {"kind": kind}}, f"{_SIDE_FLAGS} --model-kind {kind}")
        for kind, sizes in _KINDS.items()
    ),
)


def _verdicts(items: list[dict]) -> list[dict]:
    """A simulated reviewer's, who accepts every fifth row's suggestion."""
    return [
        {"index": row["index"], "label": row["label" if row["index"] % 5 else "suggested_label"]}
        for row in items
    ]


def _one_fit(work: _Work, path: Path) -> None:
    frame, label = pl.read_csv(path), work.request["label"]
    features = frame.drop(label["column"], "applicant_id", "item", "annotator", strict=False).to_pandas()
    encoder = make_column_transformer(
        (StandardScaler(), make_column_selector(dtype_include="number")), remainder=OneHotEncoder()
    )
    model = DEPLOYED[work.request.get("model", {}).get("kind", "logistic")]()
    model.fit(encoder.fit_transform(features), frame[label["column"]] == label["favorable"])


def _python(rank, start, work: _Work, path: Path) -> None:
    if work.flags is not None:
        rank(path, **work.request, **work.reading)
        return
    review = start(path, **work.request)
    for _ in range(_ROUNDS):
        review.record(_verdicts(review.next_batch(_BATCH).to_dicts()))


def _http(service: Service, work: _Work, path: Path) -> None:
    client, dataset_id = service.client, service.client.upload(path, **work.reading)
    if work.flags is not None:
        service.job(dataset_id, work.request)
        return
    review = expect(client.post("/v1/reviews", json={"dataset_id": dataset_id, **work.request}), 201)
    for _ in range(_ROUNDS):
        url = f"/v1/reviews/{review['id']}"
        batch = expect(client.post(f"{url}/batches", json={"size": _BATCH}), 201)
        expect(client.post(f"{url}/verdicts", json={"verdicts": _verdicts(batch["items"])}), 200)


def _command(work: _Work, path: Path) -> None:
    subprocess.run([LABELFLIP, "rank", path, *work.flags.split()], check=True, capture_output=True)


def features() -> None:
    def rows() -> Iterator[list[str]]:
        for work in _WORK:
            for size in work.sizes:
                work.table(size).write_csv(path)
                times = [
                    ""
                    if way is _command and work.flags is None
                    else duration(timed(partial(way, work, path))[0])
                    for way in ways
                ]
                yield [work.name, f"{size:,}", *times]

    with running_service() as service, labelflip.Client(str(service.client.base_url)) as client:
        path, library = service.folder / "table.csv", partial(_python, labelflip.rank, labelflip.Review)
        ways = (
            _one_fit,
            library,
            partial(_http, service),
            partial(_python, client.rank, client.review),
            _command,
        )
        _WORK[0].table(_SMALL).write_csv(path)
        for way in ways:  # Each loads what it imports on first use.
            way(_WORK[0], path)
        print_table(["work", "items", "one scikit-learn fit", "library", "HTTP", "client", "command"], rows())
