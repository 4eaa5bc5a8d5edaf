"""The steps in front of an ensemble, which must be fitted without the labels."""

import copy
from collections.abc import Iterator

from sklearn.base import BaseEstimator, clone
from sklearn.frozen import FrozenEstimator
from sklearn.utils import get_tags

from .._utils.types import ColumnLike, TableLike


class LeakError(ValueError):
    """A refusal of the whole search, which `error_score` must not hide."""


def earlier_steps(model: BaseEstimator) -> Iterator[tuple[str, BaseEstimator]]:
    """Yield the named steps in front of a pipeline's final estimator."""
    if hasattr(model, "steps"):
        for name, step in model.steps[:-1]:
            if step is not None and not isinstance(step, str):
                yield name, step
        yield from earlier_steps(model.steps[-1][1])


def final_prefix(model: BaseEstimator) -> str:
    """Return what the names of the final estimator's arguments start with."""
    if not hasattr(model, "steps"):
        return ""
    name, last = model.steps[-1]
    return f"{name}__{final_prefix(last)}"


def with_final_step(model: BaseEstimator, ensemble: BaseEstimator) -> BaseEstimator:
    """Return a model that shares the earlier steps of this one."""
    if not hasattr(model, "steps"):
        return ensemble
    twin, (name, last) = copy.copy(model), model.steps[-1]
    twin.steps = [*model.steps[:-1], (name, with_final_step(last, ensemble))]
    return twin


def refuse_frozen(model: BaseEstimator) -> None:
    """Refuse a model whose ensemble is frozen, alone or with its pipeline."""
    if isinstance(model, FrozenEstimator):
        raise ValueError("A frozen estimator cannot be searched. Pass it unfrozen.")
    if hasattr(model, "steps"):
        refuse_frozen(model.steps[-1][1])


def refuse_leaks(model: BaseEstimator) -> None:
    """Refuse the earlier steps that declare that they resample or need labels."""
    for name, step in earlier_steps(model):
        if hasattr(step, "fit_resample"):
            inside = "UnderBaggingClassifier(sampler=step)"
            raise _leak(name, step, "resamples the rows", inside)
        learns = hasattr(step, "__sklearn_tags__") and type(step) is not FrozenEstimator
        if learns and get_tags(step).target_tags.required:
            raise _learns_from_labels(name, step)


def fit_earlier_steps(
    model: BaseEstimator, X: TableLike, labels: ColumnLike
) -> TableLike:
    """Fit the earlier steps in place, and return what the ensemble would receive.

    Many steps that need labels do not declare it, so none is given any.
    """
    for name, step in earlier_steps(model):
        try:
            X = _fit_transform(step, X, None)
        except Exception:
            _fit_transform(clone(step), X, labels)  # Raises if it fails either way.
            raise _learns_from_labels(name, step) from None
    return X


def _fit_transform(step: BaseEstimator, X: TableLike, y: ColumnLike) -> TableLike:
    if hasattr(step, "fit_transform"):
        return step.fit_transform(X, y)
    return step.fit(X, y).transform(X)


def _learns_from_labels(name: str, step: BaseEstimator) -> LeakError:
    inside = "BaggedClassifier(make_pipeline(step, member)) or BaggedRegressor"
    return _leak(name, step, "learns from y", inside)


def _leak(name: str, step: BaseEstimator, fault: str, inside: str) -> LeakError:
    return LeakError(
        f"The step {name!r} ({type(step).__name__}) {fault} before the bags are "
        "drawn, so out-of-bag scores would leak. Put it inside each bag, as in "
        f"{inside}, or use GridSearchCV."
    )
