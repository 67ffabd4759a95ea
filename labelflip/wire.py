"""The service's requests and answers, as the service and its client both know them."""

from datetime import datetime
from typing import Annotated, Any, Literal, Self

from pydantic import ConfigDict, Field, model_validator

from labelflip.options import (
    FileFormat,
    Method,
    Options,
    ProblemOptions,
    RankOptions,
    Reviewer,
    ReviewOptions,
    Split,
    Value,
    Verdict,
)
from labelflip.results import ColumnInfo, Record, Result, ReviewResult

Offset = Annotated[int, Field(ge=0, le=2**31 - 1, description="How many items to skip.")]
Status = Literal["queued", "running", "succeeded", "failed", "cancelled"]
UNFINISHED = ("queued", "running")
_EXAMPLE: dict[str, Any] = {
    "dataset_id": "ds_6f1c0a9b52e84d3fa7c41b08",
    "label": {"column": "approved", "favorable": "yes"},
    "group": {"column": "gender", "privileged": ["male"]},
    "id_column": "applicant_id",
}


class DatasetSplit(Split):
    """Which rows steer and test: either a column of the dataset, or other datasets."""

    validation_dataset_id: str | None = None
    """A dataset whose rows steer the ranking and decide the stop."""
    test_dataset_id: str | None = None
    """A dataset whose rows are only reported on."""

    @model_validator(mode="after")
    def _has_one_source(self) -> Self:
        has_datasets = self.validation_dataset_id is not None or self.test_dataset_id is not None
        if (self.column is not None) == has_datasets:
            raise ValueError(
                "give either column, or one or both of validation_dataset_id and test_dataset_id"
            )
        return self


class ProblemRequest(ProblemOptions):
    dataset_id: str
    """The dataset whose labels are ranked."""
    split: DatasetSplit | None = None
    """Which rows train, steer and test. Without one, every labelled row is ranked."""

    @property
    def dataset_ids(self) -> tuple[str, str | None, str | None]:
        """The main, validation and test datasets."""
        if self.split is None:
            return self.dataset_id, None, None
        return self.dataset_id, self.split.validation_dataset_id, self.split.test_dataset_id


class JobRequest(ProblemRequest, RankOptions):
    """A dataset, what must be fair in it, and how to rank its labels."""

    model_config = ConfigDict(json_schema_extra={"examples": [_EXAMPLE | {"method": "imp_if"}]})


class ReviewRequest(ProblemRequest, ReviewOptions):
    """A dataset, and what must be fair in it."""

    model_config = ConfigDict(json_schema_extra={"examples": [_EXAMPLE]})

    previous_review_id: str | None = None
    """A review of an earlier export, whose verdicts carry over by id."""


class FieldError(Record):
    field: str
    """Where the fault is, such as `body.label.column`."""
    message: str


class ProblemDocument(Record):
    """An error, as RFC 9457 describes."""

    type: str = Field(examples=["about:blank"])
    title: str
    status: int
    code: str
    """A stable name for the cause."""
    kind: str | None = None
    """The exception that the Python library raises for it, if it has one."""
    detail: str
    """The cause and the remedy, for a person to read."""
    request_id: str
    """Finds the request in the server's log."""
    errors: list[FieldError]


class Page[Listed](Record):
    total: int
    """How many items there are on all pages."""
    items: list[Listed]


class Dataset(Record):
    id: str = Field(examples=["ds_6f1c0a9b52e84d3fa7c41b08"])
    name: str = Field(examples=["loans.csv"])
    created_at: datetime
    rows: int = Field(examples=[2000])
    bytes: int
    """The size of the upload."""
    sha256: str
    """The hash of the upload, byte for byte."""
    columns: list[ColumnInfo]


class Progress(Record):
    stage: str = Field(examples=["succeeded"])
    fraction: float = Field(examples=[1.0])
    """From 0 to 1."""


