"""Scans a histogram's occupied bins, in order, for the cut that gains most."""

import numpy as np

from ..._utils.jit import index, inlined
from ..trees.criteria import (
    ENTROPY,
    GINI,
    SQUARED_ERROR,
    class_impurity,
    class_term,
    half_deviance,
)
from .histogram import Histogram
from .monotonic import admit_cut


@inlined
def allowed_cuts(
    search: np.record, bins: np.ndarray, histogram: Histogram
) -> tuple[int, int]:
    """Return the range of cuts that leave both sides large enough."""
    n_weights = 1 if search.criterion >= SQUARED_ERROR else search.width
    least_rows = search.min_leaf_rows if search.min_leaf_rows > 1 else 0
    first = stop = n_rows = weight = 0
    for cut in range(len(bins) - 1):
        n_rows += histogram.tallies[index(bins[cut])]
        for slot in range(n_weights if search.min_leaf_weight > 0 else 0):
            weight += histogram.sums[index(bins[cut] * search.width + slot)]
        first += (n_rows < least_rows) | (weight < search.min_leaf_weight)
        stop += (search.n_rows - n_rows >= least_rows) & (
            search.weight - weight >= search.min_leaf_weight
        )
    return first, stop


@inlined
def scan_two_sums(
    search: np.record,
    bins: np.ndarray,
    cuts: tuple[int, int],
    histogram: Histogram,
    signs: np.ndarray | None,
) -> tuple[float, int]:
    """Scan for regression or two classes, whose Gini is twice a variance."""
    sums, weight = histogram.sums, search.weight
    classes = np.int64(search.criterion == GINI)
    scale = (1.0 + classes) * weight
    mean = histogram.totals[1] / weight
    bar, best, best_cut = search.gain, -np.inf, 0
    left_weight = left_target = 0
    for cut in range(cuts[1]):
        at = index(2 * bins[cut])
        left_target += sums[at + index(1)]
        left_weight += sums[at] + (sums[at + index(1)] & -classes)
        excess = left_target - mean * left_weight
        spread = float(left_weight) * float(weight - left_weight)
        # Few cuts pass the best of all columns so far, so this is well predicted.
        if excess * excess * scale > bar * spread and cut >= cuts[0]:
            if signs is not None:
                right = (histogram.totals[1] - left_target) / (weight - left_weight)
                if not admit_cut(search, bins[cut], left_target / left_weight, right):
                    continue
            best, best_cut = excess * excess * scale / spread, cut
            bar = best + search.tie
    return best, best_cut


@inlined
def scan_poisson(
    search: np.record,
    bins: np.ndarray,
    cuts: tuple[int, int],
    histogram: Histogram,
    signs: np.ndarray | None,
) -> tuple[float, int]:
    """Scan by Poisson deviance, which is infinite for a side that holds only zeros."""
    best, best_cut, left_weight, left_target = -np.inf, 0, 0, 0
    for cut in range(cuts[1]):
        left_weight += histogram.sums[index(2 * bins[cut])]
        left_target += histogram.sums[index(2 * bins[cut] + 1)]
        right_weight = search.weight - left_weight
        left = left_target / left_weight
        right = (histogram.totals[1] - left_target) / right_weight
        gain = left_weight * half_deviance(left, search.mean_target)
        gain += right_weight * half_deviance(right, search.mean_target)
        positive = min(left, right) > -search.mean_target * (1 - 1e-9)
        if positive and cut >= cuts[0] and gain > best + search.tie:
            if signs is not None and not admit_cut(search, bins[cut], left, right):
                continue
            best, best_cut = gain, cut
    return best, best_cut


@inlined
def scan_gini(
    search: np.record,
    bins: np.ndarray,
    cuts: tuple[int, int],
    histogram: Histogram,
    width: int,
) -> tuple[float, int]:
    """Scan for over two classes. A constant `width` unrolls the inner loop."""
    left, sums, totals = histogram.left, histogram.sums, histogram.totals
    for slot in range(width):
        left[slot] = 0
    # A cut gains what the sides' squares, over their weights, add to the node's.
    own = search.weight - search.impurity
    bar, best, best_cut, left_weight = own + search.gain, -np.inf, 0, 0
    for cut in range(cuts[1]):
        left_squares = right_squares = 0.0
        for slot in range(width):
            added = sums[index(bins[cut] * width + slot)]
            passed = left[slot] = left[slot] + added
            left_weight += added
            left_squares += float(passed) ** 2
            right_squares += float(totals[slot] - passed) ** 2
        right_weight = float(search.weight - left_weight)
        squares = left_squares * right_weight + right_squares * left_weight
        if squares > bar * left_weight * right_weight and cut >= cuts[0]:
            best, best_cut = squares / (left_weight * right_weight) - own, cut
            bar = own + best + search.tie
    return best, best_cut


@inlined
def scan_weighted_entropy(
    search: np.record,
    bins: np.ndarray,
    cuts: tuple[int, int],
    histogram: Histogram,
    signs: np.ndarray | None,
) -> tuple[float, int]:
    """Scan with a logarithm for each class, where `scan_entropy` cannot look it up."""
    left, width = histogram.left, search.width
    for slot in range(width):
        left[slot] = 0
    best, best_cut, left_weight = -np.inf, 0, 0
    for cut in range(cuts[1]):
        sums = histogram.sums[bins[cut] * width :]
        left_terms = right_terms = 0.0
        for slot in range(width):
            left[slot] += sums[slot]
            left_weight += sums[slot]
            left_terms += class_term(ENTROPY, left[slot])
            right_terms += class_term(ENTROPY, histogram.totals[slot] - left[slot])
        if cut >= cuts[0]:
            gain = search.impurity - class_impurity(ENTROPY, left_weight, left_terms)
            gain -= class_impurity(ENTROPY, search.weight - left_weight, right_terms)
            if signs is not None and gain > best + search.tie:
                right = (histogram.totals[1] - left[1]) / (search.weight - left_weight)
                if not admit_cut(search, bins[cut], left[1] / left_weight, right):
                    continue
            best_cut = cut if gain > best + search.tie else best_cut
            best = gain if gain > best else best
    return best, best_cut
