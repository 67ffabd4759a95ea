"""What a caller can ask for. The API, the command line and the library share these definitions."""

from collections.abc import Mapping
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, AwareDatetime, BaseModel, ConfigDict, Field, model_validator

Value = bool | int | float | str
Method = Literal["random", "entropy", "imp_if", "massaging", "retrain", "expu", "fewest_flips", "least_harm"]
ModelKind = Literal["logistic", "boosted_trees", "random_forest", "neural_network"]
Metric = Literal[
    "statistical_parity", "equal_opportunity", "predictive_equality", "equalized_odds", "predictive_parity"
]
Aim = Literal["bias", "parity"]
FileFormat = Literal["csv", "parquet"]
Separator = Literal[",", ";", "|", "tab", "space"]
Values = Annotated[list[Value], Field(min_length=1)]
Reviewer = Annotated[str, Field(max_length=255)] | int
_TOLERANCE = 0.01


class Options(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, use_attribute_docstrings=True)


class Cut(Options):
    """The numbers on one side of a limit, or in the band between a lower limit and an upper one."""

    gt: float | None = None
    ge: float | None = None
    lt: float | None = None
    le: float | None = None

    @model_validator(mode="after")
    def _has_limits(self) -> Self:
        if not self.limits or len({name[0] for name in self.limits}) < len(self.limits):
            raise ValueError('give gt or ge, lt or le, or one of each, as in {"ge": 25, "le": 60}')
        return self

    @property
    def limits(self) -> dict[str, float]:
        return self.model_dump(exclude_none=True)


class Label(Options):
    column: str
    """The column that holds the labels. A cell that lists answers holds a vote for each."""
    favorable: Value | Values | Cut
    """The good outcome: one value of a two-valued label, a list of values, or a cut on a rating."""
    annotator_column: str | None = None
    """In a table with one row per item: the column that says who gave each label, or each listed answer."""

    @property
    def favorable_values(self) -> list[Value]:
        if isinstance(self.favorable, Cut):
            return []
        return self.favorable if isinstance(self.favorable, list) else [self.favorable]


class Group(Options):
    column: str | None = None
    """The column that says which group a row is in. A cell that is a list puts it in each."""
    columns: Annotated[list[str], Field(min_length=1)] | None = None
    """Several columns to cross, in place of `column`: each combination of values is a group."""
    privileged: Values | Cut | None = None
    """The privileged values, or a cut on a number. Left out, every value is its own group."""
    protected: Values | Cut | None = None
    """The other side, if it is not everyone else."""
    separator: str | None = Field(default=None, min_length=1, max_length=10)
    """What stands between the groups in a cell such as `women, Muslims`."""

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

    @property
    def has_two_sides(self) -> bool:
        return self.privileged is not None


class Split(Options):
    column: str | None = None
    """A column whose values are train, validation and test."""


class ModelParams(Options):
    """Settings for one kind of model. Any that is left out has its default."""

    n_estimators: int | None = Field(default=None, ge=1, le=2_000)
    """For trees and forests: how many trees. By default 100."""
    max_depth: int | None = Field(default=None, ge=1, le=100)
    """For trees and forests: the most splits on the way to a leaf. By default, no limit."""
    max_leaf_nodes: int | None = Field(default=None, ge=2, le=4_096)
    """For trees and forests: the most leaves in a tree. By default 31, or no limit in a forest."""
    min_samples_leaf: int | None = Field(default=None, ge=1, le=100_000)
    """For trees and forests: the fewest rows in a leaf. By default 20, or 1 in a forest."""
    learning_rate: float | None = Field(default=None, ge=1e-5, le=1)
    """For boosted trees and networks: the size of each step. By default 0.1, or 0.001 in a network."""
    hidden_layer_sizes: (
        Annotated[list[Annotated[int, Field(ge=1, le=512)]], Field(min_length=1, max_length=3)] | None
    ) = None
    """For networks: the units in each hidden layer. By default, one layer of 100."""
    alpha: float | None = Field(default=None, ge=0, le=100)
    """For networks: the strength of the penalty on the weights. By default 0.0001."""


