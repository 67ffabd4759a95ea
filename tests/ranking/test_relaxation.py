import pytest

import labelflip

CROSSED = {
    "label": {"column": "approved", "favorable": "yes"},
    "id_column": "applicant_id",
    "group": {"columns": ["gender", "education"]},
    "holdout": 0,
    "trajectory": {"points": 2},
}


# On these, rounding the shares without hardening them misses the band. Ranking by effect needs 14% to 20%.
@pytest.mark.parametrize(("rows", "seed"), [(8_000, 8), (9_000, 9), (200_000, 16)])
def test_middling_shares_still_give_a_small_set_of_flips(rows, seed):
    stop = labelflip.rank(labelflip.example_table(rows, seed), **CROSSED).result.stop
    assert stop.reached
    assert stop.flips < 0.12 * rows
