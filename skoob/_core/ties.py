"""Gives identical rows one vote where their own absence would rank them wrongly.

As new rows they tie. Out of bag, each lacks its own label, so the positives among them
get a lower vote than the negatives, and every such pair counts against the model.
"""

import numpy as np


def tie_cases(votes: np.ndarray, cases: np.ndarray) -> np.ndarray:
    """Return the votes with each case's mean in place of its rows', where that is fair.

    The mean has seen the case's labels, and so flatters it against the other rows that
    its votes reach past. It is taken where those are fewer than the case's own rows.
    """
    rows = np.flatnonzero(~np.isnan(votes[:, 0]))
    cases = np.unique(cases[rows], return_inverse=True)[1]
    sizes, columns = np.bincount(cases), votes[rows].T
    n_others = (
        np.mean([_count_within_range(each, cases) for each in columns], axis=0) - sizes
    )
    is_tied = (n_others < sizes)[cases]
    means = np.column_stack([np.bincount(cases, each) / sizes for each in columns])
    tied = votes.copy()
    tied[rows[is_tied]] = means[cases[is_tied]]
    return tied


def _count_within_range(shares: np.ndarray, cases: np.ndarray) -> np.ndarray:
    """Count for each case the rows from its lowest share to its highest."""
    n_cases = cases.max(initial=-1) + 1
    lows, highs = np.full(n_cases, np.inf), np.full(n_cases, -np.inf)
    np.minimum.at(lows, cases, shares)
    np.maximum.at(highs, cases, shares)
    ordered = np.sort(shares)
    return ordered.searchsorted(highs, "right") - ordered.searchsorted(lows)
