"""Sets, error bars, explanations and exports on unprepared tables, a third held out.

python -m benchmarks.studies.wild_features [feature ...]

A gap is relative to the largest prediction. A feature's last figure ranks the tables.
"""

import sys
import warnings

import numpy as np
import pandas as pd
from sklearn import ensemble
from sklearn.base import clone, is_classifier
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import train_test_split

import skoob
from benchmarks import datasets
from benchmarks.studies import cached
from benchmarks.studies.explain_and_ship import onnx_feed, onnx_session, upper_case

N_TREES, FEW_TREES = 100, 20


def outputs(model, X):
    return model.predict_proba(X) if is_classifier(model) else model.predict(X)


def gap(found, expected):
    return np.abs(found - expected).max() / (np.abs(expected).max() or 1)


def shap_values(forest, X, X_test, y, y_test):
    forest.set_params(n_estimators=FEW_TREES).fit(X, y)
    total = forest.shap_values(X_test[:100]).sum(axis=1) + forest.expected_value_
    return {"gap": gap(total, outputs(forest, X_test[:100]))}


def onnx(forest, X, X_test, y, y_test):
    """The rows as they are, in upper case, and with spaces around their text."""
    exported = forest.set_params(n_estimators=FEW_TREES).fit(X, y).to_onnx()
    session, gaps, differ = onnx_session(exported), [], {}
    spaced = X_test.map(lambda cell: f" {cell}  " if isinstance(cell, str) else cell)
    tables = {"as is": X_test, "upper case": upper_case(X_test), "spaced": spaced}
    for name, rows in tables.items():
        found = session.run(None, onnx_feed(exported, rows))
        gaps.append(gap(found[-1], outputs(forest, rows)))
        differ[f"other predictions, {name}"] = (found[0] != forest.predict(rows)).sum()
    return differ | {"gap": max(gaps)}


def records(forest, X, X_test, y, y_test):
    """Rows as a service gets them: None for missing, together and one at a time."""
    forest.set_params(n_estimators=FEW_TREES).fit(X, y)
    rows = X_test.astype(object).where(X_test.notna(), None).to_dict("records")
    expected = outputs(forest, X_test)
    singly = np.concatenate([outputs(forest, [row]) for row in rows[:30]])
    return {
        "gap": max(gap(outputs(forest, rows), expected), gap(singly, expected[:30]))
    }


def proximities(forest, X, X_test, y, y_test):
    """One target in 20 is swapped for another row's, for the outlier scores to find."""
    rng = np.random.default_rng(0)
    noisy = y.where(rng.random(len(y)) > 0.05, rng.permutation(y))
    model = skoob.OOBProximity(forest).fit(X, noisy)
    targets = pd.get_dummies(noisy) if is_classifier(forest) else noisy
    near, targets = model.transform(X_test), targets.to_numpy(float)
    largest, rows = model.kneighbors(X_test)
    own = model.kneighbors()[1] == np.arange(len(y))[:, None]
    swapped, scores = noisy != y, model.outlier_scores_
    return {
        "gap": max(
            gap(near @ targets, outputs(model.estimator_, X_test)),
            gap(largest, -np.sort(-near.toarray())[:, :5]),
        ),
        "own neighbours": own.sum(),
        "padded": (rows < 0).mean(),
        "largest outlier": np.abs(scores).max(),
        "score": model.estimator_.oob_score_,
        "1 - AUC": 1 - roc_auc_score(swapped, scores) if swapped.any() else 0.5,
    }


def sets(forest, X, X_test, y, y_test):
    """At 90%. A shortfall is in standard errors, of both samples."""
    if not is_classifier(forest):
        return {}
    model = skoob.OOBConformalClassifier(forest, random_state=0).fit(X, y)
    found = model.predict_set(X_test)
    held = (found & (y_test.to_numpy()[:, None] == model.classes_)).any(axis=1)
    by_class = pd.Series(held).groupby(y_test.to_numpy()).mean()
    errors = np.sqrt(0.09 / y.value_counts() + 0.09 / y_test.value_counts())
    return {
        "missed": 1 - held.mean(),
        "missed by class": 1 - by_class.mean(),
        "missed of the rarest": 1 - by_class.get(y.value_counts().idxmin(), 1),
        "share of classes in a set": found.mean(),
        "empty": 1 - found.any(axis=1).mean(),
        "worst class's shortfall": ((0.9 - by_class) / errors).max(),
    }


