"""The user's `X`, and its encoding as one matrix of floats."""

import math
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from functools import cached_property
from typing import Any

import narwhals as nw
import numpy as np
from narwhals.dependencies import (
    get_pyarrow,
    is_pandas_dataframe,
    is_polars_dataframe,
    is_polars_lazyframe,
    is_pyarrow_table,
)
from scipy import sparse
from sklearn.utils import _safe_indexing

from .._utils.types import Label, Matrix, Rows, Sparse, TableLike
from .cells import EMPTY, LEVELS, NUMBERS
from .columns import Column, factorize
from .inference import Inferred, infer_column
from .schema import LevelEncoder, Schema
from .text import MANY_VALUES

MAX_ROWS = 2**30
MAX_SPARSE_CELLS = 10**9
# Taking a column out of a table costs about as much as reading this many cells.
_CELLS_PER_COLUMN = 50
# A sparse table with fewer cells for each stored one is read faster as a dense copy.
_CELLS_PER_STORED = 32


class Table:
    """`X` as it came, for the user's estimators, and as floats, for skoob's trees.

    The floats are made on first use. Given a schema, they follow it; otherwise the
    schema is learnt along with them. Messages call an array's columns by `names`.
    """

    def __init__(
        self, X: TableLike, schema: Schema | None = None, names: Sequence[Label] = ()
    ) -> None:
        self.raw = _indexable(X)
        self.n_rows = _count_rows(self.raw)
        self._schema, self._names = schema, names
        self._derived: dict[Hashable, Any] = {}

    @cached_property
    def _encoded(self) -> tuple[Matrix, Schema, bool]:
        return _encode(self.raw, self._schema, self._names or column_labels(self.raw))

    @property
    def matrix(self) -> Matrix:
        """Floats, with NaN and no infinity: contiguous, or sparse by row."""
        return self._encoded[0]

    @cached_property
    def values(self) -> np.ndarray:
        """`matrix`, dense."""
        return densify(self.matrix)

    @property
    def schema(self) -> Schema:
        return self._encoded[1]

    @property
    def has_missing(self) -> bool:
        """False if `matrix` holds no NaN."""
        return self._encoded[2]

    def take(self, rows: np.ndarray) -> Rows:
        """Return these rows in the user's container."""
        if type(self.raw) is np.ndarray and self.raw.flags.c_contiguous:
            return self.raw.take(rows, axis=0)  # Several times as fast.
        return _safe_indexing(self.raw, rows)

    def derive[Derived](self, key: Hashable, make: Callable[[], Derived]) -> Derived:
        """Compute something from the table once, however many fits need it."""
        if key not in self._derived:
            self._derived[key] = make()
        return self._derived[key]


def is_dataframe(X: TableLike) -> bool:
    return is_pandas_dataframe(X) or is_polars_dataframe(X) or is_pyarrow_table(X)


def are_records(X: TableLike) -> bool:
    return isinstance(X, list | tuple) and bool(X) and isinstance(X[0], Mapping)


def read_records(records: Any, schema: Schema, names: list[str]) -> Table:
    """Read one dict per row by column name. Other keys are ignored."""
    if not all(isinstance(record, Mapping) for record in records):
        raise TypeError("X mixes dicts with other rows. Make every row a dict.")
    cells = (record[name] for record in records for name in names)
    try:
        array = np.fromiter(cells, object, len(records) * len(names))
    except KeyError as error:
        raise ValueError(
            f"A row of X has no key {error}. Give it every column seen during fit, "
            "with None for a missing value."
        ) from error
    return Table(array.reshape(-1, len(names)), schema, names)


def _indexable(X: Any) -> Any:
    if is_polars_lazyframe(X):
        raise TypeError("X is a lazy frame. Call its collect() first.")
    if (pyarrow := get_pyarrow()) and isinstance(X, pyarrow.RecordBatch):
        return pyarrow.table(X)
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


def _encode(
    X: Any, schema: Schema | None, names: Sequence[Label]
) -> tuple[Matrix, Schema, bool]:
    if sparse.issparse(X) and X.ndim == 2 and X.dtype.kind != "c":
        X = _as_sparse_floats(X)
        numbers = Schema(X.shape[1], [], [], [], [])
        if X.nnz * _CELLS_PER_STORED < math.prod(X.shape) and schema in (None, numbers):
            return X, schema or numbers, _check_finite(X, range(X.shape[1]))
    X = X if is_dataframe(X) else _as_array(densify(X))
    n_rows, n_columns = X.shape
    names = names or range(n_columns)
    if schema is None:
        values, schema = _learn(X, names)
    elif n_columns != schema.n_columns:
        raise ValueError(
            f"X has {n_columns} features, but the model is expecting "
            f"{schema.n_columns}. Pass the columns that it was fitted on."
        )
    elif n_rows * n_columns <= _CELLS_PER_COLUMN * len(schema.positions):
        values = _encode_cells(X, schema, names)
    else:
        values = _encode_columns(X, schema, names)
    return values, schema, _check_finite(values, names)


