"""Pruning, alone and in imbalanced-learn's pipeline."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse
from sklearn import config_context
from sklearn.datasets import make_classification
from sklearn.model_selection import GridSearchCV
from sklearn.neighbors import KNeighborsClassifier
from sklearn.tree import DecisionTreeClassifier
from sklearn.utils.estimator_checks import parametrize_with_checks

from skoob import DataOOBPruner, DataOOBScorer, ForestRegressor
from tests.test_valuation_issues import flipped
from tests.test_values import table

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


def pruner(remove="issues", n_estimators=50):
    return DataOOBPruner(DataOOBScorer(None, n_estimators), remove, random_state=0)


def sampling_pipeline(steps):
    return pytest.importorskip("imblearn.pipeline").Pipeline(steps)


@parametrize_with_checks([pruner(n_estimators=5)])
def test_it_passes_the_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize(
    "model", [DecisionTreeClassifier(random_state=0), KNeighborsClassifier(3)]
)
def test_pruning_flipped_labels_helps_a_model(model):
    X, truth = table(2000)
    X += truth[:, None]  # Where classes overlap more, so many flips pass for overlap.
    train, test = (X[:800], flipped(truth[:800], 0.2)), (X[800:], truth[800:])
    before = model.fit(*train).score(*test)
    pipeline = sampling_pipeline([("prune", pruner()), ("model", model)])
    seeded = (pipeline.set_params(prune__random_state=seed) for seed in range(5))
    assert np.mean([each.fit(*train).score(*test) for each in seeded]) > before + 0.05


def test_a_search_tunes_how_much_to_remove():
    X, truth = table(600)
    steps = [("prune", DataOOBPruner(random_state=0)), ("knn", KNeighborsClassifier(1))]
    grid = {"prune__remove": [0, 0.3], "prune__scorer__n_estimators": [30]}
    search = GridSearchCV(sampling_pipeline(steps), grid, cv=2).fit(
        X, flipped(truth, 0.2)
    )
    assert search.best_params_["prune__remove"] == 0.3


def test_a_fraction_takes_the_lowest_share_of_each_class():
    X, y = make_classification(500, weights=[0.9], flip_y=0, random_state=0)
    fitted = pruner(0.2).fit(X, y)
    kept, values = (
        np.isin(np.arange(500), fitted.sample_indices_),
        fitted.scorer_.values_,
    )
    assert np.bincount(y[~kept]).tolist() == [90, 10]
    for own in (y == 0, y == 1):
        assert values[own & ~kept].max() <= values[own & kept].min()


@pytest.mark.parametrize("remove", ["issues", 0.5, 0.999])
def test_no_class_is_emptied(remove):
    X, y = table(300)
    X, y = X + 3 * y[:, None], flipped(y, 0.1)
    y[:6] = [2, 3, 3, 4, 4, 4]
    weights = np.arange(300) != 1
    kept = pruner(remove).fit(X, y, weights).sample_indices_
    assert len(kept) < 290
    assert set(y[kept[weights[kept]]]) == set(range(5))


def test_a_class_loses_at_most_half_of_its_rows_as_issues():
    X, y = table(1000)[0], np.arange(1000) < 140
    X[:40] += 5  # The other hundred are flips out of the large class.
    fitted = pruner().fit(X, y)
    assert fitted.scorer_.label_issues_[:140].sum() > 70
    assert np.sum(fitted.sample_indices_ < 140) == 70


def test_rows_without_a_value_are_kept():
    fitted = pruner(0.9, n_estimators=2).fit(*table())
    unknown = np.flatnonzero(np.isnan(fitted.scorer_.values_))
    assert len(unknown)
    assert np.isin(unknown, fitted.sample_indices_).all()


def test_groups_are_routed_to_the_scorer_through_a_pipeline():
    (X, y), groups = table(), np.arange(120) // 4
    expected = DataOOBScorer(None, 50, random_state=0).fit(X, y, groups=groups)
    pipeline = sampling_pipeline([("prune", pruner()), ("knn", KNeighborsClassifier())])
    with config_context(enable_metadata_routing=True):
        pipeline.fit(X, y, groups=groups)
    assert_array_equal(pipeline[0].scorer_.values_, expected.values_)


@pytest.mark.parametrize(
    ("rows", "column"),
    [
        (pd.DataFrame, pd.Series),
        (pl.DataFrame, pl.Series),
        (sparse.csr_array, np.array),
        (np.ndarray.tolist, np.ndarray.tolist),
    ],
)
def test_rows_come_back_in_their_container(rows, column):
    X, y = table()
    fitted = pruner(0.25)
    X_kept, y_kept = fitted.fit_resample(rows(X), column(y))
    assert (type(X_kept), type(y_kept)) == (type(rows(X)), type(column(y)))
    assert_array_equal(y_kept, y[pickle.loads(pickle.dumps(fitted)).sample_indices_])
    assert np.shape(X_kept) == (90, 4)


@pytest.mark.parametrize("remove", ["issues", 0.05])
def test_regression_outliers_are_dropped(remove):
    X, _ = table(300)
    y = X[:, 0] + 20 * (np.arange(300) < 3)
    fitted = DataOOBPruner(DataOOBScorer(ForestRegressor()), remove, random_state=0)
    assert fitted.fit(X, y).sample_indices_.min() >= 3


@pytest.mark.parametrize(
    "arguments", [{"remove": 1.0}, {"remove": "all"}, {"scorer": ForestRegressor()}]
)
def test_bad_arguments_are_named(arguments):
    with pytest.raises(ValueError, match=f"'{next(iter(arguments))}' parameter"):
        DataOOBPruner(**arguments).fit(*table())


@pytest.mark.parametrize("share", [0.05, 0.08, 0.1, 0.12, 0.18])
def test_a_class_that_no_column_predicts_keeps_its_rows(share):
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(1500, 5)), rng.permutation(1500) < share * 1500
    kept = DataOOBPruner(random_state=0).fit_resample(X, y)[1]
    assert kept.sum() >= 0.98 * y.sum()
