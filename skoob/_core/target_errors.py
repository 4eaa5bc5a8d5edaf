"""Tells a numeric target's ordinary errors from wrong targets, on a scale that suits.

An ordinary error follows Student's t, in units of the spread of the row's votes. A
wrong target follows a Cauchy distribution over all targets, whatever the row. The share
of wrong ones and the size of an error are fitted by expectation-maximisation.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import betaln, expit

from .target_scale import TargetScale

_DEGREES_OF_FREEDOM = 2, 4
# Each such share of the other rows that has the same target halves the suspicion.
_COMMON_SHARE = 0.02
# How much further from the median wrong targets lie than right ones do.
_WRONG_BREADTH = 3
_N_STEPS = 15


class ScaledVotes(NamedTuple):
    """The mean and the standard deviation of each row's votes, on a scale."""

    scale: TargetScale
    means: np.ndarray
    deviations: np.ndarray


class TargetErrors(NamedTuple):
    """Each row's error, in ordinary ones, and the chance that its target is wrong."""

    log_likelihood: float
    votes: ScaledVotes
    sizes: np.ndarray
    wrong: np.ndarray


def fit_target_errors(
    candidates: Sequence[ScaledVotes], y: np.ndarray, weights: np.ndarray
) -> TargetErrors:
    """Fit on the scale that makes `y` likeliest. The positive `weights` average 1."""
    known = np.sort(y[weights > 0])
    n_same = known.searchsorted(y, "right") - known.searchsorted(y) - (weights > 0)
    rarity = 0.5 ** (n_same / len(known) / _COMMON_SHARE)
    # Common values, such as a claim's zero, say nothing of how large the others err.
    fits = (
        _fit(votes, y, weights * rarity, df)
        for votes in candidates
        for df in _DEGREES_OF_FREEDOM
    )
    best = max(fits, key=lambda fit: fit.log_likelihood)
    return best._replace(wrong=best.wrong * rarity)


def _fit(
    votes: ScaledVotes, y: np.ndarray, weights: np.ndarray, df: int
) -> TargetErrors:
    scale = votes.scale
    scores = scale.to_scores(y)
    errors, offsets = (x - _median(x, weights) for x in (scores - votes.means, scores))
    if not (weights @ np.abs(offsets) and len(scale.values) > 1):
        return TargetErrors(0.0, votes, np.abs(errors), np.zeros(len(y)))
    # Members that agree can all be wrong, and rounding is no error.
    rounding = 1e-9 * np.average(np.abs(offsets), weights=weights)
    spreads = votes.deviations + _median(votes.deviations, weights)
    spreads, radii = spreads + rounding, np.interp(y, scale.values, scale.radii)
    ratios, right = errors / spreads, weights
    unit, rate = np.average(np.abs(ratios), weights=weights), 0.01
    for _ in range(_N_STEPS):
        widths = np.hypot(unit * spreads, radii) + rounding
        breadth = _WRONG_BREADTH * np.average(np.abs(offsets), weights=right) + rounding
        as_right = np.log1p(-rate) + _log_student(errors, widths, df)
        as_wrong = np.log(rate) + _log_student(offsets, breadth, 1)
        # Votes that scatter more than all targets do are no evidence against one.
        scatter = np.maximum(np.log(_WRONG_BREADTH * widths / breadth), 0)
        wrong = expit(as_wrong - as_right - scatter)
        rate = (weights @ wrong + 0.5) / (weights.sum() + 1)
        right = weights * (1 - wrong)
        squares = (df + 1) * ratios**2 / (df + (ratios / (unit or 1)) ** 2)
        unit = np.sqrt(np.average(squares, weights=right))
    slopes = np.gradient(scale.scores) / np.gradient(scale.values)
    stretch = np.log(np.interp(y, scale.values, slopes) + np.finfo(float).tiny)
    # A heavier tail is preferred to wrong targets that explain little more.
    likelihood = weights @ (np.logaddexp(as_right, as_wrong) + stretch - wrong)
    return TargetErrors(likelihood, votes, np.abs(errors) / widths, wrong)


def _median(values: np.ndarray, weights: np.ndarray) -> float:
    return np.quantile(values, 0.5, weights=weights, method="inverted_cdf")


def _log_student(x: np.ndarray, width: np.ndarray | float, df: int) -> np.ndarray:
    tail = (df + 1) / 2 * np.log1p((x / width) ** 2 / df)
    return -tail - np.log(width * df**0.5) - betaln(0.5, df / 2)
