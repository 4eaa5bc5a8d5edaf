"""Finds a node's best cut in one column, from a histogram of its rows.

Weights and targets are fixed-point integers here. Their sums are exact, so a split
does not depend on the order of the rows, and they add faster than floats.
"""

from typing import Any, NamedTuple

import numpy as np

from .._jit import count_bits, index, inlined, lowest_bit
from .binning import MISSING

GINI, ENTROPY, SQUARED_ERROR = 0, 1, 2

# The node being split, and the best cut so far: rows up to `low_code` go left and
# rows from `high_code` go right. Impurity and gain are summed over the weight.
SEARCH = np.dtype(
    [
        ("criterion", "i8"),
        ("min_leaf_rows", "i8"),
        ("min_leaf_weight", "f8"),
        ("n_rows", "i8"),
        ("width", "i8"),  # sums per bin: one per class present, or two for regression
        ("weight", "i8"),
        ("impurity", "f8"),
        ("gain", "f8"),
        ("column", "i8"),
        ("low_code", "i8"),
        ("high_code", "i8"),
        ("missing_right", "i8"),
    ]
)

# A later cut must win by this share of the impurity, so rounding breaks no tie.
_TIE = 1e-11


class Histogram(NamedTuple):
    """Scratch space. `sums`, `tallies` and `marks` are all zero between columns."""

    weights: np.ndarray  # of the node's rows
    targets: np.ndarray  # of its rows: the class's slot, or weight times target
    totals: np.ndarray  # the node's sums
    sums: np.ndarray  # `width` per bin
    tallies: np.ndarray  # rows per bin, kept only if a leaf needs several
    marks: np.ndarray  # one bit per occupied bin
    occupied: np.ndarray  # those bins, in order
    left: np.ndarray  # the sums of the bins passed


def new_histogram(n_rows: int, n_codes: int, n_outputs: int) -> Histogram:
    width = max(n_outputs, 2)
    sizes = (n_rows, n_rows, width, n_codes * width, n_codes, 1024, n_codes + 8, width)
    return Histogram(*(np.zeros(size, dtype=np.int64) for size in sizes))


@inlined
def search_column(
    search: Any,
    column: int,
    codes: np.ndarray,
    n_codes: int,
    rows: np.ndarray,
    histogram: Histogram,
) -> bool:
    """Offer every cut of a column to `search`. Return False if it has none."""
    n_occupied = _fill(search, codes, n_codes, rows, histogram)
    if search.min_leaf_rows > 1:
        for row in range(len(rows)):
            histogram.tallies[codes[rows[row]]] += 1
    if search.width == 2 and search.criterion != ENTROPY:
        _scan_two_sums(search, column, n_occupied, histogram)
    else:
        _scan_classes(search, column, n_occupied, histogram)
    for code in (MISSING, histogram.occupied[n_occupied - 1]):
        histogram.tallies[code] = 0
        for slot in range(search.width):
            histogram.sums[index(code * search.width + slot)] = 0
    return n_occupied > 1


@inlined
def _fill(
    search: Any, codes: np.ndarray, n_codes: int, rows: np.ndarray, histogram: Histogram
) -> int:
    """Sum the rows into bins and list the occupied ones, at a cost set by the rows."""
    sums, marks, width = histogram.sums, histogram.marks, search.width
    regression = search.criterion == SQUARED_ERROR
    crowded = len(rows) > n_codes * width
    # `regions` has a bit for each word of marks, or for several if there are many.
    shift = 6 if n_codes <= 4096 else 10
    regions = 0
    for row in range(len(rows)):
        code = np.int64(codes[rows[row]])
        if regression:
            sums[index(2 * code)] += histogram.weights[row]
            sums[index(2 * code + 1)] += histogram.targets[row]
        else:
            sums[index(code * width + histogram.targets[row])] += histogram.weights[row]
        if not crowded:
            marks[index(code >> 6)] |= 1 << (code & 63)
            regions |= 1 << (code >> shift)
    if crowded:
        return _list_nonzero(histogram, n_codes, width)
    return _list_marked(histogram, regions, shift - 6)


@inlined
def _list_nonzero(histogram: Histogram, n_codes: int, width: int) -> int:
    n_occupied = 0
    for code in range(n_codes):
        bits = 0
        for slot in range(width):
            bits |= histogram.sums[index(code * width + slot)]
        histogram.occupied[index(n_occupied)] = code
        n_occupied += bits != 0
    return n_occupied


@inlined
def _list_marked(histogram: Histogram, regions: int, region_bits: int) -> int:
    n_occupied = 0
    while regions:
        at = lowest_bit(regions) << region_bits
        end = at + (1 << region_bits)
        regions &= regions - 1
        while at < end:
            word, histogram.marks[index(at)] = histogram.marks[index(at)], 0
            written = n_occupied
            n_occupied += count_bits(word)
            # Four at a time, past the end if need be: the loop's exit is then
            # predictable.
            while word:
                for _ in range(4):
                    histogram.occupied[index(written)] = 64 * at + lowest_bit(word)
                    word &= word - 1
                    written += 1
            at += 1
    return n_occupied


