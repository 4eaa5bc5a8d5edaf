"""Data values as a picture: by rank, as a histogram, and the rows to check first."""

from collections.abc import Callable
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator

from .._utils.arguments import NONE, check_argument, one_of
from .._utils.types import Axes, Label, Panels, Params
from ..valuation._row_index import load_index
from ..valuation._scorer import DataOOBScorer
from ._axes import axes_or_new, literal

_MOST_POINTS = 400
_MOST_CLASSES_NAMED = 8
_N_BINS = 25
_MOST_ISSUES = 12
_LONGEST_NAME = 16
_KINDS = ("rank", "histogram", "issues")


class DataValueDisplay:
    """Data values by rank and as a histogram for each class, and the rows to check.

    Make one with :meth:`from_estimator`. Rows whose value is NaN are left out. Values
    that span orders of magnitude, as squared errors do, get a logarithmic axis.

    Parameters
    ----------
    values : ndarray of shape (n_samples,)
        Each row's value.
    interval : pair of ndarrays of shape (n_samples,), default=None
        The lower and upper ends of their intervals.
    labels : ndarray of shape (n_samples,), default=None
        Each row's class; None for regression.
    issues : list of (row, label, suggested label, probability), default=None
        The flagged rows, likeliest first. The first dozen are drawn.

    Attributes
    ----------
    line_, band_, histograms_, bars_
        The artists; None, or an empty list, for what was not drawn.
    ax_, figure_
        Where they are. `ax_` is an array of axes if several pictures were drawn.

    Examples
    --------
    >>> from sklearn.datasets import load_wine
    >>> from skoob import DataOOBScorer, DataValueDisplay
    >>> scorer = DataOOBScorer(random_state=0).fit(*load_wine(return_X_y=True))
    >>> len(DataValueDisplay.from_estimator(scorer).histograms_)
    3
    """

    def __init__(
        self,
        values: ArrayLike,
        *,
        interval: ArrayLike | None = None,
        labels: ArrayLike | None = None,
        issues: Any = None,
    ) -> None:
        self.values, self.interval, self.labels = values, interval, labels
        self.issues = issues

    @classmethod
    def from_estimator(
        cls,
        estimator: BaseEstimator,
        *,
        ax: Panels | None = None,
        level: float = 0.95,
        **options: Any,
    ) -> Self:
        """Draw a fitted `DataOOBScorer`; `options` are those of :meth:`plot`."""
        if not isinstance(estimator, DataOOBScorer):
            raise TypeError(
                f"{type(estimator).__name__} has no data values. Pass a fitted "
                "DataOOBScorer, such as a pruner's scorer_ or a pipeline's last step."
            )
        interval = estimator.confidence_interval(level)
        labels = estimator._labels if hasattr(estimator, "classes_") else None
        rows, index = estimator._flagged_rows(), load_index(estimator._index)
        columns = estimator._labels, estimator.suggested_labels_, estimator.issue_proba_
        names = rows if index is None else index[rows]
        issues = list(zip(names, *(column[rows] for column in columns), strict=True))
        display = cls(
            estimator.values_, interval=interval, labels=labels, issues=issues
        )
        return display.plot(ax, **options)

    def plot(
        self, ax: Panels | None = None, *, kind: str | None = None, **line_options: Any
    ) -> Self:
        """Draw the values.

        Parameters
        ----------
        ax : matplotlib axes, or several, default=None
            Where to draw; None makes a figure.
        kind : {"rank", "histogram", "issues"} or None, default=None
            None draws them in this order, as far as there are axes. A new figure has
            the third only if some row is flagged.
        **line_options
            Passed to matplotlib's `plot` for the ranked values.
        """
        check_argument("plot", "kind", kind, NONE, one_of(*_KINDS))
        values = np.asarray(self.values, dtype=float)
        rows = np.argsort(values, kind="stable")[: np.isfinite(values).sum()]
        if not len(rows):
            raise ValueError("No row has a value to draw. Fit more members.")
        if kind == "issues" and self.issues is None:
            raise ValueError("There are no issues to draw. Use from_estimator.")
        has_third = self.issues is not None and (self.issues or ax is not None)
        kinds = [kind] if kind else _KINDS[: 3 if has_third else 2]
        self.ax_ = axes_or_new(ax, ncols=len(kinds), figsize=(4.4 * len(kinds), 3.6))
        axes = dict(zip(kinds, np.ravel(self.ax_), strict=False))
        self.figure_ = axes[kinds[0]].figure
        self.line_, self.band_, self.bars_ = None, None, None
        self.histograms_: list[Any] = []
        if "rank" in axes:
            self._draw_ranks(axes["rank"], values[rows], rows, line_options)
        if "histogram" in axes:
            self._draw_histograms(axes["histogram"], values[rows], rows)
        if "issues" in axes:
            self._draw_issues(axes["issues"])
        return self

    def _draw_ranks(
        self, ax: Any, ranked: np.ndarray, rows: np.ndarray, options: Params
    ) -> None:
        # More points than pixels would only blur; the band averages between them.
        shown = np.linspace(0, len(rows) - 1, min(len(rows), _MOST_POINTS)).astype(int)
        (self.line_,) = ax.plot(shown + 1, ranked[shown], **options)
        if self.interval is not None:
            ends = np.asarray(self.interval, dtype=float)[:, rows]
            sizes = np.diff(shown, append=len(rows))
            margins = np.add.reduceat(ends - ranked, shown, axis=1) / sizes
            low, high = np.clip(ranked[shown] + margins, ends.min(), ends.max())
            color = self.line_.get_color()
            self.band_ = ax.fill_between(
                shown + 1, low, high, color=color, alpha=0.25, lw=0
            )
        _scale_for(ranked, ax.set_yscale, ax.yaxis)
        ax.set(xlabel="Rank, from the lowest value", ylabel="Value")

    def _draw_histograms(self, ax: Axes, ranked: np.ndarray, rows: np.ndarray) -> None:
        _scale_for(ranked, ax.set_xscale, ax.xaxis)
        scale = ax.xaxis.get_transform()
        edges = np.histogram_bin_edges(scale.transform(ranked), _N_BINS)
        edges = scale.inverted().transform(edges)
        # Rounding must not leave out the first or the last value.
        edges[[0, -1]] = min(edges[0], ranked[0]), max(edges[-1], ranked[-1])
        labels = None if self.labels is None else np.asarray(self.labels)[rows]
        parts = _split_by_class(ranked, labels)
        for _, part in parts:
            shares = np.histogram(part, edges)[0] / len(part)
            self.histograms_.append(ax.stairs(shares, edges, lw=1.5))
        whole = "rows" if labels is None else "class"
        ax.set(xlabel="Value", ylabel=f"Share of the {whole}")
        if labels is not None:
            names = [f"{_short(name)} ({len(part):,})" for name, part in parts]
            above: Params = {
                "loc": "lower center",
                "bbox_to_anchor": (0.5, 1),
                "frameon": False,
            }
            ax.legend(self.histograms_, names, ncols=2, fontsize="small", **above)

    def _draw_issues(self, ax: Any) -> None:
        shown = self.issues[:_MOST_ISSUES]
        self.bars_ = ax.barh(range(len(shown)), [issue[3] for issue in shown], 0.6)
        names = [
            f"{_short(row)}: {_short(label)} \N{RIGHTWARDS ARROW} {_short(suggested)}"
            for row, label, suggested, _ in shown
        ]
        ax.set_yticks(range(len(shown)), names)
        ax.set(xlim=(0, 1), ylim=(_MOST_ISSUES - 0.5, -0.5))
        ax.set(xlabel="Chance that the label is wrong")
        ax.set_title(f"Rows flagged: {len(self.issues):,}", fontsize="medium")
        if shown:
            ax.set_ylabel("Row: given \N{RIGHTWARDS ARROW} suggested")
        else:
            ax.text(0.5, 0.5, "No row is flagged", ha="center", transform=ax.transAxes)


def _short(name: Label) -> str:
    text = f"{name:.6g}" if isinstance(name, float) else str(name)
    if len(text) > _LONGEST_NAME:
        half = _LONGEST_NAME // 2
        text = f"{text[:half]}\N{HORIZONTAL ELLIPSIS}{text[-half:]}"
    return literal(text)


def _scale_for(values: np.ndarray, set_scale: Callable[..., None], axis: Any) -> None:
    """Make an axis logarithmic if a few large values would squeeze the rest."""
    sizes = np.abs(values[values != 0])
    if len(sizes) and sizes.max() > 10 * np.median(sizes):
        # Just above a power of ten, or rounding adds a tick that overlaps the zero.
        linear_up_to = 1.001 * 10 ** np.floor(np.log10(np.quantile(sizes, 0.1)))
        set_scale("symlog", linthresh=linear_up_to)
        axis.get_major_locator().set_params(numticks=6)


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
