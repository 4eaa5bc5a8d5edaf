"""The passes over a fitted ensemble: judging each member, or the members together."""

import warnings
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from .._bags import Bags
from .._core.decision import BY_VOTES
from .._core.ensemble import Batch, replay
from .._core.members import Members
from .._core.metrics import Metric
from .._core.pool import Pool
from .._data import TrainingSet
from .._engine.routes.permuting import Changes
from .._engine.trees.nodes import is_split, split_column
from .._utils.parallel import Progress, spans
from ._drops import Loss, list_drops
from ._matching import Matches
from ._shuffles import Shuffle, comparer, find_changes, row_major_routes
from ._tally import Tally

# Pooled predictions are kept for as many features at a time as fit in this.
_MOST_POOLED_CELLS = 2**24


class Importances(NamedTuple):
    """Each feature's drop in the score, and the test of its drop in the loss by row."""

    means: np.ndarray
    spreads: np.ndarray
    n_scored: int  # members, or repeats of the pooled votes
    pvalues: np.ndarray
    margins: np.ndarray
    by_class: np.ndarray
    by_row: np.ndarray | None


@dataclass(frozen=True, eq=False)
class Passes:
    """A fitted ensemble, and how its out-of-bag rows are to be shuffled."""

    batches: list[Batch]
    pool: Pool
    data: TrainingSet
    shuffles: list[Shuffle]
    n_jobs: int | None
    verbose: int

    def matched(self, matches: Matches) -> Passes:
        """Return the same passes with conditional shuffles."""
        shuffles = [shuffle._replace(matches=matches) for shuffle in self.shuffles]
        return replace(self, shuffles=shuffles)

    def measure(self, loss: Loss, metric: Metric | None, pooled: bool) -> Importances:
        """Measure the drops of each member, or with `pooled` of their mean vote."""
        passes, loss, lines = self._narrow(loss)
        by_member = (loss._replace(per_row=False), None) if pooled else (loss, metric)
        tally, counts = passes._judge_members(*by_member), self.pool.counts
        tally.leave_out_undefined()
        pvalues, margins = (each[lines] for each in tally.test())
        if pooled or metric is not None:
            margins[:] = np.nan
        n_scored, n_judges = tally.scored.sum(), tally.judged_classes.any(1).sum()
        if pooled or not 2 * n_scored >= n_judges > 0:
            tally = passes._judge_ensemble(loss, metric)
            counts = (counts > 0) * len(self.shuffles)
            self._require_score(tally, metric)
            if not pooled:
                warnings.warn(
                    f"scoring is undefined for {n_judges - n_scored} of {n_judges} "
                    "members alone, so the importances are those of their pooled "
                    "predictions. Set aggregate='ensemble' to ask for that.",
                    stacklevel=4,
                )
        means, spreads = (each[lines] for each in tally.mean_and_spread())
        by_class = tally.class_means()[lines]
        by_row = tally.row_means(counts).take(lines, axis=1) if loss.per_row else None
        n_scored = tally.scored.sum()
        return Importances(means, spreads, n_scored, pvalues, margins, by_class, by_row)

    def _require_score(self, tally: Tally, metric: Metric | None) -> None:
        if not tally.scored.any():
            if metric is not None:  # A scorer's own error says more.
                metric.out_of_bag(BY_VOTES.apply(self.pool.means(), self.data))
            raise ValueError(
                "scoring is undefined on the out-of-bag rows, even for the members "
                "together. Use the default scoring, or more rows."
            )

    def _narrow(self, loss: Loss) -> tuple[Passes, Loss, np.ndarray]:
        """Leave out the features of a sparse table that can change no vote.

        Also return each feature's line in a tally. Those left out share the last.
        """
        table, feature_of = self.data.table, self.shuffles[0].feature_of
        if not sparse.issparse(table.raw):
            return self, loss, np.arange(loss.n_features)
        is_read = np.zeros(loss.n_features, dtype=bool)
        for members, _ in self.batches:
            if routes := members.routes(table):
                nodes = routes.trees.nodes
                is_read[feature_of[split_column(nodes)[is_split(nodes)]]] = True
            else:
                is_read[feature_of[table.raw.nonzero()[1]]] = True
        read = np.flatnonzero(is_read)
        return (
            replace(self, shuffles=[shuffle.select(read) for shuffle in self.shuffles]),
            loss._replace(n_features=len(read) + 1),
            np.where(is_read, is_read.cumsum() - 1, len(read)),
        )

    def _judge_members(self, loss: Loss, metric: Metric | None) -> Tally:
        """Tally each member's drops on its own out-of-bag rows."""
        # Lays out the table once, before the threads.
        first = self.batches[0].members.select(0, 1)
        row_major_routes(first, self.data.table, self.shuffles[0])
        tally = Tally(loss, self.pool.n_members, len(self.shuffles))
        measure = partial(list_drops, loss=loss, metric=metric)
        with self._progress("Permuting", 1) as progress:
            for shuffle in self.shuffles:
                offset, results = 0, self._replay(shuffle, measure, progress)
                for found, batch in zip(results, self.batches, strict=True):
                    tally.add(found, offset)
                    offset += len(batch.members)
        return tally

    def _judge_ensemble(self, loss: Loss, metric: Metric | None) -> Tally:
        """Tally the drops of the pooled votes, as if each repeat were one member."""
        size = max(1, _MOST_POOLED_CELLS // self.pool.sums.size)
        pieces, tally = (
            spans(0, loss.n_features, size),
            Tally(loss, len(self.shuffles), 1),
        )
        with self._progress("Pooling", len(pieces)) as progress:
            for shuffle in self.shuffles:
                changes = self._pooled_changes(shuffle, pieces, progress)
                tally.add(list_drops(changes, loss, metric, self.data), shuffle.repeat)
        return tally

    def _pooled_changes(
        self, shuffle: Shuffle, pieces: list[tuple[int, int]], progress: Progress
    ) -> Iterator[Changes]:
        pool = self.pool
        rows = np.flatnonzero((pool.counts > 0) & (self.data.row_weights > 0))
        sums, counts = pool.sums[rows], pool.counts[rows, None]
        compare = comparer(0, rows, self._means(sums, counts))
        for start, stop in pieces:
            shifts = np.zeros((stop - start, *pool.sums.shape))
            for found in self._replay(
                shuffle.select(slice(start, stop)), None, progress
            ):
                for changes in found:
                    _add_shifts(changes, shifts)
            for feature, shift in enumerate(shifts, start):
                yield compare(feature, self._means(sums + shift[rows], counts))

    def _means(self, sums: np.ndarray, counts: np.ndarray) -> np.ndarray:
        if not self.data.target.classifies:
            return sums / counts
        # Rounding in weighted leaves, or in a vote taken back, must not break a tie.
        return (sums / counts).round(12).clip(0, 1)

    def _replay(
        self, shuffle: Shuffle, measure: Any, progress: Progress
    ) -> Iterator[Any]:
        task = partial(_measure_batch, shuffle, measure)
        return replay(self.batches, self.data, task, self.n_jobs, progress)

    def _progress(self, title: str, n_passes: int) -> Progress:
        total = self.pool.n_members * len(self.shuffles) * n_passes
        return Progress(self.verbose, title, total)


def _measure_batch(
    shuffle: Shuffle,
    measure: Callable[..., list[Any]] | None,
    members: Members,
    bags: Bags,
    data: TrainingSet,
) -> list[Any]:
    changes = find_changes(members, bags, data, shuffle)
    return measure(changes, data=data) if measure else list(changes)


def _add_shifts(changes: Changes, shifts: np.ndarray) -> None:
    """Add to `shifts[feature, row]` how far each member's vote has moved."""
    for before, after, features, _ in map(
        changes.select, range(changes.before.n_members)
    ):
        moves = after.dense() - before.dense()[after.rows]
        shifts[features, before.rows[after.rows]] += moves
