"""Intervals and sets hold the truth at their level, and are no larger than need be."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse, stats
from sklearn.base import clone
from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import Ridge
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline

import skoob
from skoob._core import spread
from skoob._data import Table
from skoob.conformal._scores import Scores
from skoob.ensemble._sources import read_ensemble
from tests.cases import signal


def regressor(estimator=None, n_estimators=100, **arguments):
    return skoob.OOBConformalRegressor(
        estimator, n_estimators, random_state=0, **arguments
    )


def classifier(estimator=None, n_estimators=100, **arguments):
    return skoob.OOBConformalClassifier(
        estimator, n_estimators, random_state=0, **arguments
    )


def skewed(n_rows, seed=0):
    """The first column moves the target; the second multiplies its noise by five."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n_rows, 3))
    return X, X[:, 0] + np.where(X[:, 1] > 0, 2.5, 0.5) * rng.exponential(size=n_rows)


def rare(n_rows, seed=0):
    rng = np.random.default_rng(seed)
    y = rng.choice(3, n_rows, p=[0.7, 0.25, 0.05])
    return rng.normal(size=(n_rows, 3)) + 1.5 * np.eye(3)[y], y


def holds(intervals, y):
    return (intervals[:, 0] <= y) & (y <= intervals[:, 1])


def assert_at_level(held, level, n_training):
    error = np.sqrt(level * (1 - level) * (1 / len(held) + 1 / n_training))
    assert abs(held.mean() - level) < 3 * error


@pytest.fixture(scope="module")
def model():
    return regressor().fit(*skewed(1500))


@pytest.mark.parametrize("level", [0.5, 0.8, 0.95])
def test_intervals_hold_new_targets_at_any_level_without_a_refit(model, level):
    X, y = skewed(4000, seed=1)
    assert_at_level(holds(model.predict_interval(X, level), y), level, 1500)


def test_intervals_follow_the_noise_and_its_skew(model):
    X, y = skewed(4000, seed=1)
    intervals, noisy = model.predict_interval(X), X[:, 1] > 0
    below, above = np.abs(intervals.T - model.predict(X))
    assert (below + above)[noisy].mean() > 3 * (below + above)[~noisy].mean()
    assert above.mean() > 1.3 * below.mean()
    assert holds(intervals, y)[noisy].mean() > 0.85


def test_quantiles_never_cross_and_agree_with_the_intervals(model):
    X = 3 * skewed(200, seed=1)[0]
    quantiles = model.predict_quantiles(X, np.arange(1, 100) / 100)
    assert (np.diff(quantiles) >= 0).all()
    assert_allclose(quantiles[:, [4, 94]], model.predict_interval(X))
    assert_array_equal(quantiles[:, 49], model.predict_quantiles(X, 0.5))


def test_a_target_with_a_floor_gets_no_bound_below_it():
    X, y = skewed(600)
    low = regressor().fit(X, np.maximum(y, 0)).predict_interval(X)[:, 0]
    assert low.min() == 0 < low.max()


def test_rows_that_share_their_columns_do_not_give_their_own_target_away():
    rng = np.random.default_rng(0)
    X, y = rng.integers(4, size=(6000, 3)), rng.exponential(size=6000)
    fitted = regressor(n_estimators=500).fit(X[:1500], y[:1500])
    assert_at_level(holds(fitted.predict_interval(X[1500:]), y[1500:]), 0.9, 1500)


def test_with_groups_intervals_and_sets_hold_for_new_groups():
    rng = np.random.default_rng(0)
    groups = np.arange(8000) // 5
    X = rng.normal(size=(1600, 3))[groups] + rng.normal(0, 0.01, (8000, 3))
    y = rng.normal(size=1600)[groups]
    fitted = regressor().fit(X[:1500], y[:1500], groups=groups[:1500])
    assert_at_level(holds(fitted.predict_interval(X[1500::5]), y[1500::5]), 0.9, 300)
    y = 1 * (y > 0)
    fitted = classifier().fit(X[:1500], y[:1500], groups=groups[:1500])
    held = fitted.predict_set(X[1500::5])[np.arange(1300), y[1500::5]]
    assert_at_level(held, 0.9, 300)


