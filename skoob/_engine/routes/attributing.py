"""Exact path-dependent SHAP values, from one walk of each tree per block of rows.

Along a path, let a column keep the share r of the training weight, and let s be 1 if a
row follows all the splits on it, else 0. With f(t) = r (1 - t) + s t, the leaf gives
the column its value times the integral over [0, 1] of (s - r) / f times the product of
every column's f. That is a polynomial, so Gauss-Legendre quadrature is exact with half
as many points as the path has columns, as in shapiq's QuadratureTreeSHAP.

The products go down the tree and their sums over leaves come back up. Each edge credits
its column with the change that it makes to (s - r) / f. Every f lies within [0, 1],
so depth costs no precision.
"""

import math
from functools import cache, partial
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

import numpy as np
from scipy import sparse

from ..._data.table import MAX_SPARSE_CELLS, densify
from ..._utils.jit import index, inlined, kernel, read_only, record
from ..._utils.parallel import count_workers, run_in_order, spans
from ..trees.nodes import (
    TreeArrays,
    Trees,
    goes_right,
    is_split,
    leaf_entries,
    left_child,
    split_column,
)
from .tiles import Routes, Tile, column_offset, make_tile, rank_rows

_MOST_ROWS, _MOST_CELLS = 256, 2**22  # of a block, and of its sums
# The kernel returns after about this many nodes, so that Python can see a Ctrl-C.
_NODES_PER_CALL = 2**19

# The edge into the node at one depth: its column, the depth of the last edge on that
# column (0 if none), and the column's r from here on.
_EDGE = record(node="i8", is_right="i8", column="u8", earlier="u8", share="f8")
_ONE_ROW = read_only(np.zeros(1, dtype=np.uint32))


class _Survey(NamedTuple):
    weights: np.ndarray  # by node
    depths: np.ndarray  # by tree
    n_points: np.ndarray  # by tree: enough for its path with the most columns
    total: np.ndarray  # the sum of the trees' mean predictions


class _Rule(NamedTuple):
    """One tree's quadrature, and the size of the block."""

    points: np.ndarray
    weights: np.ndarray
    n_points: int
    n_rows: int


class _Scratch(NamedTuple):
    """For the path in hand, by depth. Rows come last, for the vector units."""

    path: np.ndarray
    latest: np.ndarray  # by column: the depth of its last edge
    follows: np.ndarray  # each row's s
    products: np.ndarray  # by point and row
    sums: np.ndarray  # by output, point and row
    has_sums: np.ndarray  # by output; deep down, most classes are absent
    inverses: np.ndarray  # by point: 1 / f where s is 1


def expected_outputs(parts: list[Trees]) -> np.ndarray:
    """Return the trees' mean prediction over the weight of the training rows."""
    totals = [_survey(trees).total for trees in parts]
    return np.sum(totals, axis=0) / sum(map(len, parts))


