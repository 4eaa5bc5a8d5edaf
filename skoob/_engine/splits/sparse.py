"""Lets the grower read a sparse table at a cost set by its stored cells.

The bins, and so the trees, are those of the dense table.
"""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from ..._utils.jit import index, inlined, read_only
from ..._utils.types import Sparse
from ..columns.binning import Binned, bin_cells
from ..trees.nodes import starts_of
from .histogram import Histogram, gather_column
from .medians import Medians

# A binary search for one row costs about as much as passing this many cells.
CELLS_PER_SEARCH = 16


class SparseCodes(NamedTuple):
    """Column c has `codes` in the ascending `rows` from `starts[c]` to the next start.

    Its other rows have `zero_codes[c]`.
    """

    starts: np.ndarray
    rows: np.ndarray
    codes: np.ndarray
    zero_codes: np.ndarray


class SparseReader(NamedTuple):
    table: SparseCodes
    # Each node numbers its rows on from where the last one stopped, so that a number
    # below `node_numbers[0]` means "in another node" and nothing needs clearing.
    row_numbers: np.ndarray
    node_numbers: np.ndarray  # the node's first, and the next node's
    positions: np.ndarray  # among the node's rows, of those found in a column
    codes: np.ndarray  # theirs
    codes_by_row: np.ndarray  # as a dense table has them, for the node's rows


def bin_sparse_columns(X: Sparse, max_bins: int) -> tuple[Binned, SparseCodes]:
    """Bin each column's stored cells, with one zero to stand for all the others."""
    X = X.tocsc()
    n_rows, n_columns = X.shape
    has_zero = np.diff(X.indptr) < n_rows
    firsts, starts = X.indptr[:-1][has_zero], X.indptr + starts_of(has_zero)
    cells = np.insert(X.data.astype(np.float64), firsts, 0.0)
    columns = np.repeat(np.arange(n_columns), np.diff(starts))
    # Transposing is a stable sort by column, several times as fast as `lexsort`.
    order = np.argsort(cells)
    by_value = cells[order], columns[order], np.arange(len(cells) + 1)
    ordered = sparse.csr_array(by_value, (len(cells), n_columns)).tocsc().data
    sizes, codes = np.empty(n_columns, np.int64), np.empty(len(cells), np.uint16)
    bounds = bin_cells(cells, ordered, starts, n_rows, max_bins, sizes, codes)
    zero_codes = codes[starts[:-1]]  # Or, in a full column, its first row's.
    kept = codes != zero_codes[columns]
    rows = np.insert(X.indices, firsts, 0)[kept].astype(np.uint32)
    return (
        Binned(np.empty((n_columns, 0), np.uint16), sizes, starts_of(sizes), bounds),
        SparseCodes(starts_of(kept)[starts], rows, codes[kept], zero_codes),
    )


def new_sparse_reader(table: SparseCodes, n_rows: int) -> SparseReader:
    return SparseReader(
        table=SparseCodes(*map(read_only, table)),
        row_numbers=np.full(n_rows, -1, dtype=np.int64),
        node_numbers=np.zeros(2, dtype=np.int64),
        positions=np.empty(n_rows + 1, dtype=np.uint32),
        codes=np.empty(n_rows + 1, dtype=np.uint16),
        codes_by_row=np.empty(n_rows, dtype=np.uint16),
    )


@inlined
def number_rows(reader: SparseReader, rows: np.ndarray) -> None:
    """Make these the rows that the next columns are read for."""
    first = reader.node_numbers[1]
    for position in range(len(rows)):
        reader.row_numbers[rows[position]] = first + position
    reader.node_numbers[0], reader.node_numbers[1] = first, first + len(rows)


@inlined
def gather_sparse_column(
    reader: SparseReader,
    column: int,
    rows: np.ndarray,
    histogram: Histogram,
    medians: Medians | None,
) -> int:
    """As `gather_column`, without a look at the rows that the column does not store."""
    n_found = _find_cells(reader, column, rows)
    if n_found == 0:
        return 0
    if medians is None and n_found + 1 < len(rows):
        return _keep_found(reader, column, n_found, histogram)
    _spread_found(reader, column, n_found, rows)
    return gather_column(reader.codes_by_row, rows, histogram, medians)


@inlined
def spread_column(reader: SparseReader, column: int, rows: np.ndarray) -> None:
    """Put a column's codes in `codes_by_row`."""
    _spread_found(reader, column, _find_cells(reader, column, rows), rows)


@inlined
def _find_cells(reader: SparseReader, column: int, rows: np.ndarray) -> int:
    """List the node's rows that a column stores, and their codes. Return how many."""
    table, first, n_found = reader.table, reader.node_numbers[0], 0
    start, stop = table.starts[index(column)], table.starts[index(column + 1)]
    if stop - start > CELLS_PER_SEARCH * len(rows):
        for position in range(len(rows)):
            start = last_up_to(table.rows, start, stop, rows[position])
            reader.positions[index(n_found)] = position
            reader.codes[index(n_found)] = table.codes[index(start)]
            n_found += table.rows[index(start)] == rows[position]
    else:
        for cell in range(start, stop):
            position = reader.row_numbers[table.rows[index(cell)]] - first
            reader.positions[index(n_found)] = max(position, 0)
            reader.codes[index(n_found)] = table.codes[index(cell)]
            n_found += position >= 0
    return n_found


@inlined
def last_up_to(rows: np.ndarray, start: int, stop: int, row: int) -> int:
    """Find the last cell whose row is at most `row`, or else the first, branch-free."""
    size = stop - start
    while size > 1:
        half = size >> 1
        start += half * (rows[index(start + half)] <= row)
        size -= half
    return start


@inlined
def _keep_found(
    reader: SparseReader, column: int, n_found: int, histogram: Histogram
) -> int:
    """Keep the rows found, after a light one that opens the bin of all the others."""
    histogram.codes[0] = reader.table.zero_codes[index(column)]
    histogram.kept_weights[0], histogram.kept_targets[0] = 1, 0
    for found in range(n_found):
        position, kept = reader.positions[found], index(found + 1)
        histogram.codes[kept] = reader.codes[found]
        histogram.kept_weights[kept] = histogram.weights[position]
        histogram.kept_targets[kept] = histogram.targets[position]
    return n_found + 1


@inlined
def _spread_found(
    reader: SparseReader, column: int, n_found: int, rows: np.ndarray
) -> None:
    for position in range(len(rows)):
        reader.codes_by_row[rows[position]] = reader.table.zero_codes[index(column)]
    for found in range(n_found):
        reader.codes_by_row[rows[reader.positions[found]]] = reader.codes[found]
