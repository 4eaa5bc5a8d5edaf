"""The tracker's curves, against naive twins and fresh fits."""

import pickle

import numpy as np
import pandas as pd
import pytest
import skops.io
from hypothesis import given
from hypothesis import strategies as st
from joblib import parallel_config
from sklearn.base import clone
from sklearn.datasets import load_digits, make_classification, make_regression
from sklearn.ensemble import (
    BaggingClassifier,
    RandomForestClassifier,
    RandomForestRegressor,
)
from sklearn.feature_selection import SelectKBest
from sklearn.frozen import FrozenEstimator
from sklearn.metrics import confusion_matrix, r2_score, roc_auc_score
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline

from skoob import (
    BaggedClassifier,
    ForestClassifier,
    ForestRegressor,
    OOBTrackingForest,
)
from skoob.tracking._convergence import remaining_gain
from tests.checks import bagged_checks

pytestmark = pytest.mark.filterwarnings("ignore:.*never out of bag")

X, y = make_classification(300, 6, n_informative=4, flip_y=0.1, random_state=0)
X_NUMBERS, NUMBERS = make_regression(300, 4, noise=20, random_state=0)
DIGITS, FIGURES = load_digits(return_X_y=True)
CURVES = ["oob_errors_", "oob_error_std_", "oob_coverage_", "oob_scores_", "oob_score_"]


def assert_same_figures(one, other):
    for name in [*CURVES, "n_estimators_", "stopped_early_", "oob_counts_"]:
        np.testing.assert_equal(getattr(one, name), getattr(other, name), err_msg=name)


def naive_means(model, X):
    """Yield each row's out-of-bag mean after each member."""
    classify = hasattr(model, "classes_")
    sums = np.zeros((len(X), len(model.classes_) if classify else 1))
    counts = np.zeros((len(X), 1))
    for member, bag in zip(model.estimators_, model.estimators_samples_, strict=True):
        outside = ~np.isin(np.arange(len(X)), bag)[:, None]
        outputs = np.zeros_like(sums)
        if classify:
            outputs[:, member.classes_.astype(int)] = member.predict_proba(X)
        else:
            outputs[:, 0] = member.predict(X)
        sums, counts = sums + outside * outputs, counts + outside
        yield sums / np.where(counts > 0, counts, np.nan)


def weighted_mean(values, weights):
    return np.nansum(values * weights) / weights.sum() if weights.any() else np.nan


@st.composite
def tables(draw):
    rng = np.random.default_rng(draw(st.integers(0, 1000)))
    n_rows = draw(st.integers(8, 60))
    # Few distinct values make mixed leaves and tied votes.
    X = rng.integers(draw(st.sampled_from([2, 50])), size=(n_rows, 3)).astype(float)
    weights = np.ones(n_rows)
    if draw(st.booleans()):
        weights[1:] = rng.choice([0, 0.3, 1, 4], n_rows - 1)
    return rng, X, weights


@pytest.mark.twin
@given(
    tables(),
    st.integers(2, 5),
    st.sampled_from(
        [ForestClassifier(), ForestClassifier(max_depth=1), RandomForestClassifier()]
    ),
)
def test_class_curves_match_a_naive_twin(table, n_classes, ensemble):
    rng, X, weights = table
    y = rng.permutation(len(X)) % n_classes
    model = OOBTrackingForest(ensemble, 12, random_state=0).fit(X, y, weights)
    for t, means in enumerate(naive_means(model, X)):
        covered, predicted = ~np.isnan(means[:, 0]), means.argmax(axis=1)
        wrong, judged = predicted != y, weights * covered
        by_class = [weighted_mean(wrong, judged * (y == k)) for k in range(n_classes)]
        np.testing.assert_allclose(model.oob_class_errors_[t], by_class, atol=1e-12)
        expected = weighted_mean(wrong, judged)
        np.testing.assert_allclose(model.oob_errors_[t], expected, atol=1e-12)
        assert model.oob_coverage_[t] == covered.sum()
    own = y[:, None] == np.arange(n_classes)
    margins = means[own] - np.where(own, -1, means).max(axis=1)
    np.testing.assert_allclose(model.oob_margins_, margins, atol=1e-12)
    matrix = confusion_matrix(y, predicted, sample_weight=judged / weights.mean())
    np.testing.assert_allclose(model.oob_confusion_matrix_, matrix)


