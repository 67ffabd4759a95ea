"""What tables, jobs and reviews report. An undefined figure is None."""

from datetime import datetime
from typing import Literal

from pydantic import BaseModel, ConfigDict

from labelflip.errors import ConflictError, OptionsError
from labelflip.options import Metric, Value

Interval = tuple[float, float]
OtherModel = Literal["without_group", "boosted_trees"]


class Record(BaseModel):
    model_config = ConfigDict(frozen=True, use_attribute_docstrings=True)


class Notice(Record):
    code: str
    message: str


class Figures(Record):
    """One model on one set of rows."""

    gap: float | None
    """Protected rate minus privileged rate; with many groups, the largest rate minus the smallest."""
    soft_gap: float | None
    """The gap with probabilities in place of decisions."""
    accuracy: float
    balanced_accuracy: float | None
    disparate_impact: float | None
    """Protected selection rate over privileged; with many groups, the smallest over the largest."""
    rates: dict[str, dict[str, float | None]]
    """By rate name, then group: `selection_rate`, and the rates that the metric compares."""
    gap_interval: Interval | None = None
    """95% interval. Only at the baseline, and on test rows at the stop."""
    rate_intervals: dict[str, dict[str, Interval | None]] | None = None
    """95% intervals of `rates`, wherever `gap_interval` is given."""
    disparate_impact_interval: Interval | None = None
    """95% interval, wherever `gap_interval` is given."""


class Point(Record):
    flips: int
    validation: Figures
    test: Figures | None


class Stop(Point):
    reached: bool
    """Whether the goal is met, with a model that is still of use, and not by harming the worst-off group."""


class Holdout(Record):
    """The same method, run again with some rows set aside as test rows."""

    baseline: Point
    stop: Stop


class RowCounts(Record):
    train: int
    validation: int
    test: int
    left_out: int
    """Rows with no label."""
    no_group: int
    """Labelled rows that count in no group's rate."""


class GroupSummary(Record):
    values: list[Value]
    """The table's values in this group; for crossed columns, one value for each column."""
    rows: int


class RankingHead(Record):
    total: int
    indices: list[int]
    """The first 1,000 ranked rows, by their 0-based position in the table."""
    iterated: int | None = None
    """For Retrain and ExpU: how many rows were refitted because the series was not accurate enough."""


class FlipCounts(Record):
    """The labels of one group that are flipped at the stop. `group` is None for rows in no group."""

    group: str | None
    to_favorable: int
    to_unfavorable: int


class CarryOver(Record):
    """Another model's figures before the flips and at the stop."""

    model: OtherModel
    before: Point
    after: Point


class Condition(Record):
    column: str
    operator: Literal["=", ">", "<="]
    value: Value | None
    """None stands for a missing value."""


class Subgroup(Record):
    description: str
    conditions: list[Condition]
    rows: int
    gap_without: float | None
    """The validation gap of a model refitted without these rows."""
    effect: float
    """How far the soft gap closes in that refit."""


class Proxy(Record):
    """A feature that stands in for the group."""

    column: str
    association: float
    """Cramér's V with the group: 0 is unrelated, 1 gives the group away."""


class Conclusion(Record):
    holds: bool | None
    """Whether rows that took no part bear the result out. Null if there are too few to tell."""
    message: str


class Change(Record):
    """A figure before the flips, and at the stop."""

    before: float | None
    after: float | None


class MovedSubgroup(Record):
    """Rows whose decisions the flips change."""

    description: str
    conditions: list[Condition]
    rows: int
    labelled_favorable: float
    """The share of their labels, as uploaded, that are favourable."""
    selection_rate: Change
    accuracy: Change


class SideEffects(Record):
    """What else the flips change, on the rows that `validation` figures come from."""

    rates: dict[str, dict[str, Change]]
    """By rate name, then group: the rates of every metric."""
    gaps: dict[Metric, Change]
    subgroups: list[MovedSubgroup]
    """Those whose selection rate moves most."""


class Annotator(Record):
    annotator: Value
    votes: int
    agreement: float | None
    """Of the other votes on the same items, the share that are for the same label."""
    lean: float | None
    """How much more often they vote favourably on `group` than the others would on the same items, beyond
    any habit that they show on all items. Null with too few votes."""
    lean_interval: Interval | None
    """95% interval. `flagged` takes a wider one, the more annotators there are."""
    group: str | None
    """`protected` or, of many groups, the one on which they lean most surely."""
    flagged: bool
    gap_without: float | None = None
    """For the first few who are flagged: the starting gap if the labels were decided without their votes."""


class AboutVotes(Record):
    """What jobs and reviews say of a table's votes."""

    annotators: list[Annotator] = []
    """The flagged ones and then those with most votes, up to 1,000. Empty if the table names none."""
    gap_without_flagged: float | None = None
    """The starting gap if the labels were decided without the votes of any who are flagged."""


