"""skoob's trees as ONNX operators.

ONNX's tree operator sums in no fixed order, which would turn ties. So it only finds
the leaves, whose values are then added in the trees' order.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ..._engine.trees.nodes import (
    LEAF,
    Trees,
    is_split,
    leaf_entries,
    left_child,
    missing_goes_right,
    split_column,
    starts_of,
)
from ..._utils.parallel import spans
from .graph import ML, Graph, as_tensor

# A row needs its levels' ranks and its leaves' values for one batch of trees at a time.
_TREES_PER_BATCH, _VOTES_PER_BATCH = 16, 256  # at most
_BYTES_PER_BATCH = 1500  # at most, for its operators without their arrays
_BRANCH_LEQ = 0


class _Leaves(NamedTuple):
    """A batch's distinct leaves: those of a tree that share their entries are one."""

    owners: np.ndarray
    firsts: np.ndarray
    sizes: np.ndarray
    of_nodes: np.ndarray  # which of them each leaf among the nodes is


def add_mean_outputs(graph: Graph, parts: list[Trees], values: str) -> str:
    """Return the trees' mean prediction for a matrix like `Table.values`."""
    totals: list[str] = []
    for trees in _batches(parts):
        if totals:
            values = _wait_for(graph, values, totals[0])
        votes = _add_votes(graph, trees, _add_ranks(graph, trees, values))
        sums = graph.add("CumSum", graph.add("Concat", *totals, votes, axis=0), 0)
        totals = [graph.add("Gather", sums, [-1], axis=0)]
    total = graph.add("Squeeze", totals[0], [0])
    return graph.add("Div", total, float(sum(map(len, parts))))


def bytes_of_trees(parts: list[Trees]) -> tuple[int, int, int]:
    """Bound what the file needs for splits, leaves' values and levels' ranks."""
    splits = leaves = ranks = 0
    for trees in _batches(parts):
        n_splits, n_leaves = int(_written(trees).sum()), len(_leaves(trees).owners)
        n_read = trees.n_columns + len(trees) * len(trees.level_columns)
        # A threshold, a mode, three flags, a column and two children.
        per_split = 8 + 1 + 3 * _list_item_bytes(1) + _list_item_bytes(n_read)
        per_split += 2 * _list_item_bytes(max(n_splits, n_leaves + len(trees)))
        splits += _BYTES_PER_BATCH + n_splits * per_split
        leaves += n_leaves * (8 * trees.n_outputs + 8 + _list_item_bytes(len(trees)))
        ranks += trees.level_ranks.nbytes + 16 * len(trees.level_columns)
    return splits, leaves, ranks


def _list_item_bytes(largest: int) -> int:
    """A protocol buffer spends a byte on a tag, and one on every seven bits."""
    return 1 + -(-largest.bit_length() // 7)


def _batches(parts: list[Trees]) -> Iterator[Trees]:
    for part in parts:
        size = min(_TREES_PER_BATCH, max(_VOTES_PER_BATCH // part.n_outputs, 1))
        for span in spans(0, len(part), size):
            yield part.select(*span)


def _wait_for(graph: Graph, values: str, total: str) -> str:
    """Return `values` unchanged, but only once `total` is known.

    A runtime would otherwise start every batch, and hold all their votes at once.
    """
    n_rows = graph.add("Shape", total, start=1, end=2)
    return graph.add("Slice", values, [0], n_rows)


def _add_ranks(graph: Graph, trees: Trees, values: str) -> str:
    """Append to the columns each tree's rank of each categorical one."""
    if not len(trees.level_columns):
        return values
    codes = graph.add("Gather", values, trees.level_columns, axis=1)
    offsets = starts_of(trees.level_counts)[:-1]
    codes = graph.add("Add", graph.cast(codes, np.int64), offsets)
    ranks = graph.add("Flatten", graph.add("Gather", trees.level_ranks.T, codes))
    return graph.add("Concat", values, graph.cast(ranks, np.float64), axis=1)


def _add_votes(graph: Graph, trees: Trees, columns: str) -> str:
    """Return the predictions by tree, row and output."""
    leaves = _leaves(trees)
    by_tree = graph.add("Transpose", _find_leaves(graph, trees, leaves, columns))
    return graph.add(
        "Gather", _leaf_values(trees, leaves), graph.cast(by_tree, np.int64)
    )


def _find_leaves(graph: Graph, trees: Trees, leaves: _Leaves, columns: str) -> str:
    """Return each row's place among the `leaves`, in each tree."""
    inner, written = is_split(trees.nodes), _written(trees)
    numbers = np.cumsum(written) - 1
    roots = numbers[trees.node_starts[:-1]]
    numbers[~inner] = leaves.of_nodes
    nodes, owners, splits = (a[written] for a in (trees.nodes, _owners(trees), inner))
    left = trees.node_starts[owners] + left_child(nodes) * splits
    right = left + splits
    # Runtimes misread a root that has the same leaf on both sides, so it gets a copy.
    on_right = numbers[right]
    twins = roots[~inner[right[roots]]]
    places = np.append(np.arange(len(leaves.owners)), on_right[twins])
    on_right[twins] = np.arange(len(leaves.owners), len(places))
    read = split_column(nodes).astype(np.int64) * splits
    slots = trees.n_columns + np.searchsorted(trees.level_columns, read) * len(trees)
    found = graph.add(
        "TreeEnsemble",
        columns,
        domain=ML,
        n_targets=len(trees),
        nodes_splits=as_tensor(np.where(splits, nodes["threshold"], 0.0)),
        nodes_modes=as_tensor(np.full(len(nodes), _BRANCH_LEQ, np.uint8)),
        leaf_weights=as_tensor(places.astype(np.float64)),
    )
    graph.add_lists(
        tree_roots=roots,
        nodes_featureids=np.where(trees.code_counts[read] > 0, slots + owners, read),
        nodes_truenodeids=numbers[left],
        nodes_trueleafs=~inner[left],
        nodes_falsenodeids=on_right,
        nodes_falseleafs=~inner[right],
        nodes_missing_value_tracks_true=~missing_goes_right(nodes),
        leaf_targetids=leaves.owners[places],
    )
    return found


def _written(trees: Trees) -> np.ndarray:
    """Tell which nodes become splits. A lone leaf is a split with it on both sides."""
    written = is_split(trees.nodes)
    written[trees.node_starts[:-1]] = True
    return written


def _owners(trees: Trees) -> np.ndarray:
    return np.repeat(np.arange(len(trees)), np.diff(trees.node_starts))


def _leaves(trees: Trees) -> _Leaves:
    is_leaf = ~is_split(trees.nodes)
    owners = _owners(trees)[is_leaf]
    firsts, sizes = leaf_entries(trees.nodes.view(LEAF)[is_leaf])
    firsts, kept, of_nodes = np.unique(
        firsts + trees.entry_starts[owners], return_index=True, return_inverse=True
    )
    return _Leaves(owners[kept], firsts, sizes[kept].astype(np.int64), of_nodes)


def _leaf_values(trees: Trees, leaves: _Leaves) -> np.ndarray:
    rows = np.repeat(np.arange(len(leaves.sizes)), leaves.sizes)
    entries = leaves.firsts[rows] + np.arange(len(rows)) - starts_of(leaves.sizes)[rows]
    table = np.zeros((len(leaves.sizes), trees.n_outputs))
    table[rows, trees.entry_outputs[entries]] = trees.entry_values[entries]
    return table
