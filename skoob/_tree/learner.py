"""Turns a tree's arguments and a training set into what the grower needs."""

import math
from dataclasses import dataclass
from numbers import Integral
from typing import Any

import numpy as np

from .._arguments import FRACTION, NONE, Rules, instance, integer, number, one_of
from .._bags import Bags
from .._data import TrainingSet
from .binning import Binned, bin_columns
from .growing import grow_trees
from .nodes import Trees
from .splitting import ENTROPY, GINI, SQUARED_ERROR
from .workspace import Limits

DEFAULT_MAX_BINS = 2048
CRITERIA = {
    "gini": GINI,
    "entropy": ENTROPY,
    "log_loss": ENTROPY,
    "squared_error": SQUARED_ERROR,
}

_SHAPE_RULES: Rules = {
    "max_depth": (NONE, integer(1)),
    "min_samples_split": (integer(2), FRACTION),
    "min_samples_leaf": (integer(1), FRACTION),
    "min_weight_fraction_leaf": (number(0, 0.5),),
    "min_impurity_decrease": (number(0),),
    "max_features": (NONE, one_of("sqrt", "log2"), integer(1), FRACTION),
    "max_bins": (integer(2, 2**16 - 2),),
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
REGRESSOR_RULES: Rules = {**_SHAPE_RULES, "criterion": (one_of("squared_error"),)}


@dataclass(frozen=True, eq=False)
class Grower:
    """Grows trees with one set of arguments on one training set."""

    binned: Binned
    weights: np.ndarray
    limits: Limits

    def grow(self, data: TrainingSet, bags: Bags) -> Trees:
        return grow_trees(data, self.binned, self.weights, self.limits, bags)


def make_grower(tree: Any, data: TrainingSet, n_jobs: int | None) -> Grower:
    """Resolve the checked arguments of `tree`, and bin the table."""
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
    if isinstance(class_weight, dict):
        weights = weights * _class_factors(class_weight, data)[data.y]
    max_bins, code_counts = int(tree.max_bins), table.schema.code_counts
    binned = table.derive(
        ("bins", max_bins),
        lambda: bin_columns(table.values, code_counts, max_bins, n_jobs),
    )
    return Grower(binned, weights, limits)


def count_features(max_features: Any, n_columns: int) -> int:
    """Return how many columns a split tries."""
    if max_features is None:
        return n_columns
    if isinstance(max_features, str):
        shrink = math.sqrt if max_features == "sqrt" else math.log2
        return max(1, int(shrink(n_columns)))
    if isinstance(max_features, Integral):
        return min(int(max_features), n_columns)
    return max(1, int(max_features * n_columns))


def _count_rows(amount: Any, data: TrainingSet) -> int:
    if isinstance(amount, Integral):
        return int(amount)
    return math.ceil(amount * data.n_rows)


def _class_factors(class_weight: dict[Any, float], data: TrainingSet) -> np.ndarray:
    assert data.classes is not None
    labels = data.classes.tolist()
    unknown = [label for label in class_weight if label not in labels]
    # A fold may lack a class; only a class without a weight suggests a typo.
    if unknown and any(label not in class_weight for label in labels):
        raise ValueError(
            f"class_weight names {unknown}, but the classes are {labels}. Use those."
        )
    if not all(map(number(1e-15, 1e15).accepts, class_weight.values())):
        raise ValueError(
            "class_weight must hold positive numbers from 1e-15 to 1e15. To leave a "
            "class out, give its rows a sample_weight of 0."
        )
    return np.array([class_weight.get(label, 1.0) for label in labels], dtype=float)
