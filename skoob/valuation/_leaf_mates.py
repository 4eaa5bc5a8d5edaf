"""Votes that also hear the other out-of-bag rows in a row's leaf.

A fully grown tree gives each wrong label a leaf of its own, and repeats it. The
out-of-bag rows that arrive there did not shape the splits, so they are fairer
witnesses. A vote counts those outside the row's own group, by class, and the leaf's own
prediction as a part of one more. It is divided by the square root of their number:
crowded leaves count for more, but not in proportion.
"""

import math

import numpy as np

from .._data import TrainingSet
from .._engine.trees.votes import Votes
from .._utils.jit import index, inlined, kernel, read_only

# The weight of a leaf's own prediction, where a mate's is 1.
_LEAF_WEIGHT = 0.4


def add_leaf_mate_votes(votes: Votes, data: TrainingSet, sums: np.ndarray) -> None:
    """Add the votes to `sums`. A member that is not a tree casts its ordinary one."""
    if not len(votes.rows):
        return
    units = votes.rows
    if data.groups is not None:
        votes, units = _sort_by_group(votes, data.groups)
    n_nodes = int(votes.leaves["node"].max()) + 1
    mates = np.zeros((n_nodes, votes.n_outputs + 1))  # The last column is the total.
    labels = read_only(np.ascontiguousarray(data.y, dtype=np.int64))
    _add_votes(votes, units, labels, read_only(data.row_weights), mates, sums)


def _sort_by_group(votes: Votes, groups: np.ndarray) -> tuple[Votes, np.ndarray]:
    """Put each member's votes for one group side by side, and list their groups."""
    units = groups[votes.rows]
    members = np.repeat(np.arange(votes.n_members), np.diff(votes.starts))
    order = np.argsort(members * len(groups) + units, kind="stable")
    votes = votes._replace(rows=votes.rows[order], leaves=votes.leaves.take(order))
    return votes, units[order].astype(np.uint32)


@inlined
def _tally(
    votes: Votes,
    start: int,
    stop: int,
    labels: np.ndarray,
    weights: np.ndarray,
    sign: float,
    mates: np.ndarray,
) -> None:
    """Put these votes' rows into their leaves, or take them out."""
    for position in range(start, stop):
        row, leaf = votes.rows[index(position)], votes.leaves[index(position)].node
        # Node 0 is a root, or stands in for the leaf of a member that has none.
        weight = sign * weights[row] * (leaf != 0)
        mates[leaf, index(labels[row])] += weight
        mates[leaf, index(votes.n_outputs)] += weight


@inlined
def _cast(
    votes: Votes,
    position: int,
    label: int,
    own_weight: float,
    mates: np.ndarray,
    sums: np.ndarray,
) -> None:
    """Add one vote. The leaf's tally still holds `own_weight` in the row's class."""
    row, leaf = votes.rows[index(position)], votes.leaves[index(position)]
    tally, total = mates[leaf.node], sums[row]
    own_weight *= leaf.node != 0
    scale = 1 / math.sqrt(1 + tally[index(votes.n_outputs)] - own_weight)
    entry, stop = index(leaf.first), index(leaf.first) + index(leaf.n_entries)
    while entry < stop:
        share = votes.entry_values[entry]
        total[votes.entry_outputs[entry]] += scale * _LEAF_WEIGHT * share
        entry += index(1)
    output = index(0)
    while output < index(votes.n_outputs):
        total[output] += scale * (tally[output] - own_weight * (output == index(label)))
        output += index(1)


@kernel
def _add_votes(
    votes: Votes,
    units: np.ndarray,
    labels: np.ndarray,
    weights: np.ndarray,
    mates: np.ndarray,
    sums: np.ndarray,
) -> None:
    for member in range(len(votes.starts) - 1):
        start, end = votes.starts[member], votes.starts[member + 1]
        _tally(votes, start, end, labels, weights, 1.0, mates)
        while start < end:
            stop = start + 1
            while stop < end and units[index(stop)] == units[index(start)]:
                stop += 1
            if stop == start + 1:  # Quicker than taking it out and putting it back.
                row = votes.rows[index(start)]
                _cast(votes, start, labels[row], weights[row], mates, sums)
            else:
                _tally(votes, start, stop, labels, weights, -1.0, mates)
                for position in range(start, stop):
                    _cast(votes, position, labels[0], 0.0, mates, sums)
                _tally(votes, start, stop, labels, weights, 1.0, mates)
            start = stop
        for leaf in range(len(mates)):
            for label in range(mates.shape[1]):
                mates[leaf, label] = 0.0
