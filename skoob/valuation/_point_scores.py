"""How good one member's prediction for one row is, and intervals for the mean."""

import contextlib
import inspect
import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from scipy.special import ndtri

from .._core import losses
from .._core.losses import vote_loss
from .._core.spread import Moments, add_moment, add_moments
from .._data import TrainingSet
from .._engine.trees.votes import Votes
from .._utils.jit import kernel, read_only


class PointScore(NamedTuple):
    """A score's range, and the user's function or the loss that `high` is cut by."""

    low: float
    high: float
    rule: int | Callable[..., Any]


# The first of each is the default.
CLASS_SCORES = {
    "correctness": PointScore(0.0, 1.0, losses.ZERO_ONE),
    "probability": PointScore(0.0, 1.0, losses.LINEAR),
    "neg_brier_score": PointScore(-2.0, 0.0, losses.BRIER),
    "neg_log_loss": PointScore(-math.inf, 0.0, losses.LOG_LOSS),
}
NUMBER_SCORES = {
    "neg_squared_error": PointScore(-math.inf, 0.0, losses.SQUARED_ERROR),
    "neg_absolute_error": PointScore(-math.inf, 0.0, losses.ABSOLUTE_ERROR),
}


def read_point_score(choice: Any, data: TrainingSet) -> PointScore:
    """Resolve the `point_score` argument for this kind of target."""
    if callable(choice):
        _require_two_arguments(choice)
        return PointScore(-math.inf, math.inf, choice)
    named = CLASS_SCORES if data.target.classifies else NUMBER_SCORES
    if choice is None:
        return next(iter(named.values()))
    if choice not in named:
        raise ValueError(
            f"point_score={choice!r} does not apply to {data.target.task}. Use one "
            f"of {list(named)}, or a function of (y_true, y_pred)."
        )
    if choice == "neg_brier_score" and data.n_outputs == 2:
        return named[choice]._replace(low=-1.0)
    return named[choice]


def _require_two_arguments(function: Callable[..., Any]) -> None:
    try:
        with contextlib.suppress(ValueError):  # Compiled ones may have no signature.
            inspect.signature(function).bind(None, None)
    except TypeError as error:
        raise TypeError(
            "point_score must be a function of (y_true, y_pred), not a scorer or a "
            f"function of other arguments. Got {function!r}."
        ) from error


def add_scores(
    score: PointScore, votes: Votes, data: TrainingSet, moments: Moments
) -> None:
    """Add each vote's score to its row of `moments`."""
    if isinstance(score.rule, int):
        targets = read_only(np.ascontiguousarray(data.y, dtype=np.float64))
        _add_named_scores(score.rule, score.high, votes, targets, moments)
        return
    for member in np.flatnonzero(np.diff(votes.starts)).tolist():
        own = votes.select(member, member + 1)
        scores = _call(score.rule, own.dense(), own.rows, data)
        add_moments(own.rows, scores, moments)


def _call(
    function: Callable[..., Any],
    outputs: np.ndarray,
    rows: np.ndarray,
    data: TrainingSet,
) -> np.ndarray:
    if not data.target.classifies:
        outputs = outputs[:, 0]
    elif not _wants_probabilities(function):
        outputs = data.target.classes[outputs.argmax(axis=1)]
    scores = np.asarray(function(data.target.labels[rows], outputs), dtype=np.float64)
    if scores.shape != rows.shape:
        raise ValueError(
            f"point_score returned shape {scores.shape} for {len(rows)} rows. Return "
            "one number per row, as `lambda y_true, y_pred: y_true == y_pred` does, "
            "not their mean."
        )
    if not np.isfinite(scores).all():
        raise ValueError(
            "point_score returned NaN or infinity. Clip it: a single tree often "
            "gives a class the probability 0."
        )
    return scores


def _wants_probabilities(function: Callable[..., Any]) -> bool:
    try:
        second = "".join(list(inspect.signature(function).parameters)[1:2])
    except ValueError:  # Compiled functions may have no signature.
        return False
    return "prob" in second or "score" in second


@kernel
def _add_named_scores(
    kind: int, best: float, votes: Votes, targets: np.ndarray, moments: Moments
) -> None:
    for position in range(len(votes.rows)):
        row = votes.rows[position]
        score = best - vote_loss(kind, votes, position, targets[row])
        add_moment(row, score, moments)


def mean_intervals(
    means: np.ndarray,
    variances: np.ndarray,
    counts: np.ndarray,
    bounds: np.ndarray,
    level: float,
) -> tuple[np.ndarray, np.ndarray]:
    """Return normal intervals, after adding imaginary scores on each side of a mean.

    For scores of 0 and 1 this is the interval of Agresti and Coull.
    """
    z = ndtri((1 + level) / 2)
    distance = np.ptp(bounds)
    if np.isinf(distance):
        distance = _usual_spread(means, variances)
    shifts = np.clip(means + np.array([[-distance], [distance]]), *bounds) - means
    total = counts + z**2
    shift = z**2 * shifts.mean(axis=0) / total
    square = (counts * variances + z**2 * (shifts**2).mean(axis=0)) / total
    half = z * np.sqrt((square - shift**2) / total)
    low, high = np.minimum(shift - half, 0), np.maximum(shift + half, 0)
    return np.clip(means + low, *bounds), np.clip(means + high, *bounds)


def _usual_spread(means: np.ndarray, variances: np.ndarray) -> float:
    """Return how far a member's score typically is from its row's mean."""
    varied = variances > 1e-12 * means**2  # More than rounding.
    sizes = np.sqrt(variances[varied]) if varied.any() else np.abs(means)
    return float(np.median(sizes[sizes > 0])) if (sizes > 0).any() else 1.0
