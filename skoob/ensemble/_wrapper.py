"""The base of the estimators that draw conclusions from one bagged fit."""

from typing import Any, ClassVar

import numpy as np
from sklearn.base import BaseEstimator, MetaEstimatorMixin, is_regressor
from sklearn.frozen import FrozenEstimator
from sklearn.metrics import accuracy_score, r2_score
from sklearn.utils import ClassifierTags, RegressorTags, Tags
from sklearn.utils.metaestimators import available_if

from .._core.coverage import warn_of_gaps
from .._core.ensemble import Ensemble
from .._core.estimator import (
    DefaultEstimatorMixin,
    Estimator,
    adopt_input_tags,
    override,
)
from .._core.pool import Pool
from .._data import Schema, Table, TrainingSet, read_training_set
from .._utils.arguments import ESTIMATOR, MEMBER_COUNT, NONE, Rules, check_arguments
from .._utils.types import ColumnLike, OnnxModel, Seed, TableLike
from ..tree._classes import ProbabilityMixin
from ._forest import ForestClassifier
from ._sources import (
    as_training_rows,
    grow,
    is_ensemble,
    make_ensemble,
    read_ensemble,
    refuse_unreadable,
    snapshot,
)


class EnsembleWrapper(DefaultEstimatorMixin, MetaEstimatorMixin, Estimator):
    """Applies the `estimator` rule, and keeps the fitted ensemble as `estimator_`."""

    __metadata_request__fit: ClassVar = {"groups": True}
    _rules: ClassVar[Rules] = {
        "estimator": (NONE, ESTIMATOR),
        "n_estimators": (NONE, MEMBER_COUNT),
    }

    # If so, the predicting members judge by their own bags, even with `time`.
    _needs_every_row: ClassVar[bool] = False

    n_estimators: int | None
    n_jobs: int | None
    random_state: Seed
    verbose: int
    estimator_: BaseEstimator

    def _default_estimator(self) -> BaseEstimator:
        return ForestClassifier(n_estimators=500)

    def _classifies(self) -> bool:
        inner = self.estimator
        tagged = hasattr(inner, "__sklearn_tags__") and not isinstance(inner, type)
        return not (tagged and is_regressor(inner))

    def _is_frozen(self) -> bool:
        return isinstance(self.estimator, FrozenEstimator)

    def _frozen_estimator(self) -> BaseEstimator:
        """Return the fitted ensemble inside the `FrozenEstimator`."""
        inner = self.estimator.estimator
        refuse_unreadable(inner)
        if isinstance(inner, EnsembleWrapper):  # It stands for its ensemble.
            inner._require_fit()
            inner = inner.estimator_
        if not is_ensemble(inner):
            raise ValueError(
                f"A frozen {type(inner).__name__} has no bags to read. Freeze a fitted "
                "bagged ensemble itself, or pass the estimator unfrozen to have it "
                "bagged."
            )
        self.estimator.fit(None, None)  # Raises if it was never fitted.
        return inner

    def _new_estimator(self) -> BaseEstimator:
        """Return the unfitted ensemble that `estimator` stands for."""
        inner = self._member()
        is_wrapper = isinstance(inner, EnsembleWrapper)
        return override(
            inner._new_estimator() if is_wrapper else make_ensemble(inner),
            n_estimators=self.n_estimators,
            random_state=self.random_state,
            n_jobs=self.n_jobs,
            verbose=self.verbose or None,
        )

    def _training_set(
        self,
        X: TableLike,
        y: ColumnLike,
        sample_weight: ColumnLike | None,
        groups: ColumnLike | None,
        schema: Schema | None = None,
    ) -> TrainingSet:
        """Check the arguments, and those of `fit`. `schema` is that of kept members."""
        check_arguments(self, self._rules)
        frozen = self._frozen_estimator() if self._is_frozen() else None
        table = Table(X, schema if frozen is None else read_ensemble(frozen).schema)
        classify = self._classifies()
        data = read_training_set(table, y, sample_weight, groups, classify=classify)
        if frozen is None:
            return data
        return as_training_rows(frozen, data, has_weights=sample_weight is not None)

    def _fit_ensemble(self, data: TrainingSet, pool: Pool) -> Ensemble:
        """Start the new model, and fit its ensemble unless frozen.

        Pool the votes of the members that judge, and return those members.
        """
        self._adopt(data)
        if not self._is_frozen():
            self.estimator_ = self._new_estimator()
            is_timed = getattr(self.estimator_, "time", None) is not None
            if not (is_timed and self._needs_every_row):
                return grow(self.estimator_, data, pool).judging
            grow(self.estimator_, data, Pool.empty(data))
        else:
            self.estimator_ = snapshot(self._frozen_estimator())
        ensemble = read_ensemble(self.estimator_)
        if self.n_estimators not in (None, len(ensemble)):
            raise ValueError(
                f"n_estimators={self.n_estimators}, but the frozen ensemble has "
                f"{len(ensemble)} members. Leave n_estimators as None."
            )
        ensemble = ensemble if self._needs_every_row else ensemble.judging
        ensemble.add_votes(pool, data, self._workers(), self.verbose)
        warn_of_gaps(ensemble, pool, data)
        return ensemble

    def _workers(self) -> int | None:
        """Return the `n_jobs` for passes over the fitted members."""
        return self.estimator_.n_jobs if self.n_jobs is None else self.n_jobs

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        return adopt_input_tags(tags, self._member())


