"""What a caller can ask for. The API, the command line and the library share these definitions."""

from typing import Annotated, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, model_validator

Value = bool | int | float | str
Method = Literal["random", "entropy", "imp_if", "massaging", "retrain", "expu", "fewest_flips"]
Metric = Literal[
    "statistical_parity", "equal_opportunity", "predictive_equality", "equalized_odds", "predictive_parity"
]
Values = Annotated[list[Value], Field(min_length=1)]


class Options(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, use_attribute_docstrings=True)


class Label(Options):
    column: str
    """The column that holds the labels."""
    favorable: Value | Values
    """The good outcome: one value of a two-valued label, or a list of values of a many-valued one."""


class Cut(Options):
    """The numbers on one side of a limit. Give exactly one field."""

    gt: float | None = None
    ge: float | None = None
    lt: float | None = None
    le: float | None = None

    @model_validator(mode="after")
    def _has_one_limit(self) -> Self:
        if len(self.model_dump(exclude_none=True)) != 1:
            raise ValueError('give exactly one of gt, ge, lt and le, as in {"gt": 45}')
        return self


class Group(Options):
    column: str | None = None
    """The column that says which group a row is in."""
    columns: Annotated[list[str], Field(min_length=1)] | None = None
    """Several columns to cross, in place of `column`: each combination of values is a group."""
    privileged: Values | Cut | None = None
    """The privileged values, or a cut on a number. Left out, every value is its own group."""
    protected: Values | Cut | None = None
    """The other side, if it is not everyone else."""

    @model_validator(mode="after")
    def _is_consistent(self) -> Self:
        if (self.column is None) == (self.columns is None):
            raise ValueError("give either column or columns")
        if self.privileged is not None and len(self.names) > 1:
            raise ValueError("privileged needs a single column; crossed columns compare all their groups")
        if self.protected is not None and self.privileged is None:
            raise ValueError("protected needs privileged too")
        return self

    @property
    def names(self) -> list[str]:
        return [self.column] if self.column is not None else list(self.columns or [])


class Split(Options):
    column: str | None = None
    """A column whose values are train, validation and test."""


class Model(Options):
    C: float = Field(default=1.0, ge=1e-6, le=1e6)
    """Inverse strength of the penalty, as in scikit-learn's LogisticRegression."""
    threshold: float = Field(default=0.5, gt=0, lt=1)
    """A probability above this is a favourable decision."""


class Trajectory(Options):
    points: int = Field(default=100, ge=2, le=10_000)
    """How many flip counts to refit at."""
    flips: Annotated[list[Annotated[int, Field(ge=0)]], Field(min_length=1, max_length=100_000)] | None = None
    """The flip counts to refit at, in place of `points`."""


class ProblemOptions(Options):
    """What is predicted, from what, and for whom it must be fair."""

    label: Label
    group: Group
    metric: Metric = "statistical_parity"
    """Which rates must be equal between the groups."""
    tolerance: float = Field(default=0.01, ge=0, lt=1)
    """The largest gap that counts as fair."""
    split: Split | None = None
    """Which rows train, steer and test. Without one, every labelled row is ranked."""
    id_column: str | None = None
    """A column of unique ids, given back with each ranked row."""
    features: list[str] | None = None
    """The only columns to use as features; by default, every usable one."""
    exclude: list[str] = []
    """Columns that are not features."""
    categorical: list[str] = []
    """Columns to treat as categories, whatever they look like."""
    text: list[str] = []
    """Columns of free text to turn into features."""
    model: Model = Model()
    seed: int = Field(default=0, ge=0, lt=2**32)
    """Seeds every random choice."""


class RankOptions(ProblemOptions):
    """A problem, and how to rank its labels."""

    method: Method = "imp_if"
    """How to rank the labels."""
    holdout: float = Field(default=0.2, ge=0, le=0.9)
    """The share of rows that the rehearsal tests on; 0 skips it."""
    score_tolerance: float = Field(default=0.001, ge=0, le=1)
    """How far a Retrain score may be from a true refit's, in units of the 99th-percentile score."""
    trajectory: Trajectory = Trajectory()
    max_accuracy_loss: float | None = Field(default=None, ge=0, le=1)
    """For fewest_flips: the validation accuracy it may give up, where 0.02 is two points."""
    boosted_trees: bool = False
    """Also report whether the flips carry over to gradient-boosted trees."""

    @model_validator(mode="after")
    def _bound_has_its_method(self) -> Self:
        if self.max_accuracy_loss is not None and self.method != "fewest_flips":
            raise ValueError("max_accuracy_loss needs the method fewest_flips")
        return self
