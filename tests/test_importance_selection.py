"""Importance as a selector of columns."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse, stats
from sklearn.feature_selection import RFE, SelectFromModel

from benchmarks.datasets import make_classification
from skoob import OOBPermutationImportance
from skoob.importance._selection import significant

X, y = make_classification(600, 8, informative=3)


def selector(**arguments):
    return OOBPermutationImportance(n_estimators=50, random_state=0, **arguments)


def test_the_default_keeps_real_columns_and_drops_noise():
    model = OOBPermutationImportance(random_state=0)
    kept = model.fit(*make_classification(2000, 50)).get_support()
    assert kept[:10].sum() >= 9
    assert kept[10:].sum() <= 1


@given(st.lists(st.floats(0, 0.3), min_size=1, max_size=20))
def test_discoveries_are_benjamini_and_hochbergs(pvalues):
    expected = stats.false_discovery_control(pvalues) <= 0.1234
    assert list(significant(np.array(pvalues), 0.1234)) == list(expected)


def test_if_nothing_is_significant_it_keeps_the_best_column_and_warns():
    with pytest.warns(UserWarning, match="No feature is significant"):
        model = selector(fdr=1e-9).fit(X[:, 3:], y)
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
