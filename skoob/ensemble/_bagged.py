"""Bagging of any estimator."""

from dataclasses import KW_ONLY
from typing import ClassVar

from sklearn.base import BaseEstimator, is_classifier, is_regressor

from .._bags import BagPlan, plan_resampling
from .._core.clones import final_step
from .._core.estimator import DefaultEstimatorMixin, public_estimator
from .._data import TrainingSet
from .._utils.arguments import ESTIMATOR, NONE, Rules
from .._utils.types import Horizon, Label, Scorer, Seed
from ..tree._trees import TreeClassifier, TreeRegressor
from ._base import RULES, BaseEnsemble, EnsembleClassifierMixin, EnsembleRegressorMixin
from ._of_trees import TreeEnsembleMixin


def require_task(member: BaseEstimator, data: TrainingSet) -> None:
    """Refuse a member that does not predict this kind of target."""
    task = "classifier" if data.target.classifies else "regressor"
    if not (is_classifier if data.target.classifies else is_regressor)(member):
        raise ValueError(
            f"estimator must be a {task}, but {type(member).__name__} is not. Pass a "
            f"{task}, or a Pipeline that ends in one."
        )
    if type(final_step(member)).__name__ == "FrozenEstimator":
        raise ValueError(
            "A frozen estimator cannot be a member: it would not be refitted on its "
            "bag. Pass it unfrozen."
        )


@public_estimator
class BaggedClassifier(
    EnsembleClassifierMixin, TreeEnsembleMixin, DefaultEstimatorMixin, BaseEnsemble
):
    """Clones of any classifier or `Pipeline`, each fitted on the rows of one bag.

    This bagging (Breiman, 1996) is what the tracker, importance and data values make of
    an `estimator` that is not an ensemble. Pass one to them to choose the bags. The
    attributes are those of :class:`ForestClassifier`.

    Parameters
    ----------
    estimator : classifier, default=None
        The member; None is `TreeClassifier()`. It gets its rows of `X` in the
        container that they came in.
    n_estimators, bootstrap, max_samples, stratify, oob_score, scoring
        As for :class:`ForestClassifier`.
    warm_start, time, horizon, n_jobs, random_state, verbose
        As for :class:`ForestClassifier`.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from sklearn.neighbors import KNeighborsClassifier
    >>> from skoob import BaggedClassifier
    >>> member = KNeighborsClassifier()
    >>> model = BaggedClassifier(member, 25, max_samples=0.4, random_state=0)
    >>> model.fit(*load_iris(return_X_y=True)).oob_score_ > 0.9
    True
    """

    _rules: ClassVar[Rules] = {**RULES, "estimator": (NONE, ESTIMATOR)}

    estimator: BaseEstimator | None = None
    n_estimators: int = 100
    _: KW_ONLY
    bootstrap: bool = True
    max_samples: float | None = None
    stratify: bool | str = "auto"
    oob_score: bool = True
    scoring: Scorer | None = None
    warm_start: bool = False
    time: Label | None = None
    horizon: Horizon = None
    n_jobs: int | None = None
    random_state: Seed = None
    verbose: int = 0

    def _default_estimator(self) -> BaseEstimator:
        return TreeClassifier()

    def _plan_bags(self, data: TrainingSet, seed: int) -> BagPlan:
        require_task(self._member(), data)
        draw = self.bootstrap, self.max_samples, self.stratify
        return plan_resampling(data, seed, *draw)


@public_estimator
class BaggedRegressor(
    EnsembleRegressorMixin, TreeEnsembleMixin, DefaultEstimatorMixin, BaseEnsemble
):
    """Clones of any regressor or `Pipeline`, each fitted on one bag (Breiman, 1996).

    Parameters
    ----------
    estimator : regressor, default=None
        The member; None is `TreeRegressor()`.
    n_estimators, bootstrap, max_samples, oob_score, scoring
        As for :class:`ForestRegressor`.
    warm_start, time, horizon, n_jobs, random_state, verbose
        As for :class:`ForestRegressor`.
    """

    _rules: ClassVar[Rules] = {**RULES, "estimator": (NONE, ESTIMATOR)}

    estimator: BaseEstimator | None = None
    n_estimators: int = 100
    _: KW_ONLY
    bootstrap: bool = True
    max_samples: float | None = None
    oob_score: bool = True
    scoring: Scorer | None = None
    warm_start: bool = False
    time: Label | None = None
    horizon: Horizon = None
    n_jobs: int | None = None
    random_state: Seed = None
    verbose: int = 0

    def _default_estimator(self) -> BaseEstimator:
        return TreeRegressor()

    def _plan_bags(self, data: TrainingSet, seed: int) -> BagPlan:
        require_task(self._member(), data)
        return plan_resampling(data, seed, self.bootstrap, self.max_samples)
