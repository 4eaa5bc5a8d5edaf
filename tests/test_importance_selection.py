"""Importance as a selector of columns."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import sparse, stats
from sklearn.feature_selection import RFE, SelectFromModel

from benchmarks.datasets import make_classification
from benchmarks.studies.selection import held_out, shifted
from skoob import ForestClassifier, ForestRegressor, OOBPermutationImportance
from skoob._bags import Exchangeable
from skoob._data import read_training_set
from skoob.importance._marginal import marginal_pvalues
from skoob.importance._selection import worth_keeping

X, y = make_classification(600, 8, informative=3)


def selector(**arguments):
    return OOBPermutationImportance(n_estimators=50, random_state=0, **arguments)


def test_real_columns_are_kept_and_most_noise_is_dropped():
    model = OOBPermutationImportance(random_state=0).fit(*make_classification(2000, 50))
    assert model.get_support()[:10].all()
    assert model.get_support()[10:].mean() <= 0.2
    kept = model.set_params(threshold="significant").get_support()
    assert kept[:10].sum() >= 9
    assert kept[10:].sum() <= 1


def test_the_default_keeps_the_score_on_few_rows_of_many_genes():
    genes, kinds = shifted(0, 360, 6830, 400, 1.4, classes=8)
    genes = pd.DataFrame(genes)
    parts = genes[:60], kinds[:60], genes[60:], kinds[60:]
    score, gain, kept = held_out(ForestClassifier, *parts)
    assert score > 0.4
    assert gain > -0.1
    assert 0.005 < kept < 0.2


def test_the_default_never_falls_back_to_one_column():
    assert selector().fit(X[:, 3:], y).get_support().sum() >= 2
    assert selector().fit(X[:, 2:4], y).get_support().all()
    assert selector().fit(X[:30], y[:30]).get_support().sum() >= 5


def test_the_noisier_a_regression_the_more_columns_its_forest_keeps():
    noise = np.random.default_rng(1).normal(size=len(X))
    model = selector(estimator=ForestRegressor())
    assert model.fit(X, X[:, 0] + noise / 10).get_support().sum() <= 3
    assert model.fit(X, X[:, 0] + noise * 10).get_support().sum() >= 6


def test_columns_too_weak_to_show_alone_are_kept_if_they_show_together():
    weak, noise = np.linspace(0.1, 0.2, 40), np.linspace(0.1, 0.9, 40)
    assert worth_keeping(weak, -weak, 2).all()
    assert list(np.flatnonzero(worth_keeping(noise, -noise, 2))) == [0, 1]


def test_max_features_alone_keeps_the_best_so_many():
    model = selector().fit(X, y)
    for most in (1, 7):
        kept = model.set_params(max_features=most).get_support(indices=True)
        assert set(kept) == set(np.argsort(-model.importances_mean_)[:most])
    assert model.set_params(threshold="significant").get_support().sum() < 7
    with pytest.raises(ValueError, match="Fit again, or set max_features to a number"):
        model.set_params(max_features=len).get_support()


@pytest.mark.parametrize("fdr", [0.01, 0.3, 0.9])
def test_discoveries_on_a_long_table_are_benjamini_and_hochbergs(fdr):
    model = selector(threshold="significant").fit(X, y).set_params(fdr=fdr)
    expected = stats.false_discovery_control(model.pvalues_) <= fdr
    assert list(model.get_support()) == list(expected)


@pytest.mark.parametrize("forest", [ForestClassifier(), ForestRegressor()], ids=str)
def test_discoveries_are_made_among_thousands_of_columns(forest):
    model = selector(estimator=forest, threshold="significant").set_params(
        n_estimators=30
    )
    kept = model.fit(*shifted(0, 100, 5000, 20, 1.2)).get_support()
    assert kept[:20].sum() >= 17
    assert kept[20:].sum() <= 5


def marginal(X, y, weights=None, groups=None):
    data = read_training_set(X, y, weights, groups, classify=y.dtype.kind != "f")
    return marginal_pvalues(data, Exchangeable(), np.arange(X.shape[1]))


def test_the_marginal_test_is_a_t_test_on_the_rows_that_have_weight():
    wide, labels = shifted(0, 60, 600, 20, 1)
    expected = stats.ttest_ind(wide[0:40:2], wide[1:40:2]).pvalue / (
        0.9 * (1 - 40 / 600)
    )
    for table in (wide * 1e200, sparse.csr_array(wide)):
        found = marginal(table, labels, np.arange(60) < 40)
        assert found == pytest.approx(np.minimum(expected, 1))


@pytest.mark.parametrize("kind", ["rare values", "outliers", "gaps", "groups"])
@pytest.mark.parametrize("task", ["rare class", "many classes", "skewed"])
def test_the_marginal_test_holds_its_level_far_into_the_tail(kind, task):
    rng, groups = np.random.default_rng(0), None
    noise, draw = rng.normal(size=(90, 10_000)), rng.permutation(90)
    target = {
        "rare class": draw < 9,
        "many classes": draw % 9,
        "skewed": rng.lognormal(size=90),
    }[task]
    if kind == "groups":
        groups = np.arange(90) // 2
        noise, target = noise[groups] + noise / 10, target[groups]
    changed = {
        "rare values": noise > 1.6,
        "outliers": np.exp(2 * noise),
        "gaps": np.where(rng.random(noise.shape) < 0.5, np.nan, noise),
    }
    assert (
        marginal(changed.get(kind, noise), target, None, groups) < 0.001
    ).sum() <= 20


def test_if_nothing_is_significant_it_keeps_the_best_column_and_warns():
    with pytest.warns(UserWarning, match="No feature is significant"):
        model = selector(threshold="significant", fdr=1e-9).fit(X[:, 3:], y)
    assert list(model.get_support(indices=True)) == [model.importances_mean_.argmax()]


@pytest.mark.parametrize("most", [None, 2])
@pytest.mark.parametrize(
    "threshold", [None, "mean", "median", "1.5*mean", 0.01, -np.inf]
)
def test_thresholds_mean_what_they_do_in_scikit_learn_without_a_refit(threshold, most):
    model, rule = selector().fit(X, y), {"threshold": threshold, "max_features": most}
    theirs = SelectFromModel(model, prefit=True, **rule).fit(X, y)
    assert list(model.set_params(**rule).get_support()) == list(theirs.get_support())


def test_max_features_may_be_a_function_of_the_table():
    model = selector(threshold=-np.inf, max_features=lambda X: X.shape[1] // 2)
    assert model.fit_transform(X, y).shape == (600, 4)


def test_it_serves_recursive_elimination():
    search = RFE(selector(), n_features_to_select=3, step=2).fit(X, y)
    assert list(search.get_support(indices=True)) == [0, 1, 2]


def test_a_group_is_reported_and_selected_whole():
    table = pd.DataFrame(X, columns=list("abcdefgh"))
    model = selector(feature_groups={"mix": ["h", 0, "c"]}, max_features=1).fit(
        table, y
    )
    assert list(model.feature_names_) == ["mix", "b", "d", "e", "f", "g"]
    assert list(model.get_feature_names_out()) == ["a", "c", "h"]
    assert set(model.feature_importances_[[0, 2, 7]]) == {model.importances_mean_[0]}
    assert len(model.impurity_importances_) == len(model.to_frame()) == 6


@pytest.mark.parametrize("library", [pd, pl])
def test_a_dataframe_keeps_its_types_there_and_back(library):
    columns = {"sign": np.where(X[:, 0] > 0, "+", "-"), "noise": X[:, 7]}
    table = library.DataFrame({**columns, "count": (9 * X[:, 2]).astype(np.int16)})
    model = selector(threshold=-np.inf, max_features=2).fit(table, y)
    assert model.transform(table).equals(table[["sign", "count"]])
    kept = model.set_output(transform=library.__name__).transform(table)
    assert kept.equals(table[["sign", "count"]])
    restored = model.inverse_transform(kept)
    assert list(restored.columns) == list(table.columns)
    assert restored[["sign", "count"]].equals(kept)
    assert (restored["noise"] == 0).all()


@pytest.mark.parametrize("container", [np.array, sparse.csr_matrix, sparse.csc_array])
def test_a_matrix_keeps_its_type_there_and_back(container):
    table = container(X.astype(np.float32))
    model = selector().fit(table, y)
    restored = model.inverse_transform(model.transform(table))
    assert (type(restored), restored.dtype) == (type(table), np.float32)
    expected = X.astype(np.float32) * model.get_support()
    assert (sparse.csr_array(restored).toarray() == expected).all()
    with pytest.raises(ValueError, match="Pass what transform returned"):
        model.inverse_transform(table)
