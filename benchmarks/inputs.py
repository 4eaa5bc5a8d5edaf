"""The inputs, by the role that they play, and the split that every tool is given."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.metrics import accuracy_score, balanced_accuracy_score, r2_score
from sklearn.utils import _safe_indexing

from . import datasets
from .datasets import (
    make_classification,
    make_missing,
    make_strings,
    make_wide,
    make_words,
)


@dataclass(frozen=True)
class Input:
    source: str | Callable  # a file's name, or a maker
    members: int
    rows: int  # for training; up to `MAX_HELD_OUT` of the others are held out
    frame: bool = False
    metric: Callable = accuracy_score

    @property
    def present(self):
        return callable(self.source) or self.source in datasets.files()


MAX_HELD_OUT = 20_000


def synthetic(members, rows, columns, make=make_classification, frame=False, **options):
    held_out = min(max(rows // 5, 500), MAX_HELD_OUT)
    source = partial(make, rows + held_out, columns, **options)
    return Input(source, members, rows, frame)


regression = partial(Input, metric=r2_score)
imbalanced = partial(Input, metric=balanced_accuracy_score)

# Member counts are those that people use, except where a peer would take an hour.
TUNED = {
    "small": synthetic(500, 200, 20),
    "medium": Input("loan_data", 100, 40_000, frame=True),
    "continuous": synthetic(100, 100_000, 50),
    "tall": synthetic(30, 1_000_000, 100, dtype=np.float32),
    "wide": synthetic(200, 200, 20_000, make_wide),
    "classes": Input("letter", 100, 16_000),
    "regression": regression("nycflights13", 100, 12_000, frame=True),
    "strings": Input("adult", 100, 32_000, frame=True),
    "missing": Input("ozone_8hr", 100, 2_000),
    "rare": imbalanced("cover", 100, 266_048),
    "rare-small": imbalanced("mammography", 100, 9_000, frame=True),
    "rare-cluster": imbalanced(datasets.make_rare_cluster, 100, 3_600),
    "values-small": Input("adult", 100, 3_600),
    "values-large": Input("adult", 100, 48_842),
    "values-regression": regression("parkinsons_telemonitoring", 50, 3_600),
    "search": Input("spambase", 30, 3_600),
    "selection": synthetic(100, 2_000, 50),
    "columns": synthetic(200, 1_000, 5_000),
    "words": synthetic(30, 10_000, 30_000, make_words),
    "many-classes": synthetic(12, 30_000, 20, informative=3, classes=100),
    "houses": regression("ames", 100, 2_000, frame=True),
}

# The same roles on other data, to show whether tuning carries over. Replace any that
# you tune on.
FRESH = {
    "small": Input("vowel", 500, 300),
    "medium": Input("electricity", 100, 36_000, frame=True),
    "continuous": synthetic(100, 100_000, 30, frame=True, classes=4, seed=11),
    "tall": synthetic(30, 1_000_000, 60, informative=30, seed=2),
    "wide": synthetic(200, 400, 8_000, make_wide, frame=True, seed=13),
    "classes": synthetic(100, 15_000, 16, informative=4, classes=15, seed=14),
    "regression": regression("california_housing", 100, 16_000),
    "strings": synthetic(100, 25_000, 12, make_strings, frame=True, seed=15),
    "missing": synthetic(100, 10_000, 25, make_missing, seed=16),
    "rare": imbalanced("shuttle", 100, 46_000),
    "rare-small": imbalanced("wine_quality", 100, 3_900),
    "rare-cluster": imbalanced(
        partial(datasets.make_rare_cluster, embedded=True, seed=1), 100, 3_600
    ),
    "values-small": Input("magic_telescope", 100, 3_600),
    "values-large": Input("electricity", 100, 45_312),
    "values-regression": regression(
        partial(datasets.make_regression, 4_600, 12), 50, 3_600
    ),
    "search": Input("satimage", 30, 3_600),
    "selection": synthetic(100, 1_500, 40, informative=6, classes=3, seed=4),
    "columns": synthetic(200, 600, 5_000, classes=4, seed=5),
    "words": synthetic(30, 20_000, 100_000, make_words, words=40, seed=6),
    "many-classes": synthetic(12, 60_000, 30, informative=2, classes=60, seed=8),
    "houses": synthetic(100, 2_000, 40, make_strings, frame=True, seed=7),
}


@dataclass(frozen=True)
class Data:
    X: Any
    y: np.ndarray
    X_test: Any
    y_test: np.ndarray
    metric: Callable

    @property
    def regression(self):
        return self.metric is r2_score

    @property
    def max_features(self):
        """Columns tried at each split: stated, since the tools' defaults differ."""
        columns = self.X.shape[1]
        return max(1, columns // 3 if self.regression else int(columns**0.5))

    def tiny(self):
        """A few rows with every class, of the same kinds, to warm a tool up on."""
        strata = np.zeros(len(self.y)) if self.regression else self.y
        rank = pd.Series(strata).groupby(strata).cumcount().to_numpy()
        # More than a byte's worth of values, as kernels may be compiled per width.
        rows = np.flatnonzero(rank < 300)
        X = self.X.iloc[rows] if isinstance(self.X, pd.DataFrame) else self.X[rows]
        return replace(self, X=X, y=self.y[rows])

    def score(self, predict):
        """The held-out score, or None if every row went to training."""
        if len(self.y_test):
            return self.metric(self.y_test, predict(self.X_test))


@dataclass(frozen=True)
class Case:
    """One measurement: what a child process needs to know to take it."""

    tool: str
    task: str
    input: str
    fresh: bool
    members: int
    threads: int
    row_share: float = 1.0
    column_share: float = 1.0
    variant: str = ""

    def data(self, coded=False):
        """The input's split; if `coded`, as float arrays whatever it came as."""
        spec = suite(self.fresh)[self.input]
        X, y = spec.source() if callable(spec.source) else datasets.load(spec.source)
        y = np.asarray(y)
        if spec.metric is r2_score:
            y = y.astype(float)
        else:
            y = np.unique(y, return_inverse=True)[1]
        # Files may be sorted by class or by time; shuffling a huge array isn't needed.
        if len(y) < 500_000:
            order = np.random.RandomState(0).permutation(len(y))
            X, y = _safe_indexing(X, order), y[order]
        if spec.frame and not coded:
            X = pd.DataFrame(X).rename(columns=str).reset_index(drop=True)
        elif not sparse.issparse(X):
            X = datasets.ordinal(X)
            X = np.ascontiguousarray(X[:, : round(X.shape[1] * self.column_share)])
        train = slice(round(spec.rows * self.row_share))
        test = slice(spec.rows, spec.rows + MAX_HELD_OUT)
        return Data(X[train], y[train], X[test], y[test], spec.metric)


def suite(fresh):
    return FRESH if fresh else TUNED
