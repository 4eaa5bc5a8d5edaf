"""Finds where rows end once a feature (some columns) takes a donor row's values.

A row's path can change only at a fork: the first split on the feature at which the
donor turns the other way. So each row is walked once, noting its forks, and then
again from each fork alone. Features that are not on its path cost nothing.

A row's donor is the next row in its list, so a block of rows holds its own donors. If
each feature has donors of its own, their values are gathered into a second block.
Sparse rows are spread into a block that has only the columns that one tree reads.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy import sparse

from ..._utils.jit import index, inlined, kernel, read_only
from ..trees.nodes import (
    TreeArrays,
    goes_right,
    is_split,
    left_child,
    missing_goes_right,
    split_column,
    write_split,
)
from ..trees.votes import REACHED_LEAF, Votes, note_leaf, tree_votes
from .routing import BLOCK, STRIDE
from .tiles import Routes

# Room for this many forks per row comes first. Few paths have more.
_LIKELY_FORKS = 24
NEXT_ROWS = np.empty((0, 0), dtype=np.uint32)


class Changes(NamedTuple):
    """The votes of members from `first_member` on, and those that a shuffle may change.

    A member's rows are in shuffled order. `after.rows` are positions among its votes
    in `before`, and `features` says what was shuffled for each. All changes of one
    member and feature are in one `Changes`.
    """

    before: Votes
    after: Votes
    features: np.ndarray
    first_member: int = 0

    def select(self, member: int) -> Changes:
        before, after = (
            v.select(member, member + 1) for v in (self.before, self.after)
        )
        features = self.features[slice(*self.after.starts[member : member + 2])]
        return Changes(before, after, features, self.first_member + member)


class _Source(NamedTuple):
    """The row in a block's slot has its cells at `flat[bases[slot] + column]`.

    What it is given is in slot `slot + BLOCK`. If there are categorical columns or
    `donors`, `flat` is the same memory as `staged`, a copy of the block with a tree's
    ranks in place of level codes; and so it is for sparse rows. Otherwise it is the
    table.
    """

    table: np.ndarray
    flat: np.ndarray
    staged: np.ndarray
    bases: np.ndarray
    has_missing: bool
    feature_of: np.ndarray
    columns: np.ndarray  # those that the tree reads, if staged
    listed: np.ndarray  # by column, the last tree that put it in `columns`


class _Cells(NamedTuple):
    """The row at a position has these cells, from `starts[position]` to the next."""

    starts: np.ndarray
    columns: np.ndarray
    values: np.ndarray


class _Scratch(NamedTuple):
    """A block's rows that are still moving, then its forks."""

    row_nodes: np.ndarray
    row_slots: np.ndarray
    nodes: np.ndarray
    slots: np.ndarray
    features: np.ndarray
    unforked: np.ndarray  # by feature * BLOCK + slot


def route_with_donors(
    routes: Routes,
    rows: np.ndarray,
    starts: np.ndarray,
    feature_of: np.ndarray,
    donors: np.ndarray = NEXT_ROWS,
) -> Changes:
    """Return tree t's votes for `rows[starts[t]:starts[t + 1]]`, and their changes.

    The donor of a tree's last row is its first. `feature_of` numbers each column's
    feature, or is -1 for a column that stays. `routes.values` should be row-major.
    For a single tree, `donors[feature, position]` may name other positions in `rows`.
    Sparse values need a single tree, and no `donors`.
    """
    trees = routes.trees
    if not routes.values.shape[1] == trees.n_columns == len(feature_of):
        raise ValueError("X must have the columns that the trees were fitted on.")
    fits = len(donors) > feature_of.max() and donors.shape[1] == len(rows)
    if len(donors) and (len(trees) > 1 or not fits):
        raise ValueError("Donors must be given for each feature and row of one tree.")
    if not sparse.issparse(routes.values):
        return _find_changes(routes, None, rows, starts, feature_of, donors)
    if len(trees) > 1 or len(donors):
        raise ValueError("Sparse rows take one tree at a time, and no donors.")
    routes, columns = _narrow(routes, rows)
    features, own_features = np.unique(feature_of[columns], return_inverse=True)
    own_features[feature_of[columns] < 0] = -1
    own = routes.values
    cells = _Cells(own.indptr.astype(np.int64), own.indices.astype(np.uint32), own.data)
    changes = _find_changes(routes, cells, rows, starts, own_features, donors)
    return changes._replace(features=features[changes.features].astype(np.uint32))


