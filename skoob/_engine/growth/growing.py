"""Grows one tree per bag, depth first, for any task."""

import numpy as np

from ..._bags import Bags
from ..._data import TrainingSet
from ..._utils.jit import index, inlined, kernel
from ..columns.binning import Binned
from ..columns.levels import MOST_RANKS, Levels
from ..splits.histogram import Histogram, new_histogram
from ..splits.medians import Medians, load_medians, new_medians
from ..splits.monotonic import divide_range
from ..splits.random_cuts import RANK_BOUNDS, place_threshold
from ..splits.small_nodes import Block, new_block
from ..splits.sparse import SparseCodes, SparseReader, new_sparse_reader, spread_column
from ..splits.splitting import SEARCH, UNDECIDED, count_terms
from ..trees.criteria import ABSOLUTE_ERROR, SQUARED_ERROR
from ..trees.nodes import LEAF, SPLIT, TreeArrays, Trees, level_starts_of, write_split
from .column_search import bounds_of, codes_of, find_split
from .leaves import end_in_clipped_leaf, end_in_leaf, write_entry
from .loading import load_bag
from .weighing import count_shift, load_classes, load_targets
from .workspace import (
    PROGRESS,
    Limits,
    Problem,
    Scratch,
    Splitter,
    new_problem,
    new_scratch,
)

# The kernel returns after about this many cells, so that Python can see a Ctrl-C.
_CELLS_PER_CALL = 2**25


def grow_trees(
    data: TrainingSet,
    binned: Binned,
    sparse: SparseCodes | None,
    levels: Levels,
    weights: np.ndarray,
    limits: Limits,
    splitter: Splitter,
    bags: Bags,
) -> Trees:
    """Grow a tree on each bag. Every drawn row must have a positive weight."""
    code_counts = data.table.schema.code_counts
    is_level = code_counts > 0
    problem = new_problem(data, binned, levels, weights, bags)
    n_trees, n_drawn = len(bags.counts), int(np.count_nonzero(bags.counts))
    # A clipped leaf of one row has an entry for each of two classes.
    n_entries = (
        n_drawn * (1 if splitter.signs is None else 2) + n_trees * data.n_outputs
    )
    nodes = np.empty(2 * n_drawn, dtype=SPLIT)
    trees = TreeArrays(
        splits=nodes,
        leaves=nodes.view(LEAF),
        node_starts=np.zeros(n_trees + 1, dtype=np.int64),
        entry_outputs=np.empty(n_entries, dtype=np.uint16),
        entry_values=np.empty(n_entries),
        entry_starts=np.zeros(n_trees + 1, dtype=np.int64),
        level_starts=level_starts_of(code_counts),
        level_ranks=np.empty((n_trees, code_counts.sum()), dtype=np.uint16),
    )
    most_rows = min(n_drawn, data.n_rows)
    scratch = new_scratch(data, most_rows, levels)
    most_ranks = min(2 * int(code_counts.max()) + 1, MOST_RANKS)
    most_codes = int(binned.sizes.max(initial=most_ranks + 1))
    terms = count_terms(limits.criterion, data.n_outputs, bags.counts)
    histogram = new_histogram(most_rows, most_codes, data.n_outputs, terms)
    by_median = limits.criterion == ABSOLUTE_ERROR
    medians = new_medians(most_rows, most_codes) if by_median else None
    progress, search = np.zeros(1, PROGRESS), np.zeros(1, SEARCH)
    search["unit"] = 1.0  # Classes' shares need no scale.
    # What is None is known when compiling, so no other kind of fit pays for it.
    options = medians, splitter.signs, RANK_BOUNDS if splitter.at_random else None
    reader = sparse and new_sparse_reader(sparse, data.n_rows)
    plain = all(each is None for each in (reader, *options))
    block = new_block(np.append(binned.sizes, code_counts[is_level])) if plain else None
    workspace = scratch, histogram, block, reader, *options, progress, search
    while progress["tree"] < n_trees:
        _grow(problem, limits, *workspace, trees, _CELLS_PER_CALL)
    n_nodes, n_entries = trees.node_starts[-1], trees.entry_starts[-1]
    return Trees(
        data.n_outputs,
        nodes[:n_nodes].view(np.uint64).copy().view(SPLIT),
        trees.node_starts,
        trees.entry_outputs[:n_entries].copy(),
        trees.entry_values[:n_entries].copy(),
        trees.entry_starts,
        len(code_counts),
        np.flatnonzero(is_level),
        code_counts[is_level],
        trees.level_ranks,
        limits.criterion,
    )


