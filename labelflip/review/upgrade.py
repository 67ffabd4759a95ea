"""Verdicts that were stored when one stood for each row, whoever gave the others."""

from collections import defaultdict
from collections.abc import Sequence

from labelflip.results import Entry
from labelflip.review.log import voter_of


def with_rulings(trail: Sequence[Entry], fingerprints: Sequence[int]) -> list[Entry]:
    """The trail with the verdict that stood marked as an adjudication, wherever votes might differ.

    That was the one decided last or, if none had a date, the first to arrive.
    """

    def precedence(at: int) -> tuple[float, int]:
        decided_at = trail[at].decided_at
        return (-float("inf"), -at) if decided_at is None else (decided_at.timestamp(), fingerprints[at])

    by_row = defaultdict(list)
    for at, entry in enumerate(trail):
        by_row[entry.index].append(at)
    stood = set()
    for row in by_row.values():
        best = max(row, key=precedence)
        # One reviewer's last word stands as it is.
        is_last_word = best == row[-1] and len({voter_of(trail[at].reviewer) for at in row}) == 1
        if len({trail[at].label for at in row}) > 1 and not is_last_word:
            stood.add(best)
    return [entry.model_copy(update={"adjudicate": at in stood}) for at, entry in enumerate(trail)]
