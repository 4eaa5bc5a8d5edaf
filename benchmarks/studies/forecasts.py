"""Whether figures from a dated table's past hold for its future, and what they cost.

python -m benchmarks.studies.forecasts [errors intervals speed]
"""

import sys
import time
import warnings

import numpy as np
import pandas as pd
from sklearn import ensemble
from sklearn.model_selection import TimeSeriesSplit, cross_val_score

import skoob
from benchmarks.datasets import dated_tables


def forest(task, **arguments):
    kind = skoob.ForestRegressor if task == "regression" else skoob.ForestClassifier
    return kind(random_state=0, **arguments)


def squared_error(model, X, y):
    if hasattr(model, "classes_"):
        return np.mean((model.predict_proba(X)[:, 1] - (y == model.classes_[1])) ** 2)
    return np.mean((model.predict(X) - y) ** 2)


def errors(column, task, past, future):
    """The log ratio of the root of the out-of-bag error to that of the future's."""
    scoring = "neg_mean_squared_error" if task == "regression" else "neg_brier_score"
    found = {}
    for name, time_column in {"plain": None, "time": column}.items():
        model = forest(task, scoring=scoring, time=time_column).fit(*past)
        found[name] = abs(np.log(-model.oob_score_ / squared_error(model, *future))) / 2
    return found


def intervals(column, task, past, future):
    """Coverage, and the interval score over that of a model that knows of no time."""
    if task != "regression":
        return None
    found, (X, y) = {}, future
    for name, time_column in {"plain": None, "time": column}.items():
        inner = forest(task, n_estimators=500, time=time_column)
        model = skoob.OOBConformalRegressor(inner).fit(*past)
        if name == "time" or model._last_time:
            found[f"covered, {name}"], found[f"score, {name}"] = judge(model, X, y)
    model._last_time = None
    found["covered, unwidened"], unwidened = judge(model, X, y)
    return {
        name: figure / unwidened if name.startswith("score") else figure
        for name, figure in found.items()
    }


def judge(model, X, y):
    low, high = model.predict_interval(X).T
    misses = np.maximum(low - y, 0) + np.maximum(y - high, 0)
    return np.mean(misses == 0), np.mean(high - low + 20 * misses)


def speed(column, task, past, future):
    """A fit with time, beside a plain one and scikit-learn's five splits and a fit."""
    X, y = past
    order = np.argsort(X[column].to_numpy(), kind="stable")
    numbers = X.apply(lambda c: c if c.dtype.kind in "biuf" else c.rank(method="dense"))
    numbers = numbers.to_numpy(float)[order]
    kind = "Regressor" if task == "regression" else "Classifier"
    theirs = getattr(ensemble, f"RandomForest{kind}")(random_state=0)
    plain, timed = (
        min(seconds(forest(task, time=each).fit, X, y) for _ in range(3))
        for each in (None, column)
    )
    peer = seconds(cross_val_score, theirs, numbers, y[order], cv=TimeSeriesSplit(5))
    peer += seconds(theirs.fit, numbers, y[order])
    return {"plain fits": timed / plain, "times as fast": peer / timed}


def seconds(function, *arguments, **named):
    start = time.process_time()
    function(*arguments, **named)
    return time.process_time() - start


PARTS = {"errors": errors, "intervals": intervals, "speed": speed}

if __name__ == "__main__":
    warnings.simplefilter("ignore")
    for part in sys.argv[1:] or PARTS:
        runs = {name: PARTS[part](*table) for name, *table in dated_tables()}
        table = pd.DataFrame({name: run for name, run in runs.items() if run}).T
        means = {"mean": table.mean(), "geometric mean": np.exp(np.log(table).mean())}
        table = pd.concat([table, pd.DataFrame(means).T])
        print(f"\n{part}\n{table.round(3).to_string()}", flush=True)