class Result(AboutVotes):
    model: str = "a logistic regression"
    """The model that the figures are of, in words."""
    rows: RowCounts
    features: list[str]
    groups: dict[str, GroupSummary]
    left_out_groups: list[str] = []
    """Those with too few rows to count in the gap."""
    notices: list[Notice]
    ranking: RankingHead
    baseline: Point
    stop: Stop
    trajectory: list[Point]
    holdout: Holdout | None
    flipped: list[FlipCounts]
    carry_over: list[CarryOver]
    subgroups: list[Subgroup]
    proxies: list[Proxy]
    conclusion: Conclusion | None = None
    """Absent only from a job that version 0.1 stored, as is `side_effects`."""
    side_effects: SideEffects | None = None
    timings: dict[str, float]
    """Seconds by stage. Stages can overlap."""


StopReason = Literal["bias_removed", "tolerance_reached", "unlikely_to_help", "no_rows_left"]


class ReviewPoint(Point):
    """The model on the labels as corrected. `flips` counts the training labels that changed sides."""

    reviewed: int
    """How many rows had been judged."""


class Advice(Record):
    recommended: bool
    """Whether to stop reviewing."""
    reason: StopReason | None
    """Why to stop; null while reviewing should go on."""
    message: str
    expected_gain: float
    """To first order, how far the soft gap should close on reviewing a further tenth of the training rows.
    It is never more than the gap."""
    reviews_left: int | None = None
    """About how many more verdicts it should take until stopping is advised."""


class ErrorRates(Record):
    """Of one group's labels as uploaded. Null until the audit has drawn such a label."""

    wrongly_unfavorable: float | None
    """The share of its unfavourable labels that are wrong."""
    wrongly_favorable: float | None
    """The share of its favourable labels that are wrong."""


class LabelBias(Record):
    """What label errors do to the gap in the training labels' own favourable rates."""

    audited: int
    """The rows drawn at random that have a verdict."""
    between: tuple[str, str]
    """The gap is the first group's rate minus the second's: of many, the highest and lowest as uploaded."""
    uploaded_gap: float
    current_gap: float
    """With the corrections so far."""
    estimated_gap: float
    """If every row were reviewed."""
    interval: Interval
    """95% interval of `estimated_gap`."""
    error_rates: dict[str, ErrorRates]

    @property
    def hides_gap(self) -> bool:
        """Whether the gap is surely wider without the errors."""
        return max(self.interval[0], -self.interval[1]) > abs(self.uploaded_gap) + 1e-9


class ReviewResult(AboutVotes):
    reviewed: int
    """Rows whose standing verdict is a label."""
    corrected: int
    """Those of them whose verdict differs from the uploaded label."""
    abstained: int
    """Rows retired without a judgement."""
    disputed: int = 0
    """Rows whose reviewers are tied, or that await confirmation. They keep the uploaded label meanwhile."""
    agreement: float | None = None
    """Of the pairs of reviewers who labelled the same row, the share who agree."""
    label_bias: LabelBias | None = None
    """Null until the audit can say."""
    remaining: int
    """Training rows with no verdict, whether handed out or not."""
    rows: RowCounts
    features: list[str]
    groups: dict[str, GroupSummary]
    left_out_groups: list[str] = []
    """Those with too few rows to count in the gap."""
    baseline: ReviewPoint
    """With the labels as uploaded, and with intervals."""
    current: ReviewPoint
    """With every standing verdict applied, and with intervals."""
    trajectory: list[ReviewPoint]
    """From the baseline to the current point, by rows reviewed."""
    flipped: list[FlipCounts]
    """The corrected training labels, by group and direction."""
    stop: Advice
    notices: list[Notice]


ColumnType = Literal["number", "category", "boolean", "date", "text", "vector"]


class ColumnInfo(Record):
    name: str
    type: ColumnType
    missing: int
    """Cells that are empty or hold a marker such as NA."""
    distinct: int
    """Different values, apart from missing ones. Spellings of one value count once."""
    examples: list[Value]
    """The first few different values. Long texts and vectors are cut short."""


Channel = Literal["api", "label_studio_webhook", "label_studio_export"]


class Entry(Record):
    """A verdict in the audit trail."""

    index: int
    id: Value | None
    label: Value | None
    """Null for an abstention."""
    abstain: bool
    adjudicate: bool = False
    previous_label: Value
    """The row's label in the table that was under review when the verdict came."""
    reviewer: str | int | None
    decided_at: datetime | None
    received_at: datetime
    note: str | None
    source: Channel
    carried_from: str | None = None
    """The earlier review that first took the verdict."""


class RecordedVerdict(Entry):
    number: int
    """Its place in the order of arrival, from 1."""
    stands: bool
    """Whether it is its row's adjudication, or one of the votes that settle the row."""


def flips_to_make(stop: Stop, total: int, asked: int | None, option: str = "flips") -> int:
    """How many of `total` ranked labels a corrected table flips. `option` is how the caller asks."""
    if asked is None and not stop.reached:
        raise ConflictError(
            "stop_not_reached",
            "No count of flips gave a useful model that is fair enough, so there is no default. "
            f"Choose a count with {option}; the fairest was {stop.flips}.",
        )
    if asked is not None and asked > total:
        raise OptionsError("too_many_flips", f"flips can be at most {total}, the number of ranked rows.")
    return stop.flips if asked is None else asked
