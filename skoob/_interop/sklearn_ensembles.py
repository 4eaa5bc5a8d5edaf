"""Grows scikit-learn's forests and `Bagging*`, and reads their members and bags."""

import warnings
from dataclasses import dataclass
from functools import partial

import numpy as np
from sklearn import config_context
from sklearn.base import BaseEstimator

from .._bags import Bags, Exchangeable
from .._core.coverage import warn_of_gaps
from .._core.ensemble import Ensemble
from .._core.members import read_members
from .._core.pool import Pool
from .._core.sklearn_trees import (
    fit_more_members,
    is_bagging,
    is_forest,
    select_members,
    without_members,
)
from .._data import TrainingSet
from .._utils.arguments import MEMBER_COUNT, check_argument
from .._utils.parallel import Progress
from .._utils.random import member_seeds
from .zero_weights import require_weights_honoured

# A scikit-learn tree stores a share of every class at every node.
_MOST_TREE_BYTES, _MANY_CLASSES = 2**33, 100


def is_sklearn_ensemble(estimator: BaseEstimator) -> bool:
    return is_forest(estimator) or is_bagging(estimator)


@dataclass(frozen=True, eq=False)
class ScikitBags(Exchangeable):
    """The bags that an ensemble lists for `n_rows`, as a `BagPlan`."""

    estimator: BaseEstimator
    n_rows: int
    seed = 0
    share = 1.0

    def draw(self, start: int, stop: int) -> Bags:
        samples = select_members(self.estimator, start, stop).estimators_samples_
        counts = [np.bincount(rows, minlength=self.n_rows) for rows in samples]
        drawn = np.array(counts, dtype=np.int32)
        return Bags(drawn, drawn == 0, member_seeds(self.seed, start, stop))

    def explain_uncovered(self, data: TrainingSet, uncovered: np.ndarray) -> str | None:
        expected = data.n_rows * (1 - np.exp(-1)) ** len(self.estimator.estimators_)
        if uncovered.sum() <= expected + 3 * np.sqrt(expected):
            return None
        by_class = getattr(self.estimator, "class_weight", None) is not None
        if by_class or data.weights is not None:
            return (
                f"scikit-learn draws rows in proportion to "
                f"{'class_weight' if by_class else 'sample_weight'}, so heavy rows are "
                "in every bag. Use skoob's forests, which leave every class out of "
                "bag, or UnderBaggingClassifier."
            )
        if data.groups is not None:
            return (
                "scikit-learn draws by row, so every bag holds one of their copies. "
                "Use skoob's forests, which draw copies together."
            )
        return None


def read(fitted: BaseEstimator) -> Ensemble:
    return Ensemble([read_members(fitted)], ScikitBags(*without_members(fitted)), None)


def grow(estimator: BaseEstimator, data: TrainingSet, pool: Pool) -> Ensemble:
    """Fit the members that are missing, and add to `pool` the votes that it lacks."""
    require_usable_bags(estimator, data)
    name, wanted = type(estimator).__name__, estimator.n_estimators
    check_argument(name, "n_estimators", wanted, MEMBER_COUNT)
    _require_room(estimator, data)
    stepwise = pool.may_finish_early or estimator.verbose
    if stepwise or estimator.warm_start:
        # Its own figure would be redone at each step, and `Bagging*` refuses.
        estimator.set_params(warm_start=True, oob_score=False)
        for stale in ("oob_score_", "oob_decision_function_", "oob_prediction_"):
            vars(estimator).pop(stale, None)
    if hasattr(estimator, "estimators_"):
        read(estimator).add_votes(pool, data, estimator.n_jobs)
    with Progress(estimator.verbose, name, wanted) as progress:
        estimator.verbose = 0
        while (n_before := pool.n_members) != wanted and not pool.finished:
            if stepwise:
                estimator.n_estimators = min(wanted, n_before + max(10, n_before // 5))
            _fit(estimator, data)
            if not n_before:
                require_weights_honoured(estimator, data.table.raw, data.y)
            read(estimator).add_votes(pool, data, estimator.n_jobs)
            status = partial(pool.describe_error, data)
            progress.advance(pool.n_members - n_before, status)
    vars(estimator).update(vars(select_members(estimator, 0, pool.n_members)))
    warn_of_gaps(ensemble := read(estimator), pool, data)
    return ensemble


def _fit(estimator: BaseEstimator, data: TrainingSet) -> None:
    weights = {} if data.weights is None else {"sample_weight": data.weights}
    # With routing on, `Bagging*` would want its member to request the weights.
    with config_context(enable_metadata_routing=False), warnings.catch_warnings():
        # Its advice against these in a warm start is for data that changes.
        warnings.filterwarnings("ignore", "class_weight presets")
        fit_more_members(estimator, data.table.raw, data.target.labels, **weights)


def require_usable_bags(estimator: BaseEstimator, data: TrainingSet) -> None:
    """Refuse an ensemble, of either library, whose bags cannot judge these rows."""
    name = type(estimator).__name__
    if data.given_groups is not None and is_sklearn_ensemble(estimator):
        raise ValueError(
            f"{name} draws its own bags by row and cannot honour groups. Use skoob's "
            "ForestClassifier or ForestRegressor, or pass the member itself as "
            "estimator, which skoob bags by group."
        )
    if getattr(estimator, "bootstrap", True):
        return
    size = estimator.max_samples
    whole = size in (None, data.n_rows) or (isinstance(size, float) and size == 1)
    if whole or is_forest(estimator):
        raise ValueError(
            f"{name} with bootstrap=False fits every member on every row, so no row is "
            "out of bag. Set bootstrap=True."
        )


def _require_room(estimator: BaseEstimator, data: TrainingSet) -> None:
    """Refuse full trees for so many classes that they would fill the memory."""
    tree = estimator.estimator if is_bagging(estimator) else estimator
    limits = [getattr(tree, name, None) for name in ("max_depth", "max_leaf_nodes")]
    leaf_rows = 1 if tree is None else getattr(tree, "min_samples_leaf", None)
    size = 8 * data.n_rows * data.n_outputs * estimator.n_estimators
    is_full = limits == [None, None] and leaf_rows == 1
    if is_full and data.n_outputs > _MANY_CLASSES and size > _MOST_TREE_BYTES:
        raise ValueError(
            f"For {data.n_outputs:,} classes, the trees of this "
            f"{type(estimator).__name__} could take {size / 1e9:,.0f} GB. If y is a "
            "quantity, use a regressor; otherwise use skoob's ForestClassifier, or set "
            "max_depth or min_samples_leaf."
        )
