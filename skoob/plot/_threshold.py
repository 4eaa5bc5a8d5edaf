"""Precision, recall and cost against the threshold, from out-of-bag probabilities."""

from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.metrics import precision_recall_curve, roc_curve

from .._core.costs import COST_TYPES, read_costs
from .._data import read_training_set
from .._utils.types import Axes, ColumnLike, Costs, Label, Params
from ..under_bagging._classifier import UnderBaggingClassifier
from ._axes import axes_or_new, literal

_LEAST_CUT_ON_A_LINEAR_AXIS = 0.2


class ThresholdDisplay:
    """Precision, recall and cost at each threshold, with the chosen one marked.

    Make one with :meth:`from_estimator`.

    Parameters
    ----------
    thresholds, precision, recall, cost : ndarray of shape (n_thresholds,)
        The figures if the positive class is predicted from each probability on. The
        cost is the mean per row.
    chosen : float
        The threshold to mark.
    pos_label : label
        The positive class.

    Attributes
    ----------
    lines_
        The artists for precision, recall, cost and the chosen threshold.
    ax_, cost_ax_, figure_
        Where they are; the cost has an axis of its own, on the right.

    Examples
    --------
    >>> from sklearn.datasets import make_classification
    >>> from skoob import ThresholdDisplay, UnderBaggingClassifier
    >>> X, y = make_classification(1000, weights=[0.9], random_state=0)
    >>> model = UnderBaggingClassifier(threshold={1: 19}, random_state=0).fit(X, y)
    >>> ThresholdDisplay.from_estimator(model, y).chosen
    0.05
    """

    def __init__(
        self,
        *,
        thresholds: np.ndarray,
        precision: np.ndarray,
        recall: np.ndarray,
        cost: np.ndarray,
        chosen: float,
        pos_label: Label,
    ) -> None:
        self.thresholds, self.precision, self.recall = thresholds, precision, recall
        self.cost, self.chosen, self.pos_label = cost, chosen, pos_label

    @classmethod
    def from_estimator(
        cls,
        estimator: BaseEstimator,
        y: ColumnLike,
        *,
        sample_weight: ColumnLike | None = None,
        costs: Costs | None = None,
        ax: Axes | None = None,
        **line_options: Any,
    ) -> Self:
        """Draw a fitted `UnderBaggingClassifier`, given the `y` that it was fitted on.

        `costs` are as for its `threshold`. None takes its own, if it has any. If not,
        a false alarm costs 1, and a miss as much as the chosen threshold implies.
        """
        if not isinstance(estimator, UnderBaggingClassifier):
            raise TypeError(
                f"{type(estimator).__name__} has no threshold. Pass a fitted "
                "UnderBaggingClassifier."
            )
        estimator._require_fit()
        counts, chosen = estimator.oob_counts_, estimator.threshold_
        data = read_training_set(counts[:, None], y, sample_weight, None, classify=True)
        labels = data.target.classes.tolist()
        if chosen is None or labels != estimator.classes_.tolist():
            raise ValueError(
                "This needs a model of two classes, and the y that it was fitted on. "
                f"It has {estimator.classes_.tolist()}, and y has {labels}."
            )
        positive, judged = labels.index(estimator.pos_label_), counts > 0
        weights = data.row_weights * judged
        totals = np.bincount(data.y, weights) / (weights.sum() or 1)
        if not totals.all():
            raise ValueError(
                "A class has no out-of-bag votes to draw. Fit with more members, or "
                "with minority_fraction below 1."
            )
        if costs is None and isinstance(estimator.threshold, COST_TYPES):
            costs = estimator.threshold
        elif costs is None:
            costs = {estimator.pos_label_: 1 / np.clip(chosen, 1e-9, 1) - 1}
        mistakes = read_costs(costs, data.target).sum(axis=1) * totals

        rows = np.flatnonzero(weights)
        curve = (
            data.y[rows] == positive,
            estimator.oob_decision_function_[rows, positive],
        )
        precision, recall, thresholds = precision_recall_curve(
            *curve, sample_weight=weights[rows]
        )
        alarms = roc_curve(*curve, sample_weight=weights[rows], drop_intermediate=False)
        precision, recall, alarm_rate = precision[:-1], recall[:-1], alarms[0][:0:-1]
        return cls(
            thresholds=thresholds,
            precision=precision,
            recall=recall,
            cost=mistakes[positive] * (1 - recall)
            + mistakes[1 - positive] * alarm_rate,
            chosen=chosen,
            pos_label=estimator.pos_label_,
        ).plot(ax, **line_options)

    def plot(self, ax: Axes | None = None, **line_options: Any) -> Self:
        """Draw the curves on `ax`, or in a new figure; the options go to matplotlib."""
        ax = self.ax_ = axes_or_new(ax)
        self.figure_, self.cost_ax_, self.lines_ = ax.figure, ax.twinx(), []
        for name, axes, color, dashes in [
            ("precision", ax, "C0", "solid"),
            ("recall", ax, "C1", "dashed"),
            ("cost", self.cost_ax_, "C2", "dashdot"),
        ]:
            style: Params = {"color": color, "ls": dashes, "drawstyle": "steps-pre"}
            (line,) = axes.plot(self.thresholds, getattr(self, name), **style)
            line.set(**{"label": name, **line_options})
            self.lines_.append(line)
        label = f"chosen: {self.chosen:.3g}"
        self.lines_.append(ax.axvline(self.chosen, color="0.3", ls=":", label=label))
        if 0 < self.chosen < _LEAST_CUT_ON_A_LINEAR_AXIS:
            ax.set(xscale="log", xlim=(self.chosen / 100, 1.1))
        ax.set(
            xlabel=literal(f"Threshold on the probability of {self.pos_label}"),
            ylabel="Out-of-bag precision and recall",
            ylim=(0, 1.02),
        )
        # Flagging every row may cost so much that the dip would not show.
        at_chosen = np.interp(self.chosen, self.thresholds, self.cost)
        top = min(self.cost.max(), 2 * max(self.cost[-1], at_chosen))
        self.cost_ax_.set(ylabel="Mean cost per row", ylim=(0, 1.05 * top or None))
        above: Params = {"loc": "lower center", "bbox_to_anchor": (0.5, 1)}
        ax.legend(handles=self.lines_, ncols=2, frameon=False, **above)
        return self
