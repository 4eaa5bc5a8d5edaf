"""scikit-learn's trees and bags. Every use of its private API is in this module."""

import copy
from typing import Any

import numpy as np

from .._tree.nodes import LEAF, SPLIT, Trees, starts_of

_TREE_CLASSES = {
    "DecisionTreeClassifier",
    "DecisionTreeRegressor",
    "ExtraTreeClassifier",
    "ExtraTreeRegressor",
}
_NODE_FIELDS = {
    "left_child",
    "right_child",
    "feature",
    "threshold",
    "impurity",
    "n_node_samples",
    "weighted_n_node_samples",
    "missing_go_to_left",
}


def is_sklearn_class(estimator: Any, names: set[str]) -> bool:
    """Test for one of scikit-learn's own classes: a subclass may behave otherwise."""
    kind = type(estimator)
    return kind.__name__ in names and kind.__module__.startswith("sklearn.")


def is_plain_tree(estimator: Any) -> bool:
    """Test for a tree with no kind of split that the kernels do not know."""
    return (
        is_sklearn_class(estimator, _TREE_CLASSES)
        and estimator.n_outputs_ == 1
        and set(estimator.tree_.__getstate__()["nodes"].dtype.names) == _NODE_FIELDS
    )


def node_order(tree: Any) -> np.ndarray:
    """List a tree's nodes as `import_tree` numbers them: siblings side by side."""
    inner = np.flatnonzero(tree.tree_.children_left >= 0)
    order = np.zeros(2 * len(inner) + 1, dtype=np.intp)
    order[1::2] = tree.tree_.children_left[inner]
    order[2::2] = tree.tree_.children_right[inner]
    return order


def import_tree(
    tree: Any, columns: np.ndarray, n_columns: int, outputs: np.ndarray, n_outputs: int
) -> Trees:
    """Convert a plain tree that read `columns` and predicts `outputs`.

    Thresholds stay float64, so on float32 values the routing is exactly its own.
    """
    source, order = tree.tree_, node_order(tree)
    is_inner = source.children_left >= 0
    tests = 2 * columns[np.maximum(source.feature, 0)] + (
        source.missing_go_to_left == 0
    )
    nodes = np.empty(len(order), dtype=SPLIT)
    nodes["threshold"] = source.threshold[order]
    nodes["test"] = tests[order]
    nodes["child"] = 2 * np.cumsum(is_inner)[order] - 1
    at_leaves = np.flatnonzero(~is_inner[order])
    values = source.value[:, 0].take(order[at_leaves], axis=0)
    kept = np.flatnonzero((values != 0) | (n_outputs == 1))
    owners, slots = np.divmod(kept, values.shape[1])
    sizes = np.bincount(owners, minlength=len(values))
    leaves = nodes.view(LEAF)
    leaves["inverted_first"][at_leaves] = ~starts_of(sizes)[:-1]
    leaves["size"][at_leaves] = sizes
    return Trees(
        n_outputs,
        nodes,
        starts_of([len(nodes)]),
        outputs[slots].astype(np.uint16),
        values.ravel()[kept],
        starts_of([len(kept)]),
        np.full(n_columns, -1),
        np.empty((1, 0), dtype=np.uint16),
    )


def is_bagging(ensemble: Any) -> bool:
    return is_sklearn_class(ensemble, {"BaggingClassifier", "BaggingRegressor"})


def knows_all_bags(ensemble: Any) -> bool:
    """After a warm start, `Bagging*` keeps the seeds of its last members only."""
    return not is_bagging(ensemble) or len(ensemble._seeds) == len(ensemble.estimators_)


def count_training_rows(ensemble: Any) -> int:
    return int(ensemble._n_samples)


def select_members(ensemble: Any, start: int, stop: int) -> Any:
    """Return a copy with only these members, which lists only their bags."""
    part = copy.copy(ensemble)
    part.estimators_ = ensemble.estimators_[start:stop]
    part.n_estimators = len(part.estimators_)
    if is_bagging(ensemble):
        part.estimators_features_ = ensemble.estimators_features_[start:stop]
        part._seeds = ensemble._seeds[start:stop]
    return part


def fit_more_members(ensemble: Any, X: Any, y: Any, **fit_params: Any) -> None:
    """Fit or warm-start an ensemble so that it still lists every bag."""
    earlier_seeds = getattr(ensemble, "_seeds", None)
    ensemble.fit(X, y, **fit_params)
    if not knows_all_bags(ensemble):
        ensemble._seeds = np.concatenate([earlier_seeds, ensemble._seeds])
