"""How well wrong labels are found, beside cleanlab and plain Data-OOB.

python -m benchmarks.studies.label_issues [PART ...]

The noise models were tuned on the `tune` part of the wild tables and on simulations.
On the curated sets, `NINE`, `SIX` and `IMBALANCED`, all tools get the same table, with
strings coded as numbers. On the wild ones cleanlab gets skoob's out-of-bag
probabilities.
"""

import argparse
import functools
import itertools
import time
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
    ForestRegressor,
    UnderBaggingClassifier,
)

from .. import datasets
from . import cached

NINE = """adult magic_telescope electricity pol fried creditcard_default spambase
satimage letter""".split()  # noqa: SIM905
SIX = ["vowel", "glass", "shuttle", "thyroid_sick", "loan_data", "car_vgood"]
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


def detection(peer, noises, n_seeds, n_rows=1000, sets=(NINE, SIX)):
    seeds = range(FIRST_SEED, FIRST_SEED + n_seeds)
    for noise in noises:
        for names in sets:
            runs = [detect(n, noise, n_rows, s, peer) for n in names for s in seeds]
            # A sample may hold too few rows of the small classes to flip one.
            runs = [run for run in runs if ("F1" in run) == bool(noise)]
            show(f"noise {noise}, {n_rows} rows, {n_seeds} seeds", runs)


def bound(name, X, truth, n_rows, noise):
    """Return the range of noise rates for a sample with flipped labels."""
    rng = np.random.default_rng(FIRST_SEED)
    rows = rng.permutation(len(X))[:n_rows]
    y = flip(truth[rows], noise, rng)
    scorer = DataOOBScorer(random_state=FIRST_SEED).fit(pd.DataFrame(X).iloc[rows], y)
    (low, high), rate = scorer.noise_rate_range_, np.mean(y != truth[rows])
    return {"set": name, "low": low, "high": high, "in range": low <= rate <= high}


def ranges(peer):
    tables = [("curated", *load(name)) for name in NINE + SIX] + [
        (f"wild, {part}", X, np.unique(y, return_inverse=True)[1])
        for _, part, X, y in wild_tables("classification")
    ]
    for n_rows, noise in itertools.product([500, 8000], [0.05, 0.1]):
        runs = [bound(*t, n_rows, noise) for t in tables if len(t[1]) >= n_rows]
        show(f"noise {noise}, {n_rows} rows, {len(runs)} tables", runs)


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
        for name in NINE:
            X, truth = load(name)
            rng = np.random.default_rng(FIRST_SEED)
            a, b, _ = np.split(rng.permutation(len(X)), [1000, 4000])
            y = flip(truth[a], noise, rng)
            runs.append(prune(name, X[a], y, X[b], truth[b], metric))
        show(f"noise {noise}, 1000 rows, {metric.__name__}", runs)


def wild_tables(task):
    """Yield the name, the part, the table and the target of those that skoob takes."""
    index = datasets.wild_index()
    for name, part in index.part[index.task == task].items():
        X, y = datasets.load_wild(name)
        try:
            ForestRegressor(1, oob_score=False).fit(X, np.arange(len(y)))
        except ValueError:  # Numbers or dates stored as text.
            continue
        yield name, part, X, y.to_numpy()


def judge_classes(X, labels):
    truth = np.unique(labels, return_inverse=True)[1]
    y = flip(truth, 0.1, np.random.default_rng(FIRST_SEED))
    clean, scorer, again = (
        DataOOBScorer(random_state=FIRST_SEED + step).fit(X, target)
        for target, step in [(truth, 0), (y, 0), (y, 1)]
    )
    wrong, flags, proba = y != truth, scorer.label_issues_, scorer.issue_proba_
    before, votes = (fit.estimator_.oob_decision_function_ for fit in (clean, scorer))
    theirs = find_label_issues(y, votes, n_jobs=1)
    counts = flags.sum(), again.label_issues_.sum()
    most = max(counts) if max(counts) >= 20 else np.nan
    low, high = scorer.noise_rate_range_
    figures = {
        "accuracy": clean.estimator_.oob_score_,
        "flagged": clean.label_issues_.mean(),
        "flagged cleanlab": find_label_issues(truth, before, n_jobs=1).mean(),
        "flags": flags.sum(),
        "right": (flags & wrong).sum(),
        "flags cleanlab": theirs.sum(),
        "right cleanlab": (theirs & wrong).sum(),
        "F1": f1_score(wrong, flags),
        "F1 cleanlab": f1_score(wrong, theirs),
        "AP": average_precision_score(wrong, proba),
        "AP cleanlab": average_precision_score(wrong, -votes[np.arange(len(y)), y]),
        "AP Data-OOB": average_precision_score(wrong, -scorer.values_),
        "in range": low <= wrong.mean() <= high,
        "range": high - low,
        "shared": (flags & again.label_issues_).sum() / most,
        "count gap": np.ptp(counts) / most,
    }
    fifths = np.minimum(proba * 5, 4).astype(int)
    for fifth in range(5):
        figures[f"rows {fifth}"] = (fifths == fifth).sum()
        figures[f"excess {fifth}"] = (wrong - proba)[fifths == fifth].sum()
    return figures


