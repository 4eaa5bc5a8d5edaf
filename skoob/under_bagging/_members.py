"""Members that are whole ensembles, or that learn from a sampler's output."""

from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np
from narwhals.dependencies import is_polars_dataframe
from sklearn.base import BaseEstimator

from .._bags import Bags
from .._core.clones import CloneLearner, bag_weights, fit_clone, seeded_clone
from .._core.members import EstimatorMembers, vote
from .._core.sklearn_trees import is_bagging
from .._data import Table, TrainingSet
from .._engine.trees.votes import add_votes
from .._interop.zero_weights import require_weights_honoured
from .._utils.storage import stored
from .._utils.types import Rows, TableLike
from ..ensemble._sources import is_ensemble, read_ensemble


@stored("under-bagged members")
@dataclass(frozen=True, eq=False)
class MembersWithRows(EstimatorMembers):
    """Members that remember their training rows, in the order of their `fit`."""

    seen: list[np.ndarray] = field(default_factory=list)
    groups: np.ndarray | None = None  # of the whole table

    def select(self, start: int, stop: int) -> Self:
        return replace(self, fitted=self.fitted[start:stop], seen=self.seen[start:stop])

    def join(self, parts: list[Self]) -> Self:
        seen = [rows for part in parts for rows in part.seen]
        return replace(super().join(parts), seen=seen)

    def predict(
        self, member: int, X: Rows, rows: np.ndarray | None = None
    ) -> np.ndarray:
        """As for any member, but a row of its bag is left to its trees that lack it."""
        predictions = super().predict(member, X)
        fitted, seen = self.fitted[member], self.seen[member]
        if rows is None or not is_ensemble(fitted):
            return predictions
        inside = np.flatnonzero(np.isin(rows, seen))
        if len(inside):
            positions = np.searchsorted(seen, rows[inside])
            groups = np.arange(len(seen)) if self.groups is None else self.groups[seen]
            inner = _inner_votes(fitted, Table(X).take(inside), positions, groups)
            predictions[inside] = self._align(fitted, inner)
        return predictions


def _inner_votes(
    fitted: BaseEstimator, X: Rows, positions: np.ndarray, groups: np.ndarray
) -> np.ndarray:
    """Average, for these training rows of an ensemble, the members that lack each."""
    ensemble = read_ensemble(fitted)
    table = Table(X, ensemble.schema)
    sums = np.zeros((table.n_rows, len(fitted.classes_)))
    counts = np.zeros(table.n_rows, dtype=np.int64)
    for members, draw_bags in ensemble.batches(len(groups), n_jobs=1):
        bags = draw_bags().by_groups(groups)
        bags = bags._replace(out_of_bag=bags.out_of_bag.take(positions, axis=1))
        add_votes(vote(members, table, bags), sums, counts)
    return sums / np.where(counts > 0, counts, np.nan)[:, None]


def has_inner_bags(member: BaseEstimator) -> bool:
    """Test for an ensemble whose members each leave out some of its rows."""
    size = getattr(member, "max_samples", None)
    subsamples = size is not None and not (isinstance(size, float) and size == 1)
    return is_ensemble(member) and (getattr(member, "bootstrap", True) or subsamples)


@dataclass(frozen=True, eq=False)
class UnderBagLearner(CloneLearner):
    """Fits a clone on each bag, after the sampler and with weights by class."""

    sampler: BaseEstimator
    class_weights: np.ndarray | None
    remembers_rows: bool

    def fit(self, data: TrainingSet, bags: Bags) -> EstimatorMembers:
        pairs = zip(bags.samples(), bags.seeds.tolist(), strict=True)
        fitted, seen = zip(*(self._fit_one(data, *pair) for pair in pairs), strict=True)
        if self.remembers_rows:
            return MembersWithRows(
                list(fitted), data.target.classes, None, list(seen), data.groups
            )
        return EstimatorMembers(list(fitted), data.target.classes)

    def _fit_one(
        self, data: TrainingSet, rows: np.ndarray, seed: int
    ) -> tuple[BaseEstimator, np.ndarray]:
        X, y = data.table.take(rows), data.target.labels[rows]
        if self.sampler is not None:
            X, y, rows = self._resample(data, X, rows, seed)
        weights = bag_weights(data, rows)
        if self.class_weights is not None:
            weights = data.row_weights[rows] * self.class_weights[data.y[rows]]
            weights /= weights.mean()
        member = fit_clone(self.estimator, X, y, weights, seed, classify=True)
        if self.remembers_rows and self.sampler is None and is_bagging(member):
            codes = np.searchsorted(member.classes_, y)  # Its own bags will judge rows.
            require_weights_honoured(member, X, codes)
        return member, rows.astype(np.uint32)

    def _resample(
        self, data: TrainingSet, X: Rows, rows: np.ndarray, seed: int
    ) -> tuple[TableLike, np.ndarray, np.ndarray]:
        """Return the sampler's rows and labels, and the rows that they come from."""
        sampler = seeded_clone(self.sampler, seed >> 32)
        readable = X
        if is_polars_dataframe(X):  # imbalanced-learn takes any frame for pandas.
            columns = [c.to_physical() if c.dtype.is_temporal() else c for c in X]
            readable = type(X)(columns).to_numpy()
        sampled, y = sampler.fit_resample(readable, data.target.labels[rows])
        if hasattr(sampler, "sample_indices_"):  # It may still have moved the rows.
            rows = rows[sampler.sample_indices_]
            if is_polars_dataframe(X):
                chosen = readable[sampler.sample_indices_]
                if ((sampled == chosen) | (chosen != chosen)).all():
                    return data.table.take(rows), np.asarray(y), rows  # with its types
        elif bag_weights(data, rows) is not None:
            raise ValueError(
                f"{type(sampler).__name__} makes new rows, which have no weights. "
                "Fit without sample_weight, or use a sampler that only selects rows."
            )
        if is_polars_dataframe(X):
            sampled = type(X)(sampled.tolist(), schema=X.columns, orient="row")
        return sampled, np.asarray(y), rows
