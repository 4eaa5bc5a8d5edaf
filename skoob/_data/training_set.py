"""Everything that `fit` was given, checked: table, target, weights and groups."""

import numbers
import warnings
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from narwhals.dependencies import (
    is_pandas_dataframe,
    is_pandas_series,
    is_polars_series,
)
from scipy import sparse
from sklearn.utils import column_or_1d

from .._utils.types import Cell, ColumnLike, TableLike
from .columns import factorize, is_arrow_column
from .copies import group_copies, number_cases
from .table import Table, unmask
from .target import ClassTarget, Target

MAX_CLASSES = 2000
MAX_ROWS_TIMES_CLASSES = 2**28
MAX_TARGET = 1e100
_MOST_RATINGS, _MANY_CLASSES = 20, 50

_USE_A_REGRESSOR = (
    "For regression use ForestRegressor(), alone or as the `estimator` argument."
)


@dataclass(frozen=True, eq=False)
class TrainingSet:
    """`weights` have mean 1, and are None if all are equal."""

    table: Table
    target: Target
    weights: np.ndarray | None
    given_groups: np.ndarray | None

    @property
    def n_rows(self) -> int:
        return self.table.n_rows

    @property
    def y(self) -> np.ndarray:
        return self.target.y

    @property
    def n_outputs(self) -> int:
        return self.target.n_outputs

    @cached_property
    def groups(self) -> np.ndarray | None:
        """What is drawn together, numbered as it appears: given groups, or copies."""
        if self.given_groups is not None or self.cases is None:
            return self.given_groups
        return group_copies(self.table, self.cases, self.target)

    @property
    def cases(self) -> np.ndarray | None:
        """A number that identical rows share; None if no two are."""
        return self.table.derive("cases", lambda: number_cases(self.table))

    @cached_property
    def row_weights(self) -> np.ndarray:
        """The weights, as an array even if all are equal."""
        return np.ones(self.n_rows) if self.weights is None else self.weights


def effective_count(weights: np.ndarray, groups: np.ndarray | None) -> float:
    """Return how many rows, or groups, of equal weight would tell as much."""
    totals = weights if groups is None else np.bincount(groups, weights)
    return float(totals.sum() ** 2 / (totals @ totals)) if totals.any() else 0.0


def read_training_set(
    X: TableLike,
    y: ColumnLike,
    sample_weight: ColumnLike | None,
    groups: ColumnLike | None,
    *,
    classify: bool,
) -> TrainingSet:
    """Check and encode the arguments of `fit`."""
    if y is None:
        raise ValueError("fit requires y to be passed, but the target y is None.")
    table = X if isinstance(X, Table) else Table(X)
    _warn_of_other_order(table.raw, y=y, sample_weight=sample_weight, groups=groups)
    y = _one_column(y, "y", table.n_rows)
    target = _encode_labels(y) if classify else _encode_target(y)
    weights = read_weights(sample_weight, table.n_rows)
    return TrainingSet(table, target, weights, _read_groups(groups, table.n_rows))


def _warn_of_other_order(X: Any, **arguments: Any) -> None:
    """Warn of arguments that pandas, which alone has an index, would align with `X`."""
    for name, values in arguments.items():
        if (
            all(is_pandas_dataframe(v) or is_pandas_series(v) for v in (X, values))
            and not X.index.equals(values.index)
            and set(X.index) == set(values.index)
        ):
            warnings.warn(
                f"{name} has the index of X in another order, but rows are matched by "
                f"position. Pass {name}.loc[X.index] to match them by label, or "
                f"{name}.to_numpy() if the positions are right.",
                stacklevel=2,
            )


def _one_column(values: Any, name: str, n_rows: int) -> Any:
    """Return a series or a 1D array with one entry per row."""
    if sparse.issparse(values):
        raise ValueError(f"{name} is sparse. Pass one dense column.")
    if is_arrow_column(values):  # NumPy would give a dictionary's null a real level.
        values = values.to_pylist()
    if not (is_pandas_series(values) or is_polars_series(values)):
        try:
            array = np.asarray(unmask(values))
        except ValueError as error:
            raise _nested(name) from error
        if array.dtype.kind == "U" and isinstance(values, list | tuple):
            # NumPy would spell a NaN or a number among text as text.
            cells = np.array(values, dtype=object)
            array = array if set(map(type, cells.flat)) == {str} else cells
        if array.ndim == 2 and array.shape[1] == 1:
            array = column_or_1d(array, warn=True) if name == "y" else array[:, 0]
        if array.ndim != 1:
            raise ValueError(
                f"{name} should be a 1d array, got shape {array.shape}. Pass one "
                "column. For several targets, fit this whole estimator once for each. "
                "If it has predict, scikit-learn's MultiOutputRegressor or "
                "MultiOutputClassifier does that, around it and not as its estimator."
            )
        if array.dtype.kind == "c":
            raise ValueError(f"Complex data not supported. Pass real {name}.")
        values = array
    if len(values) != n_rows:
        raise ValueError(
            "Found input variables with inconsistent numbers of samples: X has "
            f"{n_rows} rows and {name} has {len(values)}. Pass one entry per row."
        )
    return values


def _nested(name: str) -> ValueError:
    return ValueError(f"{name} holds lists or the like. Pass one entry per row.")


def _factorize(values: ColumnLike, name: str) -> tuple[np.ndarray, list[Cell]]:
    try:
        return factorize(values)
    except TypeError as error:
        raise _nested(name) from error