@pytest.mark.twin
@given(tables(), st.sampled_from([1e-60, 1, 1e60]))
def test_regression_curves_match_a_naive_twin(table, scale):
    rng, X, weights = table
    y = scale * rng.normal(1000, 1, len(X))
    model = OOBTrackingForest(ForestRegressor(12), random_state=0).fit(X, y, weights)
    for t, means in enumerate(naive_means(model, X)):
        judged = weights * ~np.isnan(means[:, 0])
        expected = weighted_mean((means[:, 0] - y) ** 2, judged)
        np.testing.assert_allclose(model.oob_errors_[t], expected, rtol=1e-9)
        if np.count_nonzero(judged) > 1:
            r2 = r2_score(y, np.nan_to_num(means[:, 0]), sample_weight=judged)
            assert model.oob_scores_["r2"][t] == pytest.approx(r2)
    assert np.isfinite(model.oob_error_std_[-1])


@pytest.mark.parametrize("count", [1, 7, 33])
def test_entry_t_equals_a_fresh_fit_with_t_members(count):
    model = OOBTrackingForest(n_estimators=40, random_state=3).fit(X, y)
    fresh = ForestClassifier(count, random_state=3).fit(X, y)
    assert model.oob_errors_[count - 1] == pytest.approx(1 - fresh.oob_score_)
    stages = list(model.staged_predict_proba(X))
    np.testing.assert_allclose(stages[count - 1], fresh.predict_proba(X))


@pytest.mark.parametrize("frozen", [False, True])
@pytest.mark.parametrize(
    ("kind", "data", "name"),
    [
        (RandomForestClassifier, (X, y), "accuracy"),
        (RandomForestRegressor, (X_NUMBERS, NUMBERS), "r2"),
    ],
)
def test_last_entry_agrees_with_scikit_learn(kind, data, name, frozen):
    forest = kind(30, oob_score=True, random_state=0).fit(*data)
    model = OOBTrackingForest(FrozenEstimator(forest) if frozen else forest).fit(*data)
    assert model.oob_coverage_[-1] == 300
    assert model.oob_scores_[name][-1] == pytest.approx(forest.oob_score_)
    assert model.oob_score_ == pytest.approx(forest.oob_score_)
    *_, last = model.staged_predict(data[0])
    np.testing.assert_allclose(last, forest.predict(data[0]))


def test_any_metrics_are_taken_on_a_reported_grid():
    scoring = {"auc": "roc_auc", "hits": "accuracy"}
    model = OOBTrackingForest(n_estimators=22, scoring=scoring, random_state=0)
    scores = model.fit(X, y).oob_scores_
    counts = scores["n_estimators"]
    assert counts.tolist() == [*range(1, 9), 10, 12, 14, 16, 20, 22]
    np.testing.assert_allclose(scores["hits"], 1 - model.oob_errors_[counts - 1])
    means = list(naive_means(model, X))
    for count, auc in zip(counts, scores["auc"], strict=True):
        shares = means[count - 1][:, 1]
        covered = ~np.isnan(shares)
        assert auc == pytest.approx(roc_auc_score(y[covered], shares[covered]))
    assert model.oob_score_ == scores["auc"][-1]


@pytest.mark.parametrize("scoring", [None, ["roc_auc", "accuracy"]])
@pytest.mark.parametrize(
    "estimator", [None, RandomForestClassifier(), BaggingClassifier(), GaussianNB()]
)
def test_warm_starts_change_no_figure(estimator, scoring):
    whole = OOBTrackingForest(estimator, 19, scoring=scoring, random_state=1)
    stepwise = clone(whole).set_params(warm_start=True)
    for count in (5, 8, 8, 11, 19):
        stepwise.set_params(n_estimators=count).fit(X, y)
    assert_same_figures(whole.fit(X, y), stepwise)
    np.testing.assert_equal(whole.estimators_samples_, stepwise.estimators_samples_)


