"""Proximities are the weights that a prediction gives the training rows."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import ensemble
from sklearn.frozen import FrozenEstimator
from sklearn.naive_bayes import GaussianNB
from sklearn.tree import DecisionTreeRegressor

import skoob
from skoob import OOBProximity
from skoob.proximity import _products
from tests.cases import signal
from tests.models import make
from tests.test_shap import mixed_table

pytestmark = pytest.mark.filterwarnings("ignore:.*never out of bag")

LEAVES = {"min_samples_leaf": 4}
OWN = [
    skoob.ForestRegressor(**LEAVES),
    skoob.ForestClassifier(**LEAVES),
    skoob.ForestClassifier(class_weight="balanced", **LEAVES),
    skoob.TreeRegressor(criterion="poisson", **LEAVES),
    DecisionTreeRegressor(**LEAVES),
]
SCIKIT = [
    ensemble.RandomForestRegressor(**LEAVES),
    ensemble.RandomForestClassifier(class_weight="balanced_subsample", **LEAVES),
    ensemble.ExtraTreesClassifier(bootstrap=True, **LEAVES),
    ensemble.BaggingRegressor(DecisionTreeRegressor(**LEAVES), max_features=0.75),
]
CASES = [(each, given) for each in OWN + SCIKIT for given in ("", "weights")]


@pytest.mark.parametrize(
    ("estimator", "given"), CASES + [(each, "groups") for each in OWN], ids=str
)
def test_proximities_times_the_targets_are_the_predictions(estimator, given):
    rng, (X, _) = np.random.default_rng(0), signal(200)
    y = targets = np.abs(X[:, 0] + rng.normal(size=200))
    if "Classifier" in repr(estimator):
        y = np.digitize(y, [0.5, 2.5])
        targets = np.eye(3)[y]
    arguments = {
        "sample_weight": rng.choice([0, 0.5, 1, 3], 200) if given else None,
        "groups": rng.integers(50, size=200) if given == "groups" else None,
    }
    model = make("OOBProximity", estimator=estimator).fit(X, y, **arguments)
    tracker = make("OOBTrackingForest", estimator=estimator).fit(X, y, **arguments)
    name = "oob_prediction_" if y is targets else "oob_decision_function_"
    expected = np.nan_to_num(getattr(tracker, name))
    assert_allclose(model.oob_proximities_ @ targets, expected, atol=1e-12)
    predict = getattr(model.estimator_, "predict_proba", model.estimator_.predict)
    assert_allclose(model.transform(X + 0.1) @ targets, predict(X + 0.1), atol=1e-12)
    groups = np.arange(200) if given != "groups" else arguments["groups"]
    assert not model.oob_proximities_.toarray()[groups[:, None] == groups].any()


def test_proximities_equal_their_definition_on_a_raw_frame_with_copies():
    X, y = mixed_table(60)
    X["many"] = X["x"] ** 2
    X, y = X.iloc[np.arange(80) % 60], y.iloc[np.arange(80) % 60]
    forest = make("ForestClassifier", max_depth=2).fit(X, y > 1)
    model = OOBProximity(FrozenEstimator(forest)).fit(X, y > 1)
    expected = np.zeros((80, 80))
    for leaves, bag in zip(forest.apply(X).T, forest.estimators_samples_, strict=True):
        counts = np.bincount(bag, minlength=80)
        mates = (leaves[:, None] == leaves) * counts
        expected += (counts == 0)[:, None] * mates / mates.sum(axis=1, keepdims=True)
    found = model.oob_proximities_.toarray()
    assert_allclose(found, expected / forest.oob_counts_[:, None])
    assert not found.diagonal(60).any()


@pytest.mark.twin
@pytest.mark.parametrize("classifies", [False, True])
def test_rows_that_were_grown_by_ranks_of_their_own_count_in_those_leaves(classifies):
    (X, y), rng = mixed_table(150), np.random.default_rng(0)
    forest = skoob.ForestRegressor(3, random_state=0)
    targets = y = y.to_numpy()
    if classifies:
        forest = skoob.ForestClassifier(3, class_weight={0: 0, 1: 2, 2: 1})
        targets = np.eye(3)[y := np.digitize(y, [0, 1.5])]
    model = OOBProximity(forest, random_state=0)
    model.fit(X, y, rng.integers(3, size=150), rng.integers(90, size=150))
    predict = getattr(model.estimator_, "predict_proba", model.estimator_.predict)
    assert_allclose(model.transform(X) @ targets, predict(X), atol=1e-12)


@pytest.mark.parametrize("n_columns", [3, 4])
def test_under_bagging_gives_its_votes(n_columns):
    X, y = mixed_table(400)
    X, y = X.iloc[:, :n_columns], (y > 3).astype(int)
    model = make("OOBProximity", estimator=skoob.UnderBaggingClassifier()).fit(X, y)
    votes = [tree.predict_proba(X)[:, 1] for tree in model.estimator_.estimators_]
    assert_allclose(model.transform(X) @ y, np.mean(votes, axis=0), atol=1e-12)


@pytest.mark.twin
@pytest.mark.parametrize("n_jobs", [1, 2])
def test_neighbours_are_the_largest_proximities(n_jobs, monkeypatch):
    monkeypatch.setattr(_products, "_TERMS_PER_BLOCK", 50)
    X, y = signal(60)
    model = OOBProximity(n_estimators=4, n_jobs=n_jobs, random_state=0).fit(X, y)
    for rows, matrix in [(None, model.oob_proximities_), (X, model.transform(X))]:
        values, indices = model.kneighbors(rows, n_neighbors=7)
        order = np.argsort(-matrix.toarray(), kind="stable")[:, :7]
        assert_array_equal(values, np.take_along_axis(matrix.toarray(), order, 1))
        assert_array_equal(indices, np.where(values > 0, order, -1))
    product = (model._reached @ model._shares).toarray()
    assert_allclose(model.oob_proximities_.toarray(), product)
    uncovered = model.estimator_.oob_counts_ == 0
    assert uncovered.any()
    assert_array_equal(model.kneighbors()[1][:, 0] == -1, uncovered)
    assert_array_equal(np.isnan(model.outlier_scores_), uncovered)


@pytest.mark.parametrize("kind", [skoob.ForestClassifier, skoob.ForestRegressor])
def test_rows_with_a_wrong_target_are_the_outliers(kind):
    X, y = signal(400, positives=0.2, gap=6)
    wrong = [*np.flatnonzero(y == 0)[:2], *np.flatnonzero(y == 1)[:2]]
    y[wrong] ^= 1
    scores = OOBProximity(kind(), random_state=0).fit(X, y).outlier_scores_
    for label in (0, 1):
        rows = np.flatnonzero(y == label)
        assert set(rows[np.argsort(scores[rows])[-2:]]) < set(wrong)


@pytest.mark.parametrize("kind", [skoob.ForestRegressor, ensemble.ExtraTreesRegressor])
def test_rounding_makes_no_outliers_of_targets_that_the_columns_fix(kind):
    X = np.random.default_rng(0).integers(5, size=(3000, 1))
    y = np.array([0.1, 0.7, 3.3, 4.9, 1000.3])[X[:, 0]]
    model = OOBProximity(kind(bootstrap=True), 50, random_state=0)
    assert_array_equal(model.fit(X, y).outlier_scores_, 0)
    y[7] *= 1.001
    assert model.fit(X, y).outlier_scores_.argmax() == 7


@pytest.mark.parametrize(
    "estimator",
    [
        GaussianNB(),
        ensemble.BaggingClassifier(GaussianNB()),
        skoob.UnderBaggingClassifier(skoob.ForestClassifier()),
    ],
    ids=repr,
)
def test_members_that_are_not_trees_are_refused(estimator):
    with pytest.raises(ValueError, match="single trees"):
        OOBProximity(estimator).fit(*signal())


def test_a_frozen_forest_needs_its_own_weights_and_must_stay_as_it_was():
    X, y = signal()
    forest = make("ForestClassifier").fit(X, y, 1 + y)
    model = OOBProximity(FrozenEstimator(forest))
    with pytest.raises(ValueError, match="other sample_weight"):
        model.fit(X, y, 2 - y)
    model.fit(X, y)
    with pytest.raises(ValueError, match="n_neighbors"):
        model.kneighbors(n_neighbors=201)
    model.estimator_.fit(X, y[::-1])
    with pytest.raises(ValueError, match="refitted"):
        model.transform(X)


def test_the_matrix_is_neither_saved_nor_kept_by_a_new_fit():
    X, y = signal()
    model = make("OOBProximity").fit(X, y)
    size, matrix = len(pickle.dumps(model)), model.oob_proximities_
    assert len(saved := pickle.dumps(model)) == size
    assert (pickle.loads(saved).oob_proximities_ != matrix).nnz == 0
    assert model.fit(X[:90], y[:90]).oob_proximities_.shape == (90, 90)


def test_a_saved_leaf_that_points_beyond_the_rows_is_refused():
    state = make("OOBProximity").fit(*signal()).__getstate__()
    state["_shares"][1][0] = 200
    with pytest.raises(ValueError, match="damaged"):
        object.__new__(OOBProximity).__setstate__(state)
