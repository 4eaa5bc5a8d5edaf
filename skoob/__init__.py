"""Out-of-bag scores, curves, importances and data values from one bagged fit."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from ._tree.estimators import TreeClassifier, TreeRegressor
    from .ensemble._bagged import BaggedClassifier, BaggedRegressor
    from .ensemble._forest import ForestClassifier, ForestRegressor
    from .importance._permutation import OOBPermutationImportance
    from .model_selection._search import OOBSearchCV
    from .plot._curve import OOBCurveDisplay
    from .plot._importance import ImportanceDisplay
    from .plot._removal import RemovalCurveDisplay
    from .plot._values import DataValueDisplay
    from .tracking._tracker import OOBTrackingForest
    from .under_bagging._classifier import UnderBaggingClassifier
    from .valuation._pruner import DataOOBPruner
    from .valuation._removal import removal_curve
    from .valuation._scorer import DataOOBScorer

__version__ = "0.1.0"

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
    "OOBCurveDisplay": "plot._curve",
    "OOBPermutationImportance": "importance._permutation",
    "OOBSearchCV": "model_selection._search",
    "OOBTrackingForest": "tracking._tracker",
    "RemovalCurveDisplay": "plot._removal",
    "TreeClassifier": "_tree.estimators",
    "TreeRegressor": "_tree.estimators",
    "UnderBaggingClassifier": "under_bagging._classifier",
    "removal_curve": "valuation._removal",
}

__all__ = [
    "BaggedClassifier",
    "BaggedRegressor",
    "DataOOBPruner",
    "DataOOBScorer",
    "DataValueDisplay",
    "ForestClassifier",
    "ForestRegressor",
    "ImportanceDisplay",
    "OOBCurveDisplay",
    "OOBPermutationImportance",
    "OOBSearchCV",
    "OOBTrackingForest",
    "RemovalCurveDisplay",
    "TreeClassifier",
    "TreeRegressor",
    "UnderBaggingClassifier",
    "removal_curve",
]


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'skoob' has no attribute {name!r}")
    return getattr(importlib.import_module(f".{_HOMES[name]}", __name__), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
