"""The user's `X`, and its encoding as one matrix of floats."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, TypeVar

import numpy as np
from narwhals.dependencies import (
    is_pandas_dataframe,
    is_polars_dataframe,
    is_polars_lazyframe,
)
from scipy import sparse
from sklearn.utils import _safe_indexing

from .._storage import require, stored
from .columns import (
    EMPTY,
    LEVELS,
    NUMBERS,
    Column,
    as_dates,
    is_categorical,
    read_column,
    read_levels,
    spell_numbers,
)
from .text import refuse_measurements

MAX_ROWS = 2**30
MAX_SPARSE_CELLS = 10**9
MAX_LEVELS = 4094

_Derived = TypeVar("_Derived")


@stored("schema")
@dataclass(frozen=True)
class Schema:
    """The columns that are not plain numbers: where, of what kind, which levels.

    A level's code is its position plus one; 0 is any other level. Levels, missing
    among them, stand in order of appearance, so their spelling changes nothing.
    """

    n_columns: int
    positions: list[int]
    kinds: list[str]
    levels: list[list[str | None] | None]

    @cached_property
    def code_counts(self) -> np.ndarray:
        """For each column, how many level codes it has; 0 if it is ordered."""
        counts = np.zeros(self.n_columns, dtype=np.int64)
        for position, levels in zip(self.positions, self.levels, strict=True):
            counts[position] = 0 if levels is None else len(levels) + 1
        return counts

    def check(self) -> None:
        n_special = len(set(self.positions))
        require(
            n_special == len(self.positions) == len(self.kinds) == len(self.levels)
            and all(0 <= position < self.n_columns for position in self.positions)
            and all(
                (kind == LEVELS) == (levels is not None)
                for kind, levels in zip(self.kinds, self.levels, strict=True)
            ),
            "its description of the columns is inconsistent",
        )


class Table:
    """`X` as it came, for the user's estimators, and as floats, for skoob's trees.

    The floats are made on first use. Given a schema, they follow it; otherwise the
    schema is learnt along with them.
    """

    def __init__(self, X: Any, schema: Schema | None = None) -> None:
        self.raw = _indexable(X)
        self.n_rows = _count_rows(self.raw)
        self._schema = schema
        self._derived: dict[Hashable, Any] = {}

    @cached_property
    def _encoded(self) -> tuple[np.ndarray, Schema, bool]:
        return _encode(self.raw, self._schema)

    @property
    def values(self) -> np.ndarray:
        """A contiguous float32 or float64 matrix, with NaN and no infinity."""
        return self._encoded[0]

    @property
    def schema(self) -> Schema:
        return self._encoded[1]

    @property
    def has_missing(self) -> bool:
        """False if `values` holds no NaN."""
        return self._encoded[2]

    def take(self, rows: np.ndarray) -> Any:
        """Return these rows in the user's container."""
        if type(self.raw) is np.ndarray and self.raw.flags.c_contiguous:
            return self.raw.take(rows, axis=0)  # Several times as fast.
        return _safe_indexing(self.raw, rows)

    def derive(self, key: Hashable, make: Callable[[], _Derived]) -> _Derived:
        """Compute something from the table once, however many fits need it."""
        if key not in self._derived:
            self._derived[key] = make()
        return self._derived[key]


def is_dataframe(X: Any) -> bool:
    return is_pandas_dataframe(X) or is_polars_dataframe(X)


def _indexable(X: Any) -> Any:
    if is_polars_lazyframe(X):
        raise TypeError("X is a lazy frame. Call its collect() first.")
    if sparse.issparse(X):
        return X if X.format in ("csr", "csc") else X.tocsr()
    if isinstance(X, np.matrix) or not hasattr(X, "__getitem__"):
        return np.asarray(X)
    return X


