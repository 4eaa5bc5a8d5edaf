"""Grows one tree per bag, depth first, for any task."""

from typing import Any, NamedTuple

import numpy as np

from .._bags import Bags
from .._data import TrainingSet
from .._jit import index, inlined, kernel, read_only
from .._random import draw_below, substream
from .binning import Binned
from .levels import N_STATISTICS, rank_levels
from .nodes import LEAF, SPLIT, TreeArrays, Trees, level_starts_of
from .splitting import (
    SEARCH,
    SQUARED_ERROR,
    UNDECIDED,
    Histogram,
    class_impurity,
    class_term,
    new_histogram,
    search_column,
)

# A bag's fixed-point weights sum to at most twice this, well within 64 bits.
_TOTAL_WEIGHT = 2.0**60

# The kernel returns after about this many cells, so that Python can see a Ctrl-C.
_CELLS_PER_CALL = 2**25


class Limits(NamedTuple):
    """A tree's arguments, resolved for one table."""

    criterion: int
    max_depth: int
    max_features: int
    min_split_rows: int
    min_leaf_rows: int
    min_leaf_fraction: float
    min_decrease: float
    balance_classes: bool


class _Problem(NamedTuple):
    binned: Binned
    labels: np.ndarray  # empty for regression
    targets: np.ndarray  # empty for classification
    weights: np.ndarray
    counts: np.ndarray
    states: np.ndarray
    level_slots: np.ndarray  # each column's row of `ranked`, or -1
    n_outputs: int


class _Scratch(NamedTuple):
    rows: np.ndarray  # the bag's distinct rows; each node owns a span, in row order
    spare_rows: np.ndarray
    weights: np.ndarray  # fixed-point, by row of the table
    floats: np.ndarray  # two per row of the bag
    class_sums: np.ndarray
    class_floats: np.ndarray
    present: np.ndarray  # the classes in the node
    columns: np.ndarray  # those known to be constant in the node come first
    ranked: np.ndarray  # the categorical columns, coded by this tree's ranks
    level_statistics: np.ndarray
    level_order: np.ndarray
    pending: np.ndarray


_PENDING = np.dtype(
    [(name, "i8") for name in ("node", "start", "stop", "depth", "n_constant")]
)

# Where the work stands between calls of the kernel, and facts about the node in hand.
_PROGRESS = np.dtype(
    [(name, "i8") for name in ("tree", "n_pending", "n_nodes", "n_entries")]
    + [(name, "f8") for name in ("weight_unit", "min_gain", "mean", "target_unit")]
)


def grow_trees(
    data: TrainingSet, binned: Binned, weights: np.ndarray, limits: Limits, bags: Bags
) -> Trees:
    """Grow a tree on each bag. Every drawn row must have a positive weight."""
    code_counts = data.table.schema.code_counts
    is_level = code_counts > 0
    classify = data.classes is not None
    problem = _Problem(
        Binned(*map(read_only, binned)),
        (data.y if classify else np.empty(0)).astype(np.uint16),
        read_only(np.empty(0) if classify else data.y),
        read_only(weights),
        bags.counts,
        substream(bags.seeds, purpose=2),
        np.where(is_level, np.cumsum(is_level) - 1, -1),
        data.n_outputs,
    )
    n_trees, n_drawn = len(bags.counts), int(np.count_nonzero(bags.counts))
    n_entries = n_drawn + n_trees * data.n_outputs
    nodes = np.empty(2 * n_drawn, dtype=SPLIT)
    trees = TreeArrays(
        nodes,
        nodes.view(LEAF),
        np.zeros(n_trees + 1, dtype=np.int64),
        np.empty(n_entries, dtype=np.uint16),
        np.empty(n_entries),
        np.zeros(n_trees + 1, dtype=np.int64),
        level_starts_of(code_counts),
        np.empty((n_trees, code_counts.sum()), dtype=np.uint16),
    )
    most_rows = min(n_drawn, data.n_rows)
    scratch = _new_scratch(data, most_rows, code_counts)
    most_codes = int(np.diff(binned.starts).max())
    histogram = new_histogram(most_rows, most_codes, data.n_outputs)
    progress, search = np.zeros(1, _PROGRESS), np.zeros(1, SEARCH)
    while progress["tree"] < n_trees:
        _grow(
            problem,
            limits,
            scratch,
            histogram,
            progress,
            search,
            trees,
            _CELLS_PER_CALL,
        )
    n_nodes, n_entries = trees.node_starts[-1], trees.entry_starts[-1]
    return Trees(
        data.n_outputs,
        nodes[:n_nodes].view(np.uint64).copy().view(SPLIT),
        trees.node_starts,
        trees.entry_outputs[:n_entries].copy(),
        trees.entry_values[:n_entries].copy(),
        trees.entry_starts,
        trees.level_starts,
        trees.level_ranks,
    )


