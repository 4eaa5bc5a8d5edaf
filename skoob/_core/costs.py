"""Reads what each kind of mistake costs."""

import reprlib

import numpy as np

from .._data import Target
from .._utils.types import Costs, Label

COST_TYPES = (dict, list, tuple, np.ndarray)


def read_costs(given: Costs, target: Target) -> np.ndarray:
    """Return a matrix by true and predicted class, less the right answer's cost."""
    labels = target.classes.tolist()
    try:
        costs = np.array(_spell_out(given, labels), dtype=float)
    except TypeError, ValueError:
        costs = np.empty(0)
    if costs.shape != (len(labels),) * 2 or not np.isfinite(costs).all():
        raise ValueError(
            f"Costs must be numbers for the classes {labels}: a matrix with a row per "
            "true class and a column per predicted one, or a dict by true class or by "
            f"(true, predicted). Got {reprlib.repr(given)}. For a cost that differs by "
            "row, pass a scorer from make_scorer."
        )
    costs -= costs.diagonal()[:, None].copy()  # This changes no decision.
    if costs.min() < 0 or not costs.any():
        raise ValueError(
            "A mistake must cost at least as much as the right answer, and some must "
            f"cost more. Got {given!r}. Give a gain as a negative cost."
        )
    return costs


def _spell_out(given: Costs, labels: list[Label]) -> Costs:
    """Turn a dict into a matrix, in which a mistake that is not listed costs 1."""
    if not isinstance(given, dict):
        return given
    costs = 1 - np.eye(len(labels))
    for key in sorted(given, key=lambda key: isinstance(key, tuple)):
        if isinstance(key, tuple):
            true, predicted = map(labels.index, key)
            costs[true, predicted] = given[key]
        else:
            costs[labels.index(key)] *= given[key]
    return costs
