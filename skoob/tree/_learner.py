"""Turns a tree's arguments and a training set into what the grower needs."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from numbers import Integral

import numpy as np
from scipy.sparse import issparse
from sklearn.base import BaseEstimator, clone

from .._bags import Bags
from .._core.members import TreeMembers
from .._data import Table, TrainingSet
from .._engine.columns.binning import Binned, bin_columns
from .._engine.columns.levels import Levels, list_levels
from .._engine.growth.growing import grow_trees
from .._engine.growth.retracing import retrace_bags
from .._engine.growth.workspace import Limits, Splitter, new_problem
from .._engine.routes.covers import with_covers
from .._engine.splits.sparse import SparseCodes, bin_sparse_columns
from .._engine.trees.criteria import (
    ABSOLUTE_ERROR,
    ENTROPY,
    GINI,
    POISSON,
    SQUARED_ERROR,
)
from .._engine.trees.nodes import Trees
from .._engine.trees.votes import Votes
from .._utils.arguments import (
    FRACTION,
    NONE,
    Rules,
    check_arguments,
    instance,
    integer,
    number,
    one_of,
)
from .._utils.types import Label
from ._constraints import CONSTRAINTS, read_constraints

DEFAULT_MAX_BINS = 2048
CRITERIA = {
    "gini": GINI,
    "entropy": ENTROPY,
    "log_loss": ENTROPY,
    "squared_error": SQUARED_ERROR,
    "friedman_mse": SQUARED_ERROR,
    "absolute_error": ABSOLUTE_ERROR,
    "poisson": POISSON,
}

_SHAPE_RULES: Rules = {
    "max_depth": (NONE, integer(1)),
    "min_samples_split": (integer(2), FRACTION),
    "min_samples_leaf": (integer(1), FRACTION),
    "min_weight_fraction_leaf": (number(0, 0.5),),
    "min_impurity_decrease": (number(0),),
    "max_features": (NONE, one_of("sqrt", "log2"), integer(1), FRACTION),
    "max_bins": (integer(2, 2**16 - 2),),
    "splitter": (one_of("best", "random"),),
    "monotonic_cst": (NONE, CONSTRAINTS),
}
CLASSIFIER_RULES: Rules = {
    **_SHAPE_RULES,
    "criterion": (one_of("gini", "entropy", "log_loss"),),
    "class_weight": (
        NONE,
        one_of("balanced", "balanced_subsample"),
        instance("a dict of weights by class", dict),
    ),
}
REGRESSOR_RULES: Rules = {
    **_SHAPE_RULES,
    "criterion": (
        one_of("squared_error", "friedman_mse", "absolute_error", "poisson"),
    ),
}


@dataclass(frozen=True, eq=False)
class TreeLearner:
    """A `Learner` that grows a batch of trees in one kernel call."""

    blank: BaseEstimator  # an estimator with the trees' arguments and classes
    binned: Binned
    sparse: SparseCodes | None
    levels: Levels
    weights: np.ndarray
    limits: Limits
    splitter: Splitter
    reweighs_classes: bool
    compiled = True

    def count_cells(self, n_rows: int, share: float) -> int:
        n_read: float = self.limits.max_features
        if self.sparse:
            n_read *= len(self.sparse.rows) / (n_rows * len(self.binned.sizes))
        return int(n_rows * max(max(n_read, 4) * share, 1))

    def fit(self, data: TrainingSet, bags: Bags) -> TreeMembers:
        grower = self.binned, self.sparse, self.levels, self.weights, self.limits
        trees = grow_trees(data, *grower, self.splitter, self._without_weightless(bags))
        return TreeMembers(
            with_covers(trees, data) if self.reweighs_classes else trees, self.blank
        )

    def retrace(self, data: TrainingSet, bags: Bags, trees: Trees) -> Iterator[Votes]:
        """Yield the leaves into which `fit` grew the rows of each tree's bag."""
        inputs = self.binned, self.levels, self.weights, self._without_weightless(bags)
        return retrace_bags(data, new_problem(data, *inputs), self.limits, trees)

    def _without_weightless(self, bags: Bags) -> Bags:
        if not self.weights.all():  # A class may have a weight of zero.
            bags = bags._replace(counts=bags.counts * (self.weights > 0))
            if not bags.counts.any(axis=1).all():
                raise ValueError(
                    "A bag holds only rows whose class_weight is 0. Use larger bags, "
                    "or drop those rows."
                )
        return bags


