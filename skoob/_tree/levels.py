"""Gives each tree its own order of a categorical column's levels.

The order is learnt from the tree's bag alone. After it, the column is split like
any other, so a split costs no more and a node holds no set of levels.
"""

import numpy as np

from .._jit import inlined
from .._random import draw_below

# Ordering more levels than this by their targets fits noise, unless they differ.
_FEW_LEVELS = 16

_WEIGHT, _SQUARED_WEIGHT, _TARGET, _SCORE = range(4)
N_STATISTICS = 4


@inlined
def rank_levels(
    codes: np.ndarray,
    rows: np.ndarray,
    weights: np.ndarray,
    targets: np.ndarray,
    state: np.ndarray,
    statistics: np.ndarray,
    order: np.ndarray,
    ranks: np.ndarray,
) -> None:
    """Rank the levels from 1 by their mean target.

    `weights` sum to 1 over `rows`, and `targets` have mean 0 and variance 1 or 0.
    A level that is not in the bag ranks as average.
    """
    for level in range(len(ranks)):
        for statistic in range(N_STATISTICS):
            statistics[level, statistic] = 0.0
    for position in range(len(rows)):
        level, weight = codes[rows[position]], weights[position]
        statistics[level, _WEIGHT] += weight
        statistics[level, _SQUARED_WEIGHT] += weight * weight
        statistics[level, _TARGET] += weight * targets[position]
    informative = _levels_differ(statistics, len(ranks))
    for level in range(len(ranks)):
        order[level] = level
        if statistics[level, _WEIGHT] > 0:
            mean = statistics[level, _TARGET] / statistics[level, _WEIGHT]
            chance = draw_below(state, 2**31) - 2.0**30
            statistics[level, _SCORE] = mean if informative else chance
    _sort_by_score(order[: len(ranks)], statistics)
    for rank in range(len(ranks)):
        ranks[order[rank]] = rank + 1


@inlined
def _levels_differ(statistics: np.ndarray, n_levels: int) -> bool:
    """Test whether the levels' means spread two standard errors beyond chance."""
    n_present, spread, expected = 0, 0.0, 0.0
    for level in range(n_levels):
        weight, target = statistics[level, _WEIGHT], statistics[level, _TARGET]
        if weight > 0:
            n_present += 1
            spread += target * target / weight
            expected += statistics[level, _SQUARED_WEIGHT] / weight
    margin = 1 + 2 * np.sqrt(2 / n_present)
    return n_present <= _FEW_LEVELS or spread > expected * margin


@inlined
def _sort_by_score(order: np.ndarray, statistics: np.ndarray) -> None:
    """Shell sort, since Numba's own sort allocates."""
    gap = len(order)
    while gap > 1:
        gap = max(1, gap * 5 // 11)
        for position in range(gap, len(order)):
            level = order[position]
            score = statistics[level, _SCORE]
            while position >= gap and statistics[order[position - gap], _SCORE] > score:
                order[position] = order[position - gap]
                position -= gap
            order[position] = level
