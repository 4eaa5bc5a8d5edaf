"""Sends rows down trees to their leaves."""

from typing import Any, NamedTuple

import numpy as np

from .._jit import index, inlined, kernel, read_only
from .._storage import require
from .nodes import LEAF_FLAG, TreeArrays, Trees

# Rows that descend together. One row's walk waits on each load; a block's don't.
BLOCK = 256


class Cells(NamedTuple):
    """A matrix in either memory order: `flat[row * row_step + column * column_step]`."""

    flat: np.ndarray
    row_step: int
    column_step: int


def cells_for(trees: Trees, values: np.ndarray) -> Cells:
    """Lay out an encoded table for the kernels."""
    n_rows, n_columns = values.shape
    if n_columns != len(trees.level_starts):
        raise ValueError(
            f"X has {n_columns} columns, but the trees were grown on "
            f"{len(trees.level_starts)}. Pass the columns that they were fitted on."
        )
    if values.flags.c_contiguous:
        return Cells(read_only(values.ravel()), n_columns, 1)
    return Cells(read_only(values.ravel(order="F")), 1, n_rows)


def new_walk() -> np.ndarray:
    """Return the scratch space that `descend` needs."""
    return np.empty((2, BLOCK), dtype=np.uint32)


@inlined
def cell(cells: Cells, row: int, column: int) -> float:
    return cells.flat[index(row * cells.row_step + column * cells.column_step)]


@inlined
def goes_right(split: Any, value: float, trees: TreeArrays, ranks: np.ndarray) -> bool:
    """Apply one split to one value, without a branch that depends on either."""
    right = (value > split.threshold) | ((value != value) & (split.test & 1 == 1))
    if len(ranks) == 0:
        return right
    start = trees.level_starts[index(split.test >> 1)]
    is_level = start >= 0
    code = np.int64(value if is_level else 0.0)
    rank = ranks[index((start + code) * is_level)]
    return (is_level & (rank > split.threshold)) | (~is_level & right)


@inlined
def descend(
    trees: TreeArrays, tree: int, cells: Cells, rows: np.ndarray, walk: np.ndarray
) -> None:
    """Route up to BLOCK rows a level at a time, and leave their leaves in `walk[0]`."""
    splits = trees.splits[trees.node_starts[tree] :]
    ranks = trees.level_ranks[tree]
    reached, moving = walk[0], walk[1]
    for slot in range(len(rows)):
        reached[slot], moving[slot] = 0, slot
    n_moving = len(rows) if splits[0].child < LEAF_FLAG else 0
    while n_moving:
        n_kept = 0
        for position in range(n_moving):
            slot = moving[position]
            split = splits[reached[slot]]
            value = cell(cells, rows[slot], split.test >> 1)
            node = index(split.child + goes_right(split, value, trees, ranks))
            reached[slot] = node
            moving[index(n_kept)] = slot
            n_kept += splits[node].child < LEAF_FLAG
        n_moving = n_kept


@inlined
def add_leaf(trees: TreeArrays, tree: int, node: int, total: np.ndarray) -> None:
    """Add a leaf's prediction to `total`."""
    leaf = trees.leaves[index(trees.node_starts[tree] + node)]
    entry = trees.entry_starts[tree] + leaf.first
    end = entry + leaf.size - LEAF_FLAG
    while entry < end:
        total[trees.entry_outputs[index(entry)]] += trees.entry_values[index(entry)]
        entry += 1


@kernel
def _add_predictions(
    trees: TreeArrays,
    cells: Cells,
    rows: np.ndarray,
    spans: np.ndarray,
    walk: np.ndarray,
    totals: np.ndarray,
) -> None:
    for tree in range(len(spans)):
        for first in range(spans[tree, 0], spans[tree, 1], BLOCK):
            block = rows[first : min(first + BLOCK, spans[tree, 1])]
            descend(trees, tree, cells, block, walk)
            for slot in range(len(block)):
                add_leaf(trees, tree, walk[0, slot], totals[index(first + slot)])


@kernel
def _find_leaves(
    trees: TreeArrays,
    cells: Cells,
    rows: np.ndarray,
    walk: np.ndarray,
    leaves: np.ndarray,
) -> None:
    for tree in range(len(leaves)):
        for first in range(0, len(rows), BLOCK):
            block = rows[first : first + BLOCK]
            descend(trees, tree, cells, block, walk)
            for slot in range(len(block)):
                leaves[tree, first + slot] = walk[0, slot]


def predict_each(
    trees: Trees, values: np.ndarray, rows: np.ndarray, starts: np.ndarray
) -> np.ndarray:
    """Return tree t's predictions for `rows[starts[t]:starts[t + 1]]`, stacked."""
    predictions = np.zeros((len(rows), trees.n_outputs))
    spans = np.column_stack([starts[:-1], starts[1:]])
    cells = cells_for(trees, values)
    _add_predictions(trees.arrays, cells, rows, spans, new_walk(), predictions)
    return predictions


def add_predictions(
    trees: Trees, values: np.ndarray, start: int, totals: np.ndarray
) -> None:
    """Add every tree's predictions to `totals`, for the rows from `start` on."""
    require(totals.shape[1] == trees.n_outputs, "its trees have other classes")
    rows = np.arange(start, start + len(totals), dtype=np.uint32)
    spans = np.zeros((len(trees), 2), dtype=np.int64)
    spans[:, 1] = len(rows)
    cells = cells_for(trees, values)
    _add_predictions(trees.arrays, cells, rows, spans, new_walk(), totals)


def find_leaves(trees: Trees, values: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """Return the node that each row ends in, with one row of the result per tree."""
    leaves = np.empty((len(trees), len(rows)), dtype=np.intp)
    cells = cells_for(trees, values)
    _find_leaves(trees.arrays, cells, rows.astype(np.uint32), new_walk(), leaves)
    return leaves
