"""Cuts a matrix into tiles of rows, which stay in the cache while each tree reads."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from ..._utils.jit import index, inlined, read_only
from ..._utils.parallel import spans
from ..._utils.types import Matrix
from ..trees.nodes import TreeArrays, Trees

_FEWEST_ROWS, _MOST_ROWS, _MOST_CELLS = 256, 2**15, 2**21
_NO_CODES = np.empty((0, 0), dtype=np.uint32)


class Routes(NamedTuple):
    """Trees, and the floats that they are to read: contiguous, or sparse by row."""

    trees: Trees
    values: Any
    has_missing: bool

    def check_columns(self) -> None:
        n_given, n_grown = self.values.shape[1], self.trees.n_columns
        if n_given != n_grown:
            raise ValueError(
                f"X has {n_given} columns, but the trees were grown on {n_grown}. "
                "Pass the columns that they were fitted on."
            )


class Tile(NamedTuple):
    """Rows from `start` on: `flat[(row - start) * row_step + column_offset(...)]`.

    If there are categorical columns, `flat` is a private copy, the same memory as
    `ranked`, in which `rank_rows` replaces each level code by a tree's rank.
    """

    flat: np.ndarray
    start: int
    row_step: int
    offsets: np.ndarray
    has_missing: bool
    level_columns: np.ndarray
    level_codes: np.ndarray
    ranked: np.ndarray


def make_tile(routes: Routes, start: int, stop: int) -> Tile:
    """Lay out rows `start` to `stop` of a dense matrix for the kernels."""
    routes.check_columns()
    trees, values, has_missing = routes
    codes, ranked, first_row = _NO_CODES, np.empty(0, values.dtype), start
    if len(trees.level_columns):
        values, first_row = np.array(values[start:stop], order="F"), 0
        codes = values.T[trees.level_columns].astype(np.int32).view(np.uint32)
        ranked = values.ravel(order="F")
    by_row = values.flags.c_contiguous
    row_step, column_step = (values.shape[1], 1) if by_row else (1, len(values))
    return Tile(
        read_only(values.ravel(order="K")[first_row * row_step :]),
        start,
        row_step,
        trees.test_columns * column_step,
        has_missing,
        trees.level_columns,
        codes,
        ranked,
    )


def tile_spans(values: Matrix) -> list[tuple[int, int]]:
    """Cut a matrix's rows into tiles of about equal size."""
    n_rows, n_columns = values.shape
    fitting = n_rows if sparse.issparse(values) else _MOST_CELLS // n_columns
    most = min(_MOST_ROWS, max(_FEWEST_ROWS, fitting))
    n_tiles = -(-n_rows // most)
    return spans(0, n_rows, -(-n_rows // n_tiles))


def tiles_for(
    values: Matrix, rows: np.ndarray, starts: np.ndarray
) -> Iterator[tuple[int, int, np.ndarray]]:
    """Yield each tile's bounds, and the span of each tree's ascending `rows` in it."""
    pieces = tile_spans(values)
    cuts = np.column_stack([starts[:-1], starts[1:]])
    if len(pieces) > 1:
        bounds = np.array([0] + [stop for _, stop in pieces], dtype=rows.dtype)
        cuts = np.array(
            [low + rows[low:high].searchsorted(bounds) for low, high in cuts]
        )
    for number, (start, stop) in enumerate(pieces):
        yield start, stop, cuts[:, number : number + 2].copy()


@inlined
def column_offset(tile: Tile, split: np.void) -> int:
    """Return where a split's column starts. A leaf gets a valid place too."""
    return index(tile.offsets[split["test"]])


@inlined
def rank_rows(trees: TreeArrays, tree: int, tile: Tile, rows: np.ndarray) -> None:
    """Write one tree's ranks of the levels into these rows of the tile."""
    for slot in range(len(tile.level_columns)):
        column, codes = tile.level_columns[slot], tile.level_codes[slot]
        ranks = trees.level_ranks[tree][trees.level_starts[column] :]
        ranked = tile.ranked[tile.offsets[2 * column] :]
        for position in range(len(rows)):
            ranked[rows[position]] = ranks[codes[rows[position]]]
