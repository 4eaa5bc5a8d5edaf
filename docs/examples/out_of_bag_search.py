"""Choose a forest's settings by out-of-bag score, and check them on held-out rows.

Pass a CSV file whose last column holds classes; without one, scikit-learn's digits
stand in.
"""

import argparse
from pathlib import Path

import matplotlib.pyplot as plt
import pandas as pd
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split

from skoob import ForestClassifier, OOBSearchCV

GRID = {"max_features": [0.05, 0.15, 0.4], "min_samples_leaf": [1, 2, 4, 8]}


def read_table(path):
    table = pd.read_csv(path)
    return table.iloc[:, :-1], table.iloc[:, -1]


def draw(search, held_out):
    figure, ax = plt.subplots(figsize=(7, 3.6), layout="constrained")
    results = pd.DataFrame(search.cv_results_)
    for share, rows in results.groupby("param_max_features"):
        label = f"max_features={share}"
        ax.plot(rows.param_min_samples_leaf, rows.mean_test_score, "o-", label=label)
    ax.axhline(search.corrected_score_, color="k", ls="--", label="winner, corrected")
    ax.axhline(held_out, color="k", ls=":", label="winner, held out")
    ax.set(xlabel="min_samples_leaf", ylabel="Out-of-bag accuracy")
    figure.legend(loc="outside right upper")
    return figure


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", nargs="?", type=Path)
    parser.add_argument("--save", type=Path, metavar="DIR")
    arguments = parser.parse_args()
    data = (
        read_table(arguments.data) if arguments.data else load_digits(return_X_y=True)
    )
    X, X_test, y, y_test = train_test_split(*data, test_size=0.4, random_state=0)

    search = OOBSearchCV(ForestClassifier(200), GRID, random_state=0).fit(X, y)
    held_out = search.score(X_test, y_test)
    print(f"Best setting:     {search.best_params_}")
    print(f"Out-of-bag score: {search.best_score_:.3f}")
    print(f"Corrected:        {search.corrected_score_:.3f}")
    print(f"Held-out score:   {held_out:.3f}")

    figure = draw(search, held_out)
    if arguments.save:
        figure.savefig(arguments.save / "out_of_bag_search.png", dpi=80)
    else:
        plt.show()


if __name__ == "__main__":
    main()
