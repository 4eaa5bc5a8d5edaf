"""Any scorer or metric, applied to stored out-of-bag predictions."""

import numbers
import re
import warnings
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from sklearn import config_context
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.utils.metaestimators import available_if

from .._data import Target
from .._utils.types import ColumnLike, TableLike
from .losses import LOSSES, ZERO_ONE, rank_cells, roc_auc, row_losses
from .ties import tie_cases

# These match columns of probabilities to the classes that they find among the rows.
_NEEDS_EVERY_CLASS = re.compile("log_loss|brier|top_k|roc_auc")
_RANKING = re.compile("roc_auc|average_precision")
_NO_POSITIVE_CLASS = re.compile("pos_label(=1 | is not specified)")

# A class counts as not judged if its rows are covered this much less than another's.
_LEAST_RELATIVE_COVERAGE = 0.25


@dataclass(frozen=True, eq=False)
class Predictions:
    """Rows to score, with `outputs` per class or in one column.

    `decisions` are the predicted classes' positions, if not the largest outputs.
    `cases` number identical rows alike, if the outputs are out-of-bag ones.
    `in_time` says that early rows have no outputs, whatever their class.
    """

    target: Target
    outputs: np.ndarray
    weights: np.ndarray | None = None
    decisions: np.ndarray | None = None
    cases: np.ndarray | None = None
    in_time: bool = False

    @property
    def y(self) -> np.ndarray:
        return self.target.y

    def take(self, rows: np.ndarray) -> Predictions:
        weights, decisions, cases = (
            None if each is None else each[rows]
            for each in (self.weights, self.decisions, self.cases)
        )
        target, outputs = self.target.take(rows), self.outputs[rows]
        return Predictions(target, outputs, weights, decisions, cases, self.in_time)

    def predicted(self) -> np.ndarray:
        """Return the predicted numbers, or the predicted classes' positions."""
        if self.decisions is not None:
            return self.decisions
        return self.target.predicted(self.outputs)


class _UnusableScorerError(ValueError):
    """The scorer would fail on any predictions."""


