"""What a review is asked to do, and what a reviewer says."""

from typing import Annotated, Self

from pydantic import AwareDatetime, ConfigDict, Field, model_validator

from labelflip.options import Options, Value
from labelflip_worker.job_request import ProblemRequest


class ReviewRequest(ProblemRequest):
    """A dataset, and what must be fair in it."""

    model_config = ConfigDict(
        json_schema_extra={
            "examples": [
                {
                    "dataset_id": "ds_6f1c0a9b52e84d3fa7c41b08",
                    "label": {"column": "approved", "favorable": "yes"},
                    "group": {"column": "gender", "privileged": ["male"]},
                    "id_column": "applicant_id",
                }
            ]
        }
    )

    previous_review_id: str | None = None
    """A review of an earlier export, whose verdicts carry over by id."""


class Verdict(Options):
    """One reviewer's answer about one row."""

    model_config = ConfigDict(json_schema_extra={"examples": [{"index": 17, "label": "yes"}]})

    index: Annotated[int, Field(ge=0, strict=True)] | None = None
    """The row's 0-based position in the uploaded table."""
    id: Value | None = None
    """The row's value of `id_column`, in place of `index`."""
    label: Value | None = None
    """The label that the reviewer holds to be right, changed or not."""
    abstain: bool = False
    """In place of `label`: retires the row unjudged."""
    reviewer: Annotated[str, Field(max_length=255)] | int | None = None
    decided_at: AwareDatetime | None = None
    """When the reviewer decided, with a time zone. Only a verdict that has this can replace another."""
    note: str | None = Field(default=None, max_length=10_000)

    @model_validator(mode="after")
    def _has_a_row_and_an_answer(self) -> Self:
        if self.index is None and self.id is None:
            raise ValueError("give the row's index or its id")
        if self.abstain == (self.label is not None):
            raise ValueError('give either label or "abstain": true')
        return self
