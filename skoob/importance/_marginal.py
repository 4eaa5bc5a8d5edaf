"""A direct test of each column against the target, for tables wider than they are long.

There a member reads few of the columns, and a shuffle says too little about each to
stand out among thousands. The plain shuffle's null hypothesis, a column unrelated to
everything else, can also be refuted by the column's correlation with the target.
"""

from functools import partial

import numpy as np
from scipy import sparse, special

from .._bags import BagPlan
from .._data import TrainingSet
from .._utils.parallel import spans
from .._utils.types import Matrix, Sparse

_CELLS_AT_A_TIME = 2**16
# This test is about exact. The shuffle's is so conservative that it needs only the rest
# of the error rate.
_MOST_OF_THE_ERROR_RATE = 0.9


def marginal_pvalues(
    data: TrainingSet, plan: BagPlan, feature_of: np.ndarray
) -> np.ndarray:
    """Return a p-value by feature, raised so that it can stand beside the shuffle's.

    Its weight grows from 0 with the table's width, so that a long table gets all ones.
    """
    rows, by_feature = np.flatnonzero(data.row_weights), np.ones(feature_of.max() + 1)
    weight = _MOST_OF_THE_ERROR_RATE * (1 - len(rows) / len(feature_of))
    if weight <= 0 or plan.ordered:  # Any two trends go together.
        return by_feature
    try:
        X = data.table.matrix
    except TypeError, ValueError:  # Only the user's estimator can read this table.
        return by_feature
    pvalues = _test_columns(X, data, rows)
    if not sparse.issparse(X):  # Levels have no order, unless there are two.
        pvalues[data.table.schema.code_counts > 3] = 1
    np.fmin.at(by_feature, feature_of, pvalues / weight)
    return np.minimum(by_feature * np.bincount(feature_of), 1)


def _test_columns(X: Matrix, data: TrainingSet, rows: np.ndarray) -> np.ndarray:
    """Test each column against the target, or against each class, on groups' means."""
    units = rows if data.groups is None else data.groups[rows]
    _, units, sizes = np.unique(units, return_inverse=True, return_counts=True)
    average = sparse.csr_array(
        (1 / sizes[units], (units, rows)), (len(sizes), data.n_rows)
    )
    Y = data.y[:, None]
    if data.target.classifies:
        Y = np.equal(Y, np.arange(data.n_outputs if data.n_outputs > 2 else 1))
    Y = _centre(average @ Y)
    if sparse.issparse(X):
        t = _largest_t(Y, *_sparse_moments(average @ X, Y))
    else:
        pieces = spans(0, X.shape[1], max(64, _CELLS_AT_A_TIME // data.n_rows))
        moments = (_moments(average @ X[:, a:b], Y) for a, b in pieces)
        t = np.concatenate([_largest_t(Y, *each) for each in moments])
    return 2 * Y.shape[1] * special.stdtr(len(sizes) - 2, -t)


def _moments(X: np.ndarray, Y: np.ndarray) -> tuple[np.ndarray, ...]:
    """Return, for centred columns x, the sums of x y and x² y², and the mean of x²."""
    X = _centre(X)
    squares = X**2
    return Y.T @ X, (Y**2).T @ squares, squares.mean(axis=0)


def _sparse_moments(X: Sparse, Y: np.ndarray) -> tuple[np.ndarray, ...]:
    """As `_moments`: all rows count as zeros, and the stored cells correct that."""
    (n_rows, n_columns), columns, missing = X.shape, X.indices, np.isnan(X.data)
    by_column = partial(np.bincount, columns, minlength=n_columns)
    cells, largest = np.where(missing, 0, X.data), np.full(n_columns, 1e-300)
    np.maximum.at(largest, columns, np.abs(cells))
    cells /= largest[columns]
    means = by_column(cells) / np.maximum(n_rows - by_column(missing), 1)
    cells = np.where(missing, 0, cells - means[columns])
    zeros = np.where(by_column() < n_rows, -means, 0)  # A full column loses no digits.

    def sums(weights: np.ndarray, power: int) -> np.ndarray:
        beyond = cells**power - zeros[columns] ** power
        stored = weights.T @ sparse.csr_array((beyond, columns, X.indptr), X.shape)
        return stored + np.outer(weights.sum(axis=0), zeros**power)

    return sums(Y, 1), sums(Y**2, 2), sums(np.full((n_rows, 1), 1 / n_rows), 2)[0]


def _largest_t(
    Y: np.ndarray, covariances: np.ndarray, empirical: np.ndarray, squares: np.ndarray
) -> np.ndarray:
    # The classical variance is too small for outliers and rare values, the empirical
    # one where two rare things happen never to meet.
    classical = np.outer((Y**2).sum(axis=0), squares)
    variances = np.maximum(classical, empirical) - covariances**2 / len(Y)
    t_squares = covariances**2 / np.maximum(variances, 1e-12) * (1 - 2 / len(Y))
    return np.sqrt(np.maximum(t_squares.max(axis=0), 0))


def _centre(X: np.ndarray) -> np.ndarray:
    """Centre columns, scaled so that no square overflows; missing values become 0."""
    missing = np.isnan(X)
    X = np.where(missing, 0, X)
    X /= np.maximum(np.abs(X).max(axis=0), 1e-300)
    X -= X.sum(axis=0) / np.maximum(len(X) - missing.sum(axis=0), 1)
    X[missing] = 0
    return X
