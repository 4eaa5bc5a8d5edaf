"""Bad input gets an error that names the cause, from every estimator."""

import datetime

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import sparse
from sklearn.base import clone
from sklearn.ensemble import BaggingClassifier, RandomForestClassifier
from sklearn.exceptions import NotFittedError
from sklearn.naive_bayes import GaussianNB

import skoob
from tests.cases import NEAREST, WRAPPERS, signal

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

X, Y = signal(40)
FRAME = pd.DataFrame(X, columns=["age", "pay", "debt", "rent"])
CLASSIFIERS = [
    skoob.TreeClassifier(),
    skoob.ForestClassifier(3),
    skoob.BaggedClassifier(n_estimators=3),
    skoob.UnderBaggingClassifier(n_estimators=3),
    *(wrapper(n_estimators=3) for wrapper in WRAPPERS),
    skoob.DataOOBPruner(skoob.DataOOBScorer(n_estimators=3)),
    skoob.OOBSearchCV(skoob.ForestClassifier(3), {"max_depth": [2]}),
]
REGRESSORS = [
    skoob.TreeRegressor(),
    skoob.ForestRegressor(3),
    *(wrapper(skoob.ForestRegressor(3)) for wrapper in WRAPPERS),
]
ESTIMATORS = CLASSIFIERS + REGRESSORS
WITH_OTHER_MEMBERS = [
    skoob.OOBTrackingForest(RandomForestClassifier(3)),
    skoob.OOBPermutationImportance(GaussianNB(), 3),
    skoob.DataOOBScorer(BaggingClassifier(), 3),
    skoob.UnderBaggingClassifier(GaussianNB(), 3),
]


def refuse(estimators, message, **changes):
    for estimator in estimators:
        with pytest.raises((ValueError, TypeError), match=message):
            clone(estimator).fit(**{"X": X, "y": Y, **changes})


def with_cell(values, cell, dtype=object):
    values = np.array(values, dtype=dtype)
    values.flat[-1] = cell
    return values


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"X": X[:0], "y": Y[:0]}, "0 samples"),
        ({"X": [], "y": []}, "0 samples"),
        ({"X": X[:, :0]}, "0 feature"),
        ({"X": None}, "must be a table"),
        ({"X": "table.csv"}, "must be a table"),
        ({"X": {"age": X[:, 0]}}, "must be a table"),
        ({"X": pl.DataFrame(X).lazy()}, "collect"),
        ({"X": X[:, 0]}, "Reshape your data"),
        ({"X": FRAME.age}, "Reshape|2-dimensional"),
        ({"X": X[:, :, None]}, "3D|dim 3"),
        ({"X": X * 1j}, "Complex"),
        ({"X": with_cell(X, np.inf, float)}, "infinity"),
        ({"y": None}, "requires y"),
        ({"y": Y[1:]}, "40 rows and y has 39"),
        ({"y": np.c_[Y, Y]}, "MultiOutputRegressor"),
        ({"y": sparse.csr_array(Y[:, None])}, "y is sparse"),
        ({"y": with_cell(Y, np.nan, float)}, "missing value.*position 39"),
        ({"y": with_cell(Y, None)}, "missing value.*position 39"),
        ({"y": pd.Series(with_cell(Y, None), dtype="Int64")}, "missing value"),
        ({"y": pl.Series(with_cell(Y, None).tolist())}, "missing value"),
        ({"y": with_cell(Y, np.inf, float)}, "y contains infinity"),
        ({"sample_weight": Y[1:]}, "sample_weight has 39"),
        ({"sample_weight": Y - 0.5}, "negative"),
        ({"sample_weight": with_cell(Y, np.inf, float)}, "infinite"),
        ({"sample_weight": with_cell(Y, np.nan, float)}, "sample_weight.*missing"),
        ({"sample_weight": 0 * Y}, "weight is zero"),
        ({"sample_weight": ["heavy"] * 40}, "sample_weight must hold numbers"),
    ],
)
def test_malformed_arguments_of_fit_are_refused(changes, message):
    refuse(ESTIMATORS + WITH_OTHER_MEMBERS, message, **changes)


@pytest.mark.parametrize(
    ("y", "message"),
    [
        (0 * Y, "one class"),
        (X[:, 0], "continuous.*ForestRegressor"),
        ([*["no", "yes"] * 19, "no", np.nan], "missing value"),
        ([*["no", "yes"] * 19, "no", 1], "int and str"),
        ([[label] * (1 + label) for label in Y], "one entry per row"),
        (pd.Series([[label] for label in Y]), "one entry per row"),
    ],
)
def test_a_target_that_is_not_classes_is_refused(y, message):
    refuse(CLASSIFIERS + WITH_OTHER_MEMBERS, message, y=y)


def test_text_is_refused_as_a_regression_target():
    refuse(REGRESSORS, "y must hold numbers", y=["low", "high"] * 20)


