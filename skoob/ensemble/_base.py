"""The one fit behind all of skoob's ensembles."""

import copy
from collections.abc import Callable
from dataclasses import replace
from typing import ClassVar, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.metrics import make_scorer
from sklearn.utils import Tags

from .._bags import BagPlan, plan_in_time
from .._core.clones import CloneLearner
from .._core.coverage import warn_of_gaps
from .._core.decision import BY_VOTES, FoldDecisions
from .._core.ensemble import Ensemble
from .._core.estimator import Estimator, adopt_input_tags, atomic
from .._core.members import Learner
from .._core.metrics import Metric
from .._core.pool import Pool
from .._core.score_interval import ScoredRows
from .._core.scoring import make_metric
from .._core.time_facts import describe_time
from .._data import Table, TrainingSet, read_training_set
from .._data.fingerprint import Provenance
from .._data.times import TimeColumn, find_time_column, read_horizon
from .._utils.arguments import (
    BOOLEAN,
    CALLABLE,
    MEMBER_COUNT,
    NONE,
    POSITIVE_FLOAT,
    SCORER,
    Rules,
    check_arguments,
    instance,
    integer,
    one_of,
)
from .._utils.parallel import Progress, spans
from .._utils.random import resolve_seed
from .._utils.types import ColumnLike, Horizon, Label, Scorer, Seed, TableLike
from ..tree._classes import ProbabilityMixin
from ..tree._learner import make_tree_learner
from ..tree._trees import TreeClassifier, TreeRegressor
from ._summary import SummaryMixin

# Arguments that shape no member, so that a warm start may change them.
FREE_ARGUMENTS = ("n_estimators", "warm_start", "oob_score", "scoring")

RULES: Rules = {
    "n_estimators": (MEMBER_COUNT,),
    "scoring": SCORER,
    "bootstrap": (BOOLEAN,),
    "max_samples": (NONE, integer(1), POSITIVE_FLOAT),
    "stratify": (one_of("auto"), BOOLEAN),
    "oob_score": (BOOLEAN, CALLABLE),
    "time": (NONE, instance("a column's name", str), integer(0)),
}


