"""With `time`, only earlier rows inform a row, and figures hold in the future."""

import datetime
import pickle

import joblib
import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.base import clone
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

import skoob
from benchmarks.datasets import dated_tables
from skoob._bags import plan_in_time
from skoob._data.times import find_time_column
from tests.test_conformal import holds

START = np.datetime64("2020-01-01")


def drifting(n_rows=800, classes=False, drift=4.0, seed=0):
    """Five rows a day, shuffled, with the day first; the target rises with it."""
    rng = np.random.default_rng(seed)
    days = rng.permutation(n_rows) // 5
    X = np.column_stack([days, rng.normal(size=(n_rows, 2))])
    y = X[:, 1] + drift * days / 160 + 0.5 * rng.normal(size=n_rows)
    return X, 1 * (y > drift / 2 + 1) if classes else y


def with_dates(X):
    dates = START + X[:, 0].astype("m8[D]")
    return pd.DataFrame({"day": dates, "a": X[:, 1], "b": X[:, 2]})


def forest(n_estimators=30, **arguments):
    return skoob.ForestRegressor(
        n_estimators, **{"time": 0, **arguments}, random_state=0
    )


def ensembles(**shared):
    shared |= {"n_estimators": 40, "random_state": 0}
    return [
        skoob.ForestRegressor(**shared),
        skoob.BaggedRegressor(Ridge(), **shared),
        skoob.ForestClassifier(class_weight="balanced", **shared),
        skoob.BaggedClassifier(LogisticRegression(), **shared | {"n_estimators": 12}),
        skoob.UnderBaggingClassifier(**shared),
        skoob.UnderBaggingClassifier(sampling_strategy=1.0, threshold="f1", **shared),
    ]


def figures_by_row(model, X, y, **arguments):
    """Fit an ensemble in each wrapper, and return every figure that is a row's."""
    classes = hasattr(model, "predict_proba")
    conformal = skoob.OOBConformalClassifier if classes else skoob.OOBConformalRegressor
    wrappers = [
        clone(model),
        skoob.OOBTrackingForest(model),
        conformal(model),
        skoob.OOBPermutationImportance(model, scoring=None, per_row=True),
    ]
    if model.time is None:
        wrappers.append(skoob.DataOOBScorer(model))
    names = "oob_decision_function_ oob_prediction_ oob_intervals_ oob_sets_ values_"
    return {
        (type(fitted).__name__, name): getattr(fitted, name)
        for fitted in (each.fit(X, y, **arguments) for each in wrappers)
        for name in [*names.split(), "oob_margins_", "row_importances_"]
        if hasattr(fitted, name)
    }


def assert_later_labels_change_nothing(model, **arguments):
    X, y = drifting(classes=hasattr(model, "predict_proba"), drift=1)
    last = X[:, 0] >= 158
    changed = np.where(last, 1 - y, y)
    before, after = (figures_by_row(model, X, t, **arguments) for t in (y, changed))
    for name, figures in before.items():
        assert np.isfinite(figures[~last]).any(), name
        assert_allclose(after[name][~last], figures[~last], atol=1e-9, err_msg=name)


@pytest.mark.filterwarnings("ignore:Every set holds")
@pytest.mark.parametrize("model", ensembles(time=0), ids=repr)
def test_later_labels_change_no_earlier_rows_figure(model):
    assert_later_labels_change_nothing(model)


@pytest.mark.filterwarnings("ignore:Every set holds")
@pytest.mark.parametrize("model", ensembles()[:4], ids=repr)
def test_every_estimator_follows_a_plan_of_the_tests_own(model, monkeypatch):
    usual = type(model)._plan_bags

    def plan_bags(self, data, seed):
        time = find_time_column(data.table, 0)
        return plan_in_time(data, *time, None, seed, usual.__get__(self))

    monkeypatch.setattr(type(model), "_plan_bags", plan_bags)
    assert_later_labels_change_nothing(model)


