"""Metrics that are no mean over rows: a member is scored again for each feature."""

from dataclasses import replace

import numpy as np

from .._core.metrics import Metric, Predictions
from .._data import TrainingSet
from .._engine.routes.permuting import Changes
from .._utils.parallel import spans
from ._tallied import TalliedMetric, tallied_metric

_MOST_CELLS = 2**18  # of the tallies scored at once


def score_drops(
    changes: Changes, metric: Metric, data: TrainingSet
) -> tuple[np.ndarray, np.ndarray] | None:
    """Return one member's changed features and their drops; None if it has no score.

    A drop is NaN if the score is undefined after the shuffle.
    """
    rows = changes.before.rows
    weights = None if data.weights is None else data.weights[rows]
    before = Predictions(data.target.take(rows), changes.before.dense(), weights)
    features, owners = _number_features(changes.features)
    if tallied := tallied_metric(metric, data.n_outputs):
        scores = _rescore_tallies(before, changes, owners, tallied)
    else:
        scores = _rescore_rows(before, changes, owners, metric)
    return None if np.isnan(scores[0]) else (features, scores[0] - scores[1:])


def _number_features(features: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the distinct features, and each change's among them, counted from 1."""
    is_changed = np.bincount(features) > 0
    return np.flatnonzero(is_changed), is_changed.cumsum()[features]


def _rescore_rows(
    before: Predictions, changes: Changes, owners: np.ndarray, metric: Metric
) -> np.ndarray:
    """Return the score with no changes, and then with those of each owner."""
    scores, after = [metric.or_nan(before)], changes.after
    if not np.isnan(scores[0]):
        order = np.argsort(owners, kind="stable")
        for part in np.split(order, np.bincount(owners).cumsum()[:-1])[1:]:
            made = after._replace(rows=after.rows[part], leaves=after.leaves[part])
            outputs = before.outputs.copy()
            outputs[made.rows] = made.dense()
            scores.append(metric.or_nan(replace(before, outputs=outputs)))
    return np.array(scores)


def _rescore_tallies(
    before: Predictions, changes: Changes, owners: np.ndarray, metric: TalliedMetric
) -> np.ndarray:
    """As `_rescore_rows`, moving only the changed rows between the metric's cells."""
    moved, n_rows = changes.after.rows.astype(np.intp), len(before.y)
    outputs = np.concatenate([before.outputs, changes.after.dense()])
    cells, n_cells = metric.cells(outputs, np.append(before.y, before.y[moved]))
    old, new, scores = cells[:n_rows], cells[n_rows:], []
    sizes = np.bincount(before.y, before.weights, before.outputs.shape[1])
    n_lines = owners.max(initial=0) + 1
    for start, stop in spans(0, n_lines, max(_MOST_CELLS // n_cells, 1)):
        whole = stop - start == n_lines
        own = slice(None) if whole else (start <= owners) & (owners < stop)
        rows, lines = moved[own], (owners[own] - start) * n_cells
        moves = old, lines + old[rows], lines + new[own], rows, (stop - start, n_cells)
        tallies = _tally(*moves, None)
        if before.weights is not None:  # Rounding must leave nothing in an empty cell.
            tallies = _tally(*moves, before.weights) * (tallies > 0)
        scores.append(metric.score(tallies, sizes))
    return np.concatenate(scores)


def _tally(
    old: np.ndarray,
    sources: np.ndarray,
    targets: np.ndarray,
    rows: np.ndarray,
    shape: tuple[int, int],
    weights: np.ndarray | None,
) -> np.ndarray:
    """Fill each line with the `old` cells, and move `rows` from cell to cell."""
    moving, size = None if weights is None else weights[rows], shape[0] * shape[1]
    shifts = np.bincount(targets, moving, size) - np.bincount(sources, moving, size)
    return np.bincount(old, weights, shape[1]).astype(float) + shifts.reshape(shape)
