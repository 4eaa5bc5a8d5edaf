"""From members' mean votes to probabilities and classes, learnt out of bag."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from numbers import Real
from typing import Any

import numpy as np
from scipy.optimize import isotonic_regression
from scipy.special import expit, logit

from .._bags import CrossFitted, Folds, cross_fit
from .._data import TrainingSet
from .._utils.storage import stored
from .._utils.types import Label, Numbers
from .costs import COST_TYPES, read_costs
from .metrics import Metric, Predictions
from .scoring import make_metric, positive_class

_MOST_CUTS = 50
# A sigmoid's slope before any row is seen. Its gamma prior keeps the slope positive,
# so that a few unlucky rows cannot flatten the ranking or turn it round.
_USUAL_SLOPE = 2.0
# A sigmoid is fitted to the mean vote in each of this many steps.
_STEPS = 4096


@stored("decision")
@dataclass(frozen=True, eq=False)
class Decision:
    """A calibration curve per class (one for two classes), and how to pick a class.

    A sigmoid curve is its slope and intercept; an isotonic one is two rows of knots.
    `cut` is the least probability at which class `positive` is predicted, or with
    `by_votes` the least vote. A sigmoid reads the log-odds of the votes for and against
    a class, with `smoothing` added to each, since votes of 0 and 1 are common.
    """

    curves: list[np.ndarray]
    cut: float | None = None
    by_votes: bool = False
    positive: int = 1
    smoothing: float = 0.0

    def probabilities(self, votes: np.ndarray) -> np.ndarray:
        if not self.curves:
            return votes
        if len(self.curves) == 1:
            second = self._apply(self.curves[0], votes[:, 1])
            return np.column_stack([1 - second, second])
        shares = np.column_stack(
            list(map(self._apply, self.curves, votes.T, strict=True))
        )
        shares += 1e-12 * votes  # Decides if every curve gives 0.
        return shares / shares.sum(axis=1, keepdims=True)

    def _apply(self, curve: np.ndarray, shares: np.ndarray) -> np.ndarray:
        if curve.ndim == 1:
            return expit(curve[0] * _log_odds(shares, self.smoothing) + curve[1])
        return np.interp(shares, *curve)

    def decide(self, votes: np.ndarray) -> np.ndarray:
        """Return each row's class, by position."""
        shares = votes if self.by_votes else self.probabilities(votes)
        if self.cut is None:
            return shares.argmax(axis=1)
        return _apply_cut(self.cut, shares[:, self.positive], self.positive)

    def threshold(self) -> float:
        """Return the positive class's probability at which the decision turns."""
        cut = 0.5 if self.cut is None else self.cut
        if not self.by_votes:
            return cut
        votes = np.where(np.arange(2) == self.positive, cut, 1 - cut)
        return float(self.probabilities(votes[None])[0, self.positive])

    @property
    def picks_largest(self) -> bool:
        """Whether it takes the largest vote or probability, with no cut or costs."""
        return self.cut is None


@stored("decision by costs")
@dataclass(frozen=True, eq=False, kw_only=True)
class CostDecision(Decision):
    """Picks the least expected cost. Two classes need only a `Decision` with a cut."""

    costs: np.ndarray  # by true and predicted class

    def decide(self, votes: np.ndarray) -> np.ndarray:
        return (self.probabilities(votes) @ self.costs).argmin(axis=1)

    @property
    def picks_largest(self) -> bool:
        return False


