"""A small forest with large leaves, for what an ensemble's own votes do not tell."""

from typing import Any

import numpy as np
from scipy import sparse

from .._bags.plan import plan_resampling
from .._core.ensemble import Ensemble
from .._core.members import as_array
from .._core.pool import Pool
from .._data import Table, TrainingSet
from .._utils.parallel import Progress
from ..tree._learner import make_tree_learner

# Small bags are quick, and leave a training row most of the trees, so that its result
# is about as steady as a new row's.
_N_TREES, _BAG_SHARE = 100, 0.3
# Smaller leaves could read a row's own target from its out-of-bag mean, where many rows
# share all their columns.
LEAF_ROWS = 10


def has_columns(ensemble: Ensemble, table: Table) -> bool:
    """Only trees are known to read a table of numbers; a sparse one may be too wide."""
    return ensemble.parts[0].compiled and not sparse.issparse(table.raw)


def read_columns(ensemble: Ensemble, table: Table) -> np.ndarray:
    """Return the numbers that an ensemble of trees reads."""
    if ensemble.schema:
        return table.values
    columns = as_array(table.raw).astype(np.float32, copy=False)
    return columns.toarray() if sparse.issparse(columns) else columns


def fit_small_forest(
    tree: Any, data: TrainingSet, seed: int, n_jobs: int | None
) -> tuple[Ensemble, np.ndarray]:
    """Return the forest, and its out-of-bag outputs."""
    stratify = "auto" if data.target.classifies else False
    bags = plan_resampling(data, seed, True, _BAG_SHARE, stratify)
    learner, pool = make_tree_learner(tree, data, n_jobs), Pool.empty(data)
    forest = Ensemble([], bags, data.table.schema).with_new_members(
        _N_TREES, learner, data, pool, n_jobs, Progress(0, "", 0)
    )
    return forest, pool.means()


def ask_small_forest(forest: Ensemble, X: np.ndarray, n_jobs: int | None) -> np.ndarray:
    return forest.mean_outputs(Table(X, forest.schema), n_jobs)
