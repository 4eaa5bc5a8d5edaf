"""The absolute-error criterion, which needs each side's median and not only its sums.

A node's rows are sorted by target once. As a cut moves through a column, a Fenwick tree
over that order holds the rows on its left, and gives either side's median in a few
steps.
"""

from typing import NamedTuple

import numpy as np

from ..._utils.jit import inlined, record
from ..columns.sorting import sort_together
from .monotonic import admit_cut

_SUMS = record(weight="i8", target="f8")


class Medians(NamedTuple):
    """Scratch space for one node. Rows are numbered by their rank in `targets`."""

    targets: np.ndarray
    positions: np.ndarray  # of the rows in the node
    whole: np.ndarray  # the Fenwick tree of all rows
    left: np.ndarray
    first_in_bin: np.ndarray  # with `next_in_bin`, each bin's rows as a linked list
    next_in_bin: np.ndarray


def new_medians(n_rows: int, n_codes: int) -> Medians:
    return Medians(
        targets=np.empty(n_rows),
        positions=np.empty(n_rows, dtype=np.uint32),
        whole=np.empty(n_rows + 1, dtype=_SUMS),
        left=np.empty(n_rows + 1, dtype=_SUMS),
        first_in_bin=np.empty(n_codes, dtype=np.int64),
        next_in_bin=np.empty(n_rows, dtype=np.int64),
    )


@inlined
def load_medians(
    targets: np.ndarray,
    rows: np.ndarray,
    weights: np.ndarray,
    medians: Medians,
    search: np.record,
) -> float:
    """Sort the node's rows, set its impurity, and return its weighted median."""
    ordered, positions = medians.targets[: len(rows)], medians.positions
    for position in range(len(rows)):
        ordered[position], positions[position] = targets[rows[position]], position
    sort_together(ordered, positions)
    middle, below = 0, weights[positions[0]]
    while 2 * below < search.weight:
        middle += 1
        below += weights[positions[middle]]
    median = ordered[middle] / 2 + ordered[middle + (2 * below == search.weight)] / 2
    search.origin, search.unit = median, 1.0
    _clear(medians.whole, len(rows))
    search.impurity = 0.0
    for rank in range(len(rows)):
        ordered[rank] -= median
        _add(medians.whole[: len(rows) + 1], rank, weights[positions[rank]], ordered)
        search.impurity += weights[positions[rank]] * abs(ordered[rank])
    return median


@inlined
def scan_medians(
    search: np.record,
    bins: np.ndarray,
    cuts: tuple[int, int],
    rows: tuple[np.ndarray, np.ndarray],
    medians: Medians,
    signs: np.ndarray | None,
) -> tuple[float, int]:
    """Return the best gain among the cuts, and that cut."""
    n_rows, positions, (codes, weights) = search.n_rows, medians.positions, rows
    for rank in range(n_rows):
        medians.first_in_bin[codes[positions[rank]]] = -1
    for rank in range(n_rows):
        code = codes[positions[rank]]
        medians.next_in_bin[rank] = medians.first_in_bin[code]
        medians.first_in_bin[code] = rank
    _clear(medians.left, n_rows)
    best, best_cut = -np.inf, 0
    for cut in range(cuts[1]):
        rank = medians.first_in_bin[bins[cut]]
        while rank >= 0:
            weight = weights[positions[rank]]
            _add(medians.left[: n_rows + 1], rank, weight, medians.targets)
            rank = medians.next_in_bin[rank]
        left, left_deviation = _median(medians, n_rows, 0)
        right, right_deviation = _median(medians, n_rows, 1)
        gain = search.impurity - left_deviation - right_deviation
        if cut >= cuts[0] and gain > best + search.tie:
            if signs is not None and not admit_cut(search, bins[cut], left, right):
                continue
            best, best_cut = gain, cut
    return best, best_cut


@inlined
def _clear(tree: np.ndarray, n_rows: int) -> None:
    for node in range(n_rows + 1):
        tree[node].weight, tree[node].target = 0, 0.0


@inlined
def _add(tree: np.ndarray, rank: int, weight: int, targets: np.ndarray) -> None:
    """Add a row to a Fenwick tree, whose spare entry 0 holds the totals."""
    node, target = rank + 1, weight * targets[rank]
    tree[0].weight += weight
    tree[0].target += target
    while node < len(tree):
        tree[node].weight += weight
        tree[node].target += target
        node += node & -node


@inlined
def _side(medians: Medians, node: int, right: int) -> tuple[int, float]:
    whole, left = medians.whole[node], medians.left[node]
    if right:
        return whole.weight - left.weight, whole.target - left.target
    return left.weight, left.target


@inlined
def _median(medians: Medians, n_rows: int, right: int) -> tuple[float, float]:
    """Return one side's lower median, and its weighted sum of deviations from it."""
    total_weight, total_target = _side(medians, 0, right)
    n_below, weight_below, target_below, step = 0, 0, 0.0, 1
    while 2 * step <= n_rows:
        step *= 2
    while step:
        if n_below + step <= n_rows:
            weight, target = _side(medians, n_below + step, right)
            if 2 * (weight_below + weight) < total_weight:
                n_below += step
                weight_below, target_below = (
                    weight_below + weight,
                    target_below + target,
                )
        step //= 2
    median = medians.targets[n_below]
    excess = median * (total_weight - 2 * weight_below)
    return median, total_target - 2 * target_below - excess