def test_proximities_follow_a_plan_of_the_tests_own(monkeypatch):
    usual = skoob.ForestRegressor._plan_bags

    def plan_bags(self, data, seed):
        time = find_time_column(data.table, 0)
        return plan_in_time(data, *time, None, seed, usual.__get__(self))

    monkeypatch.setattr(skoob.ForestRegressor, "_plan_bags", plan_bags)
    X, y = drifting()
    near = skoob.OOBProximity(forest(time=None)).fit(X, y).oob_proximities_.tocoo()
    assert near.nnz
    assert (X[near.col, 0] < X[near.row, 0]).all()


@pytest.mark.parametrize(
    ("horizon", "leads"),
    [(None, (1, 20)), (30, (1, 30)), (4, (1, 4)), ((5, 9), (5, 9))],
)
def test_a_judge_is_as_far_behind_its_rows_as_the_horizon(horizon, leads):
    X, y = drifting()
    model = forest(horizon=horizon).fit(X, y)
    bags = model._ensemble.judges.bags.draw(0, 30)
    for counts, judged in zip(bags.counts, bags.out_of_bag, strict=True):
        ahead = X[judged, 0] - X[counts > 0, 0].max()
        assert leads[0] <= ahead.min() <= ahead.max() <= leads[1] + 1
        assert judged.sum() == 5 * (leads[1] - leads[0] + 1)
    assert_array_equal(np.isnan(model.oob_prediction_), ~bags.out_of_bag.any(axis=0))
    assert np.mean(model.oob_counts_ > 0) >= 0.1


@pytest.mark.parametrize("model", ensembles(time=0)[:4], ids=repr)
def test_time_changes_no_prediction_and_no_data_value(model):
    X, y = drifting(classes=hasattr(model, "predict_proba"))
    timed, plain = (
        skoob.DataOOBScorer(each).fit(X, y)
        for each in (model, clone(model).set_params(time=None))
    )
    assert_array_equal(timed.predict(X), plain.predict(X))
    assert_array_equal(timed.values_, plain.values_)
    assert timed.estimator_.oob_score_ != plain.estimator_.oob_score_


def test_a_time_is_read_alike_from_any_table():
    X, y = drifting()
    frame, expected = with_dates(X), forest(horizon=14).fit(X, y).oob_counts_
    text = frame.assign(day=frame.day.dt.strftime("%Y-%m-%d"))
    for table, time, horizon in [
        (frame, "day", "14D"),
        (text, "day", "2W"),
        (pl.from_pandas(frame), 0, datetime.timedelta(days=14)),
        (frame.assign(day=frame.day.dt.tz_localize("UTC")), 0, pd.Timedelta("336h")),
        (frame.assign(day=X[:, 0].astype(int).astype(str)), "day", 14),
        (frame.assign(day=2000 + X[:, 0] / 12), "day", 14 / 12),
        (sparse.csr_array(X), 0, (0, 14)),
        (X.tolist(), 0, 14),
    ]:
        model = forest(time=time, horizon=horizon).fit(table, y)
        assert_array_equal(model.oob_counts_, expected)


