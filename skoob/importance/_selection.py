"""Which features a threshold keeps."""

import re

import numpy as np
from scipy.special import ndtri

from .._core.pool import Pool
from .._data import TrainingSet
from .._utils.arguments import Rule

# The z score, of all dropped features together, that still passes for noise.
_NOISE = 0.8

_RELATIVE = re.compile(
    r"\s*(?:([-+]?(?:\d+\.?\d*|\.\d+)(?:e[-+]?\d+)?)\s*\*\s*)?(mean|median)\s*"
)

RELATIVE_THRESHOLD = Rule(
    "'mean', 'median' or a multiple such as '1.25*mean'",
    lambda value: isinstance(value, str) and bool(_RELATIVE.fullmatch(value)),
)


def best_first(importances: np.ndarray) -> np.ndarray:
    """Order the features; ties keep their order, and NaN comes last."""
    return np.argsort(-importances, kind="stable")


def fewest_to_keep(pool: Pool, data: TrainingSet) -> int:
    """Return two, and more on few rows or as a regression's R² falls from 0.5 to 0.

    On few rows the test misses real columns. On few columns, trees chase the same
    noise, and their mean no longer smooths it.
    """
    rows = (pool.counts > 0) & (data.row_weights > 0)
    fewest = 2 + 100 // int(rows.sum())
    if data.target.classifies:
        return fewest
    y, weights = data.y[rows], data.row_weights[rows]
    error = weights @ (y - pool.means()[rows, 0]) ** 2
    spread = weights @ (y - np.average(y, weights=weights)) ** 2
    unexplained = error / spread if error < spread else 1
    return fewest + round(8 * max(unexplained - 0.5, 0))


def worth_keeping(
    pvalues: np.ndarray, importances: np.ndarray, fewest: int
) -> np.ndarray:
    """Drop the weakest features for as long as, even together, they look like noise.

    Features that are too weak to show alone still add up, by Stouffer's method.
    """
    weakest = np.lexsort((importances, -pvalues))
    ordered = pvalues[weakest]
    moved = ordered < 1  # The others never changed a prediction.
    scores = np.where(moved, -ndtri(ordered.clip(1e-15, 1 - 1e-15)), 0)
    droppable = scores.cumsum() <= _NOISE * np.sqrt(moved.cumsum())
    droppable &= ordered >= 0.05
    n_dropped = np.flatnonzero(droppable[:-fewest]).max(initial=-1) + 1
    kept = np.ones(len(weakest), dtype=bool)
    kept[weakest[:n_dropped]] = False
    return kept


def reaching(importances: np.ndarray, threshold: float | str | None) -> np.ndarray:
    """Mark the features that reach a threshold in one of scikit-learn's forms."""
    if threshold is None:
        threshold = "mean"
    if isinstance(threshold, str) and (parts := _RELATIVE.fullmatch(threshold)):
        average = np.mean if parts[2] == "mean" else np.median
        # Clipped, as `SelectFromModel` would see them.
        threshold = float(parts[1] or 1) * average(np.fmax(importances, 0))
    return importances >= threshold


def keep_best(
    kept: np.ndarray, importances: np.ndarray, most: int | None
) -> np.ndarray:
    """Narrow a selection to its `most` best features."""
    order = best_first(importances)
    narrowed = np.zeros_like(kept)
    narrowed[order[kept[order]][:most]] = True
    return narrowed
