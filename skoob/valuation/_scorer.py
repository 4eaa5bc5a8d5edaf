"""Data-OOB: a row's value is its mean score from the members that never saw it."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from .._base import atomic
from .._data import TrainingSet
from .._members import Votes
from .._oob import Pool, point_losses
from .._storage import public
from ..ensemble._wrapper import PredictingWrapper


@dataclass(eq=False)
class _Scores(Pool):
    moments: np.ndarray

    def add(self, votes: Votes, data: TrainingSet) -> None:
        super().add(votes, data)
        losses = point_losses(votes.dense(), data.y[votes.rows])
        scores = -losses if data.classes is None else 1.0 - losses
        np.add.at(self.moments[0], votes.rows, scores)
        np.add.at(self.moments[1], votes.rows, scores**2)


@public
class DataOOBScorer(PredictingWrapper):
    """Values each training row by how well the members that never saw it predict it."""

    def __init__(
        self,
        estimator: Any = None,
        n_estimators: int | None = None,
        *,
        n_jobs: int | None = None,
        random_state: Any = None,
        verbose: int = 0,
    ) -> None:
        self._keep_arguments(locals())

    @atomic
    def fit(
        self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None
    ) -> Self:
        """Fit the ensemble and value the rows."""
        data = self._read(X, y, sample_weight, groups)
        pool = _Scores.empty(data, moments=np.zeros((2, data.n_rows)))
        self._fit_ensemble(data, pool)
        means, squares = pool.moments / np.where(pool.counts, pool.counts, np.nan)
        self.values_, self.counts_ = means, pool.counts.copy()
        self.variances_ = np.maximum(squares - means**2, 0)
        return self