def make_tree_learner(
    tree: BaseEstimator, data: TrainingSet, n_jobs: int | None
) -> TreeLearner:
    """Check and resolve the arguments of `tree`, and bin the table."""
    check_arguments(tree, tree._rules)
    table = data.table
    class_weight = getattr(tree, "class_weight", None)
    limits = Limits(
        criterion=CRITERIA[tree.criterion],
        max_depth=int(tree.max_depth or 2**31),
        max_features=count_features(tree.max_features, table.schema.n_columns),
        min_split_rows=max(
            _count_rows(tree.min_samples_split, data),
            2 * _count_rows(tree.min_samples_leaf, data),
        ),
        min_leaf_rows=_count_rows(tree.min_samples_leaf, data),
        min_leaf_fraction=float(tree.min_weight_fraction_leaf),
        min_decrease=float(tree.min_impurity_decrease),
        balance_classes=isinstance(class_weight, str),
    )
    weights = data.row_weights
    if limits.criterion == POISSON and (data.y.min() < 0 or not data.y @ weights):
        raise ValueError(
            "criterion='poisson' needs a target that is never negative and not all "
            "zero. Use 'squared_error'."
        )
    if isinstance(class_weight, dict):
        weights = weights * read_class_weights(class_weight, data)[data.y]
    signs = read_constraints(tree.monotonic_cst, data)
    splitter = Splitter(tree.splitter == "random", signs)
    max_bins = int(tree.max_bins)
    binned = table.derive(("bins", max_bins), lambda: _bin(table, max_bins, n_jobs))
    blank = tree._blank_member(data)
    levels, reweighs = list_levels(data), class_weight is not None
    return TreeLearner(blank, *binned, levels, weights, limits, splitter, reweighs)


def _bin(
    table: Table, max_bins: int, n_jobs: int | None
) -> tuple[Binned, SparseCodes | None]:
    if issparse(table.matrix):
        return bin_sparse_columns(table.matrix, max_bins)
    is_ordered = table.schema.code_counts == 0
    ordered = table.values if is_ordered.all() else table.values[:, is_ordered]
    return bin_columns(ordered, max_bins, n_jobs), None


def count_features(max_features: float | str | None, n_columns: int) -> int:
    """Return how many columns a split tries."""
    if max_features is None:
        return n_columns
    if isinstance(max_features, str):
        shrink = math.sqrt if max_features == "sqrt" else math.log2
        return max(1, int(shrink(n_columns)))
    if isinstance(max_features, Integral):
        return min(int(max_features), n_columns)
    return max(1, int(max_features * n_columns))


def _count_rows(amount: float, data: TrainingSet) -> int:
    if isinstance(amount, Integral):
        return min(int(amount), data.n_rows + 1)
    return math.ceil(amount * data.n_rows)


def read_class_weights(
    class_weight: dict[Label, float], data: TrainingSet
) -> np.ndarray:
    """Return each class's weight, from a dict by label."""
    labels = data.target.classes.tolist()
    unknown = [label for label in class_weight if label not in labels]
    # A fold may lack a class; only a class without a weight suggests a typo.
    if unknown and any(label not in class_weight for label in labels):
        raise ValueError(
            f"class_weight names {unknown}, but the classes are {labels}. Use those."
        )
    weights = [class_weight.get(label, 1.0) for label in labels]
    usable = number(1e-15, 1e15).accepts
    if not (all(usable(w) or w == 0 for w in weights) and any(weights)):
        raise ValueError(
            "class_weight must hold numbers from 1e-15 to 1e15, or 0 to leave out some "
            f"of the classes. Got {class_weight!r}."
        )
    return np.array(weights, dtype=float)


def weigh_classes(
    tree: BaseEstimator, factors: np.ndarray, data: TrainingSet
) -> BaseEstimator:
    """Return a copy of `tree` whose classes weigh so many times as much."""
    if isinstance(own := tree.class_weight or {}, str):
        return tree  # Balanced classes stay balanced.
    weights = read_class_weights(own, data) * factors
    by_label = zip(data.target.classes.tolist(), weights.tolist(), strict=True)
    return clone(tree).set_params(class_weight=dict(by_label))
