"""Label Studio's annotations as verdicts, and rankings as its predictions."""

import json
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path
from typing import Any

import polars as pl
from pydantic import ValidationError

from labelflip.errors import OptionsError, TableError
from labelflip.labels import label_studio
from labelflip.labels.label_studio import ACCEPTED, ANNOTATION, ANNOTATOR, BOOKKEEPING, TASK, TIME, UNSURE_IDS
from labelflip.options import Limits, ProblemOptions, Verdict
from labelflip.tables.formats.archives import unpacked
from labelflip.tables.formats.records import json_records
from labelflip.tables.formats.text import TextFile
from labelflip.wording import listing, quote

VERDICT_ACTIONS = ("ANNOTATION_CREATED", "ANNOTATIONS_CREATED", "ANNOTATION_UPDATED")


@dataclass
class Harvest:
    """The verdicts in some tasks. `control` names the answer that holds the label."""

    control: str
    since: datetime | None = None
    verdicts: list[Verdict] = field(default_factory=list)
    ignored: Counter[str] = field(default_factory=Counter)
    controls: set[str] = field(default_factory=set)  # every answer's name

    def add(self, task: dict[str, Any], position: int) -> None:
        """Takes a task's annotations as verdicts, or counts why they are not."""
        rows = [row for row in label_studio.annotation_rows(task, position) if row[ANNOTATION] is not None]
        by_id = {str(annotation.get("id")): annotation for annotation in task["annotations"]}
        self.ignored["skipped"] += len(task["annotations"]) - len(rows)
        for row in rows:
            # A task's data stays nested, so a field of the same name cannot pass for an answer.
            answers = {name: row[name] for name in row.keys() - {TASK, "data", ACCEPTED, *BOOKKEEPING}}
            self.controls.update(answers)
            if answers.get(self.control) is None:
                self.ignored["no_answer"] += 1
                continue
            annotation = by_id[str(row[ANNOTATION])]
            try:
                verdict = Verdict(
                    id=row[TASK],
                    label=answers[self.control],
                    # An edited annotation keeps its first author's name.
                    reviewer=label_studio.user_id(annotation.get("updated_by")) or row[ANNOTATOR],
                    adjudicate=row[ACCEPTED],
                    decided_at=row[TIME] or "",
                )
            except ValidationError:
                raise TableError(
                    "invalid_task",
                    f"An annotation of the task at index {position} lacks a valid task id, answer or "
                    "updated_at. Send it as Label Studio wrote it.",
                ) from None
            if self.since and verdict.decided_at and verdict.decided_at <= self.since:
                self.ignored["earlier"] += 1
            else:
                self.verdicts.append(verdict)


def check_keyed_by_task(options: ProblemOptions, result_json: str | None) -> None:
    """Raises OptionsError unless the rows of this job or review surely go by Label Studio's task id."""
    if UNSURE_IDS.code in (each["code"] for each in json.loads(result_json or "{}").get("notices", [])):
        raise OptionsError("no_task_ids", UNSURE_IDS.message)
    if options.id_column != TASK:
        raise _not_tasks()


def read_webhook(action: str, annotations: list[dict[str, Any]], control: str) -> Harvest:
    """The verdicts in the annotations of one webhook event."""
    harvest = Harvest(control)
    if action in VERDICT_ACTIONS:
        for position, annotation in enumerate(annotations):
            harvest.add({TASK: annotation.get("task"), "data": {}, "annotations": [annotation]}, position)
    else:
        harvest.ignored["other_action"] += 1
    return harvest


def read_export(path: Path, control: str, since: datetime, limits: Limits) -> Harvest:
    """The verdicts in a JSON export of a project: its annotations that were saved after `since`."""
    harvest = Harvest(control, since)
    for position, task in enumerate(_tasks(path, limits)):
        harvest.add(task, position)
    if harvest.controls and control not in harvest.controls:
        raise OptionsError(
            "unknown_control",
            f"No annotation has an answer named {quote(control)}. Set from_name to the control that holds "
            f"the label: {listing(sorted(harvest.controls))}.",
        )
    return harvest


def _tasks(path: Path, limits: Limits) -> Iterator[dict[str, Any]]:
    with (
        unpacked(path, limits, "The export") as content,
        content.open(encoding=TextFile.of(content).encoding) as file,
    ):
        try:
            is_export = bool(file.read(4096).strip())  # A download that failed must not pass for no news.
            file.seek(0)
            for record in json_records(file, limits)[1]:
                if not (is_export := label_studio.is_task(record)):
                    break
                yield record
            cause = "Its JSON-MIN and CSV exports do not tell a reviewer's answer from a field of the task."
        except (TableError, UnicodeError) as error:
            is_export, cause = False, getattr(error, "message", "It is not text.")
    if not is_export:
        raise TableError(
            "not_an_export", f"This is not a whole Label Studio export in the format JSON. {cause}"
        )


def predictions_json(task_ids: pl.Series, model_version: str) -> str:
    """The first task has the lowest score, since that is the one that uncertainty sampling serves first."""
    if not task_ids.dtype.is_integer() or task_ids.has_nulls():
        raise _not_tasks()
    frame = task_ids.to_frame("task").with_columns(
        model_version=pl.lit(model_version),
        score=pl.int_range(1, pl.len() + 1) / pl.len(),
        result=pl.lit([], dtype=pl.List(pl.Int8)),
    )
    return frame.write_json()


def _not_tasks() -> OptionsError:
    return OptionsError(
        "no_task_ids",
        "Label Studio knows rows by task id. Upload one of its exports, and start the job or review with "
        f'"id_column": "{TASK}".',
    )
