"""Draws a set number of rows, or groups, from each stratum."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from .._utils.jit import index, inlined, kernel
from .._utils.random import draw_below, substream
from .._utils.storage import require, stored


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
    stratum_of: np.ndarray,
    sizes: ArrayLike,
    replace: bool,
    distinct: np.ndarray | None = None,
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


def stratify_groups(groups: np.ndarray, row_strata: np.ndarray) -> np.ndarray:
    """Put each group in the stratum of its rarest row."""
    kept = row_strata >= 0
    rarest_first = np.argsort(np.bincount(row_strata[kept]), kind="stable")
    best = np.full(groups.max() + 1, len(rarest_first))
    np.minimum.at(best, groups[kept], np.argsort(rarest_first)[row_strata[kept]])
    return np.append(rarest_first, -1)[best]
