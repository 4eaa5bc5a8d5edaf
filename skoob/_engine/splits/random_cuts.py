"""The cuts of extremely randomised trees (Geurts, Ernst and Wehenkel, 2006).

A threshold is drawn evenly from the range of a node's values, and so is a side for the
missing ones. The rows then have two codes, and the usual search judges their one cut.
"""

from typing import Any

import numpy as np

from ..._utils.jit import index, inlined, read_only
from ..._utils.random import draw_below
from ..columns.binning import MISSING
from ..columns.levels import MOST_RANKS
from .histogram import Histogram

NONE_MISSING, BELOW, ABOVE = -1, 1, 2
# From here on, it pays to find the threshold's code and compare many rows at once.
_MANY_ROWS = 48

# As `Binned.bounds`, for a categorical column: a rank is its own value.
RANK_BOUNDS = read_only(np.arange(MOST_RANKS + 2.0).repeat(2).reshape(-1, 2))


@inlined
def draw_threshold(
    search: np.record, codes: np.ndarray, bounds: np.ndarray, state: np.ndarray
) -> int:
    """Set `search.drawn` for codes that differ, and return the missing ones' side.

    They keep their own code if all others are alike.
    """
    # As floats: the least and greatest of integers compile to unpredictable branches.
    lowest, highest = np.inf, 0.0
    for code in codes:
        lowest = lowest if lowest < float(code) else float(code)
        highest = highest if highest > float(code) else float(code)
    first, missing_side = np.int64(lowest), NONE_MISSING
    if first == MISSING:
        first = np.int64(highest)
        for code in codes:
            first = min(first, np.int64(code) + 2**16 * (code == MISSING))
        missing_side = BELOW + draw_below(state, 2) if first < highest else MISSING
    low, high = bounds[index(first), 0], bounds[index(np.int64(highest)), 0]
    share = draw_below(state, 2**31) / 2**31
    drawn = low * (1 - share) + high * share
    search.drawn = drawn if low <= drawn < high else low
    return missing_side


@inlined
def code_sides(
    codes: np.ndarray, bounds: np.ndarray, threshold: float, missing_side: int
) -> None:
    if len(codes) < _MANY_ROWS:
        for position in range(len(codes)):
            code = codes[position]
            side = BELOW + (bounds[code, 0] > threshold)
            codes[position] = missing_side if code == MISSING else side
    else:
        last = np.uint16(_last_code_below(bounds, threshold))
        for position in range(len(codes)):
            code = codes[position]
            codes[position] = missing_side if code == MISSING else BELOW + (code > last)


@inlined
def sum_above(n_rows: int, classes: int, histogram: Histogram) -> tuple[Any, int, int]:
    """Count the rows above, and sum their weight and their targets or second class."""
    codes, weights, targets = histogram.codes, histogram.weights, histogram.targets
    n_above, weight, second = np.int64(0), 0, 0
    for position in range(n_rows):
        above = np.int64(codes[position]) - BELOW
        own, target = weights[position] & -above, targets[position] & -above
        n_above, weight = n_above + above, weight + own
        second += own & -target if classes else target
    return n_above, weight, second


@inlined
def place_threshold(search: np.record, bounds: np.ndarray) -> None:
    """Turn the winning threshold into a cut between two of its column's codes."""
    if search.low_code != MISSING:
        search.low_code = _last_code_below(bounds, search.threshold)
    search.high_code = search.low_code + 1


@inlined
def _last_code_below(bounds: np.ndarray, threshold: float) -> int:
    code, n_left = 0, len(bounds)
    while n_left > 1:
        half = n_left // 2
        code += half * (bounds[index(code + half), 0] <= threshold)
        n_left -= half
    return code
