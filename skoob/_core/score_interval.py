"""A confidence interval for an out-of-bag score, from resamples of its rows."""

import warnings
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import stdtrit
from sklearn.metrics import get_scorer

from .._bags import BagPlan
from .._data import Target, TrainingSet
from .._data.target import ClassTarget
from .._data.training_set import effective_count
from .._utils.storage import require, stored
from .._utils.types import Params
from .ensemble import Ensemble
from .members import vote
from .metrics import Metric, Predictions
from .rescoring import covered_weights, make_exact_rescorer

_N_RESAMPLES = 200
# Each row helps to predict the others, so their losses are not independent. That
# multiplies a score's variance by between 1, for a model that no one row can move, and
# 2, for one that fits nothing but noise. Resampling the losses cannot see it, and
# this is equally far from both.
_DEPENDENCE = np.sqrt(2)


@stored("scored rows")
@dataclass(frozen=True, eq=False)
class ScoredRows:
    """All that an out-of-bag score was computed from, but for the outputs."""

    y: np.ndarray
    weights: np.ndarray | None
    groups: np.ndarray | None  # the plan's units
    decisions: np.ndarray | None
    cases: np.ndarray | None
    metric: Params  # its fields; a named scorer is looked up again
    member_score: float  # of one member alone
    time_facts: dict[str, str]

    @classmethod
    def of(
        cls,
        predictions: Predictions,
        ensemble: Ensemble,
        data: TrainingSet,
        metric: Metric,
        time_facts: dict[str, str],
    ) -> ScoredRows:
        y, decisions = predictions.y, predictions.decisions
        if predictions.target.classifies:
            narrow = np.min_scalar_type(predictions.target.n_outputs)
            y = y.astype(narrow)
            decisions = None if decisions is None else decisions.astype(narrow)
        fields = vars(metric) | ({"scorer": None} if metric.name else {})
        alone = _score_first_member(ensemble, data, metric)
        cases = predictions.cases if metric.ranks_rows else None
        units = ensemble.bags.units(data)
        return cls(
            y, predictions.weights, units, decisions, cases, fields, alone, time_facts
        )

    def check(self) -> None:
        columns = self.weights, self.groups, self.decisions, self.cases
        require(
            all(each is None or each.shape == self.y.shape for each in columns),
            "its scored rows differ in length",
        )

    def read_metric(self) -> Metric:
        name = self.metric["name"]
        return Metric(**self.metric | ({"scorer": get_scorer(name)} if name else {}))

    def predictions(
        self, outputs: np.ndarray, classes: np.ndarray | None, in_time: bool
    ) -> Predictions:
        """Return the rows with their `outputs`; a regression has no `classes`."""
        if classes is None:
            target = Target(self.y, np.empty(0))
            return Predictions(target, outputs[:, None], self.weights)
        target = ClassTarget(self.y.astype(np.intp), classes)
        decisions = None if self.decisions is None else self.decisions.astype(np.intp)
        return Predictions(
            target, outputs, self.weights, decisions, self.cases, in_time
        )


def _score_first_member(ensemble: Ensemble, data: TrainingSet, metric: Metric) -> float:
    bags = ensemble.bags.draw(0, 1).by_groups(data.groups)
    votes = vote(ensemble.parts[0].select(0, 1), data.table, bags)
    outputs = np.full((data.n_rows, data.n_outputs), np.nan)
    outputs[votes.rows] = votes.dense()
    with warnings.catch_warnings(action="ignore"):
        return metric.or_nan(metric.covered(ensemble.decisions.apply(outputs, data)))


def gain_from_all_members(
    score: float, member_score: float, counts: np.ndarray, n_members: int
) -> float:
    """Estimate how much better a new row fares, which hears from every member.

    A score nears its limit as one over the number of votes. With many rows and few
    members, that gap outweighs the score's standard error.
    """
    out_of_bag = np.mean(1 / counts[counts > 0]) if counts.any() else 1
    if out_of_bag == 1 or not score > member_score:
        return 0.0
    slope = (score - member_score) / (1 - out_of_bag)
    return float(slope * (out_of_bag - 1 / n_members))


