"""Gathers a node's codes in one column, and sums its rows by code."""

from functools import partial
from typing import Any, NamedTuple

import numpy as np

from ..._utils.jit import count_bits, index, inlined, lowest_bit
from ..trees.criteria import SQUARED_ERROR
from .medians import Medians


class Histogram(NamedTuple):
    """Scratch space. `sums`, `tallies` and `marks` are all zero between columns."""

    codes: np.ndarray  # of the node's rows, in one column
    weights: np.ndarray  # of the node's rows
    targets: np.ndarray  # of its rows: the class's slot, or weight times target
    totals: np.ndarray  # the node's sums
    sums: np.ndarray  # `width` per bin
    tallies: np.ndarray  # rows per bin, kept only if a leaf needs several
    marks: np.ndarray  # one bit per occupied bin
    occupied: np.ndarray  # those bins, in order
    left: np.ndarray  # the sums of the bins passed
    kept_weights: (
        np.ndarray
    )  # of the first row and those with other codes, if most have its
    kept_targets: np.ndarray
    next_rows: np.ndarray  # in a bin's chain, counted from 1
    count_terms: np.ndarray  # `class_term`, by whole count


def new_histogram(
    n_rows: int, n_codes: int, n_outputs: int, count_terms: np.ndarray
) -> Histogram:
    width, zeros = max(n_outputs, 2), partial(np.zeros, dtype=np.int64)
    return Histogram(
        codes=np.empty(n_rows, dtype=np.uint16),
        weights=zeros(n_rows),
        targets=zeros(n_rows),
        totals=zeros(width),
        sums=zeros(n_codes * width),
        tallies=zeros(n_codes),
        marks=zeros(2**16 // 64),
        occupied=zeros(n_codes + 8),
        left=zeros(width),
        kept_weights=zeros(n_rows),
        kept_targets=zeros(n_rows),
        next_rows=np.empty(n_rows, dtype=np.uint32),
        count_terms=count_terms,
    )


@inlined
def gather_column(
    codes: np.ndarray, rows: np.ndarray, histogram: Histogram, medians: Medians | None
) -> int:
    """Fetch the node's codes. Return how many rows are kept, or 0 if all are alike."""
    if not _gather(codes, rows, histogram.codes):
        return 0
    if medians is None and _looks_lopsided(histogram.codes, len(rows)):
        return _skip_like_first(len(rows), histogram)
    return len(rows)


@inlined
def _gather(codes: np.ndarray, rows: np.ndarray, gathered: np.ndarray) -> bool:
    """Fetch the rows' codes, and tell whether they differ.

    In a loop of its own, so that many cache misses are under way at once.
    """
    for position in range(len(rows)):
        gathered[position] = codes[rows[position]]
    position = 1
    while position < len(rows) and gathered[index(position)] == gathered[0]:
        position += 1
    return position < len(rows)


@inlined
def _looks_lopsided(codes: np.ndarray, n_rows: int) -> bool:
    """Guess whether most rows share the first one's code, as in a sparse column.

    They are then better skipped: in one bin, each sum would wait for the last.
    """
    middle, last = codes[index(n_rows // 2)], codes[index(n_rows - 1)]
    return (n_rows > 32) & (codes[0] == middle) & (codes[0] == last)


@inlined
def _skip_like_first(n_rows: int, histogram: Histogram) -> int:
    """Keep the first row and those with other codes, and count them."""
    codes, positions, n_kept = histogram.codes, histogram.kept_targets, 1
    first, positions[0] = codes[0], 0
    for position in range(1, n_rows):
        positions[index(n_kept)] = position
        n_kept += codes[index(position)] != first
    for kept in range(n_kept):
        position = index(positions[kept])
        codes[kept] = codes[position]
        histogram.kept_weights[kept] = histogram.weights[position]
        histogram.kept_targets[kept] = histogram.targets[position]
    return n_kept


@inlined
def fill(
    search: np.record,
    weights: np.ndarray,
    targets: np.ndarray,
    n_codes: int,
    histogram: Histogram,
) -> int:
    """Sum rows into bins and list the occupied ones, at a cost set by the rows."""
    sums, marks = histogram.sums, histogram.marks
    width = 1 if search.chained else search.width
    regression = search.criterion >= SQUARED_ERROR
    dense = len(weights) > n_codes * width
    # `regions` has a bit for each word of marks, or for several if there are many.
    shift = 6 if n_codes <= 4096 else 10
    regions: Any = 0
    for row in range(len(weights)):
        code = np.int64(histogram.codes[row])
        if regression:
            sums[index(2 * code)] += weights[row]
            sums[index(2 * code + 1)] += targets[row]
        elif width == 1:
            histogram.next_rows[row], sums[index(code)] = sums[index(code)], row + 1
        else:
            sums[index(code * width + targets[row])] += weights[row]
        if not dense:
            marks[index(code >> 6)] |= 1 << (code & 63)
            regions |= 1 << (code >> shift)
    if search.min_leaf_rows > 1:
        for row in range(len(weights)):
            histogram.tallies[histogram.codes[row]] += 1
    if dense:
        return _list_nonzero(histogram, n_codes, width)
    return _list_marked(histogram, regions, shift - 6)


@inlined
def top_up_first(
    search: np.record, bins: np.ndarray, n_skipped: int, histogram: Histogram
) -> None:
    """Give the first row's bin the skipped rows: what the node's totals still lack."""
    first, width = np.int64(histogram.codes[0]), search.width
    for slot in range(width):
        lacking = histogram.totals[slot]
        for code in bins:
            lacking -= histogram.sums[index(code * width + slot)]
        histogram.sums[index(first * width + slot)] += lacking
    histogram.tallies[index(first)] += n_skipped * (search.min_leaf_rows > 1)


@inlined
def clear(search: np.record, bins: np.ndarray, histogram: Histogram) -> None:
    sums, width = histogram.sums, 1 if search.chained else search.width
    if width == 2:
        for code in bins:
            sums[index(2 * code)] = sums[index(2 * code + 1)] = 0
    else:
        for code in bins:
            for slot in range(width):
                sums[index(code * width + slot)] = 0
    if search.min_leaf_rows > 1:
        for code in bins:
            histogram.tallies[index(code)] = 0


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