def _distinct_values(values: Any, name: str) -> tuple[np.ndarray, np.ndarray]:
    """Return the sorted distinct values, and each row's position among them."""
    dtype = values.dtype
    if isinstance(dtype, np.dtype) and dtype.kind in "biuf":
        array = np.asarray(values)
        _refuse_missing(array != array, name)
        ordered = np.sort(array)
        distinct = ordered[np.append(True, ordered[1:] != ordered[:-1])]
        return distinct, np.searchsorted(distinct, array)
    codes, found = _factorize(values, name)
    _refuse_missing(np.array([value is None for value in found])[codes], name)
    if all(isinstance(value, str) for value in found):
        is_text_array = isinstance(dtype, np.dtype) and dtype.kind == "U"
        distinct = np.array(found, dtype=dtype if is_text_array else object)
    elif name != "y":
        distinct = np.arange(len(found))
    elif all(isinstance(value, numbers.Real | np.bool_) for value in found):
        distinct = np.array(found)
    else:
        types = sorted({type(value).__name__ for value in found})
        raise ValueError(
            f"Unknown label type: y holds {' and '.join(types)}. Convert it to "
            "strings or to numbers."
        )
    order = np.argsort(distinct)
    return distinct[order], np.argsort(order)[codes]


def _refuse_missing(missing: np.ndarray, name: str) -> None:
    if missing.any():
        raise ValueError(
            f"Input {name} contains NaN or a missing value in {missing.sum()} rows, "
            f"first at position {missing.argmax()}. Drop those rows or fill them in."
        )


def _encode_labels(y: Any) -> Target:
    classes, codes = _distinct_values(y, "y")
    if classes.dtype.kind == "f":
        if np.isinf(classes).any():
            raise ValueError("Input y contains infinity. Drop those rows.")
        if (classes != np.round(classes)).any():
            raise ValueError(
                f"Unknown label type: y is continuous, not classes. {_USE_A_REGRESSOR}"
            )
    if len(classes) < 2:
        raise ValueError(
            f"y has only one class ({classes.tolist()[0]!r}). Pass rows of at least "
            "two classes."
        )
    if len(classes) > MAX_CLASSES or len(classes) * len(y) > MAX_ROWS_TIMES_CLASSES:
        raise ValueError(
            f"y has {len(classes):,} classes in {len(y):,} rows; the limits are "
            f"{MAX_CLASSES:,} classes and {MAX_ROWS_TIMES_CLASSES:,} rows times "
            f"classes. Merge rare classes or sample the rows. {_USE_A_REGRESSOR}"
        )
    if classes.dtype.kind in "iuf" and _looks_like_a_quantity(classes, codes):
        warnings.warn(
            f"y looks like a quantity, but is read as {len(classes):,} classes, from "
            f"{classes[0]} to {classes[-1]}. {_USE_A_REGRESSOR} If they are classes, "
            "pass them as strings.",
            stacklevel=2,
        )
    return ClassTarget(codes, classes)


def _looks_like_a_quantity(classes: np.ndarray, codes: np.ndarray) -> bool:
    """Tell prices, ages and counts from ratings and from the codes of classes."""
    if len(classes) <= _MOST_RATINGS:
        return False
    sizes, low, high = np.bincount(codes), float(classes[0]), float(classes[-1])
    if len(classes) > _MANY_CLASSES and np.mean(sizes == 1) > 0.5:
        return True
    if high - low > 2 * len(classes):  # Scattered, as identifiers are.
        return False
    # Codes start at 0 or 1, and a class's size says nothing about the next one's.
    roots = np.sqrt(sizes)
    is_smooth = roots.var() > max(1, 2 * np.mean(np.diff(roots) ** 2))
    return abs(low) > 1 or bool(is_smooth)


def _to_floats(values: ColumnLike, name: str) -> np.ndarray:
    array = np.asarray(values)
    if array.dtype.kind == "O":
        codes, found = _factorize(array, name)
        array = np.array([np.nan if value is None else value for value in found])[codes]
    try:
        floats = np.array(array, dtype=np.float64)
    except (TypeError, ValueError, OverflowError) as error:
        raise ValueError(f"{name} must hold numbers: {error}.") from error
    _refuse_missing(np.isnan(floats) | (array != array), name)
    return floats


def _encode_target(y: ColumnLike) -> Target:
    floats = _to_floats(y, "y")
    if np.abs(floats).max() > MAX_TARGET:
        raise ValueError(
            f"Input y contains infinity or a value beyond {MAX_TARGET:g}. Drop those "
            "rows or rescale y."
        )
    return Target(floats, classes=np.empty(0))


def read_weights(sample_weight: ColumnLike | None, n_rows: int) -> np.ndarray | None:
    if sample_weight is None:
        return None
    if isinstance(sample_weight, numbers.Real):
        sample_weight = np.full(n_rows, sample_weight)
    name = "sample_weight"
    weights = _to_floats(_one_column(sample_weight, name, n_rows), name)
    if weights.min() < 0 or np.isinf(weights.max()):
        raise ValueError(
            "sample_weight has negative or infinite values. Use finite weights of at "
            "least 0; a weight of 0 leaves a row out."
        )
    if weights.max() == 0:
        raise ValueError("Every sample weight is zero. Make at least one positive.")
    if weights.min() == weights.max():
        return None
    weights /= weights.max()  # First, so that the mean cannot overflow.
    return weights / weights.mean()


def _read_groups(groups: ColumnLike | None, n_rows: int) -> np.ndarray | None:
    if groups is None:
        return None
    distinct, codes = _distinct_values(_one_column(groups, "groups", n_rows), "groups")
    if len(distinct) < 2:
        raise ValueError(
            "groups holds one group, so no row could be out of bag. Pass at least two "
            "groups, or none."
        )
    first_rows = np.unique(codes, return_index=True)[1]
    return np.argsort(np.argsort(first_rows))[codes]
