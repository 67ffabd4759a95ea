"""From tables and options to a problem. Every refusal that depends on both happens here."""

import numpy as np
import polars as pl

from labelflip.arrays import Bools, Ints
from labelflip.errors import OptionsError
from labelflip.options import DEFAULT_LIMITS, Label, Limits, ProblemOptions, RankOptions
from labelflip.problem import Problem, Role
from labelflip.problem.agreement import check_agreement
from labelflip.problem.features import build_features
from labelflip.problem.groups import assign_groups, check_groups
from labelflip.problem.stack import Sources
from labelflip.tables.levels import NO_LEVEL, Levels, levels_of, unique_ids
from labelflip.tables.matching import require_levels
from labelflip.tables.table import Table
from labelflip.wording import listing, quote

_ROLES = {
    **dict.fromkeys(["train", "training"], Role.TRAIN),
    **dict.fromkeys(["validation", "valid", "val", "dev"], Role.VALIDATION),
    **dict.fromkeys(["test", "testing"], Role.TEST),
}


def build_problem(
    table: Table,
    options: ProblemOptions,
    *,
    validation: Table | None = None,
    test: Table | None = None,
    limits: Limits = DEFAULT_LIMITS,
) -> Problem:
    given = {Role.TRAIN: table, Role.VALIDATION: validation, Role.TEST: test}
    sources = Sources({role: source for role, source in given.items() if source is not None})
    _check_distinct_columns(table, options)
    disagreements = check_agreement(sources, options)

    labels = levels_of(sources.parts(options.label.column))
    rows = np.flatnonzero(labels.codes != NO_LEVEL)
    codes = labels.codes[rows]
    favored_levels = _favored_levels(labels, options.label)
    favorable = favored_levels[codes]

    role = _roles(sources, rows, options)
    train = np.flatnonzero(role == Role.TRAIN)
    suggestions = _suggestions(labels, codes[train], favored_levels)

    _check_flip_counts(options, len(train))

    groups = assign_groups(sources, rows, options, limits)
    steers_on_validation = bool((role == Role.VALIDATION).any())
    steering = role == (Role.VALIDATION if steers_on_validation else Role.TRAIN)
    kind = "validation" if steers_on_validation else "training"
    check_groups(groups, steering, favorable, options.metric, kind)

    ids = (
        pl.Series(dtype=pl.String)
        if options.id_column is None
        else unique_ids(table.column(options.id_column))
    )
    features, notices = build_features(sources, rows, train, favorable, options, limits)
    return Problem(
        features=features,
        favorable=favorable,
        role=role,
        group=groups.codes,
        groups=groups.summaries,
        group_columns=[table.column(name).name for name in options.group.names],
        rows=pl.DataFrame(
            {
                "index": np.concatenate([np.arange(source.rows) for source in sources.tables.values()])[rows],
                "id": ids.extend_constant(None, len(labels.codes) - len(ids)).gather(rows),
                "label": labels.decode(codes),
                "suggested_label": labels.decode(suggestions[codes]),
                "group": groups.values,
            }
        ),
        left_out=len(labels.codes) - len(rows),
        notices=[*disagreements, *notices],
    )


def _check_distinct_columns(table: Table, options: ProblemOptions) -> None:
    label = table.column(options.label.column).name
    if label in [table.column(name).name for name in options.group.names]:
        raise OptionsError(
            "conflicting_options",
            f"Column {quote(label)} cannot be both the label and the group. Choose another for one of them.",
        )


def _check_flip_counts(options: ProblemOptions, training_rows: int) -> None:
    most = max(options.trajectory.flips or [0]) if isinstance(options, RankOptions) else 0
    if most > training_rows:
        raise OptionsError(
            "too_many_flips",
            f"trajectory.flips asks for {most:,} flips, but there are only {training_rows:,} training rows.",
        )


def _favored_levels(labels: Levels, label: Label) -> Bools:
    values = labels.values.to_list()
    if len(values) < 2:
        held = f"only {listing(values)}" if values else "no labels"
        raise OptionsError(
            "label_not_two_classes",
            f"The label column {quote(labels.name)} holds {held}. "
            "It needs a favourable and an unfavourable value.",
        )
    wanted = label.favorable if isinstance(label.favorable, list) else [label.favorable]
    favored = np.isin(np.arange(len(values)), require_levels(wanted, labels, "favorable"))
    if len(values) > 2 and not isinstance(label.favorable, list):
        raise OptionsError(
            "label_not_two_classes",
            f"The label column {quote(labels.name)} has {len(values):,} values: {listing(values)}. "
            "Correct any that are mistakes, or list the favourable ones, as in "
            f'"favorable": [{quote(label.favorable)}]; all others are then unfavourable.',
        )
    if favored.all():
        raise OptionsError(
            "label_not_two_classes",
            f"favorable lists every value of column {quote(labels.name)}. Leave out the unfavourable ones.",
        )
    return favored


def _roles(sources: Sources, rows: Ints, options: ProblemOptions) -> Ints:
    if options.split is None or options.split.column is None:
        sizes = [source.rows for source in sources.tables.values()]
        role = np.repeat(np.array(list(sources.tables), dtype=np.int8), sizes)[rows]
        for expected in sources.tables.keys() - {Role.TRAIN}:
            if not (role == expected).any():
                raise OptionsError(
                    "no_labels",
                    f"The {expected.name.lower()} table has no labels. Add some, or leave it out.",
                )
        return role
    if len(sources.tables) > 1:
        raise OptionsError("conflicting_options", "Give a split column or separate tables, but not both.")
    split = levels_of(sources.parts(options.split.column)).take(rows)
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


def _suggestions(labels: Levels, training_codes: Ints, favored_levels: Bools) -> Ints:
    """For each level, the commonest training label on the other side."""
    counts = np.bincount(training_codes, minlength=len(favored_levels))
    for side, members in (("favourable", favored_levels), ("unfavourable", ~favored_levels)):
        if not counts[members].any():
            raise OptionsError(
                "label_not_two_classes",
                f"None of the {len(training_codes):,} training rows has a label that is {side} in column "
                f"{quote(labels.name)}. The model needs both kinds to learn from.",
            )
    return np.where(favored_levels, (counts * ~favored_levels).argmax(), (counts * favored_levels).argmax())
