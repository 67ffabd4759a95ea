"""A caller's own estimator as the job's model.

Estimators differ in what they take: a pipeline wants its columns by name, LightGBM wants categories declared,
and a bare forest wants numbers. Each gets the first of those three forms that it can be fitted to.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from importlib.util import find_spec
from typing import Any, Literal, Protocol

import numpy as np
import polars as pl

from labelflip.arrays import Bools, Floats, Ints
from labelflip.errors import OptionsError
from labelflip.learners.estimator import EstimatorError, EstimatorLearner
from labelflip.learners.logistic.encoding import numeric_features
from labelflip.library.inputs import Inputs
from labelflip.options import Model, ProblemOptions, RankOptions
from labelflip.problem import BlockFeature, CategoryFeature, Problem, Role
from labelflip.tables.levels import exact_texts
from labelflip.tables.names import column_names
from labelflip.tables.read import index_columns, is_pandas
from labelflip.wording import listing


class Estimator(Protocol):
    """Any classifier in scikit-learn's style, pipelines included."""

    @property
    def fit(self) -> Callable[..., Any]: ...

    @property
    def predict_proba(self) -> Callable[..., Any]: ...


class OwnModel(Model):
    kind: Literal["estimator"] = "estimator"  # type: ignore[assignment]


class OwnModelOptions(RankOptions):
    """No request can name this kind, since the service takes no code."""

    model: OwnModel


def with_own_model(arguments: dict[str, Any]) -> dict[str, Any]:
    """A call's arguments, with a `model` that stands for their estimator."""
    model = Model.model_validate(arguments["model"])
    if model.kind != "logistic":
        raise OptionsError("conflicting_options", "Give either estimator or model.kind.")
    estimator = arguments["estimator"]
    if isinstance(estimator, type) or not all(hasattr(estimator, name) for name in ("fit", "predict_proba")):
        raise OptionsError(
            "not_an_estimator",
            "estimator must be an object with the methods fit and predict_proba. CalibratedClassifierCV "
            "gives the second to a classifier that lacks it.",
        )
    return arguments | {"model": OwnModel(C=model.C, threshold=model.threshold)}


