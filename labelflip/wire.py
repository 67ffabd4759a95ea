"""What a job is asked to do: the library's options, plus the stored tables to use."""

from typing import Self

from pydantic import ConfigDict, model_validator

from labelflip.options import ProblemOptions, RankOptions, Split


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

    model_config = ConfigDict(
        json_schema_extra={
            "examples": [
                {
                    "dataset_id": "ds_6f1c0a9b52e84d3fa7c41b08",
                    "label": {"column": "approved", "favorable": "yes"},
                    "group": {"column": "gender", "privileged": ["male"]},
                    "id_column": "applicant_id",
                    "method": "imp_if",
                }
            ]
        }
    )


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
