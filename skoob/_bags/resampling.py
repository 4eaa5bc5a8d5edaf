"""Bootstraps and subsamples, of rows or groups that may each inform all the others."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from numbers import Integral
from typing import ClassVar

import numpy as np

from .._data import TrainingSet
from .._utils.random import member_seeds
from .._utils.storage import stored
from .folds import Folds, deal_folds
from .plan import BagPlan, Bags
from .strata import Strata, sort_into_strata, stratify_groups

_MOST_OF_A_HEAVY_CLASS = 0.8


class Exchangeable:
    """The rest of a `BagPlan` under which a row is hidden only from its own group."""

    ordered: ClassVar[bool] = False

    def may_judge(self, data: TrainingSet) -> np.ndarray:
        return np.ones(data.n_rows, dtype=bool)

    def units(self, data: TrainingSet) -> np.ndarray | None:
        return data.groups

    def folds(
        self,
        data: TrainingSet,
        most: int,
        seed: int,
        counted: np.ndarray | None = None,
        stratify: bool = False,
    ) -> Folds:
        rows = np.arange(data.n_rows) if counted is None else np.flatnonzero(counted)
        groups = None if data.groups is None or not len(rows) else data.groups[rows]
        dealt = deal_folds(data.target.strata[rows] * stratify, groups, most, seed)
        count = int(dealt.max(initial=-1)) + 1
        of_row = np.full(data.n_rows, count, dtype=np.min_scalar_type(count))
        of_row[rows] = dealt
        return Folds(of_row, count)

    def resamples(
        self,
        units: np.ndarray | None,
        counted: np.ndarray,
        seed: int,
        strata: np.ndarray | None = None,
    ) -> BagPlan:
        return _plan(strata, counted, units, seed, True, lambda n_units: n_units)

    def for_helper(self, data: TrainingSet, seed: int, share: float) -> BagPlan:
        stratify = "auto" if data.target.classifies else False
        return plan_resampling(data, seed, True, share, stratify)


@stored("resampling")
@dataclass(frozen=True, eq=False)
class Resampling(Exchangeable):
    """Draws rows, or whole groups, with or without replacement."""

    seed: int
    strata: Strata
    groups: np.ndarray | None = None
    drawable: np.ndarray | None = None  # with groups: the rows of positive weight

    @property
    def share(self) -> float:
        return self.strata.share

    def draw(self, start: int, stop: int) -> Bags:
        seeds = member_seeds(self.seed, start, stop)
        counts = self.strata.draw(seeds)
        if self.groups is None:
            return Bags(counts, counts == 0, seeds)
        counts = counts.take(self.groups, axis=1)
        return Bags(counts * self.drawable, counts == 0, seeds)

    def explain_uncovered(self, data: TrainingSet, uncovered: np.ndarray) -> str | None:
        strata, available = self.strata, np.diff(self.strata.starts)
        whole = available == (1 if strata.replace else strata.sizes)
        if not strata.replace and whole.all():
            return (
                "Each bag holds every row: set bootstrap=True, max_samples below 1.0, "
                "or oob_score=False."
            )
        if len(available) > 1 and (whole & (available > 0)).any():
            return (
                "stratify=True puts all of a tiny class in every bag: collect more of "
                "it, or set stratify='auto'."
            )
        return None


def plan_resampling(
    data: TrainingSet,
    seed: int,
    replace: bool,
    max_samples: float | None,
    stratify: bool | str = False,
    class_weights: np.ndarray | None = None,
) -> Resampling:
    """Plan bags of `max_samples` rows, or groups, among those of positive weight."""
    return _plan(
        data.target.strata if stratify else None,
        data.row_weights > 0,
        data.groups,
        seed,
        replace,
        partial(_bag_size, max_samples, replace, data),
        merge_small=stratify == "auto",
        class_weights=class_weights,
    )


def _plan(
    row_strata: np.ndarray | None,
    drawable: np.ndarray,
    groups: np.ndarray | None,
    seed: int,
    replace: bool,
    bag_size: Callable[[int], int],
    merge_small: bool = False,
    class_weights: np.ndarray | None = None,
) -> Resampling:
    stratum_of = np.where(drawable, 0 if row_strata is None else row_strata, -1)
    if groups is not None:
        stratum_of = stratify_groups(groups, stratum_of)
    n_units = int(np.count_nonzero(stratum_of >= 0))
    total = bag_size(n_units)
    if merge_small:
        stratum_of = _merge_small_strata(stratum_of, total)
    available = np.bincount(stratum_of[stratum_of >= 0])
    sizes, distinct = _share_out(total, available), None
    if not replace:  # Leave some of each stratum out, unless all were asked for.
        sizes = np.minimum(sizes, available if total == n_units else _most(available))
    elif row_strata is not None:
        distinct = _count_distinct(sizes, available, class_weights)
    strata = sort_into_strata(stratum_of, sizes, replace, distinct)
    return Resampling(seed, strata, groups, None if groups is None else drawable)


def _most(available: np.ndarray) -> np.ndarray:
    """Return the most units that a bag can take and still leave one out."""
    return available - (available > 1)


def _merge_small_strata(stratum_of: np.ndarray, total: int) -> np.ndarray:
    """Draw a class with the largest if it cannot be both in and out of every bag."""
    available = np.bincount(stratum_of[stratum_of >= 0])
    small = (available < 2) | (available * total < available.sum())
    merged = np.where(small, available.argmax(), np.arange(len(available)))
    return np.append(merged, -1)[stratum_of]


def _count_distinct(
    sizes: np.ndarray, available: np.ndarray, class_weights: np.ndarray | None
) -> np.ndarray:
    """Return how many distinct units a bootstrap takes of each class, on average.

    Left to chance, the bags that lack a row hold fewer of its class, and so judge it
    too low. Fully grown trees hardly heed weights, only distinct rows; so those follow
    `class_weights` as in a draw by weight, but still leave every class out of bag.
    """
    draws = sizes / np.maximum(available, 1)
    shares = -np.expm1(-draws)
    if class_weights is not None:
        weights = class_weights[: len(sizes)]
        most = max(shares.max(), _MOST_OF_A_HEAVY_CLASS)
        shares = -np.expm1(-draws * weights / np.average(weights, weights=sizes))
        shares *= min(1, most / shares.max())
    distinct = np.maximum(np.round(shares * available), 1).astype(np.int64)
    return np.minimum(distinct, np.minimum(sizes, _most(available)))


def _bag_size(
    max_samples: float | None, replace: bool, data: TrainingSet, available: int
) -> int:
    """Return how many units a bag draws: groups, or else rows with their copies."""
    if max_samples is None:
        return available
    by_row = data.given_groups is None
    counted = np.count_nonzero(data.row_weights) if by_row else available
    is_count = isinstance(max_samples, Integral)
    share = max_samples / counted if is_count else max_samples
    if share > (2**30 / counted if replace else 1):
        unit = "rows" if by_row else "groups"
        raise ValueError(
            f"max_samples={max_samples} exceeds the {counted} {unit} that can be "
            f"drawn. Lower it{'' if replace else ', or set bootstrap=True'}."
        )
    return max(1, min(round(share * available), available - 1 if share < 1 else 2**30))


def _share_out(total: int, available: np.ndarray) -> np.ndarray:
    """Split a bag among strata by their size, with at least one from each."""
    bounds = np.round(np.cumsum(available) * (total / available.sum()))
    return np.maximum(np.diff(bounds, prepend=0), available > 0).astype(np.int64)
