"""Monotonic constraints, kept as scikit-learn's trees keep them.

Each node has a range for its predictions. A split on a constrained column needs its
sides in order and within that range, and divides the range midway between them. Leaves
are clipped to theirs, so the order holds whatever the splits in between do.
"""

import numpy as np

from ..._utils.jit import inlined
from ..columns.binning import MISSING


@inlined
def admit_cut(search: np.record, low_code: int, left: float, right: float) -> bool:
    """Test a cut's sides, in the units of the node's targets, and note their middle.

    A cut that parts only the missing values from the rest needs no order.
    """
    if search.sign == 0 or low_code == MISSING:
        return True
    left = search.origin + left * search.unit
    right = search.origin + right * search.unit
    inside = search.lowest <= min(left, right) and max(left, right) <= search.highest
    if not inside or (right - left) * search.sign < 0:
        return False
    search.scanned_middle = left / 2 + right / 2
    return True


@inlined
def divide_range(
    search: np.record, sign: int, left: np.record, right: np.record
) -> None:
    """Give the children of the chosen split their ranges."""
    left.lowest = right.lowest = search.lowest
    left.highest = right.highest = search.highest
    if sign > 0 and search.low_code != MISSING:
        left.highest = right.lowest = search.middle
    elif sign < 0 and search.low_code != MISSING:
        left.lowest = right.highest = search.middle


@inlined
def clip(search: np.record, prediction: float) -> float:
    return min(max(prediction, search.lowest), search.highest)
