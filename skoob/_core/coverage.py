"""Warnings about out-of-bag figures that are incomplete or may be flattering."""

import warnings

import numpy as np

from .._data import TrainingSet
from .ensemble import Ensemble
from .pool import Pool

# A class is suspect if this much more of it is copies than of the largest class.
_EXCESS_COPIES = 0.3
_FEWEST_COPIES = 10


def warn_of_gaps(ensemble: Ensemble, pool: Pool, data: TrainingSet) -> None:
    if (uncovered := (pool.counts == 0) & ensemble.bags.may_judge(data)).any():
        _warn_of_uncovered_rows(
            data, uncovered, explain_uncovered(ensemble, pool, data)
        )
    _warn_of_copies(data)


def explain_uncovered(ensemble: Ensemble, pool: Pool, data: TrainingSet) -> str:
    return ensemble.bags.explain_uncovered(data, pool.counts == 0) or (
        f"With {len(ensemble)} members, some rows are in every bag: raise n_estimators."
    )


def _warn_of_uncovered_rows(
    data: TrainingSet, uncovered: np.ndarray, cause: str
) -> None:
    by_class = ""
    if data.target.classifies:
        counts = np.bincount(data.y[uncovered], minlength=data.n_outputs)
        labels = data.target.classes.tolist()
        parts = [f"{counts[c]} of class {labels[c]!r}" for c in np.flatnonzero(counts)]
        by_class = f" ({', '.join(parts[:20])}{', ...' if len(parts) > 20 else ''})"
    warnings.warn(
        f"{uncovered.sum()} of {data.n_rows} rows{by_class} were never out of bag. "
        f"Their out-of-bag figures are NaN, and scores leave them out. {cause}",
        stacklevel=2,
    )


def _warn_of_copies(data: TrainingSet) -> None:
    """Warn if exact copies crowd into smaller classes, as after oversampling."""
    if not data.target.classifies or data.given_groups is not None:
        return
    if data.cases is None:
        return
    keys = np.sort(data.cases * data.n_outputs + data.y)
    repeated = keys[1:][keys[1:] == keys[:-1]] % data.n_outputs
    if len(repeated) < _FEWEST_COPIES:
        return
    sizes = np.bincount(data.y)
    copies = np.bincount(repeated, minlength=len(sizes))
    shares = copies / sizes
    excess = shares - shares[np.argmax(sizes - copies)]
    suspect = (excess > _EXCESS_COPIES) & (copies >= _FEWEST_COPIES)
    if labels := data.target.classes[suspect].tolist():
        warnings.warn(
            f"{copies[suspect].sum()} rows of {labels} are "
            "exact copies of others, far more than in the largest class. If they were "
            "oversampled, out-of-bag figures describe other class sizes than the real "
            "ones, and are too good where copies pass for chance repeats. Fit on the "
            "original rows with UnderBaggingClassifier (its sampler= works inside each "
            "bag) or class_weight, or give a row and its copies one id in groups.",
            stacklevel=2,
        )
