"""Members' out-of-bag votes, before and after each feature is shuffled."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from .._bags import Bags
from .._data import Table, TrainingSet
from .._jit import index, kernel
from .._members import Members, Routes, Votes
from .._members.estimators import EstimatorMembers
from .._members.sklearn_trees import is_plain_tree
from .._members.votes import dense_votes, list_rows
from .._random import draw_below, member_seeds, substream
from .._tree.permuting import route_with_donors
from ._containers import as_columns, with_donated


class Shuffle(NamedTuple):
    """One repeat. `feature_of` numbers each column's feature; -1 leaves it alone."""

    feature_of: np.ndarray
    seed: int
    repeat: int


class Changes(NamedTuple):
    """The votes of members from `first_member` on, and those that a shuffle may change.

    A member's rows are in shuffled order. `after.rows` are positions among its votes
    in `before`, and `features` says what was shuffled for each. All changes of one
    member and feature come together.
    """

    first_member: int
    before: Votes
    after: Votes
    features: np.ndarray

    def each_member(self) -> Iterator["Changes"]:
        starts = self.after.starts
        for at in range(self.before.n_members):
            before, after = (
                self.before.select(at, at + 1),
                self.after.select(at, at + 1),
            )
            features = self.features[starts[at] : starts[at + 1]]
            yield Changes(self.first_member + at, before, after, features)


def shuffled_rows(
    bags: Bags, data: TrainingSet, shuffle: Shuffle
) -> tuple[np.ndarray, np.ndarray]:
    """List each member's out-of-bag rows so that a row's donor is the next, in a ring.

    A donor is out of bag too, or its value would be one that the member has learnt,
    and it is of any class, or its value would still tell the row's.
    """
    judged = bags.out_of_bag
    if data.weights is not None:
        judged = judged & (data.weights > 0)
    rows, starts = list_rows(judged)
    purpose = member_seeds(shuffle.seed, shuffle.repeat, shuffle.repeat + 1)[0]
    _shuffle_each(rows, starts, substream(bags.seeds, purpose))
    return rows, starts


@kernel
def _shuffle_each(rows: np.ndarray, starts: np.ndarray, states: np.ndarray) -> None:
    for member in range(len(states)):
        own, state = rows[starts[member] : starts[member + 1]], states[member:]
        for last in range(len(own)):
            other = index(draw_below(state, last + 1))
            own[last], own[other] = own[other], own[last]


def row_major_routes(members: Members, table: Table) -> Routes | None:
    """Return the compiled form, over a matrix in which rows are cheap in any order."""
    routes = members.routes(table)
    if routes is None:
        return None
    values = routes.values
    key = ("row-major", type(members).__name__)
    return routes._replace(
        values=table.derive(key, lambda: np.ascontiguousarray(values))
    )


def find_changes(
    members: Members, bags: Bags, data: TrainingSet, shuffle: Shuffle
) -> Iterator[Changes]:
    """Yield the changes of all trees at once, or by member and feature."""
    rows, starts = shuffled_rows(bags, data, shuffle)
    if routes := row_major_routes(members, data.table):
        arrivals, detours = route_with_donors(routes, rows, starts, shuffle.feature_of)
        trees = routes.trees.arrays
        entries = trees.entry_outputs, trees.entry_values, members.n_outputs
        before = Votes(rows, starts, arrivals, *entries)
        after = Votes(detours.positions, detours.starts, detours.arrivals, *entries)
        yield Changes(0, before, after, detours.features)
        return
    for member in np.flatnonzero(np.diff(starts)).tolist():
        own = rows[starts[member] : starts[member + 1]].astype(np.intp)
        yield from _ask_member(members, member, data.table, own, shuffle.feature_of)


def _ask_member(
    members: Members,
    member: int,
    table: Table,
    rows: np.ndarray,
    feature_of: np.ndarray,
) -> Iterator[Changes]:
    X = as_columns(table.take(rows))
    outputs = members.predict(member, X, rows)
    judged = ~np.isnan(outputs[:, 0])
    unchanged = DenseMember(member, rows[judged], outputs[judged])
    # Even a member that reads no column is counted.
    yield unchanged.changes(0, outputs[judged])
    features = np.unique(feature_of[_columns_read(members, member, len(feature_of))])
    for feature in features[features >= 0]:
        mixed = with_donated(X, np.flatnonzero(feature_of == feature))
        yield unchanged.changes(feature, members.predict(member, mixed, rows)[judged])


def _columns_read(members: Members, member: int, n_columns: int) -> np.ndarray:
    """Return the columns on which a member's predictions may depend."""
    if not isinstance(members, EstimatorMembers):
        return np.arange(n_columns)
    columns = members.columns[member] if members.columns else np.arange(n_columns)
    if is_plain_tree(tree := members.fitted[member]):
        return columns[tree.tree_.feature[tree.tree_.feature >= 0]]
    return columns


class DenseMember:
    """One member's predictions for some rows, with a column per output."""

    def __init__(self, member: int, rows: np.ndarray, outputs: np.ndarray) -> None:
        self.member, self.outputs = member, outputs
        self.before = _single_votes(rows, outputs)

    def changes(self, feature: int, outputs: np.ndarray) -> Changes:
        """Compare these with its predictions after a feature was shuffled."""
        differs = (outputs != self.outputs).any(axis=1) & ~np.isnan(outputs[:, 0])
        after = _single_votes(np.flatnonzero(differs), outputs[differs])
        features = np.full(len(after.rows), feature, dtype=np.uint32)
        return Changes(self.member, self.before, after, features)


def _single_votes(rows: np.ndarray, outputs: np.ndarray) -> Votes:
    """Return predictions as the votes of one member."""
    starts = np.array([0, len(rows)], dtype=np.int64)
    return dense_votes(rows.astype(np.uint32), starts, outputs.astype(np.float64))