def _if_inside(name: str) -> Any:
    """Offer a method if the ensemble has it or, before a fit, the `estimator`."""
    return available_if(
        lambda self: hasattr(vars(self).get("estimator_", self._member()), name)
    )


class PredictingWrapper(ProbabilityMixin, EnsembleWrapper):
    """A wrapper that is itself a classifier or a regressor, as its ensemble is."""

    _decision: Any = None  # a `Decision`, if it calibrates the votes itself

    def predict(self, X: TableLike) -> np.ndarray:
        """Predict with the fitted ensemble."""
        self._check_labels(X)
        return self.estimator_.predict(X)

    @available_if(lambda self: self._classifies())
    def predict_proba(self, X: TableLike) -> np.ndarray:
        """Return the fitted ensemble's probabilities."""
        self._check_labels(X)
        return self.estimator_.predict_proba(X)

    def score(
        self, X: TableLike, y: ColumnLike, sample_weight: ColumnLike | None = None
    ) -> float:
        """Return the accuracy, or R², on the data given."""
        metric = accuracy_score if self._classifies() else r2_score
        return float(metric(y, self.predict(X), sample_weight=sample_weight))

    @_if_inside("apply")
    def apply(self, X: TableLike) -> np.ndarray:
        """Return the leaf that each row ends in, with one column per tree."""
        self._check_labels(X)
        return self.estimator_.apply(X)

    @_if_inside("shap_values")
    def shap_values(self, X: TableLike) -> np.ndarray:
        """Return the fitted ensemble's SHAP values."""
        self._check_labels(X)
        return self.estimator_.shap_values(X)

    @property
    def expected_value_(self) -> np.ndarray | float:
        """What the fitted ensemble's SHAP values start from."""
        self._require_fit()
        return self.estimator_.expected_value_

    @property
    def feature_importances_(self) -> np.ndarray:
        """Each column's share of the fitted ensemble's decrease in impurity."""
        self._require_fit()
        return self.estimator_.feature_importances_

    @_if_inside("to_onnx")
    def to_onnx(self) -> OnnxModel:
        """Return the fitted ensemble as an `onnx.ModelProto`."""
        self._require_fit()
        return self.estimator_._export_onnx(self._decision)

    @_if_inside("to_sklearn")
    def to_sklearn(self) -> BaseEstimator:
        """Return the fitted forest as one of scikit-learn's."""
        self._require_fit()
        return self.estimator_.to_sklearn()

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        if self._classifies():
            tags.estimator_type, tags.classifier_tags = "classifier", ClassifierTags()
        else:
            tags.estimator_type, tags.regressor_tags = "regressor", RegressorTags()
        return tags
