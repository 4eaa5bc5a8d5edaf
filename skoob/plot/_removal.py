"""A removal curve as a picture."""

from typing import Any, Self

import numpy as np

from .._utils.types import Axes
from ..valuation._removal import ORDERS, RemovalCurve, removal_curve
from ._axes import axes_or_new, literal

_DASHES = ("solid", "dashed", "dotted")


class RemovalCurveDisplay:
    """Test scores as the lowest, the highest or random rows are removed.

    Each line is the mean over the runs; its band reaches one standard deviation to
    either side.

    Parameters
    ----------
    curve : RemovalCurve
        What :func:`removal_curve` returned.

    Attributes
    ----------
    lines_, bands_
        The artists for lowest-first, highest-first and random removal.
    ax_, figure_
        Where they are.

    Examples
    --------
    >>> from sklearn.datasets import load_wine
    >>> from skoob import DataOOBScorer, RemovalCurveDisplay, TreeClassifier
    >>> X, y = load_wine(return_X_y=True)
    >>> train, test = (X[::2], y[::2]), (X[1::2], y[1::2])
    >>> values = DataOOBScorer(random_state=0).fit(*train).values_
    >>> tree = TreeClassifier()
    >>> len(RemovalCurveDisplay.from_estimator(tree, *train, values, *test).lines_)
    3
    """

    def __init__(self, curve: RemovalCurve) -> None:
        self.curve = curve

    @classmethod
    def from_estimator(
        cls, *arguments: Any, ax: Axes | None = None, **options: Any
    ) -> Self:
        """Call :func:`removal_curve` with these arguments, and draw its result."""
        return cls(removal_curve(*arguments, **options)).plot(ax)

    def plot(self, ax: Axes | None = None, **line_options: Any) -> Self:
        """Draw the curves on `ax`, or in a new figure; the options go to matplotlib."""
        curve = self.curve
        if not isinstance(curve, RemovalCurve):
            raise TypeError(
                f"curve is a {type(curve).__name__}. Pass the result of removal_curve."
            )
        ax = self.ax_ = axes_or_new(ax)
        self.figure_, self.lines_, self.bands_ = ax.figure, [], []
        steps = np.argsort(curve.fractions)
        percent = 100 * curve.fractions[steps]
        for order, dashes in zip(ORDERS, _DASHES, strict=True):
            scores = getattr(curve, order)[:, steps]
            mean, spread = scores.mean(axis=0), scores.std(axis=0)
            (line,) = ax.plot(
                percent, mean, ls=dashes, marker=".", label=order.replace("_", " ")
            )
            line.set(**line_options)
            bounds, color = (mean - spread, mean + spread), line.get_color()
            self.lines_.append(line)
            self.bands_.append(
                ax.fill_between(percent, *bounds, color=color, alpha=0.2, lw=0)
            )
        ylabel = literal(f"Test {curve.score_name.replace('_', ' ')}")
        ax.set(xlabel="Rows removed (%)", ylabel=ylabel)
        ax.legend()
        return self
