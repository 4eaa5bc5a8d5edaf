"""How settled the error is: its spread over seeds, and the gain still to come."""

import numpy as np
from scipy.linalg import hadamard

from .._data import TrainingSet
from .._parallel import spans
from ._ledger import N_FOLDS, Ledger

FEWEST_FOR_SPREAD = 8
FEWEST_FOR_STOP = 32

# Orthogonal signs draw all that the folds can tell from as few replicates.
_SIGNS = hadamard(N_FOLDS).astype(np.float32)
_ROWS_PER_BLOCK = 2048  # A block's replicates stay in the processor's cache.


def measure_spread(ledger: Ledger, counts: np.ndarray, data: TrainingSet) -> float:
    """Return the standard deviation of the error over replicates of the ensemble.

    A replicate adds or subtracts each fold's surprises once more. All rows share its
    signs, so it keeps the part of the spread that comes from good and bad members.
    """
    weights = (data.row_weights * (counts > 0)).astype(np.float32)
    if not weights.any():
        return np.nan
    margin_sums = (ledger.margins * counts / ledger.unit).astype(np.float32)
    totals = np.zeros(N_FOLDS)
    for start, stop in spans(0, data.n_rows, _ROWS_PER_BLOCK):
        block = slice(start, stop)
        shifts = _SIGNS @ ledger.folds[:, block]
        if data.classes is None:
            # Only the change in the squared error, which float32 holds precisely.
            squared_counts = np.maximum(counts[block], 1).astype(np.float32) ** 2
            losses = shifts * (shifts + 2 * margin_sums[block]) / squared_counts
        else:
            # What the true class gains its rival loses, so a shift counts twice.
            losses = np.less(shifts, -margin_sums[block] / 2, out=shifts)
        totals += losses @ weights[block]
    return float(totals.std(ddof=1) / weights.sum(dtype=float) * ledger.unit**2)


def fill_spreads(measured: dict[int, float], n_members: int) -> np.ndarray:
    """Interpolate spreads measured at some member counts to all of them."""
    if not measured:
        return np.full(n_members, np.nan)
    positions = np.log(np.arange(1, n_members + 1))
    known = positions[np.array(list(measured)) - 1]
    return np.interp(positions, known, list(measured.values()), left=np.nan)


def remaining_gain(errors: np.ndarray, spread: float, share: float) -> float:
    """Estimate, on the high side, how much endless members would lower the test error.

    The error approaches its limit as slope / count. The slope is fitted to the last
    three quarters of the curve, so no single dip or peak decides it. A new row hears
    from all members and a training row from a `share` of them, so the test error is
    that much nearer its limit.
    """
    n_members = len(errors)
    counts = np.arange(n_members // 4, n_members) + 1
    distances = n_members / counts - np.mean(n_members / counts)
    gain = distances @ errors[counts - 1] / (distances @ distances)
    # The fitted gain's own noise is about half of the error's.
    return float(share * (np.maximum(gain, 0) + spread / 2))
