"""Digests of training data and arguments, to tell later whether they changed."""

import hashlib
from collections.abc import Iterable
from typing import Any

import numpy as np
from scipy import sparse

from .._jit import kernel, read_only
from .._random import scramble
from .table import Table, is_dataframe, list_columns
from .training_set import TrainingSet

_SALT = np.uint64(0xD1342543DE82EF95)


def fingerprint(data: TrainingSet, *, encoded: bool) -> dict[str, str]:
    """Digest each argument of `fit`; `encoded` says that members read the floats."""
    table = data.table
    classes = None if data.classes is None else data.classes.tolist()
    # Rounded, since rescaling the same weights can change their last bits.
    weights = None if data.weights is None else data.weights.astype(np.float32)
    return {
        "X": _digest(row_hashes(table), table.schema.levels)
        if encoded
        else table.derive("digest", lambda: _digest(*_raw_parts(table.raw))),
        "y": _digest(data.y, classes),
        "sample_weight": _digest(weights),
        "groups": _digest(data.groups),
    }


def describe_arguments(estimator: Any, ignored: Iterable[str]) -> dict[str, str]:
    """Describe each argument, nested ones too, in text that outlives the process."""
    skipped = {"n_jobs", "verbose"}
    return {
        name: _describe(value)
        for name, value in estimator.get_params().items()
        if name not in ignored and name.rpartition("__")[2] not in skipped
    }


def changed_keys(before: dict[str, str], after: dict[str, str]) -> list[str]:
    return [key for key in {**before, **after} if before.get(key) != after.get(key)]


def row_hashes(table: Table) -> np.ndarray:
    """Return a 64-bit hash of each encoded row, the same from any container."""

    def compute() -> np.ndarray:
        if sparse.issparse(table.raw):
            return _hash_sparse_rows(table.raw)
        values = table.values
        hashes = np.zeros(table.n_rows, dtype=np.uint64)
        by_row = values.flags.c_contiguous
        _hash_rows(read_only(values if by_row else values.T), by_row, hashes)
        return hashes

    return table.derive("row hashes", compute)


def _hash_sparse_rows(X: Any) -> np.ndarray:
    """Hash as `_hash_rows` does, without the dense table, which may not fit."""
    X = X.tocsr(copy=True)
    X.sum_duplicates()
    salts = np.arange(1, X.shape[1] + 1, dtype=np.uint64) * _SALT
    cells = np.where(np.isnan(X.data), np.inf, X.data.astype(np.float64) + 0.0)
    stored = salts[X.indices]
    changes = scramble(cells.view(np.uint64) + stored) - scramble(stored)
    running = np.append(np.uint64(0), np.cumsum(changes))
    return np.diff(running[X.indptr]) + scramble(salts).sum()


@kernel
def _hash_rows(cells: np.ndarray, by_row: bool, hashes: np.ndarray) -> None:
    for outer in range(cells.shape[0]):
        for inner in range(cells.shape[1]):
            row, column = (outer, inner) if by_row else (inner, outer)
            value = cells[outer, inner]
            # NaN has many bit patterns and 0 has two; no cell is infinite.
            canonical = np.float64(np.inf if value != value else value + 0.0)
            salt = np.uint64(column + 1) * _SALT
            hashes[row] += scramble(canonical.view(np.uint64) + salt)


def _raw_parts(X: Any) -> list[Any]:
    if sparse.issparse(X):
        X = X.tocsr().sorted_indices()
        return [X.shape, X.indptr.astype(np.int64), X.indices.astype(np.int64), X.data]
    if is_dataframe(X):
        return [column.to_numpy() for column in list_columns(X)]
    if hasattr(X, "shape"):
        return [np.asarray(X)]
    return list(X)  # Row by row: the text of a long array leaves most of it out.


def _digest(*parts: Any) -> str:
    digest = hashlib.sha256()
    for part in parts:
        if not isinstance(part, np.ndarray):
            digest.update(repr(part).encode())
        elif part.dtype.kind in "biuf":
            digest.update(np.ascontiguousarray(part).data)
        else:
            digest.update(repr(part.tolist()).encode())
    return digest.hexdigest()


def _describe(value: Any) -> str:
    if isinstance(value, np.generic):
        value = value.item()
    if value is None or isinstance(value, str | int | float):
        return repr(value)
    if isinstance(value, np.ndarray):
        return _digest(value)
    if isinstance(value, dict):
        return str(sorted(map(_describe, value.items())))
    if isinstance(value, list | tuple):
        return str([_describe(item) for item in value])
    if hasattr(value, "__qualname__"):
        return str(value.__qualname__)
    # An estimator's arguments are listed separately; an address would not last.
    text = "" if hasattr(value, "get_params") else repr(value)
    return type(value).__name__ + ("" if " at 0x" in text else text)
