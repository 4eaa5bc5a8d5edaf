"""What the tracker, importance and data values make of their `estimator`."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.base import clone, is_classifier
from sklearn.cluster import KMeans
from sklearn.ensemble import (
    BaggingClassifier,
    BaggingRegressor,
    ExtraTreesClassifier,
    ExtraTreesRegressor,
    RandomForestClassifier,
    RandomForestRegressor,
)
from sklearn.exceptions import NotFittedError
from sklearn.feature_selection import SelectKBest
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.model_selection import GridSearchCV
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

import skoob
from tests.cases import MEMBERS, NEAREST, WRAPPERS, above_chance, noise, result, signal

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

X, Y = signal(120, positives=0.3)
TARGET = 100 + X[:, 0] + X[:, 1] ** 2
WEIGHTS = np.random.default_rng(0).integers(0, 4, size=len(Y)) * 2.5

ENSEMBLES = {
    "skoob forest": skoob.ForestClassifier(),
    "skoob regression": skoob.ForestRegressor(oob_score=False),
    "skoob bagging": skoob.BaggedClassifier(GaussianNB()),
    "skoob under-bagging": skoob.UnderBaggingClassifier(),
    "forest": RandomForestClassifier(),
    "stumps": RandomForestClassifier(max_depth=1),
    "small bags": RandomForestClassifier(max_samples=0.4, min_samples_leaf=5),
    "class weights": RandomForestClassifier(max_depth=2, class_weight={0: 1, 1: 1.5}),
    "bag weights": RandomForestClassifier(class_weight="balanced_subsample"),
    "pruned": RandomForestClassifier(ccp_alpha=0.02, max_leaf_nodes=8),
    "extra trees": ExtraTreesClassifier(bootstrap=True, max_depth=3),
    "regression": RandomForestRegressor(max_depth=2),
    "medians": RandomForestRegressor(criterion="absolute_error", max_depth=3),
    "poisson": ExtraTreesRegressor(bootstrap=True, criterion="poisson"),
    "bagged trees": BaggingClassifier(max_features=0.5, bootstrap_features=True),
    "pasted trees": BaggingRegressor(max_samples=0.5, bootstrap=False),
    "bagged linear": BaggingClassifier(LogisticRegression(), max_features=0.75),
    "bagged ridge": BaggingRegressor(Ridge()),
    "bagged neighbours": BaggingRegressor(KNeighborsRegressor()),
    "bagged pipeline": BaggingClassifier(make_pipeline(StandardScaler(), NEAREST)),
}


def prepare(name, n_estimators=10):
    ensemble = clone(ENSEMBLES[name]).set_params(n_estimators=n_estimators)
    return ensemble.set_params(random_state=0), Y if is_classifier(ensemble) else TARGET


@pytest.mark.parametrize("wrapper", WRAPPERS)
@pytest.mark.parametrize("name", ENSEMBLES)
def test_a_frozen_ensemble_gives_what_a_refit_would_without_one(wrapper, name):
    ensemble, y = prepare(name, 4)
    refitted = wrapper(ensemble, random_state=0).fit(X, y)
    assert not hasattr(ensemble, "n_features_in_")
    frozen = wrapper(FrozenEstimator(ensemble.fit(X, y)), random_state=0).fit(X, y)
    assert vars(frozen.estimator_).keys() == vars(ensemble).keys()
    assert_allclose(result(frozen), result(refitted))


@pytest.mark.parametrize(
    "name", [name for name in ENSEMBLES if not name.startswith("skoob")]
)
def test_scikit_learn_s_ensembles_get_their_own_out_of_bag_predictions(name):
    ensemble, y = prepare(name, 30)
    ensemble.set_params(oob_score=ensemble.bootstrap).fit(X, y)
    tracker = skoob.OOBTrackingForest(FrozenEstimator(ensemble)).fit(X, y)
    if ensemble.bootstrap:
        assert_allclose(result(tracker), result(ensemble))
    assert_array_equal(tracker.predict(X), ensemble.predict(X))


def shuffled(values):
    return np.random.default_rng(0).permutation(values)


def one_changed(y):
    y = y.copy()
    y[5] = 1 - y[5]
    return y


OTHER_ROWS = {
    "both shuffled": lambda y: (shuffled(X), shuffled(y)),
    "X shuffled": lambda y: (shuffled(X), y),
    "y shuffled": lambda y: (X, shuffled(y)),
    "labels renamed": lambda y: (X, y + 1),
    "labels swapped": lambda y: (X, 1 - y),
    "a row fewer": lambda y: (X[:-1], y[:-1]),
    "rescaled": lambda y: (10 * X + 5, y),
}


@pytest.mark.parametrize("name", ENSEMBLES)
def test_a_frozen_ensemble_refuses_rows_that_are_not_its_own(name):
    ensemble, y = prepare(name)
    frozen = FrozenEstimator(ensemble.fit(X, y))
    for change, make in OTHER_ROWS.items():
        for wrapper in WRAPPERS if change == "both shuffled" else WRAPPERS[:1]:
            with pytest.raises(ValueError, match="training rows"):
                wrapper(frozen).fit(*make(y))


@pytest.mark.parametrize(
    "name", ["skoob bagging", "stumps", "small bags", "regression"]
)
def test_a_frozen_ensemble_notices_one_changed_label(name):
    ensemble, y = prepare(name, 40)
    with pytest.raises(ValueError, match="training rows"):
        skoob.DataOOBScorer(FrozenEstimator(ensemble.fit(X, y))).fit(X, one_changed(y))


@pytest.mark.parametrize(
    "name", ["skoob forest", "stumps", "class weights", "medians", "bagged trees"]
)
@pytest.mark.parametrize(
    ("table", "weights"),
    [
        (X, WEIGHTS),
        (pd.DataFrame(X, columns=list("abcd")), None),
        (sparse.csr_array(X * (X > 0)), None),
        (np.where(X > 1.5, np.nan, X), None),
        (1 + X * 1e-7, None),
    ],
    ids=["weights", "frame", "sparse", "missing", "between float32 values"],
)
def test_a_frozen_ensemble_accepts_its_own_rows_after_a_pickle(name, table, weights):
    ensemble, y = prepare(name, 4)
    if name == "medians" and table is not X:
        ensemble.set_params(criterion="squared_error")  # Medians refuse NaN.
    y = np.array(["no", "yes"])[y] if name == "stumps" else y
    ensemble = pickle.loads(pickle.dumps(ensemble.fit(table, y, sample_weight=weights)))
    tracker = skoob.OOBTrackingForest(FrozenEstimator(ensemble))
    tracker.fit(table, y, sample_weight=weights)
    staged = tracker.staged_predict_proba if y is not TARGET else tracker.staged_predict
    own = ensemble.predict_proba if y is not TARGET else ensemble.predict
    assert_allclose(list(staged(table))[-1], own(table))


def test_missing_values_do_not_hide_other_rows_from_a_frozen_forest():
    rng = np.random.default_rng(0)
    table, target = rng.normal(size=(6000, 2)), rng.normal(size=6000)
    table[rng.random(table.shape) < 0.1] = np.nan
    forest = RandomForestRegressor(1, random_state=0).fit(table, target)
    scorer = skoob.DataOOBScorer(FrozenEstimator(forest)).fit(table, target)
    with pytest.raises(ValueError, match="training rows"):
        scorer.fit(table[::-1], target[::-1])
    for row in forest.estimators_samples_[0][:10]:
        # Too little to move a split, so that only the row's own leaf changes.
        changed = target + 1e-3 * (np.arange(6000) == row)
        with pytest.raises(ValueError, match="training rows"):
            scorer.fit(table, changed)


@pytest.mark.parametrize("kind", [RandomForestClassifier, ExtraTreesClassifier])
@pytest.mark.parametrize("change", ["nothing", "rows", "max_samples"])
def test_a_frozen_forest_is_refused_if_a_warm_start_made_its_bags_stale(kind, change):
    forest = kind(30, bootstrap=True, warm_start=True, random_state=0).fit(X, Y)
    rows = (shuffled(X), shuffled(Y)) if change == "rows" else (X, Y)
    forest.set_params(n_estimators=31, max_samples=0.5 if "max" in change else None)
    tracker = skoob.OOBTrackingForest(FrozenEstimator(forest.fit(*rows)))
    if change == "nothing":
        assert tracker.fit(*rows).n_estimators_ == 31
        return
    for offered in (rows, (X, Y)):
        with pytest.raises(ValueError, match="warm-started"):
            tracker.fit(*offered)


@pytest.mark.parametrize("wrapper", WRAPPERS)
def test_frozen_bagging_that_has_lost_its_bags_is_refused(wrapper):
    bagging = BaggingClassifier(n_estimators=5, warm_start=True).fit(X, Y)
    bagging.set_params(n_estimators=8).fit(X, Y)
    with pytest.raises(ValueError, match="lost the bags"):
        wrapper(FrozenEstimator(bagging)).fit(X, Y)


@pytest.mark.parametrize("name", ["skoob forest", "forest", "bagged trees"])
def test_a_fitted_tracker_may_be_frozen_in_turn(name):
    ensemble, y = prepare(name)
    tracker = skoob.OOBTrackingForest(ensemble).fit(X, y)
    scorer = skoob.DataOOBScorer(FrozenEstimator(tracker)).fit(X, y)
    assert_array_equal(scorer.values_, skoob.DataOOBScorer(ensemble).fit(X, y).values_)


FITTED = GaussianNB().fit(X, Y)


@pytest.mark.parametrize("wrapper", WRAPPERS)
@pytest.mark.parametrize(
    ("estimator", "error", "message"),
    [
        (FrozenEstimator(FITTED), ValueError, "no bags"),
        (
            make_pipeline(StandardScaler(), FrozenEstimator(FITTED)),
            ValueError,
            "frozen",
        ),
        (FrozenEstimator(RandomForestClassifier()), NotFittedError, "not fitted"),
        (FrozenEstimator(skoob.ForestClassifier()), NotFittedError, "not fitted"),
        (KMeans(2), ValueError, "classifier or a regressor"),
        (RandomForestClassifier, ValueError, "estimator instance"),
        (RandomForestClassifier(0), ValueError, "n_estimators"),
    ],
)
def test_an_estimator_that_cannot_be_bagged_is_refused(
    wrapper, estimator, error, message
):
    with pytest.raises(error, match=message):
        wrapper(estimator).fit(X, Y)


@pytest.mark.parametrize("wrapper", WRAPPERS)
@pytest.mark.parametrize("name", ["skoob forest", "forest", "bagged trees"])
def test_outer_arguments_override_the_ensemble_s_unless_they_are_none(wrapper, name):
    ensemble, y = prepare(name, 3)
    names = ("n_estimators", "random_state", "n_jobs")
    own = wrapper(ensemble).fit(X, y).estimator_.get_params()
    assert [own[name] for name in names] == [3, 0, None]
    outer = wrapper(ensemble, 4, random_state=7, n_jobs=1).fit(X, y).estimator_
    assert [outer.get_params()[name] for name in names] == [4, 7, 1]


@pytest.mark.parametrize(
    ("estimator", "n_members"),
    [
        (None, 500),
        (GaussianNB(), 100),
        (make_pipeline(StandardScaler(), skoob.ForestClassifier(2)), 25),
    ],
)
def test_the_default_member_count_depends_on_the_estimator(estimator, n_members):
    tracker = skoob.OOBTrackingForest(estimator).fit(X, Y)
    assert len(tracker.estimators_) == n_members


@pytest.mark.parametrize("wrapper", [skoob.OOBTrackingForest, skoob.DataOOBScorer])
def test_a_grid_reaches_into_the_default_estimator(wrapper):
    search = GridSearchCV(wrapper(None, 5), {"estimator__max_depth": [1]}, cv=2)
    assert search.fit(X, Y).best_estimator_.estimator_.max_depth == 1


def test_no_step_of_a_pipeline_sees_a_label_outside_its_bag():
    wide, y = np.random.default_rng(0).normal(size=(100, 1000)), noise(100)[1]
    selected = SelectKBest(k=20).fit_transform(wide, y)
    tracker = skoob.OOBTrackingForest(GaussianNB(), 20, random_state=0)
    assert above_chance(tracker.fit(selected, y).oob_score_, len(y))
    tracker.set_params(estimator=make_pipeline(SelectKBest(k=20), GaussianNB()))
    assert not above_chance(tracker.fit(wide, y).oob_score_, len(y))


@pytest.mark.parametrize("member", [SVC(), BaggingClassifier(SVC())])
def test_members_without_probabilities_vote(member):
    tracker = skoob.OOBTrackingForest(member, 20, random_state=0).fit(X, Y)
    votes = tracker.oob_decision_function_ * tracker.oob_counts_[:, None]
    assert_allclose(votes, votes.round())
    assert tracker.oob_score_ > 0.75


@pytest.mark.parametrize("member", MEMBERS)
def test_a_progress_bar_changes_no_result(member):
    tracker = skoob.OOBTrackingForest(MEMBERS[member], 12, random_state=0)
    quiet = tracker.fit(X, Y).oob_errors_
    assert_array_equal(tracker.set_params(verbose=1).fit(X, Y).oob_errors_, quiet)