def summarise_classes(table):
    total, strong = table.sum(numeric_only=True), table[table.accuracy > 0.85]
    figures = {"tables": len(table), "strong tables": len(strong)}
    for tool in ["", " cleanlab"]:
        figures |= {
            f"unaltered, over 10% flagged{tool}": (table[f"flagged{tool}"] > 0.1).sum(),
            f"pooled precision{tool}": total[f"right{tool}"] / total[f"flags{tool}"],
            f"F1{tool}": table[f"F1{tool}"].mean(),
            f"F1, strong{tool}": strong[f"F1{tool}"].mean(),
        }
    figures |= dict(table[["AP", "AP cleanlab", "AP Data-OOB"]].mean())
    figures |= dict(table[["in range", "range"]].mean())
    for fifth in range(5):
        excess = total[f"excess {fifth}"] / total[f"rows {fifth}"]
        figures[f"flipped minus probability, fifth {fifth + 1}"] = excess
    return figures | {
        "flags that two seeds share": table.shared.median(),
        "counts within a quarter": (table["count gap"].dropna() <= 0.25).mean(),
    }


def judge_numbers(X, truth):
    """Flag the targets as they are, and with some swapped, wild or off tenfold."""
    rng, truth = np.random.default_rng(FIRST_SEED), truth.astype(float)
    swapped, wild = truth.copy(), truth.copy()
    rows = rng.choice(len(truth), len(truth) // 20, replace=False)
    swapped[rows] = rng.choice(truth, len(rows))
    wild[rows[0]] = 100 * np.abs(truth).max()
    scorer = DataOOBScorer(ForestRegressor(), random_state=FIRST_SEED)
    flags, found, clean = (
        scorer.fit(X, y).label_issues_ for y in (swapped, wild, truth)
    )
    slipped, slips = truth.copy(), rows[: max(2, round(len(truth) / 100))]
    slipped[slips] *= np.resize([10, 0.1], len(slips))
    can_slip = truth.min() > 0 and scorer.estimator_.oob_score_ > 0.7
    marked = scorer.fit(X, slipped).label_issues_ if can_slip else None
    return {
        "slips found": marked[slips].mean() if can_slip else np.nan,
        "slip flags right": marked[slips].sum() / marked.sum() if can_slip else np.nan,
        "flagged": clean.mean(),
        "shift": abs(truth[~clean].mean() - truth.mean()) / truth.std(),
        "flags": flags.sum(),
        "right": (flags & (swapped != truth)).sum(),
        "swapped": (swapped != truth).sum(),
        "wild": found[rows[0]],
    }


def summarise_numbers(table):
    return {
        "tables": len(table),
        "unaltered, over 10% flagged": (table.flagged > 0.1).sum(),
        "unaltered, most flagged": table.flagged.max(),
        "unaltered, mean flagged in percent": 100 * table.flagged.mean(),
        **table[["slips found", "slip flags right"]].mean(),
        "largest shift of the mean by pruning, in deviations": table["shift"].max(),
        "swapped, pooled precision": table.right.sum() / table["flags"].sum(),
        "swapped, pooled recall": table.right.sum() / table.swapped.sum(),
        "wild value found": table.wild.mean(),
    }


def wild(peer, task, judge, summarise):
    runs = {n: {"part": part} | judge(X, y) for n, part, X, y in wild_tables(task)}
    table = pd.DataFrame.from_dict(runs, orient="index")
    parts = [*table.groupby("part"), ("all", table)]
    summary = pd.DataFrame({part: summarise(rows) for part, rows in parts})
    print(f"\nwild tables, {task}\n{summary.round(3).to_string()}")
    print(f"\nMost flagged when unaltered:\n{table.flagged.nlargest(10).round(3)}")
    worst = table.loc[(table["flags"] - table.right).nlargest(10).index]
    print(f"\nMost wrong flags:\n{worst[['part', 'flags', 'right']]}")


def cost(peer):
    """Compare a scorer's processor time with that of its forest alone."""
    forests = {"classification": ForestClassifier(500), "regression": ForestRegressor()}
    for task, forest in forests.items():
        models = forest.set_params(random_state=0), DataOOBScorer(forest)
        seconds = np.array(
            [
                [fit_time(model, X, y) for model in models]
                for _, _, X, y in list(wild_tables(task))[::3]
            ]
        )
        added = np.quantile(seconds[:, 1] / seconds[:, 0] - 1, [0.5, 0.9])
        print(f"{task}: values and flags add {added[0]:.0%} in the median", end=", ")
        print(f"and at most {added[1]:.0%} on nine tables in ten")


def fit_time(model, X, y):
    seconds = []
    for _ in range(3):
        start = time.process_time()
        model.fit(X, y)
        seconds.append(time.process_time() - start)
    return min(seconds)


def accuracy(y_true, y_pred):
    return np.mean(y_true == y_pred)


def show(title, runs):
    table = pd.DataFrame(runs).groupby("set", sort=False).mean()
    table.loc["mean"] = table.mean()
    print(f"\n{title}\n{table.to_string(float_format='{:.4f}'.format)}", flush=True)


PARTS = {
    "main": functools.partial(detection, noises=[0.1], n_seeds=5),
    "small": functools.partial(detection, noises=["small"], n_seeds=5),
    "wild": functools.partial(
        wild, task="classification", judge=judge_classes, summarise=summarise_classes
    ),
    "regression": functools.partial(
        wild, task="regression", judge=judge_numbers, summarise=summarise_numbers
    ),
    "range": ranges,
    "pruning": pruning,
    "cost": cost,
    "kinds": functools.partial(detection, noises=[0, 0.05, 0.2, "large"], n_seeds=2),
    "rows": functools.partial(
        detection, noises=[0.1], n_seeds=1, n_rows=10_000, sets=[NINE]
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
