"""From a row's prediction and scale to quantiles of its target."""

from dataclasses import dataclass

import numpy as np

from .._bags import Folds, cross_fit
from .._utils.storage import require, stored
from ._scores import Scores

# The shares of the second guess of a scale that are tried. All keep some of the first,
# which is never zero.
_SHARES = (0.0, 0.25, 0.5, 0.75)
# They are judged at the ends of the 80, 90 and 95% intervals, so for any level alike.
_TAILS = np.array([0.025, 0.05, 0.1, 0.9, 0.95, 0.975])
# So many rows, or groups, at exactly the least or the greatest target show a limit.
_FEWEST_AT_LIMIT = 5


def _blend(guesses: np.ndarray, share: float) -> np.ndarray:
    return (1 - share) * guesses[0] + share * guesses[1]


def interval_ends(level: float) -> np.ndarray:
    return np.array([(1 - level) / 2, (1 + level) / 2])


@stored("conformal quantiles")
@dataclass(frozen=True, eq=False)
class Quantiles:
    """`scores` are signed errors over a blend of scales, `share` of it the second."""

    share: float
    scores: Scores
    least: float
    greatest: float

    def predict(
        self, means: np.ndarray, guesses: np.ndarray, probabilities: np.ndarray
    ) -> np.ndarray:
        steps, means = self.scores.quantiles(probabilities), means[:, None]
        found = means + _blend(guesses, self.share)[:, None] * steps
        limits = np.minimum(self.least, means), np.maximum(self.greatest, means)
        return np.where(np.isinf(steps), steps, found.clip(*limits))


@stored("conformal rows")
@dataclass(frozen=True, eq=False)
class JudgedRows:
    """The training rows, with their out-of-bag means (or NaN) and scales."""

    y: np.ndarray
    means: np.ndarray
    guesses: np.ndarray
    weights: np.ndarray
    groups: np.ndarray | None
    folds: Folds

    def check(self) -> None:
        columns = self.means, *self.guesses, self.weights, self.folds.of_row
        require(
            all(each.shape == self.y.shape for each in columns),
            "its rows differ in length",
        )

    def learn(self, allowed: np.ndarray) -> Quantiles:
        """Return the quantiles of the blend with the best interval score."""
        rows = np.flatnonzero(self.weights * allowed)
        y, weights, guesses = self.y[rows], self.weights[rows], self.guesses[:, rows]
        groups = None if self.groups is None else self.groups[rows]
        errors, tried = y - self.means[rows], []
        for share in _SHARES:
            scales = _blend(guesses, share)
            scores = Scores.of(errors / scales, weights, groups)
            steps = scores.quantiles(_TAILS)
            # An interval's score is in proportion to the pinball losses of its ends.
            loss = 0.0
            for tail, step in zip(_TAILS, steps, strict=True):
                if np.isfinite(step):
                    misses = errors - step * scales
                    loss += weights @ np.maximum(tail * misses, (tail - 1) * misses)
            tried.append((loss, share, scores))
        units = rows if groups is None else groups
        return Quantiles(*min(tried)[1:], -_limit(-y, units), _limit(y, units))

    def out_of_fold(self, probabilities: np.ndarray) -> np.ndarray:
        """Return each row's quantiles, learnt from the rows that may inform it."""
        found = cross_fit(self.learn, self.folds).out_of_fold(
            lambda model, rows: model.predict(
                self.means[rows], self.guesses[:, rows], probabilities
            )
        )
        return np.where(np.isnan(self.means)[:, None], np.nan, found)


def _limit(y: np.ndarray, units: np.ndarray) -> float:
    """Return the greatest target if it is a cap that many reach, or else infinity."""
    greatest = float(y.max(initial=-np.inf))
    is_cap = len(np.unique(units[y == greatest])) >= _FEWEST_AT_LIMIT
    return greatest if is_cap else np.inf
