"""From one row per annotation to one row per item, whose label is the annotators' consensus."""

from datetime import UTC, datetime

import polars as pl

from labelflip.errors import TableError
from labelflip.labels import label_studio
from labelflip.labels.votes import consensus
from labelflip.options import ReadOptions
from labelflip.tables.inference.spelling import fold
from labelflip.tables.levels import exact_ids, exact_texts
from labelflip.tables.names import find_name
from labelflip.wording import quote

Cells = dict[str, pl.Series]


def one_row_per_item(cells: Cells, options: ReadOptions) -> tuple[Cells, list[str]]:
    """The items, and the columns that differ within an item. Other tables come back as they are."""
    is_export = label_studio.is_flat_export(cells)
    if is_export and options.item_column in (None, label_studio.TASK):
        return _tasks(cells, options), []
    if options.item_column is None or options.label_column is None:
        return cells, []
    named = (options.item_column, options.label_column, options.annotator_column, options.time_column)
    item, label, annotator, time = (name and find_name(name, cells) for name in named)
    given = [name for name in (item, label, annotator, time) if name is not None]
    if not item or not label or len(set(given)) < len(given):
        raise TableError(
            "conflicting_options",
            "item_column, label_column, annotator_column and time_column must name different columns.",
        )
    log = _log(cells, item, annotator, [time] if time else [])
    items = _first_lines(log)
    dropped = {annotator, time, *(label_studio.BOOKKEEPING if is_export else [])} - {item, label}
    collapsed, varying = {}, []
    for name, column in cells.items():
        if name in dropped:
            continue
        answers = _answers(log, column, options.missing)
        collapsed[name] = _pick(column, items, consensus(answers) if name == label else answers)
        if name not in (item, label) and _varies(answers):
            varying.append(name)
    return collapsed, varying


def _tasks(cells: Cells, options: ReadOptions) -> Cells:
    """A task's data is the same in all its rows, so whatever differs is an answer to vote on."""
    log = _log(cells, label_studio.TASK, label_studio.ANNOTATOR, [label_studio.TIME, label_studio.ANNOTATION])
    items = _first_lines(log).sort("row")  # the exports list tasks in different orders
    collapsed = {}
    for name, column in cells.items():
        if name not in label_studio.BOOKKEEPING:
            answers = _answers(log, column, options.missing)
            collapsed[name] = _pick(column, items, consensus(answers) if _varies(answers) else answers)
    return collapsed


def _log(cells: Cells, item: str, annotator: str | None, clocks: list[str]) -> pl.DataFrame:
    """The annotations as votes without labels, earliest first. `row` is the item, `line` the file's row."""
    items = exact_ids(cells[item])
    if items.has_nulls():
        raise TableError(
            "missing_item",
            f"Column {quote(item)} is empty at index {items.is_null().arg_true()[0]}. "
            "Every annotation must name its item.",
        )
    rows = pl.int_range(len(items), eager=True)
    # An annotation by nobody in particular is a vote of its own.
    nobody = "\n" + rows.cast(pl.String)
    annotators = nobody if annotator is None else fold(exact_texts(cells[annotator])).fill_null(nobody)
    times = {f"time_{position}": _times(name, cells[name]) for position, name in enumerate(clocks)}
    log = pl.DataFrame({"line": rows, "row": items, "who": annotators, **times})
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


def _answers(log: pl.DataFrame, column: pl.Series, missing: str | None) -> pl.DataFrame:
    """The annotations that fill this column, as votes for its values."""
    keys = (
        column.hash().set(column.is_null(), None)
        if column.dtype.is_nested()
        else fold(exact_texts(column, missing))
    )
    return log.with_columns(label=keys.gather(log["line"])).drop_nulls("label")


def _varies(answers: pl.DataFrame) -> bool:
    return answers.n_unique(["row", "label"]) > answers["row"].n_unique()


def _first_lines(log: pl.DataFrame) -> pl.DataFrame:
    return log.group_by("row").agg(first_line=pl.col("line").min()).sort("first_line")


def _pick(column: pl.Series, items: pl.DataFrame, answers: pl.DataFrame) -> pl.Series:
    """Each item's cell from its last answer or, if it has none, from its first line."""
    chosen = items.join(answers.unique("row", keep="last"), on="row", how="left", maintain_order="left")
    return column.gather(chosen["line"].fill_null(chosen["first_line"]))
