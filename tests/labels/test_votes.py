from collections import Counter

import numpy as np
import polars as pl
import pytest

from labelflip.labels.votes import consensus


@pytest.mark.parametrize("seed", range(20))
def test_consensus_equals_a_count_by_hand(seed):
    random = np.random.default_rng(seed)
    sizes = {"row": 12, "who": random.integers(1, 7), "label": 3}
    votes = pl.DataFrame({name: random.integers(size, size=80) for name, size in sizes.items()})
    votes = votes.with_columns(time=random.permutation(80))
    expected = {}
    for row in set(votes["row"]):
        latest = {vote["who"]: vote for vote in votes.filter(row=row).sort("time").to_dicts()}.values()
        counts = Counter(vote["label"] for vote in latest)
        winner = max(latest, key=lambda vote: (counts[vote["label"]], vote["time"]))
        support = counts[winner["label"]]
        expected[row] = winner | {"support": support, "is_tied": [*counts.values()].count(support) > 1}
    assert {vote["row"]: vote for vote in consensus(votes).to_dicts()} == expected
