"""From one row per annotation to one row per item, whose label is the annotators' consensus."""

import re
from collections.abc import Collection
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime

import polars as pl

from labelflip.errors import TableError
from labelflip.labels import label_studio
from labelflip.labels.label_studio import ACCEPTED, BOOKKEEPING, TASK
from labelflip.labels.votes import consensus, foremost
from labelflip.options import ReadOptions
from labelflip.tables.inference.nested import as_text
from labelflip.tables.inference.spelling import keys_of, voters_of
from labelflip.tables.levels import exact_ids, exact_texts
from labelflip.tables.names import find_name
from labelflip.wording import quote

Columns = dict[str, pl.Series]


@dataclass(frozen=True)
class Items:
    cells: Columns
    describes: dict[str, str]  # as in `Profile`, for the columns that do not describe their item
    annotations: pl.DataFrame = field(default_factory=pl.DataFrame)  # as `Table.read_annotations` gives them


def one_row_per_item(cells: Columns, options: ReadOptions) -> Items:
    """Decides each column by vote. A table that has one row for each item comes back as it is."""
    bookkeeping: list[str] = []
    if is_export := label_studio.is_flat_export(cells):
        bookkeeping = [*BOOKKEEPING, ACCEPTED] if ACCEPTED in cells else [*BOOKKEEPING]
        cells = cells if ACCEPTED in cells else _as_in_full_export(cells)
    if is_export and options.item_column in (None, TASK):
        log = _log(cells, TASK, label_studio.ANNOTATOR, [label_studio.TIME, label_studio.ANNOTATION])
        # The exports list tasks in different orders. A task's data is the same in all its rows, so whatever
        # differs is an answer.
        items = _collapse(cells, log, _first_lines(log).sort("row"), bookkeeping, options)
        is_unsure = cells[TASK].dtype == pl.String and options.item_column is None
        return replace(items, describes={TASK: "task_or_field"} if is_unsure else {})
    if options.item_column is None or options.label_column is None:
        return Items(cells, {})
    named = (options.item_column, options.label_column, options.annotator_column, options.time_column)
    item, label, annotator, time = (name and find_name(name, cells) for name in named)
    given = [name for name in (item, label, annotator, time) if name is not None]
    if not item or not label or len(set(given)) < len(given):
        raise TableError(
            "conflicting_options",
            "item_column, label_column, annotator_column and time_column must name different columns.",
        )
    log = _log(cells, item, annotator, [time] if time else [])
    items = _collapse(cells, log, _first_lines(log), {annotator, time, *bookkeeping} - {item, label}, options)
    return replace(
        items, describes={name: kind for name, kind in items.describes.items() if name not in (item, label)}
    )


def _as_in_full_export(cells: Columns) -> Columns:
    """JSON_MIN has several choices apart from single ones, and both flat exports wrap other answers."""
    plain: Columns = {}
    for name, column in cells.items():
        if column.dtype == pl.String and name.endswith(".choices"):
            name, column = name.removesuffix(".choices"), '{"choices": ' + column + "}"
        if column.dtype == pl.String and len(
            wrapped := column.filter(column.str.contains(r'^\[?\{"')).unique()
        ):
            column = column.replace(wrapped, pl.Series(map(label_studio.unwrapped, wrapped), dtype=pl.String))
        if name == "agreement" and column.cast(pl.Float64, strict=False).count() == column.count():
            continue  # Only these exports give the annotators' agreement.
        name = re.sub("^_data_", "data.", name)
        plain[name] = as_text(column).fill_null(as_text(plain[name])) if name in plain else column
    return plain


def _collapse(
    cells: Columns,
    log: pl.DataFrame,
    items: pl.DataFrame,
    dropped: Collection[str | None],
    options: ReadOptions,
) -> Items:
    item = log.join(items.with_row_index("item"), "row", "left", maintain_order="left")["item"]
    accepted = cells[ACCEPTED].gather(log["line"]) if ACCEPTED in dropped else False
    label = options.label_column and find_name(options.label_column, cells)
    log, first_lines = log.with_columns(row=item, accepted=accepted), items["first_line"]
    collapsed, describes, kept = {}, {}, [item.alias("row"), log["name"].alias("who"), log["accepted"]]
    for name, column in cells.items():
        if name in dropped:
            continue
        # Most columns only repeat their item's cell.
        if name != label and column.gather(log["line"]).equals(column.gather(first_lines.gather(item))):
            collapsed[name] = column.gather(first_lines)
            continue
        texts = exact_texts(column, options.missing).gather(log["line"])
        answers = log.with_columns(label=keys_of(texts)).drop_nulls("label")
        winners = consensus(foremost(answers.with_columns(side=0)) if log["accepted"].any() else answers)
        kept.append(texts.alias(f"answer_{len(collapsed)}"))
        collapsed[name] = column.gather(first_lines.clone().scatter(winners["row"], winners["line"]))
        if answers.n_unique(["row", "label"]) > len(winners):
            describes[name] = "annotation"
    return Items(collapsed, describes, pl.DataFrame(kept))


def _log(cells: Columns, item: str, annotator: str | None, clocks: list[str]) -> pl.DataFrame:
    """The annotations as votes without labels, earliest first. `row` is the item, `line` the file's row."""
    items = exact_ids(cells[item])
    if items.has_nulls():
        raise TableError(
            "missing_item",
            f"Column {quote(item)} is empty at index {items.is_null().arg_true()[0]}. "
            "Every annotation must name its item.",
        )
    rows = pl.int_range(len(items), eager=True)
    names = (
        pl.Series(dtype=pl.String).clear(len(rows)) if annotator is None else exact_texts(cells[annotator])
    )
    times = {f"time_{position}": _times(name, cells[name]) for position, name in enumerate(clocks)}
    log = pl.DataFrame({"line": rows, "row": items, "who": voters_of(names), "name": names, **times})
    return log.sort(*times, "line").drop(*times).with_row_index("time")


def _times(name: str, cells: pl.Series) -> pl.Series:
    if cells.dtype.is_temporal() or cells.dtype.is_numeric():
        return cells
    texts = exact_texts(cells)
    numbers = texts.cast(pl.Float64, strict=False)
    if numbers.null_count() == texts.null_count():
        return numbers
    moments = {}
    for text in texts.drop_nulls().unique(maintain_order=True):
        try:
            moment = datetime.fromisoformat(text)
        except ValueError:
            raise TableError(
                "unreadable_time",
                f"Column {quote(name)} holds {quote(text)}, which does not put annotations in a certain "
                "order. Write times like 2024-01-31T09:30:00Z, or as numbers.",
            ) from None
        moments[text] = moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()
    return texts.replace_strict(moments, default=None, return_dtype=pl.Float64)


def _first_lines(log: pl.DataFrame) -> pl.DataFrame:
    return log.group_by("row").agg(first_line=pl.col("line").min()).sort("first_line")
