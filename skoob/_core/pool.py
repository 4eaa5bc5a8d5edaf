"""The pool: running sums of out-of-bag votes, which other reductions extend."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from .._data import TrainingSet
from .._engine.trees.votes import Votes, add_votes
from .._utils.storage import require
from .losses import LOSSES, row_losses


@dataclass(eq=False)
class Pool:
    """Each row's sum and count of out-of-bag predictions from the first members.

    Votes arrive in the members' order, so the sums do not depend on the batches. A
    subclass extends `add` to reduce the same votes further. To end a fit early, it
    makes `may_finish_early` true, pools only the members that it wants, and from then
    on is `finished`.
    """

    sums: np.ndarray
    counts: np.ndarray
    n_members: int

    @classmethod
    def empty(cls, data: TrainingSet, **fields: object) -> Self:
        """Start a pool; `fields` are those that a subclass adds."""
        sums = np.zeros((data.n_rows, data.n_outputs))
        return cls(sums, np.zeros(data.n_rows, dtype=np.int64), 0, **fields)

    @property
    def may_finish_early(self) -> bool:
        return False

    @property
    def finished(self) -> bool:
        return False

    def add(self, votes: Votes, data: TrainingSet) -> None:
        """Pool the votes of the next members."""
        self.require_fit(votes, data)
        add_votes(votes, self.sums, self.counts)
        self.n_members += votes.n_members

    def require_fit(self, votes: Votes, data: TrainingSet) -> None:
        """Refuse votes that a kernel could not add within bounds."""
        require(
            self.sums.shape == (data.n_rows, votes.n_outputs)
            and self.counts.shape == (data.n_rows,),
            "its out-of-bag sums do not match its rows",
        )

    def without_extras(self) -> Pool:
        return Pool(self.sums, self.counts, self.n_members)

    def means(self) -> np.ndarray:
        """Return each row's out-of-bag prediction; NaN if it has none."""
        return self.sums / np.where(self.counts > 0, self.counts, np.nan)[:, None]

    def describe_error(self, data: TrainingSet) -> str:
        """Return the running error, for a progress bar."""
        covered = (self.counts > 0) & (data.row_weights > 0)
        if not covered.any():
            return ""
        kind = LOSSES[data.target.error_scoring]
        losses = row_losses(kind, data.y[covered], self.means()[covered])
        return f"OOB error {np.average(losses, weights=data.row_weights[covered]):.4g}"