def _narrow(routes: Routes, rows: np.ndarray) -> tuple[Routes, np.ndarray]:
    """Keep these rows, and the columns that the tree reads, which are returned too."""
    nodes = routes.trees.nodes.copy()
    splits = nodes[is_split(nodes)]
    columns = np.unique(split_column(splits)) if len(splits) else np.arange(1)
    places, missing = (
        columns.searchsorted(split_column(splits)),
        missing_goes_right(splits),
    )
    write_split(splits, places, splits["threshold"], missing, left_child(splits))
    nodes[is_split(nodes)] = splits
    tree = replace(routes.trees, nodes=nodes, n_columns=len(columns))
    return Routes(tree, routes.values[rows][:, columns], routes.has_missing), columns


def _find_changes(
    routes: Routes,
    cells: _Cells | None,
    rows: np.ndarray,
    starts: np.ndarray,
    feature_of: np.ndarray,
    donors: np.ndarray,
) -> Changes:
    trees, n_features = routes.trees, int(feature_of.max()) + 1
    stays = np.where(feature_of < 0, n_features, feature_of)
    most_forks = min(n_features, int(np.diff(trees.node_starts).max()) // 2)
    before = tree_votes(trees, rows, starts, np.empty(len(rows), REACHED_LEAF))
    per_row = min(most_forks, _LIKELY_FORKS)
    while True:
        source = _new_source(routes, stays, donors)
        positions, features = np.empty((2, len(rows) * per_row + 1), dtype=np.uint32)
        leaves, cuts = np.empty(len(positions), REACHED_LEAF), np.zeros_like(starts)
        changes = Changes(before, tree_votes(trees, positions, cuts, leaves), features)
        scratch = _new_scratch(n_features, most_forks)
        if _permute(trees.arrays, source, cells, donors, scratch, changes):
            return Changes(
                before, changes.after.select(0, len(trees)), features[: cuts[-1]]
            )
        per_row *= 4


def _new_source(routes: Routes, feature_of: np.ndarray, donors: np.ndarray) -> _Source:
    values, is_sparse = routes.values, sparse.issparse(routes.values)
    table = read_only(values.data if is_sparse else values.ravel())
    n_columns = len(feature_of)
    stages = is_sparse or len(routes.trees.level_columns) + len(donors) > 0
    n_slots = 2 * BLOCK if len(donors) else BLOCK + 1
    staged = np.zeros(n_slots * n_columns * stages, dtype=table.dtype)
    return _Source(
        table=table,
        flat=read_only(staged) if stages else table,
        staged=staged,
        bases=np.empty(2 * BLOCK, dtype=np.uint64),
        has_missing=routes.has_missing,
        feature_of=feature_of.astype(np.uint32),
        columns=np.empty(n_columns + 1, dtype=np.uint32),
        listed=np.full(n_columns, -1),
    )


def _new_scratch(n_features: int, most_forks: int) -> _Scratch:
    room = (most_forks + 2) * BLOCK
    return _Scratch(
        row_nodes=np.empty(BLOCK, dtype=np.int32),
        row_slots=np.empty(BLOCK, dtype=np.uint32),
        nodes=np.empty(room, dtype=np.int32),
        slots=np.empty(room, dtype=np.uint32),
        features=np.empty(room, dtype=np.uint32),
        # The extra feature holds the columns that stay, so it never forks.
        unforked=np.repeat([True, False], [n_features * BLOCK, BLOCK]),
    )


@kernel
def _permute(
    trees: TreeArrays,
    source: _Source,
    cells: _Cells | None,
    donors: np.ndarray,
    scratch: _Scratch,
    changes: Changes,
) -> bool:
    """Fill in the votes' leaves and the changes; return False if those lack room."""
    before, after, n_changes = changes.before, changes.after, 0
    for tree in range(len(before.starts) - 1):
        splits = trees.splits[trees.node_starts[tree] : trees.node_starts[tree + 1]]
        own = before.rows[before.starts[tree] : before.starts[tree + 1]]
        gathers = cells is None and len(source.staged) > 0
        n_columns = _list_columns(splits, tree, source) if gathers else 0
        for start in range(0, len(own), BLOCK):
            size = min(BLOCK, len(own) - start)
            _load_block(trees, tree, source, n_columns, own, donors, start, size)
            if cells is not None:
                _spread_cells(cells, source, start, size, True)
            ends = before.leaves[before.starts[tree] + start :][:size]
            n_forks = _find_forks(splits, source, scratch, ends)
            if n_changes + n_forks >= len(after.leaves):
                return False
            _follow_forks(splits, source, scratch, n_forks, changes, n_changes, start)
            if cells is not None:
                _spread_cells(cells, source, start, size, False)
            _look_up_entries(trees, tree, ends)
            _look_up_entries(trees, tree, after.leaves[n_changes:][:n_forks])
            n_changes += n_forks
        after.starts[tree + 1] = n_changes
    return True


@inlined
def _look_up_entries(trees: TreeArrays, tree: int, reached: np.ndarray) -> None:
    """Complete votes that name only their node."""
    leaves, first = trees.leaves[trees.node_starts[tree] :], trees.entry_starts[tree]
    for position in range(len(reached)):
        note_leaf(leaves, first, reached[position].node, reached[position])


@inlined
def _column(split: np.void, source: _Source) -> int:
    """Return a split's column; a leaf, read as a split, gets a valid one too."""
    return min(index(split_column(split)), index(len(source.feature_of) - 1))


@inlined
def _turns_right(
    split: np.void, source: _Source, slot: int, column: int, has_missing: bool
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
    donors: np.ndarray,
    start: int,
    size: int,
) -> None:
    """Point `source.bases` at a block's rows and donors, staging them if need be."""
    bases, width = source.bases, index(len(source.feature_of))
    for slot in range(size):
        bases[slot] = rows[index(start + slot)] * width
    bases[size] = rows[(start + size) % len(rows)] * width
    for column in source.columns[:n_columns]:
        level_start, feature = trees.level_starts[column], source.feature_of[column]
        ranks, n_slots = trees.level_ranks[tree][max(level_start, 0) :], size + 1
        if feature < len(donors):
            n_slots = 2 * size
            for slot in range(size):
                bases[size + slot] = rows[donors[feature, start + slot]] * width
        for slot in range(n_slots):
            value = source.table[bases[slot] + column]
            cell = index(slot) * width + column
            if level_start < 0:
                source.staged[cell] = value
            else:
                source.staged[cell] = ranks[np.uint32(value)]
    if len(source.staged):
        for slot in range(size + 1):
            bases[slot] = index(slot) * width
    for slot in range(
        size - 1, -1, -1
    ):  # Downwards, since `bases[size]` may be the first.
        bases[BLOCK + slot] = (
            index(size + slot) * width if len(donors) else bases[slot + 1]
        )


@inlined
def _spread_cells(
    cells: _Cells, source: _Source, start: int, size: int, fill: bool
) -> None:
    """Stage the stored cells of a block and its last donor, or else zero them again."""
    for slot in range(size + 1):
        position = (start + slot) % (len(cells.starts) - 1)
        staged = source.staged[slot * len(source.feature_of) :]
        for cell in range(cells.starts[position], cells.starts[position + 1]):
            staged[cells.columns[index(cell)]] = (
                cells.values[index(cell)] if fill else 0
            )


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
            column, child = _column(split, source), left_child(split)
            right = _turns_right(split, source, slot, column, has_missing)
            other = _turns_right(
                split, source, slot + index(BLOCK), column, has_missing
            )
            # Each list is always written to, and grows only if the entry belongs.
            turn, kept = index(n_turns), index(n_kept)
            scratch.nodes[turn], scratch.slots[turn] = child + other, slot
            scratch.features[turn] = column
            n_turns += (right != other) & is_split(split)
            ends[slot].node, nodes[kept], slots[kept] = node, child + right, slot
            n_kept += is_split(split)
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
    changes: Changes,
    n_changes: int,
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
            kept, done = index(n_kept), index(n_changes + at - n_kept)
            nodes[kept], slots[kept], features[kept] = node, slot, feature
            changes.after.rows[done], changes.features[done] = start + slot, feature
            changes.after.leaves[done].node = node
            n_kept += is_split(splits[index(node)])
        n_moving, n_changes = n_kept, n_changes + n_moving - n_kept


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
        slot = scratch.slots[at] + index(donated) * index(BLOCK)
        child = left_child(split) + _turns_right(
            split, source, slot, column, has_missing
        )
        scratch.nodes[at] = max(scratch.nodes[at], child)