_TREE_PARAMS = ("n_estimators", "max_depth", "max_leaf_nodes", "min_samples_leaf")
_PARAMS: dict[str, tuple[str, ...]] = {
    "boosted_trees": (*_TREE_PARAMS, "learning_rate"),
    "random_forest": _TREE_PARAMS,
    "neural_network": ("hidden_layer_sizes", "alpha", "learning_rate"),
}


class Model(Options):
    kind: ModelKind = "logistic"
    """The kind of model that you deploy, which must come out fair."""
    params: ModelParams = ModelParams()
    C: float = Field(default=1.0, ge=1e-6, le=1e6)
    """Inverse strength of the penalty, as in scikit-learn's LogisticRegression."""
    threshold: float = Field(default=0.5, gt=0, lt=1)
    """A probability above this is a favourable decision."""

    @model_validator(mode="after")
    def _params_fit_the_kind(self) -> Self:
        own = _PARAMS.get(self.kind, ())
        if others := [name for name in self.params.model_dump(exclude_none=True) if name not in own]:
            raise ValueError(f"{self.kind} has no setting {others[0]}; it takes {', '.join(own) or 'none'}")
        return self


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
    tolerance: float = Field(default=_TOLERANCE, ge=0, lt=1)
    """The largest gap that counts as fair."""
    min_ratio: float | None = Field(default=None, gt=0, le=1)
    """In place of `tolerance`: the least that one group's selection rate may be of another's, such as 0.8."""
    split: Split | None = None
    """Which rows train, steer and test. Without one, every labelled row is ranked."""
    id_column: str | None = None
    """A column of unique ids, given back with each ranked row."""
    prediction_column: str | None = None
    """Your own out-of-fold probability of a favourable label: evidence of wrong labels, never a feature."""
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

    @model_validator(mode="after")
    def _has_one_goal(self) -> Self:
        # A request that is read back has every default filled in, so the default is not a second goal.
        if self.min_ratio is not None and self.tolerance != _TOLERANCE:
            raise ValueError("give either tolerance or min_ratio")
        if self.min_ratio is not None and self.metric != "statistical_parity":
            raise ValueError("min_ratio compares selection rates, so metric must be statistical_parity")
        return self


class RankOptions(ProblemOptions):
    """A problem, and how to rank its labels."""

    # The schema shows no default, or a generated client would send it with every kind of model.
    method: Method = Field(default="imp_if", json_schema_extra=lambda schema: schema.__delitem__("default"))
    """How to rank the labels. By default imp_if for the logistic regression, and otherwise least_harm."""
    holdout: float = Field(default=0.2, ge=0, le=0.9)
    """The share of rows that the rehearsal tests on; 0 skips it."""
    score_tolerance: float = Field(default=0.001, ge=0, le=1)
    """How far a Retrain score may be from a true refit's, in units of the 99th-percentile score."""
    trajectory: Trajectory = Trajectory()
    max_refits: int = Field(default=16, ge=8, le=1_000)
    """For any model but the logistic regression: the most sets of flips to try it on."""
    max_accuracy_loss: float | None = Field(default=None, ge=0, le=1)
    """For fewest_flips: the validation accuracy it may give up, where 0.02 is two points."""
    boosted_trees: bool = False
    """Also report whether the flips carry over to gradient-boosted trees."""

    @model_validator(mode="before")
    @classmethod
    def _method_suits_the_model(cls, given: Any) -> Any:
        if not isinstance(given, dict) or given.get("method") is not None:
            return given
        model = given.get("model")
        kind = model.get("kind") if isinstance(model, Mapping) else getattr(model, "kind", None)
        return given | {"method": "imp_if" if kind in (None, "logistic") else "least_harm"}

    @model_validator(mode="after")
    def _bound_has_its_method(self) -> Self:
        if self.max_accuracy_loss is not None and self.method != "fewest_flips":
            raise ValueError("max_accuracy_loss needs the method fewest_flips")
        return self


class ReviewOptions(ProblemOptions):
    """A problem, and how to review its labels."""

    aim: Aim = "bias"
    """`bias` undoes what label errors do to the gap, in either direction. `parity` only ever closes it."""
    audit_share: float = Field(default=0.08, ge=0, le=1)
    """The share of each batch that is drawn at random, to measure the errors."""
    confirmations: int = Field(default=1, ge=1, le=9)
    """How many reviewers must agree before a label changes."""


