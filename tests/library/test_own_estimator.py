import numpy as np
import pandas as pd
import polars as pl
import pytest
from lightgbm import LGBMClassifier
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.ensemble import RandomForestClassifier
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.svm import LinearSVC

import labelflip
from tests.oracle import REQUEST, biased_table

VALIDATION = biased_table(2_700).iloc[1_200:]
TRAIN = biased_table(2_700).iloc[:1_200]
ASKED = REQUEST | {"tolerance": 0.03, "holdout": 0}


def pipeline(columns=("kind", "group"), **settings):
    encoder = make_column_transformer(
        (OneHotEncoder(), list(columns) if isinstance(columns, tuple) else columns),
        remainder=StandardScaler(),
    )
    return make_pipeline(encoder, LogisticRegression(**settings))


def as_categories(frame):
    return frame.astype({"kind": "category", "group": "category"})


def assert_is_a_refit(outcome, estimator, prepare=lambda frame: frame, validation=VALIDATION, favorable=1):
    corrected = outcome.corrected()
    corrected = corrected.to_pandas() if isinstance(corrected, pl.DataFrame) else corrected
    model = estimator.fit(prepare(corrected.drop(columns="y")), corrected["y"])
    decisions = model.predict(prepare(validation.drop(columns="y")))
    passes, figures = decisions == favorable, outcome.result.stop.validation
    assert outcome.result.stop.flips > 0
    assert figures.gap == pytest.approx(
        passes[validation["group"] == "b"].mean() - passes[validation["group"] == "a"].mean()
    )
    assert figures.accuracy == pytest.approx(np.mean(decisions == validation["y"]))


@pytest.mark.parametrize("form", ["pandas", "polars", "file"])
def test_a_pipeline_gets_its_columns_by_name(form, tmp_path):
    TRAIN.to_csv(tmp_path / "train.csv", index=False)
    table = {"pandas": TRAIN, "polars": pl.from_pandas(TRAIN), "file": tmp_path / "train.csv"}[form]
    outcome = labelflip.rank(table, **ASKED, validation=VALIDATION, estimator=(given := pipeline()))
    assert_is_a_refit(outcome, pipeline())
    assert (outcome.options.method, outcome.result.model) == ("least_harm", "your Pipeline")
    assert not hasattr(given[-1], "coef_")
    assert '"estimator"' in outcome.report().replace("&#34;", '"')


@pytest.mark.parametrize("dtype", [object, "category"])
def test_a_pipeline_that_selects_by_dtype_finds_the_frames_own(dtype):
    typed = {"kind": dtype, "group": dtype}
    estimator = pipeline(make_column_selector(dtype_include=dtype))
    outcome = labelflip.rank(TRAIN.astype(typed), **ASKED, validation=VALIDATION, estimator=estimator)
    assert outcome.result.model == "your Pipeline"
    assert_is_a_refit(outcome, estimator, lambda frame: frame.astype(typed))


@pytest.mark.parametrize("table", [TRAIN, pl.from_pandas(TRAIN)], ids=["pandas", "polars"])
def test_lightgbm_gets_categories(table):
    estimator = LGBMClassifier(n_estimators=20, num_leaves=8, verbose=-1, n_jobs=1)
    outcome = labelflip.rank(table, **ASKED, validation=VALIDATION, estimator=estimator)
    assert_is_a_refit(outcome, estimator, as_categories)


def test_a_bare_forest_gets_numbers_and_a_seed():
    first, again = (labelflip.rank(TRAIN, **ASKED, estimator=RandomForestClassifier(10)) for _ in range(2))
    assert first.result.model == "your RandomForestClassifier on standardised and one-hot columns"
    assert (
        first.result.baseline.validation.accuracy < 0.75
    )  # On the rows that it was fitted to, it is near 1.
    assert first.ranking.equals(again.ranking)
    assert first.result.stop == again.result.stop


def test_class_weights_keep_their_meaning_where_0_is_favourable():
    request = ASKED | {"label": {"column": "y", "favorable": 0}}
    estimator = pipeline(class_weight={0: 1.5, 1: 1})
    outcome = labelflip.rank(TRAIN, **request, validation=VALIDATION, estimator=estimator)
    assert_is_a_refit(outcome, estimator, favorable=0)


def test_a_pipeline_reads_free_text_itself():
    def with_text(frame):
        words = np.where(frame["x0"] > 9, "steady job", "no job")
        return frame.assign(
            note=[f"{each} case{at}" for each, at in zip(words, frame.index, strict=True)]
        ).drop(columns="x0")

    encoder = make_column_transformer(
        (CountVectorizer(min_df=5), "note"), (OneHotEncoder(), ["kind", "group"]), remainder=StandardScaler()
    )
    estimator, validation = make_pipeline(encoder, LogisticRegression()), with_text(VALIDATION)
    outcome = labelflip.rank(
        with_text(TRAIN), **ASKED, text=["note"], validation=validation, estimator=estimator
    )
    assert_is_a_refit(outcome, estimator, validation=validation)


class Plain:
    """Has nothing of scikit-learn's but the two methods."""

    def fit(self, features, labels):
        self.model = LogisticRegression().fit(features, labels)

    def predict_proba(self, features):
        return self.model.predict_proba(features)


def test_any_object_with_the_two_methods_will_do():
    assert labelflip.rank(TRAIN, **ASKED, estimator=Plain()).result.stop.reached


@pytest.mark.parametrize(
    ("arguments", "error", "cause"),
    [
        ({"estimator": LinearSVC()}, labelflip.OptionsError, "with the methods"),
        ({"estimator": LogisticRegression}, labelflip.OptionsError, "with the methods"),
        ({"estimator": Plain(), "model": {"kind": "random_forest"}}, labelflip.OptionsError, "either"),
        (
            {"estimator": pipeline(), "exclude": ["group"]},
            labelflip.ModelError,
            "must not be constant or in exclude",
        ),
        ({"estimator": pipeline([3, 4]), "exclude": ["x0"]}, labelflip.ModelError, "by position"),
        (
            {"estimator": LogisticRegression(class_weight={"no": 2})},
            labelflip.ModelError,
            "as numbers.*class",
        ),
    ],
)
def test_an_estimator_that_cannot_work_is_refused_with_the_cause(arguments, error, cause):
    with pytest.raises(error, match=cause):
        labelflip.rank(TRAIN, **ASKED, **arguments)


def test_an_encoder_that_meets_an_unseen_level_is_told_the_remedy():
    frame = pd.concat([TRAIN, TRAIN.head(1).assign(kind="rare")], ignore_index=True)
    with pytest.raises(labelflip.ModelError, match="handle_unknown"):
        labelflip.rank(frame, **ASKED, estimator=pipeline())


def test_a_service_takes_a_kind_and_no_code(served):
    with pytest.raises(labelflip.OptionsError, match="takes no estimator"):
        served.rank(TRAIN, **ASKED, estimator=Plain())
    model = {"kind": "boosted_trees", "params": {"n_estimators": 10}}
    for method in (None, "imp_if"):
        here, there = (each.rank(TRAIN, **ASKED, model=model, method=method) for each in (labelflip, served))
        assert here.ranking["index"].equals(there.ranking["index"])
        assert here.result.stop == there.result.stop
