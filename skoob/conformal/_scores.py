"""The out-of-bag scores that a new row's is ranked among, and the levels they allow."""

import warnings
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from .._data import TrainingSet
from .._data.training_set import effective_count
from .._utils.arguments import LEVEL, check_argument
from .._utils.storage import require, stored

N_FOLDS = 10
# In a helper forest, smaller leaves could read a row's own target from its out-of-bag
# mean, where many rows share all their columns.
LEAF_ROWS = 10
_ROUNDING = 1e-12  # 19 rows are just enough for 90%, though 1 - 0.9 is below 0.1.


@stored("conformal scores")
@dataclass(frozen=True, eq=False)
class Scores:
    """Sorted scores, each at the middle of its share of the weight.

    The counts are effective ones. A unit is a group, or without groups a row.
    """

    values: np.ndarray
    positions: np.ndarray
    n_rows: float
    n_units: float

    @classmethod
    def of(cls, values: np.ndarray, weights: np.ndarray, groups: Any) -> Self:
        """Sort the scores of the rows whose weight is not zero."""
        rows = np.flatnonzero(weights)
        rows = rows[np.argsort(values[rows])]
        shares = weights[rows] / weights.sum()
        counts = effective_count(weights, None), effective_count(weights, groups)
        return cls(values[rows], shares.cumsum() - shares / 2, *counts)

    def check(self) -> None:
        require(self.values.shape == self.positions.shape, "its scores are cut short")

    def quantiles(self, probabilities: np.ndarray) -> np.ndarray:
        """Return what a new unit's score falls below with these probabilities.

        It is one more unit among these, so the kth of n rows stands at k / (n + 1).
        Beyond the first and the last, nothing is known, and the result is infinite.
        """
        unbounded = np.where(probabilities < 0.5, -np.inf, np.inf)
        if not self.n_units:
            return unbounded
        offsets = (probabilities - 0.5) * (1 + 1 / self.n_units)
        known = np.abs(offsets) <= 0.5 - 0.5 / self.n_rows + _ROUNDING
        found = np.interp(0.5 + offsets, self.positions, self.values)
        return np.where(known, found, unbounded)

    def mirrored(self) -> Scores:
        """Give each score both signs, with half of its weight."""
        values = np.append(-self.values[::-1], self.values)
        positions = np.append(1 - self.positions[::-1], 1 + self.positions) / 2
        return Scores(values, positions, 2 * self.n_rows, self.n_units)

    def lower_bound(self, level: float) -> float:
        """Return what a new unit's score reaches with this probability."""
        if level * (self.n_units + 1) > self.n_units + _ROUNDING:
            return -np.inf
        return float(min(self.quantiles(np.array(1 - level)), self.values[-1]))


def judged_weights(counts: np.ndarray, data: TrainingSet) -> np.ndarray:
    """Return the rows' weights, with 0 for a row that was never out of bag."""
    return data.row_weights * (counts > 0)


def read_level(model: Any, confidence_level: float | None) -> float:
    model._require_fit()
    level = model.confidence_level if confidence_level is None else confidence_level
    check_argument(type(model).__name__, "confidence_level", level, LEVEL)
    return float(level)


def warn_of_too_few(outcome: str, scores: Scores, whose: str = "") -> None:
    unit = "rows" if scores.n_units == scores.n_rows else "groups"
    warnings.warn(
        f"{outcome}: {scores.n_units:.3g} out-of-bag {unit}{whose} are too few for "
        f"this level (uneven weights or sizes count as fewer). Fit on more {unit}, or "
        "ask for a less extreme level.",
        stacklevel=4,
    )
