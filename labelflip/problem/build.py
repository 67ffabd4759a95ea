"""From tables and options to a problem, refusing options that do not fit the tables."""

from dataclasses import replace

import numpy as np
import polars as pl

from labelflip.arrays import Floats, Ints
from labelflip.errors import OptionsError
from labelflip.fairness.cells import MIN_GROUP_ROWS
from labelflip.labels.classes import Labels
from labelflip.labels.label_studio import UNSURE_IDS
from labelflip.options import DEFAULT_LIMITS, Cut, Label, Limits, Model, ProblemOptions
from labelflip.problem import Problem, Role
from labelflip.problem.agreement import check_agreement
from labelflip.problem.features import build_features
from labelflip.problem.groups import Groups, assign_groups, check_groups
from labelflip.problem.mentions import Mentions
from labelflip.problem.stack import Stack
from labelflip.results import Notice
from labelflip.tables.answers import annotator_column, label_column, labels_of, votes_of
from labelflip.tables.levels import NO_LEVEL, levels_of, unique_ids
from labelflip.tables.matching import require_values
from labelflip.tables.table import Table
from labelflip.wording import listing, quote

_ROLES = {
    **dict.fromkeys(["train", "training"], Role.TRAIN),
    **dict.fromkeys(["validation", "valid", "val", "dev"], Role.VALIDATION),
    **dict.fromkeys(["test", "testing"], Role.TEST),
}


def without_run_options(options: ProblemOptions) -> ProblemOptions:
    """Resets the options that have no bearing on the problem, so that more jobs can share one."""
    seed = options.seed if options.text else 0
    return options.model_copy(update={"tolerance": 0.0, "min_ratio": None, "model": Model(), "seed": seed})


def build_problem(
    table: Table,
    options: ProblemOptions,
    *,
    validation: Table | None = None,
    test: Table | None = None,
    limits: Limits = DEFAULT_LIMITS,
    check: bool = True,
    outline: bool = False,
) -> Problem:
    """The table's labelled rows as features, labels, groups and roles, followed by those of the others.

    Raises OptionsError where the options do not fit the tables, and LimitError past a limit. Without
    `check`, that leaves out `Problem.checked`. An `outline` skips the slow work on text: it is for checks.
    """
    options = without_run_options(options)  # So that a cache cannot leave out one that matters.
    given = {Role.TRAIN: table, Role.VALIDATION: validation, Role.TEST: test}
    stack = Stack({role: each for role, each in given.items() if each is not None}, outline)
    label_name, *group_columns = (
        table.column(name).name for name in (options.label.column, *options.group.names)
    )
    if (who := annotator_column(table, options.label)) and who.name in (label_name, *group_columns):
        raise OptionsError("conflicting_options", "label.annotator_column cannot be the label or the group.")
    if label_name in group_columns:
        raise OptionsError(
            "conflicting_options",
            f"Column {quote(label_name)} cannot be both the label and the group. Choose another for "
            "one of them.",
        )
    stack.parts(label_name)  # It names the table that lacks the column.
    label_parts = [label_column(each, options.label) for each in stack.tables.values()]
    mentions = [Mentions.of(stack, name, options.group) for name in dict.fromkeys(group_columns)]
    worded = [] if isinstance(options.label.favorable, Cut) else [label_parts]
    disagreements = check_agreement(stack, worded + [each.parts for each in mentions if not each.is_cut])

    labels = labels_of(label_parts, options.label)
    _check_classes(labels, options.label)
    rows = np.flatnonzero(labels.codes != NO_LEVEL)
    codes = labels.codes[rows]
    favorable, role = labels.is_favorable[codes], _roles(stack, rows, options)
    train = np.flatnonzero(role == Role.TRAIN)
    opposites = labels.opposites(rows[train])

    groups = assign_groups(mentions, rows, options, limits)
    steers = Role.VALIDATION if (role == Role.VALIDATION).any() else Role.TRAIN
    kind = "training" if steers == Role.TRAIN else "validation"
    check_groups(groups, role == steers, favorable, options.metric, kind)

    id_column = options.id_column
    ids = pl.Series(dtype=pl.String) if id_column is None else unique_ids(table.column(id_column))
    if id_column is not None and table.column(id_column).profile.describes == "task_or_field":
        disagreements.append(UNSURE_IDS)
    features, notices, objections = build_features(
        stack,
        rows,
        role,
        favorable,
        options,
        limits,
        {each.name: each for each in mentions if each.is_lists},
    )
    votes = votes_of(table, options.label, labels)
    listed = {
        "index": np.concatenate([np.arange(each.rows) for each in stack.tables.values()])[rows],
        "id": ids.extend_constant(None, len(labels.codes) - len(ids)).gather(rows),
        "label": labels.classes.gather(codes),
        "suggested_label": labels.classes.gather(opposites[codes]),
        "group": groups.values,
    }
    problem = Problem(
        features=features,
        favorable=favorable,
        role=role,
        membership=groups.membership,
        group=groups.codes,
        groups=groups.summaries,
        group_columns=group_columns,
        rows=pl.DataFrame(listed),
        own_rows=int(np.searchsorted(rows, table.rows)),
        left_out=len(labels.codes) - len(rows),
        notices=[*disagreements, *groups.notices, *notices, *_about_rows(groups, role)],
        objections=objections,
        limits=limits,
        labels=replace(labels, codes=codes),
        votes=replace(votes, row=rows.searchsorted(votes.row)) if votes and len(votes.row) else None,
        prediction=None if options.prediction_column is None else _prediction(table, options, rows),
    )
    return problem.checked() if check else problem


