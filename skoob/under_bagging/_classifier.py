"""Bagging with balanced bags, for rare classes."""

from typing import Any, ClassVar

import numpy as np

from .._arguments import ESTIMATOR, FRACTION, NONE, Rules
from .._bags import BagPlan, Resampling, sort_into_strata
from .._base import DefaultEstimatorMixin
from .._data import TrainingSet
from .._storage import public
from .._tree.estimators import TreeClassifier
from ..ensemble._base import AveragingClassifierMixin, BaseBagging


@public
class UnderBaggingClassifier(
    AveragingClassifierMixin, DefaultEstimatorMixin, BaseBagging
):
    """Members fitted on bags that hold equally many rows of each class."""

    _rules: ClassVar[Rules] = {
        **BaseBagging._rules,
        "estimator": (NONE, ESTIMATOR),
        "minority_fraction": (FRACTION,),
    }
    minority_fraction: float

    def __init__(
        self,
        estimator: Any = None,
        n_estimators: int = 100,
        *,
        minority_fraction: float = 0.8,
        scoring: Any = "balanced_accuracy",
        warm_start: bool = False,
        n_jobs: int | None = None,
        random_state: Any = None,
        verbose: int = 0,
    ) -> None:
        self._keep_arguments(locals())

    def _default_estimator(self) -> Any:
        return TreeClassifier(max_features="sqrt")

    def _member(self) -> Any:
        return self._estimator_or_default()

    def _plan_bags(self, data: TrainingSet, seed: int) -> BagPlan:
        if data.groups is not None:
            raise ValueError("UnderBaggingClassifier takes no groups.")
        strata = np.where(data.row_weights > 0, data.y, -1)
        sizes = np.bincount(strata[strata >= 0])
        size = max(1, int(self.minority_fraction * sizes[sizes > 0].min()))
        return Resampling(
            seed, sort_into_strata(strata, np.minimum(sizes, size), False)
        )
