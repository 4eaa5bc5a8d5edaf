"""A search over arguments that judges each candidate by its out-of-bag score."""

import math
import time
import warnings
from collections.abc import Sequence
from dataclasses import KW_ONLY, replace
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import BaseEstimator, MetaEstimatorMixin
from sklearn.model_selection import ParameterGrid, ParameterSampler
from sklearn.utils import ClassifierTags, RegressorTags, Tags, column_or_1d, get_tags
from sklearn.utils.metaestimators import available_if
from sklearn.utils.multiclass import unique_labels

from .._core.clones import final_step
from .._core.estimator import Estimator, adopt_input_tags, atomic, public_estimator
from .._core.metrics import Metric, Predictions
from .._core.scoring import find_pos_label, make_metrics, positive_class
from .._data import TrainingSet, read_training_set
from .._data.target import ClassTarget
from .._utils.arguments import (
    ESTIMATOR,
    NONE,
    SCORERS,
    Rule,
    Rules,
    check_arguments,
    instance,
    integer,
    is_several,
    one_of,
)
from .._utils.parallel import Progress
from .._utils.random import resolve_seed
from .._utils.types import ColumnLike, Params, Scoring, Seed, TableLike
from ..ensemble._sources import read_ensemble
from ._candidates import (
    Candidate,
    Fitter,
    in_sharing_order,
    make_candidate,
    seed_ensemble,
)
from ._optimism import estimate_optimism, make_rescorer
from ._pipelines import LeakError, final_prefix
from ._results import Outcome, Standings, report_failures, tabulate


