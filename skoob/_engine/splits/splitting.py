"""Finds a node's best cut in one column, from a histogram of its rows.

Weights and targets are fixed-point integers here. Their sums are exact, so a split
does not depend on the order of the rows, and they add faster than floats.
"""

import numpy as np

from ..._utils.jit import inlined, record
from ..columns.binning import MISSING
from ..trees.criteria import ENTROPY, GINI, POISSON, SQUARED_ERROR
from .counted_scans import scan_chained_rows, scan_entropy
from .histogram import Histogram, clear, fill, top_up_first
from .medians import Medians, scan_medians
from .random_cuts import ABOVE, BELOW, code_sides, draw_threshold, sum_above
from .scans import (
    allowed_cuts,
    scan_gini,
    scan_poisson,
    scan_two_sums,
    scan_weighted_entropy,
)

# The node being split, and the best cut so far: rows up to `low_code` go left and
# rows from `high_code` go right. Impurity and gain are summed over the weight.
SEARCH = record(
    criterion="i8",
    min_leaf_rows="i8",
    min_leaf_weight="f8",
    n_rows="i8",
    width="i8",  # sums per bin: one per class present, or two for regression
    weight="i8",
    impurity="f8",
    tie="f8",  # how much a later cut must win by, so that rounding breaks no tie
    mean_target="f8",  # of a regression node, in the units of its targets
    count_shift="i8",  # turns a weight into a whole count, or is -1
    chained="i8",  # whether each bin holds a chain of its rows in place of sums
    gain="f8",
    column="i8",
    low_code="i8",
    high_code="i8",
    missing_right="i8",
    drawn="f8",  # the random threshold in the column in hand
    threshold="f8",  # that of the best cut
    sign="i8",  # the monotonic constraint on the column in hand
    lowest="f8",  # the range of the node's predictions
    highest="f8",
    origin="f8",  # a side predicts `origin + unit *` the mean of its targets
    unit="f8",
    scanned_middle="f8",  # midway between the sides of this column's best cut
    middle="f8",  # and of the best of all
)

# A scan passes a chained row in about the time of this many sums.
_SUMS_PER_ROW = 4
UNDECIDED = -1  # `missing_right`, if the node has no missing value to learn from


def count_terms(criterion: int, n_classes: int, counts: np.ndarray) -> np.ndarray:
    """Tabulate `class_term` up to the size of these bags, if any scan would gain."""
    if criterion != ENTROPY and n_classes <= _SUMS_PER_ROW:
        return np.empty(0)
    whole = np.arange(min(counts.sum(axis=1).max(), 2**22) + 1.0)
    return whole * (whole if criterion == GINI else np.log2(np.maximum(whole, 1)))


@inlined
def search_column(
    search: np.record,
    column: int,
    n_codes: int,
    n_kept: int,
    histogram: Histogram,
    medians: Medians | None,
    signs: np.ndarray | None,
) -> None:
    """Keep the gathered column's best cut in `search` if it wins."""
    weights, targets = histogram.weights, histogram.targets
    if n_kept < search.n_rows:
        weights, targets = histogram.kept_weights, histogram.kept_targets
    search.chained = _is_mostly_empty(search, n_codes) and n_kept == search.n_rows
    n_bins = fill(search, weights[:n_kept], targets, n_codes, histogram)
    bins = histogram.occupied[:n_bins]
    if n_kept < search.n_rows:
        top_up_first(search, bins, search.n_rows - n_kept, histogram)
    _scan(search, column, bins, histogram, medians, signs)


@inlined
def _is_mostly_empty(search: np.record, n_codes: int) -> bool:
    """Tell whether a scan of the rows can replace one of far more sums, most zero."""
    n_sums = min(search.n_rows, n_codes) * search.width
    usable = (search.count_shift >= 0) & (search.min_leaf_weight == 0)
    return usable & (n_sums > _SUMS_PER_ROW * search.n_rows)


