"""Sends rows down trees to their leaves."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from .._jit import index, inlined, kernel, read_only
from .._parallel import spans
from .._storage import require
from .nodes import TreeArrays, Trees

# Rows that descend together. One row's walk waits on each load; a block's don't.
BLOCK = 256
# Steps between two removals of the rows that have reached a leaf.
_STRIDE = 4
# A tile stays in the cache while each tree reads it.
_MOST_TILE_ROWS, _MOST_TILE_CELLS = 2**14, 2**20


# Where a row ends: the leaf, and its entries in the arrays of all the trees.
ARRIVAL = np.dtype([("leaf", "u4"), ("first", "u4"), ("size", "u4")])


class Routes(NamedTuple):
    """Trees, and the contiguous matrix of floats that they are to read."""

    trees: Trees
    values: np.ndarray
    has_missing: bool


class Tile(NamedTuple):
    """Some rows of a matrix: `flat[origin + row * row_step + offsets[split.test]]`.

    If there are categorical columns, `flat` is a private copy, the same memory as
    `ranked`, in which `rank_rows` replaces each level code by a tree's rank.
    """

    flat: np.ndarray
    origin: int
    row_step: int
    offsets: np.ndarray
    has_missing: bool
    level_columns: np.ndarray
    level_codes: np.ndarray
    ranked: np.ndarray


def make_tile(routes: Routes, start: int, stop: int) -> Tile:
    """Lay out rows `start` to `stop` for the kernels."""
    trees, values, has_missing = routes
    n_columns = values.shape[1]
    if n_columns != len(trees.level_starts):
        raise ValueError(
            f"X has {n_columns} columns, but the trees were grown on "
            f"{len(trees.level_starts)}. Pass the columns that they were fitted on."
        )
    codes, ranked, first_row = _NO_CODES, np.empty(0, values.dtype), 0
    if len(trees.level_columns):
        values, first_row = np.array(values[start:stop], order="F"), start
        codes = values.T[trees.level_columns].astype(np.uint16)
        ranked = values.ravel(order="F")
    by_row = values.flags.c_contiguous
    row_step, column_step = (n_columns, 1) if by_row else (1, len(values))
    return Tile(
        read_only(values.ravel(order="K")),
        -first_row * row_step,
        row_step,
        trees.test_columns * column_step,
        has_missing,
        trees.level_columns,
        codes,
        ranked,
    )


_NO_CODES = np.empty((0, 0), dtype=np.uint16)


def tile_spans(values: np.ndarray) -> list[tuple[int, int]]:
    """Cut a matrix's rows into tiles."""
    size = min(_MOST_TILE_ROWS, max(BLOCK, _MOST_TILE_CELLS // values.shape[1]))
    return spans(0, len(values), size)


class Walk(NamedTuple):
    """Scratch space for a block of rows; the first three list those still moving."""

    nodes: np.ndarray
    bases: np.ndarray  # where the row starts in `Tile.flat`
    slots: np.ndarray  # its position in the block
    leaves: np.ndarray  # by position in the block


def new_walk() -> Walk:
    return Walk(*np.empty((4, BLOCK), dtype=np.int64))


@inlined
def rank_rows(trees: TreeArrays, tree: int, tile: Tile, rows: np.ndarray) -> None:
    """Write one tree's ranks of these rows' levels into the tile."""
    for slot in range(len(tile.level_columns)):
        column, codes = tile.level_columns[slot], tile.level_codes[slot]
        ranks = trees.level_ranks[tree][trees.level_starts[column] :]
        ranked = tile.ranked[tile.offsets[2 * column] :]
        for position in range(len(rows)):
            at = index(tile.origin + rows[position])
            ranked[at] = ranks[codes[at]]


@inlined
def goes_right(split: Any, value: float, has_missing: bool) -> bool:
    """Apply one split to one value, without a branch that depends on either."""
    if has_missing:
        return (value > split.threshold) | ((value != value) & (split.test & 1 == 1))
    return value > split.threshold


@inlined
def descend(
    trees: TreeArrays, tree: int, tile: Tile, rows: np.ndarray, walk: Walk
) -> None:
    """Route up to BLOCK rows of the tile, and put their leaves in `walk.leaves`."""
    splits = trees.splits[trees.node_starts[tree] :]
    nodes, bases, slots, leaves = walk
    rank_rows(trees, tree, tile, rows)
    for slot in range(len(rows)):
        nodes[slot], slots[slot] = 0, slot
        bases[slot] = tile.origin + rows[slot] * tile.row_step
    n_moving = len(rows)
    while n_moving:
        for _ in range(_STRIDE):
            for at in range(n_moving):
                split = splits[index(nodes[at])]
                value = tile.flat[index(bases[at] + tile.offsets[split.test])]
                # A leaf's `child` is negative, so a row that has arrived stays.
                child = split.child + goes_right(split, value, tile.has_missing)
                nodes[at] = max(nodes[at], child)
        n_kept = 0
        for at in range(n_moving):
            node, slot, kept = nodes[at], slots[at], index(n_kept)
            leaves[index(slot)] = node
            nodes[kept], bases[kept], slots[kept] = node, bases[at], slot
            n_kept += splits[index(node)].child >= 0
        n_moving = n_kept


@inlined
def leaf_entries(trees: TreeArrays, tree: int, node: int) -> tuple[int, int]:
    """Return where a leaf's entries start, and how many there are."""
    leaf = trees.leaves[index(trees.node_starts[tree] + node)]
    return trees.entry_starts[tree] + ~leaf.inverted_first, leaf.size


@inlined
def add_entries(source: Any, first: int, size: int, total: np.ndarray) -> None:
    """Add a prediction, held as entries of trees or of votes, to `total`."""
    entry = index(first)
    while size:  # Not a range, which would be unrolled: most leaves have one entry.
        total[source.entry_outputs[entry]] += source.entry_values[entry]
        entry += index(1)
        size -= 1


@kernel
def _route(
    trees: TreeArrays,
    tile: Tile,
    rows: np.ndarray,
    row_spans: np.ndarray,
    walk: Walk,
    totals: np.ndarray,
    arrivals: np.ndarray,
) -> None:
    """Route each tree's span of `rows`, into whichever output is not empty."""
    for tree in range(len(row_spans)):
        for start in range(row_spans[tree, 0], row_spans[tree, 1], BLOCK):
            block = rows[start : min(start + BLOCK, row_spans[tree, 1])]
            descend(trees, tree, tile, block, walk)
            for slot in range(len(block)):
                first, size = leaf_entries(trees, tree, walk.leaves[slot])
                if len(totals):
                    add_entries(trees, first, size, totals[index(start + slot)])
                else:
                    arrival = arrivals[index(start + slot)]
                    arrival.leaf, arrival.first = walk.leaves[slot], first
                    arrival.size = size


_NO_TOTALS, _NO_ARRIVALS = np.empty((0, 0)), np.empty(0, dtype=ARRIVAL)


def tiles_for(
    routes: Routes, rows: np.ndarray, starts: np.ndarray
) -> Iterator[tuple[Tile, np.ndarray]]:
    """Yield each tile, and the span of each tree's ascending `rows` that lies in it."""
    pieces = tile_spans(routes.values)
    cuts = np.column_stack([starts[:-1], starts[1:]])
    if len(pieces) > 1:
        bounds = np.array([0] + [stop for _, stop in pieces], dtype=rows.dtype)
        cuts = np.array(
            [low + rows[low:high].searchsorted(bounds) for low, high in cuts]
        )
    for number, piece in enumerate(pieces):
        yield make_tile(routes, *piece), cuts[:, number : number + 2].copy()


def route_each(routes: Routes, rows: np.ndarray, starts: np.ndarray) -> np.ndarray:
    """Return the arrivals of `rows[starts[t]:starts[t + 1]]` in each tree t."""
    arrivals, walk = np.empty(len(rows), dtype=ARRIVAL), new_walk()
    for tile, row_spans in tiles_for(routes, rows, starts):
        _route(routes.trees.arrays, tile, rows, row_spans, walk, _NO_TOTALS, arrivals)
    return arrivals


def find_leaves(routes: Routes) -> np.ndarray:
    """Return the node that each row ends in, with one row of the result per tree."""
    n_trees, n_rows = len(routes.trees), len(routes.values)
    rows = np.tile(np.arange(n_rows, dtype=np.uint32), n_trees)
    starts = np.arange(n_trees + 1) * n_rows
    leaves = route_each(routes, rows, starts)["leaf"]
    return leaves.astype(np.intp).reshape(n_trees, n_rows)


def add_predictions(routes: Routes, totals: np.ndarray, start: int, stop: int) -> None:
    """Add every tree's predictions for rows `start` to `stop` to their `totals`."""
    trees = routes.trees
    require(totals.shape[1] == trees.n_outputs, "its trees have other classes")
    rows = np.arange(start, stop, dtype=np.uint32)
    row_spans = np.zeros((len(trees), 2), dtype=np.int64)
    row_spans[:, 1] = len(rows)
    tile, own = make_tile(routes, start, stop), totals[start:stop]
    _route(trees.arrays, tile, rows, row_spans, new_walk(), own, _NO_ARRIVALS)
