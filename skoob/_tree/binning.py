"""Codes each column once as small ranks, so that growing a tree sorts nothing."""

from typing import NamedTuple

import numpy as np

from .._jit import index, inlined, kernel
from .._parallel import run_in_order, spans
from .nodes import starts_of

MISSING = 0  # the code of a missing value; bins are numbered from 1
_CELLS_PER_TASK = 2**18


class Binned(NamedTuple):
    """`codes[column, row]`, and the values that each bin spans.

    A column has `starts[column + 1] - starts[column]` codes, and its code c covers
    `bounds[starts[column] + c]`. A categorical column keeps its level codes.
    """

    codes: np.ndarray
    starts: np.ndarray
    bounds: np.ndarray


def bin_columns(
    values: np.ndarray, code_counts: np.ndarray, max_bins: int, n_jobs: int | None
) -> Binned:
    """Bin every column; one with at most `max_bins` distinct values stays exact."""
    n_rows, n_columns = values.shape
    codes = np.empty((n_columns, n_rows), dtype=np.uint16)
    # Eight columns fill a cache line of a row-major table.
    width = max(8 if values.flags.c_contiguous else 1, _CELLS_PER_TASK // n_rows)
    pieces = spans(0, n_columns, width)
    tasks = [
        (values[:, a:b], code_counts[a:b], max_bins, codes[a:b]) for a, b in pieces
    ]
    blocks = list(run_in_order(_bin_block, tasks, n_jobs, compiled=True, shared=True))
    sizes, bounds = map(np.concatenate, zip(*blocks, strict=True))
    return Binned(codes, starts_of(sizes), bounds)


def _bin_block(
    values: np.ndarray, code_counts: np.ndarray, max_bins: int, codes: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    columns = np.empty(codes.shape)
    for low, high in spans(0, len(values), 2048):  # In tiles that stay in the cache.
        columns[:, low:high] = values[low:high].T
    ordered = np.sort(columns, axis=1)
    most = np.maximum(code_counts + 1, min(max_bins, len(values)) + 1)
    bounds = np.empty((most.sum(), 2))
    sizes = code_counts.copy()
    positions = np.empty(len(values) + 1, dtype=np.int64)
    lows = np.empty(2 * most.max())
    used = _bin(columns, ordered, max_bins, positions, lows, sizes, bounds, codes)
    return sizes, bounds[:used]


@kernel
def _bin(
    columns: np.ndarray,
    ordered: np.ndarray,
    max_bins: int,
    positions: np.ndarray,
    lows: np.ndarray,
    sizes: np.ndarray,
    bounds: np.ndarray,
    codes: np.ndarray,
) -> int:
    used = 0
    for column in range(len(columns)):
        own = bounds[used:]
        if sizes[column]:
            sizes[column] += 1  # Trees rank the levels from 1.
            for code in range(sizes[column]):
                own[code, 0] = own[code, 1] = code
            for row in range(columns.shape[1]):
                codes[column, row] = columns[column, row]
        else:
            values = ordered[column]
            n_bins = _find_runs(values, positions)
            if n_bins > max_bins:
                n_bins = _merge_runs(values, positions, n_bins, max_bins)
            own[MISSING, 0] = own[MISSING, 1] = -np.inf
            for code in range(1, n_bins + 1):
                own[code, 0] = lows[code] = values[positions[code - 1]]
                own[code, 1] = values[positions[code] - 1]
            sizes[column] = n_bins + 1
            _encode(columns[column], lows, n_bins + 1, codes[column])
        used += sizes[column]
    return used


@inlined
def _find_runs(ordered: np.ndarray, starts: np.ndarray) -> int:
    """Note where each distinct value starts, and where the NaNs at the end do."""
    n_runs, n_present, previous = 0, 0, -np.inf
    for position in range(len(ordered)):
        starts[index(n_runs)] = position
        n_runs += ordered[position] > previous
        n_present += ordered[position] == ordered[position]
        previous = ordered[position]
    starts[n_runs] = n_present
    return n_runs


@inlined
def _merge_runs(
    ordered: np.ndarray, starts: np.ndarray, n_runs: int, max_bins: int
) -> int:
    """Merge runs of equal values into bins, in place.

    A bin ends after its share of the rows, of the distinct values or of the range,
    each counted for a third. Shares of the rows alone would merge the rare values
    in the tails, where a rare class often lives.
    """
    n_present = starts[n_runs]
    lowest = ordered[0] / 2  # Halved, so that the range cannot overflow.
    extent = max(ordered[n_present - 1] / 2 - lowest, 1e-300)
    share = max_bins / 3
    per_row, per_run, per_unit = share / n_present, share / n_runs, share / extent
    n_bins, last = 1, 0
    for run in range(1, n_runs):
        start = starts[run]
        progress = start * per_row + run * per_run
        progress += (ordered[index(start)] / 2 - lowest) * per_unit
        slot = min(int(progress), max_bins - 1)
        starts[index(n_bins)] = start
        n_bins += slot > last
        last = slot
    starts[n_bins] = n_present
    return n_bins


@inlined
def _encode(
    values: np.ndarray, lows: np.ndarray, n_codes: int, codes: np.ndarray
) -> None:
    """Find each value's bin a bit at a time, for many rows in step, with no branch."""
    n_bits = 1
    while 1 << n_bits < n_codes:
        n_bits += 1
    for code in range(n_codes, 1 << n_bits):
        lows[code] = np.inf
    for first in range(0, len(values), 1024):
        block, found = values[first : first + 1024], codes[first : first + 1024]
        for row in range(len(block)):
            found[row] = MISSING  # NaN compares false, so it stays here.
        for bit in range(n_bits - 1, -1, -1):
            upper = lows[1 << bit :]
            for row in range(len(block)):
                found[row] += np.int64(upper[found[row]] <= block[row]) << bit