def shap_values(parts: list[Routes], n_jobs: int | None) -> np.ndarray:
    """Return the values of the trees' mean prediction, by row, column and output."""
    n_outputs = parts[0].trees.n_outputs
    shape = (*parts[0].values.shape, n_outputs)
    if sparse.issparse(parts[0].values) and math.prod(shape) > MAX_SPARSE_CELLS:
        raise ValueError(
            f"SHAP values are dense, and those of shape {shape} would number over "
            f"{MAX_SPARSE_CELLS:,}. Explain fewer rows of this sparse X at a time."
        )
    values = np.zeros(shape)
    for routes in parts:
        survey = _survey(routes.trees)
        cells = n_outputs * (survey.depths.max() + 1) * survey.n_points.max()
        size = min(_MOST_ROWS, _MOST_CELLS // cells + 1)
        blocks = spans(
            0, len(values), min(size, -(-len(values) // count_workers(n_jobs)))
        )
        add = partial(_add_block, routes, survey, values)
        list(run_in_order(add, blocks, n_jobs, compiled=True, shared=True))
    if n_outputs > 1:  # The classes' shares add up to a constant.
        values[..., 0] -= values[..., 1:].sum(axis=2)
    values /= sum(len(routes.trees) for routes in parts)
    return values


# A survey takes half as long as explaining one row.
_SURVEYS: WeakKeyDictionary[Trees, _Survey] = WeakKeyDictionary()


def _survey(trees: Trees) -> _Survey:
    if trees in _SURVEYS:
        return _SURVEYS[trees]
    depths, n_points = np.zeros((2, len(trees)), dtype=np.int64)
    covers = trees.covers if len(trees.covers) else trees.arrays.leaves["weight"]
    weights = np.zeros(len(covers))  # The kernel sums the inner nodes'.
    np.maximum(covers, 1e-100, out=weights, where=~is_split(trees.nodes), dtype=float)
    survey = _Survey(weights, depths, n_points, np.zeros(trees.n_outputs))
    path = np.empty(np.diff(trees.node_starts).max(), dtype=np.int64)
    uses = np.zeros(trees.n_columns, dtype=np.int64)
    _measure(trees.arrays, path, uses, survey)
    _SURVEYS[trees] = survey
    return survey


@cache
def _quadrature(most_points: int) -> np.ndarray:
    """Return the points on [0, 1] of each rule up to this size, and their weights.

    Those are divided by 1 - t, since (s - r) / f is (s / f - 1) / (1 - t).
    """
    rules = np.zeros((most_points + 1, 2, most_points))
    for size in range(1, most_points + 1):
        points, weights = np.polynomial.legendre.leggauss(size)
        rules[size, :, :size] = (points + 1) / 2, weights / (1 - points)
    return read_only(rules)


def _add_block(
    routes: Routes, survey: _Survey, values: np.ndarray, start: int, stop: int
) -> None:
    trees, n_rows = routes.trees, stop - start
    block = np.array(densify(routes.values[start:stop]), dtype=np.float64, order="F")
    tile = make_tile(routes._replace(values=block), 0, n_rows)
    n_depths, n_points = survey.depths.max() + 1, int(survey.n_points.max())
    scratch = _Scratch(
        path=np.zeros(n_depths, dtype=_EDGE),
        latest=np.zeros(trees.n_columns, dtype=np.int64),
        follows=_aligned(n_depths, n_rows),
        products=_aligned(n_depths, n_points, n_rows),
        sums=_aligned(n_depths, trees.n_outputs, n_points, n_rows),
        has_sums=np.zeros((n_depths, trees.n_outputs), dtype=bool),
        inverses=np.ones((n_depths, n_points)),
    )
    scratch.path["share"] = scratch.follows[0] = scratch.products[0] = 1.0
    found = _aligned(trees.n_outputs, trees.n_columns, n_rows)
    rules = _quadrature(n_points)
    # One row, as a server has, gets a kernel of its own without the loops over rows.
    rows = np.arange(n_rows, dtype=np.uint32) if n_rows > 1 else None
    n_trees = _NODES_PER_CALL * len(trees) // len(trees.nodes) + 1
    for span in spans(0, len(trees), n_trees):
        _attribute(trees.arrays, span, survey, rules, tile, rows, scratch, found)
    values[start:stop] += found.T


def _aligned(*shape: int) -> np.ndarray:
    """Return zeros that start on a cache line, so that no vector straddles two."""
    spare = np.zeros(math.prod(shape) + 8)
    return spare[-spare.ctypes.data % 64 // 8 :][: len(spare) - 8].reshape(shape)


@kernel
def _measure(
    trees: TreeArrays, path: np.ndarray, uses: np.ndarray, survey: _Survey
) -> None:
    for tree in range(len(survey.depths)):
        start, stop = trees.node_starts[tree], trees.node_starts[tree + 1]
        splits, leaves = trees.splits[start:stop], trees.leaves[start:stop]
        weights = survey.weights[start:stop]
        for at in range(len(splits) - 1, -1, -1):  # Children follow their parent.
            left = left_child(splits[at])
            if is_split(splits[at]):
                weights[at] = weights[left] + weights[left + 1]
        node: Any = 0
        depth = n_columns = most_columns = 0
        while True:
            while is_split(splits[node]):
                n_columns += uses[split_column(splits[node])] == 0
                uses[split_column(splits[node])] += 1
                path[depth], depth = node, depth + 1
                node = np.int64(left_child(splits[node]))
            survey.depths[tree] = max(survey.depths[tree], depth)
            most_columns = max(most_columns, n_columns)
            first, size = leaf_entries(leaves[node])
            first += trees.entry_starts[tree]
            for entry in range(first, first + np.int64(size)):
                value = trees.entry_values[entry] * (weights[node] / weights[0])
                survey.total[trees.entry_outputs[entry]] += value
            while depth and node != left_child(splits[path[depth - 1]]):
                node, depth = path[depth - 1], depth - 1
                uses[split_column(splits[node])] -= 1
                n_columns -= uses[split_column(splits[node])] == 0
            if depth == 0:
                break
            node += 1
        survey.n_points[tree] = max((most_columns + 1) // 2, 1)


@kernel
def _attribute(
    trees: TreeArrays,
    span: tuple[int, int],
    survey: _Survey,
    rules: np.ndarray,
    tile: Tile,
    rows: np.ndarray | None,
    scratch: _Scratch,
    found: np.ndarray,
) -> None:
    """Add a span of trees' values to `found`, but for the first of the classes."""
    path, skipped = scratch.path, np.int64(len(found) > 1)
    n_rows = 1 if rows is None else len(rows)
    for tree in range(span[0], span[1]):
        start, n_points = trees.node_starts[tree], survey.n_points[tree]
        splits, weights = trees.splits[start:], survey.weights[start:]
        if not is_split(splits[0]):
            continue
        rank_rows(trees, tree, tile, _ONE_ROW if rows is None else rows)
        rule = _Rule(rules[n_points, 0], rules[n_points, 1], n_points, n_rows)
        depth, node = 1, np.int64(left_child(splits[0]))
        while depth:
            edge, parent = path[index(depth)], index(path[index(depth - 1)].node)
            edge.node, edge.column = node, split_column(splits[parent])
            edge.is_right = node != left_child(splits[parent])
            edge.earlier = scratch.latest[edge.column]
            ratio = weights[index(node)] / weights[parent]
            edge.share = ratio * path[edge.earlier].share
            first, size = leaf_entries(trees.leaves[index(start + node)])
            first += trees.entry_starts[tree]
            inner = is_split(splits[index(node)])
            if inner or size > 1 or (size and trees.entry_outputs[first] >= skipped):
                _pass_down(splits[parent], tile, rule, ratio, index(depth), scratch)
            if inner:
                scratch.latest[edge.column] = depth
                depth, node = depth + 1, np.int64(left_child(splits[index(node)]))
                continue
            for entry in range(first, first + np.int64(size)):
                output, at = trees.entry_outputs[index(entry)], index(depth)
                if output >= skipped:
                    value, sums = trees.entry_values[index(entry)], scratch.products[at]
                    _pass_up(sums, value, index(output), rule, at, scratch, found)
            while path[index(depth)].is_right:
                depth -= 1
                at = index(depth)
                scratch.latest[path[at].column] = path[at].earlier
                for output in range(skipped, len(found)):
                    if depth and scratch.has_sums[at, index(output)]:
                        sums = scratch.sums[at, index(output)]
                        _pass_up(sums, 1.0, index(output), rule, at, scratch, found)
                    scratch.has_sums[at, index(output)] = False
            node = path[index(depth)].node + 1


@inlined
def _pass_down(
    split: np.void, tile: Tile, rule: _Rule, ratio: float, depth: int, scratch: _Scratch
) -> None:
    """Find each row's s after an edge, and multiply by the edge's change in f."""
    edge, cells = scratch.path[depth], tile.flat[column_offset(tile, split) :]
    earlier, share, is_right = edge.earlier, edge.share, edge.is_right == 1
    before, after = scratch.follows[earlier], scratch.follows[depth]
    for row in range(rule.n_rows):
        after[row] = before[row] * (goes_right(split, cells[row], True) == is_right)
    old, new = scratch.inverses[earlier], scratch.inverses[depth]
    above, here = scratch.products[depth - index(1)], scratch.products[depth]
    for point in range(rule.n_points):
        at, t = index(point), rule.points[index(point)]
        new[at], scale = 1 / (share * (1 - t) + t), t * old[at]
        for row in range(rule.n_rows):
            factor = ratio + scale * (after[row] - ratio * before[row])
            here[at, row] = above[at, row] * factor


@inlined
def _pass_up(
    sums: np.ndarray,
    value: float,
    output: int,
    rule: _Rule,
    depth: int,
    scratch: _Scratch,
    found: np.ndarray,
) -> None:
    """Credit an edge's column with `value * sums`, and add them to the parent's."""
    edge, parent = scratch.path[depth], depth - index(1)
    before, after = scratch.follows[edge.earlier], scratch.follows[depth]
    old, new = scratch.inverses[edge.earlier], scratch.inverses[depth]
    own, above = found[output, edge.column], scratch.sums[parent, output]
    is_first, scratch.has_sums[parent, output] = (
        not scratch.has_sums[parent, output],
        True,
    )
    if rule.n_rows == 1:  # The same sums, with the credit kept in a register.
        total, was, now, kept = own[0], before[0], after[0], 1.0 - is_first
        for point in range(rule.n_points):
            at, weight = index(point), rule.weights[index(point)]
            term = value * sums[at, 0]
            total += term * (weight * new[at] * now - weight * old[at] * was)
            above[at, 0] = kept * above[at, 0] + term
        own[0] = total
        return
    for point in range(rule.n_points):
        at, weight = index(point), rule.weights[index(point)]
        if_after, if_before = weight * new[at], weight * old[at]
        for row in range(rule.n_rows):
            term = value * sums[at, row]
            own[row] += term * (if_after * after[row] - if_before * before[row])
            above[at, row] = term if is_first else above[at, row] + term
