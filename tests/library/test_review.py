"""Reviews from Python. The reviewers are simulated."""

import pickle
import zipfile
from concurrent.futures import ThreadPoolExecutor
from datetime import date
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
from pydantic import ValidationError

import labelflip
from tests.support.client import EXAMPLE_REQUEST

TABLE = labelflip.example_table(600)


def test_verdicts_come_as_dicts_or_as_either_kind_of_frame(either):
    review = either.review(TABLE, **EXAMPLE_REQUEST)
    batch = review.next_batch(9).with_columns(label="suggested_label")
    review.record(batch[:3])
    review.record(batch[3:6].select("id", "label").to_pandas().assign(reviewer=["a", None, "b"]))
    review.record(
        {"index": index, "label": label} for index, label in batch[6:8]["index", "label"].to_numpy()
    )
    result = review.record([{"index": np.int64(batch["index"][8]), "abstain": np.True_}])
    assert (result.reviewed, result.corrected, result.abstained) == (8, 8, 1)
    assert (review.corrected()["approved"] != TABLE["approved"]).arg_true().to_list() == sorted(
        batch["index"][:8]
    )


def test_rows_of_a_pandas_frame_are_verdicts_with_their_gaps_and_floats(either):
    review = either.review(TABLE, **EXAMPLE_REQUEST)
    batch = review.next_batch(3).to_pandas().astype({"index": float})
    batch["note"] = ["nan", np.nan, pd.NA]
    batch["decided_at"] = pd.to_datetime(["2025-01-01", None, None], utc=True)
    first, *others = batch.to_dict("records")
    review.record(first)
    review.record(others)
    said = [(each.index, each.note, each.decided_at is None) for each in review.verdicts]
    assert said == list(zip(batch["index"], ["nan", None, None], [False, True, True], strict=True))


def test_a_column_that_is_not_understood_is_refused(either):
    """Passing over `verdict` would confirm every label that the reviewers had changed."""
    review = either.review(TABLE, **EXAMPLE_REQUEST)
    with pytest.raises(ValidationError, match="verdict"):
        review.record(review.next_batch(5).with_columns(verdict="suggested_label"))


def test_one_bad_verdict_stores_none_and_a_repeat_adds_none(either):
    review, good = either.review(TABLE, **EXAMPLE_REQUEST), {"index": 1, "label": "YES"}
    with pytest.raises(labelflip.InputError, match=r"verdicts\[1\]"):
        review.record([good, {"index": 2, "label": "maybe"}])
    assert (review.verdicts, review.result.reviewed) == ([], 0)
    assert review.corrected().equals(TABLE)
    assert review.record([good]) == review.record([good]) == review.record([])
    assert [(each.number, each.label, each.stands) for each in review.verdicts] == [(1, "yes", True)]


def test_rows_are_held_until_their_lease_ends():
    review = labelflip.Review(TABLE, **EXAMPLE_REQUEST, aim="parity", audit_share=0)
    first = review.next_batch(20, lease_seconds=1e-6)
    assert review.next_batch(10).equals(first[:10])
    assert review.next_batch(10).equals(first[10:])


def awkward_frame():
    frame = TABLE.to_pandas().astype({"approved": "category", "age": "uint8"}).set_index("applicant_id")
    frame.attrs["made"] = date(2025, 1, 1)
    frame = frame.assign(late=frame["late_payments"].astype("category"))
    return frame.assign(month=pd.period_range("2000-01", periods=600, freq="M"))


@pytest.mark.parametrize("kind", ["pandas", "polars", "file"])
def test_a_saved_review_goes_on_as_if_it_had_never_stopped(tmp_path, kind):
    TABLE.write_csv(path := tmp_path / "loans.csv")
    table = {"pandas": awkward_frame(), "polars": TABLE, "file": path}[kind]
    features, test = ["gender", "income", "late_payments"], labelflip.example_table(300, seed=1)
    review = labelflip.Review(table, **EXAMPLE_REQUEST, features=features, test=test)
    for _ in range(2):
        review.record(review.next_batch(20).with_columns(label="suggested_label")[:15])
        review.save(tmp_path / "loans.review")
    path.unlink()
    loaded = labelflip.Review.load(str(tmp_path / "loans.review"))
    assert (loaded.result, loaded.verdicts) == (review.result, review.verdicts)
    batch = review.next_batch(20)
    assert loaded.next_batch(20).equals(batch)
    assert loaded.record(batch) == review.record(batch)
    assert loaded.corrected().equals(review.corrected())
    assert list(loaded.corrected().dtypes) == list(review.corrected().dtypes)
    assert pickle.loads(pickle.dumps(loaded)).next_batch(5).equals(review.next_batch(5))
    assert ("loans.csv" in loaded.report()) == (kind == "file")


