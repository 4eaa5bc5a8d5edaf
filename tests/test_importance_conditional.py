"""What a column adds, given all the others."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import sparse
from sklearn.ensemble import RandomForestRegressor
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

from benchmarks.datasets import make_regression
from benchmarks.studies.conditional_importance import DESIGNS, chain, level_and_power
from skoob import ForestRegressor, OOBPermutationImportance
from skoob._bags import Exchangeable
from skoob._data import read_training_set
from skoob.importance._matching import match_rows


def fit(X, y, estimator=None, n_estimators=50, weights=None, groups=None, **arguments):
    estimator = ForestRegressor() if estimator is None else estimator
    model = OOBPermutationImportance(estimator, n_estimators, conditional=True)
    return model.set_params(random_state=0, **arguments).fit(X, y, weights, groups)


@pytest.mark.parametrize("design", DESIGNS)
def test_columns_that_only_stand_in_for_real_ones_are_not_significant(design):
    shares = []
    for X, y, real in map(DESIGNS[design], range(3)):
        model = fit(X, y, n_estimators=100)
        both = model.plain_pvalues_, model.pvalues_
        shares.append([level_and_power(pvalues, real) for pvalues in both])
    (plain_level, _), (level, power) = np.mean(shares, axis=0)
    assert plain_level > 0.5
    assert level <= 0.15  # Of 30 tests or so.
    assert power >= 0.8


@pytest.mark.parametrize("library", [pd, pl])
def test_it_sees_through_categories_and_missing_values(library):
    rng = np.random.default_rng(0)
    state, wealth = rng.integers(50, size=1500), rng.normal(size=50)
    age, kind, noise = rng.normal(size=(3, 1500))
    columns = {
        "income": wealth[state] + rng.normal(0, 0.4, 1500),
        "age": age,
        "kind": np.where(kind > 0, "own", "rent"),
        "state": state.astype(str),
        "band": np.char.add("b", np.digitize(age + noise / 3, [-1, 0, 1]).astype(str)),
        "gaps": np.where(kind + rng.normal(0, 0.3, 1500) > 0, np.nan, noise),
    }
    y = columns["income"] + age + 2 * (kind > 0) + rng.normal(size=1500)
    columns["state"] = np.char.add("s", columns["state"])
    model = fit(library.DataFrame(columns), y, ForestRegressor(max_features=2))
    assert (model.plain_pvalues_ < 0.001).all()
    assert list(model.pvalues_ < 0.01) == [True] * 3 + [False] * 3


def test_on_independent_columns_it_agrees_with_the_plain_importance():
    model = fit(*make_regression(600, 15))
    assert np.corrcoef(model.importances_mean_, model.plain_importances_)[0, 1] > 0.95
    total = model.plain_importances_.sum()
    assert model.importances_mean_.sum() == pytest.approx(total, rel=0.15)


def test_the_plain_figures_beside_it_are_those_of_a_plain_fit():
    X, y, _ = chain(0, 200)
    model = fit(X, y)
    both = model.to_frame().set_index("feature")
    plain = (
        model.set_params(conditional=False).fit(X, y).to_frame().set_index("feature")
    )
    assert both["plain importance"].to_dict() == plain.importance.to_dict()
    assert both["plain pvalue"].to_dict() == plain.pvalue.to_dict()
    assert "plain importance" not in plain


def test_copies_add_nothing_alone_but_the_default_selection_keeps_them():
    X, y = make_regression(500, 8, informative=4)
    twice = np.column_stack([X[:, 0], X])
    model = fit(twice, y)
    assert (model.importances_mean_[:2] < 0.05 * model.plain_importances_[:2]).all()
    assert model.get_support()[:5].all()
    kept = model.set_params(threshold="significant").get_support(indices=True)
    assert list(kept) == [2, 3, 4]
    assert fit(twice, y, feature_groups=[[0, 1]]).pvalues_[0] < 1e-6


def test_rows_that_are_alike_in_all_other_columns_still_trade_values():
    rng = np.random.default_rng(0)
    X = rng.integers(2, size=(600, 3))
    model = fit(X, X[:, 0] + rng.normal(size=600))
    assert model.importances_mean_[0] == pytest.approx(model.plain_importances_[0], 0.2)


def test_a_column_that_is_constant_within_groups_is_traded_between_them():
    rng, groups = np.random.default_rng(0), np.arange(600) // 10
    X = rng.normal(size=(60, 5))[groups] + [0, 0, 0.1, 0.1, 1] * rng.normal(
        size=(600, 5)
    )
    model = fit(X, X[:, 0] + rng.normal(0, 0.3, 600), groups=groups)
    assert model.importances_mean_[0] > 0.6 * model.plain_importances_[0]
    assert list(model.pvalues_ < 0.01) == [True] + [False] * 4


def test_donors_depend_neither_on_the_target_nor_on_rows_without_weight():
    X, y, _ = chain(0, 200)
    weights, other = np.arange(200) % 4, X.copy()
    other[weights == 0] *= -5
    one, two = (
        match_rows(
            read_training_set(*pair, weights, None, classify=False),
            Exchangeable(),
            np.arange(20),
            0,
            1,
            0,
        )
        for pair in [(X, y), (other, y[::-1])]
    )
    assert one.lines.shape == (20, 150)
    assert (one.lines == two.lines).all()


@pytest.mark.parametrize("container", [np.array, sparse.csr_array, pd.DataFrame])
def test_any_member_reads_its_own_container(container):
    X, y, real = chain(0, 400)
    model = fit(container(X), y, Ridge(), 10)
    assert set(np.argsort(model.pvalues_)[:4]) == set(real)
    assert (model.importances_mean_[real] < 0.5 * model.plain_importances_[real]).all()


def test_it_is_the_same_when_frozen_threaded_or_saved():
    X, y, _ = chain(0, 200)
    model = fit(X, y, RandomForestRegressor(), 30)
    frozen = fit(X, y, FrozenEstimator(model.estimator_), None, n_jobs=2)
    assert pickle.loads(pickle.dumps(frozen)).to_frame().equals(model.to_frame())


@pytest.mark.filterwarnings("ignore:.*never out of bag")
@pytest.mark.parametrize("shape", [(2, 2), (5, 1), (30, 3), (30, 300)])
def test_tiny_wide_and_degenerate_tables_get_figures(shape):
    X = np.random.default_rng(0).normal(size=shape)
    odd = [np.full(len(X), np.nan), np.ones(len(X)), 1e300 * X[:, 0], X[:, 0] > 1]
    for table in (X, np.column_stack([X, *odd])):
        assert np.isfinite(fit(table, X[:, 0]).importances_mean_).all()


def test_a_table_that_skoob_cannot_read_is_refused_with_the_cause():
    X, y, _ = chain(0, 50)
    X[0, 0] = np.inf
    member = make_pipeline(FunctionTransformer(np.tanh), Ridge())
    with pytest.raises(ValueError, match=r"conditional=True .* infinity"):
        fit(X, y, member)


@pytest.mark.parametrize("bend", [np.square, np.exp])
def test_a_noisy_copy_of_a_steep_effect_adds_nothing(bend):
    found = np.zeros(2)
    for seed in range(8):
        rng = np.random.default_rng(seed)
        u, error, noise, other = rng.normal(size=(4, 1000))
        X = np.column_stack([u, bend(u) + 0.3 * error, other])
        found += fit(X, bend(u) + 0.5 * noise, n_estimators=100).pvalues_[:2] < 0.05
    assert found[0] == 8
    assert found[1] <= 2
