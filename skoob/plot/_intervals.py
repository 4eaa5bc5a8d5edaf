"""Prediction intervals against the truth, and their coverage at each level."""

from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator

from .._data import read_training_set
from .._utils.arguments import NONE, check_argument, one_of
from .._utils.types import Axes, ColumnLike, Panels, TableLike
from ..conformal._intervals import interval_ends
from ..conformal._regressor import OOBConformalRegressor
from ..conformal._scores import read_level
from ._axes import axes_or_new

_LEVELS = (0.5, 0.6, 0.7, 0.8, 0.9, 0.95)
_MOST_ROWS_DRAWN = 300


class IntervalDisplay:
    """Each row's interval with its true target, and how often intervals hold it.

    Parameters
    ----------
    y, predictions : ndarray of shape (n_samples,)
        The true and the predicted targets. Rows without a prediction are left out.
    intervals : dict of ndarray of shape (n_samples, 2)
        The rows' bounds, by confidence level.
    confidence_level : float
        The level whose intervals are drawn.
    sample_weight : ndarray of shape (n_samples,) or None, default=None
        The rows' weights in the coverage.

    Attributes
    ----------
    lines_
        The coverage of all rows, and of the lowest and highest quarter of predictions.
    ax_, figure_
        Where it drew: one set of axes, or two.

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> from skoob import IntervalDisplay, OOBConformalRegressor
    >>> model = OOBConformalRegressor(n_estimators=100, random_state=0)
    >>> model = model.fit(*load_diabetes(return_X_y=True))
    >>> len(IntervalDisplay.from_estimator(model).ax_)
    2
    """

    def __init__(
        self,
        y: np.ndarray,
        predictions: np.ndarray,
        intervals: dict[float, np.ndarray],
        confidence_level: float,
        sample_weight: np.ndarray | None = None,
    ) -> None:
        self.y, self.predictions, self.intervals = y, predictions, intervals
        self.confidence_level, self.sample_weight = confidence_level, sample_weight

    @classmethod
    def from_estimator(
        cls,
        estimator: BaseEstimator,
        X: TableLike | None = None,
        y: ColumnLike | None = None,
        *,
        confidence_level: float | None = None,
        ax: Panels | None = None,
        kind: str | None = None,
    ) -> Self:
        """Draw a fitted :class:`OOBConformalRegressor` out of bag, or on new rows."""
        if not isinstance(estimator, OOBConformalRegressor):
            raise TypeError(
                f"estimator is a {type(estimator).__name__}. Pass a fitted "
                "OOBConformalRegressor."
            )
        level = read_level(estimator, confidence_level)
        if (X is None) != (y is None):
            raise ValueError("Pass both X and y, or neither for the training rows.")
        levels = sorted({*_LEVELS, level})
        ends = np.concatenate([interval_ends(each) for each in levels])
        if X is None:
            rows = estimator._rows
            y, predictions, weights = rows.y, rows.means, rows.weights
            bounds = rows.out_of_fold(ends)
            weights = weights * ~np.isnan(bounds).any(axis=1)
        else:
            y, weights = read_training_set(X, y, None, None, classify=False).y, None
            predictions = estimator.predict(X)
            bounds = estimator.predict_quantiles(X, ends)
        intervals = dict(zip(levels, np.hsplit(bounds, len(levels)), strict=True))
        return cls(y, predictions, intervals, level, weights).plot(ax, kind=kind)

    def plot(self, ax: Panels | None = None, *, kind: str | None = None) -> Self:
        """Draw on `ax`, or in a new figure.

        Parameters
        ----------
        ax : axes, a pair of them, or None, default=None
            One set of axes takes the intervals, unless `kind` says otherwise.
        kind : {"intervals", "coverage"} or None, default=None
            None draws both side by side.
        """
        check_argument("plot", "kind", kind, NONE, one_of("intervals", "coverage"))
        weights = np.ones(len(self.y))
        if self.sample_weight is not None:
            weights = np.asarray(self.sample_weight)
        rows = np.flatnonzero(~np.isnan(self.predictions) & (weights > 0))
        if not len(rows):
            raise ValueError("No row has a prediction to draw. Use more members.")
        rows = rows[np.argsort(self.predictions[rows], kind="stable")]
        pair = {"ncols": 2, "figsize": (9, 3.6), "width_ratios": (3, 2)}
        self.ax_ = axes_or_new(ax, **({} if kind else pair))
        axes, self.lines_ = np.ravel(self.ax_), []
        self.figure_ = axes[0].figure
        if kind != "coverage":
            self._draw_intervals(axes[0], rows)
        if kind == "coverage" or (kind is None and len(axes) > 1):
            self.lines_ = self._draw_coverage(axes[-1], rows, weights)
        return self

    def _holds(self, level: float) -> np.ndarray:
        low, high = self.intervals[level].T
        return (low <= self.y) & (self.y <= high)

    def _draw_intervals(self, ax: Axes, ranked: np.ndarray) -> None:
        step, level = -(-len(ranked) // _MOST_ROWS_DRAWN), self.confidence_level
        rows, ranks = ranked[::step], np.arange(1, len(ranked) + 1, step)
        y, held = self.y[rows], self._holds(level)[rows]
        # An infinite bound is drawn at the end of the targets.
        low, high = np.nan_to_num(
            self.intervals[level][rows], neginf=y.min(), posinf=y.max()
        ).T
        label = f"{100 * level:g}% interval"
        ax.vlines(ranks, low, high, color="C0", alpha=0.35, lw=1, label=label)
        ax.plot(ranks, self.predictions[rows], color="C0", label="prediction")
        ax.plot(ranks[held], y[held], ".", color="0.25", ms=3, label="truth, inside")
        ax.plot(ranks[~held], y[~held], "x", color="C3", ms=4, label="truth, outside")
        thinned = f" (one in {step})" if step > 1 else ""
        ax.set(xlabel=f"Rows by prediction{thinned}", ylabel="Target")
        ax.legend()

    def _draw_coverage(
        self, ax: Axes, ranked: np.ndarray, weights: np.ndarray
    ) -> list[Any]:
        levels, quarter = sorted(self.intervals), -(-len(ranked) // 4)
        held, percent = (
            np.array([self._holds(p) for p in levels]),
            100 * np.array(levels),
        )
        parts = {
            "all": (ranked, "o-"),
            "lowest quarter": (ranked[:quarter], "v--"),
            "highest quarter": (ranked[-quarter:], "^--"),
        }
        ax.plot(percent, percent, color="0.7", lw=1)
        lines = []
        for label, (rows, style) in parts.items():
            shares = np.average(held[:, rows], axis=1, weights=weights[rows])
            lines += ax.plot(percent, 100 * shares, style, ms=4, label=label)
        ax.set(xlabel="Confidence level (%)", ylabel="Targets inside (%)")
        ax.legend(title="Predictions", loc="upper left")
        return lines
