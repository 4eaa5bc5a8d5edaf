"""Real and synthetic tables for the benchmarks and for accuracy studies."""

import os
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import sparse


def folder():
    """The folder of data files: `SKOOB_DATA`, or `shared/data` beside the repo."""
    default = Path(__file__).resolve().parents[2] / "shared" / "data"
    return Path(os.environ.get("SKOOB_DATA", default))


def files():
    """The path of each data set that is present, by name."""
    return {p.name.split(".")[0]: p for p in sorted(folder().glob("*.csv*"))}


def load(name):
    """A data set as `(X, y)`, a DataFrame and a Series, with strings as they are."""
    path = files().get(name)
    if path is None:
        raise FileNotFoundError(f"no data set {name!r} in {folder()}")
    if name.startswith("loan"):
        # `status` gives the label away.
        table = pd.read_csv(path, index_col=0).drop(columns="status", errors="ignore")
        table, label = table.reset_index(drop=True), "outcome"
    else:
        table, label = pd.read_csv(path), "target"
    return table.drop(columns=label), table[label]


def wild_index():
    """The unprepared tables beside the data folder: target, task and part, by name."""
    path = folder().parent / "wild" / "index.csv"
    if not path.exists():
        return pd.DataFrame(columns=["file", "target", "task", "part"])
    index = pd.read_csv(path)
    return index.set_axis(index.file.str.removesuffix(".csv.gz").rename("name"))


def load_wild(name):
    """An unprepared table as `(X, y)`, just as `read_csv` gives it."""
    entry = wild_index().loc[name]
    table = pd.read_csv(folder().parent / "wild" / entry.file)
    return table.drop(columns=entry.target), table[entry.target]


def ordinal(X):
    """`X` as a float array: strings become their sorted rank, missing values NaN.

    The codes depend on the levels present, so code a table before splitting it.
    """
    if isinstance(X, np.ndarray) and X.dtype.kind == "f":
        return X
    coded = np.empty(np.shape(X))
    for j, (_, column) in enumerate(pd.DataFrame(X).infer_objects().items()):
        if pd.api.types.is_numeric_dtype(column):
            coded[:, j] = column.to_numpy(dtype=float, na_value=np.nan)
        else:
            codes, _ = pd.factorize(column, sort=True)
            coded[:, j] = np.where(codes < 0, np.nan, codes)
    return coded


def make_regression(rows, columns, *, informative=10, dtype=np.float64, seed=0):
    """Normal columns and a noisy, non-linear target of the first `informative`."""
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((rows, columns), dtype=dtype)
    real = X[:, :informative]
    signal = real @ np.linspace(1.0, 0.5, real.shape[1]) + real[:, 0] * real[:, -1]
    return X, signal + rng.standard_normal(rows)


def make_classification(rows, columns, *, classes=2, **options):
    """The target of `make_regression`, cut into classes of equal size."""
    X, target = make_regression(rows, columns, **options)
    return X, pd.qcut(target, classes, labels=False)


def make_wide(rows, columns, *, classes=2, seed=0):
    """Like gene expression: one column in fifty has a mean that depends on class."""
    rng = np.random.default_rng(seed)
    X, y = rng.standard_normal((rows, columns)), rng.integers(classes, size=rows)
    shifted = X[:, ::50]
    shifted += rng.normal(0, 0.3, (classes, shifted.shape[1]))[y]
    return X, y


def make_missing(rows, columns, *, share=0.3, seed=0):
    """Two classes, with `share` of the cells missing at random."""
    X, y = make_classification(rows, columns, seed=seed)
    X[np.random.default_rng(seed + 1).random(X.shape) < share] = np.nan
    return X, y


def make_strings(rows, columns, *, levels=(3, 10, 50), seed=0):
    """Two classes from string columns whose spelling says nothing about the label."""
    X, y = make_classification(rows, columns, seed=seed)
    rng = np.random.default_rng(seed + 1)
    table = {}
    for j in range(columns):
        count = levels[j % len(levels)]
        spellings = np.array([f"level {k}" for k in rng.permutation(count)])
        table[f"x{j}"] = spellings[pd.qcut(X[:, j], count, labels=False)]
    return pd.DataFrame(table), y


def make_words(rows, columns, *, words=80, seed=0):
    """Sparse counts of words drawn by Zipf's law; one in twenty leans to a class."""
    rng = np.random.default_rng(seed)
    leanings = rng.normal(size=(2, columns)) * (rng.random(columns) < 0.05)
    odds = np.exp(leanings) / np.arange(10, columns + 10)
    y = rng.integers(2, size=rows)
    drawn = [rng.choice(columns, (rows, words), p=own / own.sum()) for own in odds]
    chosen = np.where(y[:, None], *drawn).ravel().astype(np.int32)
    owners = np.arange(rows, dtype=np.int32).repeat(words)
    return sparse.csr_array(
        (np.ones(len(chosen)), (owners, chosen)), (rows, columns)
    ), y


def make_rare_cluster(*, embedded=False, seed=0):
    """T. J. Ozaki's under-bagging example: 4,000 points in 2-D, 250 of them positive.

    The positive cluster is at the edge of the others, or among them if `embedded`.
    """
    rng = np.random.default_rng(seed)
    broad = [(1, 1), (-1, 1), (-1, -1)]
    tight = [(0.5, -0.5), (1, -0.5), (0.5, -1), (1, -1)]
    X = np.vstack(
        [rng.normal(centre, 1.0, (1000, 2)) for centre in broad]
        + [rng.normal(centre, 0.5, (250, 2)) for centre in tight]
    )
    y = np.zeros(len(X), dtype=int)
    first = 3000 if embedded else 3750
    y[first : first + 250] = 1
    return X, y


def dated_tables(names=None):
    """Yield each dated table's name, time column, task, past and future.

    The past ends at the last time by which at most 87% of the rows have come.
    """
    dated = folder().parent / "dated"
    if not dated.exists():
        return
    for file, time, target, task in pd.read_csv(dated / "index.csv").to_numpy():
        if names is None or file.removesuffix(".csv.gz") in names:
            X = pd.read_csv(dated / file)
            y, come = X.pop(target).to_numpy(), X[time].rank(method="max")
            past = (come <= 0.87 * len(X)).to_numpy()
            halves = (X[past], y[past]), (X[~past], y[~past])
            yield file.removesuffix(".csv.gz"), time, task, *halves
