"""How a result shows itself."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from html import escape

from labelflip.results import Notice
from labelflip.wording import visible


def with_notices(answer: str, notices: Sequence[Notice]) -> str:
    """The sentence, followed by what its reader must not miss."""
    return " ".join([answer, *(f"Notice: {notice.message}" for notice in notices)])


class Reported(ABC):
    """It prints as a sentence and its notices, and a notebook shows its report."""

    @abstractmethod
    def report(self) -> str:
        """The report: one HTML page that needs nothing else."""

    @abstractmethod
    def _answer(self) -> str: ...

    def __repr__(self) -> str:
        return visible(self._answer())

    def _repr_html_(self) -> str:
        # In a frame of its own, the page's styles cannot reach the notebook.
        frame = f'<iframe sandbox title="Report" width="100%" height="720" srcdoc="{escape(self.report())}">'
        return f"<p>{escape(visible(self._answer()))}</p>{frame}</iframe>"
