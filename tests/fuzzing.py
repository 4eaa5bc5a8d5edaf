"""Throws odd shapes, types, values and arguments at every public estimator.

Each call must return, or raise an error that was written for its reader. Run more
examples with `SKOOB_EXAMPLES=1000 python -m tests.fuzzing [estimator ...]`.
"""

import contextlib
import dis
import faulthandler
import os
import pickle
import sys
import traceback
import warnings
from collections import Counter

import numpy as np
import pandas as pd
import polars as pl
from hypothesis import HealthCheck, Phase, given, note, seed, settings
from hypothesis import strategies as st
from scipy import sparse
from sklearn.base import BaseEstimator, clone
from sklearn.dummy import DummyClassifier
from sklearn.ensemble import (
    BaggingClassifier,
    RandomForestClassifier,
    RandomForestRegressor,
)
from sklearn.frozen import FrozenEstimator
from sklearn.tree import DecisionTreeClassifier

import skoob

N_EXAMPLES = int(os.environ.get("SKOOB_EXAMPLES", 40))
HANG_SECONDS = 300  # One example may have to compile most of the kernels.

NUMBERS = [
    [0.0, 1.0],
    [-2.5, 0.1, 0.2, 3.0, 7.0, 11.0, 13.0],
    [4.0],
    [np.nan],
    [np.nan, 0.0, -0.0, 5.0],
    [-1.7e308, 1.7e308, 5e-324, 0.0],
    [1.0, 1 + 2e-16, 1 + 4e-16],
]
OTHER_CELLS = [
    ["a", "b", None],
    [f"level {k}" for k in range(70)],
    [True, False, None],
    [pd.Timestamp("1700-01-01"), pd.Timestamp("2200-01-01"), None],
    [2**63 - 1, -(2**63), 0],
]
BAD_CELLS = [[np.inf, 1.0], ["a", 1], [{}, None], [1j], [10**400, 1]]
LABELS = [[0, 1], [0] * 9 + [1], ["a", "b", "c"], [True, False], list(range(-3, 25))]
TARGETS = [[0.5, -1.0, 3.0], [7.0], [1e99, -1e99, 0.0], [1e-300, 0.0], [0, 1]]
WEIGHTS = [[0, 1], [0] * 9 + [2], [0.5, 1, 4], [1e-300, 1e300], [1e-17, 1], [3]]
GROUPS = [[0, 1], ["a"] * 9 + ["b"], list(range(12))]
JUNK = [-1, 0, 2**70, np.nan, np.inf, "", "auto", None, True, [], {}, (1, 2), len, 0.5]
CONTAINERS = [
    lambda frame: frame,
    lambda frame: frame.to_numpy(),
    lambda frame: frame.to_numpy().tolist(),
    lambda frame: frame.astype("category"),
    lambda frame: frame.to_numpy(np.float32)[::-1],
    lambda frame: sparse.coo_array(frame.to_numpy(float)),
    lambda frame: pl.DataFrame(frame.to_dict("list")),
]
BAD_SHAPES = [
    lambda frame: frame[1:],
    lambda frame: frame.iloc[:, 1:],
    lambda frame: frame.iloc[:, 0],
    lambda frame: frame.to_numpy()[None],
    lambda frame: frame.set_axis(["same"] * frame.shape[1], axis=1),
    lambda frame: [*frame.to_numpy().tolist()[1:], []],
    lambda frame: 3,
]

