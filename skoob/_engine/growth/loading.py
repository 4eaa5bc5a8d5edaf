"""Readies a tree's bag for growing: its rows, their weights and their levels' ranks."""

import numpy as np

from ..._utils.jit import index, inlined
from ..._utils.random import draw_below
from ..columns.levels import Bag, rank_column
from .weighing import row_weight, weigh_rows
from .workspace import Limits, Problem, Scratch


@inlined
def load_bag(
    problem: Problem,
    limits: Limits,
    scratch: Scratch,
    progress: np.record,
    ranks: np.ndarray,
) -> tuple[int, float]:
    """List, weigh and code a tree's rows. Return their number and their weight."""
    counts = problem.counts[progress.tree]
    n_rows = 0
    for row in range(len(counts)):
        scratch.rows[index(n_rows)] = row
        n_rows += counts[row] > 0
    rows = scratch.rows[:n_rows]
    weight = weigh_rows(problem, limits, scratch, rows, counts, progress)
    if len(problem.levels.codes):
        _rank_levels(problem, scratch, rows, progress.tree, ranks)
    return n_rows, weight


@inlined
def _rank_levels(
    problem: Problem, scratch: Scratch, rows: np.ndarray, tree: int, ranks: np.ndarray
) -> None:
    """Fill the tree's `level_ranks`, and code its rows by them."""
    own, state = scratch.levels, problem.states[tree:]
    bag = Bag(problem.counts[tree], own.targets, own.weights)
    _centre_targets(problem, scratch, rows, state, bag)
    for slot in range(len(own.ranked)):
        rank_column(problem.levels, slot, bag, rows, state, own, ranks[tree])


@inlined
def _centre_targets(
    problem: Problem, scratch: Scratch, rows: np.ndarray, state: np.ndarray, bag: Bag
) -> None:
    """Fill `bag`. Classes get random numbers, so trees see levels from all sides."""
    for label in range(problem.n_outputs):
        scratch.class_floats[label] = draw_below(state, 2**31)
    total = target_sum = 0.0
    for position in range(len(rows)):
        row = rows[position]
        if len(problem.targets):
            target = problem.targets[row]
        else:
            target = scratch.class_floats[index(problem.labels[row])]
        weight = float(row_weight(scratch, row))
        bag.targets[row], bag.weights[row] = target, weight
        total, target_sum = total + weight, target_sum + weight * target
    mean, scale = target_sum / total, len(rows) / total
    for position in range(len(rows)):
        bag.targets[rows[position]] -= mean
        bag.weights[rows[position]] *= scale
