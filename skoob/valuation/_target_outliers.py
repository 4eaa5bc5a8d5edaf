"""Which regression targets are wrong, judged from out-of-bag predictions."""

import numpy as np
from scipy.special import betaincinv

from .._core.target_errors import ScaledVotes, fit_target_errors
from ._issues import Floats, LabelIssues, no_issues, relative_weights, report

# A gap that no natural tail leaves, as a factor: for short tails, and for long ones.
_WILD_GAPS = 5, 30
_MOST_WILD = 0.05


def find_target_outliers(
    votes: list[ScaledVotes], y: Floats, weights: Floats | None = None
) -> LabelIssues:
    """Find the targets that are more likely wrong than right.

    A row without votes has NaN means. A row of weight zero is judged, but judges none.
    """
    covered = ~np.isnan(votes[0].means)
    w, given = relative_weights(weights, covered), y[covered]
    if np.count_nonzero(w) < 3:
        return no_issues(y, covered)
    votes = [ScaledVotes(scale, m[covered], s[covered]) for scale, m, s in votes]
    fit = fit_target_errors(votes, given, w)
    scale, means, _ = fit.votes
    nearest = np.interp(means, scale.scores, np.arange(len(scale.scores)))
    predicted = scale.values[nearest.round().astype(int)]
    issue = np.maximum(fit.wrong, _is_wild(given, predicted, w > 0))
    rates = np.array([0, _most_unrelated(scale.to_scores(given), means, w)])
    return report(y, covered, w, issue, predicted, rates)


def _is_wild(y: Floats, predicted: Floats, used: np.ndarray) -> np.ndarray:
    """Mark unforeseen targets beyond a wide gap, which a logarithm would hide."""
    distances = np.abs(y - np.median(y[used]))
    known = np.sort(distances[used & (distances > 0)])
    tail = known[-2 - int(_MOST_WILD * len(known)) :]
    limits = tail * np.clip(tail / known[len(known) // 2 :][:1], *_WILD_GAPS)
    least = limits[np.append(tail[1:], np.inf) > limits].min(initial=np.inf)
    return (distances > least) & (np.abs(y - predicted) > distances / 2)


def _most_unrelated(scores: Floats, means: Floats, w: Floats) -> float:
    """Bound the share of targets that are other rows', with 97.5% confidence.

    Half of those are further from the prediction than most targets are.
    """
    known, errors = np.sort(scores[w > 0]), np.abs(scores - means)
    nearer = known.searchsorted(means + errors, "right")
    nearer -= known.searchsorted(means - errors)
    n_far = w @ (nearer > len(known) / 2)
    return min(2 * betaincinv(n_far + 1, max(w.sum() - n_far, 1), 0.975), 1)
