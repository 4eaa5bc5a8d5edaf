"""The out-of-bag error by member count, as a picture."""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator

from .._utils.types import Axes, Label, Params
from ._axes import axes_or_new, literal

_MOST_CLASSES_BY_DEFAULT = 3
_MOST_CLASSES_NAMED = 8
_DASHES = [(0, dashes) for dashes in [(5, 2), (1, 1.5), (5, 2, 1, 2), (2, 3)]]


class OOBCurveDisplay:
    """The out-of-bag error by member count, with its spread over seeds.

    Make one with :meth:`from_estimator`. Draw several on one `ax` to compare models.

    Parameters
    ----------
    errors : ndarray of shape (n_members,)
        The error of the first member, the first two, and so on.
    error_std : ndarray of shape (n_members,), default=None
        Its spread over seeds. The band reaches twice this to either side.
    class_errors : ndarray of shape (n_members, n_classes), default=None
        The error within each class.
    classes : array-like of shape (n_classes,), default=None
        The classes' names.
    stopped_at : int, default=None
        The member count at which early stopping ended the fit.
    name : str, default=None
        The model's name in the legend.
    ylabel : str, default="Out-of-bag error"
        What the error is.

    Attributes
    ----------
    line_, class_lines_, band_, stop_marker_
        The artists; None, or an empty list, for what was not drawn.
    ax_, figure_
        Where they are.

    Examples
    --------
    >>> from sklearn.datasets import load_wine
    >>> from skoob import OOBCurveDisplay, OOBTrackingForest
    >>> model = OOBTrackingForest(random_state=0).fit(*load_wine(return_X_y=True))
    >>> len(OOBCurveDisplay.from_estimator(model).class_lines_)
    3
    """

    def __init__(
        self,
        errors: ArrayLike,
        *,
        error_std: ArrayLike | None = None,
        class_errors: ArrayLike | None = None,
        classes: Sequence[Label] | np.ndarray | None = None,
        stopped_at: int | None = None,
        name: str | None = None,
        ylabel: str = "Out-of-bag error",
    ) -> None:
        self.errors, self.error_std = errors, error_std
        self.class_errors, self.classes = class_errors, classes
        self.stopped_at, self.name, self.ylabel = stopped_at, name, ylabel

    @classmethod
    def from_estimator(
        cls,
        estimator: BaseEstimator,
        *,
        ax: Axes | None = None,
        name: str | None = None,
        **options: Any,
    ) -> Self:
        """Draw a fitted `OOBTrackingForest`; `options` are those of :meth:`plot`."""
        if not hasattr(estimator, "stopped_early_"):
            if hasattr(estimator, "early_stopping") and hasattr(estimator, "summary"):
                estimator._require_fit()
            raise TypeError(
                f"{type(estimator).__name__} has no out-of-bag curve. Pass a fitted "
                "OOBTrackingForest; it takes a fitted ensemble in a FrozenEstimator."
            )
        classes = getattr(estimator, "classes_", None)
        error = "mean squared error" if classes is None else "error rate"
        display = cls(
            estimator.oob_errors_,
            error_std=estimator.oob_error_std_,
            class_errors=getattr(estimator, "oob_class_errors_", None),
            classes=classes,
            stopped_at=estimator.n_estimators_ if estimator.stopped_early_ else None,
            name=name,
            ylabel=f"Out-of-bag {error}",
        )
        return display.plot(ax, **options)

    def plot(
        self,
        ax: Axes | None = None,
        *,
        name: str | None = None,
        per_class: bool | None = None,
        band: bool = True,
        **line_options: Any,
    ) -> Self:
        """Draw the curve.

        Parameters
        ----------
        ax : matplotlib axes, default=None
            Where to draw; None makes a figure.
        name : str, default=None
            Overrides the display's name.
        per_class : bool, default=None
            Whether to add each class's error. None does so for up to three classes.
        band : bool, default=True
            Whether to shade two standard deviations to either side.
        **line_options
            Passed to matplotlib's `plot` for the overall error.
        """
        ax = self.ax_ = axes_or_new(ax)
        self.figure_ = ax.figure
        name = line_options.pop("label", self.name if name is None else name)
        errors = np.asarray(self.errors, dtype=float)
        counts = np.arange(1, len(errors) + 1)
        label = _label("all rows" if name is None else name)
        (self.line_,) = ax.plot(counts, errors, label=label, **line_options)
        color = self.line_.get_color()
        self.band_ = self.stop_marker_ = None
        if band and self.error_std is not None:
            margins = 2 * np.asarray(self.error_std)
            bounds = np.maximum(errors - margins, 0), errors + margins
            label = _label(name, "±2 SD over seeds")
            self.band_ = ax.fill_between(
                counts, *bounds, color=color, alpha=0.2, lw=0, label=label
            )
        self.class_lines_ = self._draw_classes(counts, name, per_class)
        if self.stopped_at is not None:
            stop = self.stopped_at
            label = _label(name, f"stopped at {stop}")
            (self.stop_marker_,) = ax.plot(
                stop, errors[stop - 1], "o", color=color, label=label
            )
        ax.set(xlabel="Members", ylabel=literal(self.ylabel))
        if name is not None or self.band_ or self.class_lines_ or self.stop_marker_:
            ax.legend(loc="best")
        return self

    def _draw_classes(
        self, counts: np.ndarray, name: str | None, per_class: bool | None
    ) -> list[Any]:
        if self.class_errors is None:
            return []
        curves = np.transpose(self.class_errors)
        if per_class is None:
            per_class = len(curves) <= _MOST_CLASSES_BY_DEFAULT
        classes = range(len(curves)) if self.classes is None else self.classes
        lines = []
        for position, label in enumerate(classes if per_class else ()):
            style = self._class_style(position, len(curves), name, label)
            lines += self.ax_.plot(counts, curves[position], lw=1, **style)
        return lines

    def _class_style(
        self, position: int, n_classes: int, name: str | None, label: Label
    ) -> Params:
        color = self.line_.get_color()
        if n_classes > _MOST_CLASSES_NAMED:
            shared = None if position else _label(name, "each class")
            return {"color": color, "alpha": 0.25, "label": shared}
        style: Params = {"label": _label(name, label)}
        if name is not None and n_classes <= len(_DASHES):
            # Among several models, colour tells the model and dashes the class.
            style |= {"color": color, "linestyle": _DASHES[position]}
        return style


def _label(*parts: Label) -> str:
    text = ": ".join(literal(part) for part in parts if part is not None)
    # A legend leaves out a label that starts with an underscore.
    return f"\N{ZERO WIDTH SPACE}{text}" if text.startswith("_") else text