@stored("fold decisions")
@dataclass(frozen=True, eq=False)
class FoldDecisions(CrossFitted[Decision]):
    """The decision for new rows, and for each training row one that may judge it."""

    in_time: bool = False

    @property
    def follows_votes(self) -> bool:
        """Whether the class with the most votes is always the one predicted."""
        final = self.final
        return final.picks_largest and (final.by_votes or not final.curves)

    def apply(self, votes: np.ndarray, data: TrainingSet) -> Predictions:
        """Return the training rows' predictions, given their out-of-bag mean votes."""
        outputs, final = votes, self.final
        if final.curves:
            outputs = self._each_fold("probabilities", votes)
        is_largest = final.picks_largest and not (final.by_votes and final.curves)
        decided = None if is_largest else self.decide(votes)
        cases = data.cases if data.target.classifies else None
        return Predictions(
            data.target, outputs, data.weights, decided, cases, self.in_time
        )

    def decide(self, votes: np.ndarray) -> np.ndarray:
        if self.follows_votes:
            return self.final.decide(votes)
        return self._each_fold("decide", votes)

    def _each_fold(self, method: str, votes: np.ndarray) -> np.ndarray:
        if self.folds is None:
            return getattr(self.final, method)(votes)
        return self.out_of_fold(
            lambda decision, rows: getattr(decision, method)(votes.take(rows, axis=0))
        )


BY_VOTES = FoldDecisions(Decision([]), [], None)