@kernel
def _grow(
    problem: Problem,
    limits: Limits,
    scratch: Scratch,
    histogram: Histogram,
    block: Block | None,
    reader: SparseReader | None,
    medians: Medians | None,
    signs: np.ndarray | None,
    rank_bounds: np.ndarray | None,
    progresses: np.ndarray,
    searches: np.ndarray,
    trees: TreeArrays,
    most_cells: int,
) -> None:
    """Go on growing from where the last call stopped."""
    progress, search = progresses[0], searches[0]
    cells = 0
    while progress.tree < len(problem.counts) and cells < most_cells:
        if progress.n_pending == 0:
            _start_tree(problem, limits, scratch, histogram, progress, search, trees)
            scratch.pending[0].lowest, scratch.pending[0].highest = -np.inf, np.inf
        progress.n_pending -= 1
        task = scratch.pending[progress.n_pending]
        if signs is not None:
            search.lowest, search.highest = task.lowest, task.highest
        rows = scratch.rows[task.start : task.stop]
        cells += len(rows) * limits.max_features
        search.n_rows, search.column = len(rows), -1
        if limits.criterion >= SQUARED_ERROR:
            load_targets(problem, scratch, rows, histogram, progress, search)
        else:
            load_classes(problem, scratch, rows, histogram, search)
        if medians is not None:
            progress.impurity_unit = 1.0
            progress.prediction = load_medians(
                problem.targets, rows, histogram.weights, medians, search
            )
        may_split = task.depth < limits.max_depth and len(rows) >= limits.min_split_rows
        if may_split and search.width > 1:
            find_split(
                problem,
                limits,
                scratch,
                histogram,
                block,
                reader,
                medians,
                signs,
                rank_bounds,
                problem.states[progress.tree :],
                task,
                search,
            )
        gain = search.gain * progress.impurity_unit
        if search.column >= 0 and gain >= progress.min_gain:
            if rank_bounds is not None:
                (bounds,) = bounds_of(problem, rank_bounds, search.column)
                place_threshold(search, bounds)
            _split(problem, scratch, reader, rows, task, progress, search, trees)
            if signs is not None:
                children = scratch.pending[progress.n_pending - 2 :]
                divide_range(search, signs[search.column], children[0], children[1])
        elif signs is not None:
            end_in_clipped_leaf(scratch, histogram, task.node, progress, search, trees)
        else:
            end_in_leaf(scratch, histogram, task.node, progress, search, trees)
        if progress.n_pending == 0:
            progress.tree += 1
            trees.node_starts[progress.tree] = progress.n_nodes
            trees.entry_starts[progress.tree] = progress.n_entries


@inlined
def _start_tree(
    problem: Problem,
    limits: Limits,
    scratch: Scratch,
    histogram: Histogram,
    progress: np.record,
    search: np.record,
    trees: TreeArrays,
) -> None:
    n_rows, weight = load_bag(problem, limits, scratch, progress, trees.level_ranks)
    search.criterion, search.min_leaf_rows = limits.criterion, limits.min_leaf_rows
    search.min_leaf_weight = limits.min_leaf_fraction * weight * (1 - 1e-12)
    progress.min_gain = limits.min_decrease * weight if limits.min_decrease else -np.inf
    progress.impurity_unit = 1.0
    rows = scratch.rows[:n_rows]
    search.count_shift = count_shift(scratch, rows, len(histogram.count_terms))
    for column in range(len(scratch.columns)):
        scratch.columns[column] = column
    if limits.criterion < SQUARED_ERROR:
        for label in range(problem.n_outputs):  # All pure leaves share these entries.
            write_entry(trees, progress, label, 1.0)
    _push(scratch, progress, 0, n_rows, 0, 0)


@inlined
def _split(
    problem: Problem,
    scratch: Scratch,
    reader: SparseReader | None,
    rows: np.ndarray,
    task: np.record,
    progress: np.record,
    search: np.record,
    trees: TreeArrays,
) -> None:
    column, split = search.column, trees.splits[task.node]
    below, above = float(search.low_code), float(search.high_code)
    if problem.slots[column] >= 0:
        bounds = problem.binned.bounds[problem.binned.starts[problem.slots[column]] :]
        below, above = bounds[search.low_code, 1], bounds[search.high_code, 0]
    codes = codes_of(problem, scratch, column)[0]
    if reader is not None:
        spread_column(reader, column, rows)
        codes = reader.codes_by_row
    n_left = _partition(rows, codes, search, scratch.spare_rows)
    if search.missing_right == UNDECIDED:
        search.missing_right = 2 * n_left < len(rows)  # With the larger side.
    child = progress.n_nodes - trees.node_starts[progress.tree]
    write_split(split, column, _between(below, above), search.missing_right, child)
    boundary = task.start + n_left
    stop, depth, n_constant = task.stop, task.depth + 1, task.n_constant
    _push(scratch, progress, task.start, boundary, depth, n_constant)
    _push(scratch, progress, boundary, stop, depth, n_constant)


@inlined
def _between(below: float, above: float) -> float:
    """Return a threshold midway, at the top of the range that is one float32.

    No cast to float32, and no rounding of a value that lies midway, changes a side.
    """
    middle = below / 2 + above / 2
    bits = np.float64(np.float32(middle)).view(np.int64)
    edge = np.int64(bits + (2**28 - 1 if bits >= 0 else 1 - 2**28)).view(np.float64)
    if -np.inf < below <= edge < above:
        return edge
    return middle if below <= middle < above else below


@inlined
def _partition(
    rows: np.ndarray, codes: np.ndarray, search: np.record, spare: np.ndarray
) -> int:
    """Move the left rows to the front, keeping their order. Return how many."""
    # Lowered by one, the missing code wraps round to the largest.
    shift = index(search.missing_right == 1)
    highest = index(search.low_code) - shift
    n_left = 0
    for position in range(len(rows)):
        row = rows[position]
        rows[index(n_left)] = spare[index(position - n_left)] = row
        n_left += index(codes[row]) - shift <= highest
    for position in range(len(rows) - n_left):
        rows[index(n_left + position)] = spare[position]
    return n_left


@inlined
def _push(
    scratch: Scratch,
    progress: np.record,
    start: int,
    stop: int,
    depth: int,
    n_constant: int,
) -> None:
    """Add a node for a span of rows, to be looked at later."""
    task = scratch.pending[progress.n_pending]
    task.node, task.start, task.stop = progress.n_nodes, start, stop
    task.depth, task.n_constant = depth, n_constant
    progress.n_nodes += 1
    progress.n_pending += 1
