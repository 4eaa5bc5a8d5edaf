"""The label-noise model, on simulated out-of-bag predictions."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import softmax
from scipy.stats import binomtest, norm
from sklearn.ensemble import RandomForestClassifier
from sklearn.metrics import f1_score

from skoob.valuation._label_noise import _Z, _odds_bounds, find_label_issues

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")


def simulate(n_rows=2000, n_classes=2, rate=0.1, strength=6.0):
    """Return probabilities, member counts, noisy labels and true labels."""
    rng = np.random.default_rng(0)
    truth = rng.integers(n_classes, size=n_rows)
    scores = rng.normal(size=(n_rows, n_classes))
    scores[np.arange(n_rows), truth] += strength
    shift = rng.integers(1, n_classes, n_rows) * (rng.random(n_rows) < rate)
    proba = (1 - rate) * softmax(scores, axis=1) + rate / n_classes
    return proba, np.full(n_rows, 180), (truth + shift) % n_classes, truth


@pytest.mark.parametrize("n_classes", [2, 5])
def test_flips_are_found_and_corrected(n_classes):
    proba, counts, y, truth = simulate(n_classes=n_classes, strength=9)
    found = find_label_issues(proba, counts, y)
    assert f1_score(y != truth, found.flags) > 0.95
    assert found.noise_rate == pytest.approx(np.mean(y != truth), abs=0.02)
    low, high = found.noise_rate_range
    assert low < np.mean(y != truth) < high < 0.2
    assert np.mean(found.suggested == truth) > 0.99
    assert_array_equal(found.suggested != y, found.flags)


@pytest.mark.parametrize("n_classes", [2, 10])
def test_one_sided_noise_is_found(n_classes):
    proba, counts, y, truth = simulate(n_classes=n_classes, rate=0)
    y[np.flatnonzero(truth == 0)[::5]] = 1
    assert f1_score(y != truth, find_label_issues(proba, counts, y).flags) > 0.9


def test_a_single_blatant_error_is_the_only_flag():
    proba, counts, y, _ = simulate(rate=0)
    y[0] = 1 - y[0]
    assert np.flatnonzero(find_label_issues(proba, counts, y).flags).tolist() == [0]


def test_a_rare_class_is_not_flagged_for_being_small():
    y = (np.arange(2000) < 30).astype(int)
    X = np.random.default_rng(0).normal(size=(2000, 4)) + 0.5 * y[:, None]
    forest = RandomForestClassifier(oob_score=True, random_state=0).fit(X, y)
    found = find_label_issues(forest.oob_decision_function_, np.full(2000, 37), y)
    assert found.flags[y == 1].mean() < 0.1


def test_uncovered_and_weightless_rows_do_not_affect_the_others():
    proba, counts, y, _ = simulate()
    alone = find_label_issues(proba[200:], counts[200:], y[200:])
    proba[:100], counts[:100] = np.nan, 0
    weights = np.where(np.arange(len(y)) // 100 == 1, 0.0, 3.0)
    found = find_label_issues(proba, counts, y, weights)
    assert np.isnan(found.proba[:100]).all()
    assert not found.flags[:100].any()
    assert_allclose(found.proba[200:], alone.proba, atol=1e-6)


@pytest.mark.parametrize("strength", [0, 50])
@pytest.mark.parametrize("n_classes", [2, 3, 50])
@pytest.mark.parametrize("n_rows", [1, 2, 5, 500])
def test_extreme_tables_give_probabilities(n_rows, n_classes, strength):
    found = find_label_issues(*simulate(n_rows, n_classes, 0, strength)[:3])
    assert ((found.proba >= 0) & (found.proba <= 1)).all()
    low, high = found.noise_rate_range
    assert 0 <= low <= found.noise_rate <= high <= 1


def test_without_predictions_there_is_no_noise_rate():
    y, nothing = np.array([0, 1]), np.full((2, 2), np.nan)
    assert np.isnan(find_label_issues(nothing, np.zeros(2), y).noise_rate)


@pytest.mark.parametrize(("errors", "hits"), [(0, 9), (3, 40), (50, 50), (9, 0)])
def test_the_bounds_on_the_odds_are_wilsons(errors, hits):
    odds = np.array(_odds_bounds(np.float64(errors), np.float64(hits)))
    level = 1 - 2 * norm.sf(_Z)
    expected = binomtest(errors, errors + hits).proportion_ci(level, method="wilson")
    assert_allclose(odds / (1 + odds), expected, atol=1e-12)


def test_the_order_of_rows_with_tied_votes_does_not_matter():
    truth = np.arange(1000) % 2
    y, counts = np.where(np.arange(1000) < 100, 2, truth), np.full(1000, 50)
    proba = np.array([[0.9, 0, 0.1], [0, 0.9, 0.1]])[truth]
    proba[[0, -1]] = 0.1, 0.1, 0.8
    found = find_label_issues(proba, counts, y)
    backwards = find_label_issues(proba[::-1], counts, y[::-1])
    assert_allclose(found.proba, backwards.proba[::-1])
    assert not found.flags[y == 2].any()


def test_a_label_that_is_seldom_out_of_bag_stays_among_the_surest_rows():
    proba, _, y, truth = simulate(8000)
    high = find_label_issues(proba, np.where(y, 10, 100), y).noise_rate_range[1]
    even = find_label_issues(proba, np.full(8000, 55), y).noise_rate_range[1]
    assert high == pytest.approx(even, abs=0.001)
    assert high > np.mean(y != truth)


def test_copies_in_one_group_narrow_the_range_no_more_than_one_row():
    proba, counts, y, _ = simulate(300)
    rows = np.arange(300).repeat(10)
    alone = find_label_issues(proba, counts, y).noise_rate_range
    copies = proba[rows], counts[rows], y[rows]
    grouped = find_label_issues(*copies, groups=rows).noise_rate_range
    assert_allclose(grouped, alone, atol=0.005)
    assert np.ptp(find_label_issues(*copies).noise_rate_range) < np.ptp(alone) / 2


def test_uneven_weights_widen_the_range():
    proba, counts, y, _ = simulate()
    weights = np.where(np.arange(2000) < 200, 1, 1e-6)
    few = find_label_issues(proba[:200], counts[:200], y[:200]).noise_rate_range
    weighted = find_label_issues(proba, counts, y, weights).noise_rate_range
    assert np.ptp(weighted) == pytest.approx(np.ptp(few), rel=0.3)