@dataclass(frozen=True)
class DecisionLearner:
    """The `calibration` and `threshold` arguments; a scorer has become a `Metric`.

    With `class_shares`, curves give those shares, even if the rows that they are learnt
    from hold too few of a class, or none. `even_vote` is for members that do not weigh
    two classes the same: from those shares, it gives about what the second class gets
    where nothing speaks for either.
    """

    calibration: str | None
    threshold: Any
    positive: int
    class_shares: np.ndarray | None = None
    even_vote: Callable[[np.ndarray], float] | None = None
    smoothing: float = 0.0

    @classmethod
    def read(
        cls,
        calibration: str | None,
        threshold: Any,
        pos_label: Label,
        data: TrainingSet,
    ) -> DecisionLearner:
        positive = positive_class(data, pos_label) or 0
        if isinstance(threshold, COST_TYPES):
            if calibration is None:
                raise ValueError(
                    "Costs as threshold need true probabilities. Set "
                    "calibration='sigmoid', or give threshold a scorer of the costs."
                )
            costs = read_costs(threshold, data.target)
            if data.n_outputs == 2:  # The probability at which both cost the same.
                cut = costs[1 - positive, positive] / costs.sum()
                return cls(calibration, float(cut), positive)
            return cls(calibration, costs, positive)
        if threshold is None or threshold == "balanced":
            return cls(calibration, threshold, positive)
        if data.n_outputs > 2:
            raise ValueError(
                f"threshold={threshold!r} is a cut between two classes, but y has "
                f"{data.n_outputs}. Use None, 'balanced' or costs."
            )
        if not isinstance(threshold, Real):
            threshold = make_metric(threshold, data, pos_label)
        return cls(calibration, threshold, positive)

    @property
    def needs_labels(self) -> bool:
        learns_cut = isinstance(self.threshold, Metric) or self._learns_balance
        return self.calibration is not None or learns_cut

    @property
    def _learns_balance(self) -> bool:
        return self.even_vote is not None and isinstance(self.threshold, str)

    def learn(self, votes: Predictions, rows: np.ndarray | None = None) -> Decision:
        """Learn from these `rows` of the votes, or from all."""
        own = votes if rows is None else votes.take(rows)
        decision = Decision(
            self._fit_curves(own), positive=self.positive, smoothing=self.smoothing
        )
        threshold = self.threshold
        if isinstance(threshold, str):
            cut = self._balanced_cut(own, decision) if self._learns_balance else None
            return replace(decision, by_votes=True, cut=cut)
        if isinstance(threshold, np.ndarray):
            return CostDecision(**vars(decision), costs=threshold)
        if isinstance(threshold, Metric):
            shares = decision.probabilities(own.outputs)[:, self.positive]
            score = partial(self._score, own, votes, rows)
            threshold = _best_cut(shares, own, score, self.positive)
        return replace(decision, cut=None if threshold is None else float(threshold))

    def _balanced_cut(self, votes: Predictions, decision: Decision) -> float:
        """Return the vote at which a class is as probable as it is common."""
        assert self.class_shares is not None
        curves = decision.curves
        if self.calibration != "sigmoid":
            curves = replace(self, calibration="sigmoid")._fit_curves(votes)
        slope, shift = curves[0]
        smoothed = expit((_finite_logit(self.class_shares[1]) - shift) / slope)
        # A unanimous vote is never overruled.
        cut = smoothed + self.smoothing * (2 * smoothed - 1)
        cut = np.clip(cut, 1e-9, 1 - 1e-9)
        return float(cut if self.positive else 1 - cut)

    def _fit_curves(self, votes: Predictions) -> list[np.ndarray]:
        if self.calibration is None:
            return []
        sigmoid = partial(_fit_sigmoid, smoothing=self.smoothing)
        fit_curve: Any = sigmoid if self.calibration == "sigmoid" else _fit_isotonic
        y, n_classes = votes.y, votes.outputs.shape[1]
        weights = np.ones(len(y)) if votes.weights is None else votes.weights
        totals = np.bincount(y, weights, n_classes)
        if self.class_shares is not None:
            wanted = self.class_shares * totals.sum()
            weights = weights * (wanted / np.where(totals > 0, totals, 1))[y]
        return [
            fit_curve(votes.outputs[:, label], y == label, weights)
            if self.class_shares is None or 0 < totals[label] < totals.sum()
            else self._usual_curve(label, self.class_shares)
            for label in ([1] if n_classes == 2 else range(n_classes))
        ]

    def _usual_curve(self, label: int, class_shares: np.ndarray) -> np.ndarray:
        """Return the sigmoid at which an undecided vote gives the class its share."""
        even = self.even_vote(class_shares) if self.even_vote else 1 / len(class_shares)
        odds = _log_odds(even, self.smoothing)
        shift = _finite_logit(class_shares[label]) - _USUAL_SLOPE * odds
        return np.array([_USUAL_SLOPE, shift])

    def _score(
        self,
        own: Predictions,
        every_row: Predictions,
        rows: np.ndarray | None,
        decisions: np.ndarray,
    ) -> float:
        """Score decisions for `own`, which is those `rows` of `every_row`."""
        metric, y, weights = self.threshold, own.y, own.weights
        if metric.name is not None:  # It takes weights, so four rows can stand for all.
            weights = np.bincount(2 * y + decisions, weights, minlength=4).astype(float)
            y, decisions = np.divmod(np.arange(4), 2)
        elif rows is not None and not metric.rehearsed:
            # The user's function may hold an amount for each row of the table. So it
            # gets them all, with the others as true negatives, which no cut changes.
            both = np.full((2, len(every_row.y)), 1 - self.positive)
            both[:, rows] = y, decisions
            (y, decisions), weights = both, every_row.weights
        certain = np.eye(2)[decisions]
        return metric(Predictions(replace(own.target, y=y), certain, weights))

    def cross_fit(self, votes: Predictions, folds: Folds) -> FoldDecisions:
        """Learn from the rows that have votes, for each fold and for new rows."""
        weights = np.ones(len(votes.y)) if votes.weights is None else votes.weights
        is_judged = (weights > 0) & ~np.isnan(votes.outputs[:, 0])

        def learn(allowed: np.ndarray) -> Decision:
            # Without its own fold, a class's share would be low just where it occurs.
            known = weights * allowed if folds.ordered else weights
            totals, recent = (
                np.bincount(votes.y, each, votes.outputs.shape[1])
                for each in (known, known * is_judged)
            )
            totals = recent if folds.ordered and recent.all() else totals
            totals += not totals.any()
            learner = replace(self, class_shares=totals / totals.sum())
            return learner.learn(votes, np.flatnonzero(allowed & is_judged))

        return FoldDecisions(**vars(cross_fit(learn, folds)))


