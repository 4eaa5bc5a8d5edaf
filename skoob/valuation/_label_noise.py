"""Which class labels are wrong, judged from out-of-bag votes.

Classes overlap least in the rows that the votes are surest of, so the errors there
bound the rate of flips. Bayes' rule turns that rate into each row's chance of a flip,
which is then discounted as far as overlap could have made the same errors.
"""

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import minimize_scalar
from scipy.special import rel_entr, softmax

from ._issues import Floats, LabelIssues, no_issues, relative_weights, report

type Codes = NDArray[np.intp]

# The share of each predicted class that counts as its surest rows.
_SUREST_SHARE = 1 / 3
# How far confidence bounds lie from an estimate, in standard errors.
_Z = 2.0
# The same for a test that is repeated at every rank, and so must be stricter.
_SCAN_Z = 4.0
# Confusion between two classes beyond this rate is put down to overlap.
MAX_FLIP_RATE = 1 / 6


def find_label_issues(
    votes: Floats,
    counts: np.ndarray,
    y: Codes,
    weights: Floats | None = None,
    groups: np.ndarray | None = None,
) -> LabelIssues:
    """Find wrong labels among the codes `y`.

    `votes` adds up the out-of-bag votes of `counts` members for each row, from balanced
    bags or not. Rows of weight zero are judged, but judge no other.
    """
    covered = votes.sum(axis=1) > 0
    w = relative_weights(weights, covered)
    if not w.any() or votes.shape[1] == 1:
        return no_issues(y, covered)
    labels = y[covered]
    log_votes = _log_votes(votes[covered], counts[covered], labels, w)
    top, margins = log_votes.argmax(axis=1), _margins(log_votes)
    w /= _design_effect(top != labels, w, None if groups is None else groups[covered])

    confusion = _surest_confusion(margins, labels, w)
    flips = _flip_matrix(confusion)
    log_votes -= np.log(flips.sum(axis=0))  # A label that gains flips gains votes too.
    likelihoods = flips.T[labels]
    slope = _fit_slope(log_votes, likelihoods, w)
    posterior = softmax(slope * log_votes, axis=1) * likelihoods
    others = posterior * (np.arange(votes.shape[1]) != labels[:, None])
    issue = others.sum(axis=1) / posterior.sum(axis=1)
    issue *= _separation(slope * log_votes, w)
    # An unpredictable class looks flipped everywhere: halved, it ranks but never flags.
    issue[~_predictable(margins, labels, w)[labels]] /= 2
    rates = _rate_range(confusion, issue, w)
    return report(y, covered, w, issue, others.argmax(axis=1), rates)


def _log_votes(votes: Floats, counts: np.ndarray, y: Codes, w: Floats) -> Floats:
    """Undo balanced bags: scale the votes until they add up to the class sizes."""
    # An extra vote keeps few members from looking certain. It is the same for all
    # rows, since under balanced bags a row's own count gives its label away.
    votes = votes / votes.sum(axis=1, keepdims=True) + 1 / np.average(counts, weights=w)
    sizes = np.bincount(y, w, votes.shape[1]) + 0.5
    for _ in range(5):
        votes *= sizes / np.einsum("i,ic->c", w / votes.sum(axis=1), votes)
    return np.log(votes)


def _margins(scores: Floats) -> Floats:
    """Return by how much each class is ahead of the best other one in each row."""
    second, first = np.partition(scores, -2, axis=1).T[-2:, :, None]
    return scores - np.where(scores == first, second, first)


def _design_effect(errors: np.ndarray, w: Floats, groups: np.ndarray | None) -> float:
    """Return how many rows are worth one, given weights and errors in groups."""
    effect = w @ w / w.sum()
    residuals = w * (errors - np.average(errors, weights=w))
    if groups is not None and residuals.any():
        totals = np.bincount(groups, residuals)
        effect *= max(totals @ totals / (residuals @ residuals), 1)
    return float(effect)