CLASSIFIERS = [
    skoob.TreeClassifier(max_depth=1),
    skoob.ForestClassifier(2),
    DecisionTreeClassifier(),
    DummyClassifier(),
    RandomForestClassifier(2),
]
ENSEMBLES = [
    skoob.ForestClassifier(max_samples=1),
    skoob.ForestRegressor(),
    skoob.UnderBaggingClassifier(),
    RandomForestRegressor(),
    BaggingClassifier(max_features=0.5),
]
CHOICES = {
    "aggregate": ["member", "ensemble"],
    "bootstrap": [False],
    "by_class": [False],
    "calibration": [None, "sigmoid", "isotonic"],
    "class_weight": ["balanced", {0: 1e15}, {0: 1e-15, 1: 2}],
    "conditional": [True],
    "confidence_level": [1e-9, 0.5, 1 - 1e-9],
    "criterion": ["entropy"],
    "early_stopping": [True],
    "estimator": CLASSIFIERS + ENSEMBLES,
    "feature_groups": [{"both": [0, 1]}, [[0], [0, 2]], "correlated"],
    "max_bins": [2, 3, 65534],
    "max_depth": [1, 2**31 - 1],
    "max_features": [1, 1e-9, 1.0, 1000, "log2"],
    "max_samples": [1, 2, 1e-9, 0.5, 1.0],
    "min_impurity_decrease": [0.1, np.inf],
    "min_samples_leaf": [2, 0.5, 1.0, 2**31 - 1],
    "min_samples_split": [3, 1.0, 2**31 - 1],
    "min_weight_fraction_leaf": [0.2, 0.5],
    "minority_fraction": [1e-9, 1.0],
    "monotonic_cst": [[1], [-1, 1], [1, 0, -1], {"x0": 1}],
    "n_iter": [1, 9],
    "n_repeats": [2],
    "oob_score": [False],
    "per_row": [True],
    "point_score": [
        "probability",
        "neg_log_loss",
        np.equal,  # Not a lambda, which could not be pickled.
    ],
    "remove": [1e-9, 0.5, 0.99],
    "replacement": [True],
    "sampling_strategy": [0.5, "all", "majority", {0: 1}, {0: 1000}],
    "scoring": ["roc_auc", "neg_log_loss", "f1_macro", "r2", "neg_max_error"],
    "splitter": ["random"],
    "stratify": [True],
    "threshold": ["balanced", "median", "significant", 0.0, 1.0],
    "tol": [0.0, 1.0],
    "warm_start": [True],
}
METHODS = ["predict", "predict_proba", "apply", "transform", "staged_predict"]
METHODS += ["shap_values", "kneighbors"]
REPORTS = ["summary", "to_frame", "confidence_interval", "to_sklearn", "get_support"]
METHODS += ["predict_interval", "predict_set"]
REPORTS += ["oob_score_interval"]
outcomes = Counter()
with contextlib.suppress(ImportError):
    from imblearn.over_sampling import RandomOverSampler

    CHOICES["sampler"] = [RandomOverSampler()]


def rarely(draw):
    return draw(st.integers(0, 11)) == 11


def draw_column(draw, n_rows, kinds):
    cells = draw(st.sampled_from(kinds))
    rng = np.random.default_rng(draw(st.integers(0, 9)))
    # The first and last cell always occur, so that few targets have one class.
    picks = [0, -1, *rng.integers(len(cells), size=n_rows)][:n_rows]
    return [cells[at] for at in picks]


def draw_table(draw, n_rows, n_columns):
    kinds = NUMBERS + draw(st.sampled_from([[], OTHER_CELLS]))
    kinds += BAD_CELLS * rarely(draw)
    columns = {
        f"x{k}": pd.Series(draw_column(draw, n_rows, kinds), dtype=object)
        for k in range(n_columns)
    }
    frame = pd.DataFrame(columns)
    wrap = draw(st.sampled_from(BAD_SHAPES if rarely(draw) else CONTAINERS))
    try:
        return wrap(frame.infer_objects())
    except TypeError, ValueError, OverflowError, pl.exceptions.PolarsError:
        return frame  # That container cannot hold these cells.


def draw_model(draw, name):
    if name == "OOBSearchCV":
        model = skoob.OOBSearchCV(skoob.ForestClassifier(3), {"max_depth": [1, None]})
    elif name == "DataOOBPruner":
        inner = draw(st.sampled_from(CLASSIFIERS + ENSEMBLES))
        model = skoob.DataOOBPruner(skoob.DataOOBScorer(inner, 3, random_state=0))
    else:
        model = getattr(skoob, name)()
    names = sorted(model.get_params(deep=False))
    arguments = {"random_state": 0}
    if "n_estimators" in names:
        arguments["n_estimators"] = draw(st.sampled_from([9, 2, 1]))
    known = [each for each in names if each in CHOICES]
    for each in draw(st.lists(st.sampled_from(known), max_size=3)):
        arguments[each] = draw(st.sampled_from(CHOICES[each]))
    if rarely(draw):
        arguments[draw(st.sampled_from(names))] = draw(st.sampled_from(JUNK))
    inner = arguments.get("estimator")
    if name == "OOBSearchCV" and hasattr(inner, "n_estimators"):
        arguments["estimator"] = clone(inner).set_params(n_estimators=3)
    return model.set_params(**arguments)


