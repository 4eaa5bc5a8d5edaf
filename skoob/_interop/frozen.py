"""Tests whether a frozen ensemble of scikit-learn's was fitted on the rows given."""

import math
from dataclasses import replace
from typing import Any

import numpy as np
from sklearn import config_context
from sklearn.base import clone
from sklearn.utils import check_array, compute_sample_weight
from sklearn.utils.validation import has_fit_parameter, validate_data

from .._core.members import as_array
from .._core.sklearn_trees import knows_all_bags, node_order, select_members
from .._data import TrainingSet
from .._engine.routing import route_each
from .._engine.votes import list_rows
from .sklearn_ensembles import read
from .zero_weights import require_weights_honoured

_MOST_PROBE_ROWS = 2000
_FLOATS = [np.float64, np.float32]
# Enough trees are checked to miss a row this rarely.
_CHANCE_UNCHECKED = 1e-4


def not_its_rows() -> ValueError:
    return ValueError(
        "X and y are not the frozen ensemble's training rows, in the order and with "
        "the weights of its fit, or it was warm-started on other rows or settings. "
        "Pass exactly those, or pass the ensemble unfrozen to have it refitted."
    )


def require_training_rows(fitted: Any, data: TrainingSet, sample_weight: Any) -> None:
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
    if members.select(0, 1).compiled:
        drawn = np.count_nonzero(ensemble.bags.draw(0, 1).counts)
        n_checked = math.ceil(-math.log(_CHANCE_UNCHECKED) * data.n_rows / drawn)
        matches = _tree_matches
    for at in np.unique(np.linspace(0, len(members) - 1, n_checked).round()).astype(
        int
    ):
        bag = select_members(fitted, at, at + 1).estimators_samples_[0]
        weightings = _list_weightings(data, sample_weight, class_weight, bag)
        if not matches(members.select(at, at + 1), bag, data, weightings):
            raise not_its_rows()
    require_weights_honoured(fitted, data.table.raw, data.y)


def _list_weightings(
    data: TrainingSet, sample_weight: Any, class_weight: Any, bag: np.ndarray
) -> list[np.ndarray]:
    """List the weights that scikit-learn may have given the member of this bag.

    They are multiplied in its order and precision, since their last bits break ties.
    """
    counts = np.bincount(bag, minlength=data.n_rows)
    of_rows: Any = 1.0
    of_bag: Any = 1.0
    if class_weight == "balanced_subsample":
        of_bag = compute_sample_weight("balanced", data.y, indices=bag)
    elif class_weight:
        of_rows = compute_sample_weight(class_weight, data.target.labels)
    # Recent releases draw by the rows' weights; older ones pass them on.
    passed = [np.ones(data.n_rows)]
    if sample_weight is not None:
        given = check_array(np.ravel(sample_weight), ensure_2d=False, dtype=_FLOATS)
        passed += [given * of_rows, data.row_weights * of_rows]  # as skoob passes them
    elif class_weight:
        passed += [passed[0] * of_rows]
    return [
        ((each * counts).astype(each.dtype) * of_bag).astype(each.dtype)
        for each in passed
    ]


def _tree_matches(
    single: Any, bag: np.ndarray, data: TrainingSet, weightings: list[np.ndarray]
) -> bool:
    """Test whether one tree's leaves hold exactly these rows, with these targets."""
    tree, counts = single.fitted[0], np.bincount(bag, minlength=data.n_rows)
    rows, starts = list_rows(counts[None] > 0)
    routes = single.routes(data.table)
    leaves = node_order(tree)[route_each(routes, rows, starts).leaves["node"]]
    if any(_leaves_match(tree, leaves, data.y[rows], w[rows]) for w in weightings):
        return True
    # scikit-learn 1.6 can send a missing value one way in `fit` and the other after,
    # and monotonic constraints clip the leaves.
    inexact = routes.has_missing or tree.monotonic_cst is not None
    return inexact and _refit_matches(single, bag, data, weightings)


def _leaves_match(
    tree: Any, leaves: np.ndarray, y: np.ndarray, weights: np.ndarray
) -> bool:
    if not weights.all():
        leaves, y, weights = (part[weights > 0] for part in (leaves, y, weights))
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
    single: Any, bag: np.ndarray, data: TrainingSet, weightings: list[np.ndarray]
) -> bool:
    """Test whether one member comes out the same from this bag."""
    member = single.fitted[0]
    X = as_array(data.table.raw)[:, single.columns[0]]
    # One changed row may move a single leaf of a tree, so a tree predicts them all.
    step = 1 if single.compiled else -(-data.n_rows // _MOST_PROBE_ROWS)
    probe = data.table.take(np.arange(0, data.n_rows, step))
    expected = single.predict(0, probe)
    trials: list[Any] = [(X[bag], data.y[bag], {})]
    if has_fit_parameter(member, "sample_weight"):
        trials[:0] = [(X, data.y, {"sample_weight": each}) for each in weightings]
    slack = 1e-6 * np.abs(expected).max()
    with config_context(enable_metadata_routing=False):
        twins = (clone(member).fit(X, y, **extra) for X, y, extra in trials)
        return any(
            np.allclose(
                replace(single, fitted=[twin]).predict(0, probe), expected, 0, slack
            )
            for twin in twins
        )