def test_what_arrow_cannot_hold_is_saved_as_text(tmp_path):
    frame = TABLE.to_pandas().assign(code=[1, "a", 2.5] * 200, notes=[{}] * 600)
    frame["band"] = pd.cut(frame["age"], [0, 30, 100])
    frame[5], frame.index = pd.arrays.SparseArray(frame["late_payments"]), [0, "x"] * 300
    labelflip.Review(frame, **EXAMPLE_REQUEST).save(tmp_path / "saved")
    corrected = labelflip.Review.load(tmp_path / "saved").corrected()
    assert corrected["code"].tolist() == ["1", "a", "2.5"] * 200
    assert corrected["band"].tolist() == [str(band) for band in frame["band"]]


@pytest.mark.parametrize("dtype", [object, "Int64", "float32", "category"])
def test_whole_number_labels_with_a_gap_are_corrected_after_loading(tmp_path, dtype):
    labels = pd.Series([None, *(int(label == "yes") for label in TABLE["approved"][1:])], dtype=dtype)
    request = EXAMPLE_REQUEST | {"label": {"column": "approved", "favorable": 1}}
    review = labelflip.Review(TABLE.to_pandas().assign(approved=labels), **request)
    review.record({"index": 1, "label": 1 - labels[1]})
    review.save(tmp_path / "saved")
    labels[1] = 1 - labels[1]
    corrected = labelflip.Review.load(tmp_path / "saved").corrected()
    pd.testing.assert_series_equal(corrected["approved"], labels, check_names=False)


def test_saving_replaces_nothing_but_a_saved_review(tmp_path):
    TABLE.write_csv(path := tmp_path / "loans.csv")
    review = labelflip.Review(path, **EXAMPLE_REQUEST)
    for target in (path, tmp_path, tmp_path / "absent" / "saved"):
        with pytest.raises(labelflip.OptionsError, match="Cannot write"):
            review.save(target)
    assert pl.read_csv(path).equals(TABLE)


def test_saving_loses_no_verdict_that_the_file_holds(tmp_path):
    review = labelflip.Review(TABLE, **EXAMPLE_REQUEST)
    review.record(review.next_batch(5))
    review.save(tmp_path / "saved")
    with pytest.raises(labelflip.OptionsError, match="holds verdicts"):
        labelflip.Review(TABLE, **EXAMPLE_REQUEST).save(tmp_path / "saved")
    assert labelflip.Review.load(tmp_path / "saved").result.reviewed == 5


def test_threads_can_share_a_review():
    review = labelflip.Review(TABLE, **EXAMPLE_REQUEST)
    with ThreadPoolExecutor(4) as pool:
        list(
            pool.map(
                lambda _: review.record(review.next_batch(1).with_columns(label="suggested_label")), range(40)
            )
        )
    assert review.result.corrected == (review.corrected()["approved"] != TABLE["approved"]).sum() == 40


def test_verdicts_carry_over_without_ids_only_to_the_same_rows(either):
    request = EXAMPLE_REQUEST | {"id_column": None}
    first = either.review(TABLE, **request)
    first.record(first.next_batch(10).with_columns(label="suggested_label"))
    assert labelflip.Review(TABLE, **request, previous=first).corrected().equals(first.corrected())
    with pytest.raises(labelflip.OptionsError, match="id_column"):
        either.review(TABLE.reverse(), **request, previous=first)


def test_only_a_whole_review_of_a_known_version_loads(tmp_path):
    labelflip.Review(TABLE, **EXAMPLE_REQUEST).save(saved := tmp_path / "saved")
    with zipfile.ZipFile(saved) as old, zipfile.ZipFile(tmp_path / "newer", "w") as new:
        for name in old.namelist():
            content = old.read(name)
            new.writestr(name, content.replace(b'"version":2', b'"version":3') if "json" in name else content)
    saved.write_bytes(saved.read_bytes()[:-200])
    for name in ("saved", "newer", "absent"):
        with pytest.raises(labelflip.TableError):
            labelflip.Review.load(tmp_path / name)


def test_the_kept_sample_of_format_1_opens_whole():
    """Never write the sample again: it stands for the files that users have saved."""
    review = labelflip.Review.load(Path(__file__).with_name("saved_review_1.zip"))
    said = [(each.index, each.label, each.reviewer, each.stands) for each in review.verdicts]
    assert said == [
        (0, "no", "simulated", False),
        (1, None, 7, True),
        (0, "yes", None, True),
        (2, "yes", None, True),
    ]
    assert [point.reviewed for point in review.result.trajectory] == [0, 1, 2]
    corrected = review.corrected()
    assert corrected["approved"][:3].tolist() == ["yes", "no", "yes"]
    assert (corrected.shape, corrected.index.name, corrected["approved"].dtype) == (
        (120, 9),
        "applicant_id",
        "category",
    )
