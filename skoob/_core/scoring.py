"""Reads the `scoring` argument as metrics, and decides which class is positive."""

import inspect
import re
import warnings
from collections.abc import Callable
from dataclasses import replace
from functools import cache, partial
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.metrics import get_scorer, make_scorer

from .._data import TrainingSet
from .._utils.arguments import is_several
from .._utils.types import Label, Scorer
from .clones import final_step
from .losses import LOSSES
from .metrics import Metric, Predictions

_REGRESSION_NAME = re.compile("error|deviance|r2|variance")
# What a metric of scikit-learn or imbalanced-learn takes, by its second argument.
_RESPONSES: dict[str, Any] = {
    **dict.fromkeys(["y_pred", "y2", "labels_pred"], "predict"),
    "y_proba": "predict_proba",
    "y_score": ("decision_function", "predict_proba"),
}
_named_scorer = cache(get_scorer)  # It copies the scorer, which a small fit notices.


def positive_class(data: TrainingSet, pos_label: Label | None = None) -> int | None:
    """Return the position of the positive class; None unless there are two classes.

    It is `pos_label`; else 1 or True, as in scikit-learn's metrics; else the rarer,
    or the last of two that are as frequent.
    """
    labels = data.target.classes.tolist()
    if pos_label is not None and (len(labels) != 2 or pos_label not in labels):
        found = labels if len(labels) == 2 else f"{len(labels)} classes"
        raise ValueError(
            f"pos_label={pos_label!r} must be one of two classes, but y has {found}. "
            "Name one of them, or leave it as None."
        )
    if len(labels) != 2:
        return None
    if (label := 1 if pos_label is None else pos_label) in labels:
        return labels.index(label)
    sizes = np.bincount(data.y[data.row_weights > 0], minlength=2)
    return int(sizes[1] <= sizes[0])


def find_pos_label(estimator: BaseEstimator) -> Label:
    """Return the `pos_label` of an estimator, or of one that it wraps or ends in."""
    last = final_step(estimator)
    if last is None or hasattr(last, "pos_label"):
        return getattr(last, "pos_label", None)
    return find_pos_label(getattr(last, "estimator", None))


def make_metrics(
    scoring: Any, data: TrainingSet, pos_label: Label
) -> dict[str, Metric]:
    """Return the metrics by name, in order. A lone callable is named "score"."""
    if not is_several(scoring):
        scoring = {scoring if isinstance(scoring, str) else "score": scoring}
    elif not isinstance(scoring, dict):
        scoring = {name: name for name in scoring}
    return {name: make_metric(one, data, pos_label) for name, one in scoring.items()}


def make_metric(
    scoring: Scorer | None, data: TrainingSet, pos_label: Label | None = None
) -> Metric:
    """Read a scorer, its name, or a metric of scikit-learn or imbalanced-learn.

    None is accuracy, or R² for regression.
    """
    classify, positive = data.target.classifies, positive_class(data, pos_label)
    scoring = data.target.default_scoring if scoring is None else scoring
    if not isinstance(scoring, str):
        return _read_callable(scoring, data, positive)
    scorer = _named_scorer(scoring)
    if classify != bool(_REGRESSION_NAME.search(scoring)):
        metric = Metric(scoring, scorer, positive, by_position=True, rehearsed=True)
        return metric if scoring in (*LOSSES, "r2") else _rehearse(metric, data)
    if not classify:
        raise ValueError(
            f"scoring={scoring!r} scores classes, but this is regression. Use a "
            "regression metric, such as 'r2' or 'neg_mean_absolute_error'."
        )
    if data.target.labels.dtype.kind not in "iuf":
        raise ValueError(
            f"scoring={scoring!r} scores numbers, but the labels are not numbers. Use "
            "a classification metric, such as 'balanced_accuracy'."
        )
    return Metric(None, scorer)


def _rehearse(metric: Metric, data: TrainingSet) -> Metric:
    """Score a few made-up rows, so that an unfit metric fails before a long fit."""
    if not data.target.classifies:
        y = np.array([data.y.min(), data.y.max()])
        outputs = np.full((2, 1), y.mean())
    else:
        y = np.arange(data.n_outputs)
        outputs = np.eye(data.n_outputs)
    uneven = data.weights is not None and np.ptp(data.weights[data.weights > 0]) > 0
    weights = np.linspace(1, 2, len(y)) if uneven else None
    try:
        with warnings.catch_warnings(action="ignore"):
            metric(Predictions(replace(data.target, y=y), outputs, weights))
    except (AttributeError, ValueError) as error:  # A regressor has no probabilities.
        raise ValueError(
            f"scoring={metric.name or metric.scorer!r} does not suit this target or "
            f"its weights: {error}"
        ) from error
    return metric


def _read_callable(
    function: Callable[..., float], data: TrainingSet, positive: int | None
) -> Metric:
    """Tell a scorer from a function of (y_true, y_pred) by its arguments."""
    signature = inspect.signature(function)
    names = list(signature.parameters)
    plain = _binds(signature, 2) and not {"X", "args"} & {*names}
    if not plain and (names[1:2] == ["X"] or _binds(signature, 3)):
        return Metric(None, function, positive)
    if not plain:
        raise ValueError(
            f"scoring={function!r} must take (y_true, y_pred) or (estimator, X, y). "
            "Bind its other arguments with functools.partial or make_scorer."
        )
    inner = function.func if isinstance(function, partial) else function
    name, module = getattr(inner, "__name__", ""), getattr(inner, "__module__", "")
    known = str(module).startswith(("sklearn.metrics.", "imblearn.metrics."))
    if not (known and names[1] in _RESPONSES):
        shown = name if name.isidentifier() and inner is function else "function"
        raise ValueError(
            f"{function!r} takes (y_true, y_pred), which says neither whether larger "
            "is better nor whether it needs probabilities. Say so with "
            f"sklearn.metrics.make_scorer({shown}, greater_is_better=False, "
            "response_method='predict'): True for a score to maximize, "
            "'predict_proba' for probabilities."
        )
    scorer = make_scorer(
        function,
        response_method=_RESPONSES[names[1]],
        # The convention that both libraries keep.
        greater_is_better=not name.endswith(("_loss", "_error", "_deviance")),
    )
    bound = getattr(function, "keywords", {})
    by_position = "pos_label" in names and not {"pos_label", "labels"} & set(bound)
    return _rehearse(Metric(None, scorer, positive, by_position, rehearsed=True), data)


def _binds(signature: inspect.Signature, n_arguments: int) -> bool:
    try:
        signature.bind(*range(n_arguments))
    except TypeError:
        return False
    return True
