"""A bagged ensemble that records its out-of-bag error after every member."""

import copy
from collections.abc import Iterator
from dataclasses import KW_ONLY, replace
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils.metaestimators import available_if

from .._core.decision import Decision
from .._core.ensemble import Ensemble
from .._core.estimator import atomic, public_estimator
from .._core.scoring import find_pos_label, make_metrics
from .._data import TrainingSet
from .._data.fingerprint import (
    Provenance,
    changed_keys,
    describe_arguments,
    refuse_changed,
)
from .._data.frames import frame_library, make_frame
from .._utils.arguments import BOOLEAN, NONE, SCORERS, Rules, number
from .._utils.types import ColumnLike, Frame, Scoring, Seed, TableLike
from ..ensemble._base import FREE_ARGUMENTS, BaseEnsemble, publish_pool
from ..ensemble._sources import copy_to_extend, grow, read_ensemble
from ..ensemble._summary import Errors, SummaryMixin, confusion_matrix, summarize
from ..ensemble._wrapper import PredictingWrapper
from ._curve import Curve


@public_estimator
class OOBTrackingForest(SummaryMixin, PredictingWrapper):
    """A bagged ensemble with its out-of-bag error for every member count.

    The curve is Breiman's (2001), and its spread over seeds follows Lopes (2019). Its
    figures describe the model that `predict` uses: the fitted calibration and threshold
    of an `UnderBaggingClassifier` are applied at every count.

    Parameters
    ----------
    estimator : estimator, default=None
        A bagged ensemble from skoob or scikit-learn, a fitted one in a
        `FrozenEstimator`, or any other estimator, which is then bagged. None is
        `ForestClassifier(n_estimators=500)`; for regression pass `ForestRegressor()`.
    n_estimators : int, default=None
        The number of members; with `early_stopping`, the most. None leaves the
        ensemble's own, as it does for `n_jobs` and `random_state`.
    scoring : str, callable, list of str, dict or None, default=None
        The metrics of `oob_scores_`; the first gives `oob_score_`. None is accuracy,
        or R² for regression.
    warm_start : bool, default=False
        Whether `fit` keeps the members and the curve, and adds to them. The data,
        `scoring` and the arguments that shape members must be unchanged.
    early_stopping : bool, default=False
        Whether to stop once further members would improve each metric of `scoring` on
        new rows by less than `tol`. Without `scoring` it watches the error, and for
        classes ROC AUC too.
    tol : float, default=None
        For an error rate or a score such as ROC AUC, a difference, by default 0.002.
        For a loss such as the squared error, a share of it, by default 0.01.
    n_jobs : int, default=None
        The number of workers. It never changes a result.
    random_state : int, RandomState or None, default=None
        Seeds the bags and the members.
    verbose : int, default=0
        Whether to show a progress bar with the running error.

    Attributes
    ----------
    estimator_ : estimator
        The fitted ensemble.
    n_estimators_ : int
        The number of members fitted.
    stopped_early_ : bool
        Whether `early_stopping` found the curves settled.
    oob_errors_ : ndarray of shape (n_members,)
        Entry t - 1 is the error rate, or mean squared error, of the first t members
        together, over the rows that they cover.
    oob_error_std_ : ndarray of shape (n_members,)
        How much each entry would move under another seed, as a standard deviation.
        NaN below 8 members.
    oob_coverage_ : ndarray of shape (n_members,)
        How many rows have been out of bag at each count.
    oob_class_errors_ : ndarray of shape (n_members, n_classes)
        `oob_errors_` for each true class.
    oob_scores_ : dict of ndarray
        Each metric's curve by its name, and the member counts that they were taken at
        under "n_estimators": all if `scoring` is None, else four per doubling.
        NaN where a metric is undefined for so few members.
    oob_confusion_matrix_ : ndarray of shape (n_classes, n_classes)
        Covered rows by true class (rows) and predicted class (columns), weighted.
    oob_margins_ : ndarray of shape (n_samples,)
        Each row's share of votes for its class, less that of the best other class.
    oob_decision_function_, oob_prediction_, oob_counts_, oob_score_
        As in :class:`ForestClassifier` and :class:`ForestRegressor`.

    Examples
    --------
    >>> from sklearn.datasets import load_breast_cancer
    >>> from skoob import OOBTrackingForest
    >>> X, y = load_breast_cancer(return_X_y=True)
    >>> model = OOBTrackingForest(n_estimators=200, random_state=0).fit(X, y)
    >>> model.oob_errors_.shape
    (200,)
    >>> bool(model.oob_errors_[-1] < model.oob_errors_[4])
    True
    """

    _rules: ClassVar[Rules] = {
        **PredictingWrapper._rules,
        "scoring": SCORERS,
        "early_stopping": (BOOLEAN,),
        "tol": (NONE, number(0, 1)),
    }

    estimator: BaseEstimator | None = None
    n_estimators: int | None = None
    _: KW_ONLY
    scoring: Scoring | None = None
    warm_start: bool = False
    early_stopping: bool = False
    tol: float | None = None
    n_jobs: int | None = None
    random_state: Seed = None
    verbose: int = 0

    @atomic
    def fit(
        self,
        X: TableLike,
        y: ColumnLike,
        sample_weight: ColumnLike | None = None,
        groups: ColumnLike | None = None,
    ) -> Self:
        """Grow the ensemble, and judge each row by the members that never saw it.

        A row of weight zero is left out. With `groups`, a row is out of bag only if
        its whole group is.
        """
        resumes = (
            self.warm_start and self.__sklearn_is_fitted__() and not self._is_frozen()
        )
        schema = read_ensemble(self.estimator_).schema if resumes else None
        data = self._training_set(X, y, sample_weight, groups, schema)
        metrics = make_metrics(self.scoring, data, find_pos_label(self.estimator))
        if "n_estimators" in metrics:
            raise ValueError("scoring cannot name a metric 'n_estimators'. Rename it.")
        if self.early_stopping and self._is_frozen():
            raise ValueError(
                "early_stopping cannot shorten a frozen ensemble. Pass it unfrozen, or "
                "set early_stopping=False."
            )
        tracked = [] if self.scoring is None else list(metrics.values())
        stopping = {"early_stopping": self.early_stopping, "tol": self.tol}
        curve = Curve.empty(data, metrics=tracked, **stopping)
        if resumes:
            curve = self._resume(data, curve)
        else:
            self._fit_ensemble(data, curve)
            self._note_provenance(data)
        self._pool: Curve | None = replace(curve, metrics=[])
        self._library, ensemble = frame_library(X), read_ensemble(self.estimator_)
        self.n_estimators_, self.stopped_early_ = curve.n_members, curve.settled
        publish_pool(self, ensemble, curve, data, next(iter(metrics.values())))
        ensemble = ensemble.judging
        if data.target.classifies:
            self._publish_classes(ensemble, curve, data)
        self._publish_curves(
            self._as_predicted(ensemble, curve, data), data, [*metrics]
        )
        return self

    def _describe_scoring(self) -> dict[str, str]:
        described = describe_arguments({"scoring": self.scoring})
        if isinstance(self.scoring, dict):
            described["scoring"] += str(list(self.scoring))  # The order of the scores.
        if (pos_label := find_pos_label(self.estimator)) is not None and self.scoring:
            described["scoring"] += f" for {pos_label}"
        return described

    def _note_provenance(self, data: TrainingSet) -> None:
        """Digest what a warm start must find unchanged, where the ensemble does not."""
        self._scoring = None if self._is_frozen() else self._describe_scoring()
        self._provenance = None
        if self._scoring and not isinstance(self.estimator_, BaseEnsemble):
            wanted = self._new_estimator()
            self._provenance = Provenance.of(
                wanted, FREE_ARGUMENTS, data, encoded=False
            )

    def _resume(self, data: TrainingSet, curve: Curve) -> Curve:
        """Add members to a copy of the fitted ensemble, and return the longer curve."""
        if self._scoring is None:
            raise ValueError(
                "Cannot warm-start: the last fit read a frozen ensemble. Set "
                "warm_start=False to start afresh."
            )
        wanted, earlier = self._new_estimator(), self._pool
        estimator = copy_to_extend(self.estimator_, wanted)
        refuse_changed(changed_keys(self._scoring, self._describe_scoring()))
        if self._provenance:
            self._provenance.require_same(wanted, FREE_ARGUMENTS, data)
        curve.n_kept = self.n_estimators_
        # If the earlier curve is of no use, the members are heard again.
        same_shape = earlier and earlier.sums.shape == curve.sums.shape
        by_name = all(metric.name for metric in curve.metrics)  # A function may differ.
        if (
            earlier
            and same_shape
            and by_name
            and earlier.early_stopping == self.early_stopping
        ):
            settings: Any = {
                "metrics": curve.metrics,
                "tol": self.tol,
                "settled": False,
            }
            curve = replace(copy.deepcopy(earlier), **settings)
            curve.consider_stopping(data)
        grow(estimator, data, curve)
        self._adopt(data)
        self.estimator_ = estimator
        return curve

    def _publish_classes(
        self, ensemble: Ensemble, curve: Curve, data: TrainingSet
    ) -> None:
        judged, votes = curve.counts > 0, curve.means()
        self.oob_margins_ = np.where(judged, curve.running.margins, np.nan)
        rows = ensemble.decisions.apply(votes, data).take(np.flatnonzero(judged))
        self.oob_confusion_matrix_ = confusion_matrix(rows)

    def _as_predicted(
        self, ensemble: Ensemble, curve: Curve, data: TrainingSet
    ) -> Curve:
        """Trace the curve again if a calibration or threshold would change it.

        They are learnt after the last member, so this takes a second pass.
        """
        decisions = ensemble.decisions
        if decisions.follows_votes and not (curve.metrics and decisions.final.curves):
            return curve
        curve = Curve.empty(data, metrics=curve.metrics, decisions=decisions)
        ensemble.add_votes(curve, data, self._workers())
        return curve

    def _publish_curves(
        self, curve: Curve, data: TrainingSet, names: list[str]
    ) -> None:
        running = curve.running
        self.oob_errors_ = running.errors(data)
        self.oob_error_std_ = curve.error_spreads(data)
        self.oob_coverage_ = running.covered()
        if not data.target.classifies:
            name, scores = "r2", running.r2_scores(data)
            self._variance_explained: float | None = float(scores[-1])
        else:
            name, scores = "accuracy", 1 - self.oob_errors_
            self._variance_explained = None
            self.oob_class_errors_ = running.class_errors(data)
        counts, curves = np.arange(1, curve.n_members + 1), {name: scores}
        if self.scoring is not None:
            counts, table = curve.score_table(data)
            curves = dict(zip(names, table, strict=True))
        self.oob_scores_ = {"n_estimators": counts, **curves}

    def staged_predict(self, X: TableLike) -> Iterator[np.ndarray]:
        """Yield the predictions of the first member, the first two, and so on."""
        stages, decision = self._stages(X)
        if not self._classifies():
            return (means[:, 0] for means in stages)
        return (self.classes_[decision.decide(means)] for means in stages)

    @available_if(lambda self: self._classifies())
    def staged_predict_proba(self, X: TableLike) -> Iterator[np.ndarray]:
        """Yield the probabilities of the first member, the first two, and so on."""
        stages, decision = self._stages(X)
        return map(decision.probabilities, stages)

    def _stages(self, X: TableLike) -> tuple[Iterator[np.ndarray], Decision]:
        self._require_fit()
        ensemble = read_ensemble(self.estimator_)
        stages = ensemble.staged_outputs(self._table(X, ensemble.schema))
        return stages, ensemble.decisions.final

    def _fitted_ensemble(self) -> Ensemble:
        return read_ensemble(self.estimator_)

    def _summarize(self) -> str:
        errors = Errors(
            self.oob_errors_[-1],
            getattr(self, "oob_confusion_matrix_", None),
            self._variance_explained,
            self.oob_error_std_[-1],
        )
        scores = {name: curve[-1] for name, curve in self.oob_scores_.items()}
        del scores["n_estimators"]
        return summarize(self, self.estimator_, errors, scores)

    def to_frame(self) -> Frame:
        """Return the error curves as a dataframe, with one row per member count."""
        self._require_fit()
        columns = {
            "n_estimators": np.arange(1, self.n_estimators_ + 1),
            "coverage": self.oob_coverage_,
            "error": self.oob_errors_,
            "std": self.oob_error_std_,
        }
        for position, label in enumerate(getattr(self, "classes_", ())):
            columns[f"error_{label}"] = self.oob_class_errors_[:, position]
        return make_frame(self._library, columns)

    @property
    def estimators_(self) -> list[BaseEstimator]:
        """The fitted members."""
        self._require_fit()
        return self.estimator_.estimators_

    @property
    def estimators_samples_(self) -> list[np.ndarray]:
        """The rows that each member saw, with repeats; rebuilt at each access."""
        self._require_fit()
        return self.estimator_.estimators_samples_
