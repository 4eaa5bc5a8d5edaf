"""Random forests of compiled trees."""

from dataclasses import KW_ONLY
from typing import ClassVar

import numpy as np
from sklearn.base import BaseEstimator

from .._bags import BagPlan, plan_resampling
from .._core.estimator import public_estimator
from .._data import TrainingSet
from .._interop.export import export_forest
from .._utils.arguments import Rules
from .._utils.types import ClassWeight, Constraints, Horizon, Label, Scorer, Seed
from ..tree._constraints import list_signs
from ..tree._learner import (
    CLASSIFIER_RULES,
    DEFAULT_MAX_BINS,
    REGRESSOR_RULES,
    count_features,
    read_class_weights,
)
from ..tree._trees import TreeClassifier, TreeRegressor
from ._base import RULES, BaseEnsemble, EnsembleClassifierMixin, EnsembleRegressorMixin
from ._of_trees import TreeEnsembleMixin


class BaseForest(TreeEnsembleMixin, BaseEnsemble):
    """An ensemble whose own arguments include those of its trees."""

    def _tree(self, kind: type[BaseEstimator]) -> BaseEstimator:
        return kind(**{name: getattr(self, name) for name in kind._rules})

    def to_sklearn(self) -> BaseEstimator:
        """Return the same trees as a fitted scikit-learn random forest.

        `plot_tree` and tools that read `tree_` accept the result. It predicts as this
        forest does, except between training values that scikit-learn's cast to
        float32 cannot tell apart. It has no bags and no out-of-bag attributes.

        Raises
        ------
        ValueError
            If a column holds text, categories or dates, or needs more than float32.
        """
        tree = self._tree_members()[0].blank
        n_columns, names = tree.n_features_in_, tree._column_names()
        signs = list_signs(tree.monotonic_cst, names, n_columns)
        return export_forest(self, count_features(tree.max_features, n_columns), signs)


@public_estimator
class ForestClassifier(EnsembleClassifierMixin, BaseForest):
    """A random forest for classes, with its out-of-bag score.

    It is Breiman's (2001), for tables as they come: numbers, strings, categories, dates
    and missing values.

    Parameters
    ----------
    n_estimators : int, default=100
        The number of members.
    criterion, max_depth, min_samples_split, min_samples_leaf
        As for :class:`TreeClassifier`.
    min_weight_fraction_leaf, min_impurity_decrease, max_bins, splitter, monotonic_cst
        As for :class:`TreeClassifier`.
    max_features : {"sqrt", "log2"}, int, float or None, default="sqrt"
        How many random columns each split tries.
    class_weight : dict, "balanced", "balanced_subsample" or None, default=None
        Weights by class. Both names balance the classes within each bag. With a dict
        or "balanced", a stratified bootstrap also takes more of a heavy class's rows
        (up to four fifths) and fewer of the others'.
    bootstrap : bool, default=True
        Whether a bag is drawn with replacement.
    max_samples : int, float or None, default=None
        The number, or share, of rows in a bag; of groups, if `fit` gets `groups`.
        With `bootstrap` it may exceed the table.
    stratify : "auto" or bool, default="auto"
        True gives every bag the same number of draws, and of distinct rows, of each
        class: at least one. "auto" does so too, but leaves to chance a class that is
        too small to be both in and out of every bag. False is a plain bootstrap.
    oob_score : bool or callable, default=True
        Whether to compute the out-of-bag attributes. A function of `(y_true, y_pred)`
        gives `oob_score_`, as in scikit-learn.
    scoring : str, callable or None, default=None
        The metric of `oob_score_`: a scorer, its name, or a metric of scikit-learn or
        imbalanced-learn. None is accuracy.
    warm_start : bool, default=False
        Whether `fit` keeps the fitted members and adds more. The data and the
        arguments that shape members must be unchanged.
    time : str, int or None, default=None
        The name or position of a column of numbers or dates, which stays a feature.
        The last rows are then judged by as many further members, grown on earlier rows
        alone, so every out-of-bag figure is for the future. Other rows' are NaN.
    horizon : number, duration, pair of them or None, default=None
        How far ahead the model will predict: a number in the unit of `time`, or for
        dates a duration such as "90D". `(nearest, farthest)` leaves a gap, for labels
        that arrive late. None is the span of about the last eighth of the rows.
    n_jobs : int, default=None
        The number of workers. It never changes a result.
    random_state : int, RandomState or None, default=None
        Seeds the bags and the members.
    verbose : int, default=0
        Whether to show a progress bar.

    Attributes
    ----------
    oob_decision_function_ : ndarray of shape (n_samples, n_classes)
        Each row's mean probabilities from the members that never saw it, or NaN.
    oob_counts_ : ndarray of shape (n_samples,)
        How many members that is.
    oob_score_ : float
        `scoring` over the rows that have an out-of-bag prediction.

    Examples
    --------
    >>> from sklearn.datasets import load_wine
    >>> from skoob import ForestClassifier
    >>> forest = ForestClassifier(random_state=0).fit(*load_wine(return_X_y=True))
    >>> forest.oob_score_ > 0.95
    True
    """

    _rules: ClassVar[Rules] = {**RULES, **CLASSIFIER_RULES}

    n_estimators: int = 100
    _: KW_ONLY
    criterion: str = "gini"
    max_depth: int | None = None
    min_samples_split: float = 2
    min_samples_leaf: float = 1
    min_weight_fraction_leaf: float = 0.0
    min_impurity_decrease: float = 0.0
    max_features: float | str | None = "sqrt"
    max_bins: int = DEFAULT_MAX_BINS
    splitter: str = "best"
    monotonic_cst: Constraints = None
    class_weight: ClassWeight = None
    bootstrap: bool = True
    max_samples: float | None = None
    stratify: bool | str = "auto"
    oob_score: bool = True
    scoring: Scorer | None = None
    warm_start: bool = False
    time: Label | None = None
    horizon: Horizon = None
    n_jobs: int | None = None
    random_state: Seed = None
    verbose: int = 0

    def _member(self) -> BaseEstimator:
        return self._tree(TreeClassifier)

    def _plan_bags(self, data: TrainingSet, seed: int) -> BagPlan:
        weights = None
        if isinstance(self.class_weight, dict):
            weights = read_class_weights(self.class_weight, data)
        elif self.class_weight == "balanced":
            weights = 1 / np.maximum(np.bincount(data.y, data.row_weights > 0), 1)
        draw = self.bootstrap, self.max_samples, self.stratify
        return plan_resampling(data, seed, *draw, class_weights=weights)