def _new_scratch(data: TrainingSet, n_rows: int, code_counts: np.ndarray) -> _Scratch:
    return _Scratch(
        rows=np.empty(n_rows + 1, dtype=np.uint32),
        spare_rows=np.empty(n_rows, dtype=np.uint32),
        weights=np.empty(data.n_rows, dtype=np.int64),
        floats=np.empty((2, n_rows)),
        class_sums=np.zeros(data.n_outputs, dtype=np.int64),
        class_floats=np.empty(data.n_outputs),
        present=np.empty(data.n_outputs, dtype=np.int64),
        columns=np.empty(len(code_counts), dtype=np.int64),
        ranked=np.empty((np.count_nonzero(code_counts), data.n_rows), dtype=np.uint16),
        level_statistics=np.empty((code_counts.max(), N_STATISTICS)),
        level_order=np.empty(code_counts.max(), dtype=np.int64),
        pending=np.empty(n_rows + 1, dtype=_PENDING),
    )


@kernel
def _grow(
    problem: _Problem,
    limits: Limits,
    scratch: _Scratch,
    histogram: Histogram,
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
            _start_tree(problem, limits, scratch, progress, search, trees)
        progress.n_pending -= 1
        task = scratch.pending[progress.n_pending]
        rows = scratch.rows[task.start : task.stop]
        cells += len(rows) * limits.max_features
        search.n_rows, search.column = len(rows), -1
        if limits.criterion == SQUARED_ERROR:
            _load_targets(problem, scratch, rows, histogram, progress, search)
        else:
            _load_classes(problem, scratch, rows, histogram, search)
        may_split = task.depth < limits.max_depth and len(rows) >= limits.min_split_rows
        if may_split and search.width > 1:
            state = problem.states[progress.tree :]
            _find_split(problem, limits, scratch, rows, histogram, state, task, search)
        gain = search.gain * progress.target_unit * progress.target_unit
        if search.column >= 0 and gain >= progress.min_gain:
            _split(problem, scratch, rows, task, progress, search, trees)
        else:
            _write_leaf(scratch, histogram, task.node, progress, search, trees)
        if progress.n_pending == 0:
            progress.tree += 1
            trees.node_starts[progress.tree] = progress.n_nodes
            trees.entry_starts[progress.tree] = progress.n_entries


@inlined
def _start_tree(
    problem: _Problem,
    limits: Limits,
    scratch: _Scratch,
    progress: Any,
    search: Any,
    trees: TreeArrays,
) -> None:
    counts = problem.counts[progress.tree]
    n_rows = 0
    for row in range(len(counts)):
        scratch.rows[index(n_rows)] = row
        n_rows += counts[row] > 0
    rows = scratch.rows[:n_rows]
    weight = _weigh_rows(problem, limits, scratch, rows, counts, progress)
    search.criterion, search.min_leaf_rows = limits.criterion, limits.min_leaf_rows
    search.min_leaf_weight = limits.min_leaf_fraction * weight * (1 - 1e-12)
    progress.min_gain = limits.min_decrease * weight if limits.min_decrease else -np.inf
    progress.target_unit = 1.0
    if len(scratch.ranked):
        _rank_columns(problem, scratch, rows, progress.tree, trees)
    for column in range(len(scratch.columns)):
        scratch.columns[column] = column
    if limits.criterion != SQUARED_ERROR:
        for label in range(problem.n_outputs):  # All pure leaves share these entries.
            _write_entry(trees, progress, label, 1.0)
    _push(scratch, progress, 0, n_rows, 0, 0)


@inlined
def _weigh_rows(
    problem: _Problem,
    limits: Limits,
    scratch: _Scratch,
    rows: np.ndarray,
    counts: np.ndarray,
    progress: Any,
) -> float:
    """Give the bag's rows fixed-point weights, and return their sum."""
    weights, total = scratch.floats[0], 0.0
    for position in range(len(rows)):
        weights[position] = counts[rows[position]] * problem.weights[rows[position]]
        total += weights[position]
    if limits.balance_classes:
        _balance_classes(problem, rows, weights, total, scratch.class_floats)
    # A power of two, so that whole weights stay exact.
    progress.weight_unit = 1.0
    while total > _TOTAL_WEIGHT * progress.weight_unit:
        progress.weight_unit *= 2
    while (
        total < _TOTAL_WEIGHT * progress.weight_unit / 2
        and progress.weight_unit > 1e-300
    ):
        progress.weight_unit /= 2
    scale = 1 / progress.weight_unit
    for position in range(len(rows)):
        scratch.weights[rows[position]] = max(1, int(weights[position] * scale))
    return total * scale


@inlined
def _balance_classes(
    problem: _Problem,
    rows: np.ndarray,
    weights: np.ndarray,
    total: float,
    class_weights: np.ndarray,
) -> None:
    """Rescale so that the classes weigh the same, knowing only the bag's labels."""
    n_present = 0
    for label in range(len(class_weights)):
        class_weights[label] = 0.0
    for position in range(len(rows)):
        label = problem.labels[rows[position]]
        n_present += class_weights[label] == 0
        class_weights[label] += weights[position]
    for position in range(len(rows)):
        share = weights[position] / class_weights[problem.labels[rows[position]]]
        weights[position] = share * total / n_present


@inlined
def _rank_columns(
    problem: _Problem, scratch: _Scratch, rows: np.ndarray, tree: int, trees: TreeArrays
) -> None:
    state = problem.states[tree:]
    _standardise_targets(problem, scratch, rows, state)
    for column in range(len(scratch.columns)):
        if problem.level_slots[column] >= 0:
            codes, start = problem.binned.codes[column], trees.level_starts[column]
            ranks = trees.level_ranks[tree][
                start : start + _n_codes(problem, column) - 1
            ]
            rank_levels(
                codes,
                rows,
                scratch.floats[0],
                scratch.floats[1],
                state,
                scratch.level_statistics,
                scratch.level_order,
                ranks,
            )
            ranked = scratch.ranked[problem.level_slots[column]]
            for position in range(len(rows)):
                ranked[rows[position]] = ranks[codes[rows[position]]]


@inlined
def _standardise_targets(
    problem: _Problem, scratch: _Scratch, rows: np.ndarray, state: np.ndarray
) -> None:
    """Fill `floats` with weights and targets as `rank_levels` takes them.

    Each tree scores the classes at random, so a forest sees levels from all sides.
    """
    weights, targets = scratch.floats[0], scratch.floats[1]
    for label in range(problem.n_outputs):
        scratch.class_floats[label] = draw_below(state, 2**31)
    total = mean = variance = 0.0
    for position in range(len(rows)):
        if len(problem.targets):
            targets[position] = problem.targets[rows[position]]
        else:
            targets[position] = scratch.class_floats[problem.labels[rows[position]]]
        weights[position] = scratch.weights[rows[position]]
        total += weights[position]
        mean += weights[position] * targets[position]
    for position in range(len(rows)):
        weights[position] /= total
        targets[position] -= mean / total
        variance += weights[position] * targets[position] * targets[position]
    scale = 1 / np.sqrt(variance) if variance > 0 else 0.0
    for position in range(len(rows)):
        targets[position] *= scale


@inlined
def _load_classes(
    problem: _Problem,
    scratch: _Scratch,
    rows: np.ndarray,
    histogram: Histogram,
    search: Any,
) -> None:
    """Gather the node's rows, numbering only the classes that it holds."""
    class_sums = scratch.class_sums
    for position in range(len(rows)):
        label, weight = problem.labels[rows[position]], scratch.weights[rows[position]]
        histogram.targets[position], histogram.weights[position] = label, weight
        class_sums[index(label)] += weight
    width = 0
    for label in range(problem.n_outputs):
        scratch.present[index(width)] = label
        width += class_sums[label] > 0
    total, terms = 0, 0.0
    for slot in range(width):
        label = index(scratch.present[slot])
        histogram.totals[slot] = class_sums[label]
        total += class_sums[label]
        terms += class_term(search.criterion, class_sums[label])
        class_sums[label] = slot  # Until the rows are renumbered.
    if 1 < width < problem.n_outputs:
        for position in range(len(rows)):
            histogram.targets[position] = class_sums[index(histogram.targets[position])]
    for slot in range(width):
        class_sums[index(scratch.present[slot])] = 0
    search.width, search.weight = width, total
    search.impurity = max(class_impurity(search.criterion, total, terms), 0.0)


@inlined
def _load_targets(
    problem: _Problem,
    scratch: _Scratch,
    rows: np.ndarray,
    histogram: Histogram,
    progress: Any,
    search: Any,
) -> None:
    """Gather the node's rows, with targets centred and scaled to the node's range."""
    origin = problem.targets[rows[0]]
    offsets = scratch.floats[0]
    total, offset_sum, extent = 0, 0.0, 0.0
    for position in range(len(rows)):
        weight = histogram.weights[position] = scratch.weights[rows[position]]
        offset = offsets[position] = problem.targets[rows[position]] - origin
        total += weight
        offset_sum += weight * offset
        extent = max(extent, abs(offset))
    progress.mean, progress.target_unit = origin + offset_sum / total, 2 * extent
    search.width, search.weight, search.impurity = 1, total, 0.0
    if extent > 1e-300:
        centre, scale = offset_sum / total, 0.5 / extent
        target_sum, impurity = 0, 0.0
        for position in range(len(rows)):
            deviation = (offsets[position] - centre) * scale
            weighted = histogram.weights[position] * deviation
            histogram.targets[position] = int(weighted)
            target_sum += int(weighted)
            impurity += weighted * deviation
        search.width, search.impurity, histogram.totals[1] = 2, impurity, target_sum


@inlined
def _find_split(
    problem: _Problem,
    limits: Limits,
    scratch: _Scratch,
    rows: np.ndarray,
    histogram: Histogram,
    state: np.ndarray,
    task: Any,
    search: Any,
) -> None:
    """Try `max_features` random columns, and more until one is not constant."""
    columns = scratch.columns
    n_skippable = untried = task.n_constant
    n_tried = 0
    search.gain = -1.0 - search.impurity
    while untried < len(columns) and (
        n_tried < limits.max_features or untried == task.n_constant
    ):
        n_tried += 1
        drawn = draw_below(state, n_skippable + len(columns) - untried) - n_skippable
        if drawn < 0:  # Constant in an ancestor: it counts as tried, at no cost.
            n_skippable -= 1
            continue
        column = columns[index(untried + drawn)]
        columns[index(untried + drawn)], columns[untried] = columns[untried], column
        slot = problem.level_slots[index(column)]
        codes = problem.binned.codes[column] if slot < 0 else scratch.ranked[slot]
        n_codes = _n_codes(problem, column)
        if not search_column(search, column, codes, n_codes, rows, histogram):
            columns[untried] = columns[task.n_constant]
            columns[task.n_constant] = column
            task.n_constant += 1
        untried += 1
        if search.gain >= search.impurity:  # Both sides are pure.
            break


@inlined
def _split(
    problem: _Problem,
    scratch: _Scratch,
    rows: np.ndarray,
    task: Any,
    progress: Any,
    search: Any,
    trees: TreeArrays,
) -> None:
    column = search.column
    bounds = problem.binned.bounds[problem.binned.starts[column] :]
    split = trees.splits[task.node]
    split.threshold = _between(bounds[search.low_code, 1], bounds[search.high_code, 0])
    split.child = progress.n_nodes - trees.node_starts[progress.tree]
    slot = problem.level_slots[column]
    codes = problem.binned.codes[column] if slot < 0 else scratch.ranked[slot]
    n_left = _partition(rows, codes, search, scratch.spare_rows)
    if search.missing_right == UNDECIDED:
        search.missing_right = 2 * n_left < len(rows)  # With the larger side.
    split.test = 2 * column + search.missing_right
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
    rows: np.ndarray, codes: np.ndarray, search: Any, spare: np.ndarray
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
    scratch: _Scratch, progress: Any, start: int, stop: int, depth: int, n_constant: int
) -> None:
    """Add a node for a span of rows, to be looked at later."""
    task = scratch.pending[progress.n_pending]
    task.node, task.start, task.stop = progress.n_nodes, start, stop
    task.depth, task.n_constant = depth, n_constant
    progress.n_nodes += 1
    progress.n_pending += 1


@inlined
def _write_leaf(
    scratch: _Scratch,
    histogram: Histogram,
    node: int,
    progress: Any,
    search: Any,
    trees: TreeArrays,
) -> None:
    leaf = trees.leaves[node]
    leaf.weight = search.weight * progress.weight_unit
    unit = progress.target_unit
    leaf.impurity = search.impurity / search.weight * unit * unit
    leaf.inverted_first = ~(progress.n_entries - trees.entry_starts[progress.tree])
    leaf.size = 1
    if search.criterion == SQUARED_ERROR:
        _write_entry(trees, progress, 0, progress.mean)
    elif search.width == 1:
        leaf.inverted_first = ~scratch.present[0]
    else:
        leaf.size = search.width
        for slot in range(search.width):
            share = histogram.totals[slot] / search.weight
            _write_entry(trees, progress, scratch.present[slot], share)


@inlined
def _write_entry(trees: TreeArrays, progress: Any, output: int, value: float) -> None:
    trees.entry_outputs[progress.n_entries] = output
    trees.entry_values[progress.n_entries] = value
    progress.n_entries += 1


@inlined
def _n_codes(problem: _Problem, column: int) -> int:
    starts = problem.binned.starts
    return starts[index(column + 1)] - starts[index(column)]
