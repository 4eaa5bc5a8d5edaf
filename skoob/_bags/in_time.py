"""Bags of earlier rows, whose members judge the last rows as forecasts."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np

from .._data import TrainingSet
from .._data.times import TimeColumn
from .._utils.random import member_seeds
from .._utils.storage import require, stored
from .folds import Folds
from .plan import BagPlan, Bags
from .resampling import Exchangeable

# Recent rows say most about the future. The usual horizon spans the first of these
# shares of the rows, and blocks are added until they hold the second, and two times.
_LAST_SHARE, _JUDGED_SHARE = 1 / 8, 1 / 10
# Blocks share the members, and a block's rows need several votes.
_MOST_BLOCKS = 10
# Errors stay alike for longer than a day, so the judged times are cut into few periods.
_MOST_PERIODS = 8
# One to learn from, and two for an error bar.
FEWEST_TIMES = 3


@stored("in time")
@dataclass(frozen=True, eq=False)
class InTime(Exchangeable):
    """Members take turns at the last blocks of time, each one horizon long.

    A block's members draw by its plan, from the times up to its origin.
    """

    ordered: ClassVar[bool] = True

    seed: int
    column: TimeColumn
    times: np.ndarray
    block_of: np.ndarray  # 0 is the last block, and -1 too early to be judged
    origins: np.ndarray
    plans: list[BagPlan]

    def check(self) -> None:
        require(self.times.shape == self.block_of.shape, "its times are cut short")

    @property
    def share(self) -> float:
        return self.plans[0].share

    def may_judge(self, data: TrainingSet) -> np.ndarray:
        return self.block_of >= 0

    def draw(self, start: int, stop: int) -> Bags:
        n_blocks, shape = len(self.plans), (stop - start, len(self.times))
        seeds = np.empty(stop - start, dtype=np.uint64)
        bags = Bags(np.empty(shape, np.int32), np.empty(shape, bool), seeds)
        for offset in range(min(n_blocks, stop - start)):
            first, block = divmod(start + offset, n_blocks)
            own = slice(offset, None, n_blocks)
            drawn = self.plans[block].draw(first, first + len(seeds[own]))
            bags.counts[own], seeds[own] = drawn.counts, drawn.seeds
            bags.out_of_bag[own] = drawn.out_of_bag & (self.block_of == block)
        return bags

    def explain_uncovered(self, data: TrainingSet, uncovered: np.ndarray) -> str | None:
        return None

    def units(self, data: TrainingSet) -> np.ndarray:
        return self.folds(data, _MOST_PERIODS, 0).of_row + 1

    def folds(
        self,
        data: TrainingSet,
        most: int,
        seed: int,
        counted: np.ndarray | None = None,
        stratify: bool = False,
    ) -> Folds:
        """Cut the judged times into periods; earlier rows, in fold -1, inform all."""
        judged = self.block_of >= 0
        _, time_of, sizes = np.unique(
            self.times[judged], return_inverse=True, return_counts=True
        )
        middles = (sizes.cumsum() - sizes / 2) / sizes.sum()
        cuts = (middles * min(most, _MOST_PERIODS)).astype(int)
        periods = np.unique(cuts, return_inverse=True)[1]
        of_row = np.full(len(judged), -1, dtype=np.int8)
        of_row[judged] = periods[time_of]
        return Folds(of_row, int(periods[-1]) + 1, ordered=True)

    def last_means(self, outputs: np.ndarray, weights: np.ndarray) -> list[np.ndarray]:
        """Forecast each block by the last time before it, and by the last horizon."""
        forecasts = np.full((2, *outputs.shape), np.nan)
        for block, origin in enumerate(self.origins):
            own, known = self.block_of == block, (self.times <= origin) & (weights > 0)
            spans = 0, np.ptp(self.times[own])
            for forecast, span in zip(forecasts, spans, strict=True):
                last = known & (self.times >= self.times[known].max() - span)
                forecast[own] = np.average(outputs[last], 0, weights[last])
        return list(forecasts)


def plan_in_time(
    data: TrainingSet,
    column: TimeColumn,
    times: np.ndarray,
    horizon: tuple[float, float] | None,
    seed: int,
    plan_bags: Callable[[TrainingSet, int], BagPlan],
) -> InTime:
    """Plan bags for forecasts; `plan_bags` plans them among rows of positive weight."""
    known = np.sort(times[(data.row_weights > 0) & ~np.isnan(times)])
    if (n_times := len(np.unique(known))) < FEWEST_TIMES:
        raise ValueError(
            f"The time column {column.name} has {n_times} distinct "
            f"time{'s' * (n_times != 1)}, and forecasts cannot be judged on fewer than "
            "three. Use a finer column, or leave time out."
        )
    block_of = np.full(len(times), -1, dtype=np.int8)
    origins: list[float] = []
    for origin, first, last in _blocks(known, *horizon or _usual_horizon(known)):
        block_of[(first <= times) & (times <= last)] = len(origins)
        origins.append(origin)
    if not origins:
        raise ValueError(
            f"horizon is longer than the past: {column.describe_span(known)} leaves no "
            "row that far before the last. Shorten it, or add earlier rows."
        )
    seeds = member_seeds(seed ^ 2**61, 0, len(origins)) >> np.uint64(1)
    plans = [
        plan_bags(replace(data, weights=data.row_weights * (times <= origin)), own)
        for origin, own in zip(origins, seeds.tolist(), strict=True)
    ]
    return InTime(seed, column, times, block_of, np.array(origins), plans)


def _usual_horizon(known: np.ndarray) -> tuple[float, float]:
    """Return the span of the last rows, from a time that is not the only other."""
    distinct, sizes = np.unique(known, return_counts=True)
    before = np.searchsorted(sizes.cumsum(), (1 - _LAST_SHARE) * len(known), "right")
    return 0, known[-1] - distinct[max(int(before) - 1, 1)]


def _blocks(
    known: np.ndarray, nearest: float, farthest: float
) -> Iterator[tuple[float, float, float]]:
    """Yield each block's origin, first time and last time, from the last block back."""
    stop, rounding = len(known), 1e-6 * farthest  # Months may be twelfths of a year.
    for _ in range(_MOST_BLOCKS):
        origin = known[stop - 1] - farthest + rounding
        n_earlier = known.searchsorted(origin, "right")
        start = max(n_earlier, known.searchsorted(origin + nearest - 2 * rounding))
        start = min(start, known.searchsorted(known[stop - 1]))
        n_earlier, n_judged = min(n_earlier, start), len(known) - stop
        is_enough = n_judged >= _JUDGED_SHARE * len(known) and known[stop] < known[-1]
        if is_enough or n_earlier <= n_judged:
            return
        yield known[n_earlier - 1], known[start], known[stop - 1]
        stop = start
