"""Trees that are grown on part of a bag's majority, with leaves counted on all of it.

Everything here reads only the labels in a tree's own bag.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import entr

from .._bags import Bags
from .._core.members import TreeMembers, vote
from .._data import TrainingSet
from .._engine.routes.covers import with_covers
from .._engine.trees.criteria import ENTROPY
from .._engine.trees.nodes import (
    LEAF,
    TreeArrays,
    Trees,
    is_split,
    join_trees,
    leaf_entries,
    starts_of,
)
from .._engine.trees.votes import Votes, add_entries
from .._utils.jit import index, kernel, read_only
from .._utils.random import draw_below, substream
from .._utils.storage import stored
from ._learner import TreeLearner

# Each tree is one of three kinds: its majority rows per minority row, and whether it
# cuts at random thresholds. Few rows suit a noisy table and many a clean one; the
# mixture ranks better than any one kind.
RATIOS, _CUTS_AT_RANDOM = np.array([1, 6, 25]), np.array([False, True, False])
# For speed, a tree is grown on at most so many majority rows and counts so many more;
# but always on up to 6 per minority row, and counts up to 25.
_MOST_GROWN, _MOST_COUNTED = 2**14, 2**16
# Most rows end in a few leaves. With this many sums each, none waits for the last.
_LANES = 4


def _class_weights(class_totals: np.ndarray) -> np.ndarray:
    """Return what each class's rows count for in a leaf: halfway to equal classes."""
    largest = class_totals.max(axis=-1, keepdims=True)
    return np.sqrt(largest / np.where(class_totals > 0, class_totals, largest))


def even_vote(class_totals: np.ndarray) -> float:
    """Return the second class's share in a leaf that mirrors the whole table."""
    weighted = class_totals * _class_weights(class_totals)
    return float(weighted[1] / weighted.sum())


@dataclass(frozen=True, eq=False)
class CountingLearner:
    """A `Learner` for two classes, and bags that hold no row twice."""

    grower: TreeLearner
    compiled = True

    def count_cells(self, n_rows: int, share: float) -> int:
        return n_rows // 4  # Large batches, as each reads the table twice.

    def fit(self, data: TrainingSet, bags: Bags) -> TreeMembers:
        # Sorted, each way to cut takes one slice of the bags, and one kernel call.
        at_random = _CUTS_AT_RANDOM[_kinds(bags.seeds)]
        order, n_best = at_random.argsort(kind="stable"), int((~at_random).sum())
        grown, rest, majorities = thin_majority(bags, data.y, order)
        bags = Bags(grown, rest, bags.seeds[order])
        splitter = self.grower.splitter._replace(at_random=True)
        parts = [
            grower.fit(data, Bags(*(part[span] for part in bags)))
            for grower, span in [
                (self.grower, slice(n_best)),
                (replace(self.grower, splitter=splitter), slice(n_best, None)),
            ]
            if len(order[span])
        ]
        members = parts[0].join(parts)
        routed = vote(members, data.table, bags)
        trees = count_leaves(members.trees, routed, majorities, data.row_weights)
        in_turn = [trees.select(m, m + 1) for m in order.argsort()]
        return CountedMembers(with_covers(join_trees(in_turn), data), members.blank)


@stored("counted tree members")
@dataclass(frozen=True, eq=False)
class CountedMembers(TreeMembers):
    """Trees whose leaves also hold the rows of the bag that they were not grown on."""

    def in_bag_votes(self, data: TrainingSet, bags: Bags) -> Iterator[Votes]:
        grown, rest, _ = thin_majority(bags, data.y)
        for member in range(len(self)):
            single, span = self.select(member, member + 1), slice(member, member + 1)
            bag = Bags(grown[span], rest[span], bags.seeds[span])
            (own,) = TreeMembers.in_bag_votes(single, data, bag)
            counted = vote(single, data.table, bag)
            rows = np.append(own.rows, counted.rows)
            order, leaves = rows.argsort(), np.append(own.leaves, counted.leaves)
            yield own._replace(
                rows=rows[order], starts=starts_of([len(rows)]), leaves=leaves[order]
            )


def _kinds(seeds: np.ndarray) -> np.ndarray:
    return seeds % np.uint64(len(RATIOS))


def thin_majority(
    bags: Bags, y: np.ndarray, order: np.ndarray | None = None
) -> tuple[np.ndarray, ...]:
    """Return for each bag the counts to grow on, the rows to count and their class."""
    order = np.arange(len(bags.seeds)) if order is None else order
    grown, seeds = bags.counts.take(order, axis=0), bags.seeds[order]
    rest, ratios = np.zeros(grown.shape, dtype=bool), RATIOS[_kinds(seeds)]
    states, rows = substream(seeds, purpose=4), np.empty(len(y) + 1, np.uint32)
    labels, majorities = read_only(y.astype(np.int8)), np.empty(len(ratios), np.int64)
    _thin(labels, ratios, states, rows, grown, rest, majorities)
    return grown, rest, majorities


