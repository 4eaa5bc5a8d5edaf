"""Members' predictions for the rows outside their bags."""

from typing import Any, NamedTuple

import numpy as np

from ..._utils.jit import index, inlined, kernel, read_only, record
from .nodes import Trees, leaf_entries

# The leaf that a row ends in, and its entries in the arrays of all the trees.
REACHED_LEAF = record(node="u4", first="u4", n_entries="u4")


class Votes(NamedTuple):
    """Member m cast votes `starts[m]` to `starts[m + 1]`, for those `rows`, ascending.

    Vote v predicts `leaves[v]["n_entries"]` entries from `leaves[v]["first"]` on, and 0
    for other outputs. A tree's votes share its leaves' entries, so a vote costs the
    same for 2 classes or 200. Kernels read one with `add_entries`.
    """

    rows: np.ndarray
    starts: np.ndarray
    leaves: np.ndarray
    entry_outputs: np.ndarray
    entry_values: np.ndarray
    n_outputs: int

    @property
    def n_members(self) -> int:
        return len(self.starts) - 1

    def select(self, start: int, stop: int) -> Votes:
        """Return these members' votes, without a copy."""
        starts = self.starts[start : stop + 1]
        span = slice(starts[0], starts[-1])
        rows, leaves = self.rows[span], self.leaves[span]
        return self._replace(rows=rows, starts=starts - starts[0], leaves=leaves)

    def dense(self) -> np.ndarray:
        """Return the votes as a matrix with one column per output."""
        positions = np.arange(len(self.rows), dtype=np.uint32)
        values = np.zeros((len(positions), self.n_outputs))
        add_votes(
            self._replace(rows=positions), values, np.zeros(len(positions), np.int64)
        )
        return values


@inlined
def note_leaf(
    leaves: np.ndarray, entry_start: int, node: int, reached: np.record
) -> None:
    """Note a leaf of the tree whose entries begin at `entry_start`."""
    first, n_entries = leaf_entries(leaves[index(node)])
    reached.node, reached.first, reached.n_entries = (
        node,
        entry_start + first,
        n_entries,
    )


@inlined
def add_entries(source: Any, first: int, size: int, total: np.ndarray) -> None:
    """Add a prediction, held as entries of trees or of votes, to `total`."""
    entry = index(first)
    while size:  # Not a range, which would be unrolled: most leaves have one entry.
        total[source.entry_outputs[entry]] += source.entry_values[entry]
        entry += index(1)
        size -= 1


@kernel
def add_votes(votes: Votes, sums: np.ndarray, counts: np.ndarray) -> None:
    """Add each vote to its row's sums, and count it."""
    for position in range(len(votes.rows)):
        row, leaf = votes.rows[position], votes.leaves[position]
        counts[row] += 1
        add_entries(votes, leaf.first, leaf.n_entries, sums[row])


@inlined
def read_number(votes: Votes, vote: int) -> float:
    """Return a regression vote's prediction."""
    leaf = votes.leaves[index(vote)]
    return votes.entry_values[leaf.first] if leaf.n_entries else 0.0


@inlined
def read_shares(votes: Votes, vote: int, label: int) -> tuple[float, float, int]:
    """Return a vote's share for a class, its sum of squared shares, and its winner."""
    leaf = votes.leaves[index(vote)]
    own, squares, best, winner = 0.0, 0.0, 0.0, 0
    entry, size = index(leaf.first), np.int64(leaf.n_entries)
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


def tree_votes(
    trees: Trees, rows: np.ndarray, starts: np.ndarray, leaves: np.ndarray
) -> Votes:
    entries = trees.arrays.entry_outputs, trees.arrays.entry_values
    return Votes(rows, starts, leaves, *entries, trees.n_outputs)


def dense_votes(rows: np.ndarray, starts: np.ndarray, values: np.ndarray) -> Votes:
    """Return votes that have an entry for every output."""
    n_votes, n_outputs = values.shape
    leaves = np.zeros(n_votes, dtype=REACHED_LEAF)
    leaves["first"], leaves["n_entries"] = np.arange(n_votes) * n_outputs, n_outputs
    outputs = np.tile(np.arange(n_outputs, dtype=np.uint16), n_votes)
    entries = read_only(outputs), read_only(values.ravel())
    return Votes(rows, starts, leaves, *entries, n_outputs)
