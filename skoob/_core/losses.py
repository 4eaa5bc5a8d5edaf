"""Each loss by row, and ROC AUC, as scikit-learn defines them.

A formula is written once, in operations that suit both a number and an array: kernels
compile it into their loops, and Python calls it on whole columns with no compiling.
"""

from typing import Any

import numpy as np

from .._engine.trees.votes import Votes, read_number, read_shares
from .._utils.jit import inlined
from .._utils.types import Numbers

ZERO_ONE, LINEAR, BRIER, LOG_LOSS, SQUARED_ERROR, ABSOLUTE_ERROR = range(6)

# The scorers that are a mean of one loss per row.
LOSSES: dict[str | None, int] = {
    "accuracy": ZERO_ONE,
    "balanced_accuracy": ZERO_ONE,
    "neg_brier_score": BRIER,
    "neg_log_loss": LOG_LOSS,
    "neg_mean_squared_error": SQUARED_ERROR,
    "neg_mean_absolute_error": ABSOLUTE_ERROR,
}
_EPSILON = float(np.finfo(np.float64).eps)


@inlined
def number_loss(kind: int, error: Any) -> Any:
    return error * error if kind == SQUARED_ERROR else abs(error)


@inlined
def _probability_loss(
    kind: int, own: Numbers, squares: Numbers, n_classes: int
) -> Numbers:
    """`own` is the true class's probability, and `squares` the sum of all, squared."""
    if kind == BRIER:
        return (squares - 2 * own + 1) * (0.5 if n_classes == 2 else 1.0)
    if kind == LOG_LOSS:
        return -np.log(np.minimum(np.maximum(own, _EPSILON), 1 - _EPSILON))
    return 1 - own


@inlined
def vote_loss(kind: int, votes: Votes, vote: int, target: float) -> float:
    """Return the loss of one vote; a class's `target` is its position."""
    if kind >= SQUARED_ERROR:
        return number_loss(kind, read_number(votes, vote) - target)
    label = np.int64(target)
    own, squares, winner = read_shares(votes, vote, label)
    if kind == ZERO_ONE:
        return np.float64(winner != label)
    return _probability_loss(kind, own, squares, votes.n_outputs)


def row_losses(
    kind: int, y: np.ndarray, outputs: np.ndarray, decisions: np.ndarray | None = None
) -> np.ndarray:
    """Return each row's loss. `decisions` are its class, if not the largest output."""
    if kind >= SQUARED_ERROR:
        return number_loss(kind, outputs[:, 0] - y)
    if kind == ZERO_ONE:
        return 1.0 * ((outputs.argmax(axis=1) if decisions is None else decisions) != y)
    own, squares = outputs[np.arange(len(y)), y], (outputs**2).sum(axis=1)
    return _probability_loss(kind, own, squares, outputs.shape[1])


def rank_cells(shares: np.ndarray, is_positive: np.ndarray) -> np.ndarray:
    """Return each row's cell for `roc_auc`: twice its share's rank, plus its class."""
    return 2 * np.unique(shares, return_inverse=True)[1] + is_positive


def roc_auc(weights: np.ndarray) -> Any:
    """Return the area from the weight in each of `rank_cells`; NaN for one class.

    Sorted once, rows can then be reweighted or moved at the cost of a `bincount`.
    A matrix gives an area for each of its lines.
    """
    negatives, positives = weights[..., 0::2], weights[..., 1::2]
    beaten = (negatives.cumsum(axis=-1) - negatives / 2)[..., : positives.shape[-1]]
    pairs = positives.sum(axis=-1) * negatives.sum(axis=-1)
    return (positives * beaten).sum(axis=-1) / np.where(pairs > 0, pairs, np.nan)
