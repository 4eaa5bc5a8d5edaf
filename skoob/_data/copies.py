"""Finds identical rows that give each other's labels away, and so belong in one bag.

Rows are matched by their cells alone. Matching by label too would leave a row's
opposites in the bag whenever the row is out, and push scores below chance.
"""

import numpy as np
from scipy import sparse

from .._utils.jit import kernel, read_only
from .._utils.random import member_seeds, scramble
from .._utils.types import Matrix, Sparse
from .table import Table
from .target import Target

# A repeat is a copy if independent columns would give so few like it in the whole
# table.
_CHANCE_OF_A_REPEAT = 0.01
# Wider tables are compared in this many blocks of columns.
_MOST_BLOCKS = 32
_SALT = np.uint64(0xD1342543DE82EF95)


def number_cases(table: Table) -> np.ndarray | None:
    """Number the rows so that identical ones, a *case*, share a number.

    None if no two are identical, or if only the user's estimator can read the table.
    """
    try:
        hashes = row_hashes(table)
    except TypeError, ValueError:
        return None
    ordered = np.sort(hashes)
    if (ordered[1:] != ordered[:-1]).all():
        return None
    return np.unique(hashes, return_inverse=True)[1]


def group_copies(table: Table, cases: np.ndarray, target: Target) -> np.ndarray | None:
    """Number the rows so that copies share a number; None if there are none."""
    rows, sizes = np.arange(len(cases)), np.bincount(cases)
    firsts = np.full(len(sizes), len(cases))
    np.minimum.at(firsts, cases, rows)
    grouped = sizes > 1
    if not _is_folded(cases[grouped[cases]], target.y[grouped[cases]], target.y):
        distinct = firsts[cases] == rows
        grouped[grouped] = _are_improbable(table.matrix, distinct, firsts[grouped])
        grouped = _choose_copied(np.flatnonzero(grouped), cases, target)
    if not grouped.any():
        return None
    leaders = np.where(grouped[cases], firsts[cases], rows)
    return (np.cumsum(leaders == rows) - 1)[leaders]


def _choose_copied(
    suspects: np.ndarray, cases: np.ndarray, target: Target
) -> np.ndarray:
    """Mark as many of the suspect cases as are likely to be copies, smallest first.

    Two things speak against copies. Their targets agree, where pupils who share their
    school's columns differ. And a case that outweighs the rest of the table, such as a
    row of zeros, is a common one. No case's own targets decide whether it is chosen.
    """
    sizes = np.bincount(cases)
    suspects = suspects[sizes[suspects].argsort(stable=True)]
    chosen = np.zeros(len(sizes), dtype=bool)
    if len(suspects):
        is_small = _likelier(len(cases) ** 2 / len(sizes), sizes[suspects] ** 2.0)
        within = np.average(_mean_gaps(cases, target)[suspects], weights=is_small)
        overall = _mean_gaps(np.zeros_like(cases), target)[0]
        agrees = _likelier(max(overall - within, 0), within) if within else 1
        chosen[suspects[: round(agrees * is_small.sum())]] = True
    return chosen


def _likelier[Amount: (float, np.ndarray)](pro: float, contra: Amount) -> Amount:
    """Weigh two amounts against each other: near 0 or 1 unless they are alike."""
    return 1 - 1 / (1 + (pro / contra) ** 4)


def _mean_gaps(cases: np.ndarray, target: Target) -> np.ndarray:
    """Return how far apart each case's targets are, over random pairs of its rows.

    Two classes are 1 apart. For numbers, a root tells the nearly equal from the close.
    """
    order = np.lexsort((member_seeds(0, 0, len(cases)), cases))
    owners, steps = cases[order], np.abs(np.diff(target.y[order]))
    gaps = (steps > 0 if target.classifies else np.sqrt(steps)) * (np.diff(owners) == 0)
    return np.bincount(owners[1:], gaps) / np.maximum(np.bincount(cases) - 1, 1)


def _count_pairs(keys: np.ndarray) -> int:
    counts = np.unique(keys, return_counts=True)[1]
    return int(counts @ (counts - 1)) // 2


def _is_folded(cases: np.ndarray, labels: np.ndarray, y: np.ndarray) -> bool:
    """Test whether identical rows agree far less often than any two rows would.

    Repeats were then dropped, or folded into counts, and a row that is out of bag
    leaves only the other labels of its case behind.
    """
    codes = np.unique(labels, return_inverse=True)[1]
    n_pairs, n_agreeing = _count_pairs(cases), _count_pairs(cases * 2**31 + codes)
    chance = _count_pairs(y) / (len(y) * (len(y) - 1) / 2)
    # With few repeats the test is weak, but then a wrong answer changes few rows.
    return bool(chance * n_pairs - 2 * n_agreeing > min(5, len(cases) / 8))


def _are_improbable(X: Matrix, distinct: np.ndarray, rows: np.ndarray) -> np.ndarray:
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


def _hash_matrix(X: Matrix) -> np.ndarray:
    """Hash the rows of a sparse matrix, or of contiguous floats."""
    if sparse.issparse(X):
        return _hash_sparse_rows(X)
    hashes, by_row = np.zeros(len(X), dtype=np.uint64), X.flags.c_contiguous
    _hash_rows(read_only(X if by_row else X.T), by_row, hashes)
    return hashes


def _hash_sparse_rows(X: Sparse) -> np.ndarray:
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