@kernel
def _thin(
    labels: np.ndarray,
    ratios: np.ndarray,
    states: np.ndarray,
    rows: np.ndarray,
    grown: np.ndarray,
    rest: np.ndarray,
    majorities: np.ndarray,
) -> None:
    for member in range(len(states)):
        counts, others, state = grown[member], rest[member], states[member:]
        n_rows = n_second = 0
        for row in range(len(labels)):
            n_rows += counts[row]
            n_second += counts[row] * labels[row]
        majority, n_minority = 2 * n_second > n_rows, min(n_second, n_rows - n_second)
        majorities[member] = majority
        n_left = 0
        for row in range(len(labels)):
            rows[index(n_left)] = row
            n_left += counts[row] & (labels[row] == majority)
        for row in range(len(labels)):
            counts[row] *= labels[row] != majority
        most = min(n_left, max(_MOST_GROWN, RATIOS[1] * n_minority))
        for _ in range(min(ratios[member] * max(n_minority, 1), most)):
            position = index(draw_below(state, n_left))
            counts[rows[position]] = 1
            n_left -= 1
            rows[position] = rows[index(n_left)]
        step = 1 + n_left // max(_MOST_COUNTED, RATIOS[2] * n_minority)
        for left in range(draw_below(state, step), n_left, step):
            others[rows[index(left)]] = True


def count_leaves(
    trees: Trees, routed: Votes, majorities: np.ndarray, row_weights: np.ndarray
) -> Trees:
    """Return the trees with the `routed` rows added to those in their leaves."""
    firsts, n_nodes = trees.node_starts[:-1], np.diff(trees.node_starts)
    totals, added = (
        np.zeros((len(trees.nodes), 2)),
        np.zeros((len(trees.nodes), _LANES)),
    )
    _tally(trees.arrays, routed, read_only(row_weights), totals, added)
    totals[np.arange(len(totals)), np.repeat(majorities, n_nodes)] += added.sum(axis=1)
    totals *= np.repeat(
        _class_weights(np.add.reduceat(totals, firsts)), n_nodes, axis=0
    )

    # Every leaf gets an entry for each class.
    is_leaf = ~is_split(trees.nodes)
    totals, n_leaves = totals[is_leaf], np.add.reduceat(is_leaf, firsts, dtype=int)
    entry_starts, weights = starts_of(2 * n_leaves), totals.sum(axis=1)
    shares = totals / weights[:, None]
    leaves = np.empty(len(shares), dtype=LEAF)
    leaves["weight"], leaves["size"] = weights, 2
    leaves["inverted_first"] = ~(
        2 * np.arange(len(leaves)) - np.repeat(entry_starts[:-1], n_leaves)
    )
    by_entropy = trees.criterion == ENTROPY
    impurities = entr(shares) / np.log(2) if by_entropy else shares * (1 - shares)
    leaves["impurity"] = impurities.sum(axis=1)
    nodes = trees.nodes.copy()
    nodes.view(LEAF)[is_leaf] = leaves
    return replace(
        trees,
        nodes=nodes,
        entry_outputs=np.tile(np.arange(2, dtype=np.uint16), len(leaves)),
        entry_values=shares.ravel(),
        entry_starts=entry_starts,
    )


@kernel
def _tally(
    trees: TreeArrays,
    routed: Votes,
    weights: np.ndarray,
    totals: np.ndarray,
    added: np.ndarray,
) -> None:
    """Find each leaf's own `totals` by class, and the weight `added` by routing."""
    for tree in range(len(trees.node_starts) - 1):
        start = trees.node_starts[tree]
        for node in range(start, trees.node_starts[tree + 1]):
            if not is_split(trees.splits[node]):
                first, size = leaf_entries(trees.leaves[node])
                add_entries(trees, trees.entry_starts[tree] + first, size, totals[node])
                weight = max(np.float64(trees.leaves[node]["weight"]), 1e-300)
                totals[node, 0] *= weight
                totals[node, 1] *= weight
        own, span = added[start:], slice(routed.starts[tree], routed.starts[tree + 1])
        rows, leaves = routed.rows[span], routed.leaves[span]
        for position in range(len(rows)):
            row = rows[position]
            own[leaves[position].node, row % _LANES] += weights[row]
