"""How much the best score owes to being the best, by resampling stored predictions.

Each resample picks its own winner, which is then scored on the rows that the resample
left out (bootstrap bias correction, Tsamardinos et al. 2018).
"""

import warnings

import numpy as np

from .._bags import BagPlan
from .._core.losses import LOSSES, SQUARED_ERROR, row_losses
from .._core.metrics import Metric, Predictions
from .._core.rescoring import Rescorer, covered_weights, make_exact_rescorer
from .._data import Target, TrainingSet

_ROW_BY_ROW = {"accuracy", "balanced_accuracy", "neg_mean_squared_error", "r2"}


def make_rescorer(metric: Metric, predictions: Predictions) -> Rescorer:
    """Keep what it takes to score these predictions again, up to a constant."""
    if metric.name not in _ROW_BY_ROW:
        return make_exact_rescorer(metric, predictions)
    scores, weights = _row_scores(metric, predictions, covered_weights(predictions))
    weighted = scores * weights
    return lambda counts: (counts @ weighted) / (counts @ weights)


def estimate_optimism(
    rescorers: dict[int, Rescorer],
    best: int,
    metric: Metric,
    plan: BagPlan,
    data: TrainingSet,
    seed: int,
) -> float:
    """Return how far candidate `best` outscores the resamples' winners on unseen rows.

    Comparing the two on the same rows cancels most of the resampling noise.
    """
    if len(rescorers) < 2:
        return 0.0
    positions = sorted(rescorers)
    strata = data.y if data.target.classifies else None
    resamples = plan.resamples(plan.units(data), data.row_weights > 0, seed, strata)
    gaps = []
    # A small resample may lack a class, or any covered row; it is then left out.
    with warnings.catch_warnings(action="ignore"):
        for resample in range(100 if _is_quick(metric, data.target) else 30):
            bags = resamples.draw(resample, resample + 1)
            drawn, rest = 1.0 * bags.counts[0], 1.0 * bags.out_of_bag[0]
            scores = np.array([rescorers[position](drawn) for position in positions])
            winner = positions[np.argmax(np.where(np.isnan(scores), -np.inf, scores))]
            gaps.append(rescorers[best](rest) - rescorers[winner](rest))
        return float(np.maximum(np.nanmean(gaps), 0))


def _is_quick(metric: Metric, target: Target) -> bool:
    binary = target.n_outputs == 2
    return metric.name in _ROW_BY_ROW or (metric.name == "roc_auc" and binary)


def _row_scores(
    metric: Metric, predictions: Predictions, weights: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return scores and weights whose weighted mean is the metric, up to a constant."""
    y, kind = predictions.y, LOSSES.get(metric.name, SQUARED_ERROR)
    losses = row_losses(kind, y, predictions.outputs, predictions.decisions)
    scores = -np.nan_to_num(losses)
    if metric.name == "balanced_accuracy":
        totals = np.bincount(y, weights)
        weights = weights / np.where(totals > 0, totals, 1)[y]
    if metric.name == "r2" and weights.any():
        deviations = y - np.average(y, weights=weights)
        scores /= np.average(deviations**2, weights=weights) or 1
    return scores, weights
