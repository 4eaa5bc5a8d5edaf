"""Importances as a picture."""

from typing import Any, Self

import numpy as np

from .._arguments import NONE, check_argument, integer
from .._storage import public
from ..importance._permutation import OOBPermutationImportance
from ..importance._selection import best_first
from ._axes import axes_or_new, literal

_LONGEST_NAME = 40


@public
class ImportanceDisplay:
    """Sorted permutation importances, beside the decrease in impurity.

    An error bar reaches two standard errors to either side. A feature that is not
    selected has a hollow marker.

    Parameters
    ----------
    feature_names, importances : array-like of shape (n_features,)
        What to draw, in any order.
    stderr, impurity, selected : array-like of shape (n_features,), default=None
        Standard errors, impurity importances, and whether each feature is selected.

    Attributes
    ----------
    points_, errorbars_, impurity_points_
        The artists; the last two may be None.
    ax_, impurity_ax_, figure_
        Where they are; `impurity_ax_` may be None.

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
        feature_names: Any,
        importances: Any,
        *,
        stderr: Any = None,
        impurity: Any = None,
        selected: Any = None,
    ) -> None:
        self.feature_names, self.importances = feature_names, importances
        self.stderr, self.impurity, self.selected = stderr, impurity, selected

    @classmethod
    def from_estimator(
        cls, estimator: Any, *, impurity: bool = True, ax: Any = None, **options: Any
    ) -> Self:
        """Draw a fitted :class:`OOBPermutationImportance`; options go to `plot`."""
        if not isinstance(estimator, OOBPermutationImportance):
            raise TypeError(
                f"estimator is a {type(estimator).__name__}. Pass a fitted "
                "OOBPermutationImportance."
            )
        selected = estimator._selected_features()
        shares = getattr(estimator, "impurity_importances_", None) if impurity else None
        return cls(
            estimator.feature_names_,
            estimator.importances_mean_,
            stderr=estimator.importances_stderr_,
            impurity=shares,
            selected=selected,
        ).plot(ax, **options)

    def plot(self, ax: Any = None, *, top: int | None = 30, color: Any = "C0") -> Self:
        """Draw the `top` features, or all of them if None.

        `ax` is a pair of axes for the two panels, or one for permutation alone. A new
        figure grows with the number of features.
        """
        check_argument("ImportanceDisplay.plot", "top", top, NONE, integer(1))
        importances = np.asarray(self.importances, dtype=float)
        order = best_first(importances)[:top]
        names = self._sorted("feature_names", order)
        self._place(ax, len(order))
        ax, places = self.ax_, np.arange(len(order))
        self.points_ = self._draw_points(ax, importances[order], order, color)
        self.errorbars_ = self.impurity_points_ = None
        if self.stderr is not None:
            reach = 2 * self._sorted("stderr", order)
            self.errorbars_ = ax.errorbar(
                importances[order], places, xerr=reach, fmt="none", ecolor=color
            )
        ax.set_yticks(places, [_shorten(name) for name in names], size="small")
        ax.set_xlabel("Permutation importance")
        if len(order) < len(importances):
            ax.set_ylabel(f"Best {len(order)} of {len(importances)} features")
        if self.impurity_ax_ is not None:
            shares = self._sorted("impurity", order)
            beside = self.impurity_ax_
            self.impurity_points_ = self._draw_points(beside, shares, order, color)
            beside.set_xlabel("Share of the decrease in impurity")
            beside.tick_params(labelleft=False)
        return self

    def _sorted(self, name: str, order: np.ndarray) -> np.ndarray:
        values = np.asarray(getattr(self, name))
        if values.shape != np.shape(self.importances):
            raise ValueError(
                f"{name} has shape {values.shape}, but there are "
                f"{len(self.importances)} importances. Pass one entry per feature."
            )
        return values[order]

    def _place(self, ax: Any, n_features: int) -> None:
        n_panels = 1 if self.impurity is None else 2
        size = (3 + 3 * n_panels, 1.2 + 0.18 * n_features)
        axes = np.ravel(axes_or_new(ax, ncols=n_panels, figsize=size))[:n_panels]
        self.ax_, self.figure_ = axes[0], axes[0].figure
        self.impurity_ax_ = axes[1] if len(axes) > 1 else None

    def _draw_points(
        self, ax: Any, values: np.ndarray, order: np.ndarray, color: Any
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


def _shorten(name: Any) -> str:
    text = str(name)
    if len(text) > _LONGEST_NAME:  # Long names often differ only at their ends.
        half = _LONGEST_NAME // 2
        text = f"{text[:half]}…{text[1 - half :]}"
    return literal(text)
