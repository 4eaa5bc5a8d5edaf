"""Data-OOB: a row's value is its mean score from the members that never saw it."""

import warnings
from dataclasses import KW_ONLY, dataclass
from typing import Any, ClassVar, Self

import numpy as np

from .._core.estimator import atomic, public_estimator
from .._core.pool import Pool
from .._core.spread import Moments, add_moments
from .._core.target_errors import ScaledVotes
from .._core.target_scale import TargetScale, target_scales
from .._data import TrainingSet
from .._data.frames import frame_library, make_frame
from .._engine.trees.votes import Votes
from .._utils.arguments import (
    BOOLEAN,
    CALLABLE,
    NONE,
    Rule,
    Rules,
    check_argument,
    number,
    one_of,
)
from ..ensemble._wrapper import PredictingWrapper
from ._issues import LabelIssues
from ._label_noise import MAX_FLIP_RATE, find_label_issues
from ._leaf_mates import add_leaf_mate_votes
from ._point_scores import (
    CLASS_SCORES,
    NUMBER_SCORES,
    PointScore,
    add_scores,
    mean_intervals,
    read_point_score,
)
from ._ranks import percentiles_within
from ._row_index import holds_text, load_index, save_index
from ._target_outliers import find_target_outliers

_LEVEL = Rule(
    "a number above 0 and below 1",
    lambda value: number(0, 1).accepts(value) and value not in (0, 1),
)


@dataclass(eq=False)
class _ValuePool(Pool):
    """Also keeps the moments of each row's point scores."""

    score: PointScore
    moments: Moments

    def add(self, votes: Votes, data: TrainingSet) -> None:
        super().add(votes, data)  # Also checks the shapes for the kernels.
        add_scores(self.score, votes, data, self.moments)


@dataclass(eq=False)
class _ClassPool(_ValuePool):
    """Also sums the leaf-mate votes that labels are judged by."""

    mate_votes: np.ndarray

    def add(self, votes: Votes, data: TrainingSet) -> None:
        super().add(votes, data)
        add_leaf_mate_votes(votes, data, self.mate_votes)

    def find_issues(self, data: TrainingSet) -> LabelIssues:
        issues = find_label_issues(
            self.mate_votes, self.counts, data.y, data.weights, data.groups
        )
        low, high = issues.noise_rate_range
        if high - issues.noise_rate > MAX_FLIP_RATE:
            warnings.warn(
                "The out-of-bag votes cannot tell wrong labels from classes that "
                f"overlap: from {low:.0%} to {high:.0%} of the labels may be wrong. "
                "issue_proba_ still ranks the rows. More rows, or columns that "
                "predict the label better, would narrow this.",
                stacklevel=2,
            )
        return issues


@dataclass(eq=False)
class _NumberPool(_ValuePool):
    """Also keeps the moments of the votes on each scale, to judge targets by."""

    scaled: list[tuple[TargetScale, Moments]]

    def add(self, votes: Votes, data: TrainingSet) -> None:
        super().add(votes, data)
        numbers = votes.dense()[:, 0]
        for scale, moments in self.scaled:
            add_moments(votes.rows, scale.to_scores(numbers), moments)

    def find_issues(self, data: TrainingSet) -> LabelIssues:
        votes = [ScaledVotes(at, m.means(), m.deviations()) for at, m in self.scaled]
        return find_target_outliers(votes, data.y, data.weights)


def _new_pool(data: TrainingSet, score: PointScore) -> _ClassPool | _NumberPool:
    shared = {"score": score, "moments": Moments.empty(data.n_rows)}
    if data.target.classifies:
        mate_votes = np.zeros((data.n_rows, data.n_outputs))
        return _ClassPool.empty(data, mate_votes=mate_votes, **shared)
    own, log, _ = target_scales(data.y[data.row_weights > 0])
    scaled = [(scale, Moments.empty(data.n_rows)) for scale in (own, log)]
    return _NumberPool.empty(data, scaled=scaled, **shared)


