"""Sets of classes, and calibrated probabilities, from one bagged fit."""

from dataclasses import KW_ONLY, replace
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np

from .._bags import CrossFitted, Folds, cross_fit
from .._core.decision import DecisionLearner, FoldDecisions, half_a_vote
from .._core.ensemble import Ensemble
from .._core.estimator import atomic, public_estimator
from .._core.metrics import Predictions
from .._core.pool import Pool
from .._data import TrainingSet
from .._utils.arguments import BOOLEAN, NONE, Rules, one_of
from ..ensemble._sources import read_ensemble
from ..tree._helper import (
    ask_helper_forest,
    fit_helper_forest,
    has_columns,
    read_columns,
)
from ..tree._trees import TreeClassifier
from ._base import BaseConformal
from ._scores import (
    LEAF_ROWS,
    N_FOLDS,
    Scores,
    judged_weights,
    read_level,
    warn_of_too_few,
)

# Fully grown trees give many rows of a rare class no vote at all, and a set could then
# never rule that class out. This much of a small forest's votes ranks those rows.
_SMOOTH_SHARE = 0.1


class _Calibration(NamedTuple):
    pool: Pool
    folds: Folds
    smoother: Ensemble | None
    margins: np.ndarray
    scores: CrossFitted[list[Scores]]


