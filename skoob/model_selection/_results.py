"""What a search learns about each candidate, and its layout as `cv_results_`."""

import math
import warnings
from collections import Counter
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from scipy.stats import rankdata
from sklearn.base import BaseEstimator
from sklearn.exceptions import FitFailedWarning

from .._utils.types import Params
from ._optimism import Rescorer


class Outcome(NamedTuple):
    """One candidate's scores by metric; `error` is set if it failed."""

    scores: dict[str, float]
    fit_time: float
    score_time: float
    error: Exception | None = None


@dataclass
class Standings:
    """The candidates judged so far. Of their models only the best is kept."""

    outcomes: dict[int, Outcome] = field(default_factory=dict)
    rescorers: dict[int, Rescorer] = field(default_factory=dict)
    best_model: Any = None
    best_position: int = -1
    best_score: float = math.nan

    def enter(self, position: int, model: BaseEstimator, score: float) -> None:
        """Note a fitted candidate. NaN loses, and a tie goes to the earlier one."""
        if self.best_position < 0 or _merit(score, position) > _merit(
            self.best_score, self.best_position
        ):
            self.best_model, self.best_position = model, position
            self.best_score = score

    def describe(self) -> str:
        return f"best OOB score {self.best_score:.4g}"


def _merit(score: float, position: int) -> tuple[float, int]:
    return -math.inf if math.isnan(score) else score, -position


def report_failures(outcomes: list[Outcome], error_score: float | str) -> None:
    """Warn if some candidates failed, and raise if all did."""
    errors = [outcome.error for outcome in outcomes if outcome.error is not None]
    if not errors:
        return
    causes = Counter(f"{type(error).__name__}: {error}" for error in errors)
    details = "".join(f"\n{count} x {cause}" for cause, count in causes.items())
    if len(errors) == len(outcomes):
        mistyped = all(type(error) is TypeError for error in errors)
        kind = TypeError if mistyped else ValueError
        raise kind(f"All the {len(errors)} fits failed:{details}") from errors[0]
    warnings.warn(
        f"{len(errors)} fits failed out of a total of {len(outcomes)}, and their "
        f"scores are {error_score}. Set error_score='raise' to debug them.{details}",
        FitFailedWarning,
        stacklevel=4,
    )


def tabulate(settings: list[Params], outcomes: list[Outcome], several: bool) -> Params:
    """Return the results as `GridSearchCV` would for a single split."""
    results: Params = {}
    for kind in ("fit_time", "score_time"):
        results[f"mean_{kind}"] = np.array([getattr(one, kind) for one in outcomes])
        results[f"std_{kind}"] = np.zeros(len(outcomes))
    for name in sorted({name for params in settings for name in params}):
        results[f"param_{name}"] = _param_column(name, settings)
    results["params"] = settings
    for name in outcomes[0].scores:
        scores = np.array([outcome.scores[name] for outcome in outcomes], dtype=float)
        suffix = f"test_{name if several else 'score'}"
        results[f"split0_{suffix}"], results[f"mean_{suffix}"] = scores.copy(), scores
        results[f"std_{suffix}"] = np.where(np.isfinite(scores), 0.0, np.nan)
        losses = np.where(np.isnan(scores), np.inf, -scores)
        results[f"rank_{suffix}"] = rankdata(losses, method="min").astype(np.int32)
    return results


def _param_column(name: str, settings: list[Params]) -> np.ndarray:
    values = {
        row: params[name] for row, params in enumerate(settings) if name in params
    }
    kinds = {type(value) for value in values.values()}
    numeric = len(kinds) == 1 and all(
        issubclass(kind, int | float | np.number) for kind in kinds
    )
    column = np.ma.masked_all(len(settings), dtype=kinds.pop() if numeric else object)
    for row, value in values.items():
        column[row] = value
    return column