def test_warm_started_bagging_lists_the_bags_that_its_members_saw():
    model = OOBTrackingForest(BaggingClassifier(), 5, warm_start=True).fit(X, y)
    bags = model.set_params(n_estimators=8).fit(X, y).estimators_samples_
    assert len(bags) == 8
    for tree, bag in zip(model.estimators_, bags, strict=True):
        seen = np.bincount(
            tree.apply(X[np.unique(bag)]), minlength=tree.tree_.node_count
        )
        leaves = tree.tree_.children_left < 0
        np.testing.assert_equal(seen[leaves], tree.tree_.n_node_samples[leaves])


@pytest.mark.parametrize("ensemble", [ForestClassifier(), RandomForestClassifier()])
@pytest.mark.parametrize(
    ("change", "rows", "message"),
    [
        ({}, np.arange(300)[::-1], "data changed"),
        ({"early_stopping": True}, np.arange(200), "data changed"),
        ({"estimator__max_samples": 0.5}, np.arange(300), "max_samples"),
        ({"scoring": "roc_auc"}, np.arange(300), "scoring"),
        ({"n_estimators": 3}, np.arange(300), "below"),
    ],
)
def test_a_warm_start_refuses_a_change_and_keeps_the_model(
    ensemble, change, rows, message
):
    model = OOBTrackingForest(clone(ensemble), 32, warm_start=True, random_state=0)
    before = pickle.loads(pickle.dumps(model.fit(X, y)))
    with pytest.raises(ValueError, match=message):
        model.set_params(**{"n_estimators": 33, **change}).fit(X[rows], y[rows])
    assert_same_figures(model, before)
    np.testing.assert_equal(model.predict_proba(X), before.predict_proba(X))


def test_steps_that_learn_from_labels_cannot_leak_from_inside_the_bag():
    rng = np.random.default_rng(0)
    noise, labels = rng.normal(size=(200, 500)), np.arange(200) % 4 == 0
    pipeline = make_pipeline(SelectKBest(k=10), ForestClassifier(5))
    model = OOBTrackingForest(pipeline, 15, scoring="roc_auc", random_state=0)
    # Chance, plus two standard errors of an AUC with 50 positives in 200.
    assert model.fit(noise, labels).oob_score_ < 0.5 + 2 * 0.047


@pytest.mark.parametrize(
    ("ensemble", "data"),
    [
        (ForestClassifier(), (X, y)),
        (ForestClassifier(max_features=2), (DIGITS[:600], FIGURES[:600])),
        (ForestRegressor(), (X_NUMBERS, 1e40 * NUMBERS)),
    ],
)
def test_the_spread_from_one_fit_is_near_that_over_seeds(ensemble, data):
    models = [
        OOBTrackingForest(ensemble, 100, random_state=seed).fit(*data)
        for seed in range(30)
    ]
    actual = np.std([model.oob_errors_ for model in models], axis=0, ddof=1)
    estimated = np.median([model.oob_error_std_ for model in models], axis=0)
    assert np.isnan(estimated[:7]).all()
    assert np.all(np.abs(np.log2(estimated / actual)[7:]) < 1)


@pytest.mark.parametrize(
    "estimator", [None, RandomForestClassifier(), BaggedClassifier(GaussianNB())]
)
def test_early_stopping_ends_at_one_model_by_any_route(estimator):
    model = OOBTrackingForest(
        estimator, 2000, early_stopping=True, tol=0.02, random_state=0
    ).fit(X, y)
    count = model.n_estimators_
    assert model.stopped_early_
    assert count == len(model.estimators_) == len(model.estimators_samples_) < 2000
    with parallel_config(backend="threading"):
        threaded = clone(model).set_params(n_jobs=2).fit(X, y)
    stepwise = clone(model).set_params(warm_start=True)
    for cap in (13, count - 1, 1000, 2000):
        stepwise.set_params(n_estimators=cap).fit(X, y)
    plain = OOBTrackingForest(estimator, count, random_state=0).fit(X, y)
    for other in (threaded, stepwise):
        assert_same_figures(model, other)
    for other in (threaded, stepwise, plain):
        np.testing.assert_allclose(model.predict_proba(X), other.predict_proba(X))


