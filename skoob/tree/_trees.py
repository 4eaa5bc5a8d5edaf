"""Single trees as scikit-learn estimators."""

from collections.abc import Iterator
from dataclasses import KW_ONLY
from functools import partial
from typing import Self

import numpy as np
from sklearn.base import ClassifierMixin, RegressorMixin
from sklearn.utils import Tags

from .._bags import Bags
from .._core.decision import BY_VOTES, Decision
from .._core.estimator import Estimator, atomic, public_estimator
from .._data import Schema, TrainingSet, read_training_set
from .._data.table import Table, is_dataframe
from .._engine.routes.routing import add_tree_predictions, find_leaves
from .._engine.trees.nodes import Trees
from .._engine.trees.statistics import tree_depth
from .._engine.trees.votes import Votes
from .._utils.arguments import check_arguments
from .._utils.migration.state import State
from .._utils.random import member_seeds, resolve_seed
from .._utils.types import ClassWeight, ColumnLike, Constraints, Seed, TableLike
from ._classes import ProbabilityMixin
from ._learner import (
    CLASSIFIER_RULES,
    DEFAULT_MAX_BINS,
    REGRESSOR_RULES,
    make_tree_learner,
)
from ._model import TreeModelMixin


class BaseTree(TreeModelMixin, Estimator):
    """Fitting and routing, which are the same for both tasks."""

    random_state: Seed
    _trees: Trees
    _schema: Schema
    _is_member = False

    @atomic
    def fit(
        self, X: TableLike, y: ColumnLike, sample_weight: ColumnLike | None = None
    ) -> Self:
        """Grow the tree on every row of positive weight."""
        check_arguments(self, self._rules)
        data = read_training_set(X, y, sample_weight, None, classify=self._classifies())
        drawn = (data.row_weights > 0)[None]
        seeds = member_seeds(resolve_seed(self.random_state), 0, 1)
        bags = Bags(drawn.astype(np.int32), ~drawn, seeds)
        trees = make_tree_learner(self, data, n_jobs=1).fit(data, bags).trees
        self._adopt(data)
        self._trees, self._schema = trees, data.table.schema
        return self

    def apply(self, X: TableLike) -> np.ndarray:
        """Return the number of the leaf that each row ends in."""
        return find_leaves(self._routes(X)[0])[0]

    def get_depth(self) -> int:
        """Return the most splits between the root and a leaf."""
        self._require_fit()
        return tree_depth(self._trees.nodes)

    def get_n_leaves(self) -> int:
        """Return the number of leaves."""
        self._require_fit()
        return (len(self._trees.nodes) + 1) // 2

    def _blank_member(self, data: TrainingSet) -> Self:
        """Return a copy that knows the columns and classes, but has no tree yet."""
        blank = type(self)(**{name: getattr(self, name) for name in self._rules})
        blank._adopt(data)
        del blank._is_fitted
        blank._is_member = True
        return blank

    def _retrace(self, data: TrainingSet, bags: Bags, trees: Trees) -> Iterator[Votes]:
        """Yield the leaves into which trees like this one grew their bags' rows."""
        make = partial(make_tree_learner, self, data, n_jobs=1)
        return data.table.derive((self, data), make).retrace(data, bags, trees)

    def _table(self, X: TableLike, schema: Schema | None = None) -> Table:
        # Code written for scikit-learn's forests gives their members bare arrays.
        if self._is_member and schema and not is_dataframe(X):
            return Table(X, schema)
        return super()._table(X, schema)

    def _grows_trees(self) -> bool:
        return True

    def _fitted_trees(self) -> tuple[list[Trees], Schema, Decision]:
        self._require_fit()
        return [self._trees], self._schema, BY_VOTES.final

    def _outputs(self, X: TableLike) -> np.ndarray:
        (routes,) = self._routes(X)
        outputs = np.zeros((routes.values.shape[0], self._trees.n_outputs))
        add_tree_predictions(routes, outputs, n_jobs=1)
        return outputs

    def __setstate__(self, state: State) -> None:
        super().__setstate__(state)
        if self.__sklearn_is_fitted__():
            self._trees.require_match(self._schema.code_counts)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.sparse = True
        return tags