@inlined
def _scan_two_sums(
    search: Any, column: int, n_occupied: int, histogram: Histogram
) -> None:
    """Scan for regression or two classes, where Gini is the variance of a 0 or 1."""
    sums, occupied = histogram.sums, histogram.occupied
    classes = search.criterion == GINI
    weight = search.weight
    mean = histogram.totals[1] / weight
    scale = (1.0 + classes) * weight
    missing_target = sums[1]
    missing_weight = sums[0] + classes * missing_target
    counting = search.min_leaf_rows > 1
    left_weight = left_target = left_rows = 0
    for position in range(n_occupied - 1):
        code = occupied[position]
        left_target += sums[index(2 * code + 1)]
        left_weight += sums[index(2 * code)] + classes * sums[index(2 * code + 1)]
        sums[index(2 * code)] = sums[index(2 * code + 1)] = 0
        if counting:
            left_rows += _take_tally(histogram, code)
        for missing_right in range(1 + (missing_weight > 0 and position > 0)):
            held = left_weight - missing_right * missing_weight
            excess = left_target - missing_right * missing_target - mean * held
            spread = float(held) * float(weight - held)
            if excess * excess * scale > search.gain * spread:
                gain = excess * excess * scale / spread
                cut = (column, position, missing_right)
                _offer(search, gain, cut, held, left_rows, histogram)


@inlined
def _scan_classes(
    search: Any, column: int, n_occupied: int, histogram: Histogram
) -> None:
    """Scan for any number of classes, by Gini or entropy."""
    sums, left, width = histogram.sums, histogram.left, search.width
    has_missing = histogram.occupied[0] == MISSING
    missing_weight = 0
    for slot in range(width):
        left[slot] = sums[slot]
        missing_weight += sums[slot]
    left_weight, left_rows = missing_weight, 0
    for position in range(n_occupied - 1):
        code = histogram.occupied[position]
        if code != MISSING:
            for slot in range(width):
                left[slot] += sums[index(code * width + slot)]
                left_weight += sums[index(code * width + slot)]
                sums[index(code * width + slot)] = 0
        left_rows += _take_tally(histogram, code)
        for missing_right in range(1 + (has_missing and position > 0)):
            held = left_weight - missing_right * missing_weight
            gain = search.impurity - _impurity_after(
                search, held, missing_right, histogram
            )
            if gain > search.gain:
                cut = (column, position, missing_right)
                _offer(search, gain, cut, held, left_rows, histogram)


@inlined
def _impurity_after(
    search: Any, left_weight: int, missing_right: int, histogram: Histogram
) -> float:
    left_terms = right_terms = 0.0
    for slot in range(search.width):
        left = histogram.left[slot] - missing_right * histogram.sums[slot]
        left_terms += class_term(search.criterion, left)
        right_terms += class_term(search.criterion, histogram.totals[slot] - left)
    return class_impurity(search.criterion, left_weight, left_terms) + class_impurity(
        search.criterion, search.weight - left_weight, right_terms
    )


@inlined
def class_term(criterion: int, weight: int) -> float:
    """One class's part in `class_impurity`."""
    if criterion == GINI:
        return float(weight) * float(weight)
    return weight * np.log2(float(weight)) if weight else 0.0


@inlined
def class_impurity(criterion: int, weight: int, terms: float) -> float:
    """Return impurity times weight, from the sum of the classes' terms."""
    if criterion == GINI:
        return weight - terms / weight
    return class_term(criterion, weight) - terms


@inlined
def _take_tally(histogram: Histogram, code: int) -> int:
    tally = histogram.tallies[index(code)]
    histogram.tallies[index(code)] = tally if code == MISSING else 0
    return tally


@inlined
def _offer(
    search: Any,
    gain: float,
    cut: tuple[int, int, int],
    left_weight: int,
    left_rows: int,
    histogram: Histogram,
) -> None:
    """Keep a cut that beats the best so far, if both its leaves are large enough."""
    column, position, missing_right = cut
    right_weight = search.weight - left_weight
    if min(left_weight, right_weight) < search.min_leaf_weight:
        return
    if search.min_leaf_rows > 1:
        left_rows -= missing_right * histogram.tallies[MISSING]
        if min(left_rows, search.n_rows - left_rows) < search.min_leaf_rows:
            return
    search.gain = gain + _TIE * search.impurity
    search.column = column
    search.low_code = histogram.occupied[index(position)]
    search.high_code = histogram.occupied[index(position + 1)]
    # With no missing value to learn from, one goes with the heavier side.
    heavier_right = right_weight > left_weight * (1 + _TIE)
    search.missing_right = (
        missing_right if histogram.occupied[0] == MISSING else heavier_right
    )
