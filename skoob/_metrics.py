"""Any scorer or metric, applied to stored out-of-bag predictions."""

import inspect
import numbers
import re
import warnings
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
# These match columns of probabilities to the classes that they find among the rows.
_NEEDS_EVERY_CLASS = re.compile("log_loss|brier|top_k|roc_auc")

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
    """A score for which larger is better. `name` is set if it was asked for by name.

    With `by_position`, the scorer sees the classes as 0, 1, ..., so that it works
    whatever the labels, and the last of two classes is the positive one.
    """

    name: str | None
    scorer: Any
    by_position: bool = False

    def __call__(self, predictions: Predictions) -> float:
        """Score rows that all have a prediction."""
        if self.name in _DIRECT:
            return float(_DIRECT[self.name](predictions))
        classes = predictions.classes
        if classes is None:
            return self._ask(_StoredRegressor(predictions), predictions.y)
        if self.name and _NEEDS_EVERY_CLASS.search(self.name):
            sizes = np.bincount(predictions.y, minlength=len(classes))
            if not sizes.all():
                if "roc_auc" in self.name:
                    return np.nan
                predictions = _with_weightless_rows(predictions, sizes == 0)
        if not (self.name or self.by_position):
            try:
                stand_in = _StoredClassifier(predictions, classes)
                return self._ask(stand_in, classes[predictions.y])
            except ValueError as error:
                # `make_scorer` keeps a metric's default of 1, even for string labels.
                if "pos_label=1 " not in str(error):
                    raise
        stand_in = _StoredClassifier(predictions, np.arange(len(classes)))
        return self._ask(stand_in, predictions.y)

    def _ask(self, stand_in: "_Stored", y: np.ndarray) -> float:
        rows, weights = _Rows(np.arange(len(y))), stand_in.predictions.weights
        if weights is None or self.name == "neg_max_error" or np.ptp(weights) == 0:
            score = self.scorer(stand_in, rows, y)
        else:
            # imbalanced-learn's specificity is right only for weights of mean 1.
            score = self._weighted(stand_in, rows, y, weights / weights.mean())
        if not isinstance(score, numbers.Real | np.bool_):
            raise ValueError(
                f"scoring must return one number, but {self.scorer!r} returned a "
                f"{type(score).__name__}. Wrap it in a function that picks one."
            )
        return float(score)

    def _weighted(
        self, stand_in: Any, rows: "_Rows", y: np.ndarray, weights: np.ndarray
    ) -> Any:
        try:
            # With routing on, a scorer would refuse weights that it did not request.
            with config_context(enable_metadata_routing=False):
                return self.scorer(stand_in, rows, y, sample_weight=weights)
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
        return _read_callable(scoring, classify)
    scorer = None if scoring in _DIRECT else get_scorer(scoring)
    if classify != bool(_REGRESSION_NAME.search(scoring)):
        metric = Metric(scoring, scorer)
        if scorer is not None:
            _rehearse(metric, data)
        return metric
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


def _rehearse(metric: Metric, data: TrainingSet) -> None:
    """Score a few made-up rows, so that an unfit metric fails before a long fit."""
    if data.classes is None:
        y = np.array([data.y.min(), data.y.max()])
        outputs = np.full((2, 1), y.mean())
    else:
        y = np.arange(data.n_outputs)
        outputs = np.eye(data.n_outputs)
    uneven = data.weights is not None and np.ptp(data.weights[data.weights > 0]) > 0
    weights = np.linspace(1, 2, len(y)) if uneven else None
    try:
        with warnings.catch_warnings(action="ignore"):
            metric(Predictions(y, outputs, data.classes, weights))
    except ValueError as error:
        raise ValueError(
            f"scoring={metric.name!r} does not suit this target or its weights: {error}"
        ) from error


def _read_callable(function: Callable[..., Any], classify: bool) -> Metric:
    """Tell a scorer from a plain metric by its arguments; a loss is negated."""
    signature = inspect.signature(function)
    names = list(signature.parameters)
    plain = _binds(signature, 2) and not {"X", "args"} & {*names}
    if not plain and (names[1:2] == ["X"] or _binds(signature, 3)):
        return Metric(None, function)
    if not plain:
        raise ValueError(
            f"scoring={function!r} must take (y_true, y_pred) or (estimator, X, y). "
            "Bind its other arguments with functools.partial or make_scorer."
        )
    name = getattr(getattr(function, "func", function), "__name__", "")
    wants_shares = re.search("prob|score", "".join(names[1:2])) or "log_loss" in name
    scorer = make_scorer(
        function,
        response_method="predict_proba" if classify and wants_shares else "predict",
        greater_is_better=name.endswith("score") or not _LOSS_NAME.search(name),
    )
    bound = getattr(function, "keywords", {})
    takes_sides = "pos_label" in names and not {"pos_label", "labels"} & set(bound)
    return Metric(None, scorer, by_position=takes_sides)


def _binds(signature: inspect.Signature, n_arguments: int) -> bool:
    try:
        signature.bind(*range(n_arguments))
    except TypeError:
        return False
    return True


def _with_weightless_rows(predictions: Predictions, absent: np.ndarray) -> Predictions:
    """Add a row of weight zero for each class that is `absent`."""
    y, weights = predictions.y, predictions.weights
    added = np.flatnonzero(absent)
    return Predictions(
        np.append(y, added),
        np.vstack([predictions.outputs, added[:, None] == np.arange(len(absent))]),
        predictions.classes,
        np.append(np.ones(len(y)) if weights is None else weights, 0.0 * added),
    )


def _accuracy(predictions: Predictions) -> float:
    correct = predictions.predicted() == predictions.y
    return np.average(correct, weights=predictions.weights)


def _balanced_accuracy(predictions: Predictions) -> float:
    y, weights = predictions.y, predictions.weights
    correct = predictions.predicted() == y
    totals = np.bincount(y, weights)
    hits = np.bincount(y, correct if weights is None else correct * weights)
    return float(np.mean(hits[totals > 0] / totals[totals > 0]))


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


class _Rows:
    """The `X` that a scorer gets: rows to hand to the model, with no cells to read."""

    def __init__(self, positions: np.ndarray) -> None:
        self.positions = positions

    def __len__(self) -> int:
        return len(self.positions)

    def __getitem__(self, rows: Any) -> "_Rows":
        if not isinstance(rows, np.ndarray | slice):
            self.__array__()
        return _Rows(self.positions[rows])

    def __array__(self, *args: Any, **kwargs: Any) -> np.ndarray:
        raise ValueError(
            "A scorer of out-of-bag predictions can pass X to predict or "
            "predict_proba, but cannot read it. Give rows their costs through "
            "sample_weight, or score oob_decision_function_ or oob_prediction_ itself."
        )


class _Stored(BaseEstimator):
    """Stands in for a model before a scorer."""

    predictions: Predictions


class _StoredRegressor(RegressorMixin, _Stored):
    def __init__(self, predictions: Predictions) -> None:
        self.predictions = predictions

    def predict(self, X: _Rows) -> np.ndarray:
        return self.predictions.predicted()[X.positions]


class _StoredClassifier(ClassifierMixin, _Stored):
    def __init__(self, predictions: Predictions, classes: np.ndarray) -> None:
        self.predictions = predictions
        self.classes = self.classes_ = classes

    def predict(self, X: _Rows) -> np.ndarray:
        return self.classes_[self.predictions.predicted()[X.positions]]

    def predict_proba(self, X: _Rows) -> np.ndarray:
        return self.predictions.outputs[X.positions]