def _about_rows(groups: Groups, role: Ints) -> list[Notice]:
    sizes = np.sort(((role == Role.TEST) @ groups.membership)[:-1])
    message = (
        f"The test rows are too few to show a gap: that takes {MIN_GROUP_ROWS} in each of two groups, and "
        f"the two largest have {sizes[-1]:,.0f} and {sizes[-2]:,.0f}."
    )
    is_small = Role.TEST in role and sizes[-2] < MIN_GROUP_ROWS
    return [Notice(code="few_test_rows", message=message)] if is_small else []


def _prediction(table: Table, options: ProblemOptions, rows: Ints) -> Floats:
    column = table.column(options.prediction_column or "")
    if column.name == table.column(options.label.column).name:
        raise OptionsError("conflicting_options", "prediction_column cannot be the label column.")
    if column.type != "number" or column.profile.strays or not column.values.is_between(0, 1).all():
        raise OptionsError(
            "not_probabilities",
            f"prediction_column needs probabilities from 0 to 1, but column {quote(column.name)} holds other "
            "values. Give each row's probability of a favourable label, or leave its cell empty.",
        )
    # The rows of other tables are never ranked, so they need none.
    padded: Floats = np.append(column.values.cast(pl.Float64).to_numpy(), np.nan)
    return padded[np.minimum(rows, table.rows)]


def _check_classes(labels: Labels, label: Label) -> None:
    values = labels.classes.to_list()
    if len(values) < 2:
        held = f"only {listing(values)}" if values else "no labels"
        raise OptionsError(
            "label_not_two_classes",
            f"The label column {quote(labels.column)} holds {held}. "
            "It needs a favourable and an unfavourable value.",
        )
    if labels.is_favorable.sum() < len(label.favorable_values):
        require_values(label.favorable_values, labels.classes, labels.column, "favorable")
    if len(values) > 2 and not isinstance(label.favorable, list | Cut):
        raise OptionsError(
            "label_not_two_classes",
            f"The label column {quote(labels.column)} has {len(values):,} values: {listing(values)}. "
            "Correct any that are mistakes, or list the favourable ones, as in "
            f'"favorable": [{quote(label.favorable)}]; all others are then unfavourable.'
            + (' A rating takes a cut, as in {"ge": 4}.' if labels.classes.dtype.is_numeric() else ""),
        )
    if isinstance(label.favorable, Cut) and len(set(labels.is_favorable)) < 2:
        raise OptionsError(
            "label_not_two_classes",
            f"The labels in column {quote(labels.column)} run from {values[0]} to {values[-1]}, all on one "
            "side of the cut. Choose a cut between them.",
        )
    if labels.is_favorable.all():
        raise OptionsError(
            "label_not_two_classes",
            f"favorable lists every value of column {quote(labels.column)}. Leave out the unfavourable ones.",
        )


def _roles(stack: Stack, rows: Ints, options: ProblemOptions) -> Ints:
    if options.split is None or options.split.column is None:
        sizes = [each.rows for each in stack.tables.values()]
        role = np.repeat(np.array(list(stack.tables), dtype=np.int8), sizes)[rows]
        for expected in stack.tables.keys() - {Role.TRAIN}:
            if not (role == expected).any():
                raise OptionsError(
                    "no_labels",
                    f"The {expected.name.lower()} table has no labels. Add some, or leave it out.",
                )
        return role
    if len(stack.tables) > 1:
        raise OptionsError("conflicting_options", "Give a split column or separate tables, but not both.")
    split = levels_of(stack.parts(options.split.column)).take(rows)
    values = split.values.to_list()
    role = np.array([*(_ROLES.get(str(value).lower(), -1) for value in values), -1], np.int8)[split.codes]
    if (unknown := np.flatnonzero(role < 0)).size:
        code = split.codes[unknown[0]]
        found = "is empty" if code == NO_LEVEL else f"holds {quote(values[code])}"
        raise OptionsError(
            "unknown_split",
            f"The split column {quote(split.name)} {found} at index {rows[unknown[0]]}. "
            "Every labelled row needs train, validation or test.",
        )
    return role