class JobError(Record):
    code: str
    """A stable name for the cause."""
    kind: str | None = None
    """The exception that the Python library raises for it."""
    message: str


class JobLinks(Record):
    """Paths on this service. In a browser that has signed in, each opens as it is."""

    report: str
    ranking: str
    ranking_csv: str
    dataset: str
    """The corrected table."""


def job_links(job_id: str) -> JobLinks:
    """Where a job's report and downloads are, once it has succeeded."""
    return JobLinks(**{name: f"/v1/jobs/{job_id}/{name.replace('_', '.')}" for name in JobLinks.model_fields})


class JobSummary(Record):
    id: str = Field(examples=["job_0b7e4c5d91a2f3686d0e1c27"])
    status: Status
    progress: Progress
    dataset_id: str
    method: Method
    attempts: int
    """How many times the job has been started."""
    created_at: datetime
    started_at: datetime | None
    """When the latest attempt started."""
    finished_at: datetime | None
    error: JobError | None
    """Why the job failed."""
    versions: dict[str, str] | None
    """The software that computed the result."""
    links: JobLinks | None = None
    """They answer once the job has succeeded."""


class Job(JobSummary):
    request: JobRequest
    """With every default filled in."""
    result: Result | None
    """Present once the job has succeeded."""


class RankedRow(Record):
    rank: int
    """From 1."""
    index: int
    """The row's 0-based position in the uploaded table."""
    id: Value | None
    """The row's value of `id_column`."""
    score: float | None
    label: Value = Field(examples=["no"])
    suggested_label: Value = Field(examples=["yes"])
    group: Value | None = Field(examples=["female"])
    probability_wrong: float | None
    """The original model's probability for the other label, weighed with the row's votes if it has any."""


class ReviewHead(Record):
    id: str = Field(examples=["review_3c9a1f6e07b2d84a5e6c1b90"])
    created_at: datetime
    dataset_id: str


class ReviewSummary(ReviewHead):
    verdicts: int
    """The length of the audit trail."""


class Review(ReviewResult, ReviewHead):
    request: ReviewRequest
    """With every default filled in."""


class BatchItem(Record):
    index: int
    """The row's 0-based position in the uploaded table."""
    id: Value | None
    """The row's value of `id_column`."""
    score: float
    """How far reviewing the row is expected to close the soft gap."""
    label: Value = Field(examples=["no"])
    suggested_label: Value = Field(examples=["yes"])
    """What the label would be if it is wrong."""
    group: Value | None = Field(examples=["female"])
    probability_wrong: float
    """The chance that a reviewer changes the label, as learnt from the verdicts so far."""


class BatchHead(Record):
    id: str = Field(examples=["batch_8d40c2a7f19e63b5d0a4e7c1"])
    expires_at: datetime
    reviewer: Reviewer | None = None
    verdicts: int = 0
    """How many verdicts the review had when the batch was made."""


class BatchSummary(BatchHead):
    created_at: datetime
    size: int


class Batch(BatchHead):
    items: list[BatchItem]
    """Best first, with the audit's draws among them. Empty if no row is free."""


class VerdictsRequest(Options):
    verdicts: list[Verdict]


class TableQuery(Options):
    format: FileFormat = "csv"
    spreadsheet: bool = False
    """In CSV, keep text from running as a formula in a spreadsheet. By default, cells are exact."""


class CorrectedQuery(TableQuery):
    flips: int | None = Field(default=None, ge=0)
    """How many labels to flip, from the top of the ranking; by default, as many as at the stop."""


class SheetQuery(Options):
    format: Literal["csv", "xlsx"] = "csv"
    labels: bool = False
    """Show each row's label as uploaded. By default it is left out, so that it cannot sway the reviewer."""


class PageQuery(Options):
    """Which part of a list to give."""

    offset: Offset = 0
    limit: int = Field(default=100, ge=1, le=1000)
    """The most items to give."""
