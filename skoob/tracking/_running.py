"""Each row's running margin and loss, and the kernel that keeps them up to date."""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from .._core.losses import SQUARED_ERROR, number_loss
from .._core.pool import Pool
from .._data import TrainingSet
from .._engine.trees.votes import Votes, add_entries
from .._utils.jit import index, inlined, kernel

N_SUBSETS = 16


class _Rows(NamedTuple):
    """What the kernel reads and writes, with one entry per row."""

    labels: np.ndarray  # all 0 for regression
    targets: np.ndarray  # empty for classes
    weights: np.ndarray
    sums: np.ndarray
    counts: np.ndarray
    first_members: np.ndarray
    runners_up: np.ndarray
    margins: np.ndarray
    losses: np.ndarray


@dataclass(eq=False)
class RunningErrors:
    """What the error curve and its spread are computed from.

    A row's margin is its true class's share less that of the runner-up, the best other
    class; for regression it is the residual. Member m is in subset `m % N_SUBSETS`, and
    each subset sums its votes' deviations from the row's earlier mean, in the true
    class's share or in the number predicted. (A margin would not do: it drifts up
    while the runner-up is still a matter of luck.)
    """

    first_members: np.ndarray  # the first member to judge each row, or -1
    runners_up: np.ndarray
    margins: np.ndarray
    losses: np.ndarray
    deviations: np.ndarray  # by subset, in `unit`s, so that float32 holds them
    unit: float
    changes: np.ndarray  # what each member added to each class's weighted loss

    @classmethod
    def empty(cls, data: TrainingSet) -> Self:
        n_rows = data.n_rows
        return cls(
            first_members=np.full(n_rows, -1, dtype=np.int32),
            runners_up=(data.target.strata == 0).astype(np.uint16),
            margins=np.zeros(n_rows),
            losses=np.zeros(n_rows),
            deviations=np.zeros((N_SUBSETS, n_rows), dtype=np.float32),
            unit=1.0 if data.target.classifies else float(np.ptp(data.y) or 1),
            changes=np.zeros((0, data.n_outputs)),
        )

    def add(self, votes: Votes, pool: Pool, data: TrainingSet) -> None:
        """Add the next members' votes to the pool, and note what each changed."""
        pool.require_fit(votes, data)
        rows = _Rows(
            data.target.strata,
            data.target.numbers,
            data.row_weights,
            pool.sums,
            pool.counts,
            self.first_members,
            self.runners_up,
            self.margins,
            self.losses,
        )
        changes = np.zeros((votes.n_members, data.n_outputs))
        _add(votes, rows, pool.n_members, 1 / self.unit, self.deviations, changes)
        self.changes = np.concatenate([self.changes, changes])
        pool.n_members += votes.n_members

    def covered(self, amounts: np.ndarray | None = None) -> np.ndarray:
        """Count the rows judged at each member count, or add up their `amounts`."""
        totals = np.bincount(self.first_members + 1, amounts, len(self.changes) + 1)
        return totals[1:].cumsum()

    def errors(self, data: TrainingSet) -> np.ndarray:
        """Return the error at each member count."""
        losses = self.changes.sum(axis=1).cumsum()
        return _mean_losses(losses, self.covered(data.row_weights))

    def class_errors(self, data: TrainingSet) -> np.ndarray:
        """Return the error at each member count, with one column per class."""
        n_members, n_classes = self.changes.shape
        cells = (self.first_members.astype(np.intp) + 1) * n_classes + data.y
        weights = np.bincount(cells, data.row_weights, (n_members + 1) * n_classes)
        covered = weights.reshape(-1, n_classes)[1:].cumsum(axis=0)
        return _mean_losses(self.changes.cumsum(axis=0), covered)

    def r2_scores(self, data: TrainingSet) -> np.ndarray:
        """Return R² at each member count; NaN while the judged targets are equal."""
        weights = data.row_weights
        centred = data.y - np.average(data.y, weights=weights)
        covered = self.covered(weights)
        covered[covered == 0] = np.nan
        squares = self.covered(weights * centred**2) / covered
        variances = squares - (self.covered(weights * centred) / covered) ** 2
        variances[variances <= 1e-12 * squares] = np.nan
        return 1 - self.errors(data) / variances

    def amend(self, wrong: np.ndarray, data: TrainingSet) -> None:
        """Have the last count's errors be these rows, whatever the votes say."""
        totals = np.bincount(data.y, wrong * data.row_weights, data.n_outputs)
        self.changes[-1] = totals - self.changes[:-1].sum(axis=0)


def _mean_losses(losses: np.ndarray, weights: np.ndarray) -> np.ndarray:
    # Rounding can leave a running total just below zero.
    return np.maximum(losses, 0) / np.where(weights > 0, weights, np.nan)


@kernel
def _add(
    votes: Votes,
    rows: _Rows,
    first_member: int,
    per_unit: float,
    deviations: np.ndarray,
    changes: np.ndarray,
) -> None:
    for member in range(len(changes)):
        subset = deviations[(first_member + member) % N_SUBSETS]
        change = changes[member]
        for position in range(votes.starts[member], votes.starts[member + 1]):
            row, leaf = votes.rows[index(position)], votes.leaves[index(position)]
            label, count = index(rows.labels[row]), rows.counts[row] + 1
            before = rows.sums[row, label]
            rows.counts[row] = count
            if len(rows.targets):
                add_entries(votes, leaf.first, leaf.n_entries, rows.sums[row])
                margin = rows.sums[row, 0] / count - rows.targets[row]
                loss = number_loss(SQUARED_ERROR, margin)
            else:
                margin, loss = _add_shares(votes, leaf, rows, row, count)
            if count == 1:
                rows.first_members[row] = first_member + member
            else:
                deviation = rows.sums[row, label] - before - before / (count - 1)
                subset[row] += deviation * per_unit
            change[label] += rows.weights[row] * (loss - rows.losses[row])
            rows.margins[row], rows.losses[row] = margin, loss


@inlined
def _add_shares(
    votes: Votes, leaf: np.record, rows: _Rows, row: int, count: int
) -> tuple[float, float]:
    """Add a vote for classes to a row; return its margin, and 1 if it is now wrong.

    Sums only grow, so only a class that the vote names can become the runner-up. Ties
    go to the first class, as in `argmax`. Outcomes are unpredictable: no branches.
    """
    sums, label = rows.sums[row], index(rows.labels[row])
    runner_up, entry = index(rows.runners_up[row]), index(leaf.first)
    size: int = leaf.n_entries
    while size:
        named = index(votes.entry_outputs[entry])
        best, total = sums[runner_up], sums[named] + votes.entry_values[entry]
        sums[named] = total
        leads = (total > best) | ((total == best) & (named < runner_up))
        runner_up = named if leads & (named != label) else runner_up
        entry += index(1)
        size -= 1
    rows.runners_up[row] = runner_up
    margin = sums[label] / count - sums[runner_up] / count
    return margin, np.float64((margin < 0) | ((margin == 0) & (runner_up < label)))