@public_estimator
class DataOOBScorer(PredictingWrapper):
    """Values each training row, and finds wrong labels, from one bagged fit.

    A row's value is its mean score from the members that never saw it (Data-OOB; Kwon
    and Zou, 2023). It predicts and scores as its ensemble does.

    Parameters
    ----------
    estimator : estimator, default=None
        A bagged ensemble, a fitted one in a `FrozenEstimator`, or any other estimator,
        which is then bagged. None is `ForestClassifier(500)`; for regression pass
        `ForestRegressor()`.
    n_estimators : int, default=None
        The number of members; None leaves the ensemble's own.
    point_score : str, callable or None, default=None
        How one member's prediction for one row is scored; larger is better. For
        classes: "correctness" (the default), "probability" of the given label,
        "neg_brier_score" or "neg_log_loss", as in scikit-learn. For regression:
        "neg_squared_error" (the default) or "neg_absolute_error". A function of
        `(y_true, y_pred)` gets arrays and returns one number per row; if its second
        argument is named like `y_proba`, it gets a column per class. Label issues do
        not depend on this choice.
    n_jobs : int, default=None
        The number of workers. It never changes a result.
    random_state : int, RandomState or None, default=None
        Seeds the ensemble; None leaves its own seed.
    verbose : int, default=0
        Whether to show a progress bar.

    Attributes
    ----------
    values_ : ndarray of shape (n_samples,)
        Each row's mean point score; NaN if it was never out of bag.
    counts_ : ndarray of shape (n_samples,)
        How many members judged each row.
    variances_ : ndarray of shape (n_samples,)
        The variance of their scores.
    class_percentiles_ : ndarray of shape (n_samples,)
        The value's rank within the row's class, or in regression among all rows,
        from 0 to 100. Values follow class size; these do not.
    issue_proba_ : ndarray of shape (n_samples,)
        The probability that the label is wrong, discounted where classes overlap, or
        that the target is wild or unrelated to its row.
    label_issues_ : ndarray of bool of shape (n_samples,)
        The rows whose label is more likely wrong than right.
    suggested_labels_ : ndarray of shape (n_samples,)
        The given labels, with a likelier one in each flagged row.
    noise_rate_ : float
        The mean of `issue_proba_`: the estimated share of wrong labels.
    noise_rate_range_ : tuple of two floats
        The least and the greatest share that the data allows. It is wide where wrong
        labels cannot be told from rows that are hard to predict.
    estimator_ : estimator
        The fitted ensemble.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from skoob import DataOOBScorer
    >>> X, y = load_iris(return_X_y=True)
    >>> y[7] = 2
    >>> scorer = DataOOBScorer(random_state=0).fit(X, y)
    >>> print(scorer.values_[7], scorer.label_issues_[7], scorer.suggested_labels_[7])
    0.0 True 0
    """

    _needs_every_row = True
    _rules: ClassVar[Rules] = {
        **PredictingWrapper._rules,
        "point_score": (NONE, one_of(*CLASS_SCORES, *NUMBER_SCORES), CALLABLE),
    }

    estimator: Any = None
    n_estimators: int | None = None
    _: KW_ONLY
    point_score: Any = None
    n_jobs: int | None = None
    random_state: Any = None
    verbose: int = 0

    @atomic
    def fit(
        self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None
    ) -> Self:
        """Fit the ensemble, value the rows and look for wrong labels.

        Weights act on the members and on the noise model; a row of weight zero is
        judged, but judges no other. With `groups`, no row is judged by its own group.
        """
        return self._fit(self._training_set(X, y, sample_weight, groups))

    def _fit(self, data: TrainingSet) -> Self:
        pool = _new_pool(data, read_point_score(self.point_score, data))
        self._fit_ensemble(data, pool)
        self._publish_values(pool, data)
        self._publish_issues(pool.find_issues(data), data)
        self._labels = data.target.labels
        self._library = frame_library(data.table.raw)
        self._index = save_index(data.table.raw)
        return self

    def _publish_values(self, pool: _ValuePool, data: TrainingSet) -> None:
        means = pool.moments.means()
        self.variances_ = np.where(pool.counts, pool.moments.variances(), np.nan)
        self._bounds = np.array([pool.score.low, pool.score.high])
        self.values_, self.counts_ = np.clip(means, *self._bounds), pool.counts
        strata = data.target.strata
        self.class_percentiles_ = percentiles_within(self.values_, strata)

    def _publish_issues(self, issues: LabelIssues, data: TrainingSet) -> None:
        self.issue_proba_, self.label_issues_ = issues.proba, issues.flags
        self.suggested_labels_ = data.target.decode(issues.suggested)
        self.noise_rate_ = issues.noise_rate
        self.noise_rate_range_ = issues.noise_rate_range

    def confidence_interval(self, level: float = 0.95) -> tuple[np.ndarray, np.ndarray]:
        """Return the lower and upper ends of an interval around each value.

        It says where the value would settle with endless members, not on other data.
        It stays within the score's range, and has width even if all members agree.
        """
        self._require_fit()
        check_argument("confidence_interval", "level", level, _LEVEL)
        return mean_intervals(
            self.values_, self.variances_, self.counts_, self._bounds, level
        )

    def to_frame(self, level: float = 0.95, *, flagged: bool = False) -> Any:
        """Return the results as a table with the rows, and row index, of `X`.

        With `flagged`, it is a list to review: the flagged rows alone, likeliest
        first, with their position in `X`, both labels and `issue_proba`.
        """
        low, high = self.confidence_interval(level)
        check_argument("to_frame", "flagged", flagged, BOOLEAN)
        if flagged:
            return self._flagged_frame()
        columns = {
            "label": self._labels,
            "value": self.values_,
            "low": low,
            "high": high,
            "count": self.counts_,
            "variance": self.variances_,
            "class_percentile": self.class_percentiles_,
            "issue_proba": self.issue_proba_,
            "label_issue": self.label_issues_,
            "suggested_label": self.suggested_labels_,
        }
        return make_frame(self._library, columns, load_index(self._index))

    def __getstate__(self) -> dict[str, Any]:
        state = super().__getstate__()
        return state | {"_index": []} if holds_text(state.get("_index", [])) else state

    def _flagged_frame(self) -> Any:
        rows, index = self._flagged_rows(), load_index(self._index)
        columns = {
            "position": rows,
            "label": self._labels[rows],
            "suggested_label": self.suggested_labels_[rows],
            "issue_proba": self.issue_proba_[rows],
        }
        return make_frame(
            self._library, columns, None if index is None else index[rows]
        )

    def _flagged_rows(self) -> np.ndarray:
        """List the flagged rows, likeliest first."""
        rows = np.flatnonzero(self.label_issues_)
        return rows[np.argsort(-self.issue_proba_[rows], kind="stable")]