def _learn(X: Rows, names: Sequence[Label]) -> tuple[np.ndarray, Schema]:
    plain = _plain_columns(X)
    values = _plain_matrix(X, plain)
    kinds, levels, rates = {}, {}, {}
    for position, column, name in _columns_at(X, ~plain, names):
        try:
            found = infer_column(column, name)
        except (TypeError, OverflowError) as error:
            raise _unreadable(name, error) from error
        # Twice the share of rows that brought a new level, so that an identifier
        # expects nothing but new ones.
        rates[position] = min(2 * len(found.levels or ()) / len(values), 1.0)
        if found.kind == LEVELS:
            found = _without_lone_levels(found)
        kinds[position], values[:, position], levels[position] = found
    suspects = np.flatnonzero(np.isnan(values[0]))
    for position in suspects[np.isnan(values[:64, suspects]).all(axis=0)].tolist():
        if np.isnan(values[:, position]).all():
            kinds[position], levels[position] = EMPTY, None
    special = sorted(position for position in kinds if kinds[position] != NUMBERS)
    described = [kinds[at] for at in special], [levels[at] for at in special]
    unseen_rates = [rates.get(at, 1.0) for at in special]
    return values, Schema(X.shape[1], special, *described, unseen_rates)


def _without_lone_levels(found: Inferred) -> Inferred:
    """Read a level that comes once as unseen, unless the table is tiny.

    No tree can learn from it. It may be a name, which a saved model would then hold,
    or an identifier, which would hide copies.
    """
    assert found.levels is not None
    codes = found.values.astype(np.intp)
    counts = np.bincount(codes)
    if len(codes) < MANY_VALUES or (counts != 1).all():
        return found
    kept, lone = np.flatnonzero(counts > 1), np.flatnonzero(counts == 1)
    levels, new_codes = [found.levels[code - 1] for code in kept], np.zeros(len(counts))
    new_codes[kept] = np.arange(1, len(kept) + 1)
    if levels:  # As at predict time, where it may be another spelling of one of these.
        cells = [found.levels[code - 1] for code in lone]
        new_codes[lone] = LevelEncoder(levels, False, 1.0).encode(cells, None, None)
    return Inferred(LEVELS, new_codes[codes], levels)


def _encode_cells(X: Rows, schema: Schema, names: Sequence[Label]) -> np.ndarray:
    """Encode a few rows, without the cost of taking out each column."""
    if isinstance(X, np.ndarray):
        rows = X.tolist()
    elif is_pandas_dataframe(X):
        rows = X.to_numpy(object).tolist()  # Four times as fast as narwhals.
    else:
        rows = nw.from_native(X).rows()
    columns = []
    for encoder, name, *cells in zip(schema.encoders, names, *rows, strict=True):
        try:
            columns.append(encoder.encode(cells, None, name))
        except (TypeError, OverflowError) as error:
            raise _unreadable(name, error) from error
    return np.array(columns).T


def _encode_columns(X: Rows, schema: Schema, names: Sequence[Label]) -> np.ndarray:
    plain = _plain_columns(X)
    plain[schema.positions] = False
    values = _plain_matrix(X, plain)
    for position, column, name in _columns_at(X, ~plain, names):
        encoder = schema.encoders[position]
        try:
            typed = column.quantities() if encoder.accepted else None
            if typed and typed.kind in encoder.accepted:
                values[:, position] = typed.values
            else:
                codes, cells = factorize(column.native)
                values[:, position] = np.take(encoder.encode(cells, codes, name), codes)
        except (TypeError, OverflowError) as error:
            raise _unreadable(name, error) from error
    return values


def _unreadable(name: Label, error: Exception) -> Exception:
    if isinstance(error, OverflowError):
        return ValueError(f"Column {name!r} holds a value beyond float64. Rescale it.")
    return TypeError(
        f"Column {name!r} holds a list or another value that cannot be read ({error}). "
        "Each cell of the argument must be a string, a date or a real number. Convert "
        "the column or drop it."
    )


def _as_array(X: TableLike) -> np.ndarray:
    array = cells_of(unmask(X))
    if are_records(X):
        raise ValueError(
            "X is a list of dicts, which is read only to predict, after a fit on a "
            "dataframe. Pass pandas.DataFrame(X)."
        )
    if array.ndim != 2:
        raise ValueError(
            f"Expected a 2D table, got {array.ndim}D. Reshape your data, with "
            "reshape(-1, 1) for one column or reshape(1, -1) for one row."
        )
    if array.dtype.kind == "c":
        raise ValueError("Complex data not supported. Pass real numbers.")
    # As Python objects, finer times would be mere integers.
    kind = array.dtype.kind
    return array.astype(f"{kind}8[us]") if kind in "mM" else array


