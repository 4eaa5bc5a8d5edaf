"""What the two conformal estimators share."""

from typing import Any, ClassVar

from .._core.ensemble import Ensemble
from .._data import Table, TrainingSet
from .._utils.arguments import LEVEL, Rules
from .._utils.random import resolve_seed
from ..ensemble._sources import read_ensemble
from ..ensemble._wrapper import PredictingWrapper


class BaseConformal(PredictingWrapper):
    """A wrapper for one task, which its `_task` names."""

    _rules: ClassVar[Rules] = {**PredictingWrapper._rules, "confidence_level": (LEVEL,)}
    _task: ClassVar[str]

    def _classifies(self) -> bool:
        return self._task == "classifier"

    def _training_set(
        self, X: Any, y: Any, sample_weight: Any, groups: Any, schema: Any = None
    ) -> TrainingSet:
        inner = self.estimator
        if hasattr(inner, "fit") and super()._classifies() != self._classifies():
            raise ValueError(
                f"estimator must be a {self._task}, but {type(inner).__name__} is not. "
                "Use OOBConformalClassifier for classes and OOBConformalRegressor for "
                "numbers."
            )
        return super()._training_set(X, y, sample_weight, groups, schema)

    def _seed(self) -> int:
        """Return a seed for the folds and the scales, unrelated to the ensemble's."""
        own = self.random_state
        return resolve_seed(0 if own is None else own) ^ 2**62

    def _read_new(self, X: Any) -> tuple[Ensemble, Table]:
        self._require_fit()
        ensemble = read_ensemble(self.estimator_)
        return ensemble, self._table(X, ensemble.schema)
