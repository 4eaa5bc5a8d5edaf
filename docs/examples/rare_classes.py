"""Where under-bagging finds a rare class, beside a class-weighted forest.

It follows T. J. Ozaki's trial of Wallace et al. (ICDM 2011): 250 positives among 4,000
points, at the edge of the others or embedded in them. Each bag holds all positives and
as many negatives, and each member is a whole forest. The points are made up.
A second picture shows how a threshold trades precision against recall.
"""

import argparse
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
from sklearn.datasets import make_classification
from sklearn.ensemble import RandomForestClassifier
from sklearn.metrics import recall_score

from skoob import ForestClassifier, ThresholdDisplay, UnderBaggingClassifier

BROAD = [(1, 1), (-1, 1), (-1, -1)]
TIGHT = [(0.5, -0.5), (1, -0.5), (0.5, -1), (1, -1)]
FIRST_POSITIVE = {"At the edge": 3750, "Embedded": 3000}


def make_points(first_positive, seed):
    rng = np.random.default_rng(seed)
    broad = [rng.normal(centre, 1.0, (1000, 2)) for centre in BROAD]
    tight = [rng.normal(centre, 0.5, (250, 2)) for centre in TIGHT]
    y = np.zeros(4000, dtype=int)
    y[first_positive : first_positive + 250] = 1
    return np.vstack(broad + tight), y


def fitted_models(X, y):
    weighted = RandomForestClassifier(class_weight="balanced", random_state=0)
    yield "Class-weighted forest", weighted.fit(X, y)
    model = UnderBaggingClassifier(
        ForestClassifier(50), minority_fraction=1.0, warm_start=True, random_state=0
    )
    for n_bags in (10, 50, 100):
        yield f"{n_bags} bags", model.set_params(n_estimators=n_bags).fit(X, y)


def draw_region(ax, model, X, y):
    xx0, xx1 = np.meshgrid(*[np.linspace(-4, 4, 60)] * 2)
    shares = model.predict_proba(np.column_stack([xx0.ravel(), xx1.ravel()]))[:, 1]
    shares, cut = shares.reshape(xx0.shape), getattr(model, "threshold_", 0.5)
    ax.contourf(xx0, xx1, shares, [cut, 1], colors="C1", alpha=0.35)
    ax.contour(xx0, xx1, shares, [cut], colors="black", linewidths=0.7, zorder=3)
    ax.scatter(*X[y == 0].T, s=1, color="0.6")
    ax.scatter(*X[y == 1].T, s=2, color="C3")
    ax.set(xlim=(-4, 4), ylim=(-4, 4), aspect="equal")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--save", type=Path, metavar="DIR")
    arguments = parser.parse_args()

    figure, rows = plt.subplots(
        2, 4, figsize=(12, 6.4), sharex=True, sharey=True, layout="constrained"
    )
    for axes, (variant, first) in zip(rows, FIRST_POSITIVE.items(), strict=True):
        X, y = make_points(first, seed=0)
        X_test, y_test = make_points(first, seed=1)
        for ax, (name, model) in zip(axes, fitted_models(X, y), strict=True):
            others, recall = recall_score(y_test, model.predict(X_test), average=None)
            print(f"{variant}, {name}: recall {recall:.2f}; of the others {others:.2f}")
            draw_region(ax, model, X, y)
            ax.set_title(f"{name}: test recall {recall:.2f}", fontsize=10)
        axes[0].set_ylabel(variant)

    X, y = make_classification(5000, weights=[0.98], flip_y=0, random_state=0)
    model = UnderBaggingClassifier(threshold={1: 9}, random_state=0).fit(X, y)
    display = ThresholdDisplay.from_estimator(model, y)
    if arguments.save:
        display.figure_.savefig(arguments.save / "threshold.png", dpi=80)
        figure.savefig(arguments.save / "rare_classes.png", dpi=80)
    else:
        plt.show()


if __name__ == "__main__":
    main()
