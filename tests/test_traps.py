"""Inputs on which out-of-bag figures easily leak or mislead, with the right result."""

import warnings

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.base import clone
from sklearn.ensemble import (
    BaggingClassifier,
    BaggingRegressor,
    ExtraTreesClassifier,
    RandomForestClassifier,
    RandomForestRegressor,
)
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import Ridge
from sklearn.metrics import accuracy_score, r2_score, roc_auc_score
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.svm import SVC

import skoob
from tests.cases import (
    MEMBERS,
    NEAREST,
    TAKING_WEIGHTS,
    WRAPPERS,
    above_chance,
    noise,
    result,
    signal,
)

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

RARE = noise(positives=0.1)[1]


def fit(wrapper, member, X, y, n_estimators=12, sample_weight=None, **options):
    member = MEMBERS[member] if isinstance(member, str) else member
    model = wrapper(member, n_estimators, random_state=0, **options)
    return model.fit(X, y, sample_weight=sample_weight)


def track(*arguments, **options):
    return fit(skoob.OOBTrackingForest, *arguments, **options)


@pytest.mark.parametrize("member", MEMBERS)
def test_nothing_is_learnt_from_noise(member):
    X, y = noise()
    assert not above_chance(track(member, X, y).oob_score_, len(y))
    values = fit(skoob.DataOOBScorer, member, X, y).values_
    assert not above_chance(np.nanmean(values), len(y))
    # Measured on a member's own rows, each column would seem to be worth over 0.1.
    drops = fit(skoob.OOBPermutationImportance, member, X, y).importances_mean_
    assert drops.mean() < 0.04


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"replacement": True},
        {"estimator": NEAREST},
        {"estimator": RandomForestClassifier(3)},
    ],
)
def test_balanced_bags_learn_nothing_from_noise(options):
    X, y = noise(500, positives=0.2)
    model = skoob.UnderBaggingClassifier(n_estimators=20, random_state=0, **options)
    # The balanced accuracy of 100 and 400 rows varies as the accuracy of 320 does.
    assert not above_chance(model.fit(X, y).oob_score_, 320)


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("wrapper", WRAPPERS)
@pytest.mark.parametrize("member", ["skoob forest", "random forest", "tree"])
def test_rows_copied_before_the_fit_get_a_warning(wrapper, member, container):
    X, y = (a.repeat(1 + 8 * RARE, axis=0) for a in (noise()[0], RARE))
    with pytest.warns(UserWarning, match=r"exact copies.*UnderBagging.*groups"):
        fit(wrapper, member, container(X), y, 3)


def test_true_repeats_in_every_class_get_no_such_warning():
    X, y = noise(positives=0.3)
    with warnings.catch_warnings(action="error"):
        skoob.ForestClassifier(random_state=0).fit(np.sign(X), y)
        skoob.ForestClassifier(random_state=0).fit(np.tile(X, (2, 1)), np.tile(y, 2))


@pytest.mark.parametrize("member", MEMBERS)
def test_rows_that_were_never_out_of_bag_are_unknown_and_not_scored(member):
    X, y = signal(gap=100)
    X[:, 1:] = X[:, :1]
    with pytest.warns(UserWarning, match="never out of bag") as caught:
        tracker = track(member, X, y, 3)
    unknown = tracker.oob_counts_ == 0
    (message,) = [str(warning.message) for warning in caught]
    assert f"{unknown.sum()} of 200 rows ({unknown[y == 0].sum()} of class 0" in message
    assert tracker.oob_score_ == 1
    assert_array_equal(np.isnan(tracker.oob_decision_function_).any(axis=1), unknown)
    values = fit(skoob.DataOOBScorer, member, X, y, 3).values_
    assert_array_equal(values, np.where(unknown, np.nan, 1))


@pytest.mark.parametrize(
    "member",
    [skoob.ForestRegressor(), RandomForestRegressor(), BaggingRegressor(), Ridge()],
)
def test_a_target_far_from_zero_is_scored_over_covered_rows(member):
    X, _ = noise()
    y = 1e6 + X[:, 0]
    tracker = track(member, X, y, 3)
    covered = tracker.oob_counts_ > 0
    assert not covered.all()
    assert tracker.oob_score_ > 0.9
    expected = r2_score(y[covered], tracker.oob_prediction_[covered])
    assert tracker.oob_score_ == pytest.approx(expected)


def test_class_weights_leave_the_rare_class_out_of_bag_in_skoob_s_forest():
    X, y = signal(6000, positives=0.05)
    model = skoob.ForestClassifier(class_weight="balanced", scoring="roc_auc")
    model.set_params(random_state=0).fit(X[:3000], y[:3000])
    held_out = roc_auc_score(y[3000:], model.predict_proba(X[3000:])[:, 1])
    assert model.oob_score_ == pytest.approx(held_out, abs=0.05)


