"""Members and ensembles of other libraries, as they really behave."""

import pickle

import numpy as np
import pytest
import skops.io
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import config_context
from sklearn.base import clone, is_classifier
from sklearn.calibration import CalibratedClassifierCV
from sklearn.datasets import make_blobs
from sklearn.ensemble import (
    AdaBoostClassifier,
    BaggingClassifier,
    BaggingRegressor,
    RandomForestClassifier,
    RandomForestRegressor,
)
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression, Ridge, SGDRegressor
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MinMaxScaler, StandardScaler
from sklearn.svm import SVC, LinearSVC

import skoob
from tests.cases import WRAPPERS, noise, result, signal

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

X, Y = signal(150, positives=0.3)
TARGET = X[:, 0] + X[:, 1] ** 2
WEIGHTS = np.random.default_rng(0).uniform(1, 30, size=len(Y))
BLOBS, CODES = make_blobs([120, 40, 12], 3, cluster_std=1.5, random_state=0)
NAMES = np.array(["ant", "bee", "cat"])[CODES]

DROPS_WEIGHTS = CalibratedClassifierCV(make_pipeline(StandardScaler(), SVC()), cv=2)


class CarelessRidge(Ridge):
    def fit(self, X, y, sample_weight=None):
        return super().fit(X, y)


@pytest.mark.parametrize("wrapper", WRAPPERS)
@pytest.mark.parametrize("frozen", [False, True])
@pytest.mark.parametrize(
    ("bagging", "rows"),
    [
        (BaggingClassifier(DROPS_WEIGHTS, 3, random_state=0), noise(150)),
        (BaggingRegressor(CarelessRidge(), 3, random_state=0), (X, TARGET)),
    ],
    ids=["calibrated pipeline", "linear"],
)
def test_bagging_whose_members_drop_the_weights_is_refused(
    wrapper, frozen, bagging, rows
):
    estimator = FrozenEstimator(clone(bagging).fit(*rows)) if frozen else bagging
    with pytest.raises(ValueError, match=r"would leak.*BaggedClassifier"):
        wrapper(estimator).fit(*rows)


def test_such_bagging_is_refused_in_a_search_and_as_the_judge_of_a_whole_class():
    bagging = BaggingClassifier(DROPS_WEIGHTS, 3, random_state=0)
    for model in (
        skoob.OOBSearchCV(bagging, {"max_samples": [0.9]}, error_score="raise"),
        skoob.UnderBaggingClassifier(bagging, 2, minority_fraction=1.0, random_state=0),
    ):
        with pytest.raises(ValueError, match="would leak"):
            model.fit(X, Y)


@pytest.mark.parametrize(
    ("bagging", "y"),
    [
        (BaggingClassifier(CalibratedClassifierCV(LinearSVC(), cv=2)), Y),
        (BaggingClassifier(LogisticRegression(class_weight="balanced")), Y),
        (BaggingRegressor(SGDRegressor()), TARGET),
    ],
)
def test_members_that_only_vary_with_rows_of_weight_zero_are_accepted(bagging, y):
    tracker = skoob.OOBTrackingForest(bagging, 3, random_state=0).fit(X, y)
    assert tracker.n_estimators_ == 3


@pytest.mark.parametrize("kind", [RandomForestClassifier, RandomForestRegressor])
def test_a_frozen_monotonic_forest_accepts_its_own_targets_only(kind):
    forest = kind(5, monotonic_cst=[1, -1, 0, 0], random_state=0)
    y = Y if is_classifier(forest) else TARGET
    frozen = FrozenEstimator(forest.fit(X, y))
    for wrapper in WRAPPERS:
        assert wrapper(frozen).fit(X, y).estimator_.estimators_ == forest.estimators_
        with pytest.raises(ValueError, match="training rows"):
            wrapper(frozen).fit(X, y[::-1])


@pytest.mark.parametrize(
    "weights",
    [WEIGHTS, WEIGHTS.astype(np.float32), np.full(len(Y), 7)],
    ids=["uneven", "float32", "equal"],
)
@pytest.mark.parametrize(
    "ensemble",
    [
        RandomForestClassifier(),
        RandomForestClassifier(class_weight="balanced"),
        RandomForestClassifier(class_weight="balanced_subsample"),
        RandomForestRegressor(),
        BaggingClassifier(LogisticRegression()),
        BaggingRegressor(Ridge()),
    ],
    ids=str,
)
def test_a_frozen_ensemble_accepts_the_weights_of_its_fit(ensemble, weights):
    ensemble = clone(ensemble).set_params(n_estimators=8, random_state=0)
    y = noise(len(Y))[1] if is_classifier(ensemble) else TARGET
    missing = np.random.default_rng(1).random(X.shape) < 0.2
    table = np.where(missing, np.nan, X) if "Forest" in str(ensemble) else X
    grown = skoob.OOBTrackingForest(ensemble).fit(table, y, weights)
    for fitted in (ensemble.fit(table, y, sample_weight=weights), grown):
        tracker = skoob.OOBTrackingForest(FrozenEstimator(fitted))
        assert tracker.fit(table, y, weights).n_estimators_ == 8
        with pytest.raises(ValueError, match="training rows"):
            tracker.fit(table, y[::-1], weights)


