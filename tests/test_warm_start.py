"""Warm starts notice what changed, and a failed fit leaves the earlier model."""

import os
import pickle
import subprocess
import sys
import warnings
from functools import partial
from pathlib import Path

import cloudpickle
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from sklearn.base import clone
from sklearn.ensemble import BaggingClassifier, RandomForestClassifier
from sklearn.exceptions import NotFittedError
from sklearn.metrics import make_scorer
from sklearn.naive_bayes import GaussianNB

import skoob
from skoob._core.pool import Pool
from skoob._data import read_training_set
from skoob._data.fingerprint import Provenance, changed_keys
from tests.cases import MEMBERS, NEAREST, WRAPPERS, noise, result

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

X, Y = noise(80)
ORDER = np.random.default_rng(0).permutation(len(Y))
MODELS = {
    "forest": skoob.ForestClassifier(),
    "regression": skoob.ForestRegressor(),
    "bagging": skoob.BaggedClassifier(GaussianNB()),
    "under-bagging": skoob.UnderBaggingClassifier(),
    **{
        f"tracked {name}": skoob.OOBTrackingForest(one) for name, one in MEMBERS.items()
    },
}


def started(model, n_estimators=5, X=X):
    options = {"n_estimators": n_estimators, "warm_start": True, "random_state": 0}
    return clone(model).set_params(**options).fit(X, Y)


def assert_same(model, other):
    assert_array_equal(result(model), result(other))
    assert_array_equal(model.predict(X), other.predict(X))
    bags = zip(model.estimators_samples_, other.estimators_samples_, strict=True)
    assert all(np.array_equal(*pair) for pair in bags)


@pytest.mark.parametrize("name", MODELS)
def test_growing_in_steps_equals_one_fit_even_across_a_pickle(name):
    model = started(MODELS[name]).set_params(n_estimators=6).fit(X, Y).fit(X, Y)
    model = pickle.loads(pickle.dumps(model)).set_params(n_estimators=8).fit(X, Y)
    assert len(model.estimators_samples_) == 8
    assert_same(model, started(MODELS[name], 8))


def one_cell_changed():
    changed = X.copy()
    changed[-1, -1] += 1e-9
    return changed


