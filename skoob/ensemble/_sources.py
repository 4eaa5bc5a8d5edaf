"""The `estimator` rule: makes, grows and reads skoob's and scikit-learn's ensembles."""

from dataclasses import replace

from sklearn.base import BaseEstimator, clone, is_classifier, is_regressor

from .._core.clones import final_step
from .._core.ensemble import Ensemble
from .._core.estimator import shallow_copy
from .._core.pool import Pool
from .._core.sklearn_trees import select_members
from .._data import TrainingSet
from .._data.fingerprint import refuse_changed
from .._interop import frozen, sklearn_ensembles
from .._interop.sklearn_ensembles import is_sklearn_ensemble, require_usable_bags
from .._utils.arguments import check_arguments
from ._bagged import BaggedClassifier, BaggedRegressor
from ._base import BaseEnsemble, require_growth


def is_ensemble(estimator: BaseEstimator) -> bool:
    """Test for a bagged ensemble whose bags skoob can read."""
    return isinstance(estimator, BaseEnsemble) or is_sklearn_ensemble(estimator)


def read_ensemble(fitted: BaseEstimator) -> Ensemble:
    """Return the members and bags of an estimator for which `is_ensemble` is true."""
    if isinstance(fitted, BaseEnsemble):
        return fitted._ensemble
    return sklearn_ensembles.read(fitted)


def grow(estimator: BaseEstimator, data: TrainingSet, pool: Pool) -> Ensemble:
    """Fit an ensemble's missing members, and add to `pool` the votes that it lacks."""
    if not isinstance(estimator, BaseEnsemble):
        return sklearn_ensembles.grow(estimator, data, pool)
    check_arguments(estimator, estimator._rules)
    require_usable_bags(estimator, data)
    estimator._fit(data, pool)
    return estimator._ensemble


def snapshot(fitted: BaseEstimator) -> BaseEstimator:
    """Return a copy that shares the members, and that no `fit` of `fitted` changes."""
    if isinstance(fitted, BaseEnsemble):
        return shallow_copy(fitted)
    return select_members(fitted, 0, len(fitted.estimators_))


def copy_to_extend(fitted: BaseEstimator, wanted: BaseEstimator) -> BaseEstimator:
    """Return a copy of `fitted` that will grow into the unfitted ensemble `wanted`."""
    refuse_changed([] if type(fitted) is type(wanted) else ["estimator"])
    require_growth(len(read_ensemble(fitted)), wanted.n_estimators)
    arguments = wanted.get_params(deep=False) | {"warm_start": True}
    return snapshot(fitted).set_params(**arguments)


def as_training_rows(
    fitted: BaseEstimator, data: TrainingSet, has_weights: bool
) -> TrainingSet:
    """Refuse other rows than a frozen ensemble's own; supply its weights and groups."""
    require_usable_bags(fitted, data)
    if not isinstance(fitted, BaseEnsemble):
        frozen.require_training_rows(fitted, data)
        return data if has_weights else frozen.with_its_weights(fitted, data)
    known = fitted._provenance
    changed = known.changed_data(data)
    if "X" in changed or "y" in changed:
        raise frozen.not_its_rows()
    fitted._table(data.table.raw)
    if "groups" in changed and data.given_groups is not None:
        raise ValueError(
            "The frozen ensemble's bags were not drawn by these groups. Fit it with "
            "them first, or pass it unfrozen."
        )
    weights = data.weights if has_weights else known.weights
    return replace(data, weights=weights, given_groups=known.groups)


def make_ensemble(estimator: BaseEstimator) -> BaseEstimator:
    """Return a new, unfitted ensemble: a clone of this one, or one that bags it."""
    refuse_unreadable(estimator)
    if is_ensemble(estimator):
        return clone(estimator)
    last = final_step(estimator)
    if not (is_classifier(estimator) or is_regressor(estimator)):
        raise ValueError(
            f"estimator must be a classifier or a regressor, but {type(last).__name__} "
            "is neither. Pass one, or a Pipeline that ends in one."
        )
    heavy = last is not estimator and (
        is_ensemble(last) or ".ensemble." in type(last).__module__
    )
    bagged = BaggedClassifier if is_classifier(estimator) else BaggedRegressor
    return bagged(clone(estimator), n_estimators=25 if heavy else 100)


def refuse_unreadable(estimator: BaseEstimator) -> None:
    kind = type(estimator)
    # Its boosting has no bags of its own, and is bagged like any other estimator.
    if kind.__module__.startswith("imblearn.ensemble") and "Boost" not in kind.__name__:
        raise ValueError(
            f"imbalanced-learn's {kind.__name__} does not report the rows "
            "that its members really saw, so out-of-bag figures would leak. Use "
            "skoob's UnderBaggingClassifier, which takes the same sampling_strategy "
            "and any sampler."
        )
