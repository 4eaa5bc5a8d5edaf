"""Permutation importance from each member's out-of-bag rows."""

from typing import Any, Self

import numpy as np
from sklearn.feature_selection import SelectorMixin

from .._bags import Bags
from .._base import atomic
from .._data import TrainingSet
from .._members import Members
from .._oob import Pool, point_losses, replay
from .._parallel import Progress
from .._storage import public
from ..ensemble._wrapper import EnsembleWrapper


def _drops(members: Members, bags: Bags, data: TrainingSet) -> np.ndarray:
    drops = np.zeros((len(members), np.shape(data.table.raw)[1]))
    for member, seed in enumerate(bags.seeds):
        rows = np.flatnonzero(bags.out_of_bag[member])
        if not len(rows):
            continue
        X = data.table.take(rows)
        X = X.toarray() if hasattr(X, "toarray") else np.array(X)
        donors = np.random.default_rng(seed).permutation(len(rows))
        before = point_losses(members.predict(member, X, rows), data.y[rows]).mean()
        for column in range(X.shape[1]):
            shuffled = X.copy()
            shuffled[:, column] = X[donors, column]
            after = point_losses(members.predict(member, shuffled, rows), data.y[rows])
            drops[member, column] = after.mean() - before
    return drops


@public
class OOBPermutationImportance(SelectorMixin, EnsembleWrapper):
    """Ranks and selects columns by the members' loss when each is shuffled."""

    threshold: float

    def __init__(
        self,
        estimator: Any = None,
        n_estimators: int | None = None,
        *,
        threshold: float = 0.0,
        n_jobs: int | None = None,
        random_state: Any = None,
        verbose: int = 0,
    ) -> None:
        self._keep_arguments(locals())

    @atomic
    def fit(
        self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None
    ) -> Self:
        """Fit the ensemble and measure each column."""
        data = self._read(X, y, sample_weight, groups)
        ensemble = self._fit_ensemble(data, Pool.empty(data))
        n_jobs = self._workers(ensemble)
        with Progress(self.verbose, "Permuting", len(ensemble)) as progress:
            batches = ensemble.batches(data, n_jobs)
            drops = np.concatenate(
                list(replay(batches, data, _drops, n_jobs, progress))
            )
        self.importances_mean_ = drops.mean(axis=0)
        return self

    def _get_support_mask(self) -> np.ndarray:
        self._require_fit()
        return self.importances_mean_ >= self.threshold
