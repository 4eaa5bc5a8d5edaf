"""scikit-learn's trees and bags. Every use of its private API is in this module."""

import copy
from types import SimpleNamespace
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, clone
from sklearn.utils import check_random_state

from .._engine.trees.nodes import LEAF, SPLIT, Trees, starts_of, write_leaf, write_split
from .._utils.types import ColumnLike, TableLike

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
# scikit-learn 1.10 adds these. Its `split_kind` is -1 for a leaf and 0 for a threshold.
_CATEGORY_FIELDS = {"left_cat_bitset", "split_kind"}


def _is_sklearn_class(estimator: BaseEstimator, names: set[str]) -> bool:
    """Test for one of scikit-learn's own classes: a subclass may behave otherwise."""
    kind = type(estimator)
    return kind.__name__ in names and kind.__module__.startswith("sklearn.")


def is_tree(estimator: BaseEstimator) -> bool:
    return _is_sklearn_class(estimator, _TREE_CLASSES) and estimator.n_outputs_ == 1


def has_categories(estimator: BaseEstimator) -> bool:
    """Test for a fitted tree or forest that encodes categorical columns itself."""
    return getattr(estimator, "is_categorical_", None) is not None


def is_plain_tree(estimator: BaseEstimator) -> bool:
    """Test for a tree with no kind of split that the kernels do not know."""
    return (
        is_tree(estimator)
        and not has_categories(estimator)
        and _is_known_layout(estimator.tree_.__getstate__()["nodes"].dtype)
    )


def _is_known_layout(node: np.dtype) -> bool:
    return set(node.names or ()) - _CATEGORY_FIELDS == _NODE_FIELDS


def encode_categories(forest: BaseEstimator, X: TableLike) -> np.ndarray:
    """Return `X` as a forest with categorical columns hands it to its trees."""
    return forest._validate_X_predict(X)


def node_order(tree: BaseEstimator) -> np.ndarray:
    """List a tree's nodes as `import_tree` numbers them: siblings side by side."""
    inner = np.flatnonzero(tree.tree_.children_left >= 0)
    order = np.zeros(2 * len(inner) + 1, dtype=np.intp)
    order[1::2] = tree.tree_.children_left[inner]
    order[2::2] = tree.tree_.children_right[inner]
    return order


def import_tree(
    tree: BaseEstimator,
    columns: np.ndarray,
    n_columns: int,
    outputs: np.ndarray,
    n_outputs: int,
) -> Trees:
    """Convert a plain tree that read `columns` and predicts `outputs`.

    Thresholds stay float64, so on float32 values the routing is exactly its own.
    """
    source, order = tree.tree_, node_order(tree)
    is_inner = source.children_left >= 0
    splits, at_leaves = np.empty(len(order), SPLIT), np.flatnonzero(~is_inner[order])
    write_split(
        splits,
        columns[np.maximum(source.feature, 0)][order],
        source.threshold[order],
        source.missing_go_to_left[order] == 0,
        2 * np.cumsum(is_inner)[order] - 1,
    )
    ends, leaves = order[at_leaves], np.empty(len(at_leaves), LEAF)
    values = source.value[:, 0].take(ends, axis=0)
    kept = np.flatnonzero((values != 0) | (n_outputs == 1))
    owners, slots = np.divmod(kept, values.shape[1])
    sizes = np.bincount(owners, minlength=len(values))
    weights, impurities = source.weighted_n_node_samples[ends], source.impurity[ends]
    with np.errstate(over="ignore"):  # As in skoob's own trees; routing needs neither.
        write_leaf(leaves, weights, impurities, starts_of(sizes)[:-1], sizes)
    splits.view("V16")[at_leaves] = leaves.view("V16")
    return Trees(
        n_outputs,
        splits,
        starts_of([len(splits)]),
        outputs[slots].astype(np.uint16),
        values.ravel()[kept],
        starts_of([len(kept)]),
        n_columns,
        np.empty(0, dtype=np.int64),
        np.empty(0, dtype=np.int64),
        np.empty((1, 0), dtype=np.uint16),
    )