@dataclass(frozen=True, eq=False)
class Metric:
    """A score for which larger is better. `name` is set if it was asked for by name."""

    name: str | None
    scorer: Any
    positive: int | None = None  # the position of the positive one of two classes
    by_position: bool = False  # the scorer sees classes as 0, 1, ...; 1 is positive
    rehearsed: bool = False  # it is known to suit the target

    @property
    def ranks_rows(self) -> bool:
        return bool(_RANKING.search(self.name or repr(self.scorer)))

    def with_ties(self, predictions: Predictions) -> Predictions:
        """Let identical rows tie, as new ones would, if this metric would notice."""
        if predictions.cases is None or not self.ranks_rows:
            return predictions
        outputs = tie_cases(predictions.outputs, predictions.cases)
        decisions = predictions.predicted()
        return replace(predictions, outputs=outputs, decisions=decisions, cases=None)

    def __call__(self, predictions: Predictions) -> float:
        """Score rows that all have a prediction."""
        # These skip scikit-learn's input checks, which would outlast a small fit.
        classes, y, weights = (
            predictions.target.classes,
            predictions.y,
            predictions.weights,
        )
        if self.name in LOSSES:
            return _mean_score(self.name, predictions)
        if self.name == "r2":
            return _r2(predictions)
        if self.name == "roc_auc" and predictions.outputs.shape[1] == 2:
            cells = rank_cells(predictions.outputs[:, 1], y)
            return float(roc_auc(np.bincount(cells, weights)))
        if not predictions.target.classifies:
            model: Any = _StoredRegressor(predictions)
        else:
            if self.name and _NEEDS_EVERY_CLASS.search(self.name):
                sizes = np.bincount(y, minlength=len(classes))
                if not sizes.all():
                    if "roc_auc" in self.name:
                        return np.nan
                    predictions = _with_weightless_rows(predictions, sizes == 0)
            if self.by_position:
                classes = np.arange(len(classes))
            model, y = _StoredClassifier(predictions, classes), classes[predictions.y]
        return self.of_model(model, _Rows(np.arange(len(y))), y, predictions.weights)

    def of_model(
        self,
        model: BaseEstimator,
        X: TableLike,
        y: ColumnLike,
        weights: np.ndarray | None = None,
    ) -> float:
        """Score a fitted model that knows the training classes."""
        if not self.by_position or self.positive is None:
            try:
                return self._ask(model, X, y, weights)
            except ValueError as error:
                # `make_scorer` keeps a metric's default of 1, even for string labels.
                if not _NO_POSITIVE_CLASS.search(str(error)):
                    raise
        numbered = _NumberedClassifier(model, reverse=self.positive == 0)
        return self._ask(numbered, X, numbered.number(y), weights)

    def _ask(
        self,
        model: BaseEstimator,
        X: TableLike,
        y: ColumnLike,
        weights: np.ndarray | None,
    ) -> float:
        if weights is None or self.name == "neg_max_error" or np.ptp(weights) == 0:
            score = self.scorer(model, X, y)
        else:
            # imbalanced-learn's specificity is right only for weights of mean 1.
            score = self._weighted(model, X, y, weights / weights.mean())
        if not isinstance(score, numbers.Real | np.bool_):
            raise _UnusableScorerError(
                f"scoring must return one number, but {self.scorer!r} returned a "
                f"{type(score).__name__}. Wrap it in a function that picks one."
            )
        return float(score)

    def _weighted(
        self, model: BaseEstimator, X: TableLike, y: ColumnLike, weights: np.ndarray
    ) -> float:
        try:
            # With routing on, a scorer would refuse weights that it did not request.
            with config_context(enable_metadata_routing=False):
                return self.scorer(model, X, y, sample_weight=weights)
        except TypeError as error:
            if "sample_weight" not in str(error):
                raise
            raise _UnusableScorerError(
                f"scoring={self.name or self.scorer!r} takes no sample_weight. Choose "
                "a metric that does, or fit without weights."
            ) from error

    def or_nan(self, predictions: Predictions | None) -> float:
        """Score a few members; NaN where undefined, as a deviance is for a zero."""
        try:
            score = np.nan if predictions is None else self(predictions)
        except _UnusableScorerError:
            raise
        except ValueError:
            return np.nan
        return score if np.isfinite(score) else np.nan

    def covered(self, predictions: Predictions) -> Predictions | None:
        """Return the rows to score; None if there are none, or a class is left out."""
        predictions = self.with_ties(predictions)
        y, weights = predictions.y, predictions.weights
        counted = np.full(len(y), True) if weights is None else weights > 0
        covered = counted & ~np.isnan(predictions.outputs[:, 0])
        if covered.all():
            return predictions
        if not covered.any():
            return None
        strata = predictions.target.strata
        sizes = np.bincount(strata[counted])
        judged = np.bincount(strata[covered], minlength=len(sizes))
        coverage = judged[sizes > 0] / sizes[sizes > 0]
        lacks_class = coverage.min() < _LEAST_RELATIVE_COVERAGE * coverage.max()
        if lacks_class and self.name != "accuracy" and not predictions.in_time:
            return None
        return predictions.take(np.flatnonzero(covered))

    def out_of_bag(self, every_row: Predictions) -> float:
        """Score a whole ensemble on its covered rows, or return NaN."""
        predictions = self.covered(every_row)
        try:
            return np.nan if predictions is None else self(predictions)
        except ValueError as error:
            if not self.rehearsed:
                raise
            warnings.warn(
                f"scoring={self.name or self.scorer!r} is undefined for the out-of-bag "
                f"predictions, so the score is NaN: {error} Use more members, larger "
                "leaves or another metric.",
                stacklevel=2,
            )
            return np.nan


