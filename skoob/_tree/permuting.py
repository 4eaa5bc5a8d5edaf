"""Finds where rows end once a feature (some columns) takes a donor row's values.

A row's path can change only at a fork: the first split on the feature at which the
donor turns the other way. So each row is walked once, noting its forks, and then
again from each fork alone. Features that are not on its path cost nothing.

A row's donor is the next row in its list, so a block of rows holds its own donors.
"""

from typing import Any, NamedTuple

import numpy as np

from .._jit import index, inlined, kernel, read_only
from .nodes import TreeArrays
from .routing import ARRIVAL, BLOCK, STRIDE, arrive, goes_right
from .tiles import Routes

# Room for this many forks per row comes first. Few paths have more.
_LIKELY_FORKS = 24


class Detours(NamedTuple):
    """Where rows end after a fork. Tree t's entries begin at `starts[t]`."""

    positions: np.ndarray  # of the row, in its tree's list
    features: np.ndarray
    arrivals: np.ndarray
    starts: np.ndarray


class _Source(NamedTuple):
    """The row in a block's slot has its cells at `flat[bases[slot] + column]`.

    If there are categorical columns, `flat` is the same memory as `staged`, a copy of
    the block with a tree's ranks in place of level codes. Otherwise it is the table.
    """

    table: np.ndarray
    flat: np.ndarray
    staged: np.ndarray
    bases: np.ndarray
    has_missing: bool
    feature_of: np.ndarray
    columns: np.ndarray  # those that the tree reads, if staged
    listed: np.ndarray  # by column, the last tree that put it in `columns`


class _Scratch(NamedTuple):
    """A block's rows that are still moving, then its forks."""

    row_nodes: np.ndarray
    row_slots: np.ndarray
    nodes: np.ndarray
    slots: np.ndarray
    features: np.ndarray
    unforked: np.ndarray  # by feature * BLOCK + slot


