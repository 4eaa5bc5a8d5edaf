"""How a model's test score changes as rows are removed in order of value."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.base import clone, is_classifier
from sklearn.frozen import FrozenEstimator
from sklearn.metrics import check_scoring
from sklearn.utils import check_consistent_length

from .._core.clones import seeded_clone
from .._core.scoring import find_pos_label, make_metric, positive_class
from .._data import Table, TrainingSet, read_training_set
from .._data.frames import frame_library, make_frame
from .._utils.arguments import (
    BOOLEAN,
    COMMON,
    ESTIMATOR,
    SCORER,
    check_argument,
    integer,
)
from .._utils.parallel import Progress, run_in_order
from .._utils.random import resolve_seed
from ..ensemble._base import BaseEnsemble
from ._ranks import SHARE, removal_order

ORDERS = ("lowest_first", "highest_first", "random")


@dataclass(frozen=True, eq=False)
class RemovalCurve:
    """Test scores for each order of removal, each of shape (n_runs, n_fractions)."""

    fractions: np.ndarray
    lowest_first: np.ndarray
    highest_first: np.ndarray
    random: np.ndarray
    score_name: str
    library: str

    def to_frame(self) -> Any:
        """Return one row per order, run and fraction."""
        scores = np.array([getattr(self, order) for order in ORDERS])
        orders, runs, steps = np.indices(scores.shape).reshape(3, -1)
        columns = {
            "order": np.array(ORDERS, dtype=object)[orders],
            "run": runs,
            "fraction": self.fractions[steps],
            "score": scores.ravel(),
        }
        return make_frame(self.library, columns)


def removal_curve(
    estimator: Any,
    X: Any,
    y: Any,
    values: Any,
    X_test: Any,
    y_test: Any,
    *,
    fractions: Any = (0.0, 0.1, 0.2, 0.3, 0.4, 0.5),
    n_runs: int = 5,
    scoring: Any = None,
    by_class: bool = True,
    params: Mapping[str, Any] | None = None,
    n_jobs: int | None = None,
    random_state: Any = None,
    verbose: int = 0,
) -> RemovalCurve:
    """Refit and test a model without the lowest, the highest, or random rows.

    If the values are any good, removing the lowest first beats removing at random.

    Parameters
    ----------
    estimator : estimator
        The model; a clone is fitted for each order, fraction and run.
    X, y : array-like
        The training rows.
    values : array-like of shape (n_samples,)
        Their values, such as `DataOOBScorer.values_`. A row whose value is NaN is
        never removed, nor is the last row of a class.
    X_test, y_test : array-like
        The rows to score on.
    fractions : sequence of float, default=(0, 0.1, ..., 0.5)
        The shares of the rows to remove.
    n_runs : int, default=5
        Each run reseeds the model, the random order and the order of tied values.
    scoring : str, callable or None, default=None
        As for :class:`ForestClassifier`; None is the estimator's own `score`.
    by_class : bool, default=True
        Whether to remove the same share of each class. Otherwise the lowest rows
        are mostly those of the smallest class.
    params : dict, default=None
        Arguments of the estimator's `fit` with one entry per row, such as
        `sample_weight` or `groups`. They lose the same rows as `X`.
    n_jobs : int, default=None
        The number of workers. It never changes a result.
    random_state : int, RandomState or None, default=None
        Seeds the runs.
    verbose : int, default=0
        Whether to show a progress bar.

    Returns
    -------
    curve : RemovalCurve
        It has `fractions`; the scores `lowest_first`, `highest_first` and `random`,
        each of shape (n_runs, n_fractions); and `to_frame()`.

    Examples
    --------
    >>> from sklearn.datasets import load_wine
    >>> from skoob import DataOOBScorer, TreeClassifier, removal_curve
    >>> X, y = load_wine(return_X_y=True)
    >>> train, test = (X[::2], y[::2]), (X[1::2], y[1::2])
    >>> values = DataOOBScorer(random_state=0).fit(*train).values_
    >>> curve = removal_curve(TreeClassifier(), *train, values, *test)
    >>> curve.lowest_first.shape
    (5, 6)
    """
    _check_arguments(locals())
    data = read_training_set(X, y, None, None, classify=is_classifier(estimator))
    values, shares = _read_values(values, data.n_rows), _read_fractions(fractions)
    check_consistent_length(X_test, y_test)
    per_row = _read_params(params or {}, data.n_rows)
    pos_label = find_pos_label(estimator)
    scorer = (
        check_scoring(estimator)
        if scoring is None
        else make_metric(scoring, data, pos_label).of_model
    )
    trial = _Trial(
        _fix_positive_class(estimator, data), data, per_row, scorer, X_test, y_test
    )

    sizes = np.round(shares * data.n_rows).astype(int)
    strata = data.target.strata
    rng = np.random.default_rng(resolve_seed(random_state))
    tasks = [
        (trial, order[:size], seed)
        for seed in rng.integers(2**31, size=n_runs).tolist()
        for order in _orders(values, strata, by_class, seed)
        for size in sizes
    ]
    scores = _run(tasks, n_jobs, verbose).reshape(n_runs, len(ORDERS), -1)
    lowest, highest, random = scores.swapaxes(0, 1)
    name = scoring if isinstance(scoring, str) else "score"
    return RemovalCurve(shares, lowest, highest, random, name, frame_library(X))


@dataclass(frozen=True, eq=False)
class _Trial:
    """All that the fits have in common."""

    estimator: Any
    data: TrainingSet
    per_row: dict[str, Table]
    scorer: Any
    X_test: Any
    y_test: Any

    def score(self, removed: np.ndarray, seed: int) -> float:
        rows = np.delete(np.arange(self.data.n_rows), removed)
        params = {name: column.take(rows) for name, column in self.per_row.items()}
        model = seeded_clone(self.estimator, seed)
        model.fit(self.data.table.take(rows), self.data.target.labels[rows], **params)
        return float(self.scorer(model, self.X_test, self.y_test))


def _fix_positive_class(estimator: Any, data: TrainingSet) -> Any:
    """Keep a model from choosing its positive class anew from the rows that remain."""
    estimator, positive = clone(estimator), positive_class(data)
    if positive is not None:
        for part in (estimator, *estimator.get_params().values()):
            if isinstance(part, BaseEnsemble) and getattr(part, "pos_label", 0) is None:
                part.set_params(pos_label=data.target.classes[positive])
    return estimator


def _run(
    tasks: list[tuple[_Trial, np.ndarray, int]], n_jobs: int | None, verbose: int
) -> np.ndarray:
    """Score each task. Those of one run that remove nothing share one fit."""
    keys = [at if len(rows) else ~seed for at, (_, rows, seed) in enumerate(tasks)]
    _, firsts, slots = np.unique(keys, return_index=True, return_inverse=True)
    distinct, scores = [tasks[at] for at in firsts], []
    with Progress(verbose, "Removal curve", len(distinct), unit="fit") as progress:
        for score in run_in_order(_Trial.score, distinct, n_jobs, compiled=False):
            scores.append(score)
            progress.advance()
    return np.array(scores)[slots]


def _orders(
    values: np.ndarray, strata: np.ndarray, by_class: bool, seed: int
) -> Iterator[np.ndarray]:
    """Yield one run's rows to remove, for each of `ORDERS`."""
    tiebreak = np.random.default_rng(seed).random(len(values))
    for keys in (values, -values, np.where(np.isnan(values), np.nan, 0)):
        yield removal_order(keys, tiebreak, strata, by_class)


