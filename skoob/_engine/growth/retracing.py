"""Finds the leaves that a bag's rows were grown into.

Those are not always the leaves that predict them: in a column of many levels, a coding
row was split by a rank of its own (see `levels`). The tree's seed gives it again.
"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from ..._data import TrainingSet
from ..._utils.jit import kernel
from ..routes.routing import route_each
from ..routes.tiles import Routes
from ..trees.nodes import Trees
from ..trees.votes import Votes, list_rows
from .loading import load_bag
from .workspace import PROGRESS, Limits, Problem, Scratch, new_scratch


def retrace_bags(
    data: TrainingSet, problem: Problem, limits: Limits, trees: Trees
) -> Iterator[Votes]:
    """Yield each tree's leaves for its bag's rows, given what it was grown from."""
    scratch = new_scratch(data, data.n_rows, problem.levels)
    progress, ranks = np.zeros(1, PROGRESS), np.empty_like(trees.level_ranks)
    values, no_columns = np.array(data.table.values, order="F"), np.arange(0)
    by_rank = replace(trees, level_columns=no_columns, level_counts=no_columns)
    for tree in range(len(trees)):
        progress["tree"] = tree
        _load_bag(problem, limits, scratch, progress, ranks)
        values.T[trees.level_columns] = scratch.levels.ranked
        routes = Routes(by_rank.select(tree, tree + 1), values, data.table.has_missing)
        if not np.array_equal(ranks[tree], trees.level_ranks[tree]):
            # A tree saved in format 1 ranks levels otherwise, with no coding rows.
            routes = routes._replace(
                trees=trees.select(tree, tree + 1), values=data.table.values
            )
        yield route_each(routes, *list_rows(problem.counts[tree : tree + 1] > 0))


@kernel
def _load_bag(
    problem: Problem,
    limits: Limits,
    scratch: Scratch,
    progresses: np.ndarray,
    ranks: np.ndarray,
) -> None:
    load_bag(problem, limits, scratch, progresses[0], ranks)
