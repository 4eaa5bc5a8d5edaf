"""Counts the training rows in each leaf, for trees whose bags do not mirror them."""

from dataclasses import replace

import numpy as np

from ..._data import TrainingSet
from ..trees.nodes import Trees
from .routing import find_leaves
from .tiles import Routes

_MOST_ROWS = 2**14


def with_covers(trees: Trees, data: TrainingSet) -> Trees:
    """Route the rows, or an even sample of each class's, and add up their weights."""
    rows = np.flatnonzero(data.row_weights)
    if len(rows) > _MOST_ROWS:
        by_class = rows[np.argsort(data.y[rows].astype(np.int16), stable=True)]
        places = (np.arange(_MOST_ROWS) + 0.5) * len(rows) / _MOST_ROWS
        rows = np.sort(by_class[places.astype(np.intp)])
    leaves = find_leaves(Routes(trees, data.table.matrix, data.table.has_missing), rows)
    weights = None if data.weights is None else data.weights[rows]
    sizes = np.diff(trees.node_starts)
    covers = [np.bincount(own, weights, sizes[tree]) for tree, own in enumerate(leaves)]
    return replace(trees, covers=np.concatenate(covers, dtype=np.float32))
