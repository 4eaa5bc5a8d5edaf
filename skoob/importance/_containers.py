"""Moves columns about without leaving the user's container or changing their types."""

from typing import Any

import narwhals as nw
import numpy as np
from narwhals.dependencies import is_pandas_dataframe
from scipy import sparse

from .._data.table import cells_of, is_dataframe, take_columns
from .._utils.types import Label, Rows

__all__ = ["as_columns", "pad_columns", "take_columns", "with_donated"]


def as_columns(X: Any) -> Any:
    """Return a dataframe, sparse matrix or array as it is, and lists as an array."""
    if not (is_dataframe(X) or sparse.issparse(X) or isinstance(X, np.ndarray)):
        X = cells_of(X)
    if len(X.shape) != 2:
        raise ValueError(
            f"Importance is per column, so X must be a 2D table, not {len(X.shape)}D. "
            "Reshape your data, with reshape(-1, 1) for one column."
        )
    return X


def with_donated(X: Any, columns: np.ndarray, donors: np.ndarray) -> Any:
    """Return a copy in which each row has these columns of its donor row."""
    if sparse.issparse(X):
        sources = np.arange(X.shape[1])
        sources[columns] = X.shape[1] + np.arange(len(columns))
        wider = sparse.hstack([X, X[:, columns][donors]], format=X.format)
        return wider[:, sources].sorted_indices()
    if is_pandas_dataframe(X):  # narwhals is slower, and refuses repeated names.
        mixed = X.copy(deep=False)
        for column in columns:
            mixed.isetitem(int(column), X.iloc[donors, column].set_axis(X.index))
        return mixed
    if is_dataframe(X):
        frame = nw.from_native(X)
        return frame.with_columns(frame[donors, int(c)] for c in columns).to_native()
    mixed = X.copy()
    mixed[:, columns] = X[np.ix_(donors, columns)]
    return mixed


def pad_columns(X: Any, kept: np.ndarray, names: list[Label]) -> Rows:
    """Put the columns of `X` where `kept` is true, and zeros elsewhere."""
    n_rows, n_kept = X.shape
    # Position `n_kept` is a new column of zeros.
    sources = np.where(kept, np.cumsum(kept) - 1, n_kept)
    zeros = np.zeros((n_rows, 1), dtype=np.int64)
    if is_pandas_dataframe(X):  # As above.
        wider = X.set_axis(range(n_kept), axis=1)
        wider = wider.reindex(columns=range(n_kept + 1), fill_value=0)
        return take_columns(wider, sources).set_axis(names, axis=1)
    if is_dataframe(X):
        frame = nw.from_native(X)
        columns = [*frame.iter_columns(), zeros[:, 0]]
        wider = {name: columns[at] for name, at in zip(names, sources, strict=True)}
        return nw.from_dict(wider, backend=frame.implementation).to_native()
    if sparse.issparse(X):
        wider = sparse.hstack([X, type(X)((n_rows, 1), dtype=X.dtype)], format=X.format)
        return take_columns(wider, sources)
    return take_columns(np.hstack([X, zeros.astype(X.dtype)]), sources)
