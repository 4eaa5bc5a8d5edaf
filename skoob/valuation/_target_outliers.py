"""Which regression targets are wrong, judged from out-of-bag predictions.

A target is either the prediction plus a heavy-tailed error, or unrelated to the
prediction.
"""

import numpy as np
from numpy.typing import NDArray
from scipy.special import beta, stdtrit

from ._issues import Floats, LabelIssues, no_issues, relative_weights, report

_ROWS_PER_BAND, _MAX_BANDS = 100, 20
_ERROR_QUANTILE, _ERROR_DEGREES = 0.8, 8.0


def find_target_outliers(
    prediction: Floats, y: Floats, weights: Floats | None = None
) -> LabelIssues:
    """Find regression targets that are outliers against their prediction.

    The noise rate is the share of rows that are flagged.

    Parameters
    ----------
    prediction : ndarray of shape (n_rows,)
        Pooled out-of-bag predictions, NaN for a row never out of bag. They are
        the suggested targets of flagged rows.
    y : ndarray of shape (n_rows,)
        The given targets.
    weights : ndarray of shape (n_rows,), optional
        Each row's say in the noise rate. Rows of weight zero are still judged,
        but take no part in setting the scale of an ordinary error.
    """
    y = np.asarray(y, dtype=np.float64)
    covered = ~np.isnan(prediction)
    w = relative_weights(weights, covered)
    target, predicted, used = y[covered], prediction[covered], w > 0
    if used.sum() < 3 or np.ptp(target[used]) == 0:
        return no_issues(y, covered)

    centre = np.median(target[used])
    unit = np.abs(target[used] - centre).mean()
    ordinary = _error_log_density(predicted / unit, (target - predicted) / unit, used)
    # A Cauchy has the heavier tail, so a gross error always counts as unrelated.
    unrelated = -np.log(np.pi) - np.log1p(((target - centre) / unit) ** 2)
    issue = _mixture_proba(unrelated - ordinary, w)
    flags = issue > 0.5
    # The mixture's own rate runs high: its Cauchy absorbs ordinary rows as well.
    rate = float(np.average(flags, weights=w))
    return report(y, covered, issue, flags, predicted, rate)


def _error_log_density(
    prediction: Floats, error: Floats, used: NDArray[np.bool_]
) -> Floats:
    """Score errors by a Student t with a local scale on each side."""
    order = np.flatnonzero(used)[np.argsort(prediction[used], kind="stable")]
    n_bands = min(max(len(order) // _ROWS_PER_BAND, 1), _MAX_BANDS)
    bands = np.array_split(order, n_bands)
    knots = [np.median(prediction[band]) for band in bands]
    levels = [1 - _ERROR_QUANTILE, 0.5, _ERROR_QUANTILE]
    quantiles = np.array([np.quantile(error[band], levels) for band in bands])
    low, middle, high = (np.interp(prediction, knots, q) for q in quantiles.T)

    # Where targets are tied or capped, the local scale collapses to nothing.
    least = max(0.3 * np.quantile(np.abs(error[used]), 0.9), 0.01)
    reach = stdtrit(_ERROR_DEGREES, _ERROR_QUANTILE)
    below = np.maximum((middle - low) / reach, least)
    above = np.maximum((high - middle) / reach, least)
    z = (error - middle) / np.where(error < middle, below, above)
    peak = 2 / (np.sqrt(_ERROR_DEGREES) * beta(0.5, _ERROR_DEGREES / 2))
    decay = (_ERROR_DEGREES + 1) / 2 * np.log1p(z**2 / _ERROR_DEGREES)
    return np.log(peak / (below + above)) - decay


def _mixture_proba(log_ratio: Floats, w: Floats) -> Floats:
    """Fit the outliers' share by EM, and return each row's chance of being one."""
    ratio = np.exp(np.minimum(log_ratio, 100))
    rate = 0.02
    for _ in range(30):
        issue = rate * ratio / (rate * ratio + 1 - rate)
        # Imaginary rows, nearly all clean, steady the rate of a small table.
        rate = ((w * issue).sum() + 0.1) / (w.sum() + 10)
    return issue