def test_a_class_that_scikit_learn_puts_in_every_bag_gets_no_score():
    X, y = signal(600, positives=0.05)
    forest = RandomForestClassifier(class_weight="balanced")
    bags = clone(forest).set_params(n_estimators=3).fit(X, y).estimators_samples_
    if y[bags[0]].mean() < 0.25:
        pytest.skip("this scikit-learn's class weights leave the draw alone")
    with pytest.warns(UserWarning, match=r"class_weight.*UnderBaggingClassifier"):
        assert np.isnan(track(forest, X, y, 30, scoring="roc_auc").oob_score_)


class Recorder(GaussianNB):
    """Notes its rows, which carry their number in the last column."""

    def fit(self, X, y):
        self.rows_ = X[:, -1].astype(int)
        return super().fit(X, y)


@pytest.mark.parametrize(
    "model",
    [
        skoob.UnderBaggingClassifier(Recorder(), 4),
        skoob.UnderBaggingClassifier(Recorder(), 4, replacement=True),
        skoob.BaggedClassifier(Recorder(), 4, max_samples=0.3, stratify=True),
        skoob.OOBTrackingForest(Recorder(), 4),
        skoob.OOBTrackingForest(skoob.UnderBaggingClassifier(Recorder()), 4),
        skoob.OOBTrackingForest(BaggingClassifier(Recorder(), max_samples=0.5), 4),
    ],
)
def test_the_listed_bags_are_the_rows_that_the_members_received(model):
    X, y = noise(positives=0.1)
    X[:, -1] = np.arange(len(y))
    model = clone(model).set_params(random_state=0).fit(X, y)
    counts = np.zeros(len(y))
    for member, bag in zip(model.estimators_, model.estimators_samples_, strict=True):
        assert_array_equal(np.sort(member.rows_), np.sort(bag))
        counts += ~np.isin(np.arange(len(y)), bag)
    assert_array_equal(model.oob_counts_, counts)


@pytest.mark.parametrize("member", [None, NEAREST, SVC()])
@pytest.mark.parametrize(
    "columns", [{"max_features": 0.5}, {"bootstrap_features": True}]
)
def test_each_member_of_bagging_gets_its_own_columns(member, columns):
    X, y = signal()
    bagging = BaggingClassifier(member, **columns)
    scorer = fit(skoob.DataOOBScorer, bagging, X, y, 20)
    fitted, hits = scorer.estimator_, []
    for one, bag, own in zip(
        fitted.estimators_,
        fitted.estimators_samples_,
        fitted.estimators_features_,
        strict=True,
    ):
        hits.append(1.0 * (one.predict(X[:, own]) == y))
        hits[-1][bag] = np.nan
    assert_allclose(scorer.values_, np.nanmean(hits, axis=0))
    drops = fit(skoob.OOBPermutationImportance, bagging, X, y, 20).importances_mean_
    assert drops[0] > 3 * np.abs(drops[1:]).max()


@pytest.mark.parametrize("frozen", [False, True])
@pytest.mark.parametrize("wrapper", WRAPPERS)
@pytest.mark.parametrize(
    ("ensemble", "message"),
    [
        (ExtraTreesClassifier(2), "bootstrap=True"),
        (BaggingClassifier(n_estimators=2, bootstrap=False), "bootstrap=True"),
        (skoob.ForestClassifier(2, bootstrap=False), "bootstrap=True"),
    ],
)
def test_an_ensemble_without_usable_bags_is_refused(wrapper, ensemble, message, frozen):
    X, y = noise(60)
    ensemble = FrozenEstimator(clone(ensemble).fit(X, y)) if frozen else ensemble
    with pytest.raises(ValueError, match=message):
        wrapper(ensemble).fit(X, y)


@pytest.mark.parametrize("wrapper", WRAPPERS)
@pytest.mark.parametrize("member", MEMBERS)
def test_labels_are_opaque(wrapper, member):
    X, y = signal(60)
    expected = result(fit(wrapper, member, X, y, 3))
    for labels in ([1, 2], [-1, 1], ["no", "yes"]):
        found = result(fit(wrapper, member, X, np.array(labels)[y], 3))
        assert_array_equal(found, expected)


@pytest.mark.parametrize("member", [None, NEAREST, SVC()])
def test_three_positives_are_enough_on_every_seed(member):
    X, y = signal(positives=0.015, gap=10)
    for seed in range(10):
        model = skoob.UnderBaggingClassifier(member, 4, random_state=seed).fit(X, y)
        assert all(y[bag].any() for bag in model.estimators_samples_)