def test_coverage_is_a_share_of_the_weight():
    rng = np.random.default_rng(0)
    X, heavy = rng.normal(size=(2000, 2)), np.arange(2000) % 2 == 0
    y = rng.normal(size=2000) * np.where(heavy, 1, 10)
    fitted = regressor(skoob.ForestRegressor(max_depth=1))
    fitted.fit(X, y, sample_weight=np.where(heavy, 1, 1e-3))
    assert_at_level(holds(fitted.oob_intervals_, y)[heavy], 0.9, 1000)


def test_a_row_of_weight_zero_changes_no_interval():
    (X, y), weights = skewed(300), np.arange(300) % 3
    first, second = (
        regressor().fit(X, target, weights).predict_interval(X)
        for target in (y, np.where(weights, y, 1e6))
    )
    assert_array_equal(first, second)


def test_a_rows_own_target_does_not_calibrate_its_interval():
    X, y = skewed(45)
    y[0] = 1000  # The largest error, which alone sets the upper end at this level.
    fitted = regressor(Ridge(), 30, confidence_level=0.95).fit(X, y)
    assert fitted.oob_intervals_[0, 1] < 100 < fitted.predict_interval(X[:1])[0, 1]


@pytest.mark.parametrize(
    "estimator", [RandomForestRegressor(40, random_state=0), Ridge()], ids=repr
)
def test_other_regressors_get_intervals_at_the_level(estimator):
    fitted, (X, y) = regressor(estimator, 40).fit(*skewed(500)), skewed(2000, seed=1)
    assert_at_level(holds(fitted.predict_interval(X), y), 0.9, 500)
    assert_allclose(
        fitted.predict_interval(sparse.csr_array(X)), fitted.predict_interval(X)
    )


def test_a_frozen_forest_gives_what_a_fresh_one_does():
    X, y = rare(300)
    forest = RandomForestRegressor(30, random_state=0).fit(X, X[:, 0] + y)
    results = [
        regressor(each, 30).fit(X, X[:, 0] + y).predict_interval(X)
        for each in (FrozenEstimator(forest), clone(forest))
    ]
    assert_array_equal(*results)
    forest = RandomForestClassifier(30, random_state=0).fit(X, y)
    results = [
        classifier(each, 30, confidence_level=0.8).fit(X, y).predict_set(X)
        for each in (FrozenEstimator(forest), clone(forest))
    ]
    assert_array_equal(*results)


def test_frames_and_texts_come_as_they_are():
    X, y = skewed(300)
    kinds = np.where(X[:, 1] > 0, "loud", "calm")
    frame = pd.DataFrame({"x": np.where(X[:, 2] > 1, np.nan, X[:, 0]), "kind": kinds})
    new = pd.DataFrame({"x": [0, 0, np.nan], "kind": ["calm", "loud", "unseen"]})
    calm, loud, unseen = np.ptp(regressor().fit(frame, y).predict_interval(new), axis=1)
    assert calm < loud
    assert 0 < unseen < np.inf
    pipeline = make_pipeline(CountVectorizer(), Ridge())
    fitted = regressor(pipeline, 30).fit(kinds.tolist(), y)
    calm, loud = np.ptp(fitted.predict_interval(["calm", "loud"]), axis=1)
    assert calm < loud


def test_workers_change_no_interval_and_no_set():
    X, y = skewed(3000)
    found = [regressor(n_jobs=n).fit(X, y).predict_interval(X) for n in (1, 2)]
    assert_array_equal(*found)
    found = [classifier(n_jobs=n).fit(X, y > 1).oob_sets_ for n in (1, 2)]
    assert_array_equal(*found)


@pytest.mark.filterwarnings("ignore:.*never out of bag")
def test_memory_does_not_grow_with_rows_times_members():
    X, y = skewed(20_000)
    peaks = []
    for n_members in (2, 120, 420):  # The first compiles.
        tracemalloc.start()
        stumps = regressor(skoob.ForestRegressor(max_depth=1), n_members)
        stumps.fit(X, y).predict_interval(X)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[2] - peaks[1] < 20_000 * 300  # A byte a vote.


