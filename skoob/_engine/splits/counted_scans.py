"""Scans for the best cut among classes, where every weight is a whole count.

That is so unless rows or classes have weights. Each class's term of the impurity is
then looked up, and sums over the classes can be kept up to date without drift.
"""

import numpy as np

from ..._utils.jit import index, inlined
from .histogram import Histogram


@inlined
def scan_entropy(
    search: np.record, bins: np.ndarray, cuts: tuple[int, int], histogram: Histogram
) -> tuple[float, int]:
    """Scan the bins' sums, without a logarithm."""
    sums, terms, left = histogram.sums, histogram.count_terms, histogram.left
    shift, width, totals = search.count_shift, search.width, histogram.totals
    unit, n_draws = float(1 << shift), search.weight >> shift
    first_total, first_left, n_left = totals[0] >> shift, 0, 0
    for slot in range(width):
        left[slot] = 0
    bar, best, best_cut = (search.impurity - search.gain) / unit, -np.inf, 0
    for cut in range(cuts[1]):
        at = bins[cut] * width
        if width == 2:  # In registers, so that no sum waits for memory.
            first_left += sums[index(at)] >> shift
            n_left += (sums[index(at)] + sums[index(at + 1)]) >> shift
            first_right = first_total - first_left
            own = terms[index(first_left)] + terms[index(n_left - first_left)]
            own += (
                terms[index(first_right)] + terms[index(n_draws - n_left - first_right)]
            )
        else:
            own = 0.0
            for slot in range(width):
                count = sums[index(at + slot)] >> shift
                left[slot], n_left = left[slot] + count, n_left + count
                right = (totals[slot] >> shift) - left[slot]
                own += terms[index(left[slot])] + terms[index(right)]
        impurity = terms[index(n_left)] + terms[index(n_draws - n_left)] - own
        if impurity < bar and cut >= cuts[0]:
            best, best_cut = search.impurity - impurity * unit, cut
            bar = impurity - search.tie / unit
    return best, best_cut


@inlined
def scan_chained_rows(
    search: np.record,
    bins: np.ndarray,
    cuts: tuple[int, int],
    histogram: Histogram,
    by_gini: bool,
) -> tuple[float, int]:
    """Move one row at a time to the left, at a cost that ignores the class count."""
    terms, left, shift = histogram.count_terms, histogram.left, search.count_shift
    unit, n_draws = float(1 << shift), search.weight >> shift
    left_terms, right_terms, n_left = 0.0, 0.0, 0
    for slot in range(search.width):
        left[slot] = 0
        right_terms += terms[index(histogram.totals[slot] >> shift)]
    bar, best, best_cut = (search.impurity - search.gain) / unit, -np.inf, 0
    for cut in range(cuts[1]):
        link = histogram.sums[index(bins[cut])]
        while link:
            row = index(link - 1)
            slot, count = index(histogram.targets[row]), histogram.weights[row] >> shift
            before, right = left[slot], (histogram.totals[slot] >> shift) - left[slot]
            left_terms += terms[index(before + count)] - terms[index(before)]
            right_terms += terms[index(right - count)] - terms[index(right)]
            left[slot], n_left = before + count, n_left + count
            link = np.int64(histogram.next_rows[row])
        n_right = n_draws - n_left
        if by_gini:
            squares = left_terms * n_right + right_terms * n_left
            impurity = n_draws - squares / (n_left * n_right)
        else:
            impurity = terms[index(n_left)] + terms[index(n_right)]
            impurity -= left_terms + right_terms
        if impurity < bar and cut >= cuts[0]:
            best, best_cut = search.impurity - impurity * unit, cut
            bar = impurity - search.tie / unit
    return best, best_cut
