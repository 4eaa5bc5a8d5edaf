"""Multiplies the two matrices of `_leaves`, whole or down to each row's largest.

SciPy's product would hold every row to find the largest, and takes one thread.
"""

from collections.abc import Callable
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from scipy import sparse

from .._engine.trees.nodes import starts_of
from .._utils.jit import index, inlined, kernel, read_only
from .._utils.parallel import run_in_order
from .._utils.types import Sparse
from ._leaves import index_type

_TERMS_PER_BLOCK = 2**23


class _Matrix(NamedTuple):
    starts: np.ndarray
    columns: np.ndarray
    values: np.ndarray


class _Block(NamedTuple):
    """Rows of the product, and scratch space for one of them."""

    start: int
    stop: int
    reached: _Matrix
    shares: _Matrix
    sums: np.ndarray  # by column; all 0 between rows
    marks: np.ndarray  # by column: the last row that had it
    listed: np.ndarray  # the row's columns


def multiply(reached: Sparse, shares: Sparse, n_jobs: int | None) -> Sparse:
    """Return the proximities."""
    sizes = np.empty(reached.shape[0], dtype=np.int64)
    _run(_count, reached, shares, n_jobs, sizes)
    starts = starts_of(sizes).astype(index_type(sizes.sum()))
    product = _Matrix(starts, np.empty(starts[-1], starts.dtype), np.empty(starts[-1]))
    _run(_fill, reached, shares, n_jobs, product)
    return sparse.csr_array(product[::-1], (len(sizes), shares.shape[1]))


def find_largest(
    reached: Sparse, shares: Sparse, count: int, n_jobs: int | None
) -> tuple[np.ndarray, np.ndarray]:
    """Return each row's largest proximities and their columns; -1 pads a short row."""
    values = np.zeros((reached.shape[0], count))
    columns = np.full(values.shape, -1)
    _run(_keep_largest, reached, shares, n_jobs, values, columns)
    return values, columns


def _run(
    function: Callable[..., None],
    reached: Sparse,
    shares: Sparse,
    n_jobs: int | None,
    *outputs: np.ndarray | _Matrix,
) -> None:
    """Call a kernel on blocks of rows that take about the same time."""
    sizes = shares.indptr[reached.indices + 1] - shares.indptr[reached.indices]
    terms, n_columns = starts_of(sizes)[reached.indptr[:-1]], shares.shape[1]
    firsts = np.unique(terms // _TERMS_PER_BLOCK, return_index=True)[1].tolist()
    first, second = (
        _Matrix(*map(read_only, (each.indptr, each.indices, each.data)))
        for each in (reached, shares)
    )

    def run_block(start: int, stop: int) -> None:
        marks, listed = np.full((2, n_columns + 1), -1, dtype=np.int32)
        sums = np.zeros(n_columns)
        function(_Block(start, stop, first, second, sums, marks, listed), *outputs)

    blocks = list(pairwise([*firsts, len(terms)]))
    list(run_in_order(run_block, blocks, n_jobs, compiled=True, shared=True))


@inlined
def _gather_row(block: _Block, row: int, sums: np.ndarray | None) -> int:
    """List and count a row's columns, and add up their proximities if asked."""
    reached, shares, n_listed = block.reached, block.shares, 0
    for at in range(reached.starts[row], reached.starts[row + 1]):
        leaf, weight = reached.columns[index(at)], reached.values[index(at)]
        for entry in range(shares.starts[leaf], shares.starts[leaf + 1]):
            column = index(shares.columns[index(entry)])
            if sums is not None:
                block.listed[index(n_listed)] = column
                sums[column] += weight * shares.values[index(entry)]
            n_listed += block.marks[column] != row
            block.marks[column] = row
    return n_listed


@kernel
def _count(block: _Block, sizes: np.ndarray) -> None:
    for row in range(block.start, block.stop):
        sizes[row] = _gather_row(block, row, None)


@kernel
def _fill(block: _Block, product: _Matrix) -> None:
    for row in range(block.start, block.stop):
        start = product.starts[row]
        for position in range(_gather_row(block, row, block.sums)):
            at, column = index(start + position), index(block.listed[position])
            product.columns[at], product.values[at] = column, block.sums[column]
            block.sums[column] = 0.0


@kernel
def _keep_largest(block: _Block, values: np.ndarray, columns: np.ndarray) -> None:
    for row in range(block.start, block.stop):
        for position in range(_gather_row(block, row, block.sums)):
            column = block.listed[position]
            _insert(block.sums[index(column)], column, values[row], columns[row])
            block.sums[index(column)] = 0.0


@inlined
def _insert(value: float, column: int, values: np.ndarray, columns: np.ndarray) -> None:
    """Put an entry in its place among the largest; of equal ones, earlier rows lead."""
    for at in range(len(values) - 1, -1, -1):
        if value < values[at] or (value == values[at] and column > columns[at]):
            break
        if at + 1 < len(values):
            values[at + 1], columns[at + 1] = values[at], columns[at]
        values[at], columns[at] = value, column