@public_estimator
class OOBSearchCV(MetaEstimatorMixin, Estimator):
    """Choose an ensemble's arguments by out-of-bag score, with one fit per candidate.

    Candidates draw the same bags, and those that differ only in `n_estimators` share
    their members. The winner is already fitted on all rows, so nothing is refitted.
    Its score is corrected for being the best as in Tsamardinos et al. (2018).

    Parameters
    ----------
    estimator : estimator
        A bagged ensemble from skoob or scikit-learn, or a `Pipeline` that ends in one.
        Earlier steps get no labels; one that needs them, or resamples, is refused.
    param_grid : dict or list of dict
        Lists of values by argument name; with `n_iter`, also distributions.
    n_iter : int, default=None
        How many settings to draw. None tries the whole grid.
    scoring : str, callable, list of str, dict or None, default=None
        One metric or several. None is the ensemble's own `scoring`, and failing that
        accuracy, or R² for regression.
    refit : True or str, default=True
        With several metrics, the one that picks the winner. True is the first.
    error_score : "raise" or float, default=np.nan
        The score of a candidate that fails, or "raise" to let its error through.
    n_jobs : int, default=None
        The number of workers of each ensemble; None leaves its own.
    random_state : int, RandomState or None, default=None
        Seeds the ensembles and the draws. None leaves an ensemble's own seed.
    verbose : int, default=0
        Whether to show a progress bar with the best score so far.

    Attributes
    ----------
    cv_results_ : dict
        As in `GridSearchCV`, with the out-of-bag rows as the only split.
    best_estimator_, best_params_, best_index_
        The fitted winner, its setting, and its position in `cv_results_`.
    best_score_ : float
        Its out-of-bag score, which is optimistic for being the highest.
    corrected_score_ : float
        `best_score_` less that optimism: the figure to report.

    Examples
    --------
    >>> from sklearn.datasets import load_wine
    >>> from skoob import ForestClassifier, OOBSearchCV
    >>> grid = {"min_samples_leaf": [1, 50]}
    >>> search = OOBSearchCV(ForestClassifier(), grid, random_state=0)
    >>> search.fit(*load_wine(return_X_y=True)).best_params_
    {'min_samples_leaf': 1}
    >>> search.corrected_score_ > 0.95
    True
    """

    __metadata_request__fit: ClassVar = {"groups": True}
    _rules: ClassVar[Rules] = {
        "estimator": (ESTIMATOR,),
        "param_grid": (instance("a dict, or a list of dicts", dict, list, tuple),),
        "n_iter": (NONE, integer(1)),
        "scoring": SCORERS,
        "refit": (
            Rule("True (the winner is always kept)", lambda value: value is True),
            instance("a metric's name", str),
        ),
        "error_score": (one_of("raise"), instance("a number", int, float, np.number)),
    }

    estimator: BaseEstimator
    param_grid: Params | Sequence[Params]
    n_iter: int | None = None
    _: KW_ONLY
    scoring: Scoring | None = None
    refit: bool | str = True
    error_score: Any = np.nan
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
        """Fit and score every candidate, and keep the best.

        `sample_weight` and `groups` go to the ensemble, the scores and the correction.
        """
        check_arguments(self, self._rules)
        seed = self._resolve_seed()
        settings = self._settings(seed)
        candidates = [self._candidate(*each, seed) for each in enumerate(settings)]
        data = read_training_set(
            X, y, sample_weight, groups, classify=self._classifies()
        )
        pos_label = find_pos_label(self.estimator)
        metrics = make_metrics(self._scoring(), data, pos_label)
        deciding = self._deciding_name(metrics)
        standings = self._judge(candidates, data, metrics, deciding)
        outcomes = [outcome for _, outcome in sorted(standings.outcomes.items())]
        report_failures(outcomes, self.error_score)
        self._adopt(data)
        self._positive = positive_class(data, pos_label)
        self.cv_results_ = tabulate(settings, outcomes, is_several(self.scoring))
        self.best_estimator_ = standings.best_model
        self.best_index_ = best = standings.best_position
        self.best_params_, self.best_score_ = settings[best], standings.best_score
        plan = read_ensemble(final_step(self.best_estimator_)).judging.bags
        # Another seed than the ensembles', so that resamples are not their bags.
        self.corrected_score_ = self.best_score_ - estimate_optimism(
            standings.rescorers, best, metrics[deciding], plan, data, seed + 2**32
        )
        if math.isnan(self.best_score_):
            warnings.warn(
                "No candidate has an out-of-bag score, so the first that fitted is "
                "kept. Check that rows of every class are out of bag.",
                stacklevel=3,
            )
        return self

    def _resolve_seed(self) -> int:
        state = self.random_state
        own = getattr(final_step(self.estimator), "random_state", None)
        if state is None and integer(0, 2**32 - 1).accepts(own):
            state = own
        return resolve_seed(state) % 2**32

    def _settings(self, seed: int) -> list[Params]:
        grid = self.param_grid
        if self.n_iter is not None:
            return list(ParameterSampler(grid, self.n_iter, random_state=seed))
        for part in [grid] if isinstance(grid, dict) else grid:
            for name in part if isinstance(part, dict) else ():
                if hasattr(part[name], "rvs"):
                    raise ValueError(
                        f"param_grid has a distribution for {name!r}. Set n_iter to "
                        "the number of draws, or pass a list."
                    )
        if not (settings := list(ParameterGrid(grid))):
            raise ValueError("param_grid is an empty list. Pass at least one dict.")
        return settings

    def _candidate(self, position: int, params: Params, seed: int) -> Candidate:
        candidate = make_candidate(position, self.estimator, params)
        ensemble, prefix = final_step(candidate.model), final_prefix(candidate.model)
        if self.random_state is not None and f"{prefix}random_state" not in params:
            ensemble.random_state = seed
        seed_ensemble(ensemble, fallback=seed)
        if self.n_jobs is not None:
            ensemble.n_jobs = self.n_jobs
        return candidate

    def _scoring(self) -> Scoring | None:
        own = getattr(final_step(self.estimator), "scoring", None)
        return own if self.scoring is None else self.scoring

    def _deciding_name(self, metrics: dict[str, Metric]) -> str:
        if self.refit is True or not is_several(self.scoring):
            return next(iter(metrics))
        if self.refit not in metrics:
            raise ValueError(
                f"refit={self.refit!r} is not in scoring. Use one of {list(metrics)}."
            )
        return str(self.refit)

    def _judge(
        self,
        candidates: list[Candidate],
        data: TrainingSet,
        metrics: dict[str, Metric],
        deciding: str,
    ) -> Standings:
        fitter, standings = Fitter(data), Standings()
        title = type(self).__name__
        with Progress(self.verbose, title, len(candidates), "candidate") as progress:
            for candidate in in_sharing_order(candidates):
                position = candidate.position
                outcome, fitted = self._try(candidate, fitter, metrics)
                standings.outcomes[position] = outcome
                if fitted is not None:
                    standings.enter(position, fitted[0], outcome.scores[deciding])
                    if not math.isnan(outcome.scores[deciding]):
                        rescorer = make_rescorer(metrics[deciding], fitted[1])
                        standings.rescorers[position] = rescorer
                del fitted  # A loser's members go before the next are grown.
                progress.advance(1, standings.describe)
        return standings

    def _try(
        self, candidate: Candidate, fitter: Fitter, metrics: dict[str, Metric]
    ) -> tuple[Outcome, tuple[BaseEstimator, Predictions] | None]:
        started = time.perf_counter()
        try:
            model, oob = fitter.fit(candidate)
            fitted = time.perf_counter()
            scores = {name: metric.out_of_bag(oob) for name, metric in metrics.items()}
        except Exception as error:
            if self.error_score == "raise" or isinstance(error, LeakError):
                raise
            scores = dict.fromkeys(metrics, self.error_score)
            return Outcome(scores, time.perf_counter() - started, 0.0, error), None
        times = fitted - started, time.perf_counter() - fitted
        return Outcome(scores, *times), (model, oob)

    def predict(self, X: TableLike) -> np.ndarray:
        """Predict with the best model."""
        self._check_labels(X)
        return self.best_estimator_.predict(X)

    @available_if(lambda self: self._classifies())
    def predict_proba(self, X: TableLike) -> np.ndarray:
        """Return the best model's probabilities."""
        self._check_labels(X)
        return self.best_estimator_.predict_proba(X)

    def score(
        self, X: TableLike, y: ColumnLike, sample_weight: ColumnLike | None = None
    ) -> float:
        """Score the best model on the data given, by the metric that picked it."""
        predicted = self.predict(X)
        if self._classifies():
            data, predictions = self._read_classes(X, y, sample_weight, predicted)
        else:
            data = read_training_set(X, y, sample_weight, None, classify=False)
            predictions = Predictions(data.target, predicted[:, None], data.weights)
        pos_label: Any = self.classes_[self._positive] if data.n_outputs == 2 else None
        metrics = make_metrics(self._scoring(), data, pos_label)
        return metrics[self._deciding_name(metrics)](predictions)

    def _read_classes(
        self,
        X: TableLike,
        y: ColumnLike,
        sample_weight: ColumnLike | None,
        predicted: np.ndarray,
    ) -> tuple[TrainingSet, Predictions]:
        """Line up test labels, which may lack classes or add some, with the model's."""
        labels = column_or_1d(y)
        classes = unique_labels(self.classes_, labels)
        numbered = np.searchsorted(classes, labels)
        # Read as numbers, since test rows may all be of one class.
        data = read_training_set(X, numbered, sample_weight, None, classify=False)
        data = replace(data, target=ClassTarget(numbered, classes))
        outputs = np.zeros((data.n_rows, len(classes)))
        outputs[:, np.searchsorted(classes, self.classes_)] = self.predict_proba(X)
        decisions = np.searchsorted(classes, predicted)
        return data, Predictions(data.target, outputs, data.weights, decisions)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        if ESTIMATOR.accepts(self.estimator):
            inner = get_tags(self.estimator)
            tags.estimator_type = inner.estimator_type
            if inner.classifier_tags is not None:
                tags.classifier_tags = ClassifierTags()
            if inner.regressor_tags is not None:
                tags.regressor_tags = RegressorTags()
        return adopt_input_tags(tags, self.estimator)
