"""Consecutive fitted members of either kind, behind the same methods.

A prediction has a column per class, or one. Members that are single trees, skoob's or
scikit-learn's, have `routes` and go through the kernels; any others have `predict`.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Protocol, Self

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator
from sklearn.utils import check_array

from .._bags import Bags
from .._data import Schema, Table, TrainingSet
from .._engine.routes.routing import add_tree_predictions, route_each
from .._engine.routes.tiles import Routes
from .._engine.trees.nodes import Trees, join_trees
from .._engine.trees.votes import Votes, dense_votes, list_rows
from .._utils.parallel import run_in_order
from .._utils.storage import require, stored
from .._utils.types import Matrix, Rows, TableLike
from .estimator import shallow_copy
from .sklearn_trees import (
    encode_categories,
    has_categories,
    import_tree,
    is_plain_tree,
    select_members,
)


@stored("tree members")
@dataclass(frozen=True, eq=False)
class TreeMembers:
    """skoob's trees. `blank` is an estimator with their arguments, but no tree."""

    trees: Trees
    blank: BaseEstimator
    compiled = True

    @property
    def n_outputs(self) -> int:
        return self.trees.n_outputs

    def __len__(self) -> int:
        return len(self.trees)

    def select(self, start: int, stop: int) -> Self:
        return replace(self, trees=self.trees.select(start, stop))

    def join(self, parts: list[Self]) -> Self:
        return replace(self, trees=join_trees([part.trees for part in parts]))

    def estimators(self, schema: Schema | None) -> list[BaseEstimator]:
        fitted = [shallow_copy(self.blank) for _ in range(len(self))]
        for position, tree in enumerate(fitted):
            tree._trees = self.trees.select(position, position + 1)
            tree._schema, tree._is_fitted = schema, True
        return fitted

    def routes(self, table: Table) -> Routes:
        """`table` must have been read with the ensemble's schema."""
        return Routes(self.trees, table.matrix, table.has_missing)

    def in_bag_votes(self, data: TrainingSet, bags: Bags) -> Iterator[Votes]:
        """Yield each tree's votes for its own bag, from the leaves that hold it."""
        if not len(self.trees.level_columns):
            return _route_bags(self.routes(data.table), bags)
        return self.blank._retrace(data, bags, self.trees)

    def require_match(self, schema: Any) -> None:
        self.trees.require_match(schema.code_counts)
        n_outputs = len(getattr(self.blank, "classes_", [None]))
        require(self.n_outputs == n_outputs, "its trees have other classes")


@stored("estimator members")
@dataclass(frozen=True, eq=False)
class EstimatorMembers:
    """Fitted estimators, which may each lack some `classes`; regressors have none.

    With `columns`, member m was fitted on those columns of `X` as an array.
    """

    fitted: list[BaseEstimator]
    classes: np.ndarray
    columns: list[np.ndarray] | None = None

    @cached_property
    def compiled(self) -> bool:
        return all(map(is_plain_tree, self.fitted))

    @property
    def n_outputs(self) -> int:
        return max(len(self.classes), 1)

    def __len__(self) -> int:
        return len(self.fitted)

    def select(self, start: int, stop: int) -> Self:
        columns = self.columns and self.columns[start:stop]
        return replace(self, fitted=self.fitted[start:stop], columns=columns)

    def join(self, parts: list[Self]) -> Self:
        return replace(self, fitted=[one for part in parts for one in part.fitted])

    def estimators(self, schema: Schema | None) -> list[BaseEstimator]:
        return list(self.fitted)

    def require_match(self, schema: Any) -> None:
        require(schema is None, "its members read other columns")

    def routes(self, table: Table) -> Routes | None:
        if not self.compiled:
            return None
        values, has_missing = table.derive("float32", lambda: _as_float32(table.raw))
        trees = self._trees
        n_columns = max(trees.n_columns, values.shape[1])
        return Routes(replace(trees, n_columns=n_columns), values, has_missing)

    def in_bag_votes(self, data: TrainingSet, bags: Bags) -> Iterator[Votes]:
        """As for skoob's trees, if these have `routes`."""
        routes = self.routes(data.table)
        assert routes is not None
        return _route_bags(routes, bags)

    @cached_property
    def _trees(self) -> Trees:
        columns = self.columns or [np.arange(self.fitted[0].n_features_in_)] * len(self)
        n_columns = max(own.max() for own in columns) + 1
        return join_trees(
            [
                import_tree(tree, own, n_columns, self._outputs(tree), self.n_outputs)
                for tree, own in zip(self.fitted, columns, strict=True)
            ]
        )

    def inputs(self, table: Table) -> Table:
        """Return the table whose rows `predict` takes."""
        return table

    def predict(
        self, member: int, X: Rows, rows: np.ndarray | None = None
    ) -> np.ndarray:
        """Predict rows of `inputs` with one member.

        `rows` says which training rows `X` holds, perhaps with shuffled columns, if
        the prediction is to be out of bag. NaN means that the member cannot judge one.
        """
        estimator, X = self.fitted[member], self.own_columns(member, X)
        if not len(self.classes):
            predictions = np.asarray(estimator.predict(X), dtype=float).reshape(-1, 1)
        elif hasattr(estimator, "predict_proba"):
            predictions = self._align(estimator, estimator.predict_proba(X))
        else:
            winners = np.searchsorted(self.classes, np.ravel(estimator.predict(X)))
            predictions = (winners[:, None] == np.arange(self.n_outputs)).astype(float)
        if not np.isfinite(predictions).all():
            raise ValueError(
                f"A {type(estimator).__name__} member predicted NaN or infinity. Check "
                "that it works on this data alone, or give it larger bags."
            )
        return predictions

    def apply(self, member: int, X: Rows) -> np.ndarray:
        """Return the leaves of these rows in a tree, by its own library's routing."""
        return self.fitted[member].apply(self.own_columns(member, X))

    def own_columns(self, member: int, X: Rows) -> Rows:
        return X if self.columns is None else as_array(X)[:, self.columns[member]]

    def _align(self, estimator: BaseEstimator, shares: np.ndarray) -> np.ndarray:
        aligned = np.zeros((len(shares), self.n_outputs))
        aligned[:, self._outputs(estimator)] = shares
        return aligned

    def _outputs(self, estimator: BaseEstimator) -> np.ndarray:
        """Return the ensemble's output for each of the member's."""
        if not len(self.classes):
            return np.zeros(1, dtype=np.intp)
        return np.searchsorted(self.classes, estimator.classes_)


