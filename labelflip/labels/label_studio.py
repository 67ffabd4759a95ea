"""Label Studio's exports. The full JSON export is turned into the flat form of its other two."""

import json
from collections.abc import Collection, Iterator
from typing import Any

from labelflip.errors import TableError
from labelflip.results import Notice
from labelflip.wording import json_text

TASK, ANNOTATOR, ANNOTATION, TIME = "id", "annotator", "annotation_id", "updated_at"
# What the flat exports add about each annotation.
BOOKKEEPING = (ANNOTATOR, ANNOTATION, "created_at", TIME, "lead_time")
ACCEPTED = "annotation.ground_truth"  # Only the full export says this.
_CONTROLS = ("choices", "rating", "number", "taxonomy", "datetime", "selected", "ranker")  # an answer's key
UNSURE_IDS = Notice(
    code="ids_may_not_be_tasks",
    message="In Label Studio's CSV export, a task's own field named id replaces the task's id, so "
    "predictions and webhooks could reach other tasks. Upload the JSON export for those. If the tasks have "
    "no such field, the CSV will do with the upload options item_column as id, and label_column.",
)


def is_task(record: object) -> bool:
    """Whether a JSON record is a task of the full export."""
    return (
        isinstance(record, dict)
        and "id" in record
        and isinstance(record.get("data"), dict)
        and isinstance(record.get("annotations"), list)
    )


def is_flat_export(names: Collection[str]) -> bool:
    """Whether these are the columns of a CSV or JSON_MIN export."""
    return all(name in names for name in (TASK, *BOOKKEEPING))


def annotation_rows(task: dict[str, Any], position: int) -> Iterator[dict[str, Any]]:
    """One row for each annotation that was not skipped, or one without answers if there is none."""
    try:
        annotations = [
            annotation for annotation in task["annotations"] if not annotation.get("was_cancelled")
        ]
        for annotation in annotations or [{}]:
            added = {
                **dict(_answers(annotation.get("result") or [])),
                **dict.fromkeys(BOOKKEEPING),
                ANNOTATOR: user_id(annotation.get("completed_by")),
                ANNOTATION: annotation.get("id"),
                ACCEPTED: annotation.get("ground_truth") is True,
                TIME: annotation.get(TIME) or annotation.get("created_at"),
            }
            # The prefix keeps a task's own fields apart from the answers until `plain_names` has seen all.
            yield {TASK: task["id"], "data": dict(task["data"]), **added}
    except AttributeError, KeyError, TypeError, ValueError:
        raise TableError(
            "invalid_task",
            f"The record at index {position} is not a whole Label Studio task. Export the project again.",
        ) from None


def user_id(user: Any) -> Any:
    """Some exports give a user as an object, and others as its id."""
    return user.get("id") if isinstance(user, dict) else user


def plain_names(names: Collection[str]) -> list[str]:
    """A task's field `data.age` is called `age`, unless an answer or the task's id has that name."""
    return [name if name.removeprefix("data.") in names else name.removeprefix("data.") for name in names]


def unwrapped(text: str) -> str | None:
    """An answer as the flat exports write it, such as `[{"rating": 4}]`, as the full export gives it."""
    try:
        wrapped = json.loads(text)
        (value,) = wrapped if isinstance(wrapped, list) else [wrapped]
        answer = _answer(value) if value.keys() < set(_CONTROLS) and value else text
    except ValueError, LookupError, AttributeError, TypeError, RecursionError:
        return text
    return answer if answer is None or isinstance(answer, str) else json_text(answer)


def _answers(result: list[dict[str, Any]]) -> Iterator[tuple[str, Any]]:
    for item in result:
        if item.get("type") in (*_CONTROLS, "pairwise", "textarea"):
            yield str(item["from_name"]), _answer(item["value"])


def _answer(value: dict[str, Any]) -> Any:
    """A single choice as itself, several as a JSON list, and a taxonomy's path as `animal > cat`."""
    answer = next((value[key] for key in (*_CONTROLS, "text") if key in value), None)
    if not isinstance(answer, list):
        return json_text(answer) if isinstance(answer, dict) else answer
    chosen = sorted(" > ".join(each) if isinstance(each, list) else each for each in answer)
    return json_text(chosen) if len(chosen) > 1 else next(iter(chosen), None)
