"""Codes each column once as small ranks, so that growing a tree sorts nothing."""

from itertools import chain
from typing import NamedTuple

import numpy as np

from ..._utils.jit import index, inlined, kernel
from ..._utils.parallel import run_in_order, spans
from ..trees.nodes import starts_of

MISSING = 0  # the code of a missing value; bins are numbered from 1
_CELLS_PER_TASK = 2**16
_CELLS_PER_BIN = 4  # of the grid that guesses a value's bin


class Binned(NamedTuple):
    """`codes[column, row]`, and the values that each bin spans.

    A column has `sizes[column]` codes, and its code c covers
    `bounds[starts[column] + c]`.
    """

    codes: np.ndarray
    sizes: np.ndarray
    starts: np.ndarray
    bounds: np.ndarray


class _Scratch(NamedTuple):
    positions: np.ndarray  # where each bin starts in the sorted column
    lows: np.ndarray  # its lowest value
    guesses: np.ndarray  # by cell of a grid over the range: the last bin before it


def bin_columns(values: np.ndarray, max_bins: int, n_jobs: int | None) -> Binned:
    """Bin every column; one with at most `max_bins` distinct values stays exact."""
    n_rows, n_columns = values.shape
    codes = np.empty((n_columns, n_rows), dtype=np.uint16)
    sizes = np.empty(n_columns, dtype=np.int64)
    # Eight columns share a cache line of a row-major table.
    width = max(8 if values.flags.c_contiguous else 1, _CELLS_PER_TASK // n_rows)
    pieces = spans(0, n_columns, width)
    tasks = [(values[:, a:b], max_bins, sizes[a:b], codes[a:b]) for a, b in pieces]
    blocks = run_in_order(_bin_block, tasks, n_jobs, compiled=True, shared=True)
    bounds = np.concatenate([np.empty((0, 2)), *chain(*blocks)])
    return Binned(codes, sizes, starts_of(sizes), bounds)


def _bin_block(
    values: np.ndarray, max_bins: int, sizes: np.ndarray, codes: np.ndarray
) -> list[np.ndarray]:
    """Fill `sizes` and `codes`, and return the bounds."""
    n_rows = len(values)
    columns = np.empty(codes.shape, dtype=values.dtype)
    for low, high in spans(0, n_rows, 2048):  # In tiles that stay in the cache.
        columns[:, low:high] = values[low:high].T
    bounds = []
    for a, b in spans(0, len(columns), -(-_CELLS_PER_TASK // n_rows)):
        ordered = np.sort(columns[a:b], axis=1).astype(np.float64, copy=False).ravel()
        cells = columns[a:b].astype(np.float64, copy=False).ravel()
        starts, results = (
            np.arange(b - a + 1) * n_rows,
            (sizes[a:b], codes[a:b].ravel()),
        )
        bounds.append(bin_cells(cells, ordered, starts, n_rows, max_bins, *results))
    return bounds


def bin_cells(
    cells: np.ndarray,
    ordered: np.ndarray,
    starts: np.ndarray,
    n_rows: int,
    max_bins: int,
    sizes: np.ndarray,
    codes: np.ndarray,
) -> np.ndarray:
    """Bin the columns that `starts` cuts out of `cells`, and out of them sorted.

    A column of fewer than `n_rows` cells holds a zero, and stands for one with more.
    Fill `sizes` and `codes`, and return the bounds.
    """
    max_bins = min(max_bins, n_rows)
    scratch = _Scratch(
        positions=np.empty(n_rows + 1, dtype=np.uint32),
        lows=np.empty(3 * max_bins + 3),
        guesses=np.empty(_CELLS_PER_BIN * max_bins + 2, dtype=np.uint16),
    )
    bounds = np.empty((min(len(cells), len(sizes) * max_bins) + len(sizes), 2))
    _bin(cells, ordered, starts, n_rows, max_bins, scratch, sizes, bounds, codes)
    used = sizes.sum()
    # A view would keep the unused part alive.
    return bounds[:used] if 2 * used > len(bounds) else bounds[:used].copy()


@kernel
def _bin(
    cells: np.ndarray,
    ordered: np.ndarray,
    starts: np.ndarray,
    n_rows: int,
    max_bins: int,
    scratch: _Scratch,
    sizes: np.ndarray,
    bounds: np.ndarray,
    codes: np.ndarray,
) -> None:
    for column in range(len(sizes)):
        start, stop = starts[column], starts[column + 1]
        n_bins = _find_bins(ordered[start:stop], n_rows, max_bins, scratch, bounds)
        _encode(cells[start:stop], n_bins, scratch, codes[start:stop])
        sizes[column] = n_bins + 1
        bounds = bounds[sizes[column] :]


@inlined
def _find_bins(
    ordered: np.ndarray,
    n_rows: int,
    max_bins: int,
    scratch: _Scratch,
    bounds: np.ndarray,
) -> int:
    starts = scratch.positions
    n_bins = _find_runs(ordered, starts)
    if n_bins > max_bins:
        n_bins = _merge_runs(ordered, n_rows - len(ordered), starts, n_bins, max_bins)
    bounds[MISSING, 0] = bounds[MISSING, 1] = -np.inf
    for at in range(n_bins):
        bounds[index(at + 1), 0] = scratch.lows[index(at + 1)] = ordered[starts[at]]
        bounds[index(at + 1), 1] = ordered[index(starts[index(at + 1)] - 1)]
    return n_bins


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
    ordered: np.ndarray,
    n_more_zeros: int,
    starts: np.ndarray,
    n_runs: int,
    max_bins: int,
) -> int:
    """Merge runs of equal values into bins, in place.

    A bin ends after its share of the rows, of the distinct values or of the range,
    each counted for a third. Shares of the rows alone would merge the rare values
    in the tails, where a rare class often lives.
    """
    n_present = np.int64(starts[n_runs])
    lowest = ordered[0] / 2  # Halved, so that the range cannot overflow.
    extent = max(ordered[n_present - 1] / 2 - lowest, 1e-300)
    share = max_bins / 3
    per_row, per_run, per_unit = (
        share / (n_present + n_more_zeros),
        share / n_runs,
        share / extent,
    )
    n_bins, last = 1, 0
    for run in range(1, n_runs):
        start = starts[run]
        n_below = start + n_more_zeros * (ordered[index(start)] > 0)
        progress = n_below * per_row + run * per_run
        progress += (ordered[index(start)] / 2 - lowest) * per_unit
        slot = min(int(progress), max_bins - 1)
        starts[index(n_bins)] = start
        n_bins += slot > last
        last = slot
    starts[n_bins] = n_present
    return n_bins


@inlined
def _encode(
    values: np.ndarray, n_bins: int, scratch: _Scratch, codes: np.ndarray
) -> None:
    """Guess each value's bin from an even grid, then settle it a bit at a time.

    Many rows go in step, with no branch. NaN compares false, so it stays MISSING.
    """
    lows, guesses = scratch.lows, scratch.guesses
    last = min(_CELLS_PER_BIN * n_bins, len(values))  # Few rows repay no fine grid.
    origin = lows[1] / 2 if n_bins else 0.0
    scale = last / max(lows[n_bins] / 2 - origin, 1e-300) if n_bins else 0.0
    for cell in range(last + 2):
        guesses[cell] = 0
    for code in range(1, n_bins + 1):
        guesses[_cell(lows[code], origin, scale, last) + index(1)] += 1
    n_before = most_in_cell = np.int64(0)
    for cell in range(last + 2):
        most_in_cell = max(most_in_cell, np.int64(guesses[cell]))
        n_before = guesses[cell] = n_before + guesses[cell]
    n_bits = 0
    while most_in_cell >> n_bits:
        n_bits += 1
    for code in range(n_bins + 1, n_bins + 1 + (1 << n_bits)):
        lows[code] = np.inf
    for first in range(0, len(values), 1024):
        block, found = values[first : first + 1024], codes[first : first + 1024]
        for row in range(len(block)):
            found[row] = guesses[_cell(block[row], origin, scale, last)]
        for bit in range(n_bits - 1, -1, -1):
            upper = lows[1 << bit :]
            for row in range(len(block)):
                found[row] += np.int64(upper[found[row]] <= block[row]) << bit


@inlined
def _cell(value: float, origin: float, scale: float, last: int) -> int:
    place = (value / 2 - origin) * scale
    return index(np.int64(min(place, float(last)) if place > 0 else 0.0))
