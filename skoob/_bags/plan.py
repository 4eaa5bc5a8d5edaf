"""Draws bags: the rows that each member is fitted on, and those that it may judge."""

from dataclasses import dataclass
from numbers import Integral
from typing import Any, NamedTuple, Protocol

import numpy as np

from .._data import TrainingSet
from .._utils.jit import index, inlined, kernel
from .._utils.random import draw_below, member_seeds, substream
from .._utils.storage import require, stored

_MOST_OF_A_HEAVY_CLASS = 0.8


class Bags(NamedTuple):
    """The bags of consecutive members, one row of each matrix per member."""

    counts: np.ndarray  # how often each row was drawn
    out_of_bag: np.ndarray  # with groups, stricter than counts == 0
    seeds: np.ndarray

    def by_groups(self, groups: np.ndarray | None) -> Bags:
        """Let no member judge a row if another row of its group is in the bag."""
        if groups is None:
            return self
        rows = np.flatnonzero(np.bincount(groups)[groups] > 1)
        shared, undrawn = groups[rows], self.counts.take(rows, axis=1) == 0
        members, drawn = np.nonzero(~undrawn)
        seen = np.zeros((len(undrawn), groups.max() + 1), dtype=bool)
        seen[members, shared[drawn]] = True
        out_of_bag = self.out_of_bag.copy()
        out_of_bag[:, rows] &= ~(undrawn & seen.take(shared, axis=1))
        return self._replace(out_of_bag=out_of_bag)

    def samples(self) -> list[np.ndarray]:
        """List each bag's rows, with repeats."""
        drawn = [np.flatnonzero(counts > 0) for counts in self.counts]
        return [np.repeat(rows, self.counts[m, rows]) for m, rows in enumerate(drawn)]


class BagPlan(Protocol):
    """A recipe that rebuilds any member's bag from one seed."""

    @property
    def seed(self) -> int: ...

    @property
    def share(self) -> float:
        """About how large a bag is, as a share of the table."""

    def draw(self, start: int, stop: int) -> Bags: ...

    def explain_uncovered(self, data: TrainingSet, uncovered: np.ndarray) -> str | None:
        """Return why these rows were in every bag, and the remedy, unless by chance."""


@stored("strata")
@dataclass(frozen=True, eq=False)
class Strata:
    """Units (rows or groups) sorted into strata, and how many to draw from each.

    With `distinct`, a stratum's draws fall on exactly that many of its units.
    """

    n_units: int
    units: np.ndarray
    starts: np.ndarray
    sizes: np.ndarray
    replace: bool
    distinct: np.ndarray | None = None

    @property
    def share(self) -> float:
        return self.sizes.sum() / self.n_units

    def draw(self, seeds: np.ndarray) -> np.ndarray:
        """Return, for each seed, how often each unit is drawn."""
        counts = np.zeros((len(seeds), self.n_units), dtype=np.int32)
        states = substream(seeds, purpose=1)
        distinct = self._distinct()
        taken = np.empty(distinct.max(initial=0), dtype=np.uint32)
        _draw(self.units, self.starts, self.sizes, distinct, states, taken, counts)
        return counts

    def _distinct(self) -> np.ndarray:
        """Return each stratum's number of distinct units, or 0 if chance decides."""
        if self.distinct is not None:
            return self.distinct
        return self.sizes * (not self.replace)

    def check(self) -> None:
        available, distinct = np.diff(self.starts), self._distinct()
        most = np.where(available > 0, 2**31 - 1, 0)
        require(
            self.units.dtype == np.uint32
            and self.units.max(initial=0) < self.n_units
            and self.starts.dtype == self.sizes.dtype == distinct.dtype == np.int64
            and self.starts[0] == 0
            and self.starts[-1] == len(self.units)
            and self.sizes.shape == distinct.shape == available.shape
            and (available >= 0).all()
            and ((self.sizes >= 0) & (self.sizes <= most)).all()
            and ((distinct >= 0) & (distinct <= available)).all(),
            "its bags point outside the rows",
        )


def sort_into_strata(
    stratum_of: np.ndarray, sizes: Any, replace: bool, distinct: Any = None
) -> Strata:
    """Describe a draw of `sizes[s]` units from stratum s; -1 is never drawn."""
    sizes = np.array(sizes, dtype=np.int64)
    # 16 bits hold any class, and NumPy sorts them in linear time.
    order = np.argsort(stratum_of.astype(np.int16), kind="stable")
    ends = np.cumsum(np.bincount(stratum_of + 1, minlength=len(sizes) + 1))
    units = order[ends[0] :].astype(np.uint32)
    starts = ends - ends[0]
    strata = Strata(len(stratum_of), units, starts, sizes, bool(replace), distinct)
    strata.check()
    return strata


@kernel
def _draw(
    units: np.ndarray,
    starts: np.ndarray,
    sizes: np.ndarray,
    distinct: np.ndarray,
    states: np.ndarray,
    taken: np.ndarray,
    counts: np.ndarray,
) -> None:
    for member in range(len(states)):
        state, drawn = states[member:], counts[member]
        for stratum in range(len(sizes)):
            pool = units[starts[stratum] : starts[stratum + 1]]
            if distinct[stratum]:
                _draw_distinct(pool, state, taken[: distinct[stratum]], drawn)
            source = taken[: distinct[stratum]] if distinct[stratum] else pool
            for _ in range(sizes[stratum] - distinct[stratum]):
                drawn[source[index(draw_below(state, len(source)))]] += 1


@inlined
def _draw_distinct(
    pool: np.ndarray, state: np.ndarray, taken: np.ndarray, drawn: np.ndarray
) -> None:
    """Floyd's algorithm: one draw per unit taken, however large the pool."""
    for position in range(len(taken)):
        last = len(pool) - len(taken) + position
        unit, fallback = pool[index(draw_below(state, last + 1))], pool[index(last)]
        taken[position] = fallback if drawn[unit] else unit
        drawn[taken[position]] = 1


@stored("resampling")
@dataclass(frozen=True, eq=False)
class Resampling:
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
    drawable = data.row_weights > 0
    stratum_of = np.where(drawable, data.target.strata if stratify else 0, -1)
    if data.groups is not None:
        stratum_of = stratify_groups(data.groups, stratum_of)
    n_units = int(np.count_nonzero(stratum_of >= 0))
    total = _bag_size(max_samples, n_units, replace, data)
    if stratify == "auto":
        stratum_of = _merge_small_strata(stratum_of, total)
    available = np.bincount(stratum_of[stratum_of >= 0])
    sizes, distinct = _share_out(total, available), None
    if not replace:  # Leave some of each stratum out, unless all were asked for.
        sizes = np.minimum(sizes, available if total == n_units else _most(available))
    elif stratify:
        distinct = _count_distinct(sizes, available, class_weights)
    strata = sort_into_strata(stratum_of, sizes, replace, distinct)
    return Resampling(
        seed, strata, data.groups, None if data.groups is None else drawable
    )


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


def stratify_groups(groups: np.ndarray, row_strata: np.ndarray) -> np.ndarray:
    """Put each group in the stratum of its rarest row."""
    kept = row_strata >= 0
    rarest_first = np.argsort(np.bincount(row_strata[kept]), kind="stable")
    best = np.full(groups.max() + 1, len(rarest_first))
    np.minimum.at(best, groups[kept], np.argsort(rarest_first)[row_strata[kept]])
    return np.append(rarest_first, -1)[best]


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


def _bag_size(
    max_samples: float | None, available: int, replace: bool, data: TrainingSet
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
