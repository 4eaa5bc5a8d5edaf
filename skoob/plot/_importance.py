"""Importances as a picture."""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator

from .._utils.arguments import NONE, check_argument, integer
from .._utils.types import Axes, Color, Label, Panels, Params
from ..importance._permutation import OOBPermutationImportance
from ..importance._selection import best_first
from ._axes import axes_or_new, literal

_LONGEST_NAME = 40


class ImportanceDisplay:
    """Sorted permutation importances, beside the decrease in impurity.

    An error bar is clear of zero just when the feature's p-value is below 0.05. Where
    the p-value tests another figure than the one drawn, a star marks that instead. A
    feature that is not selected has a hollow marker.

    Parameters
    ----------
    feature_names, importances : array-like of shape (n_features,)
        What to draw, in any order.
    margins : array-like of shape (n_features,), default=None
        Half the widths of 90% intervals, for the error bars.
    stderr : array-like of shape (n_features,), default=None
        Standard errors. Without `margins`, a bar reaches two to either side.
    pvalues : array-like of shape (n_features,), default=None
        For the stars, if there are no bars.
    impurity, selected : array-like of shape (n_features,), default=None
        Impurity importances, and whether each feature is selected.
    plain : ImportanceDisplay, default=None
        The plain importances of the same features, to draw beside conditional ones.
    xlabel : str, default="Permutation importance"
        What the importances are.

    Attributes
    ----------
    points_, errorbars_, plain_points_, impurity_points_
        The artists; all but the first may be None.
    ax_, plain_ax_, impurity_ax_, figure_
        Where they are; `plain_ax_` and `impurity_ax_` may be None.

    Examples
    --------
    >>> from sklearn.datasets import load_wine
    >>> from skoob import ImportanceDisplay, OOBPermutationImportance
    >>> X, y = load_wine(return_X_y=True, as_frame=True)
    >>> model = OOBPermutationImportance(random_state=0).fit(X, y)
    >>> len(ImportanceDisplay.from_estimator(model, top=5).ax_.get_yticks())
    5
    """

    def __init__(
        self,
        feature_names: ArrayLike,
        importances: Sequence[float] | np.ndarray,
        *,
        margins: ArrayLike | None = None,
        stderr: ArrayLike | None = None,
        pvalues: ArrayLike | None = None,
        impurity: ArrayLike | None = None,
        selected: ArrayLike | None = None,
        plain: Self | None = None,
        xlabel: str = "Permutation importance",
    ) -> None:
        self.feature_names, self.importances = feature_names, importances
        self.margins, self.stderr, self.pvalues = margins, stderr, pvalues
        self.impurity, self.selected = impurity, selected
        self.plain, self.xlabel = plain, xlabel

    @classmethod
    def from_estimator(
        cls,
        estimator: BaseEstimator,
        *,
        impurity: bool = True,
        ax: Panels | None = None,
        **options: Any,
    ) -> Self:
        """Draw a fitted :class:`OOBPermutationImportance`; options go to `plot`."""
        if not isinstance(estimator, OOBPermutationImportance):
            raise TypeError(
                f"estimator is a {type(estimator).__name__}. Pass a fitted "
                "OOBPermutationImportance."
            )
        selected = estimator._selected_features()
        shares = getattr(estimator, "impurity_importances_", None) if impurity else None
        names, xlabel = estimator.feature_names_, _describe(estimator._metric_name)
        plain = None
        if hasattr(estimator, "plain_importances_"):
            plain = cls(
                names,
                estimator.plain_importances_,
                margins=estimator.plain_margin_,
                pvalues=estimator.plain_pvalues_,
                selected=selected,
                xlabel=f"{xlabel}\nin a plain shuffle",
            )
        return cls(
            names,
            estimator.importances_mean_,
            margins=estimator.importances_margin_,
            pvalues=estimator.pvalues_,
            impurity=shares,
            selected=selected,
            plain=plain,
            xlabel=xlabel
            + ("\ngiven the other columns" if plain else " when shuffled"),
        ).plot(ax, **options)

    def plot(
        self, ax: Panels | None = None, *, top: int | None = 30, color: Color = "C0"
    ) -> Self:
        """Draw the `top` features, or all of them if None.

        The panels are the importance, the plain one if that is conditional, and
        impurity. `ax` is one axes or several, which take the first so many. A new
        figure grows with the number of features.
        """
        check_argument("ImportanceDisplay.plot", "top", top, NONE, integer(1))
        order = best_first(np.asarray(self.importances, dtype=float))[:top]
        names = [_shorten(name) for name in self._sorted("feature_names", order)]
        self._place(ax, len(order))
        self.points_, self.errorbars_ = self._draw_panel(self.ax_, order, color)
        self.ax_.set_yticks(range(len(order)), names, size="small")
        if len(order) < len(self.importances):
            self.ax_.set_ylabel(
                f"Best {len(order)} of {len(self.importances)} features"
            )
        self._draw_legend(order, color)
        self.plain_points_ = self.impurity_points_ = None
        if self.plain is not None and self.plain_ax_ is not None:
            self.plain_points_, _ = self.plain._draw_panel(self.plain_ax_, order, color)
        if (beside := self.impurity_ax_) is not None:
            shares = self._sorted("impurity", order)
            self.impurity_points_ = self._draw_points(beside, shares, order, color)
            beside.set_xlabel("Share of the decrease in impurity")
        return self

    def _sorted(self, name: str, order: np.ndarray) -> np.ndarray:
        values = np.asarray(getattr(self, name))
        if values.shape != np.shape(self.importances):
            raise ValueError(
                f"{name} has shape {values.shape}, but there are "
                f"{len(self.importances)} importances. Pass one entry per feature."
            )
        return values[order]

    def _place(self, ax: Panels | None, n_features: int) -> None:
        n_panels = 1 + (self.plain is not None) + (self.impurity is not None)
        size = (3 + 3 * n_panels, 1.6 + 0.18 * n_features)
        self.ax_, *beside = np.ravel(axes_or_new(ax, ncols=n_panels, figsize=size))
        for other in beside[: n_panels - 1]:
            other.tick_params(labelleft=False)
        left, self.figure_ = iter(beside), self.ax_.figure
        self.plain_ax_ = None if self.plain is None else next(left, None)
        self.impurity_ax_ = None if self.impurity is None else next(left, None)

    def _draw_panel(self, ax: Axes, order: np.ndarray, color: Color) -> tuple[Any, Any]:
        """Draw the importances with their bars or stars; return the points and bars."""
        values, places = self._sorted("importances", order), np.arange(len(order))
        points, margins = self._draw_points(ax, values, order, color), None
        ax.set_xlabel(literal(self.xlabel))
        if self.margins is not None and not np.isnan(self.margins).all():
            margins = self._sorted("margins", order)
            label = "90% interval;\nclear of 0 if p < 0.05"
        elif self.stderr is not None:
            margins, label = 2 * self._sorted("stderr", order), "±2 standard errors"
        if margins is not None:
            style: Params = {"fmt": "none", "ecolor": color, "label": label}
            return points, ax.errorbar(values, places, xerr=margins, **style)
        if self.pvalues is not None:
            stars = self._sorted("pvalues", order) < 0.05
            where = values[stars], places[stars] - 0.3
            ax.plot(*where, "*", ms=4, color="0.2", label="p < 0.05")
        return points, None

    def _draw_legend(self, order: np.ndarray, color: Color) -> None:
        kinds: Any = [] if self.selected is None else self._sorted("selected", order)
        for kept, label in [(True, "selected"), (False, "not selected")]:
            if kept in kinds:
                face = color if kept else "white"
                self.ax_.plot([], [], "o", ms=4.5, color=color, mfc=face, label=label)
        if self.ax_.get_legend_handles_labels()[0]:
            self.ax_.legend(loc="lower right", fontsize="small")

    def _draw_points(
        self, ax: Axes, values: np.ndarray, order: np.ndarray, color: Color
    ) -> Any:
        places, faces = np.arange(len(order)), [color] * len(order)
        if self.selected is not None:
            kept = self._sorted("selected", order)
            faces = [color if filled else "white" for filled in kept]
        ax.axvline(0, color="0.5", lw=0.8)
        ax.set(yticks=places, ylim=(len(order) - 0.4, -0.6))
        ax.locator_params(axis="x", nbins=5)
        ax.grid(axis="y", ls="dotted")
        return ax.scatter(
            values, places, s=20, facecolors=faces, edgecolors=[color], zorder=3
        )


def _describe(metric: str | None) -> str:
    """Say what an importance is, given the name of its scorer."""
    name = (metric or "score").replace("_", " ")
    for spelt, said in [("roc auc", "ROC AUC"), ("r2", "R²"), ("f1", "F1")]:
        name = name.replace(spelt, said)
    return f"Rise in {name[4:]}" if name.startswith("neg ") else f"Drop in {name}"


def _shorten(name: Label) -> str:
    text = str(name)
    if len(text) > _LONGEST_NAME:  # Long names often differ only at their ends.
        half = _LONGEST_NAME // 2
        text = f"{text[:half]}…{text[1 - half :]}"
    return literal(text)
