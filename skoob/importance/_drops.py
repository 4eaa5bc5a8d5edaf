"""Turns the votes that a shuffle changed into drops in each member's score."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from .._bags import BagPlan
from .._core.losses import LOSSES, vote_loss
from .._core.metrics import Metric
from .._data import TrainingSet
from .._engine.routes.permuting import Changes
from .._engine.trees.votes import Votes
from .._utils.jit import index, inlined, kernel, record
from ._scores import score_drops

# Sums by fold vary as sums by row would, and take no more memory as rows are added.
_MOST_FOLDS, _FEWEST_FOLDS, _MOST_FOLD_SUMS = 256, 32, 2**24

# Together, so that a row met in shuffled order costs one cache miss.
_ROW = record(target="f8", weight="f8", label="u4", fold="u4")


class Loss(NamedTuple):
    """A loss by row, and where its rises are summed. Regression has one class.

    Each feature has a line of `width` cells: one per fold, one per class, and the
    total. With `per_row`, a cell for each row and feature follows all the lines.
    """

    kind: int
    balanced: bool
    rows: np.ndarray
    n_features: int
    n_folds: int
    width: int
    per_row: bool


def make_loss(
    name: str, data: TrainingSet, plan: BagPlan, n_features: int, per_row: bool
) -> Loss:
    rows, strata = np.zeros(data.n_rows, dtype=_ROW), data.target.strata
    rows["target"], rows["weight"], rows["label"] = data.y, data.row_weights, strata
    most = min(_MOST_FOLDS, max(_FEWEST_FOLDS, _MOST_FOLD_SUMS // n_features))
    folds = plan.folds(data, most, 0, data.row_weights > 0, stratify=True)
    rows["fold"] = folds.of_row % folds.count  # A row in no fold is never judged.
    n_folds, balanced = folds.count, name == "balanced_accuracy"
    width = n_folds + data.n_outputs + 1
    return Loss(LOSSES[name], balanced, rows, n_features, n_folds, width, bool(per_row))


class Drops(NamedTuple):
    """What the changes of the members from `first_member` on amount to.

    The lists are in the members' order, so that their sums do not depend on the
    batches.
    """

    first_member: int
    judged: np.ndarray  # by member and class
    scored: np.ndarray  # by member
    cells: np.ndarray
    amounts: np.ndarray  # to add to those cells
    totals: list[tuple[np.ndarray, np.ndarray, np.ndarray]]  # members, features, drops


class _Scratch(NamedTuple):
    lines: np.ndarray  # one member's sums; all zero between members
    old_losses: np.ndarray  # by vote of one member: its row's target, and its loss
    class_weights: np.ndarray  # of the rows that each member judged
    rises: np.ndarray  # in the loss, by change
    cells: np.ndarray  # the sums that are not zero; member m's begin at `starts[m]`
    amounts: np.ndarray
    starts: np.ndarray


def list_drops(
    all_changes: Iterable[Changes], loss: Loss, metric: Metric | None, data: TrainingSet
) -> list[Drops]:
    """Measure each set of changes. A `metric` gives the totals in place of the loss."""
    lines = np.zeros(loss.n_features * loss.width)
    return [_measure(changes, loss, metric, data, lines) for changes in all_changes]


def _measure(
    changes: Changes,
    loss: Loss,
    metric: Metric | None,
    data: TrainingSet,
    lines: np.ndarray,
) -> Drops:
    before, after, features, first_member = changes
    found = _Scratch(
        lines=lines,
        old_losses=np.empty((np.diff(before.starts).max(), 2)),
        class_weights=np.zeros((before.n_members, data.n_outputs)),
        rises=np.empty(len(features)),
        cells=np.empty(3 * len(features) + 1, dtype=np.int64),
        amounts=np.empty(3 * len(features) + 1),
        starts=np.zeros_like(before.starts),
    )
    _sum_rises(changes, loss, found)
    kept = np.flatnonzero(found.amounts[: found.starts[-1]])
    cells, amounts, judged = (
        found.cells[kept],
        found.amounts[kept],
        found.class_weights > 0,
    )
    scored, totals = judged.max(axis=1), []
    if metric is None:
        at = np.flatnonzero(cells % loss.width == loss.width - 1)
        members = np.searchsorted(found.starts, kept[at], side="right") - 1
        totals.append((members, cells[at] // loss.width, amounts[at]))
    else:
        for member in np.flatnonzero(scored).tolist():
            scores = score_drops(changes.select(member), metric, data)
            scored[member] = scores is not None
            totals += [(np.full(len(scores[0]), member), *scores)] if scores else []
    if loss.per_row:
        rows = before.rows[
            np.repeat(before.starts[:-1], np.diff(after.starts)) + after.rows
        ]
        cells = np.append(
            cells, len(lines) + rows * np.int64(loss.n_features) + features
        )
        amounts = np.append(amounts, found.rises)
    return Drops(first_member, judged, scored, cells, amounts, totals)


@kernel
def _sum_rises(changes: Changes, loss: Loss, found: _Scratch) -> None:
    """Sum each member's rises in loss, as weighted means, into the cells of a line."""
    before, after, n_cells = changes.before, changes.after, 0
    for member in range(len(found.class_weights)):
        rows, by_class = (
            before.rows[before.starts[member] :],
            found.class_weights[member],
        )
        weight, n_classes = _load_member(before, member, loss, found)
        for vote in range(after.starts[member], after.starts[member + 1]):
            old = found.old_losses[after.rows[index(vote)]]
            found.rises[index(vote)] = (
                vote_loss(loss.kind, after, vote, old[0]) - old[1]
            )
        for vote in range(after.starts[member], after.starts[member + 1]):
            if found.rises[index(vote)] == 0:
                continue
            row = loss.rows[rows[after.rows[index(vote)]]]
            line = np.int64(changes.features[index(vote)]) * loss.width
            rise, own = found.rises[index(vote)] * row.weight, by_class[row.label]
            share = rise / (own * n_classes if loss.balanced else weight)
            n_cells = _add(found, line + row.fold, share, n_cells)
            n_cells = _add(found, line + loss.n_folds + row.label, rise / own, n_cells)
            n_cells = _add(found, line + loss.width - 1, share, n_cells)
        for at in range(found.starts[member], n_cells):
            cell = index(found.cells[index(at)])
            found.amounts[index(at)], found.lines[cell] = found.lines[cell], 0.0
        found.starts[member + 1] = n_cells


@inlined
def _load_member(
    before: Votes, member: int, loss: Loss, found: _Scratch
) -> tuple[float, int]:
    """Note a member's losses, and return the weight and classes of its rows."""
    by_class, start = found.class_weights[member], before.starts[member]
    for position in range(before.starts[member + 1] - start):
        row, old = (
            loss.rows[before.rows[index(start + position)]],
            found.old_losses[position],
        )
        old[0], old[1] = (
            row.target,
            vote_loss(loss.kind, before, start + position, row.target),
        )
        by_class[row.label] += row.weight
    weight, n_classes = 0.0, 0
    for own in by_class:
        weight, n_classes = weight + own, n_classes + (own > 0)
    return weight, n_classes


@inlined
def _add(found: _Scratch, cell: int, amount: float, n_cells: int) -> int:
    """Add to a cell, and list it if it was zero. Listed again, it yields only zero."""
    held = found.lines[index(cell)]
    found.cells[index(n_cells)], found.lines[index(cell)] = cell, held + amount
    return n_cells + (held == 0)