@pytest.mark.parametrize("lone", ["a", "c", "e"])
@pytest.mark.parametrize(
    "member",
    [
        KNeighborsClassifier(3),
        SVC(),
        BaggingClassifier(KNeighborsClassifier(3)),
        BaggingClassifier(make_pipeline(SVC())),
        MEMBERS["tree"],
    ],
)
def test_members_that_lack_a_class_vote_in_the_right_columns(member, lone):
    X, y = signal(60, gap=20)
    labels = np.array(["b", "d"])[y]
    X[0], labels[0] = -20, lone
    tracker = track(member, X, labels, 20)
    assert tracker.oob_decision_function_.shape == (60, 3)
    winners = tracker.classes_[tracker.oob_decision_function_.argmax(axis=1)]
    assert_array_equal(winners[1:], labels[1:])
    assert_array_equal(tracker.predict(X[1:]), labels[1:])
    values = fit(skoob.DataOOBScorer, member, X, labels, 20).values_
    assert values[0] == 0
    assert values[1:].min() > 0.5


@pytest.mark.parametrize("member", TAKING_WEIGHTS)
def test_the_score_is_weighted(member):
    X, y = signal(gap=4)
    X[:100] = noise()[0][200:]
    weights = np.repeat([1.0, 3.0], 100)
    tracker = track(member, X, y, 20, weights, scoring="accuracy")
    covered = tracker.oob_counts_ > 0
    truth, guess = y[covered], tracker.oob_decision_function_[covered].argmax(axis=1)
    expected = accuracy_score(truth, guess, sample_weight=weights[covered])
    assert tracker.oob_score_ == pytest.approx(expected)
    assert tracker.oob_errors_[-1] == pytest.approx(1 - expected)
    assert expected > accuracy_score(truth, guess)


@pytest.mark.parametrize(
    "ensemble",
    [
        skoob.ForestClassifier(bootstrap=False, max_samples=0.9),
        skoob.BaggedClassifier(NEAREST, bootstrap=False, max_samples=0.9),
        skoob.UnderBaggingClassifier(),
    ],
)
def test_a_row_of_weight_zero_is_left_out_of_draws_without_replacement(ensemble):
    X, y = signal()
    weights = np.arange(len(y)) != 7
    tracker = track(ensemble, X, y, sample_weight=weights)
    assert all(7 not in bag for bag in tracker.estimators_samples_)
    y[7] = 1 - y[7]
    assert track(ensemble, X, y, sample_weight=weights).oob_score_ == tracker.oob_score_


@pytest.mark.parametrize("wrapper", WRAPPERS)
@pytest.mark.parametrize(
    "ensemble",
    [
        skoob.ForestClassifier(max_samples=0.5),
        skoob.BaggedClassifier(MEMBERS["voter"], max_samples=0.5),
        RandomForestClassifier(max_samples=0.5),
        BaggingClassifier(max_samples=0.5),
    ],
)
def test_the_scale_of_the_weights_changes_nothing(wrapper, ensemble):
    X, y = signal(128)
    weights = np.tile([0.5, 1.5], 64)
    model = fit(wrapper, ensemble, X, y, 4, weights / weights.sum())
    assert {len(bag) for bag in model.estimator_.estimators_samples_} <= {63, 64}
    assert_array_equal(result(model), result(fit(wrapper, ensemble, X, y, 4, weights)))


@pytest.mark.parametrize("wrapper", WRAPPERS)
@pytest.mark.parametrize("member", MEMBERS)
def test_weights_of_one_are_no_weights(wrapper, member):
    X, y = signal(60)
    weighted = fit(wrapper, member, X, y, 3, np.ones(len(y)))
    assert_array_equal(result(weighted), result(fit(wrapper, member, X, y, 3)))


@pytest.mark.parametrize("member", MEMBERS)
def test_roc_auc_gets_probabilities(member):
    X, y = signal(positives=0.2, gap=1.5)
    tracker = track(member, X, y, 20, scoring="roc_auc")
    covered = tracker.oob_counts_ > 0
    truth, shares = y[covered], tracker.oob_decision_function_[covered, 1]
    assert tracker.oob_score_ == pytest.approx(roc_auc_score(truth, shares))
    assert tracker.oob_score_ > roc_auc_score(truth, shares > 0.5)


@pytest.mark.parametrize("member", ["skoob forest", "random forest", "tree"])
def test_a_continuous_noise_column_gets_no_importance(member):
    rng = np.random.default_rng(0)
    X = np.column_stack([rng.integers(2, size=1000), rng.normal(size=1000)])
    y = (X[:, 0] == 1) ^ (rng.random(1000) < 0.25)
    model = fit(skoob.OOBPermutationImportance, member, X, y, 30)
    real, false = model.importances_mean_
    assert model.impurity_importances_[1] > 0.5
    assert abs(false) < 0.25 * real