def build_tree(
    blank: BaseEstimator,
    nodes: dict[str, np.ndarray],
    values: np.ndarray,
    depth: int,
    n_columns: int,
) -> BaseEstimator:
    """Make an unfitted tree a fitted one, from its nodes' fields and predictions."""
    from sklearn.tree._tree import NODE_DTYPE, Tree

    if not _is_known_layout(NODE_DTYPE):
        raise NotImplementedError(
            "This scikit-learn stores its trees in a layout that skoob does not know. "
            "Upgrade skoob, or export under scikit-learn 1.9 or 1.10."
        )
    n_nodes, n_outputs = values.shape
    packed = np.zeros(n_nodes, dtype=NODE_DTYPE)
    for field in _NODE_FIELDS:
        packed[field] = nodes[field]
    arguments = [n_columns, np.array([n_outputs], dtype=np.intp), 1]
    if "split_kind" in NODE_DTYPE.names:
        packed["split_kind"] = np.where(packed["left_child"] < 0, -1, 0)
        arguments.append(np.full(n_columns, -1, dtype=np.intp))  # No categories.
        blank.is_categorical_ = None
    blank.tree_ = Tree(*arguments)
    blank.tree_.__setstate__(
        {
            "max_depth": depth,
            "node_count": n_nodes,
            "nodes": packed,
            "values": values.reshape(n_nodes, 1, n_outputs),
        }
    )
    return blank


def is_forest(ensemble: BaseEstimator) -> bool:
    families, tasks = ["RandomForest", "ExtraTrees"], ["Classifier", "Regressor"]
    return _is_sklearn_class(ensemble, {a + b for a in families for b in tasks})


def is_bagging(ensemble: BaseEstimator) -> bool:
    return _is_sklearn_class(ensemble, {"BaggingClassifier", "BaggingRegressor"})


def knows_all_bags(ensemble: BaseEstimator) -> bool:
    """After a warm start, `Bagging*` keeps the seeds of its last members only."""
    return not is_bagging(ensemble) or len(ensemble._seeds) == len(ensemble.estimators_)


def draw_weights(ensemble: BaseEstimator) -> np.ndarray | None:
    """Return what the bags were drawn by: `sample_weight` times any class weights."""
    return ensemble._sample_weight


def without_members(ensemble: BaseEstimator) -> tuple[BaseEstimator, int]:
    """Return a light copy that still lists the bags, and its number of training rows.

    That number is 0 for a forest from `to_sklearn`, which has no bags.
    """
    light = copy.copy(ensemble)
    seeds = (getattr(member, "random_state", None) for member in ensemble.estimators_)
    light.estimators_ = [SimpleNamespace(random_state=seed) for seed in seeds]
    return light, int(getattr(ensemble, "_n_samples", 0))


def select_members(ensemble: BaseEstimator, start: int, stop: int) -> BaseEstimator:
    """Return a copy with only these members, which lists only their bags."""
    part = copy.copy(ensemble)
    part.estimators_ = ensemble.estimators_[start:stop]
    part.n_estimators = len(part.estimators_)
    if is_bagging(ensemble):
        part.estimators_features_ = ensemble.estimators_features_[start:stop]
        part._seeds = ensemble._seeds[start:stop]
    return part


def fit_more_members(
    ensemble: BaseEstimator, X: TableLike, y: ColumnLike, **fit_params: Any
) -> None:
    """Fit or warm-start an ensemble so that it still lists every bag."""
    if ensemble.warm_start and has_categories(ensemble):
        return _fit_more_categorical_trees(ensemble, X, y, **fit_params)
    earlier_seeds = getattr(ensemble, "_seeds", None)
    ensemble.fit(X, y, **fit_params)
    if not knows_all_bags(ensemble):
        ensemble._seeds = np.concatenate([earlier_seeds, ensemble._seeds])


def _fit_more_categorical_trees(
    forest: BaseEstimator, X: TableLike, y: ColumnLike, **fit_params: Any
) -> None:
    """scikit-learn refuses this, lest other rows get other codes. Ours are the same."""
    state, n_fitted = check_random_state(forest.random_state), len(forest.estimators_)
    state.randint(np.iinfo(np.int32).max, size=n_fitted)  # The earlier trees' seeds.
    more = clone(forest).set_params(n_estimators=forest.n_estimators - n_fitted)
    more.set_params(random_state=state).fit(X, y, **fit_params)
    forest.estimators_ = [*forest.estimators_, *more.estimators_]
