"""An outcome and a review that live on a service."""

from dataclasses import dataclass
from io import BytesIO
from typing import Any

import polars as pl

from labelflip.errors import OptionsError
from labelflip.library.connection import Connection
from labelflip.library.frames import Original
from labelflip.library.inputs import Inputs, options_in
from labelflip.library.rank import Outcome
from labelflip.library.review import BaseReview
from labelflip.library.saved import ReviewState
from labelflip.library.uploaded import Uploaded
from labelflip.options import BatchRequest, Limits, ReviewOptions, Split
from labelflip.results import Entry, RecordedVerdict, ReviewResult
from labelflip.review.audit import Draws
from labelflip.review.batches import Hold
from labelflip.wire import BatchHead, BatchItem, Page, Review, VerdictsRequest

_VERDICTS_A_PAGE = 1_000
# JSON cannot show the type of a column that holds no value.
_EMPTY_TYPES = {"index": pl.Int64, "score": pl.Float64, "probability_wrong": pl.Float64}


def items_frame(answers: list[bytes]) -> pl.DataFrame:
    """The rows in the `items` of these answers."""
    lists = [pl.read_json(answer, infer_schema_length=None)["items"][0] for answer in answers]
    pages = [items.struct.unnest() for items in lists if len(items)] or [
        pl.DataFrame(schema=[*BatchItem.model_fields])
    ]
    frame: pl.DataFrame = pl.concat(pages, how="vertical_relaxed", rechunk=True)
    return frame.cast(
        {cells.name: _EMPTY_TYPES.get(cells.name, pl.String) for cells in frame if not cells.count()}
    )


def _download(connection: Connection, path: str, **query: Any) -> pl.DataFrame:
    return pl.read_parquet(
        BytesIO(connection.call("GET", f"{path}/dataset", format="parquet", **query).content)
    )


def _delete(connection: Connection, path: str, dataset_ids: list[str]) -> None:
    connection.delete(path)
    for dataset_id in dataset_ids:
        connection.delete(f"/v1/datasets/{dataset_id}")


@dataclass(frozen=True, eq=False, repr=False)
class ServedOutcome(Outcome):
    """What a job on a service found. The job and its tables stay there until `delete` is called."""

    id: str
    _dataset_ids: list[str]
    _connection: Connection

    def report(self) -> str:
        """The report: one HTML page that needs nothing else."""
        return self._connection.call("GET", f"/v1/jobs/{self.id}/report").text

    def delete(self) -> None:
        """Deletes the job from the service, with the tables that were uploaded for it."""
        _delete(self._connection, f"/v1/jobs/{self.id}", self._dataset_ids)

    def _cells(self, flips: int) -> pl.DataFrame:
        return _download(self._connection, f"/v1/jobs/{self.id}", flips=flips)


class ServedReview(BaseReview):
    """A review on a service, which others can work on too. `Client.open_review` takes its `id`."""

    def __init__(self, connection: Connection, review: Review, upload: Uploaded | None = None) -> None:
        self.id = review.id
        column = review.request.split and review.request.split.column
        asked = dict(review.request) | {"split": None if column is None else Split(column=column)}
        self.options = options_in(asked, ReviewOptions)
        self._connection, self._path, self._upload = connection, f"/v1/reviews/{review.id}", upload
        self._original = upload.original if upload else Original(None, None)
        self._batches: dict[str, Hold] = {}

    @property
    def result(self) -> ReviewResult:
        return ReviewResult.model_validate_json(self._connection.call("GET", self._path).content)

    @property
    def verdicts(self) -> list[RecordedVerdict]:
        trail: list[RecordedVerdict] = []
        while True:
            answer = self._connection.call(
                "GET", f"{self._path}/verdicts", offset=len(trail), limit=_VERDICTS_A_PAGE
            )
            page = Page[RecordedVerdict].model_validate_json(answer.content)
            trail += page.items
            if len(trail) >= page.total:
                return trail

    def __repr__(self) -> str:
        return f"<Review {self.id}>"  # A debugger calls this, so it asks the service nothing.

    def __str__(self) -> str:
        return super().__repr__()

    def give_back(self) -> None:
        """Frees the rows that this object has handed out, and that have no verdict."""
        for batch_id in list(self._batches):
            self._connection.delete(f"{self._path}/batches/{batch_id}")
            del self._batches[batch_id]

    def report(self) -> str:
        """The review as it stands: one HTML page that needs nothing else."""
        return self._connection.call("GET", f"{self._path}/report").text

    def delete(self) -> None:
        """Deletes the review and its verdicts from the service, with any tables that this object uploaded."""
        _delete(self._connection, self._path, self._upload.dataset_ids if self._upload else [])

    def _hand_out(self, request: BatchRequest) -> pl.DataFrame:
        answer = self._connection.call("POST", f"{self._path}/batches", request.model_dump()).content
        head, batch = BatchHead.model_validate_json(answer), items_frame([answer])
        self._batches[head.id] = Hold(
            expires_at=head.expires_at.timestamp(), indices=batch["index"].to_list(), verdicts=head.verdicts
        )
        return batch

    def _record(self, request: VerdictsRequest) -> ReviewResult:
        body = request.model_dump(mode="json", exclude_defaults=True)
        return ReviewResult.model_validate_json(
            self._connection.call("POST", f"{self._path}/verdicts", body).content
        )

    def _cells(self) -> pl.DataFrame:
        return _download(self._connection, self._path)

    def _contents(self) -> tuple[ReviewState, Inputs]:
        if self._upload is None:
            raise OptionsError(
                "no_table",
                "A saved review holds its table as uploaded, and one that was opened by id does not "
                "have it. Save labelflip.Review(table, previous=review, ...) instead.",
            )
        result, trail = self.result, [Entry(**dict(each)) for each in self.verdicts]
        notices = [notice for notice in result.notices if notice.code == "verdicts_not_carried"]
        draws = Page[Draws].model_validate_json(self._connection.call("GET", f"{self._path}/draws").content)
        state = ReviewState(
            draws=draws.items,
            options=self.options,
            trail=trail,
            notices=notices,
            holds=[*self._batches.values()],
            result=result,
        )
        return state, self._upload.inputs(
            Limits.model_validate(self._connection.call("GET", "/v1/limits").json(), extra="ignore")
        )