def _known_encoding(encoding: str) -> str:
    try:
        "a".encode(encoding)
    except LookupError, ValueError:
        raise ValueError("not a known text encoding; try utf-8, cp1252 or utf-16") from None
    return encoding


Encoding = Annotated[str, AfterValidator(_known_encoding)]


class ReadOptions(Options):
    encoding: Encoding | None = None
    """The text encoding, such as cp1252. By default UTF-8, or what a byte-order mark says."""
    separator: Separator | None = None
    """What stands between the cells of a CSV file. By default, the one that gives even rows."""
    header_row: int | None = Field(default=None, ge=0)
    """The row of column names, counted from 1, or 0 for none. By default, the first after any title."""
    sheet: str | None = None
    """The name of the sheet to read, if a workbook has several."""
    decimal: Literal[".", ","] | None = None
    """The decimal mark. By default, the one that each column's numbers show."""
    missing: str | None = None
    """The texts that mark a missing cell, separated by commas, in place of the usual ones such as NA."""
    item_column: str | None = None
    """For a table with one row per annotation: the column that says which item was annotated."""
    annotator_column: str | None = None
    """With item_column: the column that says who annotated. Without it, every row is one vote."""
    label_column: str | None = None
    """With item_column: the column that holds the annotator's label."""
    time_column: str | None = None
    """With item_column: when each annotation was made. Without it, a later row is a later annotation."""

    @model_validator(mode="after")
    def _names_items_and_labels_together(self) -> Self:
        named = (self.item_column, self.label_column, self.annotator_column, self.time_column)
        if any(name is not None for name in named) and None in named[:2]:
            raise ValueError("a table with one row per annotation needs both item_column and label_column")
        return self


class Limits(Options):
    max_bytes: int = Field(default=2**30, gt=0)
    """The largest file in bytes, both as sent and after decompression."""
    max_rows: int = Field(default=5_000_000, gt=0)
    """The most rows in a table."""
    max_columns: int = Field(default=10_000, gt=0)
    """The most columns in a table."""
    max_cells: int = Field(default=250_000_000, gt=0)
    """The most cells in a table. Each number in a vector counts as one."""
    max_cell_length: int = Field(default=1_000_000, gt=0)
    """The most characters in one cell."""
    max_json_depth: int = Field(default=32, gt=0)
    """How deeply the lists and objects of a JSON record may nest."""
    max_width: int = Field(default=100_000, gt=0)
    """The most encoded columns in a job: one for each number, category level and vector element."""
    max_dense_width: int = Field(default=6_000, gt=0)
    """The most of those outside categories of over three levels; for retrain and expu, the most in all."""
    max_dense_bytes: int = Field(default=2**31, gt=0)
    """The most memory for one copy of a job's numbers, vectors and text features, at 8 bytes a value."""
    max_groups: int = Field(default=50, ge=2)
    """The most groups that a job compares."""


DEFAULT_LIMITS = Limits()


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
    """In place of `label`: gives no answer, and withdraws this reviewer's earlier one."""
    adjudicate: bool = False
    """Settles the row, whatever other reviewers say."""
    reviewer: Reviewer | None = None
    """Who gave it. All verdicts without one count as one reviewer's."""
    decided_at: AwareDatetime | None = None
    """When the reviewer decided, with a time zone. Of one reviewer's verdicts on a row, the latest counts."""
    note: str | None = Field(default=None, max_length=10_000)

    @model_validator(mode="after")
    def _has_a_row_and_an_answer(self) -> Self:
        if self.index is None and self.id is None:
            raise ValueError("give the row's index or its id")
        if self.abstain == (self.label is not None):
            raise ValueError('give either label or "abstain": true')
        return self


class BatchRequest(Options):
    size: int = Field(default=50, ge=1, le=100_000)
    """The most rows to hand out."""
    lease_seconds: float = Field(default=3600, gt=0, le=30 * 86_400)
    """How long nobody else is handed them."""
    reviewer: Reviewer | None = None
    """Whom the batch is for. It then holds no row that they have judged."""