@public_estimator
class OOBConformalClassifier(BaseConformal):
    """A bagged classifier with a set of classes for each row, calibrated out of bag.

    A set holds the true class at the stated rate, for rows of a rare class as for any
    other, and more often where a single class does better. That is an average over new
    rows like the training rows. If `X` has dates, or the ensemble has `time`, a later
    row's set is widened to what forecasts of the last training rows needed.

    Parameters
    ----------
    estimator : classifier, default=None
        A bagged ensemble from skoob or scikit-learn, a fitted one in a
        `FrozenEstimator`, or any other classifier, which is then bagged. None is
        `ForestClassifier(n_estimators=500)`.
    n_estimators : int, default=None
        The number of members. None leaves the ensemble's own, as it does for `n_jobs`
        and `random_state`.
    confidence_level : float, default=0.9
        The share of true classes that sets are to hold, unless a call names another.
    by_class : bool, default=True
        Whether that share holds for each class. If False it holds over all rows: sets
        are smaller, and may always miss a rare class.
    calibration : {"sigmoid", "isotonic"} or None, default="sigmoid"
        The curve from votes to `predict_proba`, learnt out of bag; `predict` is then
        the most probable class. None leaves both as the ensemble has them. A set always
        holds that class.
    n_jobs : int, default=None
        The number of workers. It never changes a result.
    random_state : int, RandomState or None, default=None
        Seeds the bags and the members.
    verbose : int, default=0
        Whether to show a progress bar.

    Attributes
    ----------
    estimator_ : estimator
        The fitted ensemble.
    oob_sets_ : ndarray of shape (n_samples, n_classes)
        Each training row's set at `confidence_level`, from the members that never saw
        it and calibrated on other rows. A row that was never out of bag has them all.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from skoob import OOBConformalClassifier
    >>> iris = load_iris()
    >>> model = OOBConformalClassifier(confidence_level=0.97, random_state=0)
    >>> model = model.fit(iris.data, iris.target_names[iris.target])
    >>> (held,) = model.predict_set([[6.1, 2.8, 4.9, 1.6]])
    >>> model.classes_[held].tolist()
    ['versicolor', 'virginica']
    """

    _task = "classifier"
    _rules: ClassVar[Rules] = {
        **BaseConformal._rules,
        "by_class": (BOOLEAN,),
        "calibration": (NONE, one_of("sigmoid", "isotonic")),
    }

    estimator: Any = None
    n_estimators: int | None = None
    _: KW_ONLY
    confidence_level: float = 0.9
    by_class: bool = True
    calibration: str | None = "sigmoid"
    n_jobs: int | None = None
    random_state: Any = None
    verbose: int = 0

    @atomic
    def fit(
        self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None
    ) -> Self:
        """Fit the ensemble, and learn from its out-of-bag votes how far to trust them.

        With `sample_weight`, coverage is a share of the weight. With `groups`, it is
        for the rows of new groups.
        """
        data = self._training_set(X, y, sample_weight, groups)
        own, within, later = self._calibrate_twice(data, Pool.empty, self._calibrate)
        self._smoother, self._scores = within.smoother, within.scores.final
        self._later = later and later.scores.final
        decisions, level = self._decide(own, data), self.confidence_level
        self._decision, decided = decisions.final, decisions.decide(own.pool.means())
        self._warn_if_unbounded(level)
        self.oob_sets_ = own.scores.out_of_fold(
            lambda others, rows: _sets(
                own.margins[rows], decided[rows], _cuts(others, level)
            )
        )
        return self

    def _calibrate(
        self, ensemble: Ensemble, pool: Pool, data: TrainingSet
    ) -> _Calibration:
        votes, seed = pool.means(), self._seed()
        smoother, smooth = self._fit_smoother(ensemble, data, votes, seed)
        margins, weights = _margins(votes, smooth), judged_weights(pool.counts, data)
        own = margins[np.arange(data.n_rows), data.y]
        folds = ensemble.bags.folds(data, N_FOLDS, seed)
        scores = cross_fit(lambda rows: self._sort(own, weights * rows, data), folds)
        return _Calibration(pool, folds, smoother, margins, scores)

    def _decide(self, own: _Calibration, data: TrainingSet) -> FoldDecisions:
        pool = own.pool
        if self.calibration is None or not judged_weights(pool.counts, data).any():
            return read_ensemble(self.estimator_).decisions
        learner = DecisionLearner.read(self.calibration, None, None, data)
        learner = replace(learner, smoothing=half_a_vote(pool.counts))
        votes = Predictions(data.target, pool.means(), data.weights)
        return learner.cross_fit(votes, own.folds)

    def _fit_smoother(
        self, ensemble: Ensemble, data: TrainingSet, votes: np.ndarray, seed: int
    ) -> tuple[Ensemble | None, np.ndarray]:
        """Return the small forest and its out-of-bag votes, or else the ensemble's."""
        if ensemble.bags.ordered or not has_columns(ensemble, data.table):
            return None, votes
        tree = TreeClassifier(
            criterion="entropy",
            min_samples_leaf=LEAF_ROWS,
            max_features="sqrt",
            class_weight="balanced",
        )
        inputs = read_columns(ensemble, data.table), data.target, data.weights
        forest, smooth = fit_helper_forest(
            tree, *inputs, data, ensemble.bags, seed=seed, n_jobs=self._workers()
        )
        return forest, np.where(np.isnan(smooth), votes, smooth)

    def _sort(
        self, margins: np.ndarray, weights: np.ndarray, data: TrainingSet
    ) -> list[Scores]:
        """Return the true classes' margins: for each class, or all in one."""
        groups, parts = data.given_groups, [np.arange(data.n_rows)]
        if self.by_class:
            parts = np.split(np.argsort(data.y), np.bincount(data.y).cumsum()[:-1])
        return [
            Scores.of(margins[at], weights[at], None if groups is None else groups[at])
            for at in map(np.sort, parts)
        ]

    def predict_set(self, X: Any, confidence_level: float | None = None) -> np.ndarray:
        """Return booleans of shape (rows, classes), true for the classes in each set.

        A class with too few training rows for the level is in every set. No set is
        empty: it holds the class that `predict` gives.
        """
        level = read_level(self, confidence_level)
        ensemble, table = self._read_new(X)
        votes = smooth = ensemble.mean_outputs(table, self._workers())
        if self._smoother is not None:
            columns = read_columns(ensemble, table)
            smooth = ask_helper_forest(self._smoother, columns, self._workers())
        self._warn_if_unbounded(level)
        decided = self._decision.decide(votes)
        sets = _sets(_margins(votes, smooth), decided, _cuts(self._scores, level))
        if len(rows := self._later_rows(table)) and self._later:
            # A class with few of the last rows goes by the least of their margins.
            least = [each.values.min(initial=np.inf) for each in self._later]
            cuts = np.maximum(_cuts(self._later, level), least)
            sets[rows] |= _sets(_margins(votes, votes)[rows], decided[rows], cuts)
        return sets

    def predict_proba(self, X: Any) -> np.ndarray:
        """Return probabilities, calibrated out of bag."""
        votes = self._votes(X)
        return self._decision.probabilities(votes)

    def predict(self, X: Any) -> np.ndarray:
        """Return the most probable class; without `calibration`, the ensemble's."""
        votes = self._votes(X)
        return self.classes_[self._decision.decide(votes)]

    def _votes(self, X: Any) -> np.ndarray:
        ensemble, table = self._read_new(X)
        return ensemble.mean_outputs(table, self._workers())

    def _warn_if_unbounded(self, level: float) -> None:
        short = np.flatnonzero(np.isinf(_cuts(self._scores, level)))
        if len(short) and len(self._scores) == 1:
            warn_of_too_few("Every set holds every class", self._scores[0])
        elif len(short):
            labels = self.classes_[short].tolist()
            outcome = f"Every set holds {labels[:20]}{' and more' * (len(labels) > 20)}"
            warn_of_too_few(outcome, self._scores[short[0]], f" of {labels[0]!r}")


def _margins(votes: np.ndarray, smooth: np.ndarray) -> np.ndarray:
    """Return each class's share of the votes for it and for its best rival."""
    votes = votes + _SMOOTH_SHARE * (smooth - votes)
    second, first = np.partition(votes, -2, axis=1)[:, -2:].T[:, :, None]
    return votes / (votes + np.where(votes == first, second, first))


def _sets(margins: np.ndarray, decided: np.ndarray, cuts: np.ndarray) -> np.ndarray:
    """Return the classes whose margins are at their cuts or above, and the decided."""
    # Equal votes, summed over other members, differ by rounding. No votes give all.
    sets = ~(margins < cuts - 1e-9)
    sets[np.arange(len(sets)), decided] = True
    return sets


def _cuts(scores: list[Scores], level: float) -> np.ndarray:
    return np.array([each.lower_bound(level) for each in scores])
