"""A fitted ensemble as one value, and the passes over its members."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import BaseEstimator

from .._bags import BagPlan, Bags
from .._data import Schema, Table, TrainingSet
from .._engine.trees.votes import Votes
from .._utils.parallel import Progress, count_workers, run_in_order, spans
from .._utils.storage import stored
from .decision import BY_VOTES, FoldDecisions
from .members import Learner, Members, add_predictions, vote
from .pool import Pool

# A batch of compiled members handles about this many cells: a few hundredths of a
# second, and few enough megabytes of bags and votes for the next batch to reuse them.
_CELLS_PER_BATCH = 2**20


class Batch(NamedTuple):
    """Fitted members and a way to rebuild their bags: small enough to send."""

    members: Members
    draw_bags: Callable[[], Bags]


@stored("ensemble")
@dataclass(frozen=True, eq=False)
class Ensemble:
    """What skoob's fit loop and the reader of scikit-learn's ensembles both return."""

    parts: list[Members]  # one for each fit, so that a warm start copies no member
    bags: BagPlan
    schema: Schema | None  # None if the members read `X` themselves
    decisions: FoldDecisions = BY_VOTES
    judges: Ensemble | None = None  # with `time`: as many members, from earlier rows

    @property
    def judging(self) -> Ensemble:
        """The members whose out-of-bag votes speak for these."""
        if self.judges is None:
            return self
        return replace(self.judges, decisions=replace(self.decisions, in_time=True))

    def __len__(self) -> int:
        return sum(map(len, self.parts))

    def check(self) -> None:
        for members in self.parts:
            members.require_match(self.schema)

    def estimators(self) -> list[BaseEstimator]:
        return [one for part in self.parts for one in part.estimators(self.schema)]

    def mean_outputs(self, table: Table, n_jobs: int | None) -> np.ndarray:
        """Return the members' mean prediction for rows read with `schema`."""
        totals = np.zeros((table.n_rows, self.parts[0].n_outputs))
        for members in self.parts:
            add_predictions(members, table, totals, n_jobs)
        totals /= len(self)
        return totals

    def staged_outputs(self, table: Table) -> Iterator[np.ndarray]:
        """Yield `mean_outputs` of the first member, the first two, and so on."""
        totals = np.zeros((table.n_rows, self.parts[0].n_outputs))
        singles = (p.select(m, m + 1) for p in self.parts for m in range(len(p)))
        for n_members, member in enumerate(singles, 1):
            add_predictions(member, table, totals, n_jobs=1)
            yield totals / n_members

    def batches(self, n_rows: int, n_jobs: int | None, start: int = 0) -> list[Batch]:
        """Cut the members from `start` on into tasks for `replay`."""
        batches, offset = [], 0
        for part in self.parts:
            cells = 4 * n_rows if part.select(0, 1).compiled else 0
            size = _batch_size(cells, len(self) - start, n_jobs)
            for low, high in spans(max(start - offset, 0), len(part), size):
                draw = partial(self.bags.draw, offset + low, offset + high)
                batches.append(Batch(part.select(low, high), draw))
            offset += len(part)
        return batches

    def add_votes(
        self, pool: Pool, data: TrainingSet, n_jobs: int | None, verbose: int = 0
    ) -> None:
        """Add to a pool the votes of the members that it has not heard yet."""
        batches = self.batches(data.n_rows, n_jobs, pool.n_members)
        n_new = len(self) - pool.n_members
        with Progress(verbose and n_new, "Out-of-bag votes", n_new) as progress:
            for votes in replay(batches, data, _vote, n_jobs, progress):
                if not pool.finished:
                    pool.add(votes, data)
                    progress.advance(0, partial(pool.describe_error, data))

    def with_new_members(
        self,
        n_new: int,
        learner: Learner,
        data: TrainingSet,
        pool: Pool | None,
        n_jobs: int | None,
        progress: Progress,
    ) -> Ensemble:
        """Fit members in batches and pool their votes, until the pool is finished."""
        cells = learner.count_cells(data.n_rows, self.bags.share)
        pieces = spans(len(self), len(self) + n_new, _batch_size(cells, n_new, n_jobs))
        results = run_in_order(
            _fit_batch,
            [(learner, self.bags, data, *piece, pool is not None) for piece in pieces],
            n_jobs,
            compiled=learner.compiled,
            stop=lambda: pool is not None and pool.finished,
        )
        new: list[Any] = []
        status = partial(pool.describe_error, data) if pool else None
        for members, votes in results:
            if pool and votes:
                n_before = pool.n_members
                pool.add(votes, data)
                if pool.finished:
                    members = members.select(0, pool.n_members - n_before)
            new.append(members)
            progress.advance(len(members), status)
        return replace(self, parts=[*self.parts, new[0].join(new)]) if new else self


def replay[Result](
    batches: list[Batch],
    data: TrainingSet,
    measure: Callable[[Members, Bags, TrainingSet], Result],
    n_jobs: int | None,
    progress: Progress,
) -> Iterator[Result]:
    """Yield `measure` of each batch, in order. Workers may be other processes."""
    if not batches:
        return
    first = batches[0].members
    first.select(0, 1).routes(
        data.table
    )  # Converts the table once, before the threads.
    tasks = [(measure, batch, data) for batch in batches]
    results = run_in_order(_measure_batch, tasks, n_jobs, compiled=first.compiled)
    for position, result in enumerate(results):
        progress.advance(len(batches[position].members))
        yield result


def _batch_size(cells: int, n_members: int, n_jobs: int | None) -> int:
    """Return how many members one task takes; `cells` is 0 for members in Python."""
    size = cells and _CELLS_PER_BATCH // cells
    if n_members * cells > _CELLS_PER_BATCH // 4:  # Enough to repay starting threads.
        n_workers = count_workers(n_jobs)
        if n_workers > 1:
            size = min(size, -(-n_members // (4 * n_workers)))
    return max(1, size)


def _fit_batch(
    learner: Learner,
    plan: BagPlan,
    data: TrainingSet,
    start: int,
    stop: int,
    with_votes: bool,
) -> tuple[Members, Votes | None]:
    bags = plan.draw(start, stop)
    members = learner.fit(data, bags)
    return members, vote(members, data.table, bags) if with_votes else None


def _measure_batch(measure: Callable[..., Any], batch: Batch, data: TrainingSet) -> Any:
    # Bags that another library drew know nothing of copies.
    return measure(batch.members, batch.draw_bags().by_groups(data.groups), data)


def _vote(members: Members, bags: Bags, data: TrainingSet) -> Votes:
    return vote(members, data.table, bags)
