"""Splits the rows of a sparse table with no look at those that store nothing there.

Trees on such a table are long chains, in which each split takes off a few rows. So
the rows that go the way of zero stay where they are, and only the others are moved.
"""

from typing import NamedTuple

import numpy as np

from ..._utils.jit import index, inlined
from ..._utils.types import Sparse
from ..splits.sparse import CELLS_PER_SEARCH, last_up_to
from ..trees.nodes import goes_right, split_column

# A column is also kept dense if it stores a cell for one in this many rows.
_ROWS_PER_CELL = 32


class SparseTile(NamedTuple):
    """Column c has `values` in the ascending `rows` from `starts[c]` to the next start.

    Rows are numbered from `start`. Unless `offsets[c]` is negative, the whole column
    is in `flat` from there on.
    """

    start: int
    starts: np.ndarray
    rows: np.ndarray
    values: np.ndarray
    offsets: np.ndarray
    flat: np.ndarray


def make_sparse_tile(values: Sparse, start: int, stop: int) -> SparseTile:
    """Lay out rows `start` to `stop`, in which no cell may be stored twice."""
    block, n_rows = values[start:stop].tocsc(), stop - start
    full = np.flatnonzero(np.diff(block.indptr) > (n_rows - 1) // _ROWS_PER_CELL)
    offsets = np.full(block.shape[1], -1, dtype=np.int64)
    offsets[full] = np.arange(len(full)) * n_rows
    return SparseTile(
        start=start,
        starts=block.indptr.astype(np.int64),
        rows=block.indices.astype(np.uint32),
        values=block.data,
        offsets=offsets,
        flat=block[:, full].toarray("F").ravel("F"),
    )


@inlined
def part_from_zero(
    split: np.void,
    tile: SparseTile,
    order: np.ndarray,
    places: np.ndarray,
    start: int,
    stop: int,
    found: np.ndarray,
) -> int:
    """Move the rows that leave zero's way to the back of `order[start:stop]`.

    Return where they begin. `places` has each row's place in `order`, or one beyond.
    """
    for at in range(_find_parting(split, tile, order, places, start, stop, found)):
        stop -= 1
        row, other = found[at], order[index(stop)]
        order[places[row]], places[other] = other, places[row]
        order[index(stop)], places[row] = row, stop
    return stop


@inlined
def _find_parting(
    split: np.void,
    tile: SparseTile,
    order: np.ndarray,
    places: np.ndarray,
    start: int,
    stop: int,
    found: np.ndarray,
) -> int:
    """List those rows, from the node's rows or the column's cells, and count them."""
    column, zero = index(split_column(split)), goes_right(split, 0.0, False)
    first, last = tile.starts[column], tile.starts[column + index(1)]
    offset, n_found = tile.offsets[column], 0
    if offset >= 0 and last - first > stop - start:
        for place in range(start, stop):
            row = found[index(n_found)] = order[index(place)]
            n_found += goes_right(split, tile.flat[index(offset + row)], True) != zero
    elif last - first > CELLS_PER_SEARCH * (stop - start):
        for place in range(start, stop):
            row = found[index(n_found)] = order[index(place)]
            at = index(last_up_to(tile.rows, first, last, row))
            parts = goes_right(split, tile.values[at], True) != zero
            n_found += parts & (tile.rows[at] == row)
    else:
        for cell in range(first, last):
            row = found[index(n_found)] = tile.rows[index(cell)]
            parts = goes_right(split, tile.values[index(cell)], True) != zero
            n_found += parts & (start <= places[row]) & (places[row] < stop)
    return n_found
