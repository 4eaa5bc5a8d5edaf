"""Scores how unlike the rows that it rests on each row's target is."""

import numpy as np
from scipy import sparse

from .._core.target_errors import ScaledVotes, fit_target_errors
from .._core.target_scale import target_scales
from .._data import TrainingSet
from .._utils.types import Sparse

# Of a spread. Where every target is met exactly, standardising would turn what
# rounding leaves into scores of 10.
_ROUNDING = 1e-5


def score_outliers(reached: Sparse, shares: Sparse, data: TrainingSet) -> np.ndarray:
    """Return the scores, standardised within each class; NaN if never out of bag."""
    judged = np.diff(reached.indptr) > 0
    used = judged & (data.row_weights > 0)
    distances, scores = np.full((2, data.n_rows), np.nan)
    if used.any():
        measure = _other_classes if data.target.classifies else _error_sizes
        distances[judged] = measure(reached, shares, data, judged)
    for label in range(data.n_outputs):
        rows = data.target.strata == label
        if len(usual := distances[rows & used]):
            # Not the median deviation, which is 0 if most of a class is beyond doubt.
            centre = np.median(usual)
            scores[rows] = (distances[rows] - centre) / (
                np.abs(usual - centre).mean() or 1
            )
    return scores


def _other_classes(
    reached: Sparse, shares: Sparse, data: TrainingSet, judged: np.ndarray
) -> np.ndarray:
    """Return each row's proximity to the classes that are not its own."""
    rows = np.arange(data.n_rows)
    labels = sparse.csr_array((np.ones(len(rows)), (rows, data.y)))
    near = reached @ (shares @ labels)
    return (near - near.multiply(labels)).sum(axis=1)[judged]


def _error_sizes(
    reached: Sparse, shares: Sparse, data: TrainingSet, judged: np.ndarray
) -> np.ndarray:
    """Return each target's distance from those near it, in units of their spread."""
    votes, weights = [], data.row_weights[judged]
    for scale in target_scales(data.y[data.row_weights > 0])[:2]:
        scores, centre = scale.to_scores(data.y), np.median(scale.scores)
        mean, square = (
            (reached @ (shares @ (scores - centre) ** power))[judged]
            for power in (1, 2)
        )
        deviations = np.sqrt(np.maximum(square - mean**2, 0))
        votes.append(ScaledVotes(scale, mean + centre, deviations))
    weights = weights / weights[weights > 0].mean()
    sizes = fit_target_errors(votes, data.y[judged], weights).sizes
    return np.where(sizes > _ROUNDING, sizes, 0)