def _check_arguments(arguments: dict[str, Any]) -> None:
    rules = {
        **COMMON,
        "estimator": (ESTIMATOR,),
        "n_runs": (integer(1, 10_000),),
        "scoring": SCORER,
        "by_class": (BOOLEAN,),
    }
    for name, value in arguments.items():
        if name in rules:
            check_argument("removal_curve", name, value, *rules[name])
    if isinstance(arguments["estimator"], FrozenEstimator):
        raise ValueError(
            "A frozen estimator would not be refitted, so removing rows would change "
            "nothing. Pass it unfrozen."
        )


def _read_values(values: Any, n_rows: int) -> np.ndarray:
    array = np.asarray(values)
    if array.shape != (n_rows,) or array.dtype.kind not in "biuf":
        raise ValueError(
            f"values must hold one number for each of the {n_rows} training rows, but "
            f"has shape {array.shape} and type {array.dtype}. Pass the values_ of a "
            "DataOOBScorer fitted on X."
        )
    array = array.astype(np.float64)
    if np.isnan(array).all():
        raise ValueError("values are all NaN. Value the rows with more members.")
    return array


def _read_fractions(fractions: Any) -> np.ndarray:
    if np.ndim(fractions) != 1 or not len(fractions):
        raise ValueError(
            f"fractions must be a list such as [0, 0.1, 0.2]. Got {fractions!r}."
        )
    for fraction in fractions:
        check_argument("removal_curve", "fractions", fraction, SHARE)
    return np.array(fractions, dtype=np.float64)


def _read_params(params: Mapping[str, Any], n_rows: int) -> dict[str, Table]:
    for name, column in params.items():
        if np.shape(column)[:1] != (n_rows,):
            raise ValueError(
                f"params[{name!r}] must have one entry for each of the {n_rows} "
                "training rows. Set any other argument on the estimator."
            )
    return {name: Table(column) for name, column in params.items()}
