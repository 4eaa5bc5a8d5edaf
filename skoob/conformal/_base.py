"""What the two conformal estimators share."""

import warnings
from collections.abc import Callable
from typing import Any, ClassVar

import numpy as np

from .._bags.in_time import FEWEST_TIMES, InTime
from .._core.ensemble import Ensemble
from .._core.pool import Pool
from .._data import Table, TrainingSet
from .._data.times import TimeColumn, find_date_column
from .._utils.arguments import LEVEL, Rules
from .._utils.random import resolve_seed
from ..ensemble._base import BaseEnsemble
from ..ensemble._sources import read_ensemble
from ..ensemble._wrapper import PredictingWrapper


class BaseConformal(PredictingWrapper):
    """A wrapper for one task, which its `_task` names."""

    _rules: ClassVar[Rules] = {**PredictingWrapper._rules, "confidence_level": (LEVEL,)}
    _task: ClassVar[str]
    # The column of times, and the last, if later rows have a calibration of their own.
    _last_time: tuple[TimeColumn, float] | None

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

    def _calibrate_twice[Votes: Pool, Learnt](
        self,
        data: TrainingSet,
        new_pool: Callable[[TrainingSet], Votes],
        calibrate: Callable[[Ensemble, Votes, TrainingSet], Learnt],
    ) -> tuple[Learnt, Learnt, Learnt | None]:
        """Fit; return calibrations by its own judges, within the period, and later.

        Later rows have one if the ensemble has `time`, or else the table has dates.
        """
        judging = self._fit_ensemble(data, pool := new_pool(data))
        own, pool, self._last_time = (
            calibrate(judging, pool, data),
            new_pool(data),
            None,
        )
        if isinstance(plan := judging.bags, InTime):
            self._last_time = plan.column, float(plan.times.max())
            ensemble = read_ensemble(self.estimator_)
            ensemble.add_votes(pool, data, self._workers())
            return own, calibrate(ensemble, pool, data), own
        dates = isinstance(self.estimator_, BaseEnsemble) and find_date_column(
            data.table
        )
        if not dates or len(np.unique(dates[1][~np.isnan(dates[1])])) < FEWEST_TIMES:
            return own, own, None
        try:
            judging = self.estimator_._judge_in_time(data, *dates, pool)
        except ValueError as error:
            warnings.warn(
                f"Rows later in {dates[0].name} than the training rows may be covered "
                f"too seldom, since the earlier rows alone cannot be fitted: {error}",
                stacklevel=4,
            )
            return own, own, None
        self._last_time = dates[0], float(np.nanmax(dates[1]))
        return own, own, calibrate(judging, pool, data)

    def _later_rows(self, table: Table) -> np.ndarray:
        """List the rows that are later than all the training rows."""
        if self._last_time is None:
            return np.empty(0, dtype=np.intp)
        column, last = self._last_time
        return np.flatnonzero(column.read(table) > last)

    def _seed(self) -> int:
        """Return a seed for the folds and the scales, unrelated to the ensemble's."""
        own = self.random_state
        return resolve_seed(0 if own is None else own) ^ 2**62

    def _read_new(self, X: Any) -> tuple[Ensemble, Table]:
        self._require_fit()
        ensemble = read_ensemble(self.estimator_)
        return ensemble, self._table(X, ensemble.schema)
