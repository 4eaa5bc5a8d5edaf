"""What the noise models for classes and for numbers have in common."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

type Floats = NDArray[np.float64]


class LabelIssues(NamedTuple):
    """Per-row verdicts, and the share of wrong labels with its range.

    A row without a prediction has a NaN `proba` and is not flagged.
    `suggested` differs from the given label only in flagged rows.
    """

    proba: Floats
    flags: NDArray[np.bool_]
    suggested: np.ndarray
    noise_rate: float
    noise_rate_range: tuple[float, float]


def relative_weights(weights: Floats | None, covered: NDArray[np.bool_]) -> Floats:
    """Return the covered rows' weights, with mean 1 over the positive ones."""
    if weights is None:
        return np.ones(covered.sum())
    w = weights[covered].astype(np.float64)
    return w / w[w > 0].mean() if w.any() else w


def no_issues(y: np.ndarray, covered: NDArray[np.bool_]) -> LabelIssues:
    """Return the verdicts when there is nothing to judge by."""
    rate = 0.0 if covered.any() else np.nan
    proba, flags = np.where(covered, 0.0, np.nan), np.zeros(len(y), dtype=bool)
    return LabelIssues(proba, flags, y.copy(), rate, (0.0, 1.0))


def report(
    y: np.ndarray,
    covered: NDArray[np.bool_],
    w: Floats,
    issue: Floats,
    replacement: np.ndarray,
    rates: Floats,
) -> LabelIssues:
    """Flag the covered rows that are more likely wrong than right."""
    proba, flags, suggested, _, _ = no_issues(y, covered)
    proba[covered] = np.minimum(issue, 1)
    flags[covered] = (issue > 0.5) & (replacement != y[covered])
    suggested[flags] = replacement[flags[covered]]
    rate = float(np.average(proba[covered], weights=w))
    low, high = rates.tolist()
    return LabelIssues(proba, flags, suggested, rate, (min(low, rate), max(high, rate)))
