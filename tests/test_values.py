"""Data values, their intervals and their table."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
import skops.io
from hypothesis import given
from hypothesis import strategies as st
from joblib import parallel_config
from numpy.testing import assert_allclose, assert_array_equal
from scipy.stats import binom, percentileofscore
from sklearn.base import clone
from sklearn.ensemble import (
    BaggingClassifier,
    RandomForestClassifier,
    RandomForestRegressor,
)
from sklearn.frozen import FrozenEstimator
from sklearn.metrics import accuracy_score
from sklearn.model_selection import GridSearchCV
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.tree import DecisionTreeClassifier

from skoob import (
    BaggedClassifier,
    DataOOBScorer,
    ForestClassifier,
    ForestRegressor,
    TreeClassifier,
    UnderBaggingClassifier,
)
from skoob.valuation._point_scores import mean_intervals
from skoob.valuation._ranks import percentiles_within

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning", "error::RuntimeWarning")

CLASS_SCORES = {
    None: lambda p, hot: hot[np.arange(len(p)), p.argmax(axis=1)],
    "probability": lambda p, hot: p[hot],
    "neg_brier_score": lambda p, hot: (
        -((p - hot) ** 2).sum(axis=1) / (2 if p.shape[1] == 2 else 1)
    ),
    "neg_log_loss": lambda p, hot: np.log(np.maximum(p[hot], np.finfo(float).eps)),
}
NUMBER_SCORES = {
    None: lambda p, y: -((p - y) ** 2),
    "neg_absolute_error": lambda p, y: -abs(p - y),
}
CLASSIFIERS = [
    ForestClassifier(6),
    ForestClassifier(6, min_samples_leaf=2, max_samples=0.5, bootstrap=False),
    UnderBaggingClassifier(n_estimators=6),
    RandomForestClassifier(6, max_depth=2),
    BaggingClassifier(n_estimators=6, max_features=0.5),
    BaggingClassifier(KNeighborsClassifier(2), 6, bootstrap_features=True),
    BaggedClassifier(KNeighborsClassifier(2), 6),
]
RESULTS = ["values_", "variances_", "counts_", "class_percentiles_", "issue_proba_"]


def table(n_rows=120, n_classes=2, seed=0):
    rng = np.random.default_rng(seed)
    y = rng.permutation(n_rows) % n_classes
    return (rng.normal(size=(n_rows, 4)) + y[:, None]).round(1), y


def assert_naive_values(scorer, X, score):
    """Compare with one loop over the public members and bags."""
    ensemble = scorer.estimator_
    columns = getattr(ensemble, "estimators_features_", None)
    scores = np.ma.masked_all((len(ensemble.estimators_), len(X)))
    for m, member in enumerate(ensemble.estimators_):
        scores[m] = score(member, X if columns is None else X[:, columns[m]])
        scores[m, ensemble.estimators_samples_[m]] = np.ma.masked
    assert_array_equal(scorer.counts_, scores.count(axis=0))
    assert_allclose(scorer.values_, scores.mean(axis=0).filled(np.nan), atol=1e-9)
    assert_allclose(scorer.variances_, scores.var(axis=0).filled(np.nan), atol=1e-9)


def assert_same_results(one, other):
    for name in RESULTS:
        assert_array_equal(getattr(one, name), getattr(other, name))


@pytest.mark.twin
@pytest.mark.parametrize("ensemble", CLASSIFIERS, ids=repr)
@given(
    st.integers(12, 60),
    st.integers(2, 5),
    st.sampled_from(list(CLASS_SCORES)),
    st.integers(0, 99),
)
def test_class_values_equal_a_naive_twin(ensemble, n_rows, n_classes, name, seed):
    X, y = table(n_rows, n_classes, seed)

    def score(member, X):
        shares = np.zeros((n_rows, n_classes))
        shares[:, member.classes_.astype(int)] = member.predict_proba(X)
        return CLASS_SCORES[name](shares, y[:, None] == np.arange(n_classes))

    scorer = DataOOBScorer(ensemble, point_score=name, random_state=seed).fit(X, y)
    assert_naive_values(scorer, X, score)


@pytest.mark.twin
@given(
    st.sampled_from([ForestRegressor(6), RandomForestRegressor(6)]),
    st.sampled_from(list(NUMBER_SCORES)),
    st.integers(0, 99),
)
def test_regression_values_equal_a_naive_twin(ensemble, name, seed):
    X, y = table(40, 5, seed)
    scorer = DataOOBScorer(ensemble, point_score=name, random_state=seed).fit(X, y)
    assert_naive_values(scorer, X, lambda m, X: NUMBER_SCORES[name](m.predict(X), y))


@pytest.mark.parametrize(
    ("name", "function"),
    [
        ("correctness", lambda y_true, y_pred: y_true == y_pred),
        ("correctness", np.equal),
        ("probability", lambda y, y_proba: np.where(y == "a", *y_proba.T)),
    ],
)
def test_a_function_gets_the_labels_or_probabilities_that_it_names(name, function):
    X, y = table()
    y, forest = np.array(["a", "b"])[y], ForestClassifier(20, max_depth=2)
    one, other = (
        DataOOBScorer(forest, point_score=score, random_state=0).fit(X, y)
        for score in (name, function)
    )
    assert_allclose(one.values_, other.values_)


@pytest.mark.parametrize(
    ("score", "message"),
    [
        ("accuracy", "must be .*'correctness'"),
        ("neg_squared_error", "does not apply to classification"),
        (accuracy_score, "one number per row"),
        (lambda y_true, y_pred: np.full(len(y_true), np.inf), "NaN or infinity"),
    ],
)
def test_a_bad_point_score_is_refused_and_leaves_the_earlier_model(score, message):
    scorer = DataOOBScorer(n_estimators=20).fit(*table())
    values = scorer.values_
    with pytest.raises(ValueError, match=message):
        scorer.set_params(point_score=score).fit(*table(50))
    assert scorer.values_ is values


@pytest.mark.parametrize("labels", [[1, 2], [-1, 1], ["no", "yes"], [False, True]])
@pytest.mark.parametrize("ensemble", CLASSIFIERS[::3], ids=repr)
def test_labels_are_opaque(ensemble, labels):
    (X, y), labels = table(), np.array(labels)
    plain = DataOOBScorer(ensemble, random_state=0).fit(X, y)
    named = clone(plain).fit(X, labels[y])
    assert_same_results(plain, named)
    assert_array_equal(named.suggested_labels_, labels[plain.suggested_labels_])


@pytest.mark.parametrize("ensemble", CLASSIFIERS, ids=repr)
def test_a_frozen_ensemble_is_valued_on_its_own_rows_only(ensemble):
    X, y = table()
    refitted = DataOOBScorer(ensemble, random_state=0).fit(X, y)
    frozen = DataOOBScorer(FrozenEstimator(refitted.estimator_))
    assert_same_results(frozen.fit(X, y), refitted)
    with pytest.raises(ValueError, match="not the frozen ensemble's training rows"):
        frozen.fit(X[::-1], y[::-1])


def test_rows_never_out_of_bag_have_no_figures():
    with pytest.warns(UserWarning, match="never out of bag"):
        scorer = DataOOBScorer(n_estimators=3, random_state=0).fit(*table(200))
    frame = scorer.to_frame()
    unknown = frame["count"] == 0
    assert len(frame) == 200
    assert unknown.any()
    for name in ["value", "low", "high", "variance", "class_percentile", "issue_proba"]:
        assert_array_equal(frame[name].isna(), unknown)
    assert not frame["label_issue"][unknown].any()


def test_an_ensemble_with_no_row_out_of_bag_gives_only_nan():
    forest = ForestClassifier(2, stratify=True)  # One row a class: always drawn.
    scorer = DataOOBScorer(forest).fit(*table(2))
    assert scorer.to_frame()[["value", "low", "issue_proba"]].isna().all(axis=None)


@pytest.mark.parametrize("grouped", [False, True])
def test_workers_and_batches_never_change_a_result(grouped, monkeypatch):
    X, y = table(n_classes=3)
    extras = {"sample_weight": X[:, 0] % 1, "groups": np.arange(120) % 30}
    extras = extras if grouped else {}
    scorer = DataOOBScorer(n_estimators=30, point_score="probability", random_state=0)
    expected = clone(scorer).fit(X, y, **extras)
    monkeypatch.setattr("skoob._core.ensemble._CELLS_PER_BATCH", 3500)
    assert_same_results(scorer.fit(X, y, **extras), expected)
    with parallel_config("threading"):
        assert_same_results(scorer.set_params(n_jobs=2).fit(X, y, **extras), expected)


@pytest.mark.parametrize(
    ("ensemble", "name", "least", "most"),
    [
        (ForestClassifier(), "correctness", 0, 1),
        (ForestClassifier(), "neg_brier_score", -1, 0),
        (ForestClassifier(), "neg_log_loss", -np.inf, 0),
        (ForestClassifier(), np.equal, -np.inf, np.inf),
        (ForestRegressor(), None, -np.inf, 0),
    ],
)
@pytest.mark.parametrize("separable", [False, True])
def test_intervals_stay_in_range_and_have_width(ensemble, name, least, most, separable):
    X, y = table()
    scorer = DataOOBScorer(ensemble, point_score=name, random_state=0)
    scorer.fit(y[:, None] if separable else X, y)
    low, high = scorer.confidence_interval()
    assert ((least <= low) & (low <= scorer.values_)).all()
    assert ((scorer.values_ <= high) & (high <= most)).all()
    assert (high - low > np.ptp(scorer.confidence_interval(0.5), axis=0)).all()


@pytest.mark.parametrize("truth", [0.01, 0.3, 0.5, 0.9])
def test_intervals_cover_the_true_value(truth):
    hits = np.arange(38)
    means, counts, bounds = hits / 37, np.full(38, 37), np.array([0.0, 1.0])
    low, high = mean_intervals(means, means * (1 - means), counts, bounds, 0.95)
    coverage = binom.pmf(hits, 37, truth) @ ((low <= truth) & (truth <= high))
    assert 0.92 < coverage < 0.999


@pytest.mark.parametrize("level", [0, 1, 95, "high"])
def test_a_level_must_be_a_probability(level):
    with pytest.raises(ValueError, match="above 0 and below 1"):
        DataOOBScorer(n_estimators=20).fit(*table()).confidence_interval(level)


@given(st.lists(st.tuples(st.sampled_from([0, 0.5, 1, np.nan]), st.integers(0, 3))))
def test_class_percentiles_equal_scipys(rows):
    values, y = np.array([*rows, (np.nan, 0)]).T
    known = ~np.isnan(values)
    expected = [
        percentileofscore(values[known & (y == c)], v, "mean") if v == v else np.nan
        for v, c in zip(values, y, strict=True)
    ]
    assert_allclose(percentiles_within(values, y.astype(int)), expected)


@pytest.mark.parametrize(
    "index",
    [
        pd.Index(np.arange(120)[::-1] // 2, name="id"),
        pd.Index([f"row {n}" for n in range(120)]),
        pd.Index([None, *range(119)], dtype="Int64"),
        pd.CategoricalIndex(["a", "b"] * 60),
        pd.date_range("2020-03-01", periods=120, tz="Europe/Paris"),
        pd.period_range("2020", periods=120, freq="M"),
        pd.MultiIndex.from_product([["a", "b"], range(60)], names=["site", "visit"]),
    ],
    ids=lambda index: str(index.dtype),
)
def test_the_table_keeps_the_row_index_and_saves_it_unless_it_is_text(index):
    X, y = table()
    scorer = DataOOBScorer(n_estimators=20).fit(pd.DataFrame(X, index=index), y)
    kept = scorer.to_frame().index
    assert kept.equals(index)
    assert (kept.dtype, kept.names) == (index.dtype, index.names)
    trusted = [DataOOBScorer, ForestClassifier, TreeClassifier]
    for loaded in (
        pickle.loads(pickle.dumps(scorer)),
        skops.io.loads(skops.io.dumps(scorer), trusted=[*trusted, "numpy.dtype"]),
    ):
        expected = scorer.to_frame()
        if isinstance(np.ravel([index[-1]])[0], str):  # It may be names.
            expected = expected.reset_index(drop=True)
        pd.testing.assert_frame_equal(loaded.to_frame(), expected)


def test_polars_in_gives_polars_out():
    X, y = table()
    labels = pl.Series(np.array(["a", "b"])[y])
    frame = DataOOBScorer(n_estimators=20).fit(pl.DataFrame(X), labels).to_frame()
    assert frame["label"].to_list() == labels.to_list()
    assert isinstance(frame, pl.DataFrame)


def test_it_ends_a_pipeline_and_is_searched_over():
    pipeline = make_pipeline(StandardScaler(), DataOOBScorer(None, 20, random_state=0))
    grid = {"dataoobscorer__estimator": [None, DecisionTreeClassifier()]}
    search = GridSearchCV(pipeline, grid, cv=2).fit(*table())
    assert search.best_score_ > 0.7
    assert search.best_estimator_[-1].values_.shape == (120,)
