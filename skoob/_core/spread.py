"""The mean and the standard deviation of the members' votes for each row."""

from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np

from .._data import Table, TrainingSet
from .._engine.routes.routing import route_all
from .._engine.trees.votes import Votes, dense_votes
from .._utils.jit import inlined, kernel
from .._utils.parallel import run_in_order, spans
from .ensemble import Ensemble
from .pool import Pool

_VOTES_PER_BLOCK = 2**20


class Moments(NamedTuple):
    """Each row's running count, sum and sum of squared deviations."""

    counts: np.ndarray
    sums: np.ndarray
    squares: np.ndarray

    @classmethod
    def empty(cls, n_rows: int) -> Self:
        return cls(np.zeros(n_rows), np.zeros(n_rows), np.zeros(n_rows))

    def means(self) -> np.ndarray:
        """Return each row's mean, or NaN."""
        return self.sums / np.where(self.counts, self.counts, np.nan)

    def variances(self, ddof: int = 0) -> np.ndarray:
        return self.squares / np.maximum(self.counts - ddof, 1)

    def deviations(self) -> np.ndarray:
        return np.sqrt(self.variances(ddof=1))


@inlined
def add_moment(row: int, value: float, moments: Moments) -> None:
    """Welford's update, which loses no precision to a large mean."""
    count = moments.counts[row]
    step = value - moments.sums[row] / max(count, 1.0)
    moments.counts[row] = count + 1
    moments.sums[row] += value
    moments.squares[row] += step * step * count / (count + 1)


@kernel
def add_moments(rows: np.ndarray, values: np.ndarray, moments: Moments) -> None:
    for vote in range(len(rows)):
        add_moment(rows[vote], values[vote], moments)


@dataclass(eq=False)
class SpreadPool(Pool):
    """A pool that also keeps the moments of the out-of-bag votes."""

    moments: Moments

    def add(self, votes: Votes, data: TrainingSet) -> None:
        super().add(votes, data)
        add_moments(votes.rows, votes.dense()[:, 0], self.moments)


def measure_moments(ensemble: Ensemble, table: Table, n_jobs: int | None) -> Moments:
    """Return the moments of all members' votes for new rows."""
    moments = Moments.empty(table.n_rows)
    members: Any
    for members in ensemble.parts:
        if routes := members.routes(table):
            blocks = spans(0, table.n_rows, _VOTES_PER_BLOCK // len(members) + 1)
            tasks: Any = [(routes, np.arange(*block)) for block in blocks]
            results = run_in_order(route_all, tasks, n_jobs, compiled=True, shared=True)
        else:
            X = members.inputs(table).raw
            tasks = [(members.select(m, m + 1), X) for m in range(len(members))]
            results = run_in_order(_ask, tasks, n_jobs, compiled=members.compiled)
        for votes in results:
            if votes.rows[-1] >= table.n_rows:
                raise ValueError(
                    "A member predicted more numbers than X has rows. Use an estimator "
                    "that predicts one number for each."
                )
            add_moments(votes.rows, votes.dense()[:, 0], moments)
    return moments


def _ask(member: Any, X: Any) -> Votes:
    values = member.predict(0, X)
    rows = np.arange(len(values), dtype=np.uint32)
    return dense_votes(rows, np.array([0, len(rows)]), values)
