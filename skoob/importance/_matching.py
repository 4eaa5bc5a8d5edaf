"""Lines up the rows so that neighbours are alike in what the other columns say of one.

This is predictive mean matching, as in imputation. A ridge regression, and a small
forest on its residuals, predict a feature from the other columns; a row then takes the
real value of a row with a similar prediction. Both models are cross-fitted, or
neighbours would share their own values. Neither reads `y`.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.stats import rankdata

from .._bags import BagPlan, Folds, cross_fit
from .._data import Target, TrainingSet
from .._utils.parallel import Progress, run_in_order
from ..tree._helper import fit_helper_forest
from ..tree._trees import TreeRegressor

_MOST_PREDICTORS, _MOST_IN_PRODUCTS, _ROWS_PER_PREDICTOR = 24, 8, 20
_LEVEL_BUCKETS, _MOST_AXES, _FOLDS = 8, 3, 5
_PENALTIES = np.array([1e-4, 1e-2, 1e-1, 1, 100])  # per row
_USUAL_STEP = 3  # A member judges about every third row of a line.
_TREES, _MOST_BAG_ROWS = 20, 3000


class Matches(NamedTuple):
    """Feature f's line of rows is `lines[line_of[f]]`; -1 if nothing predicts it.

    A row with no like is left out, and the table's row count stands in its place.
    """

    lines: np.ndarray
    line_of: np.ndarray


def match_rows(
    data: TrainingSet,
    plan: BagPlan,
    feature_of: np.ndarray,
    seed: int,
    n_jobs: int | None,
    verbose: int,
) -> Matches:
    """Line up the rows of positive weight, once for each feature."""
    rows = np.flatnonzero(data.row_weights).astype(np.uint32)
    matcher = _Matcher(data, plan, rows, feature_of, seed)
    tasks = [(feature,) for feature in range(feature_of.max() + 1)]
    lines: list[np.ndarray] = []
    line_of = np.full(len(tasks), -1)
    with Progress(verbose, "Matching", len(tasks), "feature") as progress:
        found = run_in_order(matcher.line_up, tasks, n_jobs, compiled=True, shared=True)
        for feature, order in enumerate(found):
            if order is not None:
                line_of[feature] = len(lines)
                lines.append(np.append(rows, data.n_rows)[order])
            progress.advance()
    return Matches(np.array(lines, np.uint32).reshape(-1, len(rows)), line_of)


class _Matcher:
    """Each column is spelt out as a few standardised `terms`, one per row of that.

    All terms predict. A term is itself predicted in proportion to its `emphasis`.
    """

    def __init__(
        self,
        data: TrainingSet,
        plan: BagPlan,
        rows: np.ndarray,
        feature_of: np.ndarray,
        seed: int,
    ) -> None:
        self.values, self.rows, self.feature_of = data.table.values, rows, feature_of
        self.data, self.plan, self.seed = data, plan, seed % 2**32
        folds = plan.folds(data, _FOLDS, seed, data.row_weights > 0)
        self.folds = replace(folds, of_row=folds.of_row[rows])
        terms, emphases = [], []
        for column, n_codes in enumerate(data.table.schema.code_counts):
            expand = _expand_levels if n_codes else _expand_numbers
            own, emphasis = expand(self.values[rows, column])
            varies = np.ptp(own, axis=1) > 0
            terms.append(_standardise(own[varies]).astype(np.float32))
            emphases.append(emphasis[varies])
        self.terms, self.emphasis = np.vstack(terms), np.concatenate(emphases)
        self.column_of = np.repeat(np.arange(len(terms)), [len(own) for own in terms])

    def line_up(self, feature: int) -> np.ndarray | None:
        own = self.feature_of == feature
        wanted = own[self.column_of] & (self.emphasis > 0)
        columns = self._choose_predictors(self.terms[wanted], own)
        if not len(columns):
            return None
        targets = self.terms[wanted].T * self.emphasis[wanted]
        fitted = _cross_fit_ridge(self._inputs(columns), targets, self.folds)
        axes = np.linalg.svd(fitted, full_matrices=False)[2][:_MOST_AXES].T
        fitted, residuals = fitted @ axes, (targets - fitted) @ axes[:, 0]
        inputs = np.hstack([fitted, self.values[np.ix_(self.rows, columns)]])
        fitted[:, 0] += self._explain(inputs, residuals)
        order = _order_points(fitted, self.seed + feature)
        error = np.std(targets @ axes[:, 0] - fitted[:, 0])
        return np.where(_gaps(fitted[order, 0]) <= error, order, -1)

    def _choose_predictors(self, targets: np.ndarray, own: np.ndarray) -> np.ndarray:
        """Return the other columns that go most with `targets`, the closest first."""
        n_rows = len(self.rows)
        chi_squares = ((targets @ self.terms.T) ** 2).max(axis=0, initial=-1) / n_rows
        strengths = np.full(len(own), -1.0)
        np.maximum.at(strengths, self.column_of, chi_squares)
        others = np.flatnonzero(~own & (strengths >= 0))
        # By Bonferroni's bound, chance reaches this less than once in twenty.
        by_chance = 2 * np.log1p(20 * len(targets) * len(self.terms))
        n_clear = int((strengths[others] > by_chance).sum())
        most = min(_MOST_PREDICTORS, max(n_clear, n_rows // _ROWS_PER_PREDICTOR))
        if not n_clear and most < len(others):  # The best of many would be overfitted.
            most = 0
        return others[np.argsort(-strengths[others], kind="stable")[:most]]

    def _inputs(self, columns: np.ndarray) -> np.ndarray:
        """Return the columns' terms, and the products of the closest ones' first."""
        firsts = self.terms[self.column_of.searchsorted(columns[:_MOST_IN_PRODUCTS])]
        left, right = np.triu_indices(len(firsts), 1)
        products = _standardise(firsts[left] * firsts[right])
        return np.vstack([self.terms[np.isin(self.column_of, columns)], products]).T

    def _explain(self, inputs: np.ndarray, residuals: np.ndarray) -> np.ndarray:
        """Return a forest's out-of-bag prediction, shrunk as far as it is noise."""
        X = np.full((self.data.n_rows, inputs.shape[1]), np.nan)
        y, weights = np.zeros((2, self.data.n_rows))
        X[self.rows], y[self.rows], weights[self.rows] = inputs, residuals, 1
        _, votes = fit_helper_forest(
            TreeRegressor(min_samples_leaf=5, max_features=1 / 3, max_bins=256),
            *(X, Target(y, np.empty(0)), weights, self.data, self.plan),
            seed=self.seed,
            n_jobs=1,
            n_trees=_TREES,
            share=min(0.5, _MOST_BAG_ROWS / len(inputs)),
        )
        found = np.nan_to_num(votes[self.rows, 0])
        return found * max(found @ residuals, 0) / (found @ found or 1)


