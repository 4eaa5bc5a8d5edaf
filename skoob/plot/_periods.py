"""The score of forecasts, period by period."""

import warnings
from typing import Self

import numpy as np
from sklearn.base import BaseEstimator

from .._bags import InTime
from .._core.rescoring import covered_weights
from .._utils.types import Axes
from ..ensemble._summary import SummaryMixin, scored_predictions
from ._axes import axes_or_new


class PeriodScoreDisplay:
    """The out-of-bag score in each period, for a model that was fitted with `time`.

    Parameters
    ----------
    starts : ndarray of shape (n_periods,)
        Each period's first time.
    scores : ndarray of shape (n_periods,)
        Its score, or NaN if its rows leave that undefined.
    overall : float
        The score over all periods.
    score_name : str, default="score"
        The metric's name.

    Attributes
    ----------
    line_
        The scores.
    ax_, figure_
        Where it drew.

    Examples
    --------
    >>> import numpy as np
    >>> from skoob import ForestRegressor, PeriodScoreDisplay
    >>> X = np.column_stack([np.arange(640), np.arange(640) % 7])
    >>> model = ForestRegressor(time=0, random_state=0).fit(X, X[:, 1] + X[:, 0] / 99)
    >>> PeriodScoreDisplay.from_estimator(model).starts[:3].tolist()
    [560.0, 570.0, 580.0]
    """

    def __init__(
        self,
        starts: np.ndarray,
        scores: np.ndarray,
        overall: float,
        score_name: str = "score",
    ) -> None:
        self.starts, self.scores = starts, scores
        self.overall, self.score_name = overall, score_name

    @classmethod
    def from_estimator(
        cls, estimator: BaseEstimator, *, ax: Axes | None = None
    ) -> Self:
        """Draw a fitted ensemble or :class:`OOBTrackingForest`."""
        plan = None
        if isinstance(estimator, SummaryMixin):
            estimator._require_fit()
            plan = estimator._fitted_ensemble().judging.bags
        if not (isinstance(plan, InTime) and estimator._scored_rows):
            raise ValueError(
                "Scores by period need one of skoob's ensembles, or a tracker, that "
                "was fitted with time and oob_score=True."
            )
        metric = estimator._scored_rows.read_metric()
        rows = metric.with_ties(scored_predictions(estimator))
        periods, counted = estimator._scored_rows.groups, covered_weights(rows) > 0
        parts = [
            np.flatnonzero(counted & (periods == period))
            for period in np.unique(periods[counted])
        ]
        with warnings.catch_warnings(action="ignore"):  # A period may lack a class.
            scores = np.array([metric.or_nan(rows.take(part)) for part in parts])
        starts = np.array([plan.times[part].min() for part in parts])
        shown = plan.column.as_values(starts), scores, estimator.oob_score_
        return cls(*shown, metric.name or "score").plot(ax)

    def plot(self, ax: Axes | None = None) -> Self:
        """Draw on `ax`, or in a new figure."""
        self.ax_ = ax = axes_or_new(ax)
        self.figure_ = ax.figure
        (self.line_,) = ax.plot(self.starts, self.scores, "o-", label="each period")
        ax.axhline(self.overall, color="0.4", ls="--", lw=1, label="all periods")
        ax.set_xlabel("Start of the period")
        ax.set_ylabel(f"Out-of-bag {self.score_name}", parse_math=False)
        ax.tick_params(axis="x", labelrotation=30)
        ax.legend(frameon=False)
        return self
