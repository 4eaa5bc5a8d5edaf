"""The estimators and kinds of member that tests of the `estimator` rule cross."""

import numpy as np
from sklearn.ensemble import (
    BaggingClassifier,
    ExtraTreesClassifier,
    RandomForestClassifier,
)
from sklearn.linear_model import RidgeClassifier
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.tree import DecisionTreeClassifier

import skoob

WRAPPERS = [
    skoob.OOBTrackingForest,
    skoob.OOBPermutationImportance,
    skoob.DataOOBScorer,
]
NEAREST = KNeighborsClassifier(1)

# Each remembers its rows, so that a leak shows as a score far above chance.
BAGGED_BY_SKOOB = {
    "skoob forest": skoob.ForestClassifier(),
    "skoob under-bagging": skoob.UnderBaggingClassifier(),
    "tree": DecisionTreeClassifier(),
    "pipeline": make_pipeline(StandardScaler(), NEAREST),
}
SCIKIT_ENSEMBLES = {
    "random forest": RandomForestClassifier(),
    "extra trees": ExtraTreesClassifier(bootstrap=True),
    "bagged trees": BaggingClassifier(max_features=0.75),
    "bagged neighbours": BaggingClassifier(NEAREST, bootstrap_features=True),
}
MEMBERS = {**BAGGED_BY_SKOOB, **SCIKIT_ENSEMBLES, "voter": RidgeClassifier()}
TAKING_WEIGHTS = [name for name in MEMBERS if name != "pipeline"]


def noise(n_rows=300, positives=0.5):
    """Rows whose labels are independent of them."""
    rng = np.random.default_rng(0)
    y = np.arange(n_rows) < round(positives * n_rows)
    return rng.normal(size=(n_rows, 4)), rng.permutation(y).astype(int)


def signal(n_rows=200, positives=0.5, gap=2.0):
    """Rows whose first column lies `gap` higher in the positive class."""
    X, y = noise(n_rows, positives)
    X[:, 0] += gap * y
    return X, y


def above_chance(score, n_rows):
    """Test for a share of right answers over three standard errors above a half."""
    return not score <= 0.5 + 3 * 0.5 / np.sqrt(n_rows)


def result(model):
    """Return a fitted estimator's main out-of-bag result."""
    for name in ("values_", "importances_mean_", "oob_decision_function_"):
        if hasattr(model, name):
            return getattr(model, name)
    return model.oob_prediction_