@dataclass(frozen=True)
class OwnEstimator:
    """Call it for a learner. The estimator itself is never changed: each fit is of a copy."""

    estimator: Estimator
    inputs: Inputs

    def __call__(self, problem: Problem, options: ProblemOptions) -> EstimatorLearner:
        from sklearn.utils import _safe_indexing as take  # Public, for all its underscore.

        name, train = type(self.estimator).__name__, np.flatnonzero(problem.role == Role.TRAIN)
        # Labels of 0 and 1 go in as they are, since settings such as class weights refer to them.
        labels = problem.rows["label"].gather(train)
        is_binary = not labels.dtype.is_(pl.String) and set(labels) == {0, 1}
        favorable = int(labels[int(problem.favorable[train].argmax())]) if is_binary else 1

        def fit(features: Any, rows: Ints, is_favorable: Bools) -> Any:
            model = self._copy(options.seed)
            model.fit(take(features, rows), np.where(is_favorable, favorable, 1 - favorable))
            return model

        failures = []
        for note, features in self._forms(problem, options):
            try:
                fit(features, train, problem.favorable[train])
                title = f"your {name}{note}"
                break
            except Exception as error:
                failures.append(error)
        else:
            raise EstimatorError(
                "estimator_failed",
                f"The {name} cannot be fitted to the features, which are "
                f"{listing([feature.name for feature in problem.features])}: {_cause(failures[0])}. "
                "A column that it asks for must not be in exclude, and one of free text must be in text.",
            ) from failures[0]

        def fit_and_predict(rows: Ints, is_favorable: Bools, asked: Ints) -> Floats:
            try:
                found = np.asarray(
                    fit(features, rows, is_favorable).predict_proba(take(features, asked)), float
                )
                if found.shape != (len(asked), 2) or not (abs(found - 0.5) <= 0.5 + 1e-6).all():
                    raise ValueError("predict_proba must give two probabilities for each row")
            except Exception as error:
                raise EstimatorError(
                    "estimator_failed",
                    f"The {name} failed on a fold of the table: {_cause(error)}. It must predict rows "
                    'it was not fitted to, so an encoder needs a setting such as handle_unknown="ignore".',
                ) from error
            return found[:, favorable].clip(0, 1)

        return EstimatorLearner.of(title, fit_and_predict, problem, options.seed, is_own=True)

    def _copy(self, seed: int) -> Any:
        from sklearn.base import clone

        model = clone(self.estimator, safe=False)
        settings = model.get_params() if hasattr(model, "set_params") else {}
        # Unseeded, two refits would differ by chance as well as by their flips.
        unseeded = [
            name for name, value in settings.items() if name.endswith("random_state") and value is None
        ]
        return model.set_params(**dict.fromkeys(unseeded, seed % 2**31)) if unseeded else model

    def _forms(self, problem: Problem, options: ProblemOptions) -> Iterator[tuple[str, Any]]:
        table = self.inputs.table
        declared, texts = (
            {table.column(name).name for name in names} for names in (options.categorical, options.text)
        )
        yield "", self._frame(problem, declared, texts)
        yield (
            "",
            self._frame(problem, {f.name for f in problem.features if isinstance(f, CategoryFeature)}, set()),
        )
        yield (
            " on standardised and one-hot columns",
            numeric_features(problem.features, problem.role == Role.TRAIN),
        )

    def _frame(self, problem: Problem, categories: set[str], texts: set[str]) -> Any:
        """The features, as the kind of frame that came in. For a file, that is pandas if it is installed."""
        columns: dict[str, pl.Series] = {}
        for feature in problem.features:
            if feature.name in texts:
                columns[feature.name] = self._texts(problem, feature.name)
            elif isinstance(feature, CategoryFeature):
                columns[feature.name] = pl.Series(feature.levels, strict=False).gather(feature.codes)
            elif isinstance(feature, BlockFeature):
                columns |= {
                    f"{feature.name}_{at}": pl.Series(each) for at, each in enumerate(feature.values.T)
                }
            else:
                columns[feature.name] = pl.Series(feature.values, nan_to_null=True)
        original = self.inputs.original.frame
        if not (is_pandas(original) or (original is None and find_spec("pandas"))):
            return pl.DataFrame(
                cells.cast(pl.String).cast(pl.Categorical).alias(name)
                if name in categories
                else cells.alias(name)
                for name, cells in columns.items()
            )
        frame = pl.DataFrame(cells.alias(name) for name, cells in columns.items()).to_pandas()
        dtypes = {} if original is None else original.head(0).reset_index(index_columns(original)).dtypes
        own = dict(zip(column_names(map(str, dtypes.keys())), dtypes.items(), strict=True))
        for name, cells in frame.items():
            dtype = own[name][1].name if name in own else None
            if name in categories or dtype == "category":
                frame[name] = cells.astype("category")
            elif dtype == "object" and columns[name].dtype == pl.String:
                frame[name] = cells.astype(object)
        return frame.rename(columns={name: given for name, (given, _) in own.items()})

    def _texts(self, problem: Problem, name: str) -> pl.Series:
        parts = [exact_texts(table.column(name).cells) for table in self.inputs.tables.values()]
        # Each table's rows follow the last one's, in ascending order, with gaps where a label is missing.
        part = np.cumsum(np.diff(problem.role, prepend=problem.role[0]) != 0) * (len(parts) > 1)
        starts = np.cumsum([0, *map(len, parts)])
        return pl.concat(parts).gather(problem.rows["index"].to_numpy() + starts[part]).fill_null("")


def _cause(error: Exception) -> str:
    return f"{type(error).__name__}: {' '.join(str(error).split())[:300].rstrip('.')}"
