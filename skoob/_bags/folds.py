"""Folds, and the one way to learn something from rows without a row's own label."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from .._utils.random import member_seeds
from .._utils.storage import stored
from .strata import stratify_groups


@stored("folds")
@dataclass(frozen=True, eq=False)
class Folds:
    """Each row's fold. A row in fold `count`, one past the last, informs no fold.

    If folds are ordered, one in fold -1 informs them all.
    """

    of_row: np.ndarray
    count: int
    ordered: bool = False  # whether only earlier folds may inform one

    def informing(self, fold: int) -> np.ndarray:
        """Mark the rows that may inform a fold; for `count`, a new row."""
        if fold == self.count:
            return np.ones(len(self.of_row), dtype=bool)
        return self.of_row < fold if self.ordered else self.of_row != fold


def deal_folds(
    strata: np.ndarray, groups: np.ndarray | None, n_folds: int, seed: int
) -> np.ndarray:
    """Deal rows, or whole groups, into folds that share out each stratum evenly."""
    if groups is not None:
        groups = np.unique(groups, return_inverse=True)[1]
        return deal_folds(stratify_groups(groups, strata), None, n_folds, seed)[groups]
    # Dealt in the table's order, a sorted table would give folds that are too alike.
    order = np.argsort(member_seeds(seed, 0, len(strata)))
    order = order[np.argsort(strata[order].astype(np.int16), kind="stable")]
    folds = np.empty(len(order), dtype=np.intp)
    folds[order] = np.arange(len(order)) % n_folds
    return folds


@dataclass(frozen=True, eq=False)
class CrossFitted[Model]:
    """The `final` model for new rows, and for training row i one that may judge it.

    That one is `by_fold[folds[i]]`, or outside them `final`.
    """

    final: Model
    by_fold: list[Model]
    folds: np.ndarray | None  # None if no label was used

    def out_of_fold(
        self, predict: Callable[[Model, np.ndarray], np.ndarray]
    ) -> np.ndarray:
        """Put together what `predict(model, rows)` gives for each fold's rows."""
        assert self.folds is not None
        models = [*self.by_fold, self.final]
        folds = np.where(self.folds < 0, len(self.by_fold), self.folds)
        rows = [np.flatnonzero(folds == fold) for fold in range(len(models))]
        parts = np.concatenate(
            [predict(*each) for each in zip(models, rows, strict=True) if len(each[1])]
        )
        results = np.empty_like(parts)
        results[np.concatenate(rows)] = parts
        return results


def cross_fit[Model](
    learn: Callable[[np.ndarray], Model], folds: Folds
) -> CrossFitted[Model]:
    """Learn a model for each fold and one for new rows, each from a mask of rows."""
    *by_fold, final = (learn(folds.informing(k)) for k in range(folds.count + 1))
    return CrossFitted(final, by_fold, folds.of_row)
