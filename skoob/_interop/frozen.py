"""Tests whether a frozen ensemble of scikit-learn's was fitted on the rows given."""

import math
from dataclasses import replace
from typing import Any

import numpy as np
from sklearn import config_context
from sklearn.base import BaseEstimator, clone
from sklearn.utils import compute_sample_weight
from sklearn.utils.validation import has_fit_parameter, validate_data

from .._core.sklearn_trees import draw_weights, is_tree, knows_all_bags, select_members
from .._data import TrainingSet
from .._data.training_set import read_weights
from .._utils.types import ClassWeight
from .sklearn_ensembles import read
from .zero_weights import require_weights_honoured

_MOST_PROBE_ROWS = 2000
# Enough trees are checked to miss a row this rarely.
_CHANCE_UNCHECKED = 1e-4


def not_its_rows() -> ValueError:
    return ValueError(
        "X and y are not the frozen ensemble's training rows, in the order of its fit, "
        "or it was warm-started on other rows or settings. "
        "Pass exactly those, or pass the ensemble unfrozen to have it refitted."
    )


def require_training_rows(fitted: BaseEstimator, data: TrainingSet) -> None:
    """Check the rows against what the members learnt from their claimed bags."""
    if not knows_all_bags(fitted):
        raise ValueError(
            f"This {type(fitted).__name__} was warm-started and has lost the bags of "
            "its earlier members. Pass it unfrozen, or grow it with "
            "OOBTrackingForest(warm_start=True)."
        )
    validate_data(fitted, data.table.raw, skip_check_array=True, reset=False)
    ensemble: Any = read(fitted)
    if not (
        np.array_equal(data.target.classes, getattr(fitted, "classes_", []))
        and ensemble.bags.n_rows == data.n_rows
        and getattr(fitted, "n_outputs_", 1) == 1
    ):
        raise not_its_rows()
    members, class_weight = ensemble.parts[0], getattr(fitted, "class_weight", None)
    n_checked, matches = 2, _refit_matches  # A refit is dear.
    if is_tree(members.fitted[0]):
        drawn = np.count_nonzero(ensemble.bags.draw(0, 1).counts)
        n_checked = math.ceil(-math.log(_CHANCE_UNCHECKED) * data.n_rows / drawn)
        matches = _tree_matches
    for at in np.unique(np.linspace(0, len(members) - 1, n_checked).round()).astype(
        int
    ):
        bag = select_members(fitted, at, at + 1).estimators_samples_[0]
        weights = _member_weights(data, class_weight, bag)
        if not matches(members.select(at, at + 1), bag, data, weights):
            raise not_its_rows()
    require_weights_honoured(fitted, data.table.raw, data.y)


def with_its_weights(fitted: BaseEstimator, data: TrainingSet) -> TrainingSet:
    """Return the rows with the `sample_weight` that the ensemble was fitted with."""
    weights, by_class = draw_weights(fitted), getattr(fitted, "class_weight", None)
    if weights is not None and by_class not in (None, "balanced_subsample"):
        factors = compute_sample_weight(by_class, data.target.labels)
        weights = np.divide(
            weights, factors, out=np.ones(len(factors)), where=factors > 0
        )
        if np.allclose(weights, 1, rtol=1e-6):
            return data
        if by_class == "balanced":
            raise ValueError(
                "The frozen forest was fitted with sample_weight, which its "
                "class_weight='balanced' has rescaled beyond recovery. Pass that "
                "sample_weight here too."
            )
    return replace(data, weights=read_weights(weights, data.n_rows))


def _member_weights(
    data: TrainingSet, class_weight: ClassWeight, bag: np.ndarray
) -> np.ndarray:
    """Return a member's weights. Those of `fit` have acted already, on the draw."""
    weights = np.bincount(bag, minlength=data.n_rows).astype(float)
    if class_weight == "balanced_subsample":
        weights *= compute_sample_weight("balanced", data.y, indices=bag)
    return weights


def _tree_matches(
    single: BaseEstimator, bag: np.ndarray, data: TrainingSet, weights: np.ndarray
) -> bool:
    """Test whether one tree's leaves hold exactly these rows, with these targets."""
    tree, rows = single.fitted[0], np.flatnonzero(weights)
    leaves = single.apply(0, single.inputs(data.table).take(rows))
    if _leaves_match(tree, leaves, data.y[rows], weights[rows]):
        return True
    is_clipped = tree.monotonic_cst is not None
    return is_clipped and _refit_matches(single, bag, data, weights)


def _leaves_match(
    tree: BaseEstimator, leaves: np.ndarray, y: np.ndarray, weights: np.ndarray
) -> bool:
    source = tree.tree_
    n_nodes, is_leaf = source.node_count, source.children_left < 0
    sizes = np.bincount(leaves, minlength=n_nodes)
    if not np.array_equal(sizes, source.n_node_samples * is_leaf):
        return False
    values = source.value[:, 0]
    if hasattr(tree, "classes_"):
        width = max(y.max(), int(tree.classes_.max())) + 1
        found = np.bincount(leaves * width + y, weights, n_nodes * width)
        held = np.zeros((n_nodes, width))
        masses = source.weighted_n_node_samples * is_leaf
        held[:, tree.classes_.astype(np.intp)] = values * masses[:, None]
        # Shares of each class's total, which class weights leave alone.
        return np.allclose(_shares(found.reshape(held.shape)), _shares(held), 1e-6, 0)
    errors, slack = y - values[leaves, 0], 1e-9 * np.abs(y).max()
    if tree.criterion == "absolute_error":  # A median has half the weight on each side.
        pull = np.where(np.abs(errors) > slack, np.sign(errors), 0)
        slack = 1e-9 + (pull == 0)
        errors = pull
    off_centre = np.abs(np.bincount(leaves, weights * errors))
    return bool((off_centre <= np.bincount(leaves, weights * slack)).all())


def _shares(masses: np.ndarray) -> np.ndarray:
    return masses / np.maximum(masses.sum(axis=0), 1e-300)


def _refit_matches(
    single: BaseEstimator, bag: np.ndarray, data: TrainingSet, weights: np.ndarray
) -> bool:
    """Test whether one member comes out the same from this bag."""
    member, table = single.fitted[0], single.inputs(data.table)
    X = single.own_columns(0, table.raw)
    # One changed row may move a single leaf of a tree, so a tree predicts them all.
    step = 1 if is_tree(member) else -(-data.n_rows // _MOST_PROBE_ROWS)
    probe = table.take(np.arange(0, data.n_rows, step))
    expected = single.predict(0, probe)
    trials: list[Any] = [(X[bag], data.y[bag], {})]
    if has_fit_parameter(member, "sample_weight"):
        trials.insert(0, (X, data.y, {"sample_weight": weights}))
    slack = 1e-6 * np.abs(expected).max()
    with config_context(enable_metadata_routing=False):
        twins = (clone(member).fit(X, y, **extra) for X, y, extra in trials)
        return any(
            np.allclose(
                replace(single, fitted=[twin]).predict(0, probe), expected, 0, slack
            )
            for twin in twins
        )
