"""The scales on which a numeric target is judged, with its ties and its limits."""

from dataclasses import dataclass

import numpy as np
from scipy.special import ndtri

from .._utils.storage import require, stored

# So many rows at exactly the least or the greatest target show a limit.
_FEWEST_AT_LIMIT = 5


@stored("target scale")
@dataclass(frozen=True, eq=False)
class TargetScale:
    """A rising map that puts the distinct targets, `values`, at `scores`.

    It is linear between them and beyond them. A tied target owns the scores within its
    `radii` of its own, so the way back gives it a point mass, and stops at `limits`.
    """

    values: np.ndarray
    scores: np.ndarray
    radii: np.ndarray
    limits: np.ndarray

    def check(self) -> None:
        require(
            self.values.shape == self.scores.shape == self.radii.shape,
            "its scale is cut short",
        )

    @property
    def _slope(self) -> float:
        ends = np.diff([self.values[[0, -1]], self.scores[[0, -1]]]).ravel()
        return ends[1] / ends[0] if ends.all() else 1.0

    def to_scores(self, targets: np.ndarray) -> np.ndarray:
        beyond = targets - targets.clip(self.values[0], self.values[-1])
        return np.interp(targets, self.values, self.scores) + beyond * self._slope

    def to_targets(self, scores: np.ndarray) -> np.ndarray:
        edges = (self.scores[:, None] + self.radii[:, None] * [-1, 1]).ravel()
        beyond = scores - scores.clip(edges[0], edges[-1])
        found = np.interp(scores, edges, self.values.repeat(2)) + beyond / self._slope
        return found.clip(*self.limits)

    def steps(self, targets: np.ndarray, distances: np.ndarray) -> np.ndarray:
        """Return how far a distance leads from a target, in the flatter direction."""
        below, at, above = (self.to_scores(targets + k * distances) for k in (-1, 0, 1))
        return np.minimum(above - at, at - below)


def target_scales(y: np.ndarray) -> tuple[TargetScale, TargetScale, TargetScale]:
    """Return the target's own scale, a logarithmic one, and its normal scores."""
    values, counts = np.unique(y if len(y) else [0.0], return_counts=True)
    limits = np.array([-_limit(-values[::-1], counts[0]), _limit(values, counts[-1])])

    def tied(scores: np.ndarray) -> TargetScale:
        gaps = np.diff(scores, prepend=-np.inf, append=np.inf)
        nearest = np.nan_to_num(np.minimum(gaps[:-1], gaps[1:]), posinf=0)
        return TargetScale(values, scores, nearest * (1 - 1 / counts) / 2, limits)

    # The inverse sinh is a logarithm that takes zero and either sign.
    logs = np.arcsinh(values / np.abs(values[values != 0]).min(initial=np.inf))
    last = counts.cumsum()
    low, high = ndtri(np.array([last - counts + 1, last]) / (last[-1] + 1))
    ranks = TargetScale(values, (low + high) / 2, (high - low) / 2, limits)
    return tied(values), tied(logs), ranks


def _limit(values: np.ndarray, n_at_greatest: int) -> float:
    """Return a cap that many reach, or the 0 or 1 that signs and shares end at."""
    if n_at_greatest >= _FEWEST_AT_LIMIT:
        return values[-1]
    if values[-1] <= 0:
        return 0.0
    return 1.0 if values[0] >= 0 and values[-1] <= 1 else np.inf