def _finite_logit(share: float) -> float:
    return float(logit(np.clip(share, 1e-12, 1 - 1e-12)))


def _log_odds(shares: Numbers, smoothing: float) -> np.ndarray:
    return np.log((shares + smoothing) / (1 - shares + smoothing))


def half_a_vote(counts: np.ndarray) -> float:
    """Return Jeffreys' smoothing for a share among so many out-of-bag votes."""
    return 0.5 / max(float(counts.mean()), 1)


def _fit_isotonic(
    shares: np.ndarray, is_positive: np.ndarray, weights: np.ndarray
) -> np.ndarray:
    distinct, position = np.unique(shares, return_inverse=True)
    positive = np.bincount(position, weights * is_positive)
    total = np.bincount(position, weights)
    fit = isotonic_regression(positive / total, weights=total)
    knots = np.union1d(fit.blocks[:-1], fit.blocks[1:] - 1)
    return np.array([distinct[knots], fit.x[knots].clip(0, 1)])


def _fit_sigmoid(
    shares: np.ndarray, is_positive: np.ndarray, weights: np.ndarray, smoothing: float
) -> np.ndarray:
    """Fit a rising logistic curve to Platt's softened targets, by Newton's method."""
    steps = (shares * _STEPS).astype(np.intp)
    sums = [
        np.bincount(steps, w)
        for w in (weights, weights * is_positive, weights * shares)
    ]
    total, positive, summed = np.array(sums)[:, sums[0] > 0]
    n_positive, n_negative = positive.sum(), total.sum() - positive.sum()
    high, low = (n_positive + 1) / (n_positive + 2), 1 / (n_negative + 2)
    hits = positive * high + (total - positive) * low
    design = np.column_stack(
        [_log_odds(summed / total, smoothing), np.ones(len(total))]
    )

    def loss(curve: np.ndarray) -> float:
        if curve[0] <= 0:
            return np.inf
        odds, prior = design @ curve, curve[0] / _USUAL_SLOPE - np.log(curve[0])
        return total @ np.logaddexp(0, odds) - hits @ odds + prior

    curve = np.array([1.0, np.log((n_positive + 1) / (n_negative + 1))])
    for _ in range(100):
        fitted = expit(design @ curve)
        gradient = design.T @ (total * fitted - hits)
        gradient[0] += 1 / _USUAL_SLOPE - 1 / curve[0]
        hessian = design.T * (total * fitted * (1 - fitted)) @ design
        hessian += np.diag([1 / curve[0] ** 2, 1e-12])
        step, before = np.linalg.solve(hessian, gradient), loss(curve)
        while loss(curve - step) > before:
            step /= 2
        curve -= step
        if np.abs(step).max() < 1e-6:
            break
    return curve


def _apply_cut(cut: float, shares: np.ndarray, positive: int) -> np.ndarray:
    return np.where(shares >= cut, positive, 1 - positive)


def _best_cut(
    shares: np.ndarray,
    votes: Predictions,
    score: Callable[[np.ndarray], float],
    positive: int,
) -> float:
    """Return the cut that scores best; of several, the middle one."""
    distinct, position = np.unique(shares, return_inverse=True)
    cuts = np.concatenate(
        [[0], (distinct[:-1] + distinct[1:]) / 2, [np.nextafter(1, 2)]]
    )
    # A best cut lies just below a positive row, or above every row.
    tried = np.unique(position[votes.y == positive])
    if len(tried) > _MOST_CUTS:
        tried = tried[np.linspace(0, len(tried) - 1, _MOST_CUTS).round().astype(int)]
    tried = np.append(tried, len(distinct))
    scores = np.array([score(_apply_cut(c, shares, positive)) for c in cuts[tried]])
    best = tried[~(scores < np.nanmax(scores, initial=-np.inf))]
    return float(cuts[best[(len(best) - 1) // 2]])
