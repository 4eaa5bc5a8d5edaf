"""Writes a node that is not split as a leaf, with its prediction."""

import numpy as np

from ..._utils.jit import inlined
from ..splits.histogram import Histogram
from ..splits.monotonic import clip
from ..trees.criteria import SQUARED_ERROR, class_impurity, class_term
from ..trees.nodes import TreeArrays, write_leaf
from .workspace import Scratch


@inlined
def end_in_leaf(
    scratch: Scratch,
    histogram: Histogram,
    node: int,
    progress: np.record,
    search: np.record,
    trees: TreeArrays,
) -> None:
    first, size = progress.n_entries - trees.entry_starts[progress.tree], 1
    if search.criterion >= SQUARED_ERROR:
        write_entry(trees, progress, 0, progress.prediction)
    elif search.width == 1:
        first = scratch.present[0]
    else:
        size = search.width
        for slot in range(size):
            share = histogram.totals[slot] / search.weight
            write_entry(trees, progress, scratch.present[slot], share)
    weight = search.weight * progress.weight_unit
    impurity = search.impurity / search.weight * progress.impurity_unit
    write_leaf(trees.leaves[node], weight, impurity, first, size)


@inlined
def end_in_clipped_leaf(
    scratch: Scratch,
    histogram: Histogram,
    node: int,
    progress: np.record,
    search: np.record,
    trees: TreeArrays,
) -> None:
    """End in a leaf within the node's range; of two classes, that is the second's."""
    if search.criterion >= SQUARED_ERROR:
        progress.prediction = clip(search, progress.prediction)
        end_in_leaf(scratch, histogram, node, progress, search, trees)
        return
    pure = search.width == 1
    share = scratch.present[0] if pure else histogram.totals[1] / search.weight
    share = clip(search, share)
    first, size = int(share), 1
    if 0 < share < 1:
        first, size = progress.n_entries - trees.entry_starts[progress.tree], 2
        write_entry(trees, progress, 0, 1 - share)
        write_entry(trees, progress, 1, share)
    criterion, weight = search.criterion, search.weight
    second = min(int(share * weight), weight)
    terms = class_term(criterion, weight - second) + class_term(criterion, second)
    impurity = max(class_impurity(criterion, weight, terms), 0.0) / weight
    write_leaf(trees.leaves[node], weight * progress.weight_unit, impurity, first, size)


@inlined
def write_entry(
    trees: TreeArrays, progress: np.record, output: int, value: float
) -> None:
    trees.entry_outputs[progress.n_entries] = output
    trees.entry_values[progress.n_entries] = value
    progress.n_entries += 1