def _count_rows(X: Any) -> int:
    shape = getattr(X, "shape", ())
    if not hasattr(X, "shape") and not isinstance(X, str | dict):
        has_rows = len(X) and isinstance(X[0], list | tuple | np.ndarray)
        shape = (len(X), len(X[0])) if has_rows else (len(X),)
    if not shape:
        raise TypeError("X must be a table: an array, a list of rows or a dataframe.")
    if shape[0] == 0:
        raise ValueError(f"X has 0 samples (shape={shape}). Pass at least one row.")
    if shape[1:] == (0,):
        raise ValueError(
            f"X has 0 feature(s) (shape={shape}) while a minimum of 1 is required."
        )
    if shape[0] > MAX_ROWS:
        raise ValueError(f"X has over {MAX_ROWS:,} rows. Pass a sample of them.")
    return int(shape[0])


def _encode(X: Any, schema: Schema | None) -> tuple[np.ndarray, Schema, bool]:
    X = X if is_dataframe(X) else _as_array(X)
    n_columns = X.shape[1]
    if schema is not None and n_columns != schema.n_columns:
        raise ValueError(
            f"X has {n_columns} features, but the model is expecting "
            f"{schema.n_columns}. Pass the columns that it was fitted on."
        )
    plain = _plain_columns(X)
    if schema is not None:
        plain[schema.positions] = False
    special = {
        position: _read(X, position, schema)
        for position in np.flatnonzero(~plain).tolist()
    }
    values = _plain_matrix(X, plain)
    for position, column in special.items():
        values[:, position] = column.values
    has_missing = _check_finite(X, values)
    schema = schema or _learn_schema(X, values, special)
    _apply_schema(X, values, special, schema)
    return values, schema, has_missing


def _read(X: Any, position: int, schema: Schema | None) -> Column:
    raw = _column(X, position)
    column = read_column(raw, _name(X, position))
    keeps_levels = schema.code_counts[position] if schema else is_categorical(raw)
    return column if keeps_levels else as_dates(column)


def _as_array(X: Any) -> np.ndarray:
    if sparse.issparse(X):
        return _densify(X)
    if isinstance(X, np.ma.MaskedArray):
        X = np.where(np.ma.getmaskarray(X), np.nan, X.data)
    array = cells_of(X)
    if array.ndim != 2:
        raise ValueError(
            f"Expected a 2D table, got {array.ndim}D. Reshape your data, with "
            "reshape(-1, 1) for one column or reshape(1, -1) for one row."
        )
    if array.dtype.kind == "c":
        raise ValueError("Complex data not supported. Pass real numbers.")
    return array


def cells_of(X: Any) -> np.ndarray:
    """Return rows as an array, in which numbers beside text stay numbers."""
    try:
        array = np.asarray(X)
    except ValueError as error:
        raise ValueError(
            "X has rows of different lengths, or cells that hold lists. Give each row "
            "one value per column."
        ) from error
    is_text = array.dtype.kind in "US" and not isinstance(X, np.ndarray)
    return np.array(X, dtype=object) if is_text else array


def _densify(X: Any) -> np.ndarray:
    if X.shape[0] * X.shape[-1] > MAX_SPARSE_CELLS:
        raise ValueError(
            f"Sparse X of shape {X.shape} has over {MAX_SPARSE_CELLS:,} cells once "
            "dense, which is how skoob's trees read it. Reduce the columns first "
            "(TruncatedSVD, max_features of a vectorizer), or pass an estimator that "
            "reads sparse input, such as RandomForestClassifier()."
        )
    narrow = X.astype(np.float32) if X.dtype.kind != "c" else X
    exact = np.array_equal(narrow.data, X.data, equal_nan=True)
    return _as_array((narrow if exact else X).toarray())


def _plain_columns(X: Any) -> np.ndarray:
    """Mark the columns that can be converted together, without a look at each."""
    if isinstance(X, np.ndarray):
        return np.full(X.shape[1], X.dtype.kind in "biuf")
    dtypes = list(X.dtypes)
    if is_polars_dataframe(X):
        return np.array([dtype.is_float() or dtype.is_integer() for dtype in dtypes])
    return np.array([isinstance(d, np.dtype) and d.kind in "biuf" for d in dtypes])


