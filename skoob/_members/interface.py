"""What the reductions may ask of members."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple, Protocol

import numpy as np

from .._bags import Bags
from .._data import Table, TrainingSet
from .._parallel import count_workers, run_in_order, spans
from .._tree import routing
from .._tree.tiles import Routes, tile_spans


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
    pieces = tile_spans(routes.values)
    n_rows = len(totals)
    if n_rows * len(routes.trees) < 2**15:  # Too little to repay starting threads.
        n_jobs = 1
    else:
        n_workers = count_workers(n_jobs)
        n_pieces = -(-len(pieces) // n_workers) * n_workers
        pieces = spans(0, n_rows, -(-n_rows // n_pieces))
    add = partial(routing.add_predictions, routes, totals)
    list(run_in_order(add, pieces, n_jobs, compiled=True, shared=True))
