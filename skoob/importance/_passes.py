"""The passes over a fitted ensemble: judging each member, or the members together."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from .._bags import Bags
from .._data import TrainingSet
from .._members import Batch, Members
from .._oob import Pool, replay
from .._parallel import Progress, spans
from ._shuffles import (
    Changes,
    DenseMember,
    Shuffle,
    find_changes,
    row_major_routes,
)
from ._tally import Measures, Question, Tally, measure

# Pooled predictions are kept for as many features at a time as fit in this.
_MOST_POOLED_CELLS = 2**24


@dataclass(frozen=True, eq=False)
class Passes:
    """A fitted ensemble, and how its out-of-bag rows are to be shuffled."""

    batches: list[Batch]
    data: TrainingSet
    shuffles: list[Shuffle]
    n_jobs: int | None
    verbose: int

    @property
    def n_members(self) -> int:
        return sum(len(batch.members) for batch in self.batches)

    def judge_members(self, question: Question) -> Tally:
        """Tally each member's drops on its own out-of-bag rows."""
        # Lays out the table once, before the threads.
        row_major_routes(self.batches[0].members.select(0, 1), self.data.table)
        tally = Tally(question, self.n_members, len(self.shuffles))
        with self._progress("Permuting", 1) as progress:
            for shuffle in self.shuffles:
                task, first_member = partial(_measure_batch, shuffle, question), 0
                for measures in self._replay(task, progress):
                    tally.add(measures, first_member)
                    first_member += len(measures.scored)
        return tally

    def judge_ensemble(self, question: Question, pool: Pool) -> Tally:
        """Tally the drops of the pooled votes, as if each repeat were one member."""
        size = max(1, _MOST_POOLED_CELLS // pool.sums.size)
        pieces = spans(0, question.n_features, size)
        tally = Tally(question, len(self.shuffles), 1)
        with self._progress("Pooling", len(pieces)) as progress:
            for shuffle in self.shuffles:
                changes = self._pooled_changes(pool, shuffle, pieces, progress)
                tally.add(measure(changes, 1, self.data, question), shuffle.repeat)
        return tally

    def _pooled_changes(
        self,
        pool: Pool,
        shuffle: Shuffle,
        pieces: list[tuple[int, int]],
        progress: Progress,
    ) -> Iterator[Changes]:
        rows = np.flatnonzero((pool.counts > 0) & (self.data.row_weights > 0))
        sums, counts = pool.sums[rows], pool.counts[rows, None]
        ensemble = DenseMember(0, rows, self._means(sums, counts))
        feature_of = shuffle.feature_of
        for start, stop in pieces:
            inside = (start <= feature_of) & (feature_of < stop)
            part = shuffle._replace(feature_of=np.where(inside, feature_of - start, -1))
            shifts = np.zeros((stop - start, *pool.sums.shape))
            for found in self._replay(partial(_list_changes, part), progress):
                for changes in found:
                    _add_shifts(changes, shifts)
            for feature, shift in enumerate(shifts, start):
                yield ensemble.changes(feature, self._means(sums + shift[rows], counts))

    def _means(self, sums: np.ndarray, counts: np.ndarray) -> np.ndarray:
        if self.data.classes is None:
            return sums / counts
        # Rounding in weighted leaves, or in a vote taken back, must not break a tie.
        return (sums / counts).round(12).clip(0, 1)

    def _replay(self, task: Callable[..., Any], progress: Progress) -> Iterator[Any]:
        return replay(self.batches, self.data, task, self.n_jobs, progress)

    def _progress(self, title: str, n_passes: int) -> Progress:
        total = self.n_members * len(self.shuffles) * n_passes
        return Progress(self.verbose, title, total)


def _measure_batch(
    shuffle: Shuffle,
    question: Question,
    members: Members,
    bags: Bags,
    data: TrainingSet,
) -> Measures:
    changes = find_changes(members, bags, data, shuffle)
    return measure(changes, len(members), data, question)


def _list_changes(
    shuffle: Shuffle, members: Members, bags: Bags, data: TrainingSet
) -> list[Changes]:
    return list(find_changes(members, bags, data, shuffle))


def _add_shifts(changes: Changes, shifts: np.ndarray) -> None:
    """Add to `shifts[feature, row]` how far each member's vote has moved."""
    for _, before, after, features in changes.each_member():
        moves = after.dense() - before.dense()[after.rows]
        shifts[features, before.rows[after.rows]] += moves
