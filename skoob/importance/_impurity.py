"""The members' own importances, for comparison."""

from typing import Any

import numpy as np

from ..ensemble._sources import open_ensemble


def impurity_shares(ensemble: Any, n_columns: int) -> np.ndarray:
    """Return each column's share of the members' `feature_importances_`."""
    total, found = np.zeros(n_columns), False
    for part in open_ensemble(ensemble).parts():
        columns = getattr(part, "columns", None)
        for position, member in enumerate(part.estimators()):
            shares = getattr(member, "feature_importances_", None)
            if shares is not None:
                found = True
                own = columns[position] if columns else np.arange(n_columns)
                np.add.at(total, own, shares)
    if not found:
        raise AttributeError("impurity_importances_ needs members that are trees.")
    return total / (total.sum() or 1)
