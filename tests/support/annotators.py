"""Generated items with the votes of simulated annotators, one row for each vote."""

import numpy as np
import polars as pl

READING = {"item_column": "item", "annotator_column": "annotator", "label_column": "label"}
REQUEST = {
    "label": {"column": "label", "favorable": "keep"},
    "group": {"column": "group", "privileged": ["a"]},
}


def annotations(items=1_500, annotators=8, votes=3, harsh=0, seed=0, groups="ab", by=0.6):
    """Annotators differ in care and in strictness. The first `harsh` turn the share `by` of their
    favourable votes on the last group.
    """
    random = np.random.default_rng([seed, 14])
    group = random.integers(len(groups), size=items)
    numbers = random.normal(size=(items, 3)) - 0.4 * group[:, None] / (len(groups) - 1)
    merit = numbers @ [1.2, 0.8, 0.3] + 0.8 + random.logistic(size=items)
    # Steps that are never a whole turn give each item different annotators.
    steps = random.integers(1, (annotators - 1) // max(votes - 1, 1) + 1, size=(items, votes))
    steps[:, 0] = random.integers(annotators, size=items)
    item, who = np.repeat(np.arange(items), votes), (steps.cumsum(axis=1) % annotators).ravel()
    strictness, carelessness = random.normal(0, 0.4, annotators), random.uniform(0, 0.15, annotators)
    keeps = (merit[item] + random.normal(0, 0.6, len(item)) > strictness[who]) ^ (
        random.random(len(item)) < carelessness[who]
    )
    keeps &= ~((who < harsh) & (group[item] == len(groups) - 1) & (random.random(len(item)) < by))
    return pl.DataFrame(
        {
            "item": item,
            "annotator": who,
            "label": np.where(keeps, "keep", "remove"),
            "group": np.array(list(groups))[group[item]],
            **{f"x{at}": each[item].round(3) for at, each in enumerate(numbers.T)},
        }
    )
