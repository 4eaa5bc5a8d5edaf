"""How large an error to expect of each row: two guesses, learnt out of bag.

One follows the members' disagreement. The other corrects it by a small forest, which
learns from the out-of-bag errors where the disagreement over- or understates them.
"""

from dataclasses import dataclass, replace

import numpy as np

from .._core.ensemble import Ensemble
from .._core.spread import Moments
from .._data import Table, Target, TrainingSet
from .._utils.storage import stored
from ..tree._helper import (
    ask_helper_forest,
    fit_helper_forest,
    has_columns,
    read_columns,
)
from ..tree._trees import TreeRegressor
from ._scores import LEAF_ROWS


@stored("conformal scales")
@dataclass(frozen=True, eq=False)
class Scales:
    """The first guess is `deviation + floor`; `forest` gives it a factor."""

    floor: float
    forest: Ensemble | None
    reads_means: bool
    reads_columns: bool

    def features(
        self, ensemble: Ensemble, table: Table, moments: Moments
    ) -> np.ndarray:
        means = [np.nan_to_num(moments.means())] * self.reads_means
        columns = [read_columns(ensemble, table)] if self.reads_columns else []
        return np.column_stack([*means, moments.deviations(), *columns])

    def guesses(
        self, ensemble: Ensemble, table: Table, moments: Moments, n_jobs: int | None
    ) -> np.ndarray:
        """Return both guesses for new rows."""
        first = moments.deviations() + self.floor
        if self.forest is None:
            return np.array([first, first])
        features = self.features(ensemble, table, moments)
        factors = ask_helper_forest(self.forest, features, n_jobs)
        return np.array([first, first * factors[:, 0]])


def learn_scales(
    ensemble: Ensemble,
    data: TrainingSet,
    moments: Moments,
    weights: np.ndarray,
    seed: int,
    n_jobs: int | None,
) -> tuple[Scales, np.ndarray]:
    """Return the scales, and both guesses for the training rows, out of bag."""
    errors, deviations = np.abs(data.y - moments.means()), moments.deviations()
    # Members that agree can all be wrong, so the mean deviation is added.
    floor = float(weights @ deviations / (weights.sum() or 1)) or 1.0
    first = deviations + floor
    if ensemble.bags.ordered or not weights.any():  # No earlier errors to learn from.
        return Scales(floor, None, False, False), np.array([first, first])
    reads_columns = has_columns(ensemble, data.table)
    # Among rows that share their columns, an out-of-bag mean gives its target away.
    scales = Scales(floor, None, not reads_columns, reads_columns)
    X = scales.features(ensemble, data.table, moments)
    ratios = Target(np.where(weights > 0, errors / first, 0), np.empty(0))
    tree = TreeRegressor(min_samples_leaf=LEAF_ROWS, max_features=None)
    forest, factors = fit_helper_forest(
        tree, X, ratios, weights, data, ensemble.bags, seed=seed, n_jobs=n_jobs
    )
    scales = replace(scales, forest=forest)
    return scales, np.array([first, first * np.nan_to_num(factors[:, 0], nan=1)])