class BaseEnsemble(SummaryMixin, Estimator):
    """Fits members on bags. A subclass says which member, and how bags are drawn."""

    __metadata_request__fit: ClassVar = {"groups": True}
    _free_arguments: ClassVar[tuple[str, ...]] = FREE_ARGUMENTS

    n_estimators: int
    oob_score: bool | Callable[..., float] = True
    scoring: Scorer | None
    warm_start: bool
    time: Label | None
    horizon: Horizon
    n_jobs: int | None
    random_state: Seed
    verbose: int
    _ensemble: Ensemble
    _pool: Pool | None
    _provenance: Provenance

    @atomic
    def fit(
        self,
        X: TableLike,
        y: ColumnLike,
        sample_weight: ColumnLike | None = None,
        groups: ColumnLike | None = None,
    ) -> Self:
        """Fit the members, and judge each row by those that never saw it.

        A row of weight zero is never drawn. With `groups`, whole groups are drawn, and
        a row is out of bag only if its group is.
        """
        check_arguments(self, self._rules)
        # Kept members need the table encoded as it was for them.
        table = Table(X, self._ensemble.schema if self._resumes() else None)
        classify = self._classifies()
        data = read_training_set(table, y, sample_weight, groups, classify=classify)
        pool = copy.deepcopy(self._pool) if self._resumes() else None
        self._fit(data, (pool or Pool.empty(data)) if self.oob_score else None)
        return self

    def _fit(self, data: TrainingSet, pool: Pool | None) -> None:
        """Fit the missing members, and add to `pool` the votes that it lacks."""
        metric = self._metric(data)
        ensemble = (
            self._kept_members(data) if self._resumes() else self._no_members(data)
        )
        learner = self._learner(data, ensemble.bags)
        self._adopt(data)
        if pool:
            ensemble.judging.add_votes(pool, data, self.n_jobs, self.verbose)
        self._ensemble = self._with_new_members(ensemble, learner, data, pool)
        self._pool, self._scored_rows = pool and pool.without_extras(), None
        if pool:
            self._ensemble = replace(self._ensemble, decisions=self._decide(data, pool))
            publish_pool(self, self._ensemble, pool, data, metric)
            warn_of_gaps(self._ensemble.judging, pool, data)

    def _with_new_members(
        self, ensemble: Ensemble, learner: Learner, data: TrainingSet, pool: Pool | None
    ) -> Ensemble:
        n_new, judges = self.n_estimators - len(ensemble), ensemble.judges
        total = n_new if judges is None else 2 * n_new
        with Progress(self.verbose, type(self).__name__, total) as progress:
            work = self.n_jobs, progress
            if judges is not None:  # First, since their votes may end the fit early.
                judges = judges.with_new_members(n_new, learner, data, pool, *work)
                ensemble, pool = replace(ensemble, judges=judges), None
                n_new = len(judges) - len(ensemble)
            return ensemble.with_new_members(n_new, learner, data, pool, *work)

    def _resumes(self) -> bool:
        return self.warm_start and self.__sklearn_is_fitted__()

    def _no_members(self, data: TrainingSet) -> Ensemble:
        """Encode the table if skoob's trees are to read it, and plan the bags."""
        schema = data.table.schema if self._grows_trees() else None
        bags = self._plan_bags(data, resolve_seed(self.random_state))
        free = self._free_arguments
        self._provenance = Provenance.of(self, free, data, encoded=bool(schema))
        if self.time is None and self.horizon is None:
            return Ensemble([], bags, schema)
        if self.time is None:
            raise ValueError("horizon needs time. Name the column that holds it.")
        column, times = find_time_column(data.table, self.time)
        horizon = read_horizon(self.horizon, column)
        earlier = plan_in_time(data, column, times, horizon, bags.seed, self._plan_bags)
        return Ensemble([], bags, schema, judges=Ensemble([], earlier, schema))

    def _judge_in_time(
        self, data: TrainingSet, column: TimeColumn, times: np.ndarray, pool: Pool
    ) -> Ensemble:
        """Grow and pool a few of the members that `time` would have added."""
        bags, silent = self._ensemble.bags, Progress(0, "", 0)
        earlier = plan_in_time(data, column, times, None, bags.seed, self._plan_bags)
        n_judges, learner = min(len(self._ensemble), 100), self._learner(data, bags)
        judges = Ensemble([], earlier, self._ensemble.schema)
        return judges.with_new_members(
            n_judges, learner, data, pool, self.n_jobs, silent
        )

    def _kept_members(self, data: TrainingSet) -> Ensemble:
        """Return the fitted ensemble, if new members would belong with it."""
        self._provenance.require_same(self, self._free_arguments, data)
        require_growth(len(self._ensemble), self.n_estimators)
        self._table(data.table.raw)
        return self._ensemble

    def _member(self) -> BaseEstimator:
        """Return the unfitted member."""
        raise NotImplementedError

    def _plan_bags(self, data: TrainingSet, seed: int) -> BagPlan:
        raise NotImplementedError

    def _grows_trees(self) -> bool:
        """Whether the members are skoob's trees, which read the encoded table."""
        return type(self._member()) in (TreeClassifier, TreeRegressor)

    def _learner(self, data: TrainingSet, bags: BagPlan) -> Learner:
        if self._grows_trees():
            return make_tree_learner(self._member(), data, self.n_jobs)
        return CloneLearner(self._member())

    def _metric(self, data: TrainingSet) -> Metric:
        if not callable(self.oob_score):
            return make_metric(self.scoring, data)
        if self.scoring is not None:
            raise ValueError(
                "oob_score and scoring both name a metric. Set oob_score=True."
            )
        # As scikit-learn calls it: on labels, and not negated.
        return make_metric(make_scorer(self.oob_score), data)

    def _decide(self, data: TrainingSet, pool: Pool) -> FoldDecisions:
        """Learn from the out-of-bag votes how votes become predictions."""
        return BY_VOTES

    def _mean_outputs(self, X: TableLike) -> np.ndarray:
        self._require_fit()
        table = self._table(X, self._ensemble.schema)
        return self._ensemble.mean_outputs(table, self.n_jobs)

    @property
    def estimators_(self) -> list[BaseEstimator]:
        """The fitted members."""
        self._require_fit()
        return self._ensemble.estimators()

    @property
    def estimators_samples_(self) -> list[np.ndarray]:
        """The rows that each member saw, with repeats; rebuilt at each access."""
        self._require_fit()
        pieces, draw = spans(0, len(self._ensemble), 16), self._ensemble.bags.draw
        return [rows for piece in pieces for rows in draw(*piece).samples()]

    def __sklearn_tags__(self) -> Tags:
        return adopt_input_tags(super().__sklearn_tags__(), self._member())


class EnsembleClassifierMixin(ProbabilityMixin, ClassifierMixin):
    """Predicts classes from the members' mean."""

    def predict_proba(self, X: TableLike) -> np.ndarray:
        """Return the members' mean probabilities, after any calibration."""
        votes = self._mean_outputs(X)
        return self._ensemble.decisions.final.probabilities(votes)

    def predict(self, X: TableLike) -> np.ndarray:
        """Return the most probable class, or the one that a `threshold` picks."""
        votes = self._mean_outputs(X)
        return self.classes_[self._ensemble.decisions.final.decide(votes)]


class EnsembleRegressorMixin(RegressorMixin):
    """Predicts numbers from the members' mean."""

    def predict(self, X: TableLike) -> np.ndarray:
        """Return the members' mean prediction."""
        return self._mean_outputs(X)[:, 0]


def require_growth(n_fitted: int, n_estimators: int) -> None:
    if n_estimators < n_fitted:
        raise ValueError(
            f"Cannot warm-start: n_estimators={n_estimators} is below the {n_fitted} "
            "members already fitted. Raise it, or set warm_start=False."
        )


def publish_pool(
    estimator: BaseEstimator,
    ensemble: Ensemble,
    pool: Pool,
    data: TrainingSet,
    metric: Metric,
) -> None:
    """Set the out-of-bag attributes that ensembles and the tracker all have."""
    predictions = ensemble.judging.decisions.apply(pool.means(), data)
    if data.target.classifies:
        estimator.oob_decision_function_ = predictions.outputs
    else:
        estimator.oob_prediction_ = predictions.predicted()
    estimator.oob_counts_ = pool.counts
    estimator.oob_score_ = metric.out_of_bag(predictions)
    facts = describe_time(ensemble, data, metric, estimator.n_jobs)
    rows = ScoredRows.of(predictions, ensemble.judging, data, metric, facts)
    estimator._scored_rows = rows