@pytest.mark.parametrize(
    ("day", "arguments", "message"),
    [
        (np.r_[np.nan, 1:800], {}, "no value in 1 rows.*fill in"),
        (7, {}, "1 distinct time,.*leave time out"),
        (np.arange(800) % 2, {}, "2 distinct times"),
        (np.arange(800), {"horizon": 800}, "longer than the past.*Shorten"),
        (np.arange(800), {"horizon": "3D"}, "must be a number in its unit"),
        (np.arange(800), {"horizon": (5, 2)}, "in that order"),
        (np.arange(800), {"horizon": np.nan}, "no step ahead"),
        (np.arange(800), {"horizon": np.inf}, "no step ahead"),
        (START + np.arange(800), {"horizon": {}}, "must be a duration"),
        (START + np.arange(800), {"horizon": 3}, "must be a duration"),
        (START + np.arange(800), {"horizon": "3M"}, "must be a duration"),
        (["May", "June"] * 400, {}, "Parse it"),
        (np.arange(800), {"time": "when"}, "no column of X"),
        (np.arange(800), {"time": None, "horizon": 3}, "horizon needs time"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_time_or_horizon_is_named(day, arguments, message):
    X, y = drifting()
    with pytest.raises(ValueError, match=message):
        forest(**arguments).fit(with_dates(X).assign(day=day), y)


def test_with_groups_and_weights_no_judge_saw_the_group_or_a_weightless_row():
    X, y = drifting()
    groups, weights = np.arange(800) % 40, np.arange(800) % 3
    model = forest(60).fit(X, y, weights, groups)
    bags = model._ensemble.judges.bags.draw(0, 60)
    assert not bags.counts[:, weights == 0].any()
    for counts, judged in zip(bags.counts, bags.out_of_bag, strict=True):
        assert not set(groups[judged]) & set(groups[counts > 0])
    assert np.isfinite(model.oob_score_interval()).all()


def test_warm_starts_workers_and_saving_change_nothing():
    X, y = drifting()
    whole = forest(horizon=4).fit(X, y)
    part = pickle.loads(pickle.dumps(forest(13, horizon=4, warm_start=True).fit(X, y)))
    with joblib.parallel_config("threading"):
        part.set_params(n_estimators=30, n_jobs=2).fit(X, y)
    assert_array_equal(part.oob_prediction_, whole.oob_prediction_)
    assert_array_equal(part.predict(X), whole.predict(X))
    assert part.summary() == whole.summary()
    with pytest.raises(ValueError, match="horizon changed"):
        part.set_params(horizon=5).fit(X, y)


def test_a_frozen_ensemble_and_early_stopping_speak_of_the_future():
    X, y = drifting()
    tracker = skoob.OOBTrackingForest(forest(500), early_stopping=True).fit(X, y)
    fitted = forest(tracker.n_estimators_).fit(X, y)
    assert len(tracker.estimators_) == tracker.n_estimators_ < 500
    frozen = skoob.OOBTrackingForest(FrozenEstimator(fitted)).fit(X, y)
    assert tracker.oob_score_ == frozen.oob_score_ == fitted.oob_score_


def test_pipelines_and_searches_need_no_routing():
    X, y = drifting()
    steps = make_pipeline(FunctionTransformer(), forest(time="day"))
    grid = {"forestregressor__max_depth": [1, None]}
    for search in GridSearchCV(steps, grid, cv=2), skoob.OOBSearchCV(steps, grid):
        best = search.fit(with_dates(X), y).best_estimator_[-1]
        assert best.max_depth is None
        assert np.isnan(best.oob_prediction_).mean() > 0.8
    assert search.corrected_score_ <= search.best_score_ == best.oob_score_


def test_a_class_that_has_died_out_leaves_a_score():
    X, y = drifting(classes=True, drift=0)
    y[(X[:, 0] < 50) & (X[:, 2] > 0)] = 2
    model = skoob.UnderBaggingClassifier(n_estimators=50, time=0, random_state=0)
    low, high = model.fit(X, y).oob_score_interval()
    assert 0.5 < low < model.oob_score_ < high


def test_without_drift_the_score_agrees_with_the_ordinary_one():
    agree = []
    for seed in range(20):
        X, y = drifting(drift=0, seed=seed)
        low, high = forest().fit(X, y).oob_score_interval()
        agree.append(low < forest(time=None).fit(X, y).oob_score_ < high)
    assert sum(agree) >= 17


def test_the_summary_says_which_times_a_score_is_for():
    X, y = drifting()
    plain = forest(time=None).fit(with_dates(X), y)
    assert "'day' from 2020-01-01 to 2020-06-08" in plain.summary()
    assert "time='day'" in plain.summary()
    lines = forest(time="day").fit(with_dates(X), y).summary().splitlines()
    facts = {name: fact.strip() for name, fact in (line.split(":") for line in lines)}
    assert facts["  is for"] == "forecasts of 'day' from 2020-05-20 to 2020-06-08"
    assert facts["Score within the period"] == f"{plain.oob_score_:.4g}"
    last = y[X[:, 0] >= 140]
    errors = [
        np.mean((last - y[np.isin(X[:, 0], range(k, 140))].mean()) ** 2)
        for k in (120, 139)
    ]
    assert facts["Last period's mean"] == f"{1 - min(errors) / last.var():.4g}"


def test_random_walks_predict_nothing():
    pvalues, ratios = [], []
    for seed in range(40):
        walks = np.random.default_rng(seed).normal(size=(600, 7)).cumsum(axis=0)
        X, y = np.column_stack([np.arange(600), walks[:, 1:]]), walks[:, 0]
        found = skoob.OOBPermutationImportance(forest()).fit(X, y)
        pvalues += list(found.pvalues_[1:])
        errors = (found.estimator_.oob_prediction_ - y)[525:]
        ratios.append(np.mean(errors**2) / np.mean((y[525:] - y[524]) ** 2))
    assert np.mean(np.array(pvalues) < 0.05) <= 0.078  # 5%, and two standard errors.
    assert np.median(ratios) > 0.9


@pytest.mark.parametrize("time", [None, "day"])
def test_only_later_rows_get_wider_intervals_and_sets(time):
    X, y = drifting(1800, drift=8)
    past, frame = X[:, 0] < 320, with_dates(X)
    model = skoob.OOBConformalRegressor(forest(100, time=time)).fit(
        frame[past], y[past]
    )
    unaware = skoob.OOBConformalRegressor(forest(100, time=None)).fit(X[past], y[past])
    intervals, usual = model.predict_interval(frame), unaware.predict_interval(X)
    assert_allclose(intervals[past], usual[past])
    assert (
        holds(usual, y)[~past].mean() < 0.75 < 0.85 < holds(intervals, y)[~past].mean()
    )
    quantiles = model.predict_quantiles(frame[~past], np.linspace(0.01, 0.99, 15))
    assert (np.diff(quantiles) >= 0).all()

    y = 1 * (X[:, 1] * np.cos(X[:, 0] / 40) + X[:, 2] * np.sin(X[:, 0] / 40) > 0)
    models = (skoob.ForestClassifier(time=t, random_state=0) for t in (time, None))
    sets, usual = (
        skoob.OOBConformalClassifier(each).fit(rows[past], y[past]).predict_set(rows)
        for each, rows in zip(models, (frame, X), strict=True)
    )
    assert_array_equal(sets[past], usual[past])
    assert usual[~past, y[~past]].mean() < 0.8 < 0.85 < sets[~past, y[~past]].mean()


@pytest.mark.parametrize("name", ["modeldata-hotel_rates", "ggplot2-txhousing"])
def test_errors_and_intervals_hold_for_real_futures(name):
    if not (tables := list(dated_tables([name]))):
        pytest.skip("needs the dated tables")
    ((_, time, _, (X, y), (X_new, y_new)),) = tables
    inner = forest(100, time=time, scoring="neg_mean_squared_error")
    model = skoob.OOBConformalRegressor(inner).fit(X, y)
    error = np.mean((model.predict(X_new) - y_new) ** 2)
    assert 1 / 2 < -model.estimator_.oob_score_ / error < 2
    assert 0.85 < holds(model.predict_interval(X_new), y_new).mean() < 0.98


def test_the_display_draws_each_periods_score():
    X, y = drifting()
    model = forest(time="day", scoring="neg_mean_squared_error").fit(with_dates(X), y)
    display = skoob.PeriodScoreDisplay.from_estimator(model)
    first = (X[:, 0] >= 140) & (START + X[:, 0].astype(int) < display.starts[1])
    error = np.mean((model.oob_prediction_ - y)[first] ** 2)
    assert display.line_.get_ydata()[0] == pytest.approx(-error)
    assert len(display.starts) == 8
    with pytest.raises(ValueError, match="fitted with time"):
        skoob.PeriodScoreDisplay.from_estimator(forest(time=None).fit(X, y))


@pytest.mark.parametrize("kind", [skoob.ForestClassifier, skoob.UnderBaggingClassifier])
def test_on_noise_a_forecast_scores_at_chance(kind):
    scores = []
    for seed in range(20):
        X, y = (
            drifting(seed=seed)[0],
            np.random.default_rng(99 + seed).random(800) < 0.3,
        )
        model = kind(n_estimators=30, scoring="roc_auc", time=0, random_state=seed)
        scores.append(model.fit(X, y).oob_score_)
    assert abs(np.mean(scores) - 0.5) < 3 * np.std(scores, ddof=1) / np.sqrt(20)