def _plain_matrix(X: Any, plain: np.ndarray) -> np.ndarray:
    """Return the plain columns in place; a copy only if one is needed."""
    if not plain.all():
        values = np.empty(X.shape, order="F")
        if plain.any():
            kept = np.flatnonzero(plain)
            part = X.iloc[:, kept] if is_pandas_dataframe(X) else X[:, kept]
            values[:, kept] = _plain_matrix(part, plain[kept])
        return values
    if is_pandas_dataframe(X):
        X = X.to_numpy(np.result_type(*set(X.dtypes)))
    elif is_polars_dataframe(X):
        X = X.to_numpy()
    dtype = np.float32 if np.can_cast(X.dtype, np.float32) else np.float64
    values = X.astype(dtype, copy=False)
    return values if values.flags.forc and values.flags.aligned else values.copy()


def _check_finite(X: Any, values: np.ndarray) -> bool:
    """Refuse infinity, and tell whether there is any NaN."""
    flat, has_missing = values.ravel(order="K"), False
    for start in range(0, len(flat), 2**18):
        piece = flat[start : start + 2**18]
        if np.isfinite(piece).all():
            continue
        has_missing = True
        if np.isinf(piece).any():
            name = _name(X, int(np.isinf(values).any(axis=0).argmax()))
            raise ValueError(
                f"Column {name} contains infinity. Replace it with NaN or a number."
            )
    return has_missing


def _learn_schema(X: Any, values: np.ndarray, special: dict[int, Column]) -> Schema:
    kinds = {position: column.kind for position, column in special.items()}
    suspects = np.flatnonzero(np.isnan(values[0]))
    for position in suspects[np.isnan(values[:64, suspects]).all(axis=0)]:
        if np.isnan(values[:, position]).all():
            kinds[int(position)] = EMPTY
    positions = sorted(position for position in kinds if kinds[position] != NUMBERS)
    levels = [
        _kept_levels(X, position, special[position])
        if kinds[position] == LEVELS
        else None
        for position in positions
    ]
    return Schema(X.shape[1], positions, [kinds[at] for at in positions], levels)


def _kept_levels(X: Any, position: int, column: Column) -> list[str | None]:
    """Return the levels that get their own code: the most frequent, if too many."""
    assert column.levels is not None
    if not is_categorical(_column(X, position)):
        refuse_measurements(column.levels, _name(X, position))
    if len(column.levels) <= MAX_LEVELS:
        return column.levels
    counts = np.bincount(column.values)
    too_rare = np.sort(counts)[-MAX_LEVELS - 1]
    return [column.levels[code] for code in np.flatnonzero(counts > too_rare)]


def _apply_schema(
    X: Any, values: np.ndarray, special: dict[int, Column], schema: Schema
) -> None:
    """Check each column's kind, and write level codes as the schema numbers them."""
    kinds = dict(zip(schema.positions, schema.kinds, strict=True))
    levels = dict(zip(schema.positions, schema.levels, strict=True))
    for position, column in special.items():
        expected = kinds.get(position, NUMBERS)
        known_levels = levels.get(position) or []
        if column.kind == NUMBERS and known_levels and spell_numbers(known_levels):
            # Categories that are numbers lose their type in an array or a CSV file.
            column = read_levels(_column(X, position))
        if column.kind != expected and EMPTY not in (column.kind, expected):
            if not np.isnan(column.values).all():
                raise ValueError(
                    f"Column {_name(X, position)} holds {column.kind}, but held "
                    f"{expected} during fit. Give it the same type."
                )
            column = column._replace(kind=EMPTY)
        if expected == LEVELS:
            codes = {name: code for code, name in enumerate(known_levels, 1)}
            known = np.array([codes.get(name, 0) for name in column.levels or [None]])
            values[:, position] = known[column.values if column.levels else 0]


def list_columns(X: Any) -> list[Any]:
    """Return the columns of a dataframe or an array."""
    return [_column(X, position) for position in range(X.shape[1])]


def _column(X: Any, position: int) -> Any:
    if is_polars_dataframe(X):
        return X.to_series(int(position))
    return X.iloc[:, position] if is_pandas_dataframe(X) else X[:, position]


def _name(X: Any, position: int) -> str:
    return repr(X.columns[position]) if is_dataframe(X) else str(position)
