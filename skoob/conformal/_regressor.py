"""Prediction intervals and quantiles from one bagged fit."""

from dataclasses import KW_ONLY
from typing import Any, NamedTuple, Self

import numpy as np

from .._core.ensemble import Ensemble
from .._core.estimator import atomic, public_estimator
from .._core.spread import Moments, SpreadPool, measure_moments
from .._data import TrainingSet
from ..ensemble._forest import ForestRegressor
from ._base import BaseConformal
from ._intervals import JudgedRows, Quantiles, interval_ends
from ._scales import Scales, learn_scales
from ._scores import N_FOLDS, judged_weights, read_level, warn_of_too_few


class _Calibration(NamedTuple):
    scales: Scales
    rows: JudgedRows
    quantiles: Quantiles


def _new_pool(data: TrainingSet) -> SpreadPool:
    return SpreadPool.empty(data, moments=Moments.empty(data.n_rows))


@public_estimator
class OOBConformalRegressor(BaseConformal):
    """A bagged regressor with an interval for each prediction, calibrated out of bag.

    Intervals are wide where errors are large, and lopsided if the errors are. They keep
    the target's limits and its tied values. Their coverage is an average over new rows
    like the training rows. If `X` has dates, or the ensemble has `time`, a later row's
    interval is widened to what forecasts of the last training rows needed.

    Parameters
    ----------
    estimator : regressor, default=None
        A bagged ensemble from skoob or scikit-learn, a fitted one in a
        `FrozenEstimator`, or any other regressor, which is then bagged. None is
        `ForestRegressor(n_estimators=500)`.
    n_estimators : int, default=None
        The number of members. None leaves the ensemble's own, as it does for `n_jobs`
        and `random_state`.
    confidence_level : float, default=0.9
        The share of targets that intervals are to hold, unless a call names another.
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
    oob_prediction_ : ndarray of shape (n_samples,)
        Each row's mean prediction from the members that never saw it, or NaN.
    oob_intervals_ : ndarray of shape (n_samples, 2)
        The interval around it at `confidence_level`, calibrated on other rows.

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> from skoob import OOBConformalRegressor
    >>> X, y = load_diabetes(return_X_y=True)
    >>> model = OOBConformalRegressor(random_state=0).fit(X[:300], y[:300])
    >>> low, high = model.predict_interval(X[300:]).T
    >>> round(float(((low <= y[300:]) & (y[300:] <= high)).mean()), 1)
    0.9
    """

    _task = "regressor"

    estimator: Any = None
    n_estimators: int | None = None
    _: KW_ONLY
    confidence_level: float = 0.9
    n_jobs: int | None = None
    random_state: Any = None
    verbose: int = 0

    def _default_estimator(self) -> Any:
        return ForestRegressor(n_estimators=500)

    @atomic
    def fit(
        self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None
    ) -> Self:
        """Fit the ensemble, and learn from its out-of-bag errors how far it misses.

        With `sample_weight`, coverage is a share of the weight. With `groups`, it is
        for the rows of new groups.
        """
        data = self._training_set(X, y, sample_weight, groups)
        own, within, later = self._calibrate_twice(data, _new_pool, self._calibrate)
        self._scales, _, self._quantiles = within
        self._later = later and (later.scales, later.quantiles)
        self._rows, self.oob_prediction_ = own.rows, own.rows.means.copy()
        ends = interval_ends(self.confidence_level)
        self._warn_if_unbounded(ends)
        self.oob_intervals_ = self._rows.out_of_fold(ends)
        return self

    def _calibrate(
        self, ensemble: Ensemble, pool: SpreadPool, data: TrainingSet
    ) -> _Calibration:
        weights, seed = judged_weights(pool.counts, data), self._seed()
        scales, guesses = learn_scales(
            ensemble, data, pool.moments, weights, seed, self._workers()
        )
        means, folds = pool.means()[:, 0], ensemble.bags.folds(data, N_FOLDS, seed)
        rows = JudgedRows(data.y, means, guesses, weights, data.given_groups, folds)
        return _Calibration(scales, rows, rows.learn(weights > 0))

    def predict_interval(
        self, X: Any, confidence_level: float | None = None
    ) -> np.ndarray:
        """Return each row's lower and upper bound, in an array of shape (rows, 2).

        If there were too few training rows for the level, they are infinite.
        """
        ends = interval_ends(read_level(self, confidence_level))
        return self.predict_quantiles(X, ends)

    def predict_quantiles(self, X: Any, quantiles: Any) -> np.ndarray:
        """Return quantiles of each row's target, which never cross.

        `quantiles` are probabilities, such as `[0.1, 0.5, 0.9]`. The result has a
        column for each, or one dimension for a single number.
        """
        asked = np.asarray(quantiles)
        is_numeric = asked.dtype.kind in "iuf" and asked.ndim < 2
        if not (is_numeric and ((asked >= 0) & (asked <= 1)).all()):
            raise ValueError(
                "quantiles must be a number from 0 to 1 or a list of them, such as "
                f"[0.05, 0.5, 0.95]. Got {quantiles!r}."
            )
        ensemble, table = self._read_new(X)
        n_jobs = self._workers()
        moments = measure_moments(ensemble, table, n_jobs)
        guesses = self._scales.guesses(ensemble, table, moments, n_jobs)
        self._warn_if_unbounded(probabilities := asked.astype(float).ravel())
        found = self._quantiles.predict(moments.means(), guesses, probabilities)
        if len(rows := self._later_rows(table)) and self._later:
            scales, quantiles = self._later
            guesses = scales.guesses(ensemble, table, moments, n_jobs)[:, rows]
            inputs = moments.means()[rows], guesses, probabilities
            later, usual = quantiles.predict(*inputs, finite=True), found[rows]
            is_wider = np.where(later > usual, probabilities > 0.5, probabilities < 0.5)
            found[rows] = np.where(is_wider, later, usual)
        return found if asked.ndim else found[:, 0]

    def _warn_if_unbounded(self, probabilities: np.ndarray) -> None:
        scores = self._quantiles.scores
        if np.isinf(scores.quantiles(probabilities)).any():
            warn_of_too_few("The bounds are infinite", scores)
