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
    shares = _vote_shares(votes[covered], counts[covered], labels, w)
    errors = shares.argmax(axis=1) != labels
    w /= _design_effect(errors, w, None if groups is None else groups[covered])

    confusion = _surest_confusion(shares, labels, w)
    flips = _flip_matrix(confusion)
    log_votes = np.log(shares / flips.sum(axis=0))  # Flips to a label add to its votes.
    likelihoods = flips.T[labels]
    proba = softmax(_fit_slope(log_votes, likelihoods, w) * log_votes, axis=1)
    others = proba * likelihoods * (np.arange(votes.shape[1]) != labels[:, None])
    issue = others.sum(axis=1) / np.vecdot(proba, likelihoods)
    issue *= _discount(proba, confusion, _predictable(shares, labels, w), labels, w)
    rates = _rate_range(confusion, issue, w)
    return report(y, covered, w, issue, others.argmax(axis=1), rates)


def _vote_shares(votes: Floats, counts: np.ndarray, y: Codes, w: Floats) -> Floats:
    """Undo balanced bags: scale the votes until they add up to the class sizes."""
    # An extra vote keeps few members from looking certain. It is the same for all
    # rows, since under balanced bags a row's own count gives its label away.
    votes = votes / votes.sum(axis=1, keepdims=True) + 1 / np.average(counts, weights=w)
    sizes = np.bincount(y, w, votes.shape[1]) + 0.5
    for _ in range(5):
        votes *= sizes / np.einsum("i,ic->c", w / votes.sum(axis=1), votes)
    return votes / votes.sum(axis=1, keepdims=True)


def _design_effect(errors: np.ndarray, w: Floats, groups: np.ndarray | None) -> float:
    """Return how many rows are worth one, given weights and errors in groups."""
    effect = w @ w / w.sum()
    residuals = w * (errors - np.average(errors, weights=w))
    if groups is not None and residuals.any():
        totals = np.bincount(groups, residuals)
        effect *= max(totals @ totals / (residuals @ residuals), 1)
    return float(effect)


def _surest_confusion(shares: Floats, y: Codes, w: Floats) -> Floats:
    """Count the labels (columns) in the surest rows of each predicted class."""
    top, lead = shares.argmax(axis=1), shares.max(axis=1)
    confusion = np.zeros((shares.shape[1],) * 2)
    for code in np.unique(top[w > 0]):
        rows = np.flatnonzero((top == code) & (w > 0))
        rows = rows[lead[rows] >= np.quantile(lead[rows], 1 - _SUREST_SHARE)]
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
        true = np.exp(np.tan(angle) * shifted)
        fit = w @ np.log(np.vecdot(true, likelihoods) / np.einsum("ic->i", true))
        return np.log1p(np.tan(angle) ** 2) - fit  # A Cauchy prior keeps it finite.

    best = minimize_scalar(loss, bounds=(0, np.pi / 2), options={"xatol": 0.005})
    return np.tan(best.x)


def _discount(
    proba: Floats, confusion: Floats, predictable: np.ndarray, y: Codes, w: Floats
) -> Floats:
    """Return how far an error can be told from overlap. The floor keeps the ranking."""
    top, doubt = proba.argmax(axis=1), 1 - proba.max(axis=1)
    overlap = (np.bincount(top, w * doubt) / np.bincount(top, w).clip(1e-100))[top]
    # The discount is Cohen's kappa, since a large class is mostly right by chance.
    chance = 1 - np.bincount(y, w / w.sum(), len(confusion))[top]
    # An unpredictable label looks flipped everywhere: the others must show the flips.
    others = predictable & ~np.eye(len(confusion), dtype=bool)
    flips = np.vecdot(confusion, others) / np.maximum(others.sum(axis=1), 1)
    errors = np.maximum(confusion[top, y], overlap * confusion.sum(axis=1)[top])
    shown = np.where(predictable[y], 1, np.minimum(flips[top] / errors.clip(1), 1))
    return np.maximum((1 - overlap / chance.clip(1e-100)) * shown, 1 / 4)


def _predictable(shares: Floats, y: Codes, w: Floats) -> NDArray[np.bool_]:
    """Mark the classes that win one of their rows, and beat chance near the top."""
    predictable = np.zeros(shares.shape[1], dtype=bool)
    for code in np.unique(y[(shares.argmax(axis=1) == y) & (w > 0)]):
        # Tied rows count together, or a table sorted by label would look predictable.
        places = np.unique(-shares[:, code], return_inverse=True)[1]
        parts = w * (y == code), w * (y != code)
        counts = np.cumsum([np.bincount(places, part) for part in parts], axis=1)
        prior, counts = counts[:, -1:] / w.sum(), counts[:, places[y == code]]
        expected = prior * counts.sum(axis=0)
        deviances = 2 * rel_entr(counts, expected).sum(axis=0)
        predictable[code] = np.any(deviances[counts[0] > expected[0]] > _SCAN_Z**2)
    return predictable


def _rate_range(confusion: Floats, issue: Floats, w: Floats) -> Floats:
    """Bound the rate below by the flags, and above by the errors in the surest rows."""
    found, hits = w @ np.maximum(2 * issue - 1, 0), confusion.trace()
    odds = _odds_bounds(confusion.sum() - hits, hits)[1]
    low = np.maximum(found - _Z * np.sqrt(found), 0) / w.sum()
    return np.array([low, odds / (1 + odds)])
