"""Sends rows down trees to their leaves.

While many rows share a node, its split is read once and partitions them.
Once they are few, rows from many nodes step down together, so that no row's loads
have to wait for another's. Sparse rows are partitioned all the way down.
"""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy import sparse

from ..._utils.jit import index, inlined, kernel, record
from ..._utils.parallel import count_workers, run_in_order, spans
from ..._utils.storage import require
from ..trees.nodes import (
    TreeArrays,
    goes_right,
    is_split,
    leaf_entries,
    left_child,
    missing_goes_right,
)
from ..trees.votes import REACHED_LEAF, Votes, add_entries, note_leaf, tree_votes
from .sparse_tiles import SparseTile, make_sparse_tile, part_from_zero
from .tiles import (
    Routes,
    Tile,
    column_offset,
    make_tile,
    rank_rows,
    tile_spans,
    tiles_for,
)

# With fewer rows, a node costs more to partition than to step through.
_MANY_ROWS = 24
# How many rows step together, and how far between two removals of those in a leaf.
BLOCK, STRIDE = 256, 3

_PENDING = record(node="u4", side="u4", start="u4", stop="u4")


class _Scratch(NamedTuple):
    """For the rows of one tile, numbered from its start."""

    sides: np.ndarray  # a node's rows are partitioned from one side into the other
    pending: np.ndarray  # the nodes that wait for that
    rights: np.ndarray  # which of a node's rows go right
    stepping_rows: np.ndarray  # those in nodes too small to partition
    stepping_nodes: np.ndarray
    leaves: np.ndarray  # by row


def _new_scratch(n_rows: int) -> _Scratch:
    return _Scratch(
        sides=np.empty((2, n_rows), dtype=np.uint32),
        pending=np.empty(n_rows + 1, dtype=_PENDING),
        rights=np.empty(n_rows, dtype=bool),
        stepping_rows=np.empty(n_rows, dtype=np.uint32),
        stepping_nodes=np.empty(n_rows, dtype=np.uint32),
        leaves=np.empty(n_rows, dtype=np.uint32),
    )


@inlined
def _partition(
    split: np.void, tile: Tile, rows: np.ndarray, rights: np.ndarray, parted: np.ndarray
) -> int:
    """Copy the left rows to the front of `parted` and the others to its back."""
    column, threshold = tile.flat[column_offset(tile, split) :], split["threshold"]
    step, front, back = index(tile.row_step), index(0), index(len(rows) - 1)
    if tile.has_missing and missing_goes_right(split):
        for position in range(len(rows)):
            rights[position] = not column[rows[position] * step] <= threshold  # or NaN
    else:
        for position in range(len(rows)):
            rights[position] = column[rows[position] * step] > threshold
    for position in range(len(rows)):
        right = index(rights[position])
        parted[front] = parted[back] = rows[position]
        front, back = front + index(1) - right, back - right
    return front


@inlined
def _partition_down(
    splits: np.ndarray, tile: Tile, n_rows: int, scratch: _Scratch
) -> int:
    """Send the rows in `sides[0]` down to leaves or small nodes; count the latter's."""
    n_pending, n_stepping = _push(scratch, 0, 0, 0, 0, n_rows), 0
    while n_pending:
        n_pending -= 1
        task = scratch.pending[index(n_pending)]
        node, side, start, stop = task.node, task.side, task.start, task.stop
        split, rows = splits[node], scratch.sides[side][start:stop]
        if not is_split(split):
            for position in range(len(rows)):
                scratch.leaves[rows[position]] = node
        elif len(rows) < _MANY_ROWS:
            for position in range(len(rows)):
                at = index(n_stepping + position)
                scratch.stepping_rows[at], scratch.stepping_nodes[at] = (
                    rows[position],
                    node,
                )
            n_stepping += len(rows)
        else:
            side = 1 - side
            parted = scratch.sides[side][start:stop]
            cut = start + _partition(split, tile, rows, scratch.rights, parted)
            n_pending = _push(scratch, n_pending, left_child(split), side, start, cut)
            n_pending = _push(
                scratch, n_pending, left_child(split) + 1, side, cut, stop
            )
    return n_stepping


