"""A bagged ensemble that records its out-of-bag error after every member."""

from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np

from .._arguments import SCORER, Rules
from .._base import atomic
from .._data import TrainingSet
from .._members import Votes
from .._metrics import make_metric
from .._oob import Pool, point_losses
from .._storage import public, stored
from ..ensemble._base import publish_pool
from ..ensemble._sources import extend, trace
from ..ensemble._wrapper import PredictingWrapper


@stored("curve")
@dataclass(eq=False)
class Curve(Pool):
    errors: list[float]

    def add(self, votes: Votes, data: TrainingSet) -> None:
        for member in range(votes.n_members):
            super().add(votes.select(member, member + 1), data)
            covered = (self.counts > 0) & (data.row_weights > 0)
            losses = point_losses(self.means()[covered], data.y[covered])
            weights = data.row_weights[covered]
            self.errors.append(
                np.average(losses, weights=weights) if covered.any() else np.nan
            )


@public
class OOBTrackingForest(PredictingWrapper):
    """A bagged ensemble with its out-of-bag error for every member count."""

    _rules: ClassVar[Rules] = {**PredictingWrapper._rules, "scoring": SCORER}
    scoring: Any
    warm_start: bool

    def __init__(
        self,
        estimator: Any = None,
        n_estimators: int | None = None,
        *,
        scoring: Any = None,
        warm_start: bool = False,
        n_jobs: int | None = None,
        random_state: Any = None,
        verbose: int = 0,
    ) -> None:
        self._keep_arguments(locals())

    @atomic
    def fit(
        self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None
    ) -> Self:
        """Grow the ensemble and its curve."""
        data = self._read(X, y, sample_weight, groups)
        metric = make_metric(self.scoring, data)
        wanted = None if self._is_frozen() else self._new_ensemble()
        provenance = None if wanted is None else trace(wanted, data)
        if self.warm_start and self.__sklearn_is_fitted__() and wanted is not None:
            ensemble = extend(self.estimator_, wanted)
            if provenance is not None:
                self._provenance.require_same(provenance)
            curve = self._curve.copy()
            ensemble.grow(data, curve)
            self.estimator_ = ensemble.estimator
        else:
            curve = Curve.empty(data, errors=[])
            self._fit_ensemble(data, curve)
        self._curve, self._provenance = curve, provenance
        publish_pool(self, curve, data, metric)
        self.oob_errors_ = np.array(curve.errors)
        return self
