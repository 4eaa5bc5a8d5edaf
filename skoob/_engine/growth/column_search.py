"""Draws columns for a node, and keeps the best cut that any of them offers."""

import numpy as np

from ..._utils.jit import index, inlined
from ..._utils.random import draw_below
from ..splits.histogram import Histogram, gather_column
from ..splits.medians import Medians
from ..splits.small_nodes import (
    N_COLUMNS,
    Block,
    gather_lane,
    load_block,
    search_lanes,
    suits_lanes,
)
from ..splits.sparse import SparseReader, gather_sparse_column, number_rows
from ..splits.splitting import search_at_random, search_column
from .workspace import Limits, Problem, Scratch

_TIE = 1e-11  # as a share of the node's impurity


@inlined
def find_split(
    problem: Problem,
    limits: Limits,
    scratch: Scratch,
    histogram: Histogram,
    block: Block | None,
    reader: SparseReader | None,
    medians: Medians | None,
    signs: np.ndarray | None,
    rank_bounds: np.ndarray | None,
    state: np.ndarray,
    task: np.record,
    search: np.record,
) -> None:
    """Try `max_features` random columns, and more until one is not constant."""
    columns, rows = scratch.columns, scratch.rows[task.start : task.stop]
    n_skippable = untried = task.n_constant
    n_tried, goes_on = 0, untried < len(columns)
    search.gain, search.tie = -1.0 - search.impurity, _TIE * search.impurity
    if reader is not None:
        number_rows(reader, rows)
    in_lanes = block is not None and load_block(search, histogram, block)
    # Two pure sides end the search, but only after a block's worth of columns, so that
    # histograms make the same draws as lanes. Any column parts two rows.
    plain = signs is None and rank_bounds is None and suits_lanes(search)
    at_once = N_COLUMNS if plain and len(rows) > 2 else 1
    while goes_on and search.gain < search.impurity:
        n_varying = 0
        while goes_on and n_varying < at_once:
            n_tried += 1
            drawn = draw_below(state, n_skippable + len(columns) - untried)
            if drawn < n_skippable:  # Constant in an ancestor: it counts as tried.
                n_skippable -= 1
            else:
                column = _swap(columns, untried, untried + drawn - n_skippable)
                if block is not None and in_lanes:
                    codes = codes_of(problem, scratch, column)[0]
                    varies = gather_lane(column, codes, rows, n_varying, block)
                else:
                    varies = _try_column(
                        problem,
                        scratch,
                        histogram,
                        reader,
                        medians,
                        signs,
                        rank_bounds,
                        state,
                        rows,
                        column,
                        search,
                    )
                if not varies:
                    _swap(columns, task.n_constant, untried)
                    task.n_constant += 1
                untried, n_varying = untried + 1, n_varying + varies
            wants_more = n_tried < limits.max_features or untried == task.n_constant
            goes_on = wants_more and untried < len(columns)
        if block is not None and in_lanes and n_varying:
            search_lanes(search, n_varying, block)


@inlined
def _swap(columns: np.ndarray, place: int, other: int) -> int:
    """Swap two columns, and return the one that is now at `place`."""
    column = columns[index(other)]
    columns[index(other)], columns[index(place)] = columns[index(place)], column
    return column


@inlined
def _try_column(
    problem: Problem,
    scratch: Scratch,
    histogram: Histogram,
    reader: SparseReader | None,
    medians: Medians | None,
    signs: np.ndarray | None,
    rank_bounds: np.ndarray | None,
    state: np.ndarray,
    rows: np.ndarray,
    column: int,
    search: np.record,
) -> bool:
    """Search a column by histogram, or at random. Tell whether it varies."""
    codes, n_codes = codes_of(problem, scratch, column)
    if reader is not None:
        n_kept = gather_sparse_column(reader, column, rows, histogram, medians)
    else:
        n_kept = gather_column(codes, rows, histogram, medians)
    if n_kept == 0:
        return False
    if rank_bounds is None:
        search_column(search, column, n_codes, n_kept, histogram, medians, signs)
    else:
        (bounds,) = bounds_of(problem, rank_bounds, column)
        search_at_random(
            search, column, bounds, n_kept, state, histogram, medians, signs
        )
    return True


@inlined
def codes_of(problem: Problem, scratch: Scratch, column: int) -> tuple[np.ndarray, int]:
    """Return a column's codes by row, bins or this tree's ranks, and their number."""
    slot = problem.slots[index(column)]
    binned, own = problem.binned, scratch.levels
    codes = binned.codes[index(slot)] if slot >= 0 else own.ranked[index(~slot)]
    return codes, binned.sizes[slot] if slot >= 0 else own.n_ranks[~slot] + 1


@inlined
def bounds_of(
    problem: Problem, rank_bounds: np.ndarray, column: int
) -> tuple[np.ndarray]:
    """Return the values that each of a column's codes spans; Numba needs the tuple."""
    slot, binned = problem.slots[index(column)], problem.binned
    if slot < 0:
        return (rank_bounds,)
    return (binned.bounds[binned.starts[index(slot)] : binned.starts[index(slot + 1)]],)
