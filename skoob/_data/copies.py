"""Finds identical rows that give each other's labels away, and so belong in one bag.

Rows are matched by their cells alone. Matching by label too would leave a row's
opposites in the bag whenever the row is out, and push scores below chance.
"""

from typing import Any

import numpy as np
from scipy import sparse

from .._jit import kernel, read_only
from .._random import scramble
from .table import Table

# A repeat is a copy if independent columns would give so few like it in the whole
# table.
_CHANCE_OF_A_REPEAT = 0.01
# Wider tables are compared in this many blocks of columns.
_MOST_BLOCKS = 32
_SALT = np.uint64(0xD1342543DE82EF95)


def group_copies(table: Table, y: np.ndarray) -> np.ndarray | None:
    """Number the rows so that copies share a number; None if there are none."""
    try:
        hashes = row_hashes(table)
    except TypeError, ValueError:  # Only the user's estimator can read this table.
        return None
    ordered = np.sort(hashes)
    repeated = np.unique(ordered[1:][ordered[1:] == ordered[:-1]])
    if not len(repeated):
        return None
    # From here on, only the rows that have a twin. Identical rows are one *case*.
    rows = np.flatnonzero(
        repeated.take(repeated.searchsorted(hashes), mode="clip") == hashes
    )
    _, firsts, cases, sizes = np.unique(
        hashes[rows], return_index=True, return_inverse=True, return_counts=True
    )
    labels = np.unique(y[rows], return_inverse=True)[1]
    chance = _count_pairs(y) / (len(y) * (len(y) - 1) / 2)
    leaders = np.arange(len(y))
    leaders[rows] = rows[firsts][cases]
    if not _is_folded(cases, labels, chance):
        # What many rows share, such as all zeros, is a common case and no copy.
        copied = (sizes <= np.sqrt(len(y))) & _are_improbable(
            table.matrix, leaders == np.arange(len(y)), rows[firsts]
        )
        kept = copied[cases]
        n_pairs, n_agreeing = _count_agreement(cases[kept], labels[kept])
        # Copies share their labels. Pupils who share their school's columns do not.
        if not n_pairs or n_agreeing < n_pairs * (1 + chance) / 2:
            return None
        leaders[rows[~kept]] = rows[~kept]
    return (np.cumsum(leaders == np.arange(len(y))) - 1)[leaders]


def _count_pairs(keys: np.ndarray) -> int:
    counts = np.unique(keys, return_counts=True)[1]
    return int(counts @ (counts - 1)) // 2


def _count_agreement(cases: np.ndarray, labels: np.ndarray) -> tuple[int, int]:
    """Count the pairs of identical rows, and those of them that share a label."""
    return _count_pairs(cases), _count_pairs(cases * 2**31 + labels)


def _is_folded(cases: np.ndarray, labels: np.ndarray, chance: float) -> bool:
    """Test whether identical rows agree far less often than any two rows would.

    Repeats were then dropped, or folded into counts, and a row that is out of bag
    leaves only the other labels of its case behind.
    """
    n_pairs, n_agreeing = _count_agreement(cases, labels)
    # With few repeats the test is weak, but then a wrong answer changes few rows.
    return bool(chance * n_pairs - 2 * n_agreeing > min(5, len(cases) / 8))


def _are_improbable(X: Any, distinct: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """Test which rows chance would not repeat, given the `distinct` rows of `X`."""
    n_distinct, n_columns = np.count_nonzero(distinct), X.shape[1]
    expected = np.full(len(rows), n_distinct**2 / 2)
    for block in np.array_split(np.arange(n_columns), min(n_columns, _MOST_BLOCKS)):
        if (expected < _CHANCE_OF_A_REPEAT).all():
            break
        values = _hash_matrix(X[:, block])
        ordered, own = np.sort(values[distinct]), values[rows]
        n_others = ordered.searchsorted(own, "right") - ordered.searchsorted(own) - 1
        # A value that no other row has is as rare as ties are in its column.
        ties = (np.count_nonzero(ordered[1:] == ordered[:-1]) + 1) / n_distinct
        expected *= np.maximum(n_others, ties) / n_distinct
    return expected < _CHANCE_OF_A_REPEAT


def row_hashes(table: Table) -> np.ndarray:
    """Return a 64-bit hash of each encoded row, the same from any container."""
    return table.derive("row hashes", lambda: _hash_matrix(table.matrix))


def _hash_matrix(X: Any) -> np.ndarray:
    """Hash the rows of a sparse matrix, or of contiguous floats."""
    if sparse.issparse(X):
        return _hash_sparse_rows(X)
    hashes, by_row = np.zeros(len(X), dtype=np.uint64), X.flags.c_contiguous
    _hash_rows(read_only(X if by_row else X.T), by_row, hashes)
    return hashes


def _hash_sparse_rows(X: Any) -> np.ndarray:
    """Hash as `_hash_rows` does, without the dense table, which may not fit."""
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
