"""How well OOBSearchCV corrects its score on noise, and chooses on real data.

python -m benchmarks.studies.search [noise] [choice] [--rows N]
"""

import argparse

import numpy as np
from scipy.stats import sem
from sklearn.model_selection import GridSearchCV

from benchmarks.studies.tracking import REGRESSION, SETS, split
from skoob import ForestClassifier, ForestRegressor, OOBSearchCV

NOISE_GRID = {
    "max_features": [1, 2, 4, 7, 10],
    "min_samples_leaf": [1, 3, 5, 10, 20],
    "max_depth": [3, None],
}
GRID = {"max_features": [0.2, 0.5, 0.9], "min_samples_leaf": [1, 3, 10, 30]}


def noise(rows):
    """Labels are fair coins, so any model's true score is 0.5."""
    print("metric: best, corrected, mean candidate (standard error); share removed")
    for scoring in ("accuracy", "roc_auc"):
        runs = []
        for seed in range(50):
            rng = np.random.default_rng(seed)
            X, y = rng.normal(size=(200, 10)), rng.integers(2, size=200)
            search = OOBSearchCV(
                ForestClassifier(50), NOISE_GRID, scoring=scoring, random_state=seed
            ).fit(X, y)
            typical = search.cv_results_["mean_test_score"].mean()
            runs.append([search.best_score_, search.corrected_score_, typical])
        best, corrected, typical = np.mean(runs, axis=0)
        print(
            f"{scoring}: {best:.3f}, {corrected:.3f}, {typical:.3f} "
            f"({sem(runs)[1]:.3f}); "
            f"{(best - corrected) / (best - 0.5):.0%} of the excess over 0.5, "
            f"{(best - corrected) / (best - typical):.0%} of that over the mean",
            flush=True,
        )


def choice(rows):
    print("set: held-out score of OOBSearchCV, of GridSearchCV; corrected_score_")
    for name in SETS:
        runs = []
        for seed in range(10):
            X, X_test, y, y_test = split(name, rows, seed)
            kind = ForestRegressor if name in REGRESSION else ForestClassifier
            forest = kind(random_state=seed)
            ours = OOBSearchCV(forest, GRID).fit(X, y)
            folds = GridSearchCV(forest, GRID, cv=5).fit(X, y)
            scores = [search.score(X_test, y_test) for search in (ours, folds)]
            runs.append([*scores, ours.corrected_score_])
        gaps = [ours - folds for ours, folds, _ in runs]
        means = np.mean(runs, axis=0).round(4)
        print(f"{name}: {means}; standard error of the gap {sem(gaps):.4f}", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=["noise", "choice"])
    parser.add_argument("--rows", type=int, default=2000)
    arguments = parser.parse_args()
    for study in (noise, choice):
        if study.__name__ in arguments.parts:
            study(arguments.rows)


if __name__ == "__main__":
    main()