@pytest.mark.twin
@pytest.mark.parametrize("member", [skoob.TreeRegressor(), Ridge()], ids=repr)
def test_the_moments_are_those_of_the_members_predictions(member, monkeypatch):
    monkeypatch.setattr(spread, "_VOTES_PER_BLOCK", 100)
    X, y = skewed(40)
    bagged = skoob.BaggedRegressor(member, 8, oob_score=False).fit(X, y + 1e6)
    ensemble = read_ensemble(bagged)
    moments = spread.measure_moments(ensemble, Table(X, ensemble.schema), None)
    votes = np.array([each.predict(X) for each in bagged.estimators_])
    assert_allclose(moments.means(), votes.mean(axis=0), rtol=1e-14)
    assert_allclose(moments.deviations(), votes.std(axis=0, ddof=1), atol=1e-8)


def test_the_kth_of_n_scores_stands_at_k_over_n_plus_one():
    values = np.random.default_rng(0).normal(size=19)
    scores = Scores.of(values, np.ones(19), None)
    assert_allclose(scores.quantiles(np.arange(1, 20) / 20), np.sort(values))
    assert scores.quantiles(np.array([0.049, 0.951])).tolist() == [-np.inf, np.inf]
    assert scores.lower_bound(0.95) == pytest.approx(values.min())
    assert scores.lower_bound(0.951) == -np.inf


def test_too_few_rows_or_groups_give_unbounded_intervals_with_the_reason():
    X, y = skewed(200)
    with pytest.warns(UserWarning, match="infinite: 18 out-of-bag rows are too few"):
        fitted = regressor().fit(X[:18], y[:18])
    assert np.isinf(fitted.oob_intervals_).all()
    assert np.isfinite(fitted.predict_interval(X, 0.8)).all()
    fitted = regressor().fit(X, y, groups=np.arange(200) % 10)
    with pytest.warns(UserWarning, match="10 out-of-bag groups are too few"):
        assert (fitted.predict_interval(X, 0.95) == [-np.inf, np.inf]).all()


def test_a_class_with_too_few_rows_is_in_every_set_with_the_reason():
    X, y = signal(200, positives=0.04, gap=10)
    with pytest.warns(UserWarning, match=r"holds \['rare'\]: 8 out-of-bag rows"):
        fitted = classifier().fit(X, np.array(["common", "rare"])[y])
    with pytest.warns(UserWarning, match="too few"):
        assert fitted.predict_set(X)[:, 1].all()
    assert fitted.predict_set(X, 0.8)[:, 1].mean() < 0.1


@pytest.mark.parametrize(
    "estimator", [None, skoob.UnderBaggingClassifier(), GaussianNB()], ids=repr
)
def test_sets_hold_each_class_and_probabilities_are_calibrated(estimator):
    (X, y), (X_new, y_new) = rare(2000), rare(6000, seed=1)
    fitted = classifier(estimator).fit(X, y)
    sets, shares = fitted.predict_set(X_new), fitted.predict_proba(X_new)
    assert sets[y_new == 0, 0].mean() > 0.88  # More where `predict` favours it.
    for label in (1, 2):
        assert_at_level(sets[y_new == label, label], 0.9, np.sum(y == label))
    assert sets.sum(axis=1).mean() < 1.7
    assert_allclose(shares.mean(axis=0), np.bincount(y) / len(y), atol=0.02)
    assert_array_equal(fitted.predict(X_new), shares.argmax(axis=1))


def test_sets_over_all_rows_are_smaller_and_neglect_the_rare_class():
    (X, y), (X_new, y_new) = rare(2000), rare(6000, seed=1)
    sets = classifier(by_class=False).fit(X, y).predict_set(X_new)
    assert_at_level(sets[np.arange(6000), y_new], 0.9, 2000)
    assert sets[y_new == 2, 2].mean() < 0.8
    assert sets.sum() < classifier().fit(X, y).predict_set(X_new).sum()


def test_a_rare_class_that_often_gets_no_vote_can_still_be_ruled_out():
    X, y = signal(4000, positives=0.01, gap=1.5)
    fitted = classifier().fit(X, y)
    assert np.mean(fitted.estimator_.oob_decision_function_[y == 1, 1] == 0) > 0.1
    assert fitted.oob_sets_[:, 1].mean() < 0.8


@pytest.mark.parametrize("by_class", [True, False])
def test_a_model_that_is_never_wrong_gives_each_row_its_class(by_class):
    X, y = signal(1200, positives=0.15, gap=12)
    fitted = classifier(by_class=by_class).fit(X[:600], y[:600])
    assert_array_equal(fitted.oob_sets_, np.eye(2)[y[:600]])
    assert_array_equal(fitted.predict_set(X[600:]), np.eye(2)[y[600:]])


