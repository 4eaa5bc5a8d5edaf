"""Ranks within a class, which unlike raw values do not follow the class's size."""

import numpy as np

from .._utils.arguments import Rule, number

SHARE = Rule(
    "a fraction of at least 0 and below 1",
    lambda value: number(0, 1).accepts(value) and value < 1,
)


def percentiles_within(values: np.ndarray, strata: np.ndarray) -> np.ndarray:
    """Return the percentage of each row's stratum below it, plus half of its ties.

    NaN stays NaN and is not counted.
    """
    known = np.flatnonzero(~np.isnan(values))
    distinct, ranks = np.unique(values[known], return_inverse=True)
    keys, cells, ties = np.unique(
        strata[known] * len(distinct) + ranks, return_inverse=True, return_counts=True
    )
    sizes, owners = np.bincount(strata[known]), keys // max(len(distinct), 1)
    middles = np.cumsum(ties) - ties / 2 - (np.cumsum(sizes) - sizes)[owners]
    percentiles = np.full(len(values), np.nan)
    percentiles[known] = (100 * middles / sizes[owners])[cells]
    return percentiles


def removal_order(
    values: np.ndarray, tiebreak: np.ndarray, strata: np.ndarray, by_stratum: bool
) -> np.ndarray:
    """List rows from the lowest value up, without NaN or the last of each stratum.

    With `by_stratum`, any beginning of the list takes the same share of each.
    """
    order = np.lexsort((tiebreak, values))[: np.count_nonzero(~np.isnan(values))]
    if by_stratum:
        places = percentiles_within(np.arange(len(order), dtype=float), strata[order])
        order = order[np.argsort(places, kind="stable")]
    lasts = len(order) - 1 - np.unique(strata[order][::-1], return_index=True)[1]
    return np.delete(order, lasts)
