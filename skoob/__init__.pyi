# What `__init__.py` imports on first use, for type checkers and editors.
from sklearn.base import BaseEstimator

from .conformal._classifier import OOBConformalClassifier as OOBConformalClassifier
from .conformal._regressor import OOBConformalRegressor as OOBConformalRegressor
from .ensemble._bagged import BaggedClassifier as BaggedClassifier
from .ensemble._bagged import BaggedRegressor as BaggedRegressor
from .ensemble._forest import ForestClassifier as ForestClassifier
from .ensemble._forest import ForestRegressor as ForestRegressor
from .importance._permutation import (
    OOBPermutationImportance as OOBPermutationImportance,
)
from .model_selection._search import OOBSearchCV as OOBSearchCV
from .plot._curve import OOBCurveDisplay as OOBCurveDisplay
from .plot._importance import ImportanceDisplay as ImportanceDisplay
from .plot._intervals import IntervalDisplay as IntervalDisplay
from .plot._periods import PeriodScoreDisplay as PeriodScoreDisplay
from .plot._removal import RemovalCurveDisplay as RemovalCurveDisplay
from .plot._threshold import ThresholdDisplay as ThresholdDisplay
from .plot._values import DataValueDisplay as DataValueDisplay
from .proximity._proximity import OOBProximity as OOBProximity
from .tracking._tracker import OOBTrackingForest as OOBTrackingForest
from .tree._trees import TreeClassifier as TreeClassifier
from .tree._trees import TreeRegressor as TreeRegressor
from .under_bagging._classifier import UnderBaggingClassifier as UnderBaggingClassifier
from .valuation._pruner import DataOOBPruner as DataOOBPruner
from .valuation._removal import removal_curve as removal_curve
from .valuation._scorer import DataOOBScorer as DataOOBScorer

__version__: str

def _blank(name: str) -> BaseEstimator: ...
