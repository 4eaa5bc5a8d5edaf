"""The verdicts that both noise models return."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]


class LabelIssues(NamedTuple):
    """Per-row verdicts, and the estimated share of wrong labels.

    A row without a prediction has a NaN `proba` and is not flagged.
    `suggested` differs from the given label only in flagged rows.
    """

    proba: Floats
    flags: NDArray[np.bool_]
    suggested: np.ndarray
    noise_rate: float


def relative_weights(weights: Floats | None, covered: NDArray[np.bool_]) -> Floats:
    """Return the covered rows' weights, with mean 1 over the positive ones."""
    if weights is None:
        return np.ones(covered.sum())
    w = weights[covered].astype(np.float64)
    return w / w[w > 0].mean() if w.any() else w


def no_issues(y: np.ndarray, covered: NDArray[np.bool_]) -> LabelIssues:
    rate = 0.0 if covered.any() else np.nan
    flags = np.zeros(len(y), dtype=bool)
    return LabelIssues(np.where(covered, 0.0, np.nan), flags, y.copy(), rate)


def report(
    y: np.ndarray,
    covered: NDArray[np.bool_],
    issue: Floats,
    flags: NDArray[np.bool_],
    replacement: np.ndarray,
    noise_rate: float,
) -> LabelIssues:
    """Spread the covered rows' verdicts over all rows."""
    result = no_issues(y, covered)
    result.proba[covered] = issue
    result.flags[covered] = flags
    result.suggested[result.flags] = replacement[flags]
    return result._replace(noise_rate=noise_rate)