@pytest.mark.parametrize(
    ("groups", "message"),
    [
        (Y[1:], "groups has 39"),
        (0 * Y, "one group"),
        (with_cell(Y, None), "groups contains NaN or a missing value"),
        (np.c_[Y, Y], "groups should be a 1d array"),
    ],
)
def test_malformed_groups_are_refused(groups, message):
    trees = (skoob.TreeClassifier, skoob.TreeRegressor)
    refuse([e for e in ESTIMATORS if not isinstance(e, trees)], message, groups=groups)


@pytest.mark.parametrize(
    ("rent", "message"),
    [
        (with_cell(X[:, 0], "?"), "mixes numbers .* and text"),
        (with_cell(X[:, 0], datetime.date(2024, 1, 1)), "mixes numbers .* and dates"),
        (with_cell(X[:, 0].astype(str), "?"), r"holds numbers stored as text.*'\?'"),
        ([[1, 2]] * 40, "holds a list"),
        (with_cell(X[:, 0], -np.inf, float), "contains infinity"),
    ],
)
def test_a_column_that_cannot_be_read_is_named(rent, message):
    refuse(ESTIMATORS, f"Column 'rent' {message}", X=FRAME.assign(rent=rent))


@pytest.mark.parametrize(
    ("other", "message"),
    [
        (lambda frame: frame.drop(columns="pay"), "pay"),
        (lambda frame: frame.assign(tax=1), "tax"),
        (lambda frame: frame.iloc[:, ::-1], "same order"),
        (lambda frame: frame.to_numpy()[:, :3], "3 features"),
        (lambda frame: frame.to_numpy()[0], "Reshape your data"),
        (lambda frame: frame[:0], "0 samples"),
        (lambda frame: frame.assign(pay="high"), "'pay' holds text.*held numbers"),
        (lambda frame: frame.assign(day=1.5), "'day' holds numbers.*held dates"),
        (lambda frame: frame.assign(day="01.02.2024"), "'day' holds text.*held dates"),
        (lambda frame: frame.assign(pay=np.inf), "'pay' contains infinity"),
    ],
)
def test_other_columns_are_refused_at_predict_time(other, message):
    frame = FRAME.assign(town=["Oslo", "Lima"] * 20, day=np.datetime64("2024-01-01"))
    for estimator in ESTIMATORS:
        if hasattr(estimator, "predict"):
            fitted = clone(estimator).fit(frame, Y)
            with pytest.raises(ValueError, match=message):
                fitted.predict(other(frame))


@pytest.mark.parametrize("estimator", ESTIMATORS)
def test_every_argument_is_checked_and_named(estimator):
    for name in estimator.get_params(deep=False):
        for value in (object(), -7.5):
            if (name, value) not in [("threshold", -7.5), ("error_score", -7.5)]:
                refuse([clone(estimator).set_params(**{name: value})], name)


@pytest.mark.parametrize("estimator", ESTIMATORS)
def test_an_unfitted_estimator_says_so(estimator):
    for method in ("predict", "predict_proba", "transform", "apply"):
        if hasattr(estimator, method):
            with pytest.raises(NotFittedError):
                getattr(estimator, method)(X)


def test_weights_are_refused_for_a_member_that_would_ignore_them():
    models = [wrapper(NEAREST, 3) for wrapper in WRAPPERS]
    refuse(models, "KNeighborsClassifier takes no sample_weight", sample_weight=1 + Y)


@pytest.mark.parametrize(
    ("n_rows", "n_classes"), [(10_000, 2001), (300_000, 1000)], ids=["classes", "cells"]
)
def test_prices_passed_to_a_classifier_are_refused_beyond_the_limits(n_rows, n_classes):
    prices = 500 * (np.arange(n_rows) % n_classes)
    table = np.zeros((n_rows, 1))
    refuse(CLASSIFIERS + WITH_OTHER_MEMBERS, "limits.*Regressor", X=table, y=prices)


def test_prices_within_the_limits_get_a_warning():
    table, _ = signal()
    with pytest.warns(UserWarning, match="looks like a quantity.*ForestRegressor"):
        skoob.TreeClassifier().fit(table, (1000 * table[:, 0]).round())


@pytest.mark.parametrize("ensemble", [RandomForestClassifier, BaggingClassifier])
def test_scikit_learn_s_trees_are_not_grown_for_classes_that_fill_the_memory(ensemble):
    prices = np.arange(20_000) % 1500
    tracker = skoob.OOBTrackingForest(ensemble(), 100)
    refuse([tracker], "GB.*regressor", X=np.zeros((len(prices), 1)), y=prices)


def test_too_many_rows_are_refused():
    refuse(ESTIMATORS, "rows. Pass a sample", X=np.broadcast_to(0.0, (2**30 + 1, 1)))
