"""The out-of-bag score's interval, and the report, of an ensemble or a tracker."""

from typing import Any, NamedTuple

import numpy as np
from sklearn.base import BaseEstimator

from .._core.ensemble import Ensemble
from .._core.estimator import Estimator
from .._core.metrics import Metric, Predictions
from .._core.rescoring import covered_weights
from .._core.score_interval import ScoredRows, gain_from_all_members, score_interval
from .._core.sklearn_trees import is_tree
from .._utils.arguments import LEVEL, check_argument
from ..tree._learner import count_features
from ..tree._trees import BaseTree

_MOST_CLASSES_IN_MATRIX = 30
_REFIT = (
    "this model was saved by a skoob that did not keep its labels. Refit it; with "
    "warm_start=True that fits no new members."
)


class Errors(NamedTuple):
    """The error rate with a confusion matrix, or the squared error with R²."""

    error: float
    confusion: np.ndarray | None = None
    variance_explained: float | None = None
    spread: float = np.nan  # over seeds


class SummaryMixin(Estimator):
    """Reads the attributes that `publish_pool` sets."""

    _scored_rows: ScoredRows | None

    def oob_score_interval(self, level: float = 0.95) -> tuple[float, float]:
        """Return the lower and upper bound of a confidence interval for `oob_score_`.

        It is for the score that this fitted model would get on new rows, or on new
        groups if `fit` got `groups`. Both bounds are NaN if `oob_score_` is.
        """
        self._require_fit()
        check_argument("oob_score_interval", "level", level, LEVEL)
        if not hasattr(self, "oob_score_"):
            raise ValueError("There is no out-of-bag score. Fit with oob_score=True.")
        if (rows := self._scored_rows) is None:
            raise ValueError(f"There is no interval: {_REFIT}")
        ensemble, counts = self._fitted_ensemble().judging, self.oob_counts_
        gain = gain_from_all_members(
            self.oob_score_, rows.member_score, counts, len(ensemble)
        )
        scored = rows.read_metric(), scored_predictions(self)
        return score_interval(*scored, ensemble.bags, rows.groups, float(level), gain)

    def summary(self) -> str:
        """Return a report to print: members, score with its interval, and errors."""
        self._require_fit()
        return self._summarize()

    def _fitted_ensemble(self) -> Ensemble:
        return self._ensemble

    def _summarize(self) -> str:
        return summarize(self, self, _count_errors(self), {})


def scored_predictions(model: BaseEstimator) -> Predictions:
    classes = getattr(model, "classes_", None)
    outputs = model.oob_prediction_ if classes is None else model.oob_decision_function_
    in_time = model._fitted_ensemble().judging.bags.ordered
    return model._scored_rows.predictions(outputs, classes, in_time)


def _count_errors(model: BaseEstimator) -> Errors | None:
    if model._scored_rows is None:
        return None
    every_row = scored_predictions(model)
    rows = every_row.take(np.flatnonzero(covered_weights(every_row)))
    if not len(rows.y):
        return None
    if rows.target.classifies:
        return Errors(1 - Metric("accuracy", None)(rows), confusion_matrix(rows))
    error = -Metric("neg_mean_squared_error", None)(rows)
    return Errors(error, variance_explained=Metric("r2", None)(rows))


def confusion_matrix(rows: Predictions) -> np.ndarray:
    """Return the rows' weight by true class (rows) and predicted class (columns)."""
    n_classes = rows.target.n_outputs
    cells = rows.y * n_classes + rows.predicted()
    return np.bincount(cells, rows.weights, n_classes**2).reshape(n_classes, n_classes)


def summarize(
    model: BaseEstimator,
    inner: BaseEstimator,
    errors: Errors | None,
    scores: dict[str, float],
) -> str:
    """Describe `model`, whose members are `inner`'s. The first score is its own."""
    ensemble = model._fitted_ensemble()
    stopped = " (stopped early)" if getattr(model, "stopped_early_", False) else ""
    facts = {
        "Ensemble": type(inner).__name__,
        "Task": "classification" if hasattr(model, "classes_") else "regression",
        "Members": f"{len(ensemble)}{stopped}",
        "Features per split": _features_per_split(ensemble),
    }
    if not hasattr(model, "oob_score_"):
        return _list_facts(facts | {"OOB score": "none, since oob_score=False"})
    counts = model.oob_counts_
    facts["Rows covered"] = f"{np.count_nonzero(counts):,} of {len(counts):,}"
    facts |= getattr(inner, "_facts", dict)()
    facts |= _describe_scores(model, scores)
    if errors is None:
        return _list_facts(facts)
    has_spread = not np.isnan(errors.spread)
    if errors.confusion is None:
        facts["OOB mean squared error"] = f"{errors.error:.6g}"
        facts["Spread over seeds"] = has_spread and f"{errors.spread:.2g}"
        facts["Variance explained"] = f"{errors.variance_explained:.2%}"
        return _list_facts(facts)
    facts["OOB error"] = f"{errors.error:.2%}"
    facts["Spread over seeds"] = has_spread and f"{100 * errors.spread:.2f} points"
    table = _tabulate_classes(model.classes_, errors.confusion)
    return f"{_list_facts(facts)}\n\n{table}"


def _describe_scores(model: BaseEstimator, scores: dict[str, float]) -> dict[str, str]:
    rows, interval = model._scored_rows, f"unknown: {_REFIT}"
    if rows is not None:
        interval = "{:.4g} to {:.4g}".format(*model.oob_score_interval())
    scores = scores or {rows and rows.metric["name"]: model.oob_score_}
    first, *others = (
        ("OOB score" + (f" ({name})" if name else ""), f"{score:.4g}")
        for name, score in scores.items()
    )
    time_facts = rows.time_facts.items() if rows else ()
    return dict([first, ("  95% interval", interval), *time_facts, *others])


def _features_per_split(ensemble: Ensemble) -> int | None:
    member = ensemble.parts[0].select(0, 1).estimators(None)[0]
    if isinstance(member, BaseTree) or is_tree(member):
        return count_features(member.max_features, member.n_features_in_)
    return None


def _list_facts(facts: dict[str, Any]) -> str:
    width = max(map(len, facts)) + 2
    return "\n".join(
        f"{name + ':':<{width}}{fact}" for name, fact in facts.items() if fact
    )


def _tabulate_classes(classes: np.ndarray, confusion: np.ndarray) -> str:
    names = [str(label) for label in classes]
    title, columns = "Errors by class:", [["", *names]]
    if len(names) <= _MOST_CLASSES_IN_MATRIX:
        title = "Confusion matrix (rows are true classes):"
        for name, counts in zip(names, confusion.T, strict=True):
            columns.append([name, *map(str, np.round(counts, 1))])
    totals = confusion.sum(axis=1)
    errors = (totals - confusion.diagonal()) / np.where(totals > 0, totals, np.nan)
    columns.append(["error", *(f"{error:.4f}" for error in errors)])
    aligned = [
        [cell.rjust(max(map(len, cells))) for cell in cells] for cells in columns
    ]
    return "\n".join([title, *map("  ".join, zip(*aligned, strict=True))])
