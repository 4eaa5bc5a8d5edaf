"""Members' predictions for the rows outside their bags."""

from typing import NamedTuple

import numpy as np

from .._bags import Bags
from .._data import Table
from .._jit import index, inlined, kernel, read_only
from .._tree.routing import ARRIVAL, add_entries, route_each
from .interface import Members


class Votes(NamedTuple):
    """Member m cast votes `starts[m]` to `starts[m + 1]`, for those `rows`, ascending.

    Vote v predicts `arrivals[v]["size"]` entries from `arrivals[v]["first"]` on, and 0
    for other outputs. A tree's votes share its leaves' entries, so a vote costs the
    same for 2 classes or 200. Kernels read one with `add_entries`.
    """

    rows: np.ndarray
    starts: np.ndarray
    arrivals: np.ndarray
    entry_outputs: np.ndarray
    entry_values: np.ndarray
    n_outputs: int

    @property
    def n_members(self) -> int:
        return len(self.starts) - 1

    def select(self, start: int, stop: int) -> "Votes":
        """Return these members' votes, without a copy."""
        starts = self.starts[start : stop + 1]
        span = slice(starts[0], starts[-1])
        rows, arrivals = self.rows[span], self.arrivals[span]
        return self._replace(rows=rows, starts=starts - starts[0], arrivals=arrivals)

    def dense(self) -> np.ndarray:
        """Return the votes as a matrix with one column per output."""
        positions = np.arange(len(self.rows), dtype=np.uint32)
        values = np.zeros((len(positions), self.n_outputs))
        add_votes(
            self._replace(rows=positions), values, np.zeros(len(positions), np.int64)
        )
        return values


@kernel
def add_votes(votes: Votes, sums: np.ndarray, counts: np.ndarray) -> None:
    """Add each vote to its row's sums, and count it."""
    for position in range(len(votes.rows)):
        row, arrival = votes.rows[position], votes.arrivals[position]
        counts[row] += 1
        add_entries(votes, arrival.first, arrival.size, sums[row])


@inlined
def read_number(votes: Votes, vote: int) -> float:
    """Return a regression vote's prediction."""
    arrival = votes.arrivals[index(vote)]
    return votes.entry_values[arrival.first] if arrival.size else 0.0


@inlined
def read_shares(votes: Votes, vote: int, label: int) -> tuple[float, float, int]:
    """Return a vote's share for a class, its sum of squared shares, and its winner."""
    arrival = votes.arrivals[index(vote)]
    own, squares, best, winner = 0.0, 0.0, 0.0, 0
    entry, size = index(arrival.first), np.int64(arrival.size)
    while size:
        output, share = int(votes.entry_outputs[entry]), votes.entry_values[entry]
        own += share * (output == label)
        squares += share * share
        # As in `argmax`, the first class wins a tie.
        wins = (share > best) | ((share == best) & (output < winner))
        winner, best = winner + wins * (output - winner), max(best, share)
        entry += index(1)
        size -= 1
    return own, squares, winner


def list_rows(masks: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return `Votes.rows` and `Votes.starts` for one boolean mask per member."""
    rows = np.empty(np.count_nonzero(masks) + 1, dtype=np.uint32)
    starts = np.zeros(len(masks) + 1, dtype=np.int64)
    _list_rows(masks, rows, starts)
    return rows[:-1], starts


@kernel
def _list_rows(masks: np.ndarray, rows: np.ndarray, starts: np.ndarray) -> None:
    n_listed = 0
    for member in range(len(masks)):
        for row in range(masks.shape[1]):
            rows[index(n_listed)] = row
            n_listed += masks[member, row]
        starts[member + 1] = n_listed


def vote(members: Members, table: Table, bags: Bags) -> Votes:
    """Have each member predict the rows outside its bag that it can judge."""
    rows, starts = list_rows(bags.out_of_bag)
    if routes := members.routes(table):
        arrivals, trees = route_each(routes, rows, starts), routes.trees.arrays
        entries = trees.entry_outputs, trees.entry_values
        return Votes(rows, starts, arrivals, *entries, members.n_outputs)
    values = np.empty((len(rows), members.n_outputs))
    for member in np.flatnonzero(np.diff(starts)).tolist():
        span = slice(starts[member], starts[member + 1])
        own_rows = rows[span].astype(np.intp)
        values[span] = members.predict(member, table.take(own_rows), own_rows)
    judged = np.flatnonzero(~np.isnan(values[:, 0]))
    return dense_votes(rows[judged], np.searchsorted(judged, starts), values[judged])


def dense_votes(rows: np.ndarray, starts: np.ndarray, values: np.ndarray) -> Votes:
    """Return votes that have an entry for every output."""
    n_votes, n_outputs = values.shape
    arrivals = np.zeros(n_votes, dtype=ARRIVAL)
    arrivals["first"], arrivals["size"] = np.arange(n_votes) * n_outputs, n_outputs
    outputs = np.tile(np.arange(n_outputs, dtype=np.uint16), n_votes)
    entries = read_only(outputs), read_only(values.ravel())
    return Votes(rows, starts, arrivals, *entries, n_outputs)
