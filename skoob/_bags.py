"""The second box: which rows each member gets, and which it may judge."""

from dataclasses import dataclass
from numbers import Integral
from typing import Any, NamedTuple, Protocol

import numpy as np

from ._data import TrainingSet
from ._jit import index, kernel
from ._random import draw_below, member_seeds, substream
from ._storage import require, stored


class Bags(NamedTuple):
    """The bags of consecutive members, one row of each matrix per member."""

    counts: np.ndarray  # how often each row was drawn
    out_of_bag: np.ndarray  # with groups, stricter than counts == 0
    seeds: np.ndarray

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


@stored("strata")
@dataclass(frozen=True, eq=False)
class Strata:
    """Units (rows or groups) sorted into strata, and how many to draw from each."""

    n_units: int
    units: np.ndarray
    starts: np.ndarray
    sizes: np.ndarray
    replace: bool

    @property
    def share(self) -> float:
        return self.sizes.sum() / self.n_units

    def draw(self, seeds: np.ndarray) -> np.ndarray:
        """Return, for each seed, how often each unit is drawn."""
        counts = np.zeros((len(seeds), self.n_units), dtype=np.int32)
        states = substream(seeds, purpose=1)
        _draw(self.units, self.starts, self.sizes, self.replace, states, counts)
        return counts

    def check(self) -> None:
        available = np.diff(self.starts)
        most = np.where(available > 0, 2**31 - 1, 0) if self.replace else available
        require(
            self.units.dtype == np.uint32
            and self.units.max(initial=0) < self.n_units
            and self.starts.dtype == self.sizes.dtype == np.int64
            and self.starts[0] == 0
            and self.starts[-1] == len(self.units)
            and self.sizes.shape == available.shape
            and (available >= 0).all()
            and ((self.sizes >= 0) & (self.sizes <= most)).all(),
            "its bags point outside the rows",
        )


def sort_into_strata(stratum_of: np.ndarray, sizes: Any, replace: bool) -> Strata:
    """Describe a draw of `sizes[s]` units from stratum s; -1 is never drawn."""
    sizes = np.array(sizes, dtype=np.int64)
    # 16 bits hold any class, and NumPy sorts them in linear time.
    order = np.argsort(stratum_of.astype(np.int16), kind="stable")
    ends = np.cumsum(np.bincount(stratum_of + 1, minlength=len(sizes) + 1))
    units = order[ends[0] :].astype(np.uint32)
    strata = Strata(len(stratum_of), units, ends - ends[0], sizes, bool(replace))
    strata.check()
    return strata


@kernel
def _draw(
    units: np.ndarray,
    starts: np.ndarray,
    sizes: np.ndarray,
    replace: bool,
    states: np.ndarray,
    counts: np.ndarray,
) -> None:
    for member in range(len(states)):
        state, drawn = states[member:], counts[member]
        for stratum in range(len(sizes)):
            pool = units[starts[stratum] : starts[stratum + 1]]
            if replace:
                for _ in range(sizes[stratum]):
                    drawn[pool[index(draw_below(state, len(pool)))]] += 1
                continue
            # Floyd's algorithm: one draw per unit taken, however large the pool.
            for last in range(len(pool) - sizes[stratum], len(pool)):
                unit = pool[index(draw_below(state, last + 1))]
                drawn[pool[index(last)] if drawn[unit] else unit] = 1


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


def plan_resampling(
    data: TrainingSet,
    seed: int,
    *,
    replace: bool,
    max_samples: float | None,
    stratify: bool,
) -> Resampling:
    """Plan bags of `max_samples` rows, or groups, among those of positive weight."""
    drawable = data.row_weights > 0
    stratum_of = np.where(drawable, data.y if stratify else 0, -1)
    if data.groups is not None:
        stratum_of = _stratify_groups(data.groups, stratum_of)
    available = np.bincount(stratum_of[stratum_of >= 0])
    unit = "rows" if data.groups is None else "groups"
    total = _bag_size(max_samples, int(available.sum()), unit)
    sizes = _share_out(total, available)
    if not replace and total < available.sum():  # Leave some of each stratum out.
        sizes = np.minimum(sizes, np.maximum(available - 1, np.minimum(available, 1)))
    strata = sort_into_strata(stratum_of, sizes, replace)
    return Resampling(
        seed, strata, data.groups, None if data.groups is None else drawable
    )


def _stratify_groups(groups: np.ndarray, row_strata: np.ndarray) -> np.ndarray:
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
        return deal_folds(_stratify_groups(groups, strata), None, n_folds, seed)[groups]
    # Dealt in the table's order, a sorted table would give folds that are too alike.
    order = np.argsort(member_seeds(seed, 0, len(strata)))
    order = order[np.argsort(strata[order].astype(np.int16), kind="stable")]
    folds = np.empty(len(order), dtype=np.intp)
    folds[order] = np.arange(len(order)) % n_folds
    return folds


def _bag_size(max_samples: float | None, available: int, unit: str) -> int:
    if max_samples is None:
        return available
    if not isinstance(max_samples, Integral):
        most = available if max_samples == 1 else available - 1
        return max(1, min(round(max_samples * available), most))
    if max_samples > available:
        raise ValueError(
            f"max_samples={max_samples} exceeds the {available} {unit} that can be "
            "drawn. Lower it, or pass a fraction."
        )
    return int(max_samples)


def _share_out(total: int, available: np.ndarray) -> np.ndarray:
    """Split a bag among strata by their size, with at least one from each."""
    bounds = np.round(np.cumsum(available) * (total / available.sum()))
    return np.clip(np.diff(bounds, prepend=0), np.minimum(available, 1), available)
