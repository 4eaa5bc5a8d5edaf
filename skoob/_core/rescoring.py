"""Scores stored predictions again, on resamples of their rows."""

from collections.abc import Callable

import numpy as np

from .losses import rank_cells, roc_auc
from .metrics import Metric, Predictions

# Returns a score, with each row taken so many times.
type Rescorer = Callable[[np.ndarray], float]


def covered_weights(predictions: Predictions) -> np.ndarray:
    """Return the rows' weights, with 0 for a row that has no prediction."""
    covered = 1.0 * ~np.isnan(predictions.outputs[:, 0])
    return covered if predictions.weights is None else covered * predictions.weights


def make_exact_rescorer(metric: Metric, predictions: Predictions) -> Rescorer:
    """Return the metric as a function of a resample; NaN where it is undefined."""
    weights, predictions = covered_weights(predictions), metric.with_ties(predictions)
    if metric.name == "roc_auc" and predictions.outputs.shape[1] == 2:
        cells = rank_cells(np.nan_to_num(predictions.outputs[:, 1]), predictions.y)
        return lambda counts: roc_auc(np.bincount(cells, counts * weights))
    covered = np.flatnonzero(weights)

    def rescore(counts: np.ndarray) -> float:
        rows = np.repeat(covered, counts[covered].astype(np.intp))
        return metric.or_nan(predictions.take(rows) if len(rows) else None)

    return rescore
