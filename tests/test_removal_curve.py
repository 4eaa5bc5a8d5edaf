"""Removal curves."""

import numpy as np
import pytest
from joblib import parallel_config
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.dummy import DummyClassifier, DummyRegressor
from sklearn.frozen import FrozenEstimator

from skoob import DataOOBScorer, TreeClassifier, removal_curve
from tests.test_valuation_issues import flipped
from tests.test_values import table

ROWS = np.arange(10.0)
X = ROWS[:, None]


def mean_kept(values, **options):
    """Return a curve whose score is the mean position of the rows that were kept."""
    options["scoring"] = lambda model, X, y: model.constant_.item()
    return removal_curve(DummyRegressor(), X, ROWS, values, X, ROWS, **options)


def test_each_order_removes_its_own_end():
    curve = mean_kept(ROWS, fractions=[0.2, 0, 0.4], n_runs=3, random_state=0)
    assert_array_equal(curve.lowest_first, [[5.5, 4.5, 6.5]] * 3)
    assert_array_equal(curve.highest_first, [[3.5, 4.5, 2.5]] * 3)
    assert np.ptp(curve.random[:, 2]) > 0
    means = curve.to_frame().groupby(["order", "fraction"])["score"].mean()
    assert means["highest_first", 0.4] == 2.5


def test_rows_without_a_value_stay():
    curve = mean_kept(np.where(ROWS < 2, np.nan, ROWS), fractions=[0.2], n_runs=1)
    assert curve.lowest_first.item() == np.mean([0, 1, 4, 5, 6, 7, 8, 9])


def test_weights_lose_the_same_rows():
    curve = mean_kept(ROWS, fractions=[0.5], params={"sample_weight": list(ROWS)})
    assert_allclose(curve.lowest_first, np.average(ROWS[5:], weights=ROWS[5:]))


@pytest.mark.parametrize(("by_class", "share"), [(True, 0.4), (False, 0.2)])
def test_classes_shrink_alike_or_at_least_survive(by_class, share):
    y = np.where(ROWS < 4, "few", "many")
    curve = removal_curve(
        *(DummyClassifier(), X, y, ROWS, X, y),
        fractions=[0.5],
        by_class=by_class,
        scoring=lambda model, X, y: model.class_prior_[0],
    )
    assert_allclose(curve.lowest_first, share)


def test_removing_the_lowest_values_is_best_whatever_the_workers(capsys):
    X, truth = table(800)
    train, test = (X[:400], flipped(truth[:400], 0.2)), (X[400:], truth[400:])
    values = DataOOBScorer(None, 50, random_state=0).fit(*train).values_
    arguments = TreeClassifier(max_features=1), *train, values, *test
    curve = removal_curve(*arguments, fractions=[0, 0.3], random_state=0)
    assert (curve.lowest_first[:, 1] - curve.random[:, 1]).mean() > 0.05
    with parallel_config("threading"):
        again = removal_curve(
            *arguments, fractions=[0, 0.3], random_state=0, n_jobs=2, verbose=1
        )
    assert again.to_frame().equals(curve.to_frame())
    assert "20/20" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"values": ROWS[1:]}, "each of the 10 training rows"),
        ({"values": ROWS * np.nan}, "all NaN"),
        ({"fractions": [10, 20]}, "below 1"),
        ({"fractions": 0.5}, "must be a list"),
        ({"n_runs": 0}, "n_runs"),
        ({"y_test": ROWS[1:]}, "inconsistent numbers"),
        ({"params": {"groups": [1]}}, "one entry for each"),
        ({"estimator": FrozenEstimator(DummyRegressor())}, "unfrozen"),
    ],
)
def test_bad_input_is_named(change, message):
    rows = {"X": X, "y": ROWS, "values": ROWS, "X_test": X, "y_test": ROWS}
    with pytest.raises(ValueError, match=message):
        removal_curve(**{"estimator": DummyRegressor(), **rows, **change})
