"""Data values as a picture: by rank with intervals, and as a histogram by class."""

from typing import Any, Self

import numpy as np

from .._arguments import NONE, check_argument, one_of
from .._storage import public
from ..valuation._scorer import DataOOBScorer
from ._axes import axes_or_new, literal

_MOST_POINTS = 400
_MOST_CLASSES_NAMED = 8
_N_BINS = 25


@public
class DataValueDisplay:
    """Data values by rank with their intervals, and a histogram for each class.

    Make one with :meth:`from_estimator`. Rows whose value is NaN are left out.

    Parameters
    ----------
    values : ndarray of shape (n_samples,)
        Each row's value.
    interval : pair of ndarrays of shape (n_samples,), default=None
        The lower and upper ends of their intervals.
    labels : ndarray of shape (n_samples,), default=None
        Each row's class; None for regression.

    Attributes
    ----------
    line_, band_, histograms_
        The artists; None, or an empty list, for what was not drawn.
    ax_, figure_
        Where they are. `ax_` is a pair of axes if both pictures were drawn.

    Examples
    --------
    >>> from sklearn.datasets import load_wine
    >>> from skoob import DataOOBScorer, DataValueDisplay
    >>> scorer = DataOOBScorer(random_state=0).fit(*load_wine(return_X_y=True))
    >>> len(DataValueDisplay.from_estimator(scorer).histograms_)
    3
    """

    def __init__(
        self, values: Any, *, interval: Any = None, labels: Any = None
    ) -> None:
        self.values, self.interval, self.labels = values, interval, labels

    @classmethod
    def from_estimator(
        cls, estimator: Any, *, ax: Any = None, level: float = 0.95, **options: Any
    ) -> Self:
        """Draw a fitted `DataOOBScorer`; `options` are those of :meth:`plot`."""
        if not isinstance(estimator, DataOOBScorer):
            raise TypeError(
                f"{type(estimator).__name__} has no data values. Pass a fitted "
                "DataOOBScorer, such as a pruner's scorer_ or a pipeline's last step."
            )
        interval = estimator.confidence_interval(level)
        labels = estimator._labels if hasattr(estimator, "classes_") else None
        display = cls(estimator.values_, interval=interval, labels=labels)
        return display.plot(ax, **options)

    def plot(
        self, ax: Any = None, *, kind: str | None = None, **line_options: Any
    ) -> Self:
        """Draw the values.

        Parameters
        ----------
        ax : matplotlib axes, or a pair of them, default=None
            Where to draw; None makes a figure.
        kind : {"rank", "histogram"} or None, default=None
            None draws both, or the ranks alone if `ax` is one axes.
        **line_options
            Passed to matplotlib's `plot` for the ranked values.
        """
        check_argument("plot", "kind", kind, NONE, one_of("rank", "histogram"))
        values = np.asarray(self.values, dtype=float)
        rows = np.argsort(values, kind="stable")[: np.isfinite(values).sum()]
        if not len(rows):
            raise ValueError("No row has a value to draw. Fit more members.")
        pair = {"ncols": 2, "figsize": (9, 3.6)} if kind is None else {}
        self.ax_ = axes_or_new(ax, **pair)
        axes = np.ravel(self.ax_)
        self.figure_, self.line_, self.band_ = axes[0].figure, None, None
        self.histograms_: list[Any] = []
        if kind != "histogram":
            self._draw_ranks(axes[0], values[rows], rows, line_options)
        if kind == "histogram" or (kind is None and len(axes) > 1):
            self._draw_histograms(axes[-1], values[rows], rows)
        return self

    def _draw_ranks(
        self, ax: Any, ranked: np.ndarray, rows: np.ndarray, options: dict[str, Any]
    ) -> None:
        # More points than pixels would only blur; the band averages between them.
        shown = np.linspace(0, len(rows) - 1, min(len(rows), _MOST_POINTS)).astype(int)
        (self.line_,) = ax.plot(shown + 1, ranked[shown], **options)
        if self.interval is not None:
            ends = np.asarray(self.interval, dtype=float)[:, rows]
            sizes = np.diff(shown, append=len(rows))
            reach = np.add.reduceat(ends - ranked, shown, axis=1) / sizes
            low, high = np.clip(ranked[shown] + reach, ends.min(), ends.max())
            color = self.line_.get_color()
            self.band_ = ax.fill_between(
                shown + 1, low, high, color=color, alpha=0.25, lw=0
            )
        ax.set(xlabel="Rank, from the lowest value", ylabel="Value")

    def _draw_histograms(self, ax: Any, ranked: np.ndarray, rows: np.ndarray) -> None:
        edges = np.histogram_bin_edges(ranked, _N_BINS)
        labels = None if self.labels is None else np.asarray(self.labels)[rows]
        parts = _split_by_class(ranked, labels)
        for _, part in parts:
            shares = np.histogram(part, edges)[0] / len(part)
            self.histograms_.append(ax.stairs(shares, edges, lw=1.5))
        whole = "rows" if labels is None else "class"
        ax.set(xlabel="Value", ylabel=f"Share of the {whole}")
        if labels is not None:
            # A leading underscore would hide the entry in some matplotlib releases.
            names = [f" {literal(name)} ({len(part):,})" for name, part in parts]
            ax.legend(self.histograms_, names, loc="upper left")


def _split_by_class(
    values: np.ndarray, labels: np.ndarray | None
) -> list[tuple[Any, np.ndarray]]:
    """Name each class's values. Of many classes, only the least valued are named."""
    if labels is None:
        return [(None, values)]
    classes, codes = np.unique(labels, return_inverse=True)
    means = np.bincount(codes, values) / np.bincount(codes)
    named = np.arange(len(classes))
    if len(classes) > _MOST_CLASSES_NAMED:
        named = np.sort(np.argsort(means, kind="stable")[: _MOST_CLASSES_NAMED // 2])
    parts = [(classes[code], values[codes == code]) for code in named]
    if n_others := len(classes) - len(named):
        parts.append((f"{n_others} other classes", values[~np.isin(codes, named)]))
    return parts