def _expand_numbers(column: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Ranks bear outliers, their square tells the spread, and raw values the tails."""
    known = ~np.isnan(column)
    ranks, raw = np.zeros((2, len(column)))
    if known.any():
        ranks[known] = (2 * rankdata(column[known]) - 1) / known.sum() - 1
        low, middle, high = np.quantile(
            column[known].astype(float), [0.001, 0.5, 0.999]
        )
        raw[known] = (column[known].clip(low, high) - middle) / (high - low or np.inf)
    terms = np.array([ranks, ~known, ranks**2, raw, ranks**3, ranks**4, raw**2])
    return terms, np.array([1 / 2, 1, 1 / 6, 1, 0, 0, 0])


def _expand_levels(column: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """One term per level; if there are many, several share one."""
    terms = (column % _LEVEL_BUCKETS == np.arange(_LEVEL_BUCKETS)[:, None]) * 1.0
    return terms, 2 * terms.std(axis=1)


def _standardise(terms: np.ndarray) -> np.ndarray:
    centred = terms - terms.mean(axis=1, keepdims=True)
    return centred / np.maximum(centred.std(axis=1, keepdims=True), 1e-6)


def _cross_fit_ridge(X: np.ndarray, Y: np.ndarray, folds: Folds) -> np.ndarray:
    """Predict each fold from others, with the best penalty for each column of `Y`."""
    both, width = np.hstack([X, Y]), X.shape[1]
    total = both.T @ both
    penalties = len(X) * _PENALTIES[:, None, None] * np.eye(width)

    def learn(allowed: np.ndarray) -> np.ndarray:
        left_out = both[~allowed]  # They are the fewer.
        gram = total - left_out.T @ left_out
        return np.linalg.solve(
            gram[:width, :width] + penalties, gram[None, :width, width:]
        )

    by_row = cross_fit(learn, folds).out_of_fold(
        lambda slopes, rows: (X[rows] @ slopes).swapaxes(0, 1)
    )
    fitted = by_row.swapaxes(0, 1)
    best = ((fitted - Y) ** 2).sum(axis=1).argmin(axis=0)
    return np.take_along_axis(fitted, best[None, None], axis=0)[0]


def _gaps(predictions: np.ndarray) -> np.ndarray:
    """Return how far each row's prediction is from that of the donors it can expect.

    Where that exceeds the model's own error, as far out in a tail, a donor's value
    would not suit the other columns, and a mere copy of them would seem to matter.
    """
    places = np.arange(len(predictions)) + np.array([[-_USUAL_STEP], [_USUAL_STEP]])
    return np.abs(predictions.take(places, mode="clip") - predictions).max(axis=0)


def _order_points(points: np.ndarray, seed: int) -> np.ndarray:
    """Order points as the leaves of a k-d tree do, with ties at random."""
    rows = np.arange(len(points))
    cells = np.zeros_like(rows)
    for _ in range(len(rows).bit_length()):
        means = [np.bincount(cells, axis) / np.bincount(cells) for axis in points.T]
        offsets = points.T - np.array(means)[:, cells]
        widest = np.argmax([np.bincount(cells, own**2) for own in offsets], axis=0)
        along = offsets[widest[cells], rows]
        halves = 2 * cells + (along > 0)
        cells = np.cumsum(np.bincount(halves) > 0)[halves] - 1
    return np.lexsort((np.random.default_rng(seed).random(len(rows)), along, cells))
