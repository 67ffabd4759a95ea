"""Brings an earlier review's verdicts to a new export of the same project."""

from collections.abc import Sequence

from labelflip.errors import OptionsError
from labelflip.options import ProblemOptions, Verdict
from labelflip.results import Entry, Notice
from labelflip.review.roster import Fault, Roster
from labelflip.tables.matching import match_labels
from labelflip.wording import quote, tidy


def check_continues(earlier: ProblemOptions, request: ProblemOptions, *, same_table: bool) -> None:
    """Refuses verdicts on another question, or under other ids, which would correct the wrong cells."""
    if tidy(earlier.label.column) != tidy(request.label.column):
        cause = (
            f"The previous review judged column {quote(earlier.label.column)}, so its verdicts do not apply "
            f"to {quote(request.label.column)}. Use the same label column, or start without it."
        )
    elif not same_table and earlier.id_column is None:
        cause = "Verdicts carry over by id, and the previous review has no id_column. First continue it on "
        cause += "its own dataset, in a review that names one."
    elif not same_table and tidy(earlier.id_column or "") != tidy(request.id_column or ""):
        cause = f"Verdicts carry over by id, so id_column must be {quote(earlier.id_column)}, as before."
    else:
        return
    raise OptionsError("cannot_carry_over", cause)


def inherit_verdicts(
    earlier_id: str, trail: Sequence[Entry], roster: Roster, *, same_table: bool
) -> tuple[list[Entry], list[Notice]]:
    """The whole trail of each row that the new table still has, and a notice of the other rows."""
    key = "index" if same_table else "id"
    verdicts = [
        Verdict.model_construct(**entry.model_dump(include={key, "label", "abstain"}), reviewer="")
        for entry in trail
    ]
    found = roster.resolve(verdicts, "api")
    # Carrying only part of a row's trail could bring back a verdict that had been replaced.
    lost = {old.index for old, new in zip(trail, found, strict=True) if isinstance(new, Fault)}
    judged_labels = match_labels([entry.previous_label for entry in trail], roster.labels.classes)
    carried = []
    for old, new, judged in zip(trail, found, judged_labels, strict=True):
        if isinstance(new, Entry) and old.index not in lost:
            here = new.model_dump(include={"index", "id", "label"})
            here["previous_label"] = new.previous_label if judged is None else judged
            carried.append(old.model_copy(update=here | {"carried_from": old.carried_from or earlier_id}))
    message = (
        f"The verdicts on {len(lost):,} of the previous review's rows did not carry over, because this table "
        "lacks the row's id, a label for it, or the verdict's label. The previous review still has them."
    )
    return carried, [Notice(code="verdicts_not_carried", message=message)] if lost else []
