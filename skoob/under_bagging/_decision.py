"""From members' mean votes to probabilities and classes, learnt out of bag."""

from dataclasses import dataclass, replace
from numbers import Real
from typing import Any

import numpy as np
from scipy.optimize import isotonic_regression
from scipy.special import expit

from .._data import TrainingSet
from .._metrics import Metric, Predictions, make_metric
from .._storage import stored

_MOST_CUTS = 50
# Votes of 0 and 1 are common; this keeps their log-odds finite.
_SMOOTHING = 0.1


@stored("decision")
@dataclass(frozen=True, eq=False)
class Decision:
    """A calibration curve per class (one for two classes), and how to pick a class.

    A sigmoid curve is its slope and intercept; an isotonic one is two rows of knots.
    """

    curves: list[np.ndarray]
    cut: float | None = None
    by_votes: bool = False

    def probabilities(self, votes: np.ndarray) -> np.ndarray:
        if not self.curves:
            return votes
        if len(self.curves) == 1:
            positive = _apply_curve(self.curves[0], votes[:, 1])
            return np.column_stack([1 - positive, positive])
        shares = np.column_stack(list(map(_apply_curve, self.curves, votes.T)))
        shares += 1e-12 * votes  # Decides if every curve gives 0.
        return shares / shares.sum(axis=1, keepdims=True)

    def decide(self, votes: np.ndarray) -> np.ndarray:
        """Return each row's class, by position."""
        shares = votes if self.by_votes else self.probabilities(votes)
        if self.cut is None:
            return shares.argmax(axis=1)
        return (shares[:, 1] >= self.cut).astype(np.intp)

    def threshold(self) -> float:
        """Return the second class's probability at which the decision turns."""
        if self.by_votes:
            return float(self.probabilities(np.full((1, 2), 0.5))[0, 1])
        return 0.5 if self.cut is None else self.cut


