"""Out-of-bag scores, curves, importances and data values from one bagged fit."""

from ._tree.estimators import TreeClassifier, TreeRegressor
from .ensemble._bagged import BaggedClassifier, BaggedRegressor
from .ensemble._forest import ForestClassifier, ForestRegressor
from .ensemble._under_bagging import UnderBaggingClassifier
from .importance._permutation import OOBPermutationImportance
from .tracking._tracker import OOBTrackingForest
from .valuation._scorer import DataOOBScorer

__version__ = "0.1.0"

__all__ = [
    "BaggedClassifier",
    "BaggedRegressor",
    "DataOOBScorer",
    "ForestClassifier",
    "ForestRegressor",
    "OOBPermutationImportance",
    "OOBTrackingForest",
    "TreeClassifier",
    "TreeRegressor",
    "UnderBaggingClassifier",
]

# Saved models then name only `skoob.<Class>`, and the modules behind it can move.
for _name in __all__:
    globals()[_name].__module__ = __name__