class Numbering(GaussianNB):
    """Takes only the labels 0 to k - 1, as XGBoost does."""

    def fit(self, X, y, sample_weight=None):
        classes = np.unique(y).tolist()
        if classes != list(range(len(classes))):
            raise ValueError("Invalid classes inferred from unique values of `y`.")
        return super().fit(X, y, sample_weight)


@pytest.fixture(params=["stand-in", "xgboost"])
def numbering(request):
    if request.param == "stand-in":
        return Numbering()
    return pytest.importorskip("xgboost").XGBClassifier(n_estimators=3, n_jobs=1)


@pytest.mark.parametrize(
    "kind", [skoob.BaggedClassifier, skoob.UnderBaggingClassifier, *WRAPPERS]
)
def test_a_member_that_wants_numbered_classes_takes_any_labels(kind, numbering):
    model = kind(numbering, n_estimators=4, random_state=0)
    expected = result(model.fit(BLOBS, CODES))
    assert_array_equal(result(model.fit(BLOBS, NAMES)), expected)


def test_such_a_member_may_lack_a_class_and_still_predicts_labels(numbering):
    rows = np.flatnonzero((CODES != 1) | (np.cumsum(CODES == 1) == 1))  # one bee
    for y in (CODES[rows], NAMES[rows]):
        model = skoob.BaggedClassifier(numbering, 8, random_state=0).fit(BLOBS[rows], y)
        model = pickle.loads(pickle.dumps(model))
        assert (model.oob_decision_function_[CODES[rows] == 2, 2] > 0.5).mean() > 0.8
        assert {len(member.classes_) for member in model.estimators_} == {2, 3}
        for member in model.estimators_:
            winners = member.predict_proba(BLOBS).argmax(axis=1)
            assert_array_equal(member.predict(BLOBS), member.classes_[winners])
            assert member.score(BLOBS[rows], y) > 0.9


def test_renumbered_members_are_saved_without_a_private_class():
    model = skoob.BaggedClassifier(Numbering(), 2, random_state=0).fit(BLOBS, NAMES)
    saved = skops.io.dumps(model)
    types = skops.io.get_untrusted_types(data=saved)
    (own,) = [name for name in types if "skoob" in name]
    assert own.endswith(".BaggedClassifier")
    reloaded = skops.io.loads(saved, trusted=types)
    assert_array_equal(reloaded.predict(BLOBS), model.predict(BLOBS))


def test_classes_that_an_argument_names_are_never_renumbered():
    member = LogisticRegression(class_weight={0: 1, 1: 1, 2: 9})
    with pytest.raises(ValueError, match=r"class_weight|invalid literal"):
        skoob.BaggedClassifier(member, 2).fit(BLOBS, NAMES)


@pytest.mark.parametrize(
    "member",
    [
        make_pipeline(MinMaxScaler(), LogisticRegression()),
        CalibratedClassifierCV(GaussianNB(), cv=2),
        AdaBoostClassifier(n_estimators=2),
    ],
)
@pytest.mark.parametrize(
    ("kind", "weights"),
    [(skoob.UnderBaggingClassifier, None), (skoob.OOBTrackingForest, 1 + CODES)],
)
def test_routing_changes_nothing_for_a_member_without_requests(member, kind, weights):
    model = kind(member, n_estimators=3, random_state=0)
    expected = result(model.fit(BLOBS, NAMES, weights))
    with config_context(enable_metadata_routing=True):
        assert_array_equal(result(model.fit(BLOBS, NAMES, weights)), expected)


def test_a_step_that_requests_the_weights_gets_them():
    with config_context(enable_metadata_routing=True):
        steps = StandardScaler(), LogisticRegression()
        member = make_pipeline(*(s.set_fit_request(sample_weight=True) for s in steps))
        model = skoob.BaggedClassifier(member, 1, random_state=0).fit(X, Y, WEIGHTS)
    bag = model.estimators_samples_[0]
    assert_allclose(model.estimators_[0][0].mean_, np.average(X[bag], 0, WEIGHTS[bag]))
