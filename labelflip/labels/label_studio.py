"""Label Studio's exports. The full JSON export is turned into the flat form of its other two."""

from collections.abc import Collection, Iterator
from typing import Any

from labelflip.errors import TableError
from labelflip.wording import json_text

TASK, ANNOTATOR, ANNOTATION, TIME = "id", "annotator", "annotation_id", "updated_at"
# What the flat exports add about each annotation.
BOOKKEEPING = (ANNOTATOR, ANNOTATION, "created_at", TIME, "lead_time")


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
                TIME: annotation.get(TIME) or annotation.get("created_at"),
            }
            # The prefix keeps a task's own fields apart from the answers until `plain_names` has seen all.
            yield {TASK: task["id"], "data": dict(task["data"]), **added}
    except (AttributeError, KeyError, TypeError, ValueError):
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


def _answers(result: list[dict[str, Any]]) -> Iterator[tuple[str, Any]]:
    for item in result:
        if item.get("type") in ("choices", "rating", "number"):
            answer = item["value"].get(item["type"])
            if isinstance(answer, list):
                answer = json_text(sorted(answer)) if len(answer) > 1 else next(iter(answer), None)
            yield str(item["from_name"]), answer
