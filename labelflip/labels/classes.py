"""A column of labels: its classes, and which of them are favourable."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from labelflip.arrays import Bools, Floats, Ints
from labelflip.errors import OptionsError
from labelflip.wording import quote


@dataclass(frozen=True)
class Labels:
    column: str
    classes: pl.Series  # the different labels, in the table's own values
    is_favorable: Bools  # (classes,)
    codes: Ints  # (rows,) positions in `classes`; negative where a row has no label
    is_ordered: bool = False  # whether the classes are ascending ratings

    def opposites(self, training_rows: Ints) -> Ints:
        """For each class, the nearest rating on the other side or else the commonest training label there."""
        favored = self.is_favorable
        counts = np.bincount(self.codes[training_rows], minlength=len(favored))
        for side, members in (("favourable", favored), ("unfavourable", ~favored)):
            if not counts[members].any():
                raise OptionsError(
                    "label_not_two_classes",
                    f"None of the {len(training_rows):,} training rows has a label that is {side} in column "
                    f"{quote(self.column)}. The model needs both kinds to learn from.",
                )
        if self.is_ordered:
            ratings = self.classes.to_numpy().astype(float)
            return np.where(
                favored, *(_nearest(ratings, side & (counts > 0)) for side in (~favored, favored))
            )
        return np.where(favored, (counts * ~favored).argmax(), (counts * favored).argmax())


def _nearest(ascending: Floats, among: Bools) -> Ints:
    candidates = np.flatnonzero(among)
    midpoints = (ascending[candidates[1:]] + ascending[candidates[:-1]]) / 2
    return candidates[midpoints.searchsorted(ascending)]
