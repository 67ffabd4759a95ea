"""A caller's own estimator as the job's model. It gets the first form of the features that it can fit."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal, Protocol

import numpy as np
import polars as pl
lazy from sklearn.base import clone
lazy from sklearn.utils import _safe_indexing as take  # Public, for all its underscore.

from labelflip.arrays import Bools, Floats, Ints
from labelflip.errors import OptionsError
from labelflip.learners.estimator import EstimatorError, EstimatorLearner
from labelflip.library.feature_forms import feature_forms
from labelflip.library.inputs import Inputs
from labelflip.options import Model, ProblemOptions, RankOptions
from labelflip.problem import Problem, Role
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
        name, train = type(self.estimator).__name__, np.flatnonzero(problem.role == Role.TRAIN)
        # Labels of 0 and 1 go in as they are, since settings such as class weights refer to them.
        labels = problem.rows["label"].gather(train)
        is_binary = not labels.dtype.is_(pl.String) and set(labels) == {0, 1}
        favorable = int(labels[int(problem.favorable[train].argmax())]) if is_binary else 1

        def fit(features: Any, rows: Ints, is_favorable: Bools) -> Any:
            model = self._copy(options.seed)
            model.fit(take(features, rows), np.where(is_favorable, favorable, 1 - favorable))
            return model

        names, by_position = [feature.name for feature in problem.features], self._selects_by_position
        if by_position and len(names) < len(self.inputs.table.columns) - 1:
            raise EstimatorError(
                "estimator_failed",
                f"The {name} picks columns by position, but it would get only the features, which are "
                f"{listing(names)}. Pick them by name, or pass a table of the features and the label alone.",
            )
        # LightGBM 4.7 ends the whole process when it is given Polars' text or categories.
        takes_polars, failures = not type(self.estimator).__module__.startswith("lightgbm"), []
        for note, features in feature_forms(self.inputs, problem, options, takes_polars=takes_polars):
            if note and by_position:
                continue
            try:
                fit(features, train, problem.favorable[train])
                break
            except Exception as error:
                failures.append(error)
        else:
            causes = dict.fromkeys(map(_cause, (failures[0], failures[-1])))
            raise EstimatorError(
                "estimator_failed",
                f"The {name} cannot be fitted to labels of 0 and 1 and the features {listing(names)}: "
                f"{'. With them as numbers: '.join(causes)}. A column that it asks for must not be "
                "constant or in exclude, and one of free text must be in text.",
            ) from failures[0]
        title = f"your {name}{note}"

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
        model = clone(self.estimator, safe=False)
        # Unseeded, two refits would differ by chance as well as by their flips.
        unseeded = [
            name
            for name, value in _settings(model).items()
            if name.endswith("random_state") and value is None
        ]
        return model.set_params(**dict.fromkeys(unseeded, seed % 2**31)) if unseeded else model

    @property
    def _selects_by_position(self) -> bool:
        parts = [self.estimator, *_settings(self.estimator).values()]
        selectors = [step[2] for part in parts for step in getattr(part, "transformers", ())]
        return any(
            isinstance(each.stop or each.start, int)
            if isinstance(each, slice)
            else np.asarray(each).dtype.kind in "biu"
            for each in selectors
        )


def _settings(estimator: Any) -> dict[str, Any]:
    return estimator.get_params() if hasattr(estimator, "set_params") else {}


def _cause(error: Exception) -> str:
    return f"{type(error).__name__}: {' '.join(str(error).split())[:300].rstrip('.')}"
