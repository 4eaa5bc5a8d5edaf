"""Chooses how to fit a member."""

from typing import Any

from .._arguments import check_arguments
from .._data import TrainingSet
from .._tree.estimators import TreeClassifier, TreeRegressor
from .._tree.learner import make_grower
from .compiled import TreeLearner
from .estimators import CloneLearner
from .interface import Learner


def make_learner(member: Any, data: TrainingSet, n_jobs: int | None) -> Learner:
    """Return the learner for an unfitted member."""
    if type(member) not in (TreeClassifier, TreeRegressor):
        return CloneLearner(member)
    check_arguments(member, member._rules)
    grower = make_grower(member, data, n_jobs)
    blank = type(member)(**{name: getattr(member, name) for name in member._rules})
    blank.n_features_in_ = data.table.schema.n_columns
    if data.classes is not None:
        blank.classes_ = data.classes
    return TreeLearner(grower, blank)
