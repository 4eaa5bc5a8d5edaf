"""Any scorer or metric, applied to stored out-of-bag predictions."""

import inspect
import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn import config_context
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.metrics import get_scorer, make_scorer

from ._data import TrainingSet

_REGRESSION_NAME = re.compile("error|deviance|r2|variance")
_LOSS_NAME = re.compile("loss|error|deviance")

# A class counts as not judged if its rows are covered this much less than another's.
_LEAST_RELATIVE_COVERAGE = 0.25


@dataclass(frozen=True, eq=False)
class Predictions:
    """Rows to score: as in `TrainingSet`, with `outputs` per class or in one column.

    `decisions` are the predicted classes' positions, if not the largest outputs.
    """

    y: np.ndarray
    outputs: np.ndarray
    classes: np.ndarray | None
    weights: np.ndarray | None = None
    decisions: np.ndarray | None = None

    def take(self, rows: np.ndarray) -> "Predictions":
        weights = None if self.weights is None else self.weights[rows]
        decisions = None if self.decisions is None else self.decisions[rows]
        return Predictions(
            self.y[rows], self.outputs[rows], self.classes, weights, decisions
        )

    def predicted(self) -> np.ndarray:
        """Return the predicted numbers, or the predicted classes' positions."""
        if self.classes is None:
            return self.outputs[:, 0]
        return self.outputs.argmax(axis=1) if self.decisions is None else self.decisions


@dataclass(frozen=True, eq=False)
class Metric:
    """A score for which larger is better. `name` is set if it was asked for by name."""

    name: str | None
    scorer: Any

    def __call__(self, predictions: Predictions) -> float:
        """Score rows that all have a prediction."""
        if self.name in _DIRECT:
            return float(_DIRECT[self.name](predictions))
        classes = predictions.classes
        stand_in: _Stored = _StoredRegressor(predictions)
        y = predictions.y
        if classes is not None:
            # A named scorer gets positions, so that it works whatever the labels.
            if self.name is not None and not _REGRESSION_NAME.search(self.name):
                classes = np.arange(len(classes))
            stand_in, y = _StoredClassifier(predictions, classes), classes[y]
        rows = np.arange(len(y))[:, None]
        if predictions.weights is None:
            return float(self.scorer(stand_in, rows, y))
        return float(self._weighted(stand_in, rows, y, predictions.weights))

    def _weighted(
        self, stand_in: Any, rows: np.ndarray, y: np.ndarray, weights: np.ndarray
    ) -> float:
        if self.name == "neg_max_error" or np.ptp(weights) == 0:
            return float(self.scorer(stand_in, rows, y))
        try:
            # With routing on, a scorer would refuse weights that it did not request.
            with config_context(enable_metadata_routing=False):
                return float(self.scorer(stand_in, rows, y, sample_weight=weights))
        except TypeError as error:
            if "sample_weight" not in str(error):
                raise
            raise ValueError(
                f"scoring={self.name or self.scorer!r} takes no sample_weight. Choose "
                "a metric that does, or fit without weights."
            ) from error

    def out_of_bag(
        self, data: TrainingSet, means: np.ndarray, decisions: np.ndarray | None = None
    ) -> float:
        """Score the covered rows; NaN if there are none, or a class is left out."""
        counted = data.row_weights > 0
        covered = counted & ~np.isnan(means[:, 0])
        predictions = Predictions(data.y, means, data.classes, data.weights, decisions)
        if covered.all():
            return self(predictions)
        if not covered.any():
            return np.nan
        if data.classes is not None and self.name != "accuracy":
            sizes = np.bincount(data.y[counted])
            judged = np.bincount(data.y[covered], minlength=len(sizes))
            coverage = judged[sizes > 0] / sizes[sizes > 0]
            if coverage.min() < _LEAST_RELATIVE_COVERAGE * coverage.max():
                return np.nan
        return self(predictions.take(np.flatnonzero(covered)))


