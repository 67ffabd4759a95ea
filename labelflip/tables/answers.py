"""A label column and the votes behind it: a table's annotations, or cells that list answers."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import polars as pl

from labelflip.errors import OptionsError
from labelflip.labels.classes import Labels
from labelflip.labels.votes import NAMELESS, Votes, consensus, foremost, latest
from labelflip.options import Cut, Label
from labelflip.tables.inference.nested import as_text
from labelflip.tables.inference.spelling import keys_of, unify, voters_of
from labelflip.tables.levels import NO_LEVEL, exact_ids, exact_texts, levels_of
from labelflip.tables.lists import are_lists, as_column, has_lists, items_of
from labelflip.tables.matching import match_values, numbers_to_cut, on_side, within
from labelflip.tables.table import Column, Table


def lists_answers(column: Column, named: Sequence[object]) -> bool:
    """Whether each of its cells is a list of votes, given the labels that a caller has named."""
    return has_lists(column.values, only=True) and not are_lists(named)


def annotator_column(table: Table, label: Label) -> Column | None:
    """The column that says who gave the label column's answers. Argilla's goes by its name."""
    if label.annotator_column is not None:
        return table.column(label.annotator_column)
    return table.by_name.get(f"{table.column(label.column).name}.users")


def label_column(table: Table, label: Label) -> Column:
    """The column with one label in each cell. Where there are votes, it is on the side that most are on."""
    column = table.column(label.column)
    is_lists = lists_answers(column, label.favorable_values)
    can_split = isinstance(label.favorable, list | Cut) and column.type != "boolean"
    has_many_classes = can_split and len(table.read_annotations()) > table.rows
    if (is_lists or has_many_classes) and (votes := _votes(table, label)) is not None:
        winners = consensus(foremost(votes))
        texts = pl.repeat(None, table.rows, dtype=pl.String, eager=True).scatter(
            winners["row"], winners["text"]
        )
        cells = texts if is_lists else texts.cast(column.cells.dtype, strict=False).fill_null(column.cells)
        column = replace(as_column(column.name, texts, missing=""), read_cells=cells.clone)
    # Among grades such as A and B, NA was taken for one more, but as a label it is none.
    is_unrated = (column.values == "NA").fill_null(False) if column.values.dtype == pl.String else None
    if is_unrated is not None and column.profile.info.distinct > 2 and "NA" not in label.favorable_values:
        column = replace(column, values=column.values.set(is_unrated, None))
    return numbers_to_cut(column) if isinstance(label.favorable, Cut) else column


def labels_of(parts: Sequence[Column], label: Label) -> Labels:
    """From each table's `label_column`. A favourable value that never occurs is passed over."""
    levels = levels_of(parts)
    if isinstance(label.favorable, Cut):
        is_favorable = within(levels.values, label.favorable)
        return Labels(levels.name, levels.values, is_favorable, levels.codes, is_ordered=True)
    favored = match_values(label.favorable_values, levels.values)
    is_favorable = np.isin(np.arange(len(levels.values)), [code for code in favored if code is not None])
    # Several numbers at one end are a rating's, as in [4, 5]. A single one may be a mere code.
    is_one_end = is_favorable.sum() > 1 and np.count_nonzero(np.diff(is_favorable)) == 1
    is_ordered = bool(is_one_end and levels.values.dtype.is_numeric())
    return Labels(levels.name, levels.values, is_favorable, levels.codes, is_ordered)


def votes_of(table: Table, label: Label, labels: Labels) -> Votes | None:
    """The votes that count, by the table's rows. None if the table has its labels alone."""
    if (votes := _votes(table, label)) is None:
        return None
    levels = levels_of([as_column(label.column, votes["text"], missing="")])
    found = match_values(levels.values.to_list(), labels.classes)
    # An answer that won nowhere is numbered after the classes. Beside just two, it is neither of them.
    codes = np.array(
        [len(labels.classes) + at if code is None else code for at, code in enumerate(found)], dtype=np.int64
    )[levels.codes]
    counts = (codes < len(labels.classes)) | isinstance(label.favorable, list | Cut)
    counts &= labels.codes[votes["row"].to_numpy()] != NO_LEVEL
    votes = votes.filter(counts)
    who = unify(votes["name"])
    names = who.drop_nulls().unique(maintain_order=True)
    return Votes(
        row=votes["row"].to_numpy().astype(np.int64),
        who=who.cast(pl.Enum(names)).to_physical().cast(pl.Int64).fill_null(NAMELESS).to_numpy(),
        label=codes[counts],
        favorable=votes["side"].to_numpy(),
        accepted=votes["accepted"].to_numpy(),
        names=exact_ids(names),
    )


def _votes(table: Table, label: Label) -> pl.DataFrame | None:
    """Each annotator's latest on each row, as `foremost` takes them, with their `text` and `name`."""
    column, named = table.column(label.column), annotator_column(table, label)
    votes, is_lists = table.votes(column.name), lists_answers(column, label.favorable_values)
    if votes is not None and label.annotator_column is not None and len(votes) > table.rows:
        raise OptionsError(
            "conflicting_options",
            "The table came with one row per annotation. Name its annotators in the upload option "
            "annotator_column, and leave out label.annotator_column.",
        )
    if votes is None or label.annotator_column is not None:
        if named is None and not is_lists:
            return None
        who = pl.lit(None, pl.String) if named is None else exact_texts(named.cells)
        votes = as_text(column.cells).set(column.values.is_null(), None).to_frame("text")
        votes = votes.with_columns(who=who, accepted=False).with_row_index("row").drop_nulls("text")
    if is_lists:
        votes = _listed(votes)
    favorable = label.favorable if isinstance(label.favorable, Cut) else label.favorable_values
    votes = votes.with_columns(
        name="who",
        who=voters_of(votes["who"]),
        label=keys_of(votes["text"]),
        side=on_side(votes["text"], favorable),
    )
    return latest(votes.drop_nulls("side").with_row_index("time"))


def _listed(lines: pl.DataFrame) -> pl.DataFrame:
    """A line for each answer in the lists. Where `who` is a list too, it goes with them."""
    size, answers = pl.len().over("cell").alias("size"), items_of(lines["text"])
    votes = lines[answers["cell"]].with_columns(text=exact_texts(answers["text"]))
    if has_lists(lines["who"], only=True):
        # Where the two differ in length, as after a correction, nobody can say whose an answer is.
        names = items_of(lines["who"]).rename({"text": "who"}).with_columns(size)
        paired = answers.with_columns(size).join(
            names, ["cell", "place", "size"], "left", maintain_order="left"
        )
        votes = votes.with_columns(paired["who"])
    return votes.drop_nulls("text")
