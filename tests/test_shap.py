"""SHAP values, against their definition and against `shap`."""

import itertools
import math

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.datasets import load_breast_cancer, load_diabetes, load_wine
from sklearn.ensemble import RandomForestClassifier
from sklearn.exceptions import NotFittedError
from sklearn.naive_bayes import GaussianNB

import skoob
from skoob._data import Table
from skoob._engine.routes import attributing
from skoob._engine.trees.statistics import node_statistics
from tests.models import make


def mixed_table(n_rows, seed=0):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(
        {
            "x": rng.normal(size=n_rows),
            "few": rng.choice(["a", "b", "c", None], n_rows),
            "count": rng.choice([0, 1, 2, np.nan], n_rows),
            "many": rng.choice([f"v{n}" for n in range(20)], n_rows),
        }
    )
    return X, X["x"] + (X["few"] == "a") * X["count"].fillna(3) + rng.random(n_rows)


def by_definition(tree, X):
    """Average each column's gain over all the sets of other columns."""
    trees, n_columns = tree._trees, X.shape[1]
    weights, predictions = node_statistics(trees, 0)[:2]

    def worth(row, known, node=0):
        threshold, test, left = trees.nodes[node].tolist()
        if left < 0:
            return predictions[node]
        if test // 2 not in known:
            sides = (weights[n] * worth(row, known, n) for n in (left, left + 1))
            return sum(sides) / weights[node]
        value, start = row[test // 2], trees.arrays.level_starts[test // 2]
        value = value if start < 0 else trees.level_ranks[0, start + int(value)]
        right = test % 2 if np.isnan(value) else value > threshold
        return worth(row, known, left + int(right))

    values = np.zeros((*X.shape, trees.n_outputs))
    for row, own in zip(Table(X, tree._schema).values, values, strict=True):
        for column, size in np.ndindex(n_columns, n_columns):
            others = set(range(n_columns)) - {column}
            for known in itertools.combinations(others, size):
                gain = worth(row, {*known, column}) - worth(row, known)
                own[column] += gain / n_columns / math.comb(n_columns - 1, size)
    return values, worth(None, ())


@pytest.mark.twin
@pytest.mark.filterwarnings("ignore:Column")
@given(st.integers(0, 999), st.sampled_from([0, 2, 4]), st.sampled_from([None, 1, 3]))
def test_values_equal_their_definition(seed, n_classes, depth):
    X, y = mixed_table(40, seed)
    kind = skoob.TreeClassifier if n_classes else skoob.TreeRegressor
    y = pd.qcut(y, n_classes, labels=False) if n_classes else y
    weights = np.random.default_rng(seed).uniform(0.1, 3, 40)
    tree = kind(max_depth=depth, max_features=2, random_state=seed).fit(X, y, weights)
    new = mixed_table(3, seed + 1)[0]
    new.loc[0, ["x", "few"]] = np.nan, "unseen"
    values, expected = by_definition(tree, new)
    assert_allclose(np.atleast_3d(tree.shap_values(new)), values, atol=1e-12)
    assert_allclose(tree.expected_value_, expected)


@pytest.mark.parametrize("load", [load_diabetes, load_breast_cancer, load_wine])
def test_values_and_shapes_are_those_of_shap(load):
    shap = pytest.importorskip("shap")
    X, y = load(return_X_y=True)
    X = np.where(np.random.default_rng(0).random(X.shape) < 0.1, np.nan, X)
    X = X.astype(np.float32)
    forest = make("ForestRegressor" if load is load_diabetes else "ForestClassifier")
    explainer = shap.TreeExplainer(forest.fit(X, y).to_sklearn())
    ours, theirs = forest.shap_values(X[::5]), explainer.shap_values(X[::5])
    assert ours.shape == theirs.shape
    assert_allclose(ours, theirs, atol=1e-9 * np.abs(theirs).max())
    assert_allclose(forest.expected_value_, explainer.expected_value)


def test_values_add_up_at_a_depth_of_200():
    X, y = np.eye(201)[:, :200], np.random.default_rng(0).normal(size=201)
    tree = skoob.TreeRegressor(random_state=0).fit(X, y)
    assert tree.get_depth() == 200
    totals = tree.shap_values(X).sum(axis=1) + tree.expected_value_
    assert_allclose(totals, y, atol=1e-9)


@pytest.mark.parametrize(
    "name",
    [
        "TreeClassifier",
        "ForestClassifier",
        "ForestRegressor",
        "BaggedClassifier",
        "BaggedRegressor",
        "OOBTrackingForest",
        "DataOOBScorer",
    ],
)
def test_values_add_up_to_the_prediction_for_a_raw_frame(name):
    X, y = mixed_table(200)
    model = make(name)
    with pytest.raises(NotFittedError):
        model.shap_values(X)
    model.fit(X, y if "Regressor" in name else y > 1)
    predicted = getattr(model, "predict_proba", model.predict)(X)
    totals = model.shap_values(X).sum(axis=1) + model.expected_value_
    assert_allclose(totals, predicted, atol=1e-12)
    with pytest.raises(ValueError, match="same order"):
        model.shap_values(X.iloc[:, ::-1])


def test_a_calibrated_models_values_add_up_to_its_votes():
    X, y = mixed_table(400)
    model = make("UnderBaggingClassifier").fit(X, y > 2)
    votes = np.mean([tree.predict_proba(X) for tree in model.estimators_], axis=0)
    totals = model.shap_values(X).sum(axis=1) + model.expected_value_
    assert_allclose(totals, votes, atol=1e-12)
    assert not np.allclose(votes, model.predict_proba(X))


def test_threads_pauses_and_warm_starts_change_no_value(monkeypatch):
    X, y = mixed_table(300)
    expected = make("ForestRegressor").fit(X, y).shap_values(X)
    monkeypatch.setattr(attributing, "_NODES_PER_CALL", 1000)
    threaded = make("ForestRegressor", n_jobs=2).fit(X, y)
    assert_array_equal(threaded.shap_values(X), expected)
    assert_array_equal(threaded.shap_values(X[:1]), expected[:1])
    resumed = make("ForestRegressor", n_estimators=25, warm_start=True).fit(X, y)
    resumed.set_params(n_estimators=32).fit(X, y)
    assert_allclose(resumed.shap_values(X), expected, atol=1e-12)


@pytest.mark.twin
def test_a_tree_that_is_one_leaf_credits_no_column():
    tree = skoob.TreeRegressor().fit([[1.0], [1.0]], [2.0, 4.0])
    assert (tree.shap_values([[5.0]]).tolist(), tree.expected_value_) == ([[0]], 3)


def test_shap_draws_a_beeswarm_from_them():
    shap, pyplot = pytest.importorskip("shap"), pytest.importorskip("matplotlib.pyplot")
    pyplot.switch_backend("agg")
    X, y = mixed_table(100)
    forest = make("ForestClassifier").fit(X, y > 1)
    explanation = shap.Explanation(
        forest.shap_values(X)[..., 1],
        np.full(len(X), forest.expected_value_[1]),
        data=X.to_numpy(),
        feature_names=list(X),
    )
    axes = shap.plots.beeswarm(explanation, show=False)
    assert axes.get_yticklabels()[-1].get_text() == "x"
    pyplot.close("all")


@pytest.mark.parametrize("name", ["OOBTrackingForest", "DataOOBScorer"])
def test_a_wrapper_offers_what_its_ensemble_has_and_no_more(name):
    X, y = load_wine(return_X_y=True)
    names = {"apply", "feature_importances_", "to_sklearn", "to_onnx", "shap_values"}
    for inner, offered in [
        (GaussianNB(), set()),
        (RandomForestClassifier(), {"apply", "feature_importances_"}),
        (skoob.TreeClassifier(), names - {"to_sklearn"}),
        (None, names),
    ]:
        model = make(name, estimator=inner).fit(X, y)
        assert {each for each in names if hasattr(model, each)} == offered
    assert_array_equal(model.apply(X), model.estimator_.apply(X))
    assert_allclose(model.to_sklearn().predict_proba(X), model.predict_proba(X))
    assert model.n_classes_ == 3
