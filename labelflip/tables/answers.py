"""A label column and the votes behind it: a table's annotations, or cells that list answers."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import polars as pl

from labelflip.errors import OptionsError
from labelflip.labels.classes import Labels
from labelflip.labels.votes import NAMELESS, Votes, consensus, latest
from labelflip.options import Cut, Label
from labelflip.tables.inference.spelling import fold, unify
from labelflip.tables.levels import NO_LEVEL, exact_ids, exact_texts, levels_of
from labelflip.tables.lists import are_lists, as_column, has_lists, items_of
from labelflip.tables.matching import match_values, numbers_to_cut, within
from labelflip.tables.table import Column, Table
from labelflip.wording import quote


def lists_answers(column: Column, named: Sequence[object]) -> bool:
    """Whether each of its cells is a list of votes, given the labels that a caller has named."""
    return has_lists(column, only=True) and not are_lists(named)


def annotator_column(table: Table, label: Label) -> Column | None:
    """The column that says who gave the label column's answers. Argilla's goes by its name."""
    if label.annotator_column is not None:
        return table.column(label.annotator_column)
    return table.by_name.get(f"{table.column(label.column).name}.users")


def label_column(table: Table, label: Label) -> Column:
    """The column with one label in each cell: where it lists answers, their consensus."""
    column = table.column(label.column)
    if lists_answers(column, label.favorable_values):
        column = settled(column)
    # Among grades such as A and B, NA was taken for one more, but as a label it is none.
    is_unrated = (column.values == "NA").fill_null(False) if column.values.dtype == pl.String else None
    if is_unrated is not None and column.profile.info.distinct > 2 and "NA" not in label.favorable_values:
        column = replace(column, values=column.values.set(is_unrated, None))
    return numbers_to_cut(column) if isinstance(label.favorable, Cut) else column


def settled(column: Column) -> Column:
    """A column of lists of answers, as the answer that wins in each."""
    winners = consensus(_numbered(_listed(column.cells, None)))
    blank = pl.repeat(None, len(column.values), dtype=pl.String, eager=True)
    return as_column(column.name, blank.scatter(winners["row"], winners["text"]))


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
    column, named = table.column(label.column), annotator_column(table, label)
    votes, is_lists = table.votes(column.name), lists_answers(column, label.favorable_values)
    if votes is None and is_lists:
        votes = _listed(column.cells, named)
    elif votes is None and named is not None:
        own = {"who": exact_texts(named.cells), "text": exact_texts(column.cells)}
        votes = pl.DataFrame(own).with_row_index("row")
    elif votes is None:
        return None
    elif is_lists:
        items = items_of(votes["text"])
        votes = votes[items["cell"]].with_columns(items["text"])
    votes = latest(_numbered(votes))

    answers = as_column(column.name, votes["text"])
    levels = levels_of([answers])
    found = match_values(levels.values.to_list(), labels.classes)
    is_known = np.array([code is not None for code in found], dtype=bool)
    # An answer that won nowhere is numbered after the classes.
    codes = np.array([len(labels.classes) + at if code is None else code for at, code in enumerate(found)])
    favorable = np.append(labels.is_favorable, np.zeros(len(found), dtype=bool))[codes]
    if isinstance(label.favorable, Cut):
        numbers = levels.values.cast(pl.Float64, strict=False)
        favorable, is_known = within(numbers, label.favorable), numbers.is_not_null().to_numpy()
    elif isinstance(label.favorable, list):
        is_known[:] = True
    counts = np.append(is_known, False)[levels.codes] & (labels.codes[votes["row"].to_numpy()] != NO_LEVEL)
    answer, who = levels.codes[counts], unify(votes["name"].filter(counts))
    names = who.drop_nulls().unique(maintain_order=True)
    return Votes(
        row=votes["row"].to_numpy().astype(np.int64)[counts],
        who=who.cast(pl.Enum(names)).to_physical().cast(pl.Int64).fill_null(NAMELESS).to_numpy(),
        label=codes[answer],
        favorable=favorable[answer],
        names=exact_ids(names),
    )


def _listed(cells: pl.Series, annotators: Column | None) -> pl.DataFrame:
    votes = items_of(cells)
    if annotators is None:
        return votes.select(row="cell", who=pl.lit(None, pl.String), text="text")
    if not has_lists(annotators, only=True):
        raise OptionsError(
            "annotators_not_listed",
            f"The label's cells list answers, so those of column {quote(annotators.name)} must list who gave "
            "each, in the same order.",
        )
    # Where the two lists differ in length, as after a correction, nobody can say whose an answer is.
    size, names = pl.len().over("cell").alias("size"), items_of(annotators.cells).rename({"text": "who"})
    votes = votes.with_columns(size).join(
        names.with_columns(size), ["cell", "place", "size"], "left", maintain_order="left"
    )
    return votes.select(row="cell", who="who", text="text")


def _numbered(votes: pl.DataFrame) -> pl.DataFrame:
    """Lines of `row`, `who` and `text`, oldest first, as the votes that `consensus` takes."""
    votes = votes.with_columns(text=exact_texts(votes["text"]), name="who").drop_nulls("text")
    nobody = "\n" + pl.int_range(len(votes), eager=True).cast(pl.String)
    return votes.with_columns(
        who=fold(votes["who"]).fill_null(nobody), label=fold(votes["text"])
    ).with_row_index("time")