def test_a_lower_tolerance_resumes_a_stopped_fit():
    options = {"early_stopping": True, "warm_start": True, "random_state": 0}
    model = OOBTrackingForest(ForestRegressor(1000), tol=0.05, **options)
    first = model.fit(X_NUMBERS, NUMBERS).n_estimators_
    model.set_params(tol=0.005).fit(X_NUMBERS, NUMBERS)
    assert model.n_estimators_ > first
    assert_same_figures(model, clone(model).fit(X_NUMBERS, NUMBERS))


def test_one_lucky_entry_does_not_hide_a_falling_curve():
    counts = np.arange(1, 101)
    errors = 0.1 + 2 / counts
    assert remaining_gain(counts, errors, 0) == pytest.approx(0.02)
    for position in (30, 60, 99):
        dipped = errors - 0.02 * (np.arange(100) == position)
        assert remaining_gain(counts, dipped, 0) > 0.018


def skops_round_trip(model):
    saved = skops.io.dumps(model)
    types = skops.io.get_untrusted_types(data=saved)
    assert not [name for name in types if name.startswith("skoob._")]
    return skops.io.loads(saved, trusted=types)


@pytest.mark.parametrize(
    "reload", [lambda model: pickle.loads(pickle.dumps(model)), skops_round_trip]
)
def test_a_reloaded_tracker_warm_starts(reload):
    options = {"scoring": ["roc_auc"], "warm_start": True, "random_state": 0}
    model = reload(OOBTrackingForest(n_estimators=11, **options).fit(X, y))
    model.set_params(n_estimators=20).fit(X, y)
    assert_same_figures(model, clone(model).fit(X, y))


def test_summary_and_frame_report_the_fit():
    labels = pd.Series(np.array(["no", "yes"])[y])
    model = OOBTrackingForest(n_estimators=30, random_state=0).fit(X, labels)
    lines = [line.split() for line in model.summary().splitlines()]
    assert ["Features", "per", "split:", "2"] in lines
    assert ["OOB", "error:", f"{1 - model.oob_score_:.2%}"] in lines
    assert lines[-1][:3] == ["yes", *map(str, model.oob_confusion_matrix_[1])]
    frame = model.to_frame()
    np.testing.assert_equal(frame["error_yes"].values, model.oob_class_errors_[:, 1])
    model.set_params(estimator=RandomForestRegressor()).fit(X_NUMBERS, NUMBERS)
    assert model.summary().endswith(f" {model.oob_score_:.2%}")
    assert not hasattr(model, "oob_margins_")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"tol": -1}, "'tol'"),
        ({"scoring": []}, "'scoring'"),
        ({"scoring": {"n_estimators": "f1"}}, "Rename"),
        (
            {
                "estimator": FrozenEstimator(ForestClassifier().fit(X, y)),
                "early_stopping": True,
            },
            "frozen",
        ),
    ],
)
def test_bad_arguments_are_named(options, message):
    with pytest.raises(ValueError, match=message):
        OOBTrackingForest(**options).fit(X, y)


def test_loan3000_settles_at_the_published_error(real_data):
    X, y = real_data("loan3000")
    forest = ForestClassifier(500, criterion="entropy", max_depth=5, random_state=0)
    model = OOBTrackingForest(forest).fit(X[["borrower_score", "payment_inc_ratio"]], y)
    assert model.oob_errors_[-1] == pytest.approx(0.385, abs=0.01)


@bagged_checks(
    [OOBTrackingForest(n_estimators=9, early_stopping=True, scoring=["accuracy"])]
)
def test_the_tracker_passes_the_checks(estimator, check):
    check(estimator)
