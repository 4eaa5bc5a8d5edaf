"""The training rows behind each prediction of a forest."""

from dataclasses import KW_ONLY
from functools import cached_property
from typing import Self

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator, TransformerMixin

from .._core.ensemble import replay
from .._core.estimator import atomic, public_estimator
from .._data import TrainingSet
from .._utils.arguments import check_argument, integer
from .._utils.migration.state import State
from .._utils.parallel import Progress
from .._utils.storage import require
from .._utils.types import ColumnLike, Seed, Sparse, TableLike
from ..ensemble._base import BaseEnsemble
from ..ensemble._sources import read_ensemble
from ..ensemble._wrapper import EnsembleWrapper
from ._leaves import LeafPool, indicate_leaves, number_nodes, share_leaves
from ._outliers import score_outliers
from ._products import find_largest, multiply

_MATRICES = {"_reached", "_shares"}


@public_estimator
class OOBProximity(TransformerMixin, EnsembleWrapper):
    """Finds which training rows each prediction of a forest rests on.

    A forest's prediction is a weighted mean of training targets. The weights are its
    proximities (RF-GAP; Rhodes, Cutler and Moon, 2023): a measure of likeness that
    needs no scaling, reads text and missing values, and ignores useless columns.

    Parameters
    ----------
    estimator : estimator, default=None
        A forest or bagged trees, skoob's or scikit-learn's, which may be frozen; or one
        tree, to be bagged. None is `ForestClassifier(500)`.
    n_estimators, n_jobs, random_state : default=None
        Unless None, these replace the ensemble's own.
    verbose : int, default=0
        Whether to show progress bars.

    Attributes
    ----------
    estimator_ : estimator
        The fitted ensemble.
    outlier_scores_ : ndarray of shape (n_samples,)
        How far a row rests on other classes, or on distant targets, beyond the median
        of its class, in mean absolute deviations. NaN if it was never out of bag.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from skoob import OOBProximity
    >>> X, y = load_iris(return_X_y=True)
    >>> model = OOBProximity(random_state=0).fit(X, y)
    >>> proximities, rows = model.kneighbors([[6.0, 2.9, 4.3, 1.3]], n_neighbors=3)
    >>> y[rows].tolist()
    [[1, 1, 1]]
    """

    _needs_every_row = True

    estimator: BaseEstimator | None = None
    n_estimators: int | None = None
    _: KW_ONLY
    n_jobs: int | None = None
    random_state: Seed = None
    verbose: int = 0

    @atomic
    def fit(
        self,
        X: TableLike,
        y: ColumnLike,
        sample_weight: ColumnLike | None = None,
        groups: ColumnLike | None = None,
    ) -> Self:
        """Fit the ensemble unless it is frozen, and note the rows in its leaves."""
        data = self._training_set(X, y, sample_weight, groups)
        self._require_trees(data)
        pool = LeafPool.empty(data, rows=[], leaves=[])
        ensemble = self._fit_ensemble(data, pool)
        self._reached = pool.reached(number_nodes(ensemble, data.table))
        batches = ensemble.batches(data.n_rows, self._workers())
        with Progress(self.verbose, "Proximities", len(ensemble)) as progress:
            parts = replay(batches, data, share_leaves, self._workers(), progress)
            self._shares = sparse.vstack([one for part in parts for one in part], "csr")
        self.outlier_scores_ = score_outliers(self._reached, self._shares, data)
        return self

    def _require_trees(self, data: TrainingSet) -> None:
        """Refuse, before a long fit, leaves that are not made of these rows."""
        frozen = self._is_frozen()
        inner = self._frozen_estimator() if frozen else self._new_estimator()
        is_own = isinstance(inner, BaseEnsemble)
        member = inner._member() if is_own else inner.estimator
        is_tree = member is None or hasattr(member, "get_n_leaves")
        if not is_tree or getattr(inner, "sampler", None) is not None:
            raise ValueError(
                "Proximities need members that are single trees, grown on the rows "
                "themselves. Pass a forest as estimator, and put any other steps or "
                "samplers before OOBProximity."
            )
        if frozen and is_own and (changed := inner._provenance.changed_data(data)):
            raise ValueError(
                f"The frozen ensemble's leaves were made with other {changed[0]} "
                "values. Pass those that it was fitted with."
            )

    @cached_property
    def oob_proximities_(self) -> Sparse:
        """Sparse (n_samples, n_samples): row i's weights, by the trees that lack it.

        It is computed on first use. A row sums to 1, or is empty if it was never out
        of bag.
        """
        self._require_fit()
        return multiply(self._reached, self._shares, self._workers())

    def fit_transform(
        self,
        X: TableLike,
        y: ColumnLike,
        sample_weight: ColumnLike | None = None,
        groups: ColumnLike | None = None,
    ) -> Sparse:
        """Fit, and return the out-of-bag proximities: no row then rests on itself.

        As with scikit-learn's `TargetEncoder`, this differs from `fit` and `transform`,
        whose result would show a later step of a pipeline each row's own label.
        """
        self.fit(X, y, sample_weight, groups)
        return multiply(self._reached, self._shares, self._workers())

    def transform(self, X: TableLike) -> Sparse:
        """Return the proximities of new rows to the training rows, as a sparse array.

        For the training rows use `oob_proximities_`: here each would rest on itself.
        """
        return multiply(self._leaves_of(X), self._shares, self._workers())

    def kneighbors(
        self, X: TableLike | None = None, n_neighbors: int = 5
    ) -> tuple[np.ndarray, np.ndarray]:
        """Find the training rows that count most for new rows, or for each other.

        Returns
        -------
        proximities : ndarray of shape (n_rows, n_neighbors)
            In descending order.
        indices : ndarray of shape (n_rows, n_neighbors)
            Positions in the training table. A row that rests on fewer is padded with
            -1, at a proximity of 0.
        """
        self._require_fit()
        most = integer(1, self._shares.shape[1])
        check_argument("kneighbors", "n_neighbors", n_neighbors, most)
        reached = self._reached if X is None else self._leaves_of(X)
        return find_largest(reached, self._shares, int(n_neighbors), self._workers())

    def _leaves_of(self, X: TableLike) -> Sparse:
        self._require_fit()
        ensemble = read_ensemble(self.estimator_)
        table = self._table(X, ensemble.schema)
        node_starts = number_nodes(ensemble, table)
        if node_starts[-1] != self._shares.shape[0]:  # The kernels check no bounds.
            raise ValueError("The ensemble has been refitted. Fit OOBProximity again.")
        return indicate_leaves(ensemble, table, node_starts)

    def __getstate__(self) -> State:
        state = super().__getstate__()
        state.pop("oob_proximities_", None)
        for name in (
            state.keys() & _MATRICES
        ):  # As arrays, which outlast SciPy's classes.
            matrix = state[name]
            state[name] = [matrix.data, matrix.indices, matrix.indptr, *matrix.shape]
        return state

    def __setstate__(self, state: State) -> None:
        super().__setstate__(state)
        for name in vars(self).keys() & _MATRICES:
            *arrays, n_rows, n_columns = vars(self)[name]
            try:
                matrix = sparse.csr_array(tuple(arrays), (n_rows, n_columns))
                matrix.check_format()
            except ValueError:
                require(False, "its leaves point outside the rows")
            setattr(self, name, matrix)
        if self.__sklearn_is_fitted__():
            same = self._reached.shape == self._shares.shape[::-1]
            require(same, "its leaves point outside the trees")