def _surest_confusion(margins: Floats, y: Codes, w: Floats) -> Floats:
    """Count the labels (columns) in the surest rows of each predicted class."""
    top, margin = margins.argmax(axis=1), margins.max(axis=1)
    confusion = np.zeros((margins.shape[1],) * 2)
    for code in np.unique(top[w > 0]):
        rows = np.flatnonzero((top == code) & (w > 0))
        rows = rows[margin[rows] >= np.quantile(margin[rows], 1 - _SUREST_SHARE)]
        confusion[code] = np.bincount(y[rows], w[rows], len(confusion))
    return confusion


def _odds_bounds(errors: Floats, hits: Floats) -> tuple[Floats, Floats]:
    """Return Wilson's bounds on the odds of an error."""
    variance = errors * hits / np.maximum(errors + hits, 1e-300)
    shift = _Z * np.sqrt(variance + _Z**2 / 4)
    errors, hits = errors + _Z**2 / 2, hits + _Z**2 / 2
    low = (errors - shift) / (hits + shift)
    return low, (errors + shift) / np.maximum(hits - shift, 1e-100)


def _flip_matrix(confusion: Floats) -> Floats:
    """Return each label's chance (columns) for each true class."""
    hits = confusion.diagonal()[:, None]
    common = (confusion.sum() - hits.sum() + 0.5) / (hits.sum() + 0.5) / (len(hits) - 1)
    low, high = _odds_bounds(confusion, hits)
    differs = (common < low) | (common > high)
    odds = np.where(differs, (confusion + 0.5) / (hits + 0.5), common)
    # Overlap confuses two classes both ways, so flips that go one way may be commoner.
    limit = MAX_FLIP_RATE / (1 - MAX_FLIP_RATE)
    odds = np.minimum(odds, 2 * limit - np.minimum(odds.T, limit))
    np.fill_diagonal(odds, 1)
    return odds / odds.sum(axis=1, keepdims=True)


def _fit_slope(log_votes: Floats, likelihoods: Floats, w: Floats) -> float:
    """Return the power of the votes that, with the flips, best explains the labels."""
    shifted = log_votes - log_votes.max(axis=1, keepdims=True)

    def loss(angle: float) -> float:
        slope = np.tan(angle)
        true = np.exp(slope * shifted)
        fit = w @ np.log(np.vecdot(true, likelihoods) / np.einsum("ic->i", true))
        return np.log1p(slope**2) - fit  # A Cauchy prior keeps the slope finite.

    best = minimize_scalar(loss, bounds=(0, np.pi / 2), options={"xatol": 0.005})
    return np.tan(best.x)


def _separation(scores: Floats, w: Floats) -> Floats:
    """Return how clear each row's predicted class is on average, from 0 to 1."""
    top, gaps = scores.argmax(axis=1), np.tanh(_margins(scores).max(axis=1) / 2)
    return (np.bincount(top, w * gaps) / np.maximum(np.bincount(top, w), 1e-300))[top]


def _predictable(margins: Floats, y: Codes, w: Floats) -> NDArray[np.bool_]:
    """Mark the classes that win one of their rows, and beat chance near the top."""
    predictable = np.zeros(margins.shape[1], dtype=bool)
    for code in np.unique(y[(margins.argmax(axis=1) == y) & (w > 0)]):
        # Tied rows count together, or a table sorted by label would look predictable.
        places = np.unique(-margins[:, code], return_inverse=True)[1]
        parts = w * (y == code), w * (y != code)
        counts = np.cumsum([np.bincount(places, part) for part in parts], axis=1)
        shares, counts = counts[:, -1:] / w.sum(), counts[:, places[y == code]]
        expected = shares * counts.sum(axis=0)
        deviances = 2 * rel_entr(counts, expected).sum(axis=0)
        predictable[code] = np.any(deviances[counts[0] > expected[0]] > _SCAN_Z**2)
    return predictable


def _rate_range(confusion: Floats, issue: Floats, w: Floats) -> Floats:
    """Bound the rate below by the flags, and above by the errors in the surest rows."""
    found, hits = w @ np.maximum(2 * issue - 1, 0), confusion.trace()
    odds = _odds_bounds(confusion.sum() - hits, hits)[1]
    low = np.maximum(found - _Z * np.sqrt(found), 0) / w.sum()
    return np.array([low, odds / (1 + odds)])