@inlined
def search_at_random(
    search: np.record,
    column: int,
    bounds: np.ndarray,
    n_kept: int,
    state: np.ndarray,
    histogram: Histogram,
    medians: Medians | None,
    signs: np.ndarray | None,
) -> None:
    """As `search_column`, for one threshold drawn within `bounds`."""
    codes, before = histogram.codes[:n_kept], search.gain
    missing_side = draw_threshold(search, codes, bounds, state)
    code_sides(codes, bounds, search.drawn, missing_side)
    two_sums = search.criterion in (GINI, SQUARED_ERROR) and search.width == 2
    if (
        signs is None
        and two_sums
        and missing_side != MISSING
        and n_kept == search.n_rows
    ):
        _try_two_sides(search, column, histogram)
    else:
        search_column(search, column, ABOVE + 1, n_kept, histogram, medians, signs)
    if search.gain > before:
        search.threshold = search.drawn
        if missing_side >= BELOW:
            search.missing_right = missing_side == ABOVE


@inlined
def _try_two_sides(search: np.record, column: int, histogram: Histogram) -> None:
    """Judge the one cut as `scan_two_sums` would, without a histogram."""
    classes, total = np.int64(search.criterion == GINI), search.weight
    n_rows, weight, target = sum_above(search.n_rows, classes, histogram)
    excess = target - histogram.totals[1] / total * weight
    gain = (
        excess * excess * (1.0 + classes) * total / (float(weight) * (total - weight))
    )
    wins = min(n_rows, search.n_rows - n_rows) >= search.min_leaf_rows
    wins &= (min(weight, total - weight) >= search.min_leaf_weight) & (
        gain > search.gain
    )
    if wins:
        search.gain, search.column = gain + search.tie, column
        search.low_code, search.missing_right = BELOW, UNDECIDED


@inlined
def _scan(
    search: np.record,
    column: int,
    bins: np.ndarray,
    histogram: Histogram,
    medians: Medians | None,
    signs: np.ndarray | None,
) -> None:
    """Try the cuts between the occupied bins, and empty them."""
    if signs is not None:
        search.sign = signs[column]
    has_missing = bins[0] == MISSING
    # Missing values come first, so they go left; to send them right, skip their bin.
    for skipped in range(np.int64(has_missing), -1, -1):
        passed = bins[skipped:]
        cuts = (0, len(passed) - 1)
        if search.min_leaf_rows > 1 or search.min_leaf_weight > 0:
            cuts = allowed_cuts(search, passed, histogram)
        if medians is not None:  # Known when compiling: no other fit pays for it.
            rows = histogram.codes, histogram.weights
            gain, cut = scan_medians(search, passed, cuts, rows, medians, signs)
        elif search.criterion == POISSON:
            gain, cut = scan_poisson(search, passed, cuts, histogram, signs)
        elif search.width == 2 and search.criterion != ENTROPY:
            gain, cut = scan_two_sums(search, passed, cuts, histogram, signs)
        elif search.chained:
            gain, cut = scan_chained_rows(
                search, passed, cuts, histogram, search.criterion == GINI
            )
        elif search.criterion == GINI and search.width == 3:
            gain, cut = scan_gini(search, passed, cuts, histogram, np.int64(3))
        elif search.criterion == GINI:
            gain, cut = scan_gini(search, passed, cuts, histogram, search.width)
        elif search.count_shift >= 0 and signs is None:
            gain, cut = scan_entropy(search, passed, cuts, histogram)
        else:
            gain, cut = scan_weighted_entropy(search, passed, cuts, histogram, signs)
        if gain > search.gain:
            search.gain, search.column = gain + search.tie, column
            search.low_code, search.high_code = passed[cut], passed[cut + 1]
            search.missing_right = skipped if has_missing else UNDECIDED
            if signs is not None:
                search.middle = search.scanned_middle
    clear(search, bins, histogram)