@pytest.mark.filterwarnings("ignore:Every set holds")
@pytest.mark.parametrize("by_class", [True, False])
def test_sets_are_never_empty_and_grow_with_the_level(by_class):
    fitted, X = classifier(by_class=by_class).fit(*rare(600)), rare(1000, seed=1)[0]
    levels = [0.01, 0.3, 0.5, 0.7, 0.8, 0.9, 0.95, 0.99]
    sets = np.array([fitted.predict_set(X, level) for level in levels])
    assert (sets[0].sum(axis=1) == 1).all()
    assert (sets[1:] >= sets[:-1]).all()


@pytest.mark.parametrize("shares", [(0.5, 0.5), (0.9, 0.1), (0.7, 0.2, 0.1)], ids=str)
def test_on_noise_sets_hold_each_class_and_the_wrong_ones_as_often(shares):
    rng, n_classes, rates = np.random.default_rng(0), len(shares), []
    for _ in range(20):
        X, y = rng.normal(size=(1000, 4)), rng.choice(n_classes, 1000, p=shares)
        fitted = classifier().fit(X[:400], y[:400])
        both = (fitted.oob_sets_, y[:400]), (fitted.predict_set(X[400:]), y[400:])
        rates.append(
            [
                sets[own == k].mean(axis=0)
                for sets, own in both
                for k in range(n_classes)
            ]
        )
    # New rows hear from more members, which adds a little coverage but takes none.
    excess, error = np.mean(rates, axis=0) - 0.9, stats.sem(rates)
    assert (-3 * error < excess).all()
    # The largest class may be the predicted one, and so in every set.
    assert (excess < 0.03 + 3 * error)[:, shares[0] > 0.5 :].all()


def test_without_calibration_the_ensemble_predicts():
    X, y = rare(300)
    fitted = classifier(skoob.UnderBaggingClassifier(), calibration=None).fit(X, y)
    assert_array_equal(fitted.predict_proba(X), fitted.estimator_.predict_proba(X))
    assert_array_equal(fitted.predict(X), fitted.estimator_.predict(X))


def test_rows_never_out_of_bag_get_no_interval_and_a_full_set():
    X, y = skewed(200)
    with pytest.warns(UserWarning, match="never out of bag"):
        fitted = regressor(n_estimators=3).fit(X, y)
    unjudged = fitted.estimator_.oob_counts_ == 0
    assert_array_equal(np.isnan(fitted.oob_intervals_).any(axis=1), unjudged)
    with pytest.warns(UserWarning, match="never out of bag"):
        fitted = classifier(n_estimators=3).fit(X, y > 1)
    assert fitted.oob_sets_[fitted.estimator_.oob_counts_ == 0].all()


def test_bad_levels_and_the_other_task_are_refused(model):
    X, y = signal()
    for level in (90, 0, 1.0, "0.9"):
        with pytest.raises(ValueError, match=r"confidence_level.*below 1"):
            model.predict_interval(X[:, :3], level)
        with pytest.raises(ValueError, match=r"confidence_level.*below 1"):
            classifier(confidence_level=level).fit(X, y)
    for quantiles in ([5, 95], [np.nan], "median", [[0.5]]):
        with pytest.raises(ValueError, match="quantiles must be"):
            model.predict_quantiles(X[:, :3], quantiles)
    for wrong in (regressor(GaussianNB()), classifier(Ridge())):
        with pytest.raises(ValueError, match="estimator must be a"):
            wrong.fit(X, y)


def test_the_display_draws_the_coverage_out_of_bag_or_on_new_rows(model):
    pyplot = pytest.importorskip("matplotlib.pyplot")
    pyplot.switch_backend("agg")
    display = skoob.IntervalDisplay.from_estimator(model)
    display.figure_.canvas.draw()
    assert_allclose(display.intervals[0.9], model.oob_intervals_)
    X, y = skewed(500, seed=1)
    display = skoob.IntervalDisplay.from_estimator(model, X, y, kind="coverage")
    levels, shares = display.lines_[0].get_data()
    expected = [holds(model.predict_interval(X, p / 100), y).mean() for p in levels]
    assert_allclose(shares / 100, expected)
    with pytest.raises(TypeError, match="Pass a fitted OOBConformalRegressor"):
        skoob.IntervalDisplay.from_estimator(model.estimator_)
    pyplot.close("all")
