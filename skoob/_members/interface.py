"""What the reductions may ask of members, and members' out-of-bag votes."""

from collections.abc import Callable
from typing import Any, NamedTuple, Protocol

import numpy as np

from .._bags import Bags
from .._data import Table, TrainingSet
from .._jit import index, kernel
from .._parallel import count_workers, run_in_order, spans
from .._tree import routing
from .._tree.nodes import Trees

# Rows that one pass over the trees predicts: few enough to stay in the cache.
_MOST_ROWS_PER_PASS = 2**14


class Routes(NamedTuple):
    """Members as trees that the kernels can walk, and the matrix that they read."""

    trees: Trees
    values: np.ndarray


class Members(Protocol):
    """Consecutive fitted members. A prediction has a column per class, or one."""

    @property
    def n_outputs(self) -> int: ...

    @property
    def compiled(self) -> bool:
        """Whether they predict without the GIL."""

    def __len__(self) -> int: ...

    def select(self, start: int, stop: int) -> "Members": ...

    def estimators(self) -> list[Any]:
        """Return the members as fitted estimators."""

    def routes(self, table: Table) -> Routes | None:
        """Return the compiled form, if each member is one tree."""

    def predict(
        self, member: int, X: Any, rows: np.ndarray | None = None
    ) -> np.ndarray:
        """Predict rows in the user's container with one member.

        `rows` says which training rows `X` holds, perhaps with shuffled columns, if
        the prediction is to be out of bag. NaN means that the member cannot judge one.
        """


class Learner(Protocol):
    """Fits members of one kind on one training set."""

    @property
    def compiled(self) -> bool:
        """Whether it fits without the GIL, from the encoded table."""

    @property
    def cells_per_row(self) -> int:
        """How much a compiled member reads of each row, as a guide to its cost."""

    def fit(self, data: TrainingSet, bags: Bags) -> Members: ...

    def join(self, parts: list[Any]) -> Members:
        """Merge results of `fit`."""


class Batch(NamedTuple):
    """Fitted members and a way to rebuild their bags: small enough to send."""

    members: Members
    draw_bags: Callable[[], Bags]


class Votes(NamedTuple):
    """Member m predicted `values[starts[m]:starts[m + 1]]` for that span of `rows`."""

    rows: np.ndarray
    starts: np.ndarray
    values: np.ndarray

    @property
    def n_members(self) -> int:
        return len(self.starts) - 1

    def select(self, start: int, stop: int) -> "Votes":
        """Return these members' votes, without a copy."""
        starts = self.starts[start : stop + 1]
        span = slice(starts[0], starts[-1])
        return Votes(self.rows[span], starts - starts[0], self.values[span])


def list_rows(masks: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return `Votes.rows` and `Votes.starts` for one boolean mask per member."""
    rows = np.empty(np.count_nonzero(masks) + 1, dtype=np.uint32)
    starts = np.zeros(len(masks) + 1, dtype=np.int64)
    _list_rows(masks, rows, starts)
    return rows[:-1], starts


@kernel
def _list_rows(masks: np.ndarray, rows: np.ndarray, starts: np.ndarray) -> None:
    n_listed = 0
    for member in range(len(masks)):
        for row in range(masks.shape[1]):
            rows[index(n_listed)] = row
            n_listed += masks[member, row]
        starts[member + 1] = n_listed


def vote(members: Members, table: Table, bags: Bags) -> Votes:
    """Have each member predict the rows outside its bag."""
    rows, starts = list_rows(bags.out_of_bag)
    if routes := members.routes(table):
        return Votes(rows, starts, routing.predict_each(*routes, rows, starts))
    values = np.empty((len(rows), members.n_outputs))
    for member in np.flatnonzero(np.diff(starts)):
        span = slice(starts[member], starts[member + 1])
        own_rows = rows[span].astype(np.intp)
        values[span] = members.predict(member, table.take(own_rows), own_rows)
    return Votes(rows, starts, values)


def add_predictions(
    parts: list[Members], table: Table, totals: np.ndarray, n_jobs: int | None
) -> None:
    """Add every member's predictions to `totals`, in the members' order."""
    for members in parts:
        if routes := members.routes(table):
            _add_tree_predictions(routes, totals, n_jobs)
            continue
        tasks = [(members.select(m, m + 1), table.raw) for m in range(len(members))]
        compiled = members.compiled
        for predictions in run_in_order(_predict, tasks, n_jobs, compiled=compiled):
            totals += predictions


def _predict(member: Members, X: Any) -> np.ndarray:
    return member.predict(0, X)


def _add_tree_predictions(
    routes: Routes, totals: np.ndarray, n_jobs: int | None
) -> None:
    n_rows = len(totals)
    n_passes = -(-n_rows // _MOST_ROWS_PER_PASS)
    if n_rows * len(routes.trees) > 2**19:  # Enough to repay starting threads.
        n_workers = count_workers(n_jobs)
        n_passes = -(-n_passes // n_workers) * n_workers
    pieces = spans(0, n_rows, -(-n_rows // n_passes))
    tasks = [(*routes, start, totals[start:stop]) for start, stop in pieces]
    list(
        run_in_order(routing.add_predictions, tasks, n_jobs, compiled=True, shared=True)
    )
