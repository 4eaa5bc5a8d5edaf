"""Gives each tree its own order of a categorical column's levels.

The order is learnt from the tree's bag alone. After it, the column is split like
any other, so a split costs no more and a node holds no set of levels.
"""

import numpy as np

from .._jit import index, inlined
from .._random import draw_below
from .nodes import TreeArrays
from .splitting import Histogram
from .weighing import row_weight
from .workspace import N_LEVEL_STATISTICS, Problem, Scratch

# More levels than this are ordered by their targets only if those differ this many
# times as much as by chance. Otherwise the order would hand each row its own target,
# and splits on it would crowd out real ones.
_FEW_LEVELS, _LEAST_CONTRAST = 16, 1.5

# Sums by level, in multiples of 1 / _ONE.
_WEIGHT, _SQUARED_WEIGHT, _TARGET, _SCORE = range(N_LEVEL_STATISTICS)
_ONE = 2.0**50


@inlined
def rank_columns(
    problem: Problem,
    scratch: Scratch,
    rows: np.ndarray,
    histogram: Histogram,
    tree: int,
    trees: TreeArrays,
) -> None:
    """Fill the tree's `level_ranks`, and code its rows by them in `ranked`."""
    state = problem.states[tree:]
    _standardise_targets(problem, scratch, rows, state, histogram)
    for column in range(len(scratch.columns)):
        if problem.level_slots[column] < 0:
            continue
        codes, n_levels = problem.binned.codes[column], problem.binned.sizes[column] - 1
        statistics, order = scratch.level_statistics[:n_levels], scratch.level_order
        _sum_by_level(codes, rows, histogram, statistics)
        _order_levels(statistics, state, order[:n_levels])
        ranks = trees.level_ranks[tree][trees.level_starts[column] :]
        for rank in range(n_levels):
            ranks[order[rank]] = rank + 1
        ranked = scratch.ranked[problem.level_slots[column]]
        for position in range(len(rows)):
            ranked[rows[position]] = ranks[codes[rows[position]]]


@inlined
def _standardise_targets(
    problem: Problem,
    scratch: Scratch,
    rows: np.ndarray,
    state: np.ndarray,
    histogram: Histogram,
) -> None:
    """Load weights that sum to one, and with them targets of mean 0 and variance 1.

    Each tree scores the classes at random, so a forest sees levels from all sides.
    """
    targets = scratch.floats
    for label in range(problem.n_outputs):
        scratch.class_floats[label] = draw_below(state, 2**31)
    total = mean = variance = 0.0
    for position in range(len(rows)):
        if len(problem.targets):
            targets[position] = problem.targets[rows[position]]
        else:
            label = index(problem.labels[rows[position]])
            targets[position] = scratch.class_floats[label]
        weight = histogram.weights[position] = row_weight(scratch, rows[position])
        total += weight
        mean += weight * targets[position]
    for position in range(len(rows)):
        targets[position] -= mean / total
        variance += histogram.weights[position] * targets[position] * targets[position]
    scale = np.sqrt(total / variance) if variance > 1e-280 else 0.0
    for position in range(len(rows)):
        weight = histogram.weights[position] * (_ONE / total)
        histogram.weights[position] = max(int(weight), 1)
        histogram.targets[position] = int(weight * targets[position] * scale)


@inlined
def _sum_by_level(
    codes: np.ndarray, rows: np.ndarray, histogram: Histogram, statistics: np.ndarray
) -> None:
    for level in range(len(statistics)):
        for statistic in range(N_LEVEL_STATISTICS):
            statistics[level, statistic] = 0
    for position in range(len(rows)):
        level = codes[rows[position]]
        statistics[level, _WEIGHT] += histogram.weights[position]
        statistics[level, _TARGET] += histogram.targets[position]
    for position in range(len(rows) if len(statistics) > _FEW_LEVELS else 0):
        weight = float(histogram.weights[position])
        statistics[codes[rows[position]], _SQUARED_WEIGHT] += int(
            weight * weight / _ONE
        )


@inlined
def _order_levels(statistics: np.ndarray, state: np.ndarray, order: np.ndarray) -> None:
    """Order the levels by their mean target, or else at random.

    A level that is not in the bag counts as average.
    """
    if _levels_differ(statistics):
        for level in range(len(order)):
            mean = statistics[level, _TARGET] / max(statistics[level, _WEIGHT], 1)
            order[level], statistics[level, _SCORE] = level, int(mean * 2**32)
        _sort_by_score(order, statistics)
        return
    for level in range(len(order)):
        other = index(draw_below(state, level + 1))
        order[level], order[other] = order[other], level


@inlined
def _levels_differ(statistics: np.ndarray) -> bool:
    """Compare the variance between levels with that within them, as an F test does."""
    n_present, between, by_chance = 0, 0.0, 0.0
    for level in range(len(statistics)):
        weight, target = statistics[level, _WEIGHT], float(statistics[level, _TARGET])
        n_present += weight > 0
        between += target * target / max(weight, 1) / _ONE
        by_chance += statistics[level, _SQUARED_WEIGHT] / max(weight, 1)
    contrast = between * (1 - by_chance) - _LEAST_CONTRAST * by_chance * (1 - between)
    return n_present <= _FEW_LEVELS or contrast > 1e-6 * by_chance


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