@inlined
def _push(
    scratch: _Scratch, n_pending: int, node: int, side: int, start: int, stop: int
) -> int:
    task = scratch.pending[index(n_pending)]
    task.node, task.side, task.start, task.stop = node, side, start, stop
    return n_pending + (start < stop)


@inlined
def _step(
    splits: np.ndarray,
    tile: Tile,
    has_missing: bool,
    rows: np.ndarray,
    nodes: np.ndarray,
) -> None:
    for at in range(len(rows)):
        split = splits[nodes[at]]
        cell = rows[at] * index(tile.row_step) + column_offset(tile, split)
        child = left_child(split) + goes_right(split, tile.flat[cell], has_missing)
        nodes[at] = max(np.int64(nodes[at]), child)


@inlined
def _descend(
    splits: np.ndarray,
    tile: Tile,
    rows: np.ndarray,
    nodes: np.ndarray,
    leaves: np.ndarray,
) -> None:
    """Walk rows from their `nodes` to their `leaves`."""
    while len(rows):
        for _ in range(STRIDE):
            if tile.has_missing:  # Two copies of the loop, each without a branch.
                _step(splits, tile, True, rows, nodes)
            else:
                _step(splits, tile, False, rows, nodes)
        n_kept = 0
        for at in range(len(rows)):
            row, node = rows[at], nodes[at]
            leaves[row], rows[index(n_kept)], nodes[index(n_kept)] = node, row, node
            n_kept += is_split(splits[node])
        rows = rows[:n_kept]


@inlined
def _find_leaves(
    trees: TreeArrays, tree: int, tile: Tile, rows: np.ndarray, scratch: _Scratch
) -> None:
    """Put the leaves of these rows of the table in `scratch.leaves`."""
    splits, own = trees.splits[trees.node_starts[tree] :], scratch.sides[0][: len(rows)]
    for position in range(len(rows)):
        own[position] = rows[position] - tile.start
    rank_rows(trees, tree, tile, own)
    stepping = scratch.stepping_rows[
        : _partition_down(splits, tile, len(rows), scratch)
    ]
    for start in range(0, len(stepping), BLOCK):
        block = stepping[start : start + BLOCK]
        _descend(splits, tile, block, scratch.stepping_nodes[start:], scratch.leaves)


@inlined
def _find_sparse_leaves(
    trees: TreeArrays, tree: int, tile: SparseTile, rows: np.ndarray, scratch: _Scratch
) -> None:
    """As `_find_leaves`."""
    splits = trees.splits[trees.node_starts[tree] :]
    order, places, found = scratch.sides[0], scratch.sides[1], scratch.stepping_rows
    for row in range(len(places)):
        places[row] = len(rows)
    for place in range(len(rows)):
        order[place] = rows[place] - tile.start
        places[order[place]] = place
    n_pending = _push(scratch, 0, 0, 0, 0, len(rows))
    while n_pending:
        n_pending -= 1
        task = scratch.pending[index(n_pending)]
        node, start, stop = task.node, np.int64(task.start), np.int64(task.stop)
        split = splits[node]
        if is_split(split):
            cut = part_from_zero(split, tile, order, places, start, stop, found)
            child, zero = left_child(split), goes_right(split, 0.0, False)
            n_pending = _push(scratch, n_pending, child + zero, 0, start, cut)
            n_pending = _push(scratch, n_pending, child + 1 - zero, 0, cut, stop)
        else:
            for place in range(start, stop):
                scratch.leaves[order[index(place)]] = node


@inlined
def _read_leaves(
    trees: TreeArrays,
    tree: int,
    start: int,
    rows: np.ndarray,
    scratch: _Scratch,
    reached: np.ndarray,
    totals: np.ndarray,
) -> None:
    leaves, first = trees.leaves[trees.node_starts[tree] :], trees.entry_starts[tree]
    for position in range(len(reached)):
        node = scratch.leaves[index(rows[position] - start)]
        note_leaf(leaves, first, node, reached[position])
    for row in range(len(totals)):
        entry, size = leaf_entries(leaves[scratch.leaves[row]])
        add_entries(trees, first + entry, size, totals[row])


