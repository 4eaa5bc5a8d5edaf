"""Out-of-bag scores, curves, importances and data values from one bagged fit."""

import importlib
from typing import Any

__version__ = "0.2.0"

# Imported on first use: a program then loads only the parts of scikit-learn it needs.
_HOMES = {
    "BaggedClassifier": "ensemble._bagged",
    "BaggedRegressor": "ensemble._bagged",
    "DataOOBPruner": "valuation._pruner",
    "DataOOBScorer": "valuation._scorer",
    "DataValueDisplay": "plot._values",
    "ForestClassifier": "ensemble._forest",
    "ForestRegressor": "ensemble._forest",
    "ImportanceDisplay": "plot._importance",
    "IntervalDisplay": "plot._intervals",
    "OOBConformalClassifier": "conformal._classifier",
    "OOBConformalRegressor": "conformal._regressor",
    "OOBCurveDisplay": "plot._curve",
    "OOBPermutationImportance": "importance._permutation",
    "OOBProximity": "proximity._proximity",
    "OOBSearchCV": "model_selection._search",
    "OOBTrackingForest": "tracking._tracker",
    "PeriodScoreDisplay": "plot._periods",
    "RemovalCurveDisplay": "plot._removal",
    "ThresholdDisplay": "plot._threshold",
    "TreeClassifier": "tree._trees",
    "TreeRegressor": "tree._trees",
    "UnderBaggingClassifier": "under_bagging._classifier",
    "removal_curve": "valuation._removal",
}

__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'skoob' has no attribute {name!r}")
    return getattr(importlib.import_module(f".{_HOMES[name]}", __name__), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]


def _blank(name: str) -> Any:
    """Return an estimator with no state yet. Pickles name this function."""
    return object.__new__(__getattr__(name))
