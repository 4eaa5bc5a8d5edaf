"""scikit-learn's trees in each layout: plain, with categorical splits, and unknown."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import config_context
from sklearn.base import clone
from sklearn.datasets import load_breast_cancer, load_iris
from sklearn.ensemble import (
    ExtraTreesRegressor,
    RandomForestClassifier,
)
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import Ridge
from sklearn.model_selection import cross_validate
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.tree import DecisionTreeClassifier

import skoob
from skoob._core import sklearn_trees
from skoob._core.members import read_members
from tests.cases import WRAPPERS, result, signal
from tests.models import ESTIMATORS, assert_same_results, make, results

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
from_1_10 = pytest.mark.skipif(
    "categorical_features" not in RandomForestClassifier().get_params(),
    reason="needs scikit-learn 1.10",
)

RNG = np.random.default_rng(0)
LEVEL = RNG.integers(20, size=600)
PARITY = (LEVEL % 2) ^ (RNG.random(600) < 0.1)
NUMBERS = np.column_stack([LEVEL, RNG.normal(size=(600, 2))])
FRAME = pd.DataFrame(
    {"noise": NUMBERS[:, 1], "level": pd.Categorical([f"l{at}" for at in LEVEL])}
)
CATEGORICAL = {
    "codes": (RandomForestClassifier, {"categorical_features": [0]}, NUMBERS, 0),
    "text": (
        ExtraTreesRegressor,
        {"categorical_features": "from_dtype", "bootstrap": True},
        FRAME,
        1,
    ),
}


def categorical(case, **arguments):
    kind, own, X, _ = CATEGORICAL[case]
    return kind(30, random_state=0, **own, **arguments), X


def test_an_exported_forest_predicts_and_survives_a_pickle():
    X, y = load_iris(return_X_y=True)
    forest = skoob.ForestClassifier(10, random_state=0).fit(X, y)
    exported = pickle.loads(pickle.dumps(forest.to_sklearn()))
    assert_allclose(exported.predict_proba(X), forest.predict_proba(X))
    assert_array_equal(exported.estimators_[0].apply(X), forest.apply(X)[:, 0])
    assert read_members(exported).compiled


@pytest.mark.parametrize("known_layout", [True, False])
def test_a_frozen_forest_notices_two_swapped_rows(known_layout, monkeypatch):
    X, y = load_breast_cancer(return_X_y=True)
    forest = RandomForestClassifier(random_state=0).fit(X, y)
    if not known_layout:
        monkeypatch.setattr(sklearn_trees, "_NODE_FIELDS", {"left_child"})
    assert read_members(forest).compiled == known_layout
    tracker, rng = (
        skoob.OOBTrackingForest(FrozenEstimator(forest)),
        np.random.default_rng(0),
    )
    assert tracker.fit(X, y).oob_score_ > 0.9
    for _ in range(30):
        pair = [rng.choice(np.flatnonzero(y == label)) for label in (0, 1)]
        order = np.arange(len(y))
        order[pair] = pair[::-1]
        with pytest.raises(ValueError, match="training rows"):
            tracker.fit(X[order], y[order])


@from_1_10
@pytest.mark.parametrize("case", CATEGORICAL)
def test_categorical_splits_give_the_forests_own_figures(case):
    forest, X = categorical(case, oob_score=True)
    own = clone(forest).fit(X, PARITY)
    assert own.oob_score_ > 0.5
    for estimator in (forest, FrozenEstimator(own)):
        tracker, importance, scorer = (w(estimator).fit(X, PARITY) for w in WRAPPERS)
        assert_allclose(result(tracker), result(own))
        assert_allclose(list(tracker.staged_predict(X))[-1], own.predict(X))
        drops = np.sort(importance.importances_mean_)
        assert drops[-1] == importance.importances_mean_[CATEGORICAL[case][3]] > 0.2
        assert abs(drops[-2]) < 0.02
        wrong = PARITY != LEVEL % 2
        assert scorer.values_[wrong].mean() < scorer.values_[~wrong].mean() - 0.4
    with pytest.raises(ValueError, match="training rows"):
        skoob.DataOOBScorer(FrozenEstimator(own)).fit(
            X, np.append(1 - PARITY[0], PARITY[1:])
        )


@from_1_10
@pytest.mark.parametrize("case", CATEGORICAL)
def test_a_categorical_forest_grows_in_steps_into_that_of_one_fit(case):
    forest, X = categorical(case)
    expected = clone(forest).fit(X, PARITY).predict(X)
    tracker = skoob.OOBTrackingForest(forest, 12, warm_start=True, verbose=1)
    tracker.fit(X, PARITY).set_params(n_estimators=30).fit(X, PARITY)
    assert_allclose(tracker.predict(X), expected)
    search = skoob.OOBSearchCV(forest, {"n_estimators": [2, 30]}, error_score="raise")
    assert_allclose(search.fit(X, PARITY).predict(X), expected)


@from_1_10
def test_a_categorical_forest_has_intervals_and_sets_but_no_proximities():
    forest, X = categorical("text")
    model = skoob.OOBConformalRegressor(forest).fit(X[:400], PARITY[:400])
    low, high = model.predict_interval(X[400:]).T
    assert np.mean((low <= PARITY[400:]) & (PARITY[400:] <= high)) > 0.83
    forest, X = categorical("codes")
    model = skoob.OOBConformalClassifier(forest).fit(X[:400], PARITY[:400])
    assert model.predict_set(X[400:])[np.arange(200), PARITY[400:]].mean() > 0.83
    with pytest.raises(ValueError, match="categorical_features"):
        skoob.OOBProximity(forest).fit(X, PARITY)


@from_1_10
def test_a_categorical_tree_is_bagged_and_asked_with_the_raw_table():
    tree = DecisionTreeClassifier(max_depth=1, categorical_features="from_dtype")
    model = skoob.BaggedClassifier(tree, 20, random_state=0).fit(FRAME, PARITY)
    assert model.oob_score_ == pytest.approx(np.mean(PARITY == LEVEL % 2))


@from_1_10
@pytest.mark.parametrize("name", ESTIMATORS)
def test_routed_weights_reach_each_estimator_unasked(name):
    X, y = signal(120)
    weights = 1 + np.arange(len(y)) % 5
    expected = results(make(name).fit(X, y, sample_weight=weights), X)
    with config_context(enable_metadata_routing=True):
        pipeline = make_pipeline(make(name)).fit(X, y, sample_weight=weights)
    assert_same_results(results(pipeline[-1], X), expected)


@from_1_10
def test_with_routing_a_member_gets_weights_as_it_would_by_hand():
    X, y = signal(120)
    weights, member = (
        1 + np.arange(len(y)) % 5,
        make_pipeline(StandardScaler(), Ridge()),
    )
    with config_context(enable_metadata_routing=True):
        bagged = skoob.BaggedRegressor(member, 1).fit(X, y, weights)
        bag = bagged.estimators_samples_[0]
        member.fit(X[bag], y[bag], sample_weight=weights[bag] / weights.mean())
        assert_allclose(bagged.predict(X), member.predict(X))
        params = {"sample_weight": weights}
        assert len(cross_validate(bagged, X, y, params=params)["test_score"]) == 5
