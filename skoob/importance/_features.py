"""Features: the sets of columns that are shuffled, reported and selected together."""

from collections.abc import Iterable, Mapping
from numbers import Integral
from typing import Any

import numpy as np

from .._data import Table
from .._data.table import column_labels, densify
from .._utils.types import Label
from ._containers import as_columns

LEAST_CORRELATION = 0.7
_MOST_NAMES = 4  # in a group's title
_MOST_COLUMNS_TO_CLUSTER, _MOST_ROWS_TO_CLUSTER = 10_000, 5_000


def find_features(feature_groups: Any, table: Table) -> tuple[np.ndarray, list[str]]:
    """Return each column's feature, numbered by first column, and their names."""
    X = as_columns(table.raw)
    n_columns = X.shape[1]
    if not n_columns:
        table.values  # noqa: B018 - raises, in scikit-learn's words
    labels = column_labels(X)
    names = [str(label) for label in labels] or [f"x{c}" for c in range(n_columns)]
    if feature_groups is None:
        return np.arange(n_columns), names
    if isinstance(feature_groups, str):
        feature_groups = _correlated_columns(table)
    if isinstance(feature_groups, Mapping):
        titled = list(feature_groups.items())
    else:
        titled = [(None, group) for group in feature_groups]
    leader, titles = np.full(n_columns, -1), list(names)
    for title, group in titled:
        columns = _find_columns(group, labels, n_columns)
        if (shared := columns[leader[columns] >= 0]).size:
            raise ValueError(
                f"feature_groups puts column {names[shared[0]]!r} in two groups. Keep "
                "it in one, or merge the groups."
            )
        joined = _join_names([names[column] for column in columns])
        leader[columns] = columns[0]
        titles[columns[0]] = joined if title is None else str(title)
    leader = np.where(leader < 0, np.arange(n_columns), leader)
    leaders, feature_of = np.unique(leader, return_inverse=True)
    return feature_of, [titles[column] for column in leaders]


def _join_names(names: list[str]) -> str:
    if len(names) > _MOST_NAMES:
        names = [*names[: _MOST_NAMES - 1], f"{len(names) - _MOST_NAMES + 1} more"]
    return " + ".join(names)


def _find_columns(
    group: Iterable[Label], labels: list[Label], n_columns: int
) -> np.ndarray:
    """Return a group's positions, ascending."""
    is_list = isinstance(group, Iterable) and not isinstance(group, str)
    columns = list(group) if is_list else []
    if not columns:
        raise ValueError(
            f"Each of feature_groups must be a list of columns, but one is {group!r}. "
            "Pass, for example, [['a', 'b'], ['c', 'd']] or {'size': [0, 1]}."
        )
    return np.unique([_find_column(column, labels, n_columns) for column in columns])


def _find_column(column: Any, labels: list[Label], n_columns: int) -> int:
    if isinstance(column, str) and column in labels:
        return labels.index(column)
    is_position = isinstance(column, Integral) and not isinstance(column, bool)
    if is_position and -n_columns <= column < n_columns:
        return int(column) % n_columns
    raise ValueError(
        f"feature_groups names {column!r}, which is not a column of X. Use positions "
        f"below {n_columns}, or the names of a dataframe's columns."
    )


def _correlated_columns(table: Table) -> list[np.ndarray]:
    """Cluster columns whose absolute rank correlations are high on average."""
    from scipy.cluster.hierarchy import fcluster, linkage
    from scipy.spatial.distance import squareform

    # Levels have no order, unless there are two; one more code is for unseen levels.
    columns = np.flatnonzero(table.schema.code_counts <= 3)
    if len(columns) > _MOST_COLUMNS_TO_CLUSTER:
        raise ValueError(
            f"feature_groups='correlated' compares every pair of columns, and takes at "
            f"most {_MOST_COLUMNS_TO_CLUSTER:,}. List the groups instead."
        )
    if len(columns) < 2:
        return []
    rows = np.arange(0, table.n_rows, -(-table.n_rows // _MOST_ROWS_TO_CLUSTER))
    ranks = _standard_ranks(densify(table.matrix[rows][:, columns]))
    distances = squareform(np.maximum(1 - np.abs(ranks.T @ ranks), 0), checks=False)
    tree = linkage(distances, method="average")
    clusters = fcluster(tree, 1 - LEAST_CORRELATION, criterion="distance")
    return [columns[clusters == c] for c in np.flatnonzero(np.bincount(clusters) > 1)]


def _standard_ranks(values: np.ndarray) -> np.ndarray:
    """Return each column's ranks with mean 0 and length 1; missing values get 0."""
    from scipy.stats import rankdata

    known = ~np.isnan(values)
    ranks = rankdata(np.where(known, values, np.inf), axis=0)
    centred = np.where(known, ranks - (known.sum(axis=0) + 1) / 2, 0)
    return centred / np.maximum(np.linalg.norm(centred, axis=0), 1e-300)
