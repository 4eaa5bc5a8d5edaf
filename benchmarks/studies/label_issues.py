"""How well wrong labels are found, beside cleanlab and plain Data-OOB.

python -m benchmarks.studies.label_issues [PART ...]

The noise model and the leaf-mate votes were tuned on `TUNED` with seeds 0 to 4, and
on the `IMBALANCED` sets. This study uses other seeds, and `UNTUNED` as well.
All tools get the same table, with strings coded as numbers.
"""

import argparse
import functools
import warnings

import numpy as np
import pandas as pd
from cleanlab.filter import find_label_issues
from imblearn.pipeline import make_pipeline
from sklearn.base import clone
from sklearn.ensemble import RandomForestClassifier
from sklearn.metrics import average_precision_score, balanced_accuracy_score, f1_score
from sklearn.model_selection import StratifiedKFold, cross_val_predict
from sklearn.neighbors import KNeighborsClassifier
from sklearn.preprocessing import StandardScaler
from sklearn.tree import DecisionTreeClassifier

from skoob import (
    DataOOBPruner,
    DataOOBScorer,
    ForestClassifier,
    UnderBaggingClassifier,
)

from .. import datasets
from . import cached

TUNED = """adult magic_telescope electricity pol fried creditcard_default spambase
satimage letter""".split()  # noqa: SIM905
UNTUNED = ["vowel", "glass", "shuttle", "thyroid_sick", "loan_data", "car_vgood"]
IMBALANCED = """satimage ozone_8hr thyroid_sick oil car_vgood wine_quality yeast_me2
yeast6 mammography abalone_19""".split()  # noqa: SIM905
FIRST_SEED = 100
MODELS = {
    "tree": DecisionTreeClassifier(random_state=0),
    "k-NN": make_pipeline(StandardScaler(), KNeighborsClassifier()),
    "forest": ForestClassifier(random_state=0),
    "under-bagging": UnderBaggingClassifier(random_state=0),
}


@functools.cache
def load(name):
    X, y = datasets.load(name)
    X = datasets.ordinal(X)
    X = np.where(np.isnan(X), np.nan_to_num(np.nanmedian(X, axis=0)), X)
    return X, np.unique(y, return_inverse=True)[1]


def flip(truth, noise, rng):
    """Flip a share of all labels, or a fifth of the "large" or "small" classes."""
    y, classes = truth.copy(), np.unique(truth)
    if isinstance(noise, str):
        order = classes[np.argsort(np.bincount(truth)[classes], kind="stable")]
        order = order if noise == "small" else order[::-1]
        for source, target in zip(order[: len(order) // 2], order[::-1], strict=False):
            rows = np.flatnonzero(truth == source)
            y[rng.choice(rows, round(0.2 * len(rows)), replace=False)] = target
        return y
    rows = rng.choice(len(y), round(noise * len(y)), replace=False)
    steps = rng.integers(1, len(classes), len(rows))
    y[rows] = classes[(np.searchsorted(classes, y[rows]) + steps) % len(classes)]
    return y


def cleanlab_verdicts(X, y, seed):
    """Return its flags and its ranking, from 5-fold forest probabilities."""
    folds = StratifiedKFold(5, shuffle=True, random_state=seed)
    forest = RandomForestClassifier(random_state=seed)
    proba = cross_val_predict(forest, X, y, cv=folds, method="predict_proba")
    return find_label_issues(y, proba, n_jobs=1), -proba[np.arange(len(y)), y]


def detect(name, noise, n_rows, seed, peer):
    rng = np.random.default_rng(seed)
    X, truth = load(name)
    rows = rng.permutation(len(X))[:n_rows]
    X, labels = X[rows], flip(truth[rows], noise, rng)
    wrong, y = labels != truth[rows], np.unique(labels, return_inverse=True)[1]
    scorer = DataOOBScorer(random_state=seed).fit(X, y)
    flags, ranking = peer(X, y, seed)
    figures = {"set": name, "rate error": abs(scorer.noise_rate_ - wrong.mean())}
    if not wrong.any():
        ours = scorer.label_issues_.mean()
        return figures | {"flagged": ours, "flagged cleanlab": flags.mean()}
    return figures | {
        "F1": f1_score(wrong, scorer.label_issues_),
        "F1 cleanlab": f1_score(wrong, flags),
        "AP": average_precision_score(wrong, scorer.issue_proba_),
        "AP cleanlab": average_precision_score(wrong, ranking),
        "AP Data-OOB": average_precision_score(wrong, -scorer.values_),
    }


def detection(peer, noises, n_seeds, n_rows=1000, untuned=True):
    seeds = range(FIRST_SEED, FIRST_SEED + n_seeds)
    for noise in noises:
        for names in [TUNED, UNTUNED] if untuned else [TUNED]:
            runs = [detect(n, noise, n_rows, s, peer) for n in names for s in seeds]
            # A sample may hold too few rows of the small classes to flip one.
            runs = [run for run in runs if ("F1" in run) == bool(noise)]
            show(f"noise {noise}, {n_rows} rows, {n_seeds} seeds", runs)


def prune(name, X, y, X_test, y_test, metric):
    """Return each model's test score without pruning, and what pruning adds to it."""
    kept = DataOOBPruner(random_state=FIRST_SEED).fit_resample(X, y)
    figures = {"set": name, "pruned": 1 - len(kept[1]) / len(y)}
    for label, model in MODELS.items():
        before, after = (
            metric(y_test, clone(model).fit(*rows).predict(X_test))
            for rows in ((X, y), kept)
        )
        figures |= {label: before, f"{label} gain": after - before}
    return figures


def pruning(peer):
    runs = []
    for name in IMBALANCED:
        X, y = load(name)
        folds = StratifiedKFold(3, shuffle=True, random_state=FIRST_SEED)
        for a, b in folds.split(X, y):
            runs.append(prune(name, X[a], y[a], X[b], y[b], balanced_accuracy_score))
    show("clean imbalanced sets, balanced accuracy", runs)
    for noise, metric in ((0.2, accuracy), (0, balanced_accuracy_score)):
        runs = []
        for name in TUNED:
            X, truth = load(name)
            rng = np.random.default_rng(FIRST_SEED)
            a, b, _ = np.split(rng.permutation(len(X)), [1000, 4000])
            y = flip(truth[a], noise, rng)
            runs.append(prune(name, X[a], y, X[b], truth[b], metric))
        show(f"noise {noise}, 1000 rows, {metric.__name__}", runs)


def accuracy(y_true, y_pred):
    return np.mean(y_true == y_pred)


def show(title, runs):
    table = pd.DataFrame(runs).groupby("set", sort=False).mean()
    table.loc["mean"] = table.mean()
    print(f"\n{title}\n{table.to_string(float_format='{:.4f}'.format)}", flush=True)


PARTS = {
    "main": functools.partial(detection, noises=[0.1], n_seeds=5),
    "pruning": pruning,
    "kinds": functools.partial(
        detection, noises=[0, 0.05, 0.2, "large", "small"], n_seeds=2
    ),
    "rows": functools.partial(
        detection, noises=[0.1], n_seeds=1, n_rows=10_000, untuned=False
    ),
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", help=f"any of {', '.join(PARTS)}")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")  # Rare classes do not fill five folds.
    peer = cached(cleanlab_verdicts)
    for part in arguments.parts or PARTS:
        PARTS[part](peer)


if __name__ == "__main__":
    main()
