"""A pool that records the error after every member, and may end the fit early."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np

from .._core.decision import BY_VOTES, FoldDecisions
from .._core.losses import LOG_LOSS, row_losses
from .._core.metrics import Metric
from .._core.pool import Pool
from .._data import TrainingSet
from .._engine.trees.votes import Votes
from ._convergence import (
    FEWEST_FOR_SPREAD,
    FEWEST_FOR_STOP,
    fill_spreads,
    mean_auc,
    measure_decided_spread,
    measure_spread,
    remaining_gain,
    remaining_score_gain,
)
from ._running import RunningErrors

# How much may be left to gain: of a rate or a score, and as a share of a loss.
_TOL, _LOSS_TOL = 0.002, 0.01


def next_checkpoint(count: int) -> int:
    """Return the next of 1, 2, ..., 8, 10, 12, 14, 16, 20, ...: four per doubling."""
    step = 1 << max(count.bit_length() - 3, 0)
    return (count // step + 1) * step


def checkpoints(n_members: int) -> list[int]:
    """List the checkpoints up to a member count."""
    counts = [1]
    while counts[-1] <= n_members:
        counts.append(next_checkpoint(counts[-1]))
    return counts[:-1]


@dataclass(eq=False)
class Curve(Pool):
    """The running errors, and further figures at checkpoints.

    Checkpoints depend on the member count alone, never on where a batch or a fit
    ended, so every way to reach a count gives the same curve. With `decisions`, the
    figures are those of an ensemble's calibration and threshold, not of its votes.
    """

    running: RunningErrors
    metrics: list[Metric]
    early_stopping: bool = False
    tol: float | None = None
    n_kept: int = 0  # the members of an earlier fit, before which it cannot stop
    decisions: FoldDecisions = BY_VOTES
    settled: bool = False
    # At FEWEST_FOR_SPREAD members, and at each doubling.
    spreads: list[float] = field(default_factory=list)
    # At each checkpoint: by metric, or else the mean ROC AUC.
    scores: list[list[float]] = field(default_factory=list)

    @classmethod
    def empty(cls, data: TrainingSet, **settings: Any) -> Self:
        return super().empty(data, running=RunningErrors.empty(data), **settings)

    @property
    def may_finish_early(self) -> bool:
        return self.early_stopping

    @property
    def finished(self) -> bool:
        return self.settled

    def add(self, votes: Votes, data: TrainingSet) -> None:
        start = 0
        while start < votes.n_members and not self.settled:
            pause = self._next_pause()
            step = pause - self.n_members if self.decisions.follows_votes else 1
            stop = min(start + step, votes.n_members)
            self.running.add(votes.select(start, stop), self, data)
            if not self.decisions.follows_votes:
                wrong = self.decisions.decide(self.means()) != data.y
                self.running.amend(wrong & (self.counts > 0), data)
            if self.n_members == pause:
                self._record(data)
                self.consider_stopping(data)
            start = stop

    def _next_pause(self) -> int:
        if self.metrics or self.early_stopping:
            return next_checkpoint(self.n_members)
        return max(FEWEST_FOR_SPREAD, 1 << self.n_members.bit_length())

    def _record(self, data: TrainingSet) -> None:
        if self.n_members == FEWEST_FOR_SPREAD << len(self.spreads):
            self.spreads.append(self._spread(data))
        if self.metrics:
            self.scores.append(self._score(data))
        elif self.early_stopping and data.target.classifies:
            self.scores.append([mean_auc(self, data)])

    def _spread(self, data: TrainingSet) -> float:
        if not self.decisions.follows_votes:
            return measure_decided_spread(
                self.running, self, data, self.decisions.decide
            )
        return measure_spread(self.running, self.counts, data)

    def _score(self, data: TrainingSet) -> list[float]:
        predictions = self.decisions.apply(self.means(), data)
        return [metric.or_nan(metric.covered(predictions)) for metric in self.metrics]

    def consider_stopping(self, data: TrainingSet) -> None:
        """At a checkpoint, finish if further members would gain less than `tol`."""
        count = self.n_members
        if not self.early_stopping or count < max(FEWEST_FOR_STOP, self.n_kept):
            return
        if count == next_checkpoint(count - 1):
            # A new row hears from all members and a training row from this share of
            # them, so a test score is that much nearer its limit.
            share = np.average(self.counts, weights=data.row_weights) / count
            self.settled = all(share * gain <= most for gain, most in self._gains(data))

    def _gains(self, data: TrainingSet) -> Iterator[tuple[float, float]]:
        """Yield what each watched curve has yet to gain, and how much it may."""
        if not self.metrics:
            errors, counts = self.running.errors(data), np.arange(1, self.n_members + 1)
            gain = remaining_gain(counts, errors, self.spreads[-1])
            yield gain, self._allowed(errors[-1], is_loss=not data.target.classifies)
            if not data.target.classifies:
                return
        counts = np.array(checkpoints(self.n_members))
        # The error rate hardly feels a rare class, so its ranking is watched too.
        names = [metric.name for metric in self.metrics] or ["roc_auc"]
        for name, scores in zip(names, np.transpose(self.scores), strict=True):
            is_loss = name.startswith("neg_") if name else scores[-1] < 0
            allowed = self._allowed(scores[-1], is_loss)
            yield remaining_score_gain(counts, scores), allowed
            if name == "neg_log_loss":  # It falls in steps, as rows get a first vote.
                unvoted = self.sums[np.arange(data.n_rows), data.y] == 0
                losses = row_losses(LOG_LOSS, data.y, self.means()) * unvoted
                yield np.average(losses, weights=data.row_weights), allowed

    def _allowed(self, figure: float, is_loss: bool) -> float:
        if is_loss:
            return (_LOSS_TOL if self.tol is None else self.tol) * abs(figure)
        return (_TOL if self.tol is None else self.tol) * max(figure, 1)

    def error_spreads(self, data: TrainingSet) -> np.ndarray:
        """Return the error's spread at each member count."""
        measured = {
            FEWEST_FOR_SPREAD << doublings: spread
            for doublings, spread in enumerate(self.spreads)
        }
        if measured and self.n_members not in measured:
            measured[self.n_members] = self._spread(data)
        return fill_spreads(measured, self.n_members)

    def score_table(self, data: TrainingSet) -> tuple[np.ndarray, np.ndarray]:
        """Return the checkpoints and the last count, and each metric's scores there."""
        counts, scores = checkpoints(self.n_members), self.scores
        if counts[-1] != self.n_members:
            counts, scores = [*counts, self.n_members], [*scores, self._score(data)]
        return np.array(counts), np.array(scores).T.copy()