def route_with_donors(
    routes: Routes, rows: np.ndarray, starts: np.ndarray, feature_of: np.ndarray
) -> tuple[np.ndarray, Detours]:
    """Return the arrivals of `rows[starts[t]:starts[t + 1]]` in tree t, and detours.

    The donor of a tree's last row is its first. `feature_of` numbers each column's
    feature, or is -1 for a column that stays. `routes.values` should be row-major.
    """
    trees = routes.trees
    if not routes.values.shape[1] == trees.n_columns == len(feature_of):
        raise ValueError("X must have the columns that the trees were fitted on.")
    n_features = int(feature_of.max()) + 1
    most_forks = min(n_features, int(np.diff(trees.node_starts).max()) // 2)
    arrivals, per_row = np.empty(len(rows), ARRIVAL), min(most_forks, _LIKELY_FORKS)
    while True:
        source = _new_source(routes, np.where(feature_of < 0, n_features, feature_of))
        scratch = _new_scratch(n_features, most_forks)
        room = len(rows) * per_row + 1
        positions, features = np.empty((2, room), dtype=np.uint32)
        ends, cuts = np.empty(room, ARRIVAL), np.zeros_like(starts)
        detours = Detours(positions, features, ends, cuts)
        if _permute(trees.arrays, source, rows, starts, scratch, arrivals, detours):
            used = slice(cuts[-1])
            return arrivals, Detours(positions[used], features[used], ends[used], cuts)
        per_row *= 4


def _new_source(routes: Routes, feature_of: np.ndarray) -> _Source:
    table = read_only(routes.values.ravel())
    n_columns, has_levels = len(feature_of), len(routes.trees.level_columns) > 0
    staged = np.zeros((BLOCK + 1) * n_columns * has_levels, dtype=table.dtype)
    return _Source(
        table,
        read_only(staged) if has_levels else table,
        staged,
        np.empty(BLOCK + 1, dtype=np.uint64),
        routes.has_missing,
        feature_of.astype(np.uint32),
        np.empty(n_columns + 1, dtype=np.uint32),
        np.full(n_columns, -1),
    )


def _new_scratch(n_features: int, most_forks: int) -> _Scratch:
    nodes = np.empty((most_forks + 2) * BLOCK, dtype=np.int32)
    slots, features = np.empty((2, len(nodes)), dtype=np.uint32)
    # The extra feature holds the columns that stay, so it never forks.
    unforked = np.ones((n_features + 1) * BLOCK, dtype=bool)
    unforked[-BLOCK:] = False
    row_nodes, row_slots = np.empty(BLOCK, np.int32), np.empty(BLOCK, np.uint32)
    return _Scratch(row_nodes, row_slots, nodes, slots, features, unforked)


@kernel
def _permute(
    trees: TreeArrays,
    source: _Source,
    rows: np.ndarray,
    starts: np.ndarray,
    scratch: _Scratch,
    arrivals: np.ndarray,
    detours: Detours,
) -> bool:
    """Fill `arrivals` and `detours`; return False if the detours lack room."""
    n_detours = 0
    for tree in range(len(starts) - 1):
        splits = trees.splits[trees.node_starts[tree] : trees.node_starts[tree + 1]]
        own = rows[starts[tree] : starts[tree + 1]]
        n_columns = _list_columns(splits, tree, source) if len(source.staged) else 0
        for start in range(0, len(own), BLOCK):
            size = min(BLOCK, len(own) - start)
            _load_block(trees, tree, source, n_columns, own, start, size)
            ends = arrivals[starts[tree] + start :][:size]
            n_forks = _find_forks(splits, source, scratch, ends)
            if n_detours + n_forks >= len(detours.arrivals):
                return False
            _follow_forks(splits, source, scratch, n_forks, detours, n_detours, start)
            _look_up_entries(trees, tree, ends)
            _look_up_entries(trees, tree, detours.arrivals[n_detours:][:n_forks])
            n_detours += n_forks
        detours.starts[tree + 1] = n_detours
    return True


@inlined
def _look_up_entries(trees: TreeArrays, tree: int, arrivals: np.ndarray) -> None:
    """Complete arrivals that name only their leaf."""
    leaves, first = trees.leaves[trees.node_starts[tree] :], trees.entry_starts[tree]
    for position in range(len(arrivals)):
        arrive(leaves, first, arrivals[position].leaf, arrivals[position])


@inlined
def _column(split: Any, source: _Source) -> int:
    """Return a split's column; a leaf, read as a split, gets a valid one too."""
    return min(index(split.test >> 1), index(len(source.feature_of) - 1))


@inlined
def _turns_right(
    split: Any, source: _Source, slot: int, column: int, has_missing: bool
) -> bool:
    return goes_right(split, source.flat[source.bases[slot] + column], has_missing)


@inlined
def _list_columns(splits: np.ndarray, tree: int, source: _Source) -> int:
    """Put the tree's columns in `source.columns`, and count them."""
    n_columns = 0
    for node in range(len(splits)):
        column = _column(splits[node], source)
        source.columns[index(n_columns)] = column
        n_columns += source.listed[column] != tree
        source.listed[column] = tree
    return n_columns


@inlined
def _load_block(
    trees: TreeArrays,
    tree: int,
    source: _Source,
    n_columns: int,
    rows: np.ndarray,
    start: int,
    size: int,
) -> None:
    """Point `source.bases` at a block's rows and one more, staging them if need be."""
    bases, width = source.bases, index(len(source.feature_of))
    for slot in range(size):
        bases[slot] = rows[index(start + slot)] * width
    bases[size] = rows[(start + size) % len(rows)] * width
    if not len(source.staged):
        return
    for column in source.columns[:n_columns]:
        level_start = trees.level_starts[column]
        ranks = trees.level_ranks[tree][max(level_start, 0) :]
        for slot in range(size + 1):
            value = source.table[bases[slot] + column]
            cell = index(slot) * width + column
            if level_start < 0:
                source.staged[cell] = value
            else:
                source.staged[cell] = ranks[np.uint32(value)]
    for slot in range(size + 1):
        bases[slot] = index(slot) * width


@inlined
def _find_forks(
    splits: np.ndarray, source: _Source, scratch: _Scratch, ends: np.ndarray
) -> int:
    """Walk a block to its leaves, put those in `ends`, and count the forks listed."""
    nodes, slots, has_missing = scratch.row_nodes, scratch.row_slots, source.has_missing
    for slot in range(len(ends)):
        nodes[slot], slots[slot] = 0, slot
    n_moving, n_forks = len(ends), 0
    while n_moving:
        n_kept, n_turns = 0, n_forks
        for at in range(n_moving):
            node, slot = nodes[at], slots[at]
            split = splits[index(node)]
            column, child = _column(split, source), split.child
            right = _turns_right(split, source, slot, column, has_missing)
            other = _turns_right(split, source, slot + index(1), column, has_missing)
            # Each list is always written to, and grows only if the entry belongs.
            turn, kept = index(n_turns), index(n_kept)
            scratch.nodes[turn], scratch.slots[turn] = child + other, slot
            scratch.features[turn] = column
            n_turns += (right != other) & (child >= 0)
            ends[slot].leaf, nodes[kept], slots[kept] = node, child + right, slot
            n_kept += child >= 0
        n_moving, n_forks = n_kept, _keep_first_turns(source, scratch, n_forks, n_turns)
    for fork in range(n_forks):
        flag = scratch.features[fork] * index(BLOCK) + scratch.slots[fork]
        scratch.unforked[flag] = True
    return n_forks


@inlined
def _keep_first_turns(
    source: _Source, scratch: _Scratch, n_forks: int, n_turns: int
) -> int:
    """Make forks of the new turns, listed by column, unless the feature has one."""
    nodes, slots, features = scratch.nodes, scratch.slots, scratch.features
    for turn in range(index(n_forks), index(n_turns)):
        feature, slot = source.feature_of[features[turn]], slots[turn]
        flag, at = feature * index(BLOCK) + slot, index(n_forks)
        nodes[at], slots[at], features[at] = nodes[turn], slot, feature
        n_forks += scratch.unforked[flag]
        scratch.unforked[flag] = False
    return n_forks


@inlined
def _follow_forks(
    splits: np.ndarray,
    source: _Source,
    scratch: _Scratch,
    n_moving: int,
    detours: Detours,
    n_detours: int,
    start: int,
) -> None:
    """Walk each fork to its leaf, reading its feature from the donor."""
    nodes, slots, features = scratch.nodes, scratch.slots, scratch.features
    while n_moving:
        for _ in range(STRIDE):
            if source.has_missing:  # Two copies of the loop, each without a branch.
                _step_forks(splits, source, scratch, n_moving, True)
            else:
                _step_forks(splits, source, scratch, n_moving, False)
        n_kept = 0
        for at in range(n_moving):
            node, slot, feature = nodes[at], slots[at], features[at]
            kept, done = index(n_kept), index(n_detours + at - n_kept)
            nodes[kept], slots[kept], features[kept] = node, slot, feature
            detours.positions[done], detours.features[done] = start + slot, feature
            detours.arrivals[done].leaf = node
            n_kept += splits[index(node)].child >= 0
        n_moving, n_detours = n_kept, n_detours + n_moving - n_kept


@inlined
def _step_forks(
    splits: np.ndarray,
    source: _Source,
    scratch: _Scratch,
    n_moving: int,
    has_missing: bool,
) -> None:
    for at in range(n_moving):
        split = splits[index(scratch.nodes[at])]
        column = _column(split, source)
        donated = source.feature_of[column] == scratch.features[at]
        slot = scratch.slots[at] + index(donated)
        child = split.child + _turns_right(split, source, slot, column, has_missing)
        scratch.nodes[at] = max(scratch.nodes[at], child)  # One that has arrived stays.
