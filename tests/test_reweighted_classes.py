"""Models grown on reweighted classes speak on the scale of the training rows."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.special import expit
from sklearn.base import clone

import skoob
from tests.cases import signal

pytestmark = pytest.mark.filterwarnings("ignore:.*never out of bag")

REWEIGHTED = [
    skoob.UnderBaggingClassifier(n_estimators=60, calibration=None),
    skoob.UnderBaggingClassifier(None, 60, calibration=None, sampling_strategy=1.0),
    skoob.ForestClassifier(60, class_weight="balanced"),
    skoob.TreeClassifier(max_depth=4, class_weight={0: 1, 1: 9}),
]


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("model", REWEIGHTED, ids=range(len(REWEIGHTED)))
def test_shap_values_start_from_the_mean_over_the_training_rows(model, weighted):
    X, y = signal(600, positives=0.05)
    weights = np.arange(600) % 3 if weighted else None
    model = clone(model).set_params(random_state=0).fit(X, y, weights)
    votes, values = model.predict_proba(X), model.shap_values(X)
    assert_allclose(model.expected_value_, np.average(votes, 0, weights), rtol=1e-6)
    assert_allclose(model.expected_value_ + values.sum(axis=1), votes, atol=1e-9)


@pytest.mark.parametrize("model", REWEIGHTED[::2], ids=["under-bagging", "forest"])
def test_a_noise_column_lowers_nobodys_risk_on_average(model, real_data):
    X, y = real_data("wine_quality")
    X = X.assign(noise=np.random.default_rng(0).normal(size=len(y)))
    model = clone(model).set_params(random_state=0).fit(X, y)
    values = model.shap_values(X[::10])[:, -1, 1]
    assert abs(values.mean()) < 0.2 * np.abs(values).mean()


def test_a_long_table_is_counted_on_a_sample_of_each_class():
    X, y = signal(40_000, positives=0.01)
    forest = skoob.ForestClassifier(5, class_weight="balanced", random_state=0).fit(
        X, y
    )
    assert_allclose(forest.expected_value_, forest.predict_proba(X).mean(0), rtol=0.05)


def rare_events(n_rows, slopes, intercept, seed):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n_rows, len(slopes)))
    risks = expit(X @ slopes + intercept)
    return X, rng.random(n_rows) < risks, risks


@pytest.mark.parametrize("slopes", [[1.5, 1, 0, 0], [1, 1, 1]], ids=str)
@pytest.mark.parametrize(
    "kind", [skoob.UnderBaggingClassifier, skoob.OOBConformalClassifier]
)
def test_the_safest_rows_get_about_their_own_risk(kind, slopes):
    X, y, risks = rare_events(20_000, slopes, -5, seed=0)
    model = kind(random_state=0).fit(X[:10_000], y[:10_000])
    found = model.predict_proba(X[10_000:])[:, 1]
    safest = np.argsort(found)[:5000]
    assert 1 / 1.5 < found[safest].mean() / risks[10_000:][safest].mean() < 1.5


@pytest.mark.parametrize(("n_rows", "intercept"), [(3500, -4.3), (1000, -3)])
def test_the_default_members_score_as_twice_as_many_do(n_rows, intercept):
    gains = []
    for seed in range(4):
        X, y, _ = rare_events(n_rows, [0.5] * 4 + [0] * 16, intercept, seed)
        model = skoob.UnderBaggingClassifier(scoring="roc_auc", warm_start=True)
        default = model.set_params(random_state=seed).fit(X, y).oob_score_
        gains.append(model.set_params(n_estimators=1000).fit(X, y).oob_score_ - default)
    assert np.mean(gains) < 0.01


def test_a_constraint_on_the_wrong_class_is_pointed_out():
    X, y = signal(400, positives=0.1)
    X, y = pd.DataFrame(X, columns=["debt", *"abc"]), np.where(y, "bad", "good")
    model = skoob.UnderBaggingClassifier(n_estimators=40, pos_label="bad")
    with pytest.warns(UserWarning, match="'good'.* rise with column 'debt'.* falls"):
        model.set_params(estimator__monotonic_cst={"debt": 1}).fit(X, y)
    with pytest.warns(UserWarning, match="prediction fall with column 0.* rises"):
        skoob.TreeRegressor(monotonic_cst=[-1, 0, 0, 0]).fit(X.to_numpy(), X["debt"])


@pytest.mark.filterwarnings("error:monotonic_cst")
@pytest.mark.parametrize(("a", "b"), [("a", "b"), (5, 7)])
def test_constraints_in_a_series_are_matched_by_name(a, b):
    X = pd.DataFrame(signal()[0][:, :2], columns=[a, b])
    y, signs = X[a] - X[b], {b: -1, a: 1}
    by_dict, by_series = (
        skoob.ForestRegressor(20, monotonic_cst=each, random_state=0).fit(X, y)
        for each in (signs, pd.Series(signs))
    )
    assert by_series.oob_score_ == by_dict.oob_score_ > 0.7
