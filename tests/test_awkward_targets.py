"""Intervals, sets and flags for targets that are tied, bounded, skewed or zero."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.special import expit
from sklearn.linear_model import Ridge

import skoob
from skoob._core.target_errors import ScaledVotes
from skoob._core.target_scale import target_scales
from skoob.valuation._target_outliers import find_target_outliers
from tests.test_conformal import classifier, holds, regressor


def normal(n_columns=5, seed=0):
    rng = np.random.default_rng(seed)
    return rng, rng.normal(size=(4000, n_columns)), rng.normal(size=4000)


def new_intervals(X, y, estimator=None):
    intervals = regressor(estimator).fit(X[:1000], y[:1000]).predict_interval(X[1000:])
    return intervals, holds(intervals, y[1000:])


def slip(y, rng):
    """Move the decimal point of 30 targets, half of them each way."""
    rows, y = rng.permutation(len(y))[:30], np.array(y, dtype=float)
    y[rows] *= np.repeat([10, 0.1], 15)
    return y, rows


def judge_targets(prediction, y):
    scales = target_scales(y)[:2]
    votes = [ScaledVotes(each, each.to_scores(prediction), 0 * y) for each in scales]
    return find_target_outliers(votes, y)


@pytest.mark.parametrize("y", [[0, 0, 0, 0, 0, 3, 3, 90], [-7, -1e-9, 0, 2e9], [4]])
def test_each_scale_rises_and_leads_back(y):
    between = np.linspace(min(y), max(y), 9)
    for scale in target_scales(np.array(y, dtype=float)):
        assert (np.diff(scale.to_scores(np.unique(between))) > 0).all()
        near = scale.scores + 0.9 * scale.radii
        assert_allclose(scale.to_targets(near), np.unique(y))


@pytest.mark.parametrize("columns", ["two flags", "constant", "text"])
def test_intervals_for_ratings_hold_new_rows(columns):
    rng, X, noise = normal(2)
    X = (X > 0) * 1.0
    y = np.clip(np.round(2 + X.sum(axis=1) + 0.7 * noise), 1, 5)
    text = pd.DataFrame({"text": rng.integers(2000, size=4000).astype(str)}) + "a"
    X = {"two flags": X, "constant": 0 * X, "text": text}[columns]
    assert new_intervals(X, y)[1].mean() >= 0.88


@pytest.mark.parametrize("columns", ["ids", "constant"])
@pytest.mark.parametrize("seed", range(3))
def test_sets_hold_new_rows_that_all_look_alike(columns, seed):
    y = np.random.default_rng(seed).integers(2, size=4000)
    ids = pd.DataFrame({"id": [f"row {row}" for row in range(4000)]})
    X = ids if columns == "ids" else np.ones((4000, 2))
    sets = classifier().fit(X[:2000], y[:2000]).predict_set(X[2000:])
    assert sets[np.arange(2000), y[2000:]].mean() >= 0.88


@pytest.mark.parametrize("estimator", [None, Ridge()], ids=repr)
@pytest.mark.parametrize("greatest", [1, np.inf])
def test_bounds_keep_the_limits_of_prices_and_shares(greatest, estimator):
    _, X, noise = normal()
    y = expit(2 * X[:, 0] + 1.5 * noise) if greatest == 1 else np.exp(X[:, 0] + noise)
    intervals, held = new_intervals(X, y, estimator)
    assert 0 <= intervals.min() <= intervals.max() <= greatest
    assert 0.87 < held.mean() < 0.93


def test_the_median_of_a_claim_that_is_mostly_zero_is_zero():
    rng, X, noise = normal()
    y = np.exp(7 + noise) * (rng.random(4000) < np.where(X[:, 0] > 0, 0.24, 0.08))
    model = regressor().fit(X[:1000], y[:1000])
    assert np.mean(model.predict_quantiles(X[1000:], 0.5) > 0) < 0.005


def test_intervals_widen_for_a_small_noisy_segment():
    shares = []
    for seed in range(3):
        rng, X, noise = normal(21, seed)
        X[:, -1] = marked = rng.random(4000) < 0.05
        held = new_intervals(X, X[:, 0] + noise * (1 + 4 * marked))[1]
        shares.append(held[marked[1000:]].mean())
    assert np.mean(shares) >= 0.8


@pytest.mark.parametrize("calibration", ["sigmoid", None])
def test_a_set_holds_the_predicted_class(calibration):
    _, X, noise = normal()
    y = X[:, 0] + 0.5 * noise > 2.2
    model = classifier(calibration=calibration, confidence_level=0.8)
    sets = model.fit(X[:2000], y[:2000]).predict_set(X[2000:])
    assert sets[np.arange(2000), model.predict(X[2000:]).astype(int)].all()


def test_slipped_decimal_points_are_flagged_among_house_prices(real_data):
    X, y = real_data("ames")
    y, rows = slip(y, np.random.default_rng(0))
    scorer = skoob.DataOOBScorer(skoob.ForestRegressor(), random_state=0).fit(X, y)
    assert scorer.label_issues_[rows].sum() >= 27
    assert np.delete(scorer.label_issues_, rows).sum() <= 10


def test_slipped_decimal_points_are_the_outliers_of_a_skewed_target():
    rng, X, noise = normal(3)
    y, rows = slip(np.exp(X[:, 0] + 0.2 * noise), rng)
    model = skoob.OOBProximity(skoob.ForestRegressor(), random_state=0).fit(X, y)
    assert np.isin(np.argsort(model.outlier_scores_)[-30:], rows).sum() >= 27


def test_outliers_are_found_among_skewed_errors_of_growing_size():
    rng = np.random.default_rng(0)
    prediction = rng.uniform(1, 10, 3000)
    y = prediction * rng.lognormal(0, 0.2, 3000)
    assert judge_targets(prediction, y).flags.mean() < 0.005
    y[:30] += 100
    found = judge_targets(prediction, y)
    assert found.flags[:30].all()
    assert_allclose(found.suggested, np.where(found.flags, prediction, y), atol=0.1)
    rescaled = judge_targets(1e6 * prediction, 1e6 * y)
    assert_allclose(rescaled.proba, found.proba, atol=1e-5)


def test_a_wild_value_is_found_however_skewed_the_target():
    _, X, noise = normal()
    y = np.exp(X[:, 0] + 2 * noise)
    y[7] = 100 * y.max()
    flags = judge_targets(np.exp(X[:, 0]), y).flags
    assert np.flatnonzero(flags).tolist() == [7]


@pytest.mark.parametrize("noise_size", [0.1, 1, 10])
def test_the_range_holds_the_share_of_swapped_targets(noise_size):
    _, X, noise = normal()
    y = X[:, 0] + noise_size * noise
    y[:400] = np.roll(y[:400], 1)
    low, high = judge_targets(X[:, 0], y).noise_rate_range
    assert low <= 0.1 <= high <= (0.16 if noise_size < 1 else 1)


@pytest.mark.parametrize("y", [np.ones(50), np.arange(50.0), np.arange(2.0)])
def test_exact_predictions_have_no_outliers(y):
    assert not judge_targets(y, y).flags.any()


def test_without_predictions_there_is_no_noise_rate():
    assert np.isnan(judge_targets(np.full(2, np.nan), np.arange(2.0)).noise_rate)