@dataclass(frozen=True)
class DecisionLearner:
    """The `calibration` and `threshold` arguments; a scorer has become a `Metric`."""

    calibration: str | None
    threshold: Any

    @classmethod
    def read(
        cls, calibration: Any, threshold: Any, data: TrainingSet
    ) -> "DecisionLearner":
        if threshold is None or threshold == "balanced":
            return cls(calibration, threshold)
        if data.n_outputs > 2:
            raise ValueError(
                f"threshold={threshold!r} is a cut between two classes, but y has "
                f"{data.n_outputs}. Use None or 'balanced'."
            )
        is_number = isinstance(threshold, Real)
        return cls(
            calibration, threshold if is_number else make_metric(threshold, data)
        )

    @property
    def needs_labels(self) -> bool:
        return self.calibration is not None or isinstance(self.threshold, Metric)

    def learn(self, votes: Predictions) -> Decision:
        curves = []
        if self.calibration is not None:
            fit_curve = _fit_sigmoid if self.calibration == "sigmoid" else _fit_isotonic
            n_classes = votes.outputs.shape[1]
            for label in [1] if n_classes == 2 else range(n_classes):
                is_label = votes.y == label
                curves.append(
                    fit_curve(*_tally(votes.outputs[:, label], is_label, votes))
                )
        decision = Decision(curves, by_votes=self.threshold == "balanced")
        if isinstance(self.threshold, Metric):
            shares = decision.probabilities(votes.outputs)[:, 1]
            return replace(decision, cut=_best_cut(shares, votes, self.threshold))
        if isinstance(self.threshold, Real):
            return replace(decision, cut=float(self.threshold))
        return decision

    def cross_fit(
        self, votes: Predictions, folds: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return probabilities and decisions, each fold's learnt from the others."""
        probabilities = np.empty_like(votes.outputs)
        decisions = np.empty(len(folds), dtype=np.intp)
        for fold in np.unique(folds):
            own = folds == fold
            decision = self.learn(votes.take(np.flatnonzero(~own)))
            probabilities[own] = decision.probabilities(votes.outputs[own])
            decisions[own] = decision.decide(votes.outputs[own])
        return probabilities, decisions


def _tally(
    shares: np.ndarray, is_positive: np.ndarray, votes: Predictions
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the distinct shares, with the positive and the total weight at each."""
    weights = np.ones(len(shares)) if votes.weights is None else votes.weights
    distinct, position = np.unique(shares, return_inverse=True)
    return (
        distinct,
        np.bincount(position, weights * is_positive),
        np.bincount(position, weights),
    )


def _log_odds(shares: np.ndarray) -> np.ndarray:
    return np.log((shares + _SMOOTHING) / (1 - shares + _SMOOTHING))


def _apply_curve(curve: np.ndarray, shares: np.ndarray) -> np.ndarray:
    if curve.ndim == 1:
        return expit(curve[0] * _log_odds(shares) + curve[1])
    return np.interp(shares, *curve)


def _fit_isotonic(
    shares: np.ndarray, positive: np.ndarray, total: np.ndarray
) -> np.ndarray:
    fit = isotonic_regression(positive / total, weights=total)
    knots = np.union1d(fit.blocks[:-1], fit.blocks[1:] - 1)
    return np.array([shares[knots], fit.x[knots].clip(0, 1)])


def _fit_sigmoid(
    shares: np.ndarray, positive: np.ndarray, total: np.ndarray
) -> np.ndarray:
    """Fit a logistic curve by Newton's method, with Platt's softened targets."""
    n_positive, n_negative = positive.sum(), total.sum() - positive.sum()
    high, low = (n_positive + 1) / (n_positive + 2), 1 / (n_negative + 2)
    hits = positive * high + (total - positive) * low
    design = np.column_stack([_log_odds(shares), np.ones(len(shares))])

    def loss(curve: np.ndarray) -> float:
        odds = design @ curve
        return float(total @ np.logaddexp(0, odds) - hits @ odds)

    curve = np.array([0.0, np.log((n_positive + 1) / (n_negative + 1))])
    for _ in range(100):
        fitted = expit(design @ curve)
        curvature = (design.T * (total * fitted * (1 - fitted))) @ design
        step = np.linalg.lstsq(
            curvature, design.T @ (hits - total * fitted), rcond=None
        )[0]
        current = loss(curve)
        while loss(curve + step) > current and np.abs(step).max() > 1e-9:
            step /= 2
        curve = curve + step
        if np.abs(step).max() <= 1e-7:
            break
    return curve


def _best_cut(shares: np.ndarray, votes: Predictions, metric: Metric) -> float:
    """Return the cut that scores best; of several, the middle one."""
    distinct, positive, _ = _tally(shares, votes.y == 1, votes)
    cuts = np.concatenate(
        [[0], (distinct[:-1] + distinct[1:]) / 2, [np.nextafter(1, 2)]]
    )
    # A best cut lies just below a positive row, or above every row.
    tried = np.flatnonzero(positive)
    if len(tried) > _MOST_CUTS:
        tried = tried[np.linspace(0, len(tried) - 1, _MOST_CUTS).round().astype(int)]
    tried = np.append(tried, len(distinct))
    scores = np.array(
        [metric(_cut_at(cut, shares, votes, metric)) for cut in cuts[tried]]
    )
    best = tried[~(scores < np.nanmax(scores, initial=-np.inf))]
    return float(cuts[best[(len(best) - 1) // 2]])


def _cut_at(
    cut: float, shares: np.ndarray, votes: Predictions, metric: Metric
) -> Predictions:
    """Return the decisions at one cut, as probabilities of 0 and 1."""
    y, decisions, weights = votes.y, (shares >= cut).astype(np.intp), votes.weights
    if metric.name is not None:  # It takes weights, so four rows can stand for all.
        weights = np.bincount(2 * y + decisions, weights, minlength=4).astype(float)
        y, decisions = np.divmod(np.arange(4), 2)
    return Predictions(y, np.eye(2)[decisions], votes.classes, weights)
