"""The criteria of a split, and their impurities."""

import numpy as np

from ..._utils.jit import inlined

# Those from SQUARED_ERROR on are for regression.
GINI, ENTROPY, SQUARED_ERROR, POISSON, ABSOLUTE_ERROR = range(5)


@inlined
def half_deviance(excess: float, mean: float) -> float:
    """Return half the Poisson deviance of `mean + excess` from `mean`."""
    if excess <= -mean:
        return mean
    return (mean + excess) * np.log1p(excess / mean) - excess


@inlined
def class_term(criterion: int, weight: int) -> float:
    """One class's part in `class_impurity`."""
    if criterion == GINI:
        return float(weight) * float(weight)
    return weight * np.log2(float(weight)) if weight else 0.0


@inlined
def class_impurity(criterion: int, weight: int, terms: float) -> float:
    """Return impurity times weight, from the sum of the classes' terms."""
    if criterion == GINI:
        return weight - terms / weight
    return class_term(criterion, weight) - terms
