"""Tests whether the members of `Bagging*` really ignore rows of weight zero.

scikit-learn hands every row to a member whose `fit` takes weights, and marks the bag by
the weights alone. A member that drops them on the way learns its out-of-bag rows.
"""

import warnings
from dataclasses import replace

import numpy as np
from sklearn import config_context
from sklearn.base import BaseEstimator, clone
from sklearn.utils.validation import has_fit_parameter

from .._core.members import as_array, read_members
from .._core.sklearn_trees import is_tree, select_members
from .._utils.types import Rows

# Some members, such as SGD, vary with those rows without learning them. They agree
# with a trial's labels half the time, and so are refused once in 5,000 fits.
_N_TRIALS, _MOST_DISAGREEMENTS = 20, 2


def require_weights_honoured(fitted: BaseEstimator, X: Rows, y: np.ndarray) -> None:
    """Refuse members that follow the labels outside their bags. `y` is encoded."""
    single, member = read_members(fitted).select(0, 1), fitted.estimators_[0]
    if is_tree(member) or not has_fit_parameter(member, "sample_weight"):
        return
    bag = select_members(fitted, 0, 1).estimators_samples_[0]
    with (
        config_context(enable_metadata_routing=False),
        warnings.catch_warnings(action="ignore"),  # They concern made-up labels.
    ):
        learns = len(np.unique(bag)) < len(y) and _learns_outside(single, bag, X, y)
    if learns:
        raise ValueError(
            f"This {type(member).__name__} learns from rows of weight zero, which is "
            "how scikit-learn's Bagging* marks the rows outside a bag, so out-of-bag "
            "figures would leak. Use skoob's BaggedClassifier or BaggedRegressor, "
            "which give a member its bag's rows and no others."
        )


def _learns_outside(
    single: BaseEstimator, bag: np.ndarray, X: Rows, y: np.ndarray
) -> bool:
    """Run a sign test on pairs of refits that differ only in the out-of-bag labels."""
    X, counts = as_array(X), np.bincount(bag, minlength=len(y))
    outside, random = np.flatnonzero(counts == 0), np.random.default_rng(0)
    # Labels that the member can learn: on noise, a calibration would mute it.
    ranks = np.argsort(single.predict(0, X)[:, -1], kind="stable").argsort()
    learnable = np.sort(y)[ranks]
    # Evenly spread, so that a shuffle changes many labels even if a class is rare.
    spread = np.resize(random.permutation(np.unique(y)), len(outside))

    def refit() -> tuple[np.ndarray, np.ndarray]:
        labels = learnable.copy()
        labels[outside] = targets = random.permutation(spread)
        twin = clone(single.fitted[0])
        twin.fit(X[:, single.columns[0]], labels, sample_weight=counts.astype(float))
        predictions = replace(single, fitted=[twin]).predict(0, X[outside])
        if not len(single.classes):
            return targets[:, None], predictions
        return (targets[:, None] == single.classes).astype(float), predictions

    n_disagreements = 0
    for _ in range(_N_TRIALS):
        (targets, predictions), (other_targets, others) = refit(), refit()
        change = predictions - others
        n_disagreements += np.sum(change * (targets - other_targets)) <= 0
        unmoved = np.abs(change).max() <= 1e-9 * np.ptp(predictions)
        if unmoved or n_disagreements > _MOST_DISAGREEMENTS:
            return False
    return True
