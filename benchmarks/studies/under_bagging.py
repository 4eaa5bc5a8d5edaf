"""Under-bagging beside imbalanced-learn, its own estimate, and its calibration."""

import sys
import warnings

import numpy as np
from imblearn import ensemble
from sklearn import metrics
from sklearn.calibration import CalibratedClassifierCV
from sklearn.impute import SimpleImputer
from sklearn.model_selection import RepeatedStratifiedKFold

import skoob
from benchmarks import datasets
from benchmarks.studies import cached

TEN = "satimage ozone_8hr thyroid_sick oil car_vgood wine_quality yeast_me2 yeast6"
TEN = [*TEN.split(), "mammography", "abalone_19"]
# Not used while choosing any default; the smaller class is thinned to 4%.
OTHERS = ["adult", "spambase", "magic_telescope", "pol", "creditcard_default", "cover"]

MODELS = {
    "skoob": skoob.UnderBaggingClassifier,
    "skoob, entropy": lambda: skoob.UnderBaggingClassifier(
        skoob.TreeClassifier(criterion="entropy", max_features="sqrt")
    ),
    "skoob, classic": lambda: skoob.UnderBaggingClassifier(
        skoob.ForestClassifier(50), 20, minority_fraction=1.0
    ),
    "skoob, sigmoid": lambda: skoob.UnderBaggingClassifier(calibration="sigmoid"),
    "skoob, isotonic": lambda: skoob.UnderBaggingClassifier(calibration="isotonic"),
    "CalibratedClassifierCV": lambda: CalibratedClassifierCV(
        skoob.UnderBaggingClassifier(random_state=0), cv=5
    ),
    "BalancedRandomForest": ensemble.BalancedRandomForestClassifier,
    "BalancedBagging": lambda: ensemble.BalancedBaggingClassifier(n_estimators=100),
    "EasyEnsemble": lambda: ensemble.EasyEnsembleClassifier(100),
    "skoob, 500": lambda: skoob.UnderBaggingClassifier(n_estimators=500),
    "BalancedRandomForest, 500": lambda: ensemble.BalancedRandomForestClassifier(500),
    "BalancedBagging, 500": lambda: ensemble.BalancedBaggingClassifier(None, 500),
}
PEERS = [tool for tool in MODELS if tool.startswith(("Balanced", "Easy"))]


def load(name):
    X, y = datasets.load(name)
    y = np.unique(y, return_inverse=True)[1]
    if y.max() == 1 and y.mean() > 0.5:
        y = 1 - y
    if name in OTHERS:
        rng = np.random.default_rng(0)
        sizes = {0: min(4800, (y == 0).sum())}
        sizes[1] = sizes[0] // 24
        rows = np.concatenate(
            [
                rng.choice(np.flatnonzero(y == c), n, replace=False)
                for c, n in sizes.items()
            ]
        )
        X, y = X.iloc[rows], y[rows]
    return X, y


def figures(y, shares):
    predicted = shares.argmax(axis=1)
    balanced = metrics.balanced_accuracy_score(y, predicted)
    if shares.shape[1] > 2:
        return [balanced, metrics.f1_score(y, predicted, average="macro")]
    by_shares = metrics.roc_auc_score, metrics.average_precision_score
    by_shares += (metrics.brier_score_loss,)
    return [balanced, *(metric(y, shares[:, 1]) for metric in by_shares)]


def cross_validate(name, tool, repeats):
    """Return the figures of each fold: held out, and then out of bag."""
    X, y = load(name)
    if tool in PEERS:  # They take no strings, and AdaBoost no missing values.
        X = datasets.ordinal(X)
        X = SimpleImputer().fit_transform(X) if tool == "EasyEnsemble" else X
    rows = getattr(X, "iloc", X)
    results = []
    folds = RepeatedStratifiedKFold(n_splits=3, n_repeats=repeats, random_state=0)
    for seed, (train, test) in enumerate(folds.split(X, y)):
        model = MODELS[tool]()
        if "random_state" in model.get_params():
            model.set_params(random_state=seed)
        held_out = figures(
            y[test], model.fit(rows[train], y[train]).predict_proba(rows[test])
        )
        own = np.full(len(held_out), np.nan)
        if tool.startswith("skoob"):
            own = figures(y[train], model.oob_decision_function_)
        results.append([held_out, own])
    return np.array(results)


def run(name, tool, repeats=4):
    function = cached(cross_validate) if tool in PEERS else cross_validate
    return function(name, tool, repeats)


def two_classes(title, names, tools):
    print(f"\n| {title} | balanced accuracy | ROC AUC | average precision | Brier |")
    print("|---|---|---|---|---|")
    for tool in tools:
        means = np.mean([run(name, tool).mean(axis=0) for name in names], axis=0)
        for label, row in zip([tool, "its out-of-bag estimate"], means, strict=True):
            if not np.isnan(row).any():
                print(f"| {label} |", *(f"{value:.4f} |" for value in row), flush=True)


def many_classes():
    print("\n| set | model | balanced accuracy | macro F1 |\n|---|---|---|---|")
    for name in ["shuttle", "glass"]:
        for tool in ["skoob", "BalancedRandomForest"]:
            by_seed = run(name, tool, 5)[:, 0].reshape(5, 3, 2).mean(axis=1)
            pairs = zip(by_seed.mean(axis=0), by_seed.std(axis=0, ddof=1), strict=True)
            print(f"| {name} | {tool} |", *(f"{m:.3f} ± {s:.3f} |" for m, s in pairs))


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    two_classes("ten sets", TEN, sys.argv[1:] or MODELS)
    two_classes("six other sets", OTHERS, sys.argv[1:] or MODELS)
    many_classes()
