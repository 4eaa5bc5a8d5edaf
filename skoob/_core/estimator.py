"""What every skoob estimator shares: checked arguments, a safe fit, a saved form."""

import functools
import inspect
from collections.abc import Callable
from dataclasses import dataclass
from typing import (
    Any,
    ClassVar,
    Self,
    SupportsIndex,
    cast,
    dataclass_transform,
)

import numpy as np
from sklearn.base import BaseEstimator, is_classifier
from sklearn.exceptions import NotFittedError
from sklearn.utils import Tags, get_tags, metadata_routing
from sklearn.utils.validation import validate_data

import skoob

from .._data import Schema, Table, TrainingSet
from .._data.table import are_records, column_labels, read_records
from .._utils.arguments import Rules
from .._utils.migration.state import State
from .._utils.storage import load_state, save_state
from .._utils.types import Params, TableLike


def atomic[Function: Callable[..., Any]](fit: Function) -> Function:
    """Make a failed or interrupted `fit` leave the earlier model as it was.

    The method must replace fitted attributes, never change them in place.
    """

    @functools.wraps(fit)
    def guarded(self: Any, *args: Any, **kwargs: Any) -> Any:
        before = dict(vars(self))
        try:
            return fit(self, *args, **kwargs)
        except BaseException:
            self.__dict__ = before
            raise

    return cast(Function, guarded)


def shallow_copy(estimator: BaseEstimator) -> BaseEstimator:
    """Copy an estimator's attributes, without a trip through its saved form."""
    twin = object.__new__(type(estimator))
    vars(twin).update(vars(estimator))
    return twin


@dataclass_transform(eq_default=False)
def public_estimator[Class: type](cls: Class) -> Class:
    """Write an `__init__` that just stores the class's annotated arguments."""
    built: Any = dataclass(eq=False, repr=False, match_args=False)(cls)
    del built.__dataclass_fields__  # Dask would take the arguments for the whole model.
    # Each `get_params` asks for this, and would else work it out again.
    built.__init__.__signature__ = inspect.signature(built.__init__)
    return cls


# From 1.10, scikit-learn's own estimators get routed weights without asking for them.
_AutoRequest: Any = getattr(metadata_routing, "AutoRequestMixin", object)


class Estimator(BaseEstimator, _AutoRequest):
    """The base of skoob's estimators. `_rules` says what each argument may be."""

    _rules: ClassVar[Rules] = {}
    classes_: np.ndarray
    n_features_in_: int

    def _classifies(self) -> bool:
        return bool(is_classifier(self))

    def _adopt(self, data: TrainingSet) -> None:
        """Forget the earlier model, and note the columns and classes of the new one."""
        for name in [name for name in vars(self) if name.endswith("_")]:
            delattr(self, name)
        self.__dict__.pop("_column_labels", None)
        X = data.table.raw
        self.__dict__.update(data.table.derive("columns", lambda: _describe_columns(X)))
        if data.target.classifies:
            self.classes_ = data.target.classes
        self._is_fitted = True

    def _table(self, X: TableLike, schema: Schema | None = None) -> Table:
        """Check `X` against the columns seen in `fit`."""
        self._check_labels(X)
        names = vars(self).get("feature_names_in_")
        if schema is not None and names is not None and are_records(X):
            return read_records(X, schema, names.tolist())
        labels = column_labels(X)
        table = Table(X, schema, labels)
        X = table.raw
        same_columns = getattr(X, "shape", ())[1:] == (
            vars(self).get("n_features_in_"),
        ) and labels == ([] if names is None else names.tolist())
        if not same_columns and hasattr(self, "n_features_in_"):
            if not _is_two_dimensional(X):
                table.values  # noqa: B018 - raises, and says how to reshape
            validate_data(self, X, skip_check_array=True, reset=False)
        return table

    def _check_labels(self, X: TableLike) -> None:
        """Compare column names that are not strings, which scikit-learn ignores."""
        self._require_fit()
        fitted = vars(self).get("_column_labels", ())
        labels = column_labels(X) if fitted else []
        for position, (label, known) in enumerate(zip(labels, fitted, strict=False)):
            if str(label) != known and not isinstance(label, str):
                raise ValueError(
                    f"The column at position {position} is named {label}, but was "
                    f"{known} during fit. Pass the same columns in the same order."
                )

    def _require_fit(self) -> None:
        if not self.__sklearn_is_fitted__():
            raise NotFittedError(
                f"This {type(self).__name__} instance is not fitted yet. Call 'fit' "
                "before using it."
            )

    def __sklearn_is_fitted__(self) -> bool:
        return "_is_fitted" in vars(self)

    def __reduce_ex__(self, protocol: SupportsIndex) -> Any:
        """Have a pickle give the class's public name, and not where it is defined."""
        if not type(self).__module__.startswith("skoob."):  # A user's subclass.
            return super().__reduce_ex__(protocol)
        return skoob._blank, (type(self).__name__,), self.__getstate__()

    @classmethod
    def _start_loading(cls, own_functions: dict[str, list[str]]) -> Self:
        """Format 2 names this method, if the model holds a user's function."""
        return cls.__new__(cls)

    def __getstate__(self) -> State:
        # A warm start can rebuild the pool of votes from the members.
        unsaved = {"_pool": None} if "_pool" in vars(self) else {}
        return save_state(vars(self) | unsaved)

    def __setstate__(self, state: State) -> None:
        self.__dict__.update(load_state(state))


class DefaultEstimatorMixin:
    """Lets a grid set `estimator__...` while `estimator` is None."""

    estimator: BaseEstimator

    def _default_estimator(self) -> BaseEstimator:
        raise NotImplementedError

    def _member(self) -> BaseEstimator:
        """Return `estimator`, or else the default."""
        return self._default_estimator() if self.estimator is None else self.estimator

    def set_params(self, **params: Any) -> Self:
        """Set arguments; a nested one creates the default `estimator` if need be."""
        nested = any(name.startswith("estimator__") for name in params)
        if nested and params.get("estimator", self.estimator) is None:
            params["estimator"] = self._default_estimator()
        return super().set_params(**params)  # type: ignore[misc]


def override(estimator: BaseEstimator, **arguments: Any) -> BaseEstimator:
    """Set those of an inner estimator's arguments that are not None."""
    given = {name: value for name, value in arguments.items() if value is not None}
    return estimator.set_params(**given)


def adopt_input_tags(tags: Tags, inner: BaseEstimator) -> Tags:
    """Say that an estimator accepts the tables that the one inside it does."""
    if hasattr(inner, "__sklearn_tags__") and not isinstance(inner, type):
        accepted = get_tags(inner).input_tags
        tags.input_tags.allow_nan = accepted.allow_nan
        tags.input_tags.sparse = accepted.sparse
        tags.input_tags.positive_only = accepted.positive_only
    return tags


def _describe_columns(X: TableLike) -> Params:
    """Return the attributes by which a fitted estimator knows the columns of `X`."""
    holder = BaseEstimator()
    if _is_two_dimensional(X):
        validate_data(holder, X, skip_check_array=True)
    # scikit-learn keeps only names that are strings.
    if "feature_names_in_" not in vars(holder) and (labels := column_labels(X)):
        holder._column_labels = list(map(str, labels))
    return vars(holder)


def _is_two_dimensional(X: Any) -> bool:
    # A user's pipeline may take a plain list of texts.
    return len(X.shape) == 2 if hasattr(X, "shape") else np.ndim(X[0]) == 1