def score_interval(forest, X, X_test, y, y_test):
    """At 95%. Half as many held-out rows err too, so a fair margin is √3 as wide."""
    low, high = forest.fit(X, y).oob_score_interval()
    score, held_out = forest.oob_score_, forest.score(X_test, y_test)
    margin = high - score if held_out > score else score - low
    distance = 0 if held_out == score else abs(held_out - score) / (margin * 3**0.5)
    return {
        "malformed": not -np.inf < low <= score <= high <= 1,
        "width": high - low,
        "missed": distance > 1,
        "distance in margins": distance,
    }


def monotonic(forest, X, X_test, y, y_test):
    """Up to three numeric columns are constrained, and swept over 40 rows."""
    columns = X.select_dtypes("number").dropna(axis=1, how="all").iloc[:, :3]
    if (is_classifier(forest) and y.nunique() > 2) or columns.empty:
        return {}
    signs = {name: -1 if columns[name].corr(y.rank()) < 0 else 1 for name in columns}
    forest.set_params(n_estimators=FEW_TREES, monotonic_cst=signs)
    falls = {}
    for splitter in ["best", "random"]:
        forest.set_params(splitter=splitter).fit(X, y)
        for name, sign in signs.items():
            swept = pd.concat([X_test[:40]] * 25)
            swept[name] = np.nanquantile(X[name], np.linspace(0, 1, 25)).repeat(40)
            curves = outputs(forest, swept).reshape(25, 40, -1)[..., -1]
            falls[splitter, name] = (sign * np.diff(curves, axis=0) < 0).sum()
    return {"steps the wrong way": sum(falls.values())}


def extra_trees(kind, X, X_test, y, y_test):
    coded = datasets.ordinal(pd.concat([X, X_test]))
    model = getattr(ensemble, f"ExtraTrees{kind}")(N_TREES, bootstrap=True)
    model.set_params(random_state=0).fit(coded[: len(y)], y)
    return model.score(coded[len(y) :], y_test)


def random_splits(forest, X, X_test, y, y_test):
    """Accuracy, or R² floored at -1. ExtraTrees has bags too, and ordinal codes."""
    kind = "Classifier" if is_classifier(forest) else "Regressor"
    own, default = (
        max(model.fit(X, y).score(X_test, y_test), -1)
        for model in (clone(forest).set_params(splitter="random"), forest)
    )
    peer = max(cached(extra_trees)(kind, X, X_test, y, y_test), -1)
    return {"behind the default": default - own, "behind ExtraTrees": peer - own}


def run(feature):
    """Return a feature's figures on each table that it applies to."""
    index, figures = datasets.wild_index(), {}
    for name, task in index.task.items():
        kind = "ForestRegressor" if task == "regression" else "ForestClassifier"
        forest = getattr(skoob, kind)(N_TREES, random_state=0)
        X, y = datasets.load_wild(name)
        split = train_test_split(X, y, test_size=1 / 3, random_state=0)
        try:
            if found := feature(forest, *split):
                figures[name] = found
        except ValueError as error:
            print(f"{name} is refused: {error}")
    return pd.DataFrame(figures).T.astype(float)


def report(table):
    parts = table.groupby(datasets.wild_index().part)
    print(f"tables: {parts.size().to_dict()}; NaN: {table.isna().sum().sum()}")
    print(parts.agg(["mean", "median", "max"]).T.to_string())
    worst = table.sort_values(table.columns[-1], ascending=False, na_position="first")
    print(f"The worst ten:\n{worst[:10].to_string()}")


FEATURES = [
    shap_values,
    onnx,
    records,
    proximities,
    sets,
    score_interval,
    monotonic,
    random_splits,
]

if __name__ == "__main__":
    warnings.simplefilter("ignore")
    pd.options.display.float_format = "{:.3g}".format
    for feature in FEATURES:
        if feature.__name__ in sys.argv[1:] or not sys.argv[1:]:
            print(f"\n{feature.__name__}")
            report(run(feature))
