"""Bags of most of each class, for members that under-sample their bag themselves."""

from dataclasses import dataclass

import numpy as np

from .._data import TrainingSet
from .._utils.jit import index, kernel, read_only
from .._utils.random import draw_below, member_seeds, substream
from .._utils.storage import require, stored
from .plan import Bags
from .resampling import Exchangeable
from .strata import Strata, sort_into_strata, stratify_groups
from .under_sampling import ONLY_GROUP, ONLY_ROW, take_share


@stored("holding-out")
@dataclass(frozen=True, eq=False)
class HoldingOut(Exchangeable):
    """Draws the rows, or groups, that a bag leaves out, since they are the fewer."""

    seed: int
    left_out: Strata
    groups: np.ndarray | None
    drawable: np.ndarray  # the rows of positive weight

    @property
    def share(self) -> float:
        return 1 - self.left_out.share

    def draw(self, start: int, stop: int) -> Bags:
        seeds, strata = member_seeds(self.seed, start, stop), self.left_out
        out = np.zeros((len(seeds), strata.n_units), dtype=bool)
        units, starts = read_only(strata.units), read_only(strata.starts)
        sizes = read_only(strata.sizes)
        _leave_out(units, starts, sizes, substream(seeds, purpose=1), out)
        if self.groups is not None:
            out = out.take(self.groups, axis=1)
        return Bags((self.drawable & ~out).astype(np.int32), out, seeds)

    def explain_uncovered(self, data: TrainingSet, uncovered: np.ndarray) -> str | None:
        if (np.diff(self.left_out.starts)[1:] != 1).all():
            return None
        return ONLY_ROW if data.given_groups is None else ONLY_GROUP

    def check(self) -> None:
        """Refuse strata that the draw could never exhaust."""
        strata = self.left_out
        is_sound = not strata.replace and strata.distinct is None
        require(
            is_sound and np.bincount(strata.units).max() == 1, "its bags repeat rows"
        )


def plan_holding_out(data: TrainingSet, seed: int, fraction: float) -> HoldingOut:
    """Plan bags of `fraction` of each class's rows, or groups."""
    drawable = data.row_weights > 0
    stratum_of = np.where(drawable, data.y, -1)
    if data.groups is not None:
        stratum_of = stratify_groups(data.groups, stratum_of)
    available = np.bincount(stratum_of + 1)
    sizes = available - take_share(fraction, available, available)
    sizes[0] = available[0]  # What has no weight is in no bag.
    strata = sort_into_strata(stratum_of + 1, sizes, replace=False)
    return HoldingOut(seed, strata, data.groups, drawable)


@kernel
def _leave_out(
    units: np.ndarray,
    starts: np.ndarray,
    sizes: np.ndarray,
    states: np.ndarray,
    out: np.ndarray,
) -> None:
    """Draw until enough units differ; unlike in Floyd's way, no draw waits for one."""
    for member in range(len(states)):
        state, own = states[member:], out[member]
        for stratum in range(len(sizes)):
            pool, n_left = units[starts[stratum] : starts[stratum + 1]], sizes[stratum]
            if n_left == len(pool):
                for position in range(len(pool)):
                    own[pool[position]] = True
                continue
            while n_left:
                unit = pool[index(draw_below(state, len(pool)))]
                n_left -= not own[unit]
                own[unit] = True
