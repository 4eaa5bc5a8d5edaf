"""Gives a bag's rows fixed-point weights, and gathers those of a node."""

import numpy as np

from ..._utils.jit import index, inlined, lowest_bit
from ..splits.histogram import Histogram
from ..trees.criteria import POISSON, class_impurity, class_term, half_deviance
from .workspace import Limits, Problem, Scratch

# A bag's fixed-point weights sum to at most twice this, well within 64 bits.
_TOTAL_WEIGHT = 2.0**60
# A row's class lies in these bits of its weight, so that one load fetches both: 6% of a
# fit on a million rows, and 2% on average. `MAX_CLASSES` must not outgrow them.
_CLASS_BITS = 2**11 - 1


@inlined
def weigh_rows(
    problem: Problem,
    limits: Limits,
    scratch: Scratch,
    rows: np.ndarray,
    counts: np.ndarray,
    progress: np.record,
) -> float:
    """Give the bag's rows fixed-point weights, and return their sum."""
    weights, total = scratch.floats, 0.0
    for position in range(len(rows)):
        weights[position] = counts[rows[position]] * problem.weights[rows[position]]
        total += weights[position]
    if limits.balance_classes:
        _balance_classes(problem, rows, weights, total, scratch.class_floats)
    # A power of two, so that whole weights stay exact.
    progress.weight_unit = 1.0
    while total > _TOTAL_WEIGHT * progress.weight_unit:
        progress.weight_unit *= 2
    while (
        total < _TOTAL_WEIGHT * progress.weight_unit / 2
        and progress.weight_unit > 1e-300
    ):
        progress.weight_unit /= 2
    scale = 1 / progress.weight_unit
    for position in range(len(rows)):
        weight = max(int(weights[position] * scale) & ~_CLASS_BITS, _CLASS_BITS + 1)
        scratch.weights[rows[position]] = weight | problem.labels[rows[position]]
    return total * scale


@inlined
def count_shift(scratch: Scratch, rows: np.ndarray, n_counts: int) -> int:
    """Return the shift that makes the weights whole and sum below `n_counts`, or -1."""
    if not n_counts:
        return -1
    bits = total = 0
    for position in range(len(rows)):
        bits |= row_weight(scratch, rows[position])
        total += row_weight(scratch, rows[position])
    return lowest_bit(bits) if total >> lowest_bit(bits) < n_counts else -1


@inlined
def row_weight(scratch: Scratch, row: int) -> int:
    return scratch.weights[row] & ~_CLASS_BITS


@inlined
def _balance_classes(
    problem: Problem,
    rows: np.ndarray,
    weights: np.ndarray,
    total: float,
    class_weights: np.ndarray,
) -> None:
    """Rescale so that the classes weigh the same, knowing only the bag's labels."""
    n_present = 0
    for label in range(len(class_weights)):
        class_weights[label] = 0.0
    for position in range(len(rows)):
        label = problem.labels[rows[position]]
        n_present += class_weights[label] == 0
        class_weights[label] += weights[position]
    for position in range(len(rows)):
        share = weights[position] / class_weights[problem.labels[rows[position]]]
        weights[position] = share * total / n_present


@inlined
def _gather_classes(scratch: Scratch, rows: np.ndarray, histogram: Histogram) -> int:
    """Fetch the rows' classes and weights, add them to `class_sums`, and sum them."""
    labels, weights, class_sums = (
        histogram.targets,
        histogram.weights,
        scratch.class_sums,
    )
    total = second = 0
    for position in range(len(rows)):
        word = scratch.weights[rows[position]]
        label, weight = word & _CLASS_BITS, word & ~_CLASS_BITS
        labels[position], weights[position] = label, weight
        total, second = total + weight, second + (weight & -label)
    if len(class_sums) == 2:  # In memory, each sum would wait for the one before.
        class_sums[0], class_sums[1] = total - second, second
    else:
        for position in range(len(rows)):
            class_sums[index(labels[position])] += weights[position]
    return total


@inlined
def load_classes(
    problem: Problem,
    scratch: Scratch,
    rows: np.ndarray,
    histogram: Histogram,
    search: np.record,
) -> None:
    """Gather the node's rows, numbering only the classes that it holds."""
    class_sums = scratch.class_sums
    total = _gather_classes(scratch, rows, histogram)
    width, first, stop = 0, 0, problem.n_outputs
    if class_sums[index(histogram.targets[0])] == total:  # Half the nodes are pure.
        first, stop = histogram.targets[0], histogram.targets[0] + 1
    for label in range(index(first), index(stop)):
        scratch.present[index(width)] = label
        width += class_sums[label] > 0
    terms = 0.0
    for slot in range(width):
        label = index(scratch.present[slot])
        histogram.totals[slot] = class_sums[label]
        terms += class_term(search.criterion, class_sums[label])
        class_sums[label] = slot  # Until the rows are renumbered.
    if 1 < width < problem.n_outputs:
        for position in range(len(rows)):
            histogram.targets[position] = class_sums[index(histogram.targets[position])]
    for slot in range(width):
        class_sums[index(scratch.present[slot])] = 0
    search.width, search.weight = width, total
    search.impurity = max(class_impurity(search.criterion, total, terms), 0.0)


@inlined
def load_targets(
    problem: Problem,
    scratch: Scratch,
    rows: np.ndarray,
    histogram: Histogram,
    progress: np.record,
    search: np.record,
) -> None:
    """Gather the node's rows, with targets centred and scaled to the node's range."""
    origin = problem.targets[rows[0]]
    offsets = scratch.floats
    total, offset_sum, extent = 0, 0.0, 0.0
    for position in range(len(rows)):
        weight = histogram.weights[position] = scratch.weights[rows[position]]
        offset = offsets[position] = problem.targets[rows[position]] - origin
        total += weight
        offset_sum += weight * offset
        extent = max(extent, abs(offset))
    progress.prediction = origin + offset_sum / total
    progress.impurity_unit = 4 * extent * extent
    search.origin, search.unit = progress.prediction, 2 * extent
    search.width, search.weight, search.impurity = 1, total, 0.0
    if extent > 1e-300:
        centre, scale = offset_sum / total, 0.5 / extent
        target_sum, impurity = 0, 0.0
        for position in range(len(rows)):
            deviation = (offsets[position] - centre) * scale
            weighted = histogram.weights[position] * deviation
            histogram.targets[position] = int(weighted)
            target_sum += int(weighted)
            impurity += weighted * deviation
        search.width, search.impurity = 2, impurity
        histogram.totals[0], histogram.totals[1] = total, target_sum
        if search.criterion == POISSON:
            search.mean_target, search.impurity = progress.prediction * scale, 0.0
            progress.impurity_unit = 2 * extent
            for position in range(len(rows)):
                excess = (offsets[position] - centre) * scale
                deviance = half_deviance(excess, search.mean_target)
                search.impurity += histogram.weights[position] * deviance
