"""Which class labels are wrong, judged from out-of-bag votes.

A row's true class has the probabilities ``softmax(slope log votes + tilt log sizes)``.
Its label is that class or, at some rate, another. Flips either have one rate and go to
any other class, or have a rate for each class and go where its other flips go. Nothing
is fitted: Bayes' rule averages over both kinds, and a grid of slopes, tilts and rates.
"""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray
from scipy.special import betainc, logsumexp, softmax

from ._issues import (
    EVIDENCE_PER_ROW,
    RATE_SPANS,
    RATES,
    Floats,
    LabelIssues,
    no_issues,
    rate_range,
    relative_weights,
    report,
)

type Codes = NDArray[np.intp]

_SLOPES = np.array([0.02, 0.3, 0.6, 1, 1.6, 2.5, 3.3, 4.3])
_TILTS = np.linspace(-1.5, 1.5, 7)
# Votes learnt from flipped labels are too timid, and need a steep slope. A table is
# at least this likely to be an exception.
_USUAL_SLOPES, _LEAST_DOUBT = _SLOPES > 2, 0.05
# Rates above the first are believed only on strong evidence. Doubt lowers it to the
# second, or a class that no column predicts would pass for nothing but flips.
_HIGH_RATES = [0.21, 0.115]
# Imaginary flips out of each class, spread evenly over the other labels.
_EVEN_FLIPS = 4.0
_MAX_CONCENTRATION = 8.0
_ROWS_PER_BLOCK, _EVERY_CURVE = 128, slice(None)


def find_label_issues(
    proba: Floats, counts: np.ndarray, y: Codes, weights: Floats | None = None
) -> LabelIssues:
    """Find wrong class labels.

    Parameters
    ----------
    proba : ndarray of shape (n_rows, n_classes)
        Pooled out-of-bag probabilities, NaN for a row never out of bag. Those
        of a class-balanced ensemble need no correction.
    counts : ndarray of shape (n_rows,)
        The number of members behind each row of `proba`.
    y : ndarray of shape (n_rows,)
        Label codes, from 0 to ``n_classes - 1``.
    weights : ndarray of shape (n_rows,), optional
        Each row's say in the noise model. Rows of weight zero are still judged.
    """
    covered = (counts > 0) & ~np.isnan(proba[:, 0])
    w, n_classes = relative_weights(weights, covered), proba.shape[1]
    if not w.any():
        return no_issues(y, covered)
    # One extra vote per class keeps a row with few members from looking certain.
    rows = _Rows(proba[covered] + 1 / counts[covered, None], y[covered], w)

    evidence = np.zeros((2, n_classes, len(_SLOPES) * len(_TILTS), len(RATES)))
    for source, block, _, likelihood in rows.blocks(rows.top):
        say = (EVIDENCE_PER_ROW * w[block]).astype(np.float32)
        evidence[:, source] += np.log(likelihood, out=likelihood) @ say

    posterior = _posterior(evidence, *_priors(_doubt(rows, w)))
    curves = np.flatnonzero(posterior.sum(axis=(0, 3))[0] > 1e-7)  # Seldom many.
    # Without the floor, tiny beliefs would be subnormal, which is slow.
    beliefs = np.maximum(posterior[:, :, curves] * RATES, 1e-15).astype(np.float32)
    issue = np.empty(len(w))
    for source, block, flipped, likelihood in rows.blocks(rows.rival, curves):
        shares = flipped * (beliefs[:, source, :, None] @ (1 / likelihood))
        issue[block] = shares.sum(axis=(0, 1, 2))
    issue *= _rare_class_discount(issue, rows.y, w, n_classes)[rows.y]

    # The range is what the data allows, so it presumes no usual slope or rate.
    allowed = _posterior(evidence, np.ones(len(_SLOPES)), RATE_SPANS)
    rates = rate_range(allowed.sum(axis=(0, 2)) / RATE_SPANS) @ rows.predicted / w.sum()
    return report(y, covered, w, issue, rows.rival, rates)