def score_interval(
    metric: Metric,
    every_row: Predictions,
    plan: BagPlan,
    groups: np.ndarray | None,
    level: float,
    gain: float,
) -> tuple[float, float]:
    """Return bounds for the score that the model would get on new rows, or groups.

    `gain` is a rough figure, so it only raises the upper bound.
    """
    every_row = metric.with_ties(every_row)
    rows = np.flatnonzero(weights := covered_weights(every_row))
    predictions, weights = every_row.take(rows), weights[rows]
    units = np.unique(rows if groups is None else groups[rows], return_inverse=True)[1]
    # A resample may lack a class, and a scorer may warn of that each time.
    with warnings.catch_warnings(action="ignore"):
        score = metric.or_nan(metric.covered(every_row))
        if np.isnan(score):
            return np.nan, np.nan
        scores = np.append(_resample(metric, predictions, plan, units), score)
        worst, best = _score_range(metric, predictions, scores)
        n_units = effective_count(weights, units)
        if n_units <= 1 or len(scores) < 3:
            return worst, best
        error = scores.std() * np.sqrt(_DEPENDENCE * n_units / (n_units - 1))
        critical = stdtrit(n_units - 1, (1 + level) / 2)
        bounds = _within_range(score, critical * error, worst, best)
        if predictions.target.classifies:
            bounds += _unseen_cases(metric, predictions, units, score, level)
    low, high = float(np.nanmin(bounds)), float(np.nanmax(bounds))
    # Where the gain matters, all misses are above, and the margin is a one-sided one.
    one_sided = max(stdtrit(n_units - 1, level), 0) / critical
    high = max(high, float(score + gain + one_sided * (high - score)))
    return max(low, worst), min(high, best)


def _resample(
    metric: Metric, predictions: Predictions, plan: BagPlan, units: np.ndarray
) -> np.ndarray:
    """Return the scores of those bootstrap samples of the units that have one."""
    rescore = make_exact_rescorer(metric, predictions)
    draw = plan.resamples(units, np.ones(len(units), dtype=bool), seed=0).draw
    scores = np.array([rescore(draw(k, k + 1).counts[0]) for k in range(_N_RESAMPLES)])
    return scores[~np.isnan(scores)]


def _perfect(predictions: Predictions) -> Predictions:
    y, target = predictions.y[:, None], predictions.target
    outputs = 1.0 * (y == np.arange(target.n_outputs)) if target.classifies else y
    return replace(predictions, outputs=outputs, decisions=None)


def _score_range(
    metric: Metric, predictions: Predictions, scores: np.ndarray
) -> tuple[float, float]:
    """Return the scores of all wrong and all right answers, if those bound `scores`."""
    perfect, worst = _perfect(predictions), np.nan
    if predictions.target.classifies:
        wrong = (1 - perfect.outputs) / (predictions.target.n_outputs - 1)
        worst = metric.or_nan(replace(perfect, outputs=wrong))
    best = metric.or_nan(perfect)
    return (
        worst if worst <= scores.min() or np.isclose(worst, scores.min()) else -np.inf,
        best if best >= scores.max() or np.isclose(best, scores.max()) else np.inf,
    )


def _within_range(
    score: float, margin: float, worst: float, best: float
) -> list[float]:
    """Return `score` and its margins, taken on a scale that has no ends.

    That is the log-odds between two ends, or the logarithm of what the score lacks of
    the best. A smaller loss also has a smaller standard error, which this allows for.
    """
    steps = np.array([-margin, 0, margin])
    if not worst < score < best < np.inf:
        return list(score + steps)
    lack = best - score
    if worst == -np.inf:
        return [score, *(best - lack * np.exp(steps / lack))]
    lead = score - worst
    odds = lead / lack * np.exp(steps / lack + steps / lead)
    return [score, *(best - (best - worst) / (1 + odds))]


def _unseen_cases(
    metric: Metric,
    predictions: Predictions,
    units: np.ndarray,
    score: float,
    level: float,
) -> list[float]:
    """Return the scores if a share of a class, too small to have shown, were otherwise.

    No resample of five rows that are all right has one wrong. That share is Clopper
    and Pearson's bound for no events; it is tried on the rarest and largest class.
    """
    y, sizes = predictions.y, np.bincount(predictions.y)
    present, bounds = np.flatnonzero(sizes), []
    for label in present[np.argsort(sizes[present])[[0, -1]]]:
        own, others = np.flatnonzero(y == label), np.flatnonzero(y != label)
        share = 1 - ((1 - level) / 2) ** (1 / len(np.unique(units[own])))
        perfect = _perfect(predictions)
        changes = [(perfect, own)]
        if len(others):  # The class's rows look like those of the others.
            spread = np.linspace(0, len(others) - 1, len(own)).astype(np.intp)
            changes.append((predictions, others[spread]))
        for source, rows in changes:
            outputs, decided = (
                predictions.outputs.copy(),
                predictions.predicted().copy(),
            )
            outputs[own], decided[own] = source.outputs[rows], source.predicted()[rows]
            changed = replace(predictions, outputs=outputs, decisions=decided)
            bounds.append(score + share * (metric.or_nan(changed) - score))
    return bounds