@kernel
def _route(
    trees: TreeArrays,
    tile: Tile | None,
    sparse_tile: SparseTile | None,
    first_row: int,
    rows: np.ndarray,
    row_spans: np.ndarray,
    scratch: _Scratch,
    reached: np.ndarray,
    totals: np.ndarray,
) -> None:
    """Fill each tree's span of `reached`, or add to `totals`; the other is empty."""
    for tree in range(len(row_spans)):
        start, stop = row_spans[tree, 0], row_spans[tree, 1]
        own, ends = rows[start:stop], reached[start:stop]
        # What is None is known when compiling, so a table pays only for its own kind.
        if tile is not None:
            _find_leaves(trees, tree, tile, own, scratch)
        if sparse_tile is not None:
            _find_sparse_leaves(trees, tree, sparse_tile, own, scratch)
        _read_leaves(trees, tree, first_row, own, scratch, ends, totals)


def _router(routes: Routes, start: int, stop: int) -> Callable[..., None]:
    """Return the kernel for these rows, given its first four arguments."""
    trees, values = routes.trees.arrays, routes.values
    if not sparse.issparse(values):
        return partial(_route, trees, make_tile(routes, start, stop), None, start)
    routes.check_columns()
    return partial(_route, trees, None, make_sparse_tile(values, start, stop), start)


_NO_LEAVES, _NO_TOTALS = np.empty(0, dtype=REACHED_LEAF), np.empty((0, 0))


def route_each(routes: Routes, rows: np.ndarray, starts: np.ndarray) -> Votes:
    """Return tree t's votes for `rows[starts[t]:starts[t + 1]]`, which ascend."""
    reached = np.empty(len(rows), dtype=REACHED_LEAF)
    for start, stop, row_spans in tiles_for(routes.values, rows, starts):
        route, scratch = _router(routes, start, stop), _new_scratch(stop - start)
        route(rows, row_spans, scratch, reached, _NO_TOTALS)
    return tree_votes(routes.trees, rows, starts, reached)


def route_all(routes: Routes, rows: np.ndarray) -> Votes:
    """Return every tree's votes for these rows, which ascend."""
    n_trees = len(routes.trees)
    starts = np.arange(n_trees + 1) * len(rows)
    return route_each(routes, np.tile(rows.astype(np.uint32), n_trees), starts)


def find_leaves(routes: Routes, rows: np.ndarray | None = None) -> np.ndarray:
    """Return the node that each row ends in, with one row of the result per tree."""
    rows = np.arange(routes.values.shape[0]) if rows is None else rows
    return route_all(routes, rows).leaves["node"].astype(np.intp).reshape(-1, len(rows))


def add_tree_predictions(
    routes: Routes, totals: np.ndarray, n_jobs: int | None
) -> None:
    """Add every tree's predictions to `totals`, on threads that share out the rows."""
    require(totals.shape[1] == routes.trees.n_outputs, "its trees have other classes")
    pieces, n_rows = tile_spans(routes.values), len(totals)
    if n_rows * len(routes.trees) < 2**15:  # Too little to repay starting threads.
        n_jobs = 1
    else:
        n_workers = count_workers(n_jobs)
        n_pieces = -(-len(pieces) // n_workers) * n_workers
        pieces = spans(0, n_rows, -(-n_rows // n_pieces))
    add = partial(_add_tile, routes, totals)
    list(run_in_order(add, pieces, n_jobs, compiled=True, shared=True))


def _add_tile(routes: Routes, totals: np.ndarray, start: int, stop: int) -> None:
    rows = np.arange(start, stop, dtype=np.uint32)
    row_spans = np.zeros((len(routes.trees), 2), dtype=np.int64)
    row_spans[:, 1] = len(rows)
    route, scratch = _router(routes, start, stop), _new_scratch(len(rows))
    route(rows, row_spans, scratch, _NO_LEAVES, totals[start:stop])
