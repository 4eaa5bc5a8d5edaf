"""Held-out scores of the default forest beside scikit-learn's, on every data set."""

import sys
import warnings

import numpy as np
from sklearn import ensemble, metrics
from sklearn.model_selection import train_test_split

import skoob
from benchmarks import datasets
from benchmarks.studies import cached

REGRESSION = {"ames", "california_housing", "nycflights13", "parkinsons_telemonitoring"}
WHOLE = {"shuttle", "electricity"}  # Rare classes and fine detail need all the rows.
MOST_ROWS, SEEDS = 15_000, range(10)


def held_out(name, seed, tool):
    X, y = datasets.load(name)
    if len(y) > MOST_ROWS and name not in WHOLE:
        X = X.sample(MOST_ROWS, random_state=0)
        y = y[X.index]
    regression = name in REGRESSION
    kind = "ForestRegressor" if regression else "ForestClassifier"
    if tool == "skoob":
        model = getattr(skoob, kind)(random_state=seed, oob_score=False)
    else:
        model = getattr(ensemble, f"Random{kind}")(random_state=seed)
        X = datasets.ordinal(X)
    X, X_test, y, y_test = train_test_split(
        X, y, test_size=0.3, random_state=seed, stratify=None if regression else y
    )
    predicted = model.fit(X, y).predict(X_test)
    if regression:
        return [metrics.r2_score(y_test, predicted)]
    scorers = metrics.accuracy_score, metrics.balanced_accuracy_score
    return [scorer(y_test, predicted) for scorer in scorers]


def main(names):
    print("| set | metric | skoob | scikit-learn | its SD over seeds |")
    print("|---|---|---|---|---|")
    for name in names or datasets.files():
        ours = np.array([held_out(name, seed, "skoob") for seed in SEEDS])
        theirs = np.array([cached(held_out)(name, seed, "sklearn") for seed in SEEDS])
        labels = ["R²"] if name in REGRESSION else ["accuracy", "balanced accuracy"]
        for label, own, peer in zip(labels, ours.T, theirs.T, strict=True):
            spread = peer.std(ddof=1)
            mark = " behind" if own.mean() < peer.mean() - spread else ""
            figures = f"{own.mean():.4f}{mark} | {peer.mean():.4f} | {spread:.4f}"
            print(f"| {name} | {label} | {figures} |", flush=True)


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    main(sys.argv[1:])