OTHER_DATA = [
    {"X": X[ORDER], "y": Y[ORDER]},
    {"X": X[:-1], "y": Y[:-1]},
    {"X": one_cell_changed()},
    {"X": X[:, ::-1]},
    {"X": X[:, :3]},
    {"y": Y[ORDER]},
    {"y": Y + 1},
    {"y": np.arange(len(Y)) % 3},
    {"sample_weight": ORDER > 3},
    {"groups": ORDER // 4},
]


@pytest.mark.parametrize("name", MODELS)
def test_other_data_is_refused_and_the_model_stays_usable(name):
    model = started(MODELS[name]).set_params(n_estimators=6)
    for change in OTHER_DATA:
        with pytest.raises(ValueError, match="the data changed"):
            model.fit(**{"X": X, "y": Y, **change})
    assert_same(model, started(MODELS[name]))
    assert_same(model.fit(X, Y), started(MODELS[name], 6))


@pytest.mark.parametrize("name", ["forest", "bagging", "tracked pipeline"])
def test_renamed_columns_are_refused(name):
    frame = pd.DataFrame(X, columns=list("abcd"))
    model = started(MODELS[name], X=frame).set_params(n_estimators=6)
    with pytest.raises(ValueError, match="feature names"):
        model.fit(frame.set_axis(list("dcba"), axis=1), Y)


@pytest.mark.parametrize(
    ("name", "argument", "value"),
    [
        ("forest", "max_samples", 0.5),
        ("forest", "random_state", 1),
        ("forest", "class_weight", {0: 2}),
        ("regression", "max_depth", 2),
        ("bagging", "estimator__var_smoothing", 1.0),
        ("bagging", "estimator", NEAREST),
        ("under-bagging", "minority_fraction", 0.5),
        ("tracked skoob forest", "estimator__max_samples", 0.5),
        ("tracked skoob forest", "estimator", RandomForestClassifier()),
        ("tracked random forest", "estimator__max_samples", 0.5),
        ("tracked random forest", "random_state", 1),
        ("tracked bagged trees", "estimator__max_samples", 0.5),
        ("tracked tree", "estimator__max_depth", 2),
    ],
)
def test_a_changed_argument_is_named(name, argument, value):
    model = started(MODELS[name]).set_params(n_estimators=6, **{argument: value})
    with pytest.raises(ValueError, match=f"{argument.split('__')[-1]}.* changed"):
        model.fit(X, Y)


def take(count, y):
    return {0: count, 1: count}


def taking(count):
    return lambda y: take(count, y)


class Taker:
    def __init__(self, count):
        self.count = count

    def __call__(self, y):
        return take(self.count, y)


def under_bagging(strategy):
    return skoob.UnderBaggingClassifier(sampling_strategy=strategy)


NAMESAKES = {
    "constant": (under_bagging, lambda y: {0: 9, 1: 9}, lambda y: {0: 9, 1: 20}),
    "default": (under_bagging, lambda y, n=9: take(n, y), lambda y, n=8: take(n, y)),
    "closure": (under_bagging, taking(9), taking(20)),
    "partial": (under_bagging, partial(take, 9), partial(take, 20)),
    "object": (under_bagging, Taker(9), Taker(20)),
    "method": (under_bagging, Taker(9).__call__, Taker(20).__call__),
    "set": (
        under_bagging,
        lambda y: take(9 + (str(y[0]) in {"a", "b", "c", "d"}), y),
        lambda y: take(9 + (str(y[0]) in {"0", "1", "c", "d"}), y),
    ),
}


@pytest.mark.parametrize("case", NAMESAKES)
def test_another_function_of_the_same_name_is_refused(case):
    make, function, other = NAMESAKES[case]
    model = started(make(function)).set_params(n_estimators=6).fit(X, Y)
    swapped = make(other).get_params(deep=False)
    for name in {"sampling_strategy", "estimator", "scoring"} & set(swapped):
        model.set_params(**{name: swapped[name]})
    with pytest.raises(ValueError, match=r"(strategy|func|scoring) changed"):
        model.fit(X, Y)


def test_the_same_function_is_accepted_in_another_process():
    models = [started(make(function)) for make, function, _ in NAMESAKES.values()]
    program = """
import pickle, sys
models, X, y = pickle.load(sys.stdin.buffer)
for model in models:
    assert len(model.set_params(n_estimators=6).fit(X, y).estimators_) == 6
"""
    subprocess.run(
        [sys.executable, "-c", program],
        input=cloudpickle.dumps((models, X, Y)),
        cwd=Path(__file__).parents[1],
        env={**os.environ, "PYTHONHASHSEED": "1"},
        check=True,
    )


def test_a_tracker_scores_every_member_again_with_another_function():
    def tracker(sign):
        scorer = make_scorer(lambda a, b: sign * np.mean(a == b))
        return skoob.OOBTrackingForest(scoring={"own": scorer})

    model = started(tracker(1)).set_params(n_estimators=8, scoring=tracker(-1).scoring)
    expected = started(tracker(-1), 8).oob_scores_["own"]
    assert_array_equal(model.fit(X, Y).oob_scores_["own"], expected)


def test_numpy_s_scalars_are_the_same_data_however_it_prints_them():
    def digests(text):  # NumPy 1 prints its scalars as Python does.
        y = np.array([text(label) for label in "abab"], dtype=object)
        data = read_training_set(y[:, None], y, None, None, classify=True)
        return Provenance.of(skoob.BaggedClassifier(), (), data, encoded=False).data

    assert not changed_keys(digests(str), digests(np.str_))
    assert not changed_keys(digests(np.str_), digests(str))


@pytest.mark.parametrize("name", ["forest", "tracked tree", "tracked random forest"])
def test_fewer_members_are_refused_but_other_workers_are_not(name):
    model = started(MODELS[name])
    with pytest.raises(ValueError, match="n_estimators=4 is below"):
        model.set_params(n_estimators=4).fit(X, Y)
    model.set_params(n_estimators=6, n_jobs=1, verbose=1).fit(X, Y)
    assert_same(model, started(MODELS[name], 6))


def test_a_tracked_forest_with_class_weights_grows_without_a_warning():
    forest = RandomForestClassifier(class_weight="balanced")
    tracker = started(skoob.OOBTrackingForest(forest), 30)
    with warnings.catch_warnings(action="error"):
        assert tracker.set_params(n_estimators=31).fit(X, Y).n_estimators_ == 31


class Fragile(GaussianNB):
    """Raises the next of `failures`, where that is not None."""

    failures = iter(())

    def fit(self, X, y):
        if failure := next(self.failures, None):
            raise failure
        return super().fit(X, y)


@pytest.mark.parametrize("failure", [RuntimeError, KeyboardInterrupt])
@pytest.mark.parametrize("warm", [False, True])
@pytest.mark.parametrize(
    "model",
    [
        skoob.BaggedClassifier(Fragile()),
        skoob.UnderBaggingClassifier(Fragile()),
        *(wrapper(Fragile()) for wrapper in WRAPPERS),
        skoob.OOBTrackingForest(BaggingClassifier(Fragile())),
    ],
)
def test_a_failing_member_stops_the_fit_and_leaves_the_earlier_model(
    model, warm, failure, monkeypatch
):
    model = clone(model).set_params(n_estimators=4, random_state=0).fit(X, Y)
    before = result(model).copy()
    failures = iter([None, None, failure, "never reached"])
    monkeypatch.setattr(Fragile, "failures", failures)
    warm = warm and hasattr(model, "warm_start")
    model.set_params(n_estimators=9, **({"warm_start": True} if warm else {}))
    with pytest.raises(failure):
        model.fit(*((X, Y) if warm else (X[:50, :2], Y[:50] + 1)))
    assert next(failures) == "never reached"
    assert_array_equal(result(model), before)
    assert model.n_features_in_ == 4
    assert_array_equal(result(model.fit(X, Y)), result(clone(model).fit(X, Y)))


@pytest.mark.parametrize(
    "name", ["forest", "under-bagging", "tracked skoob forest", "tracked random forest"]
)
def test_ctrl_c_among_compiled_trees_leaves_the_earlier_model(name, monkeypatch):
    model, fresh = started(MODELS[name]), clone(MODELS[name]).set_params(n_estimators=3)
    check = Pool.require_fit

    def interrupt(pool, *arguments):
        check(pool, *arguments)
        pool.sums += 1  # As if half of the votes had been added.
        raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(Pool, "require_fit", interrupt)
        for interrupted in (model.set_params(n_estimators=8), fresh):
            with pytest.raises(KeyboardInterrupt):
                interrupted.fit(X, Y)
    with pytest.raises(NotFittedError):
        fresh.predict(X)
    assert_same(model, started(MODELS[name]))
    assert_same(model.fit(X, Y), started(MODELS[name], 8))