def _with_weightless_rows(predictions: Predictions, absent: np.ndarray) -> Predictions:
    """Add a row of weight zero for each class that is `absent`."""
    y, weights = predictions.y, predictions.weights
    added = np.flatnonzero(absent)
    return Predictions(
        replace(predictions.target, y=np.append(y, added)),
        np.vstack([predictions.outputs, added[:, None] == np.arange(len(absent))]),
        np.append(np.ones(len(y)) if weights is None else weights, 0.0 * added),
    )


def _mean_score(name: str | None, predictions: Predictions) -> float:
    y, weights, kind = predictions.y, predictions.weights, LOSSES[name]
    losses = row_losses(kind, y, predictions.outputs, predictions.decisions)
    scores = 1 - losses if kind == ZERO_ONE else -losses
    if name != "balanced_accuracy":
        return float(np.average(scores, weights=weights))
    totals = np.bincount(y, weights)
    hits = np.bincount(y, scores if weights is None else scores * weights)
    return float(np.mean(hits[totals > 0] / totals[totals > 0]))


def _r2(predictions: Predictions) -> float:
    y, weights = predictions.y, predictions.weights
    if len(y) < 2:
        return np.nan
    error = -_mean_score("neg_mean_squared_error", predictions)
    variance = np.average((y - np.average(y, weights=weights)) ** 2, weights=weights)
    return float(1 - error / variance if variance else error == 0)


class _Rows:
    """The `X` that a scorer gets: rows to hand to the model, with no cells to read."""

    def __init__(self, positions: np.ndarray) -> None:
        self.positions = positions

    def __len__(self) -> int:
        return len(self.positions)

    def __getitem__(self, rows: np.ndarray) -> _Rows:
        if not isinstance(rows, np.ndarray | slice):
            self.__array__()
        return _Rows(self.positions[rows])

    def __array__(self, *args: Any, **kwargs: Any) -> np.ndarray:
        raise _UnusableScorerError(
            "A scorer of out-of-bag predictions can pass X to predict or "
            "predict_proba, but cannot read it. Give rows their costs through "
            "sample_weight, or score oob_decision_function_ or oob_prediction_ itself."
        )


class _StoredRegressor(RegressorMixin, BaseEstimator):
    """Stands in for a model before a scorer."""

    def __init__(self, predictions: Predictions) -> None:
        self.predictions = predictions

    def predict(self, X: _Rows) -> np.ndarray:
        return self.predictions.predicted()[X.positions]


class _StoredClassifier(ClassifierMixin, BaseEstimator):
    def __init__(self, predictions: Predictions, classes: np.ndarray) -> None:
        self.predictions = predictions
        self.classes = self.classes_ = classes

    def predict(self, X: _Rows) -> np.ndarray:
        return self.classes_[self.predictions.predicted()[X.positions]]

    def predict_proba(self, X: _Rows) -> np.ndarray:
        return self.predictions.outputs[X.positions]


class _NumberedClassifier(ClassifierMixin, BaseEstimator):
    """Shows a model's classes as 0, 1, ..., or two of them as 1 and 0."""

    def __init__(self, model: BaseEstimator, reverse: bool) -> None:
        self.model, self.reverse = model, reverse
        self.classes_ = np.arange(len(model.classes_))

    def number(self, labels: ColumnLike) -> np.ndarray:
        """Return the labels' numbers; -1 for one that the model does not know."""
        labels, known = np.asarray(labels), self.model.classes_
        at = np.searchsorted(known, labels).clip(max=len(known) - 1)
        return np.where(known[at] == labels, 1 - at if self.reverse else at, -1)

    def predict(self, X: TableLike) -> np.ndarray:
        return self.number(self.model.predict(X))

    @available_if(lambda self: hasattr(self.model, "predict_proba"))
    def predict_proba(self, X: TableLike) -> np.ndarray:
        return self.model.predict_proba(X)[:, :: -1 if self.reverse else 1]

    @available_if(lambda self: hasattr(self.model, "decision_function"))
    def decision_function(self, X: TableLike) -> np.ndarray:
        return self.model.decision_function(X) * (-1 if self.reverse else 1)
