"""Which labels are wrong, judged from out-of-bag predictions.

For each class, the share of rows that carry its label is a
sigmoid of the ensemble's margin for it. Without noise the sigmoid runs from 0
to 1. Noise lifts its floor (rows flow in) and lowers its ceiling (rows flow
out), so fitting both gives the flip rates, and Bayes' rule does the rest.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import minimize
from scipy.special import expit

from ._issues import Floats, LabelIssues, no_issues, relative_weights, report

Codes = NDArray[np.intp]

_MARGIN_BINS = 32
_CHUNK_CELLS = 2**18
_MIN_VOTE = 0.005
# Votes learnt from noisy labels are too timid. Left free, the slope would go
# flat and explain the noise away, so it has a firm log-normal prior.
_SLOPE, _SLOPE_SD = 1.8, 0.2
_COMMON_OFFSET_SD, _CLASS_OFFSET_SD = 5.0, 1.0
_CLASS_RATE_SD = 2.0
# Log-likelihood that class-dependent rates must gain to be believed.
_COST, _COST_PER_CLASS = 2.0, 1.0
# Imaginary flips keep the rate off zero, where no evidence could flag a row.
_PRIOR_FLIPS = 1.0
# Imaginary flips out of each class, spread evenly over the other labels.
_PAIR_PRIOR = 8.0
_MAX_CONCENTRATION = 10.0
# Maximising F1 alone would flag the least clean rows of a clean table.
_MIN_FLAG_PROBA = 0.25
# Standard errors by which votes must agree with the labels to be any guide.
_MIN_AGREEMENT = 3.0


class _Margins(NamedTuple):
    """Per row: the given label's margin, and its strongest rival class."""

    own: Floats
    rival: Codes


class _Bins(NamedTuple):
    """Per class and bin: mean margin, and weight with and without that label."""

    margin: Floats
    hits: Floats
    misses: Floats


class _Curves(NamedTuple):
    """P(label j) = inflow + (1 - inflow - outflow) sigmoid(slope margin + offset)."""

    slope: float
    offset: Floats
    inflow: Floats
    outflow: Floats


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
    w = relative_weights(weights, covered)
    if proba.shape[1] < 2 or not w.any():
        return no_issues(y, covered)

    labels = y[covered]
    margins, bins = _summarise(proba, counts, np.flatnonzero(covered), labels, w)
    uniform, uniform_loss = _fit_curves(bins, rate_sd=0.0)
    by_class, by_class_loss = _fit_curves(bins, rate_sd=_CLASS_RATE_SD)
    paired, pair_gain = _paired_flip_proba(by_class, margins, labels, w)
    gain = uniform_loss - by_class_loss + pair_gain
    belief = expit(gain - _COST - _COST_PER_CLASS * proba.shape[1])

    issue = belief * paired + (1 - belief) * _flip_proba(uniform, margins, labels)
    issue *= _rare_class_discount(issue, labels, w, proba.shape[1])[labels]
    flags = issue >= _best_f1_threshold(issue, w)
    rate = float(np.average(issue, weights=w))
    return report(y, covered, issue, flags, margins.rival, rate)


def predicts_labels(proba: Floats, y: Codes, weights: Floats) -> bool:
    """Test whether rows get more votes for their label than shuffled labels would.

    If not, most labels look wrong, and there is no telling which ones are.
    """
    rows = np.flatnonzero(~np.isnan(proba[:, 0]) & (weights > 0))
    shares = np.bincount(y[rows], minlength=proba.shape[1]) / max(len(rows), 1)
    centred = proba[rows]
    centred -= centred.mean(axis=0)
    expected = centred @ shares
    agreement = (centred[np.arange(len(rows)), y[rows]] - expected).sum()
    variance = np.einsum("rc,rc->c", centred, centred) @ shares - expected @ expected
    # Doubled, since two rows that agree by chance each vote for the other.
    return bool(agreement > _MIN_AGREEMENT * np.sqrt(max(2 * variance, 1e-12)))


