"""What a bag is, and what a plan of bags must decide."""

from typing import ClassVar, NamedTuple, Protocol

import numpy as np

from .._data import TrainingSet
from .folds import Folds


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
    """Decides which rows may inform which: in bags, and in all that is learnt later."""

    ordered: ClassVar[bool]  # whether only earlier rows may inform a row

    @property
    def seed(self) -> int: ...

    @property
    def share(self) -> float:
        """About how large a bag is, as a share of the table."""

    def draw(self, start: int, stop: int) -> Bags:
        """Rebuild these members' bags from the seed."""

    def may_judge(self, data: TrainingSet) -> np.ndarray:
        """Mark the rows that are meant to be out of bag for some member."""

    def explain_uncovered(self, data: TrainingSet, uncovered: np.ndarray) -> str | None:
        """Return why these rows were in every bag, and the remedy, unless by chance."""

    def units(self, data: TrainingSet) -> np.ndarray | None:
        """Number alike the rows whose errors move together; None if each is alone."""

    def folds(
        self,
        data: TrainingSet,
        most: int,
        seed: int,
        counted: np.ndarray | None = None,
        stratify: bool = False,
    ) -> Folds:
        """Share the `counted` rows, or all, out evenly among at most so many folds."""

    def resamples(
        self,
        units: np.ndarray | None,
        counted: np.ndarray,
        seed: int,
        strata: np.ndarray | None = None,
    ) -> BagPlan:
        """Plan bootstrap samples of the `counted` rows, whole `units` at a time."""

    def for_helper(self, data: TrainingSet, seed: int, share: float) -> BagPlan:
        """Plan bags of this share for a second forest that is to be as honest."""