def unmask(X: Any) -> Any:
    """Return a masked array as one with missing values, and anything else as it is."""
    if not isinstance(X, np.ma.MaskedArray):
        return X
    if X.dtype.kind in "mM":
        return np.where(np.ma.getmaskarray(X), np.array("NaT", X.dtype), X.data)
    missing: Any = np.nan if X.dtype.kind in "biuf" else None
    return np.where(X.mask, missing, X.data) if np.ma.is_masked(X) else X.data


def cells_of(X: TableLike) -> np.ndarray:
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


def _as_sparse_floats(X: Sparse) -> Sparse:
    """Return a copy by row, with each cell stored once, as float32 if that is exact."""
    X = X.copy()
    X.check_format()  # SciPy's conversions trust the indices.
    X = sparse.csr_array(X)
    X.sum_duplicates()
    with np.errstate(over="ignore"):
        narrow = X.data.astype(np.float32)
    exact = np.array_equal(narrow, X.data, equal_nan=True)
    X.data = narrow if exact else X.data.astype(np.float64, copy=False)
    return X


def densify(X: Any) -> Any:
    """Return a sparse table as an array, and any other as it is."""
    if not sparse.issparse(X):
        return X
    if math.prod(X.shape) > max(MAX_SPARSE_CELLS, X.nnz * _CELLS_PER_STORED):
        raise ValueError(
            f"Sparse X of shape {X.shape} has over {MAX_SPARSE_CELLS:,} cells once "
            "dense, which is how this step reads it. Reduce the columns first "
            "(TruncatedSVD, max_features of a vectorizer)."
        )
    return X.toarray()


def _plain_columns(X: Rows) -> np.ndarray:
    """Mark the columns that can be converted together, without a look at each."""
    if isinstance(X, np.ndarray):
        return np.full(X.shape[1], X.dtype.kind in "biuf")
    if is_pyarrow_table(X):
        return np.zeros(X.shape[1], dtype=bool)
    # narwhals takes several times as long to list the types.
    if is_pandas_dataframe(X):
        return np.array(
            [isinstance(d, np.dtype) and d.kind in "biuf" for d in X.dtypes]
        )
    # NumPy has no type for polars' widest integers.
    dtypes = X.dtypes
    plain = {
        dtype: (dtype.is_float() or dtype.is_integer()) and "128" not in str(dtype)
        for dtype in set(dtypes)
    }
    return np.array([plain[dtype] for dtype in dtypes])


def _plain_matrix(X: Any, plain: np.ndarray) -> np.ndarray:
    """Return the plain columns in place; a copy only if one is needed."""
    if not plain.all():
        values = np.empty(X.shape, order="F")
        if plain.any():
            kept = np.flatnonzero(plain)
            values[:, kept] = _plain_matrix(take_columns(X, kept), plain[kept])
        return values
    if is_pandas_dataframe(X):
        # Left to itself, pandas makes objects of booleans beside numbers.
        X = X.to_numpy(np.result_type(*set(X.dtypes)))
    elif is_dataframe(X):
        X = X.to_numpy()
    dtype = np.float32 if np.can_cast(X.dtype, np.float32) else np.float64
    values = X.astype(dtype, copy=False)
    return values if values.flags.forc and values.flags.aligned else values.copy()


def _check_finite(values: Matrix, names: Sequence[Label]) -> bool:
    """Refuse infinity, and tell whether there is any NaN."""
    flat = values.data if sparse.issparse(values) else values.ravel(order="K")
    has_missing = False
    for start in range(0, len(flat), 2**18):
        piece = flat[start : start + 2**18]
        if np.isfinite(piece).all():
            continue
        has_missing = True
        if np.isinf(piece).any():
            name = names[(abs(values) == np.inf).nonzero()[1].min()]
            raise ValueError(
                f"Column {name!r} contains infinity. Replace it with NaN or a number."
            )
    return has_missing


def take_columns(X: Any, positions: Any) -> Any:
    """Return these columns, or for one position that column, in the same container."""
    # Not narwhals, which refuses pandas' repeated names and takes longer.
    if is_pyarrow_table(X):
        return (
            X.select(positions.tolist()) if np.ndim(positions) else X.column(positions)
        )
    return X.iloc[:, positions] if is_pandas_dataframe(X) else X[:, positions]


def list_columns(X: Rows) -> list[Any]:
    """Return the columns of a dataframe or an array."""
    return [take_columns(X, position) for position in range(X.shape[1])]


def _columns_at(
    X: Rows, chosen: np.ndarray, names: Sequence[Label]
) -> Iterator[tuple[int, Column, Label]]:
    for position in np.flatnonzero(chosen).tolist():
        yield position, Column(take_columns(X, position)), names[position]


def column_labels(X: Any) -> list[Label]:
    """Return a dataframe's column names, of any type; none for another table."""
    if is_pandas_dataframe(X):
        return X.columns.tolist()  # Ten times as fast as narwhals.
    return nw.from_native(X).columns if is_dataframe(X) else []