@public_estimator
class TreeClassifier(ProbabilityMixin, ClassifierMixin, BaseTree):
    """A decision tree for classes, on numbers, strings, dates and missing values.

    It is grown as in CART (Breiman et al., 1984), on binned columns.

    Parameters
    ----------
    criterion : {"gini", "entropy", "log_loss"}, default="gini"
        The impurity that a split lowers. "log_loss" is entropy.
    max_depth : int, default=None
        The most splits between the root and a leaf.
    min_samples_split : int or float, default=2
        The fewest distinct rows in a node that is split; a float is a share of `X`.
    min_samples_leaf : int or float, default=1
        The fewest distinct rows in a leaf; a float is a share of `X`.
    min_weight_fraction_leaf : float, default=0.0
        The smallest share of the tree's weight in a leaf.
    min_impurity_decrease : float, default=0.0
        The least that a split must lower impurity, times the node's share of weight.
    max_features : {"sqrt", "log2"}, int, float or None, default=None
        How many random columns each split tries; None is all of them.
    max_bins : int, default=2048
        A column with at most this many distinct values is split exactly; others are
        cut into this many bins at most. Up to 65,534.
    splitter : {"best", "random"}, default="best"
        "random" tries one random threshold in each column, as in extremely randomised
        trees (Geurts, Ernst and Wehenkel, 2006).
    monotonic_cst : array of shape (n_columns,), dict or None, default=None
        1 for a column with which the prediction may only rise, -1 for one with which
        it may only fall, and 0 for a free one. A dict or a pandas series gives them by
        column name. As in scikit-learn, this takes two classes, and governs the
        probability of `classes_[1]`. A sign that the rows contradict gets a warning.
    class_weight : dict, "balanced" or None, default=None
        Weights by class. "balanced" gives all classes the same total weight.
    random_state : int, RandomState or None, default=None
        Seeds the choice of columns.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The sorted labels.

    Examples
    --------
    >>> from skoob import TreeClassifier
    >>> X = [["cat", 4.0], ["hen", 2.0], ["dog", None], ["owl", 2.0]]
    >>> tree = TreeClassifier().fit(X, ["fur", "feathers", "fur", "feathers"])
    >>> tree.predict([["cat", 4.0]]).tolist()
    ['fur']
    """

    _rules = CLASSIFIER_RULES

    _: KW_ONLY
    criterion: str = "gini"
    max_depth: int | None = None
    min_samples_split: float = 2
    min_samples_leaf: float = 1
    min_weight_fraction_leaf: float = 0.0
    min_impurity_decrease: float = 0.0
    max_features: float | str | None = None
    max_bins: int = DEFAULT_MAX_BINS
    splitter: str = "best"
    monotonic_cst: Constraints = None
    class_weight: ClassWeight = None
    random_state: Seed = None

    def predict_proba(self, X: TableLike) -> np.ndarray:
        """Return the classes' shares of the weight in each row's leaf."""
        return self._outputs(X)

    def predict(self, X: TableLike) -> np.ndarray:
        """Return the heaviest class in each row's leaf."""
        winners = self._outputs(X).argmax(axis=1)
        return self.classes_[winners]


@public_estimator
class TreeRegressor(RegressorMixin, BaseTree):
    """A regression tree, on numbers, strings, dates and missing values.

    It is grown as in CART (Breiman et al., 1984), on binned columns.

    Parameters
    ----------
    criterion : {"squared_error", "absolute_error", "poisson"}, default="squared_error"
        The loss that a split lowers. With "absolute_error" a leaf predicts its median,
        and a fit is several times as slow. "friedman_mse" is squared error.
    max_depth, min_samples_split, min_samples_leaf, min_weight_fraction_leaf
        As for :class:`TreeClassifier`.
    min_impurity_decrease, max_features, max_bins, splitter, monotonic_cst, random_state
        As for :class:`TreeClassifier`.

    Examples
    --------
    >>> from skoob import TreeRegressor
    >>> TreeRegressor(max_depth=1).fit([[1], [2], [8]], [1.0, 2.0, 9.0]).predict([[0]])
    array([1.5])
    """

    _rules = REGRESSOR_RULES

    _: KW_ONLY
    criterion: str = "squared_error"
    max_depth: int | None = None
    min_samples_split: float = 2
    min_samples_leaf: float = 1
    min_weight_fraction_leaf: float = 0.0
    min_impurity_decrease: float = 0.0
    max_features: float | str | None = None
    max_bins: int = DEFAULT_MAX_BINS
    splitter: str = "best"
    monotonic_cst: Constraints = None
    random_state: Seed = None

    def predict(self, X: TableLike) -> np.ndarray:
        """Return the weighted mean, or median, target in each row's leaf."""
        return self._outputs(X)[:, 0]
