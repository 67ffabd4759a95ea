import numpy as np
import polars as pl

from labelflip_worker.store.rankings import GROUP_ROWS, read_page, save_ranking


def test_a_page_is_a_slice_wherever_it_falls(store):
    rows = 3 * GROUP_ROWS + 17
    ranking = pl.DataFrame({"rank": np.arange(rows)}).with_columns(
        id=pl.col("rank").cast(pl.String), group=None
    )
    save_ranking(store.files, "ranking.parquet", ranking)
    random = np.random.default_rng(0)
    edges = [(0, 0), (0, None), (5, 0), (rows - 1, 5), (rows, 1), (2**31 - 1, 9), (GROUP_ROWS - 1, 2)]
    for offset, limit in edges + random.integers(0, rows, (10, 2)).tolist():
        total, page = read_page(store.files, "ranking.parquet", offset, limit)
        assert total == rows
        assert page.equals(ranking.slice(offset, limit))
