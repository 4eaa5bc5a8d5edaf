"""Works out the inner nodes' weights, predictions and impurities from the leaves."""

from typing import NamedTuple

import numpy as np

from ..._utils.jit import kernel
from .criteria import ENTROPY, POISSON, half_deviance
from .nodes import TreeArrays, Trees, is_split, leaf_entries, left_child, split_column
from .votes import add_entries


class NodeStatistics(NamedTuple):
    """One entry per node of a tree."""

    weights: np.ndarray
    predictions: np.ndarray
    impurities: np.ndarray
    gains: np.ndarray  # the split's decrease in impurity times weight


def node_statistics(trees: Trees, tree: int) -> NodeStatistics:
    n_nodes = trees.node_starts[tree + 1] - trees.node_starts[tree]
    weights, impurities, gains = np.zeros((3, n_nodes))
    predictions = np.zeros((n_nodes, trees.n_outputs))
    statistics = NodeStatistics(weights, predictions, impurities, gains)
    _merge_upwards(trees.arrays, tree, trees.criterion, statistics)
    return statistics


def tree_depth(nodes: np.ndarray) -> int:
    children = left_child(nodes)
    depth, lefts = 0, children[:1]
    while len(lefts := lefts[lefts >= 0]):
        depth, lefts = depth + 1, children[np.append(lefts, lefts + 1)]
    return depth


def impurity_importances(parts: list[Trees]) -> np.ndarray:
    """Return the columns' mean shares of a tree's decrease in impurity."""
    total = np.zeros(parts[0].n_columns)
    for trees in parts:
        for tree in range(len(trees)):
            gains = node_statistics(trees, tree).gains
            useful = np.flatnonzero(gains > 0)
            columns = split_column(trees.nodes[trees.node_starts[tree] + useful])
            np.add.at(total, columns, gains[useful] / gains[useful].sum())
    return total / (total.sum() or 1.0)


@kernel
def _merge_upwards(
    trees: TreeArrays, tree: int, criterion: int, statistics: NodeStatistics
) -> None:
    weights, predictions, impurities, gains = statistics
    start = trees.node_starts[tree]
    for node in range(len(weights) - 1, -1, -1):  # Children come after their parent.
        left = np.int64(left_child(trees.splits[start + node]))
        if not is_split(trees.splits[start + node]):
            leaf = trees.leaves[start + node]
            weights[node] = max(np.float64(leaf["weight"]), 1e-300)
            impurities[node], (first, size) = leaf["impurity"], leaf_entries(leaf)
            add_entries(
                trees, trees.entry_starts[tree] + first, size, predictions[node]
            )
            continue
        weights[node] = weights[left] + weights[left + 1]
        share = weights[left] / weights[node]
        within = share * impurities[left] + (1 - share) * impurities[left + 1]
        distance = bits = 0.0
        for output in range(predictions.shape[1]):
            difference = predictions[left, output] - predictions[left + 1, output]
            mean = predictions[left + 1, output] + share * difference
            predictions[node, output] = mean
            distance += difference * difference
            if criterion == ENTROPY and mean > 0:
                bits -= mean * np.log2(mean)
        # Leaves cannot tell an inner node's median: absolute error counts as squared.
        between = share * (1 - share) * distance
        if criterion == ENTROPY:
            between = bits - within
        elif criterion == POISSON:
            between = share * half_deviance(predictions[left, 0] - mean, mean)
            between += (1 - share) * half_deviance(
                predictions[left + 1, 0] - mean, mean
            )
        impurities[node], gains[node] = within + between, weights[node] * between
