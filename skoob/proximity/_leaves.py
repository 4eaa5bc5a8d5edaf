"""Proximities as a product of two sparse matrices: rows by nodes, and nodes by rows.

The first says which leaves a row reaches, and the second how much of each leaf's
prediction is due to each training row. Nodes are numbered through all the trees.
"""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from .._bags import Bags
from .._core.ensemble import Ensemble
from .._core.members import Members, TreeMembers
from .._core.pool import Pool
from .._data import Table, TrainingSet
from .._engine.routes.routing import find_leaves
from .._engine.routes.tiles import Routes
from .._engine.trees.nodes import starts_of
from .._engine.trees.votes import Votes
from .._utils.types import Sparse


@dataclass(eq=False)
class LeafPool(Pool):
    """Also keeps each member's out-of-bag rows, and the leaves that they reach."""

    rows: list[np.ndarray]
    leaves: list[np.ndarray]

    def add(self, votes: Votes, data: TrainingSet) -> None:
        super().add(votes, data)
        self.rows += np.split(votes.rows, votes.starts[1:-1])
        self.leaves += np.split(votes.leaves["node"].copy(), votes.starts[1:-1])

    def reached(self, node_starts: np.ndarray) -> Sparse:
        """Return the first matrix, for the training rows out of bag."""
        kind = index_type(node_starts[-1])
        rows = np.concatenate(self.rows, dtype=kind)
        nodes = np.concatenate(self.leaves, dtype=kind)
        nodes += node_starts[:-1].astype(kind).repeat(list(map(len, self.rows)))
        shape = len(self.counts), node_starts[-1]
        return sparse.csr_array((1 / self.counts[rows], (rows, nodes)), shape)


def tree_routes(members: Members, table: Table) -> Routes:
    if routes := members.routes(table):
        return routes
    raise ValueError(
        "Proximities need members that are single trees, and cannot follow the splits "
        "of scikit-learn's categorical_features. Pass ForestClassifier or "
        "ForestRegressor, which split categories too."
    )


def number_nodes(ensemble: Ensemble, table: Table) -> np.ndarray:
    """Return where each tree's nodes start."""
    trees = (tree_routes(part, table).trees for part in ensemble.parts)
    return starts_of(np.concatenate([np.diff(each.node_starts) for each in trees]))


def indicate_leaves(
    ensemble: Ensemble, table: Table, node_starts: np.ndarray
) -> Sparse:
    """Return the first matrix, for new rows."""
    leaves = [find_leaves(tree_routes(part, table)) for part in ensemble.parts]
    nodes = (np.concatenate(leaves).T + node_starts[:-1]).ravel()
    kind = index_type(max(node_starts[-1], len(nodes)))
    starts = np.arange(table.n_rows + 1, dtype=kind) * len(ensemble)
    shares = np.full(len(nodes), 1 / len(ensemble))
    shape = table.n_rows, node_starts[-1]
    return sparse.csr_array((shares, nodes.astype(kind), starts), shape)


def share_leaves(members: Members, bags: Bags, data: TrainingSet) -> list[Sparse]:
    """Return each of these trees' part of the second matrix."""
    routes, parts = tree_routes(members, data.table), []
    for member, own in enumerate(members.in_bag_votes(data, bags)):
        counts, tree = bags.counts[member], routes.trees.select(member, member + 1)
        rows, leaves = own.rows.astype(np.intp), own.leaves["node"].astype(np.intp)
        labels = data.target.strata[rows]
        cells = leaves * data.n_outputs + labels
        # A class's rows divide its share of the leaf, however the classes were weighed.
        shares = np.ones(len(rows))
        if data.target.classifies:
            shares = own.dense()[np.arange(len(rows)), labels]
        weights = counts[rows].astype(float)
        if isinstance(members, TreeMembers) or members.columns is None:
            weights *= data.row_weights[rows]  # scikit-learn's ensembles draw by them.
        shares = _normalise(shares * _normalise(weights, cells), leaves)
        at = leaves.astype(np.int32), rows.astype(np.int32)
        parts.append(sparse.csr_array((shares, at), (len(tree.nodes), data.n_rows)))
    return parts


def _normalise(weights: np.ndarray, groups: np.ndarray) -> np.ndarray:
    return weights / np.maximum(np.bincount(groups, weights)[groups], 1e-300)


def index_type(largest: int) -> type[np.signedinteger]:
    return np.int32 if largest < 2**31 else np.int64