def _summarise(
    proba: Floats, counts: np.ndarray, rows: Codes, y: Codes, w: Floats
) -> tuple[_Margins, _Bins]:
    """Bin every class's margins, so that fitting costs nothing per row."""
    n_classes = proba.shape[1]
    size = n_classes * _MARGIN_BINS
    first_bin = _MARGIN_BINS * np.arange(n_classes)[:, None]
    limit = np.log1p(1 / _MIN_VOTE)
    total, margin_sum, hits = np.zeros((3, size))
    margins = _Margins(np.empty(len(y)), np.empty(len(y), dtype=np.intp))

    step = max(1, _CHUNK_CELLS // n_classes)
    for start in range(0, len(y), step):
        part = slice(start, start + step)
        margin, best, second = _class_margins(proba[rows[part]], counts[rows[part]])
        cell = ((margin / limit + 1) * (_MARGIN_BINS / 2)).astype(np.intp) + first_bin
        own = y[part], np.arange(len(best))
        total += np.bincount(cell.ravel(), np.tile(w[part], n_classes), size)
        margin_sum += np.bincount(cell.ravel(), (margin * w[part]).ravel(), size)
        hits += np.bincount(cell[own], w[part], size)
        margins.own[part] = margin[own]
        margins.rival[part] = np.where(best == y[part], second, best)

    mean = margin_sum / np.where(total > 0, total, 1)
    columns = (mean, hits, np.maximum(total - hits, 0))
    return margins, _Bins(*(column.reshape(n_classes, -1) for column in columns))


def _class_margins(proba: Floats, counts: np.ndarray) -> tuple[Floats, Codes, Codes]:
    """Return log(vote / best other vote) by class and row, and the top two classes."""
    # One extra vote per class keeps a row with few members from looking certain.
    votes = np.log(np.ascontiguousarray(proba.T) + (_MIN_VOTE + 1 / counts))
    rows = np.arange(len(proba))
    best = proba.argmax(axis=1)
    top = votes[best, rows]
    votes[best, rows] = -np.inf
    second = votes.argmax(axis=0)
    margin = votes - top
    margin[best, rows] = top - votes[second, rows]
    return margin, best, second


def _fit_curves(bins: _Bins, rate_sd: float) -> tuple[_Curves, float]:
    """Return the most probable curves and their loss.

    `rate_sd` is how far a class's flip rates may stray from the common one, in
    log odds. Zero means uniform noise.
    """
    start = np.zeros(3 + 3 * len(bins.hits))
    start[2] = -2.0
    fit = minimize(
        _loss_and_gradient,
        start,
        args=(bins, rate_sd),
        jac=True,
        method="L-BFGS-B",
        options={"ftol": 1e-7, "maxiter": 200, "maxcor": 20},
    )
    return _unpack(fit.x, rate_sd), fit.fun


def _unpack(params: Floats, rate_sd: float) -> _Curves:
    """Read three common parameters, then three standardised ones per class."""
    offset, inflow, outflow = params[3:].reshape(3, -1)
    log_odds = params[2] + rate_sd * np.array([inflow, outflow])
    odds = np.exp(np.minimum(log_odds, 20))
    odds[0] /= len(offset) - 1
    rates = odds / (1 + odds[0] + odds[1])
    # Margins are bounded, so with many classes only a steeper curve leaves the
    # classes without votes a negligible total.
    usual_slope = _SLOPE + np.log(len(offset) - 1) / 4
    return _Curves(
        slope=usual_slope * np.exp(min(_SLOPE_SD * params[0], 20)),
        offset=params[1] + _CLASS_OFFSET_SD * offset,
        inflow=rates[0],
        outflow=rates[1],
    )


def _loss_and_gradient(
    params: Floats, bins: _Bins, rate_sd: float
) -> tuple[float, Floats]:
    """Return the negative log posterior of the curves, and its gradient."""
    slope, offset, inflow, outflow = _unpack(params, rate_sd)
    true = expit(slope * bins.margin + offset[:, None])
    span = (1 - inflow - outflow)[:, None]
    hit = inflow[:, None] + span * true + 1e-12
    miss = 1 + 2e-12 - hit
    loss = -(bins.hits * np.log(hit) + bins.misses * np.log(miss)).sum()

    d_hit = bins.misses / miss - bins.hits / hit
    d_true = d_hit * true
    d_score = d_true * span * (1 - true)
    d_offset = d_score.sum(axis=1)
    d_out = -d_true.sum(axis=1)
    d_in = d_hit.sum(axis=1) + d_out
    shared = inflow * d_in + outflow * d_out
    d_in, d_out = inflow * (d_in - shared), outflow * (d_out - shared)
    d_slope = _SLOPE_SD * slope * (d_score * bins.margin).sum()
    d_common = [d_slope, d_offset.sum(), d_in.sum() + d_out.sum()]
    gradient = np.concatenate(
        [d_common, _CLASS_OFFSET_SD * d_offset, rate_sd * d_in, rate_sd * d_out]
    )

    # Two classes have mirrored curves, which count everything of theirs twice.
    share = 0.5 if len(offset) == 2 else 1.0
    d_prior = share * params
    d_prior[:3] = params[0], params[1] / _COMMON_OFFSET_SD**2, 0
    prior = d_prior @ params / 2 + _PRIOR_FLIPS * np.logaddexp(0, -params[2])
    d_prior[2] = -_PRIOR_FLIPS * expit(-params[2])
    return share * loss + prior, share * gradient + d_prior


def _flip_proba(
    curves: _Curves, margins: _Margins, y: Codes, inflow: Floats | None = None
) -> Floats:
    """Apply Bayes' rule: did the label flow in, or was it true and kept?"""
    true = expit(curves.slope * margins.own + curves.offset[y])
    flipped = (curves.inflow[y] if inflow is None else inflow) * (1 - true)
    return flipped / (flipped + (1 - curves.outflow[y]) * true + 1e-300)


def _paired_flip_proba(
    curves: _Curves, margins: _Margins, y: Codes, w: Floats
) -> tuple[Floats, float]:
    """Like `_flip_proba`, but learn to which label each class's outflow goes.

    Also return the log-likelihood that this gains over equal shares.
    """
    n_classes, source = len(curves.offset), margins.rival
    if n_classes == 2:
        return _flip_proba(curves, margins, y), 0.0
    outflow = curves.outflow[source]
    pair = np.unique(source * n_classes + y, return_inverse=True)[1]
    issue = _flip_proba(curves, margins, y, outflow / (n_classes - 1))
    for _ in range(3):
        # A row is left out of the counts, or it would vouch for its own flip.
        flips = w * issue
        to_label = np.bincount(pair, flips)[pair] - flips
        to_any = np.bincount(source, flips)[source] - flips
        share = (to_label + _PAIR_PRIOR / (n_classes - 1)) / (to_any + _PAIR_PRIOR)
        issue = _flip_proba(curves, margins, y, outflow * share)
    return issue, (flips * np.log(share * (n_classes - 1))).sum()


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


def _best_f1_threshold(issue: Floats, w: Floats) -> float:
    """Return the cut that maximises the expected F1 of the flagged rows."""
    # The best cut is half the best F1, and iterating that climbs to it.
    expected, threshold = w * issue, _MIN_FLAG_PROBA
    for _ in range(20):
        flags = issue >= threshold
        if not w[flags].any():
            break
        half_f1 = expected[flags].sum() / (w[flags].sum() + expected.sum())
        if half_f1 <= threshold:
            break
        threshold = half_f1
    return threshold