@public_estimator
class ForestRegressor(EnsembleRegressorMixin, BaseForest):
    """A random forest for regression, with its out-of-bag score (Breiman, 2001).

    Parameters
    ----------
    criterion, max_depth, min_samples_split, min_samples_leaf
        As for :class:`TreeRegressor`.
    min_weight_fraction_leaf, min_impurity_decrease, max_bins, splitter, monotonic_cst
        As for :class:`TreeRegressor`.
    max_features : {"sqrt", "log2"}, int, float or None, default=1.0
        How many random columns each split tries; by default all.
    scoring : str, callable or None, default=None
        The metric of `oob_score_`. None is R².
    n_estimators, bootstrap, max_samples, oob_score, warm_start
        As for :class:`ForestClassifier`.
    time, horizon, n_jobs, random_state, verbose
        As for :class:`ForestClassifier`.

    Attributes
    ----------
    oob_prediction_ : ndarray of shape (n_samples,)
        Each row's mean prediction from the members that never saw it, or NaN.

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> from skoob import ForestRegressor
    >>> forest = ForestRegressor(random_state=0).fit(*load_diabetes(return_X_y=True))
    >>> round(forest.oob_score_, 1)
    0.4
    """

    _rules: ClassVar[Rules] = {**RULES, **REGRESSOR_RULES}

    n_estimators: int = 100
    _: KW_ONLY
    criterion: str = "squared_error"
    max_depth: int | None = None
    min_samples_split: float = 2
    min_samples_leaf: float = 1
    min_weight_fraction_leaf: float = 0.0
    min_impurity_decrease: float = 0.0
    max_features: float | str | None = 1.0
    max_bins: int = DEFAULT_MAX_BINS
    splitter: str = "best"
    monotonic_cst: Constraints = None
    bootstrap: bool = True
    max_samples: float | None = None
    oob_score: bool = True
    scoring: Scorer | None = None
    warm_start: bool = False
    time: Label | None = None
    horizon: Horizon = None
    n_jobs: int | None = None
    random_state: Seed = None
    verbose: int = 0

    def _member(self) -> BaseEstimator:
        return self._tree(TreeRegressor)

    def _plan_bags(self, data: TrainingSet, seed: int) -> BagPlan:
        return plan_resampling(data, seed, self.bootstrap, self.max_samples)