@dataclass(frozen=True, eq=False)
class EncodedMembers(EstimatorMembers):
    """The trees of a scikit-learn `forest` that encodes categorical columns itself."""

    forest: Any = None

    def inputs(self, table: Table) -> Table:
        key = "encoded", self.forest.is_categorical_.tobytes()
        return table.derive(
            key, lambda: Table(encode_categories(self.forest, table.raw))
        )

    def predict(
        self, member: int, X: Rows, rows: np.ndarray | None = None
    ) -> np.ndarray:
        tree = self.fitted[member]
        if len(self.classes):
            return tree.predict_proba(X, check_input=False)
        return tree.predict(X, check_input=False)[:, None]

    def apply(self, member: int, X: Rows) -> np.ndarray:
        return self.fitted[member].apply(X, check_input=False)


def read_members(fitted: BaseEstimator) -> EstimatorMembers:
    """Return the members of a scikit-learn ensemble, which know classes by position."""
    classes = np.arange(len(getattr(fitted, "classes_", ())))
    if has_categories(fitted):
        forest = select_members(fitted, 0, 1)
        return EncodedMembers(fitted.estimators_, classes, None, forest)
    every_column = [np.arange(fitted.n_features_in_)] * len(fitted.estimators_)
    columns = getattr(fitted, "estimators_features_", every_column)
    return EstimatorMembers(fitted.estimators_, classes, columns)


def _route_bags(routes: Routes, bags: Bags) -> Iterator[Votes]:
    votes = route_each(routes, *list_rows(bags.counts > 0))
    return (votes.select(tree, tree + 1) for tree in range(votes.n_members))


def as_array(X: TableLike) -> Matrix:
    """Return `X` as scikit-learn's own ensembles hand it to their members."""
    return check_array(
        X, accept_sparse=["csr", "csc"], dtype=None, ensure_all_finite=False
    )


def _as_float32(X: TableLike) -> tuple[Matrix, bool]:
    X = Table(X).matrix if sparse.issparse(X) else X
    values = check_array(
        X, accept_sparse="csr", dtype=np.float32, ensure_all_finite="allow-nan"
    )
    if sparse.issparse(values):
        return values, bool(np.isnan(values.data).any())
    return values if values.flags.forc else values.copy(), bool(np.isnan(values.min()))


type Members = TreeMembers | EstimatorMembers


class Learner(Protocol):
    """Fits members of one kind on one training set."""

    @property
    def compiled(self) -> bool:
        """Whether it fits without the GIL, from the encoded table."""

    def count_cells(self, n_rows: int, share: float) -> int:
        """Return how much a compiled member reads, as a guide to its cost; else 0."""

    def fit(self, data: TrainingSet, bags: Bags) -> Members: ...


def vote(members: Any, table: Table, bags: Bags) -> Votes:
    """Have each member predict the rows outside its bag that it can judge."""
    rows, starts = list_rows(bags.out_of_bag)
    if routes := members.routes(table):
        return route_each(routes, rows, starts)
    table, values = members.inputs(table), np.empty((len(rows), members.n_outputs))
    for member in np.flatnonzero(np.diff(starts)).tolist():
        span = slice(starts[member], starts[member + 1])
        own_rows = rows[span].astype(np.intp)
        values[span] = members.predict(member, table.take(own_rows), own_rows)
    judged = np.flatnonzero(~np.isnan(values[:, 0]))
    return dense_votes(rows[judged], np.searchsorted(judged, starts), values[judged])


def add_predictions(
    members: Any, table: Table, totals: np.ndarray, n_jobs: int | None
) -> None:
    """Add every member's predictions to `totals`, in the members' order."""
    if routes := members.routes(table):
        return add_tree_predictions(routes, totals, n_jobs)
    X = members.inputs(table).raw
    tasks = [(members.select(m, m + 1), 0, X) for m in range(len(members))]
    predict = type(members).predict
    for predictions in run_in_order(predict, tasks, n_jobs, compiled=members.compiled):
        totals += predictions
