import io
import json

import polars as pl

from labelflip.tables.store import load_table


def test_the_first_stored_layout_still_loads():
    """Written out here without the library, so that a change to the layout fails this test."""
    info = {"type": "number", "missing": 0, "distinct": 2, "examples": [1, 2]}
    description = {
        "version": 1,
        "profiles": [
            {"info": {"name": "a", **info}, "strays": None, "describes": "row"},
            {"info": {"name": "b", **info}, "strays": None, "describes": "item"},
        ],
        "dialect": {"separator": ";", "line_end": "\n", "byte_order_mark": False, "headings": {"a": " a"}},
    }
    file = io.BytesIO()
    frame = pl.DataFrame({"values_0": [1, 2], "cells_0": ["1,0", "2"], "values_1": [1, 2]})
    frame.write_parquet(file, metadata={"labelflip": json.dumps(description)})
    file.seek(0)
    table = load_table(file)
    file.close()
    assert table.values.to_dict(as_series=False) == {"a": [1, 2], "b": [1, 2]}
    assert table.cells.to_dict(as_series=False) == {"a": ["1,0", "2"], "b": [1, 2]}
    assert (table.dialect.separator, table.column("a").profile.describes) == (";", "row")
