"""How settled a curve is: its spread over seeds, and the gain still to come."""

from collections.abc import Callable

import numpy as np
from scipy.linalg import hadamard

from .._core.losses import rank_cells, roc_auc
from .._core.pool import Pool
from .._data import TrainingSet
from .._utils.parallel import spans
from ._running import N_SUBSETS, RunningErrors

FEWEST_FOR_SPREAD = 8
FEWEST_FOR_STOP = 32
_CHECKPOINTS_PER_DOUBLING = 4

# Orthogonal signs draw all that the subsets of members can tell from as few replicates.
_SIGNS = hadamard(N_SUBSETS).astype(np.float32)
_ROWS_PER_BLOCK = 2048  # A block's replicates stay in the processor's cache.


def measure_spread(
    running: RunningErrors, counts: np.ndarray, data: TrainingSet
) -> float:
    """Return the standard deviation of the error over replicates of the ensemble.

    A replicate adds or subtracts each subset's deviations once more. All rows share its
    signs, so it keeps the part of the spread that comes from good and bad members.
    """
    weights = (data.row_weights * (counts > 0)).astype(np.float32)
    if not weights.any():
        return np.nan
    margin_sums = (running.margins * counts / running.unit).astype(np.float32)
    totals = np.zeros(N_SUBSETS)
    for start, stop in spans(0, data.n_rows, _ROWS_PER_BLOCK):
        block = slice(start, stop)
        shifts = _SIGNS @ running.deviations[:, block]
        if not data.target.classifies:
            # Only the change in the squared error, which float32 holds precisely.
            squared_counts = np.maximum(counts[block], 1).astype(np.float32) ** 2
            losses = shifts * (shifts + 2 * margin_sums[block]) / squared_counts
        else:
            # What the true class gains the runner-up loses: a shift counts twice.
            losses = np.less(shifts, -margin_sums[block] / 2, out=shifts)
        totals += losses @ weights[block]
    return float(totals.std(ddof=1) / weights.sum(dtype=float) * running.unit**2)


def measure_decided_spread(
    running: RunningErrors,
    pool: Pool,
    data: TrainingSet,
    decide: Callable[..., np.ndarray],
) -> float:
    """Return `measure_spread` for classes that `decide` picks from the mean votes."""
    weights = data.row_weights * (pool.counts > 0)
    if not weights.any():
        return np.nan
    means, rows, errors = pool.means(), np.arange(data.n_rows), []
    for shifts in _SIGNS @ running.deviations / np.maximum(pool.counts, 1):
        replicate = means.copy()
        replicate[rows, data.y] += shifts
        replicate[rows, running.runners_up] -= shifts
        wrong = decide(replicate.clip(0, 1)) != data.y
        errors.append(np.average(wrong, weights=weights))
    return float(np.std(errors, ddof=1))


def mean_auc(pool: Pool, data: TrainingSet) -> float:
    """Return the mean ROC AUC of each class against the rest, where defined."""
    rows = np.flatnonzero(pool.counts)
    means, y, weights = pool.means()[rows], data.y[rows], data.row_weights[rows]
    labels = [1] if data.n_outputs == 2 else range(data.n_outputs)
    cells = (rank_cells(means[:, label], y == label) for label in labels)
    areas = np.array([roc_auc(np.bincount(each, weights)) for each in cells])
    return np.nan if np.isnan(areas).all() else float(np.nanmean(areas))


def fill_spreads(measured: dict[int, float], n_members: int) -> np.ndarray:
    """Interpolate spreads measured at some member counts to all of them."""
    if not measured:
        return np.full(n_members, np.nan)
    positions = np.log(np.arange(1, n_members + 1))
    known = positions[np.array(list(measured)) - 1]
    return np.interp(positions, known, list(measured.values()), left=np.nan)


def remaining_gain(counts: np.ndarray, errors: np.ndarray, spread: float) -> float:
    """Estimate, on the high side, how much endless members would lower an error.

    The error approaches its limit as slope / count. The slope is fitted to the last
    three quarters of the curve, so no single dip or peak decides it.
    """
    late = counts > counts[-1] // 4
    distances = counts[-1] / counts[late]
    distances -= distances.mean()
    gain = distances @ errors[late] / (distances @ distances)
    # The fitted gain's own noise is about half of the error's.
    return float(np.maximum(gain, 0) + spread / 2)


def remaining_score_gain(counts: np.ndarray, scores: np.ndarray) -> float:
    """Return `remaining_gain` for a score at the checkpoints; NaN if too few have one.

    Its spread is read from its own steps. The noise of a mean of t members has variance
    in proportion to 1 / t, and so each step's is in proportion to the change in that.
    """
    known = ~np.isnan(scores) & (counts >= counts[-1] // 4)
    if not known[-_CHECKPOINTS_PER_DOUBLING - 1 :].all():
        return np.nan
    counts, scores = counts[known], scores[known]
    variances = np.diff(scores) ** 2 / -np.diff(counts[-1] / counts)
    spread = np.sqrt(variances.mean())
    # ROC AUC falls until a rare class gets its first votes: that is not settled either.
    return max(remaining_gain(counts, sign * scores, spread) for sign in (-1, 1))
