"""What all displays share."""

from typing import Any

from .._utils.types import Label, Panels


def axes_or_new(ax: Panels | None, **figure_options: Any) -> Any:
    """Return `ax`, or the axes of a new figure."""
    if ax is not None:
        return ax
    try:
        import matplotlib.pyplot as plt
    except ImportError as error:
        raise ImportError(
            "Plots need matplotlib. Install it, or skoob with its `plot` extra."
        ) from error
    return plt.subplots(layout="constrained", **figure_options)[1]


def literal(text: Label) -> str:
    """Return a user's text so that matplotlib draws it as it is, not as a formula."""
    return str(text).replace("$", r"\$")
