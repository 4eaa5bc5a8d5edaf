"""A search's candidates, and how to fit them with as much shared work as possible."""

import copy
from collections.abc import Hashable, Iterator
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import BaseEstimator, clone

from .._core.clones import final_step
from .._core.metrics import Predictions
from .._core.pool import Pool
from .._data import Table, TrainingSet
from .._utils.arguments import COMMON, MEMBER_COUNT, check_argument
from .._utils.random import resolve_seed
from .._utils.types import Params
from ..ensemble._sources import (
    copy_to_extend,
    grow,
    is_ensemble,
    read_ensemble,
    refuse_unreadable,
)
from ._pipelines import (
    earlier_steps,
    final_prefix,
    fit_earlier_steps,
    refuse_frozen,
    refuse_leaks,
    with_final_step,
)


class Candidate(NamedTuple):
    """An unfitted model, and keys that are equal where work can be shared."""

    position: int
    model: BaseEstimator
    steps_key: Hashable  # the arguments of the earlier steps
    members_key: Hashable  # those of the ensemble, except for n_estimators

    @property
    def n_members(self) -> int:
        """The number of members; 0 if it is invalid, which the fit then reports."""
        count = final_step(self.model).n_estimators
        return count if MEMBER_COUNT.accepts(count) else 0


def make_candidate(
    position: int, estimator: BaseEstimator, params: Params
) -> Candidate:
    """Apply one setting, and refuse a model that has no honest out-of-bag score."""
    refuse_frozen(estimator)
    model = clone(estimator).set_params(**clone(params, safe=False))
    refuse_frozen(model)
    last = final_step(model)
    refuse_unreadable(last)
    if not is_ensemble(last):
        raise ValueError(
            "estimator must be a bagged ensemble, or a Pipeline that ends in "
            f"one, but {type(last).__name__} is not. Pass a forest, bag it with "
            "BaggedClassifier or BaggedRegressor, or use GridSearchCV."
        )
    refuse_leaks(model)
    prefix = final_prefix(model)
    keys = {name: _value_key(value) for name, value in params.items()}
    keys.pop(f"{prefix}n_estimators", None)
    own = frozenset(item for item in keys.items() if item[0].startswith(prefix))
    return Candidate(position, model, frozenset(keys.items()) - own, own)


def _value_key(value: Any) -> tuple[type, Hashable] | int:
    # The type tells max_features=1 from 1.0.
    plain = isinstance(value, str | int | float | np.generic)
    return (type(value), value) if plain else id(value)


def seed_ensemble(ensemble: BaseEstimator, fallback: int) -> None:
    """Give an ensemble an integer seed, so that every candidate draws the same bags."""
    own = ensemble.random_state
    check_argument(
        type(ensemble).__name__, "random_state", own, *COMMON["random_state"]
    )
    ensemble.random_state = (fallback if own is None else resolve_seed(own)) % 2**32


def in_sharing_order(candidates: list[Candidate]) -> Iterator[Candidate]:
    """Put candidates that share work side by side, with the fewest members first."""
    families: dict[Hashable, dict[Hashable, list[Candidate]]] = {}
    for candidate in candidates:
        family = families.setdefault(candidate.steps_key, {})
        family.setdefault(candidate.members_key, []).append(candidate)
    for family in families.values():
        for series in family.values():
            yield from sorted(series, key=lambda candidate: candidate.n_members)


class _Prepared(NamedTuple):
    key: Hashable
    model: BaseEstimator
    data: TrainingSet


class _Grown(NamedTuple):
    key: Hashable
    ensemble: BaseEstimator
    pool: Pool


@dataclass
class Fitter:
    """Fits candidates in turn, reusing the last one's earlier steps and members."""

    data: TrainingSet
    _prepared: _Prepared | None = None
    _grown: _Grown | None = None

    def fit(self, candidate: Candidate) -> tuple[BaseEstimator, Predictions]:
        """Return the fitted model and its out-of-bag predictions, NaN if uncovered."""
        prepared = self._prepare(candidate)
        _, ensemble, pool = self._grow(candidate, prepared.data)
        decisions = read_ensemble(ensemble).judging.decisions
        predictions = decisions.apply(pool.means(), prepared.data)
        return with_final_step(prepared.model, ensemble), predictions

    def _prepare(self, candidate: Candidate) -> _Prepared:
        if self._prepared is None or self._prepared.key != candidate.steps_key:
            self._prepared = self._grown = None
            # Without steps the table stays, and with it its encoding and its bins.
            data, model = self.data, candidate.model
            if any(earlier_steps(model)):
                X = fit_earlier_steps(model, data.table.raw, data.target.labels)
                data = replace(data, table=Table(X))
            if data.n_rows != self.data.n_rows:
                raise ValueError(
                    f"The pipeline turned {self.data.n_rows} rows into {data.n_rows}. "
                    "Its steps must keep every row."
                )
            self._prepared = _Prepared(candidate.steps_key, model, data)
        return self._prepared

    def _grow(self, candidate: Candidate, data: TrainingSet) -> _Grown:
        wanted = final_step(candidate.model)
        owner = type(wanted).__name__
        check_argument(owner, "n_estimators", wanted.n_estimators, MEMBER_COUNT)
        if self._grown is not None and self._grown.key == candidate.members_key:
            ensemble = copy_to_extend(self._grown.ensemble, wanted)
            pool = copy.deepcopy(self._grown.pool)
        else:
            self._grown = None
            ensemble, pool = clone(wanted), Pool.empty(data)
        grow(ensemble, data, pool)
        ensemble.warm_start = wanted.warm_start
        self._grown = _Grown(candidate.members_key, ensemble, pool)
        return self._grown
