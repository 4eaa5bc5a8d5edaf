"""Rewrites a compiled forest as one of scikit-learn's."""

import numpy as np
from sklearn.base import BaseEstimator, clone, is_classifier

from .._core.sklearn_trees import build_tree
from .._data.cells import EMPTY
from .._engine.trees.nodes import (
    Trees,
    is_split,
    join_trees,
    left_child,
    missing_goes_right,
    split_column,
)
from .._engine.trees.statistics import node_statistics, tree_depth

# How scikit-learn marks a leaf's children, and its column and threshold.
_NO_CHILD, _UNDEFINED = -1, -2


def export_forest(
    forest: BaseEstimator, n_tried: int, signs: np.ndarray | None
) -> BaseEstimator:
    """Return a fitted `RandomForest*` or `ExtraTrees*` with a skoob forest's trees.

    Its splits tried `n_tried` columns, under the monotonic constraints `signs`.
    """
    trees = join_trees([part.trees for part in forest._ensemble.parts])
    _require_numbers(forest)
    thresholds = _narrow_thresholds(forest, trees)
    twin = _blank_forest(forest, len(trees)).set_params(monotonic_cst=signs)
    twin.estimator_ = clone(twin.estimator)
    arguments = {name: getattr(twin, name) for name in twin.estimator_params}
    twin.estimators_ = []
    for tree in range(len(trees)):
        blank = type(twin.estimator)(**arguments)
        member = _export_tree(blank, trees, tree, thresholds)
        member.max_features_ = n_tried
        _describe_data(member, forest, np.arange(trees.n_outputs, dtype=float))
        twin.estimators_.append(member)
    _describe_data(twin, forest, getattr(forest, "classes_", None))
    if hasattr(forest, "feature_names_in_"):
        twin.feature_names_in_ = forest.feature_names_in_
    return twin


def _blank_forest(forest: BaseEstimator, n_trees: int) -> BaseEstimator:
    # Imported here: it is slow to load, and only an export needs it.
    from sklearn import ensemble

    # The trees' own arguments, since the forest's may have been set after its fit.
    arguments = {**forest.get_params(), **forest._ensemble.parts[0].blank.get_params()}
    family = "ExtraTrees" if arguments["splitter"] == "random" else "RandomForest"
    task = "Classifier" if is_classifier(forest) else "Regressor"
    twin = getattr(ensemble, family + task)(n_trees, random_state=forest.random_state)
    unwanted = {"n_estimators", "oob_score", "random_state", "verbose", "warm_start"}
    shared = (twin.get_params().keys() & arguments.keys()) - unwanted
    return twin.set_params(**{name: arguments[name] for name in shared})


def _describe_data(
    twin: BaseEstimator, forest: BaseEstimator, classes: np.ndarray | None
) -> None:
    twin.n_features_in_, twin.n_outputs_ = forest.n_features_in_, 1
    if is_classifier(forest):
        twin.classes_, twin.n_classes_ = classes, len(forest.classes_)


def _export_tree(
    blank: BaseEstimator, trees: Trees, tree: int, thresholds: np.ndarray
) -> BaseEstimator:
    span = slice(trees.node_starts[tree], trees.node_starts[tree + 1])
    splits = trees.nodes[span]
    children, is_inner = left_child(splits), is_split(splits)
    statistics = node_statistics(trees, tree)
    nodes = {
        "left_child": np.where(is_inner, children, _NO_CHILD),
        "right_child": np.where(is_inner, children + 1, _NO_CHILD),
        "feature": np.where(is_inner, split_column(splits).astype(np.intp), _UNDEFINED),
        "threshold": thresholds[span],
        "missing_go_to_left": is_inner & ~missing_goes_right(splits),
        "impurity": statistics.impurities,
        "weighted_n_node_samples": statistics.weights,
        # Nodes keep no count of rows. Without weights, this is the number of draws.
        "n_node_samples": np.clip(np.round(statistics.weights), 1, 2**31),
    }
    depth = tree_depth(splits)
    return build_tree(blank, nodes, statistics.predictions, depth, trees.n_columns)


def _require_numbers(forest: BaseEstimator) -> None:
    schema = forest._ensemble.schema
    for column, kind in zip(schema.positions, schema.kinds, strict=True):
        if kind != EMPTY:
            raise ValueError(
                f"Cannot export: column {_name(forest, column)} holds {kind}, and "
                "scikit-learn's trees split only numbers. Encode it before the fit, "
                "for example with OrdinalEncoder in a ColumnTransformer."
            )


def _narrow_thresholds(forest: BaseEstimator, trees: Trees) -> np.ndarray:
    """Return each node's threshold for values that have been cast to float32."""
    thresholds = np.full(len(trees.nodes), float(_UNDEFINED))
    inner = np.flatnonzero(is_split(trees.nodes))
    columns = split_column(trees.nodes)[inner]
    order = np.argsort(columns)
    present, firsts = np.unique(columns[order], return_index=True)
    for column, nodes in zip(present, np.split(inner[order], firsts)[1:], strict=True):
        wide, positions = np.unique(
            trees.nodes["threshold"][nodes], return_inverse=True
        )
        if not _fits_float32(wide[np.isfinite(wide)]):
            raise ValueError(
                f"Cannot export: scikit-learn's trees read float32, which cannot tell "
                f"the values of column {_name(forest, column)} apart. Centre and scale "
                "it before the fit, for example with StandardScaler."
            )
        thresholds[nodes] = _narrow(wide)[positions]
    return thresholds


def _fits_float32(thresholds: np.ndarray) -> bool:
    """Test that none overflows, and that at least half of them stay distinct."""
    if np.abs(thresholds).max(initial=0) > np.finfo(np.float32).max:
        return False
    return 2 * len(np.unique(thresholds.astype(np.float32))) >= len(thresholds)


def _narrow(thresholds: np.ndarray) -> np.ndarray:
    """Return the largest float32 that goes left of each threshold."""
    nearest = thresholds.astype(np.float32)
    lower = np.nextafter(nearest, np.float32(-np.inf))
    return np.where(nearest <= thresholds, nearest, lower)


def _name(forest: BaseEstimator, column: int) -> str:
    names = getattr(forest, "feature_names_in_", None)
    return str(column) if names is None else repr(names[column])
