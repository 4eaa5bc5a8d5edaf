"""Fits a clone of any estimator on each bag."""

import contextlib
from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn import config_context, get_config
from sklearn.base import BaseEstimator, clone
from sklearn.dummy import DummyClassifier
from sklearn.exceptions import UnsetMetadataPassedError
from sklearn.metrics import accuracy_score
from sklearn.utils.validation import has_fit_parameter

from .._bags import Bags
from .._data import TrainingSet
from .._utils.storage import stored
from .._utils.types import ColumnLike, Params, Rows, TableLike
from .members import EstimatorMembers


@dataclass(frozen=True, eq=False)
class CloneLearner:
    """A `Learner` that gives a clone its bag's rows, and no others."""

    estimator: BaseEstimator
    compiled = False

    def count_cells(self, n_rows: int, share: float) -> int:
        return 0

    def fit(self, data: TrainingSet, bags: Bags) -> EstimatorMembers:
        target, fitted = data.target, []
        for rows, seed in zip(bags.samples(), bags.seeds.tolist(), strict=True):
            bag = data.table.take(rows), target.labels[rows], bag_weights(data, rows)
            fitted.append(fit_clone(self.estimator, *bag, seed, target.classifies))
        return EstimatorMembers(fitted, target.classes)


@stored("renumbered member")
@dataclass(frozen=True, eq=False)
class RenumberedMember:
    """A classifier that was fitted on positions in `classes_`, and predicts labels."""

    estimator: BaseEstimator
    classes_: np.ndarray

    def predict(self, X: TableLike) -> np.ndarray:
        return self.classes_[np.ravel(self.estimator.predict(X)).astype(np.intp)]

    def score(
        self, X: TableLike, y: ColumnLike, sample_weight: ColumnLike | None = None
    ) -> float:
        return float(accuracy_score(y, self.predict(X), sample_weight=sample_weight))

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or name == "estimator":
            raise AttributeError(name)
        return getattr(self.estimator, name)


def bag_weights(data: TrainingSet, rows: np.ndarray) -> np.ndarray | None:
    """Return a bag's weights, or None if they only served to leave rows out."""
    weights = data.row_weights[rows]
    return None if np.ptp(data.row_weights[data.row_weights > 0]) == 0 else weights


def fit_clone(
    estimator: BaseEstimator,
    X: Rows,
    y: np.ndarray,
    weights: np.ndarray | None,
    seed: int,
    classify: bool,
) -> BaseEstimator:
    """Fit a seeded clone. A bag of one class gets a member that always says so."""
    if classify and (y == y[0]).all():
        return DummyClassifier().fit(X, y)
    try:
        return _fit(seeded_clone(estimator, seed), X, y, weights)
    except ValueError:
        # Some, such as XGBoost, take only the labels 0 to k - 1, and no tag says so.
        # The others keep the user's labels, which their arguments may name.
        classes, codes = np.unique(y, return_inverse=True)
        if classify and not np.array_equal(y, codes) and not _names_classes(estimator):
            with contextlib.suppress(ValueError):
                member = _fit(seeded_clone(estimator, seed), X, codes, weights)
                return RenumberedMember(member, classes)
        raise


def _names_classes(estimator: BaseEstimator) -> bool:
    """Test for an argument, such as `class_weight`, that renumbering would misapply."""
    dicts = [each for each in estimator.get_params().values() if isinstance(each, dict)]
    return any(not isinstance(key, str) for each in dicts for key in each)


def _fit(
    member: BaseEstimator, X: TableLike, y: np.ndarray, weights: np.ndarray | None
) -> BaseEstimator:
    if weights is None:
        return member.fit(X, y)
    keyword = weight_keyword(member)
    if keyword is None:
        name = type(final_step(member)).__name__
        if weight_keyword(final_step(member)):
            name = "A pipeline with a sampler"
        raise ValueError(
            f"{name} takes no sample_weight. Use weights of 0 and 1 only, or a member "
            "that takes them."
        )
    if get_config()["enable_metadata_routing"]:
        # If the member's parts have not asked for weights, do as without routing.
        with contextlib.suppress(UnsetMetadataPassedError, NotImplementedError):
            return member.fit(X, y, sample_weight=weights)
    with config_context(enable_metadata_routing=False):
        return member.fit(X, y, **{keyword: weights})


def seeded_clone(estimator: BaseEstimator, seed: int) -> BaseEstimator:
    """Clone an estimator with every `random_state` in it set from one seed."""
    twin = clone(estimator)
    changes: Params = {}
    for name in sorted(twin.get_params()):
        if name.endswith("random_state"):
            changes[name] = (seed + len(changes)) % 2**31
        elif name.endswith("oob_score"):  # Nothing reads a member's own figure.
            changes[name] = False
    return twin.set_params(**changes)


def weight_keyword(estimator: BaseEstimator) -> str | None:
    """Return the argument of `fit` that takes weights without routing, if any."""
    if not hasattr(estimator, "steps"):
        accepts = has_fit_parameter(estimator, "sample_weight")
        return "sample_weight" if accepts else None
    if any(hasattr(step, "fit_resample") for _, step in estimator.steps):
        return None  # A sampler changes the rows, but not their weights.
    name, last = estimator.steps[-1]
    inner = weight_keyword(last)
    return inner and f"{name}__{inner}"


def final_step(estimator: BaseEstimator) -> BaseEstimator:
    """Return the end of a pipeline, or the estimator itself."""
    return (
        final_step(estimator.steps[-1][1]) if hasattr(estimator, "steps") else estimator
    )