class _Rows:
    """The rows' votes. `top` is the class with most, and `rival` the best other one."""

    def __init__(self, votes: Floats, y: Codes, w: Floats) -> None:
        n_classes, own = votes.shape[1], (np.arange(len(y)), y)
        self.sizes = sizes = np.bincount(y, w, n_classes) + 0.5
        for _ in range(5):  # Undoes balanced bags: votes come to add up to the sizes.
            votes *= sizes / np.einsum("i,ic->c", w / votes.sum(axis=1), votes)
        votes /= votes.max(axis=1, keepdims=True)
        self.y, self.top, self.log_votes = y, votes.argmax(axis=1), np.log(votes)
        self.predicted = np.bincount(self.top, w, n_classes)
        self.doubts = w * (1 - votes[own])
        votes[own] = 0
        self.rival = votes.argmax(axis=1)
        self.flips = np.zeros((n_classes, n_classes))  # To a label, from a class.
        np.add.at(self.flips, (y, self.rival), self.doubts)
        self.outflows = self.flips.sum(axis=0)[:, None]
        # As the slope goes flat, the class sizes take over from the votes.
        powers = np.maximum(1 - _SLOPES, 0)[:, None] + _TILTS
        self.tilts = sizes ** powers[..., None]

    def blocks(
        self, classes: Codes, curves: Codes | slice = _EVERY_CURVE
    ) -> Iterator[tuple[int, Codes, np.ndarray, np.ndarray]]:
        """Yield a class, some of its rows, and their labels' chances.

        These come once given a flip and once in all, by kind of flips, curve, rate
        and row.
        """
        rates = RATES.astype(np.float32)[:, None]
        for code in np.unique(classes):
            rows = np.flatnonzero(classes == code)
            for block in np.array_split(rows, 1 + len(rows) // _ROWS_PER_BLOCK):
                reach = self._reach(block)[:, curves].astype(np.float32)
                likelihood = rates * (reach[1:] - reach[0])
                likelihood += reach[0]
                yield code, block, reach[1:], likelihood

    def _reach(self, block: Codes) -> Floats:
        """Return the chance of each row's label if unflipped, or after either flip."""
        codes = np.arange(len(self.flips))[:, None]
        own = codes == self.y[block]
        even = ~own / (len(codes) - 1)
        # A row is left out of the counts, or it would vouch for its own flip.
        itself = (codes == self.rival[block]) * self.doubts[block]
        usual = self.flips[self.y[block]].T - itself + _EVEN_FLIPS * even
        usual /= self.outflows - itself + _EVEN_FLIPS
        votes = np.exp(_SLOPES[:, None, None] * self.log_votes[block].T)
        # With two classes, the two kinds of flips go the same way.
        routes = np.array([own, even, usual] if len(codes) > 2 else [own, even])
        reach = self.tilts @ (routes[:, None] * votes)
        reach /= self.tilts @ votes
        return np.maximum(reach, 1e-15).reshape(len(routes), -1, 1, len(block))


def _doubt(rows: _Rows, w: Floats) -> float:
    """Return the chance that a class is seldom right where it is predicted.

    Such a class may be likely nowhere, and then its rows look flipped everywhere. It
    counts by its share of the rows outside the largest class.
    """
    hits = np.bincount(rows.top, w * (rows.top == rows.y), len(rows.sizes))
    seldom_right = betainc(hits + 1, rows.predicted - hits + 1, 0.5)
    doubt = seldom_right @ rows.sizes / (rows.sizes.sum() - rows.sizes.max())
    return min(doubt + _LEAST_DOUBT, 1)


def _priors(doubt: float) -> tuple[Floats, Floats]:
    """Return the weights of the slopes and of the rates."""
    slopes = (1 - doubt) * _USUAL_SLOPES / _USUAL_SLOPES.sum() + doubt / len(_SLOPES)
    high_rate = np.interp(doubt, [0, 0.5], _HIGH_RATES)
    return slopes, RATE_SPANS / (1 + (RATES / high_rate) ** 32)


def _posterior(evidence: Floats, slope_prior: Floats, rate_prior: Floats) -> Floats:
    """Weigh the kinds of flips, the curves and the rates, for each class in turn."""
    log_rates = np.log(rate_prior / rate_prior.sum())
    common = evidence[0].sum(axis=0) + log_rates
    by_class = evidence[1] + log_rates
    any_rate = logsumexp(by_class, axis=2, keepdims=True)
    by_class += any_rate.sum(axis=0) - any_rate
    log_curves = np.log(np.repeat(slope_prior, len(_TILTS)))[:, None]
    return softmax(np.broadcast_arrays(common, by_class) + log_curves, axis=(0, 2, 3))


def _rare_class_discount(issue: Floats, y: Codes, w: Floats, n_classes: int) -> Floats:
    """Return a factor per class, near 0 if it is small and takes all the blame.

    The hard rows of a rare class look just like a trickle of flips from a large
    one. Deleting them is the costlier mistake, so they are believed wrong only
    if noise is common in the table as a whole.
    """
    size = np.bincount(y, w, n_classes)
    blame = np.bincount(y, w * issue, n_classes)
    # At most 1 for a class of average size, however much of the blame it takes.
    concentration = blame * size.mean() / (size * blame.sum() + 1e-300)
    return 1 / (1 + (concentration / _MAX_CONCENTRATION) ** 4)