@contextlib.contextmanager
def clear_errors_only():
    """Let pass only what skoob, or the user's estimator, raised on purpose."""
    try:
        yield
    except (ValueError, TypeError) as error:
        frames = [frame for frame, _ in traceback.walk_tb(error.__traceback__)]
        packages = [frame.f_globals["__name__"].split(".")[0] for frame in frames]
        step = error.__traceback__
        while step.tb_next:
            step = step.tb_next
        raised = dis.opname[frames[-1].f_code.co_code[step.tb_lasti]] == "RAISE_VARARGS"
        deliberate = packages[-1] == "skoob" and raised
        # scikit-learn reports some cells that it cannot convert in NumPy's words.
        theirs = packages[-1] != "skoob" and {"sklearn", "imblearn"} & {*packages}
        if not (deliberate or theirs) or "damaged" in str(error):
            raise


def exercise(draw, name):
    n_rows = draw(st.sampled_from([40, 70, 12, 5, 3, 2, 1]))
    n_columns = draw(st.integers(1, 4))
    model = draw_model(draw, name)
    regression = "Regressor" in repr(model)
    X = draw_table(draw, n_rows, n_columns)
    kinds = (TARGETS if regression else LABELS) + (NUMBERS + BAD_CELLS) * rarely(draw)
    y, extra = draw_column(draw, n_rows, kinds), {}
    if draw(st.booleans()):
        extra["sample_weight"] = draw_column(draw, n_rows, WEIGHTS)
    if "Tree" not in name and draw(st.integers(0, 3)) == 3:
        extra["groups"] = draw_column(draw, n_rows, GROUPS)
    note(f"{model!r}\nX={X!r}\ny={y}\n{extra}")
    with clear_errors_only():
        if name == "DataOOBPruner":
            model.fit_resample(X, y, **extra)
        else:
            model.fit(X, y, **extra)
        outcomes[name] += 1
        use(draw, pickle.loads(pickle.dumps(model)) if rarely(draw) else model, X)
        follow_up(draw, model, X, y, extra)
        use(draw, model, draw_table(draw, draw(st.sampled_from([1, 30])), n_columns))


def use(draw, model, X):
    for name in METHODS + REPORTS:
        with clear_errors_only():
            if hasattr(model, name):
                answer = getattr(model, name)(*[X][: name in METHODS])
                if name == "predict_proba":
                    assert np.allclose(answer.sum(axis=1), 1), answer
                elif name == "staged_predict":
                    list(answer)
    shares = getattr(model, "feature_importances_", 0)
    assert np.all(shares >= 0), shares


def follow_up(draw, model, X, y, extra):
    """Do with a fitted model what comes next: grow it, freeze it, or use its values."""
    if hasattr(model, "values_"):
        tree = getattr(
            skoob, f"Tree{'Classifier' * hasattr(model, 'classes_') or 'Regressor'}"
        )
        skoob.removal_curve(
            tree(), X, y, model.values_, X, y, n_runs=1, fractions=[0, 0.9]
        )
    if hasattr(model, "warm_start") and draw(st.booleans()):
        model.set_params(warm_start=True, n_estimators=11).fit(X, y, **extra)
    elif hasattr(model, "estimators_"):
        wrapper = draw(st.sampled_from(["DataOOBScorer", "OOBPermutationImportance"]))
        getattr(skoob, wrapper)(FrozenEstimator(model), random_state=0).fit(
            X, y, **extra
        )


def fuzz(name):
    @settings(
        database=None,
        deadline=None,
        max_examples=N_EXAMPLES,
        phases=[Phase.generate],
        suppress_health_check=list(HealthCheck),
    )
    @given(st.data())
    def run(data):
        faulthandler.dump_traceback_later(HANG_SECONDS, exit=True)
        exercise(data.draw, name)

    # Refusals reach no kernel, so go on until enough examples have been fitted.
    for attempt in range(5):
        seed(attempt)(run)()
        if outcomes[name] >= N_EXAMPLES / 2:
            return
    raise AssertionError(f"{name} refuses nearly every example")


if __name__ == "__main__":
    faulthandler.enable()
    warnings.simplefilter("ignore")
    for public in sys.argv[1:] or skoob.__all__:
        kind = None if public.endswith("Display") else getattr(skoob, public)
        if isinstance(kind, type) and issubclass(kind, BaseEstimator):
            fuzz(public)
