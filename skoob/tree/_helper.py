"""A second, small forest, which learns what an ensemble's own votes do not tell."""

import numpy as np
from scipy import sparse

from .._bags import BagPlan
from .._core.ensemble import Ensemble
from .._core.members import as_array
from .._core.pool import Pool
from .._data import Table, Target, TrainingSet
from .._utils.parallel import Progress
from ._learner import make_tree_learner
from ._trees import BaseTree


def fit_helper_forest(
    tree: BaseTree,
    X: np.ndarray,
    target: Target,
    weights: np.ndarray | None,
    data: TrainingSet,
    plan: BagPlan,
    *,
    seed: int,
    n_jobs: int | None,
    n_trees: int = 100,
    share: float = 0.3,
) -> tuple[Ensemble, np.ndarray]:
    """Grow trees on other columns of the rows of `data`; also return their votes.

    `plan` keeps each row from the rows that may not inform it. Small bags are quick,
    and leave a row most of the trees, so its vote is about as steady as a new row's.
    """
    table = Table(X)
    table.derive("cases", lambda: None)  # Copies are those of the user's table.
    rows = TrainingSet(table, target, weights, data.groups)
    learner, pool = make_tree_learner(tree, rows, n_jobs), Pool.empty(rows)
    forest = Ensemble([], plan.for_helper(rows, seed, share), table.schema)
    silent = Progress(0, "", 0)
    forest = forest.with_new_members(n_trees, learner, rows, pool, n_jobs, silent)
    return forest, pool.means()


def ask_helper_forest(
    forest: Ensemble, X: np.ndarray, n_jobs: int | None
) -> np.ndarray:
    return forest.mean_outputs(Table(X, forest.schema), n_jobs)


def has_columns(ensemble: Ensemble, table: Table) -> bool:
    """Only trees are known to read a table of numbers; a sparse one may be too wide."""
    return ensemble.parts[0].compiled and not sparse.issparse(table.raw)


def read_columns(ensemble: Ensemble, table: Table) -> np.ndarray:
    """Return the numbers that an ensemble of trees reads."""
    if ensemble.schema:
        return table.values
    columns = as_array(table.raw).astype(np.float32, copy=False)
    return columns if isinstance(columns, np.ndarray) else columns.toarray()
