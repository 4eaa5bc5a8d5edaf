"""Sends rows down trees to their leaves.

While many rows share a node, its split is read once and deals them to its children.
Once they are few, rows from many nodes step down together, so that no row's loads
have to wait for another's.
"""

from typing import Any, NamedTuple

import numpy as np

from .._jit import index, inlined, kernel
from .._storage import require
from .nodes import TreeArrays
from .tiles import Routes, Tile, make_tile, rank_rows, tiles_for

# With fewer rows, a node costs more to deal out than to step through.
_MANY_ROWS = 24
# How many rows step together, and how far between two removals of those that arrived.
BLOCK, STRIDE = 256, 3

# Where a row ends: the leaf, and its entries in the arrays of all the trees.
ARRIVAL = np.dtype([("leaf", "u4"), ("first", "u4"), ("size", "u4")])
_CROWD = np.dtype([(name, "u4") for name in ("node", "side", "start", "stop")])


class _Walk(NamedTuple):
    """Scratch space for the rows of one tile, numbered from its start."""

    sides: np.ndarray  # a crowd's rows are dealt from one side to the other
    crowds: np.ndarray
    rights: np.ndarray  # which of a crowd's rows go right
    strays: np.ndarray  # the rows that have left the crowds
    stray_nodes: np.ndarray
    leaves: np.ndarray  # by row


def _new_walk(n_rows: int) -> _Walk:
    lists = np.empty((5, n_rows), dtype=np.uint32)
    crowds, rights = np.empty(n_rows + 1, _CROWD), np.empty(n_rows, bool)
    return _Walk(lists[:2], crowds, rights, *lists[2:])


@inlined
def goes_right(split: Any, value: float, has_missing: bool) -> bool:
    """Apply one split to one value, without a branch that depends on either."""
    if has_missing:
        return (value > split.threshold) | ((value != value) & (split.test & 1 == 1))
    return value > split.threshold


@inlined
def _deal(
    split: Any, tile: Tile, rows: np.ndarray, rights: np.ndarray, dealt: np.ndarray
) -> int:
    """Copy the left rows to the front of `dealt` and the others to its back."""
    column, threshold = tile.flat[tile.offsets[split.test] :], split.threshold
    step, front, back = index(tile.row_step), index(0), index(len(rows) - 1)
    if tile.has_missing and split.test & 1:
        for position in range(len(rows)):
            rights[position] = not column[rows[position] * step] <= threshold  # or NaN
    else:
        for position in range(len(rows)):
            rights[position] = column[rows[position] * step] > threshold
    for position in range(len(rows)):
        right = index(rights[position])
        dealt[front] = dealt[back] = rows[position]
        front, back = front + index(1) - right, back - right
    return front


@inlined
def _disperse(splits: np.ndarray, tile: Tile, n_rows: int, walk: _Walk) -> int:
    """Deal the rows in `sides[0]` down to leaves or small nodes; count the strays."""
    n_crowds, n_strays = _add_crowd(walk, 0, 0, 0, 0, n_rows), 0
    while n_crowds:
        n_crowds -= 1
        crowd = walk.crowds[index(n_crowds)]
        node, side, start, stop = crowd.node, crowd.side, crowd.start, crowd.stop
        split, rows = splits[node], walk.sides[side][start:stop]
        if split.child < 0:
            for position in range(len(rows)):
                walk.leaves[rows[position]] = node
        elif len(rows) < _MANY_ROWS:
            for position in range(len(rows)):
                at = index(n_strays + position)
                walk.strays[at], walk.stray_nodes[at] = rows[position], node
            n_strays += len(rows)
        else:
            side = 1 - side
            dealt = walk.sides[side][start:stop]
            cut = start + _deal(split, tile, rows, walk.rights, dealt)
            n_crowds = _add_crowd(walk, n_crowds, split.child, side, start, cut)
            n_crowds = _add_crowd(walk, n_crowds, split.child + 1, side, cut, stop)
    return n_strays


@inlined
def _add_crowd(
    walk: _Walk, n_crowds: int, node: int, side: int, start: int, stop: int
) -> int:
    crowd = walk.crowds[index(n_crowds)]
    crowd.node, crowd.side, crowd.start, crowd.stop = node, side, start, stop
    return n_crowds + (start < stop)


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
        cell = rows[at] * index(tile.row_step) + index(tile.offsets[split.test])
        # A leaf's `child` is negative, so a row that has arrived stays.
        child = split.child + goes_right(split, tile.flat[cell], has_missing)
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
            n_kept += splits[node].child >= 0
        rows = rows[:n_kept]


@inlined
def _find_leaves(
    trees: TreeArrays, tree: int, tile: Tile, rows: np.ndarray, walk: _Walk
) -> None:
    """Put the leaves of these rows of the table in `walk.leaves`."""
    splits, own = trees.splits[trees.node_starts[tree] :], walk.sides[0][: len(rows)]
    for position in range(len(rows)):
        own[position] = rows[position] - tile.start
    rank_rows(trees, tree, tile, own)
    strays = walk.strays[: _disperse(splits, tile, len(rows), walk)]
    for start in range(0, len(strays), BLOCK):
        block = strays[start : start + BLOCK]
        _descend(splits, tile, block, walk.stray_nodes[start:], walk.leaves)


@inlined
def arrive(leaves: np.ndarray, entry_start: int, node: int, arrival: Any) -> None:
    """Note a leaf of the tree whose entries begin at `entry_start`."""
    leaf = leaves[index(node)]
    arrival.leaf, arrival.size = node, leaf.size
    arrival.first = entry_start + ~leaf.inverted_first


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
    walk: _Walk,
    arrivals: np.ndarray,
    totals: np.ndarray,
) -> None:
    """Fill each tree's span of `arrivals`, or add to `totals`; the other is empty."""
    for tree in range(len(row_spans)):
        start, stop = row_spans[tree, 0], row_spans[tree, 1]
        own, ends = rows[start:stop], arrivals[start:stop]
        _find_leaves(trees, tree, tile, own, walk)
        leaves = trees.leaves[trees.node_starts[tree] :]
        first = trees.entry_starts[tree]
        for position in range(len(ends)):
            node = walk.leaves[index(own[position] - tile.start)]
            arrive(leaves, first, node, ends[position])
        for row in range(len(totals)):
            leaf = leaves[walk.leaves[row]]
            add_entries(trees, first + ~leaf.inverted_first, leaf.size, totals[row])


_NO_ARRIVALS, _NO_TOTALS = np.empty(0, dtype=ARRIVAL), np.empty((0, 0))


def route_each(routes: Routes, rows: np.ndarray, starts: np.ndarray) -> np.ndarray:
    """Return the arrivals in tree t of `rows[starts[t]:starts[t + 1]]`, ascending."""
    arrivals, trees = np.empty(len(rows), dtype=ARRIVAL), routes.trees.arrays
    for tile, n_rows, row_spans in tiles_for(routes, rows, starts):
        _route(trees, tile, rows, row_spans, _new_walk(n_rows), arrivals, _NO_TOTALS)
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
    tile, walk = make_tile(routes, start, stop), _new_walk(len(rows))
    _route(trees.arrays, tile, rows, row_spans, walk, _NO_ARRIVALS, totals[start:stop])
