"""A column of labels: its classes, and which of them are favourable."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from labelflip.arrays import Bools, Ints
from labelflip.errors import OptionsError
from labelflip.wording import quote


@dataclass(frozen=True)
class Labels:
    column: str
    classes: pl.Series  # the different labels, in the table's own values
    is_favorable: Bools  # (classes,)
    codes: Ints  # (rows,) positions in `classes`; negative where a row has no label

    def opposites(self, training_rows: Ints) -> Ints:
        """For each class, what a flip turns it into: the commonest training label on the other side."""
        favored = self.is_favorable
        counts = np.bincount(self.codes[training_rows], minlength=len(favored))
        for side, members in (("favourable", favored), ("unfavourable", ~favored)):
            if not counts[members].any():
                raise OptionsError(
                    "label_not_two_classes",
                    f"None of the {len(training_rows):,} training rows has a label that is {side} in column "
                    f"{quote(self.column)}. The model needs both kinds to learn from.",
                )
        return np.where(favored, (counts * ~favored).argmax(), (counts * favored).argmax())
