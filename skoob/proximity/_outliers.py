"""Scores how unlike the rows that it rests on each row's target is."""

from typing import Any

import numpy as np
from scipy import sparse

from .._data import TrainingSet

# Of a sum of squares. Where every target is met exactly, standardising would turn what
# rounding leaves into scores of 10.
_ROUNDING = 1e-10


def score_outliers(reached: Any, shares: Any, data: TrainingSet) -> np.ndarray:
    """Return the scores, standardised within each class; NaN if never out of bag."""
    distances = _mean_distances(reached, shares, data)
    distances[np.diff(reached.indptr) == 0] = np.nan
    scores = np.full(data.n_rows, np.nan)
    for label in range(data.n_outputs):
        rows = data.target.strata == label
        usual = distances[rows & (data.row_weights > 0) & ~np.isnan(distances)]
        if len(usual):
            # Not the median deviation, which is 0 if most of a class is beyond doubt.
            centre = np.median(usual)
            scores[rows] = (distances[rows] - centre) / (
                np.abs(usual - centre).mean() or 1
            )
    return scores


def _mean_distances(reached: Any, shares: Any, data: TrainingSet) -> np.ndarray:
    """Return the proximity to other classes, or the root mean square gap in target."""
    if data.target.classifies:
        rows = np.arange(data.n_rows)
        labels = sparse.csr_array((np.ones(len(rows)), (rows, data.y)))
        near = reached @ (shares @ labels)
        return (near - near.multiply(labels)).sum(axis=1)
    y = data.y - np.median(data.y)
    mean, square = reached @ (shares @ y), reached @ (shares @ y**2)
    gaps = square - 2 * y * mean + y**2
    return np.sqrt(np.where(gaps > _ROUNDING * square, gaps, 0))
