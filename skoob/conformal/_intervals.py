"""From a row's prediction and scale to quantiles of its target."""

from dataclasses import dataclass
from functools import cache

import numpy as np

from .._bags import Folds, cross_fit
from .._core.target_scale import TargetScale, target_scales
from .._utils.storage import require, stored
from ._scores import Scores

# The shares of the second guess that are tried. All keep some of the first, which is
# never zero.
_SHARES = (0.0, 0.25, 0.5, 0.75, 0.95)
# The median and the ends of the 80, 90 and 95% intervals choose for any level alike.
_JUDGED_AT = np.array([0.025, 0.05, 0.1, 0.5, 0.9, 0.95, 0.975])
# More rows would only make the choice slower.
_ROWS_THAT_CHOOSE = 2000


def interval_ends(level: float) -> np.ndarray:
    return np.array([(1 - level) / 2, (1 + level) / 2])


@stored("conformal quantiles")
@dataclass(frozen=True, eq=False)
class Quantiles:
    """`scores` are signed errors on `scale`, over each row's spread.

    That is `floor` and what a `mix` of the row's two guesses comes to on the scale.
    """

    scale: TargetScale
    mix: np.ndarray
    floor: float
    scores: Scores

    def predict(
        self,
        means: np.ndarray,
        guesses: np.ndarray,
        probabilities: np.ndarray,
        finite: bool = False,
    ) -> np.ndarray:
        """Return a column for each probability; if `finite`, none beyond the scores."""
        steps, known = self.scores.quantiles(probabilities), self.scores.values
        if finite:
            steps = steps.clip(known.min(initial=0), known.max(initial=0))
        spreads = self.scale.steps(means, self.mix @ guesses) + self.floor
        shifts = np.outer(np.where(np.isinf(steps), 0, steps), spreads)
        found = self.scale.to_targets(self.scale.to_scores(means) + shifts).T
        return np.where(np.isinf(steps), steps, found)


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
        """Return the quantiles on the scale, and of the mix, with the least loss."""
        rows = np.flatnonzero(self.weights * allowed)
        rows = rows[np.argsort(self.means[rows])]  # Interpolation is then quicker.
        y = self.y[rows]
        if self.groups is not None:  # A target that one group repeats is no tie.
            y = np.unique(y + 1j * self.groups[rows]).real
        scales = target_scales(y)
        few = rows[:: len(rows) // _ROWS_THAT_CHOOSE + 1]
        ratios = np.abs(self.y - self.means)[rows] / self.guesses[0, rows]
        unit = np.average(ratios, weights=self.weights[rows]) if ratios.any() else 1

        @cache
        def loss(scale: int, share: float) -> float:
            return self._loss(calibrate(scale, share, few), few)

        def calibrate(scale: int, share: float, rows: np.ndarray) -> Quantiles:
            mix = np.array([(1 - share) * unit, share])
            return self._calibrate(scales[scale], mix, rows, with_floor=scale > 0)

        share = min(_SHARES, key=lambda share: loss(0, share))
        scale = min(range(len(scales)), key=lambda scale: loss(scale, share))
        return calibrate(scale, share, rows)

    def _calibrate(
        self, scale: TargetScale, mix: np.ndarray, rows: np.ndarray, with_floor: bool
    ) -> Quantiles:
        means, weights = self.means[rows], self.weights[rows]
        steps = scale.steps(means, mix @ self.guesses[:, rows])
        # A curved scale may be all but flat where a row's prediction lies.
        floor = float(weights @ steps / (weights.sum() or 1)) * with_floor
        errors = scale.to_scores(self.y[rows]) - scale.to_scores(means)
        ratios = errors / np.maximum(steps + floor, np.spacing(np.abs(errors)))
        groups = None if self.groups is None else self.groups[rows]
        if not self.folds.ordered:
            return Quantiles(scale, mix, floor, Scores.of(ratios, weights, groups))
        # A drift may turn, so only the size of a forecast's error is kept.
        sizes = Scores.of(np.abs(ratios), weights, groups)
        return Quantiles(scale, mix, floor, sizes.mirrored())

    def _loss(self, quantiles: Quantiles, rows: np.ndarray) -> float:
        """Return the pinball loss, to which an interval's score is in proportion."""
        found = quantiles.predict(self.means[rows], self.guesses[:, rows], _JUDGED_AT)
        misses = np.where(np.isinf(found), 0, self.y[rows, None] - found)
        return float(
            (self.weights[rows] @ (misses * (_JUDGED_AT - (misses < 0)))).sum()
        )

    def out_of_fold(self, probabilities: np.ndarray) -> np.ndarray:
        """Return each row's quantiles, learnt from the rows that may inform it."""
        found = cross_fit(self.learn, self.folds).out_of_fold(
            lambda model, rows: model.predict(
                self.means[rows], self.guesses[:, rows], probabilities
            )
        )
        too_early = np.isinf(found) & self.folds.ordered
        return np.where(np.isnan(self.means)[:, None] | too_early, np.nan, found)
