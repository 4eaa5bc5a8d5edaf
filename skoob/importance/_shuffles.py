"""Members' out-of-bag votes, before and after each feature is shuffled."""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from .._bags import Bags
from .._data import Table, TrainingSet
from .._data.table import densify
from .._engine.routes.permuting import NEXT_ROWS, Changes, route_with_donors
from .._engine.routes.tiles import Routes
from .._engine.trees.votes import Votes, dense_votes, list_rows
from .._utils.jit import index, kernel
from .._utils.random import draw_below, member_seeds, substream
from ._containers import as_columns, with_donated
from ._matching import Matches


class Shuffle(NamedTuple):
    """One repeat. `feature_of` numbers each column's feature; -1 leaves it alone.

    With `matches` the shuffle is conditional.
    """

    feature_of: np.ndarray
    seed: int
    repeat: int
    matches: Matches | None = None

    def select(self, features: np.ndarray | slice) -> Shuffle:
        """Shuffle only these features, and number them from 0."""
        numbers = np.full(self.feature_of.max() + 2, -1)  # The last is for -1.
        numbers[:-1][features] = np.arange(len(numbers[:-1][features]))
        part = self._replace(feature_of=numbers[self.feature_of])
        if self.matches is None:
            return part
        lines, line_of = self.matches
        return part._replace(matches=Matches(lines, line_of[features]))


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


def matched_donors(rows: np.ndarray, data: TrainingSet, matches: Matches) -> np.ndarray:
    """Return, by feature, the position of each row's donor among one member's `rows`.

    It is the nearest in the feature's line that is of another group, since a group's
    rows would pass each other their own values. A row that is in no line keeps its own.
    """
    positions = np.full(data.n_rows + 1, -1, dtype=np.int32)
    positions[rows] = np.arange(len(rows))
    groups = (rows if data.groups is None else data.groups[rows]).astype(np.int64)
    donors = np.tile(np.arange(len(rows), dtype=np.uint32), (len(matches.line_of), 1))
    donors[matches.line_of < 0] = np.roll(np.arange(len(rows)), -1)
    # The rows are in random order, so this tosses a coin for the direction.
    step = 1 if rows[0] < rows[-1] else -1
    _find_donors(matches, positions, groups, step, np.empty(len(rows) + 1, int), donors)
    return donors


@kernel
def _find_donors(
    matches: Matches,
    positions: np.ndarray,
    groups: np.ndarray,
    step: int,
    line: np.ndarray,
    donors: np.ndarray,
) -> None:
    for feature in range(len(donors)):
        if matches.line_of[feature] < 0:
            continue
        size = 0
        for row in matches.lines[matches.line_of[feature]][::step]:
            line[index(size)] = positions[row]
            size += positions[row] >= 0
        if not size:
            continue
        # A donor comes before its row, except for the first group, which has none such.
        second = 0
        while second < size - 1 and groups[line[second]] == groups[line[0]]:
            second += 1
        donor, last = line[second], line[0]
        for position in line[:size]:
            if groups[position] != groups[last]:
                donor = last
            donors[feature, position], last = donor, position


def row_major_routes(members: Any, table: Table, shuffle: Shuffle) -> Routes | None:
    """Return the compiled form, over a matrix in which rows are cheap in any order."""
    routes = members.routes(table)
    if routes is None or (sparse.issparse(routes.values) and not shuffle.matches):
        return routes
    key = ("row-major", type(members).__name__)
    values = table.derive(key, lambda: np.ascontiguousarray(densify(routes.values)))
    return routes._replace(values=values)


def find_changes(
    members: Any, bags: Bags, data: TrainingSet, shuffle: Shuffle
) -> Iterator[Changes]:
    """Yield the changes of all trees at once, by tree, or by member and feature."""
    rows, starts = shuffled_rows(bags, data, shuffle)
    feature_of, matches = shuffle.feature_of, shuffle.matches
    routes = row_major_routes(members, data.table, shuffle)
    if routes and not matches and not sparse.issparse(routes.values):
        yield route_with_donors(routes, rows, starts, feature_of)
        return
    for member in np.flatnonzero(np.diff(starts)).tolist():
        own = rows[starts[member] : starts[member + 1]]
        donors = matched_donors(own, data, matches) if matches else NEXT_ROWS
        if routes:
            tree = routes._replace(trees=routes.trees.select(member, member + 1))
            span = np.array([0, len(own)], dtype=starts.dtype)
            changes = route_with_donors(tree, own, span, feature_of, donors)
            yield changes._replace(first_member=member)
        else:
            own = own.astype(np.intp)
            yield from _ask_member(members, member, data.table, own, feature_of, donors)


def _ask_member(
    members: Any,
    member: int,
    table: Table,
    rows: np.ndarray,
    feature_of: np.ndarray,
    donors: np.ndarray,
) -> Iterator[Changes]:
    X = as_columns(members.inputs(table).take(rows))
    outputs = members.predict(member, X, rows)
    judged = ~np.isnan(outputs[:, 0])
    compare = comparer(member, rows[judged], outputs[judged])
    yield compare(0, outputs[judged])  # Even a member that reads no column is counted.
    columns = members.columns[member] if members.columns else np.arange(len(feature_of))
    if sparse.issparse(X):  # A column of zeros is the same in any order.
        columns = np.intersect1d(columns, X.nonzero()[1])
    features, ring = np.unique(feature_of[columns]), np.roll(np.arange(len(rows)), -1)
    for feature in features[features >= 0]:
        own = donors[feature] if len(donors) else ring
        mixed = with_donated(X, np.flatnonzero(feature_of == feature), own)
        yield compare(feature, members.predict(member, mixed, rows)[judged])


def comparer(
    member: int, rows: np.ndarray, outputs: np.ndarray
) -> Callable[[int, np.ndarray], Changes]:
    """Return what lists the changes in these predictions once a feature is shuffled."""
    before = _single_votes(rows, outputs)

    def compare(feature: int, shuffled: np.ndarray) -> Changes:
        differs = (shuffled != outputs).any(axis=1) & ~np.isnan(shuffled[:, 0])
        after = _single_votes(np.flatnonzero(differs), shuffled[differs])
        return Changes(
            before, after, np.full(len(after.rows), feature, np.uint32), member
        )

    return compare


def _single_votes(rows: np.ndarray, outputs: np.ndarray) -> Votes:
    """Return predictions as the votes of one member."""
    starts = np.array([0, len(rows)], dtype=np.int64)
    return dense_votes(rows.astype(np.uint32), starts, outputs.astype(np.float64))