def make_metric(scoring: Any, data: TrainingSet) -> Metric:
    """Read a scorer, its name, or a function of (y_true, y_pred).

    None is accuracy, or R² for regression.
    """
    classify = data.classes is not None
    if scoring is None:
        scoring = "accuracy" if classify else "r2"
    if not isinstance(scoring, str):
        return Metric(None, _as_scorer(scoring))
    scorer = None if scoring in _DIRECT else get_scorer(scoring)
    if classify != bool(_REGRESSION_NAME.search(scoring)):
        return Metric(scoring, scorer)
    if not classify:
        raise ValueError(
            f"scoring={scoring!r} scores classes, but this is regression. Use a "
            "regression metric, such as 'r2' or 'neg_mean_absolute_error'."
        )
    if data.labels.dtype.kind not in "iuf":
        raise ValueError(
            f"scoring={scoring!r} scores numbers, but the labels are not numbers. Use "
            "a classification metric, such as 'balanced_accuracy'."
        )
    return Metric(None, get_scorer(scoring))


def _as_scorer(function: Callable[..., Any]) -> Any:
    """Wrap a plain metric, by its arguments' names; a loss is negated."""
    names = list(inspect.signature(function).parameters)
    if len(names) < 2 or names[0] not in ("y_true", "y1", "labels_true"):
        return function
    wants_shares = "prob" in names[1] or "score" in names[1]
    name = getattr(getattr(function, "func", function), "__name__", "")
    return make_scorer(
        function,
        response_method="predict_proba"
        if wants_shares or name == "log_loss"
        else "predict",
        greater_is_better=name.endswith("score") or not _LOSS_NAME.search(name),
    )


def _accuracy(predictions: Predictions) -> float:
    correct = predictions.predicted() == predictions.y
    return np.average(correct, weights=predictions.weights)


def _balanced_accuracy(predictions: Predictions) -> float:
    y, weights = predictions.y, predictions.weights
    correct = predictions.predicted() == y
    totals = np.bincount(y, weights)
    hits = np.bincount(y, correct if weights is None else correct * weights)
    return np.mean(hits[totals > 0] / totals[totals > 0])


def _negative_squared_error(predictions: Predictions) -> float:
    errors = predictions.predicted() - predictions.y
    return -np.average(errors**2, weights=predictions.weights)


def _r2(predictions: Predictions) -> float:
    y, weights = predictions.y, predictions.weights
    if len(y) < 2:
        return np.nan
    error = -_negative_squared_error(predictions)
    variance = np.average((y - np.average(y, weights=weights)) ** 2, weights=weights)
    return 1 - error / variance if variance else float(error == 0)


# The defaults skip scikit-learn's input checks, which would outlast a small fit.
_DIRECT: dict[str | None, Callable[[Predictions], float]] = {
    "accuracy": _accuracy,
    "balanced_accuracy": _balanced_accuracy,
    "neg_mean_squared_error": _negative_squared_error,
    "r2": _r2,
}


class _Stored(BaseEstimator):
    """Stands in for a model before a scorer. Its `X` is a column of row positions."""

    predictions: Predictions


class _StoredRegressor(RegressorMixin, _Stored):
    def __init__(self, predictions: Predictions) -> None:
        self.predictions = predictions

    def predict(self, X: np.ndarray) -> np.ndarray:
        return self.predictions.predicted()[X[:, 0]]


class _StoredClassifier(ClassifierMixin, _Stored):
    def __init__(self, predictions: Predictions, classes: np.ndarray) -> None:
        self.predictions = predictions
        self.classes = self.classes_ = classes

    def predict(self, X: np.ndarray) -> np.ndarray:
        return self.classes_[self.predictions.predicted()[X[:, 0]]]

    def predict_proba(self, X: np.ndarray) -> np.ndarray:
        return self.predictions.outputs[X[:, 0]]
