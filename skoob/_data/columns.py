"""Takes one column out of its container: as floats, or as codes into its cells."""

from typing import Any, NamedTuple

import narwhals as nw
import numpy as np
from narwhals.dependencies import get_pyarrow, is_pandas_series, is_polars_series

from .._utils.types import Cell, ColumnLike
from .cells import DURATIONS, NAIVE, NUMBERS, ZONED, is_missing


class Column:
    """A NumPy, pandas, polars or Arrow column, and what its type says of it."""

    def __init__(self, native: Any) -> None:
        self.native = native
        self._series = nw.from_native(native, series_only=True, pass_through=True)

    @property
    def is_categorical(self) -> bool:
        return isinstance(self._series.dtype, nw.Categorical | nw.Enum)

    def ordered_levels(self) -> list[Cell] | None:
        """Return the levels in order, if the type gives them one."""
        if isinstance(dtype := self._series.dtype, nw.Enum):
            return list(dtype.categories)
        # narwhals does not see the order of an Arrow dictionary.
        column = self.native
        if is_pandas_series(column) and hasattr(column.dtype, "pyarrow_dtype"):
            column = column.array.__arrow_array__()
        if is_arrow_column(column) and getattr(column.type, "ordered", False):
            return column.unify_dictionaries().chunk(0).dictionary.to_pylist()
        return None

    def quantities(self) -> Quantities | None:
        """Convert typed numbers, dates or durations at once, as `read_cell` would."""
        column, dtype = self.native, self._series.dtype
        if isinstance(column, np.ndarray):
            plain = dtype.kind == "O" and set(map(type, column)) <= {float, int, bool}
            column = column.astype(np.float64) if plain else column
        elif is_pandas_series(column):
            # narwhals knows no sparse types, and can shift Arrow's zoned timestamps.
            kind = column.dtype.kind
            if kind in "biuf":
                column = column.to_numpy(np.float64, na_value=np.nan)
            elif isinstance(dtype, nw.Datetime | nw.Duration):
                missing = np.array("NaT", f"{kind}8[us]")
                column = column.to_numpy(missing.dtype, na_value=missing[()])
        elif is_arrow_column(column) and dtype.is_temporal():
            column = column.to_numpy()  # In UTC, where narwhals may give local times.
        elif dtype.is_numeric() or dtype == nw.Boolean:
            column = self._series.cast(nw.Float64).to_numpy()
        elif dtype.is_temporal():
            column = self._series.to_numpy()
        kind = column.dtype.kind if isinstance(column, np.ndarray) else "O"
        if kind in "biuf":
            return Quantities(NUMBERS, column)
        if kind not in "mM":
            return None
        ticks = column.astype(f"{kind}8[us]").astype(np.int64).astype(np.float64)
        ticks[np.isnat(column)] = np.nan
        dates = ZONED if getattr(dtype, "time_zone", None) else NAIVE
        return Quantities(dates if kind == "M" else DURATIONS, ticks)


class Quantities(NamedTuple):
    """A column as floats, with NaN for missing."""

    kind: str
    values: np.ndarray


def factorize(column: ColumnLike) -> tuple[np.ndarray, list[Cell]]:
    """Return codes and the distinct values in order of appearance; missing is None."""
    # narwhals has no factorize, and on a long column a library is faster than a dict.
    if is_pandas_series(column):
        codes, uniques = column.factorize(use_na_sentinel=False)
        distinct = uniques.tolist()
    elif is_polars_series(column) and len(column) > 4000 and _is_text(column):
        text = column.alias("").cast(str)  # polars can take a name as a pattern.
        uniques = text.unique(maintain_order=True)
        codes = text.replace_strict(uniques, np.arange(len(uniques))).to_numpy()
        distinct = uniques.to_list()
    else:
        items = _list_cells(column)
        position = {item: code for code, item in enumerate(dict.fromkeys(items))}
        codes = np.fromiter(map(position.__getitem__, items), np.intp, len(items))
        distinct = list(position)
    return codes, [None if is_missing(value) else value for value in distinct]


def _is_text(column: Any) -> bool:
    dtype = nw.from_native(column, series_only=True).dtype
    return isinstance(dtype, nw.String | nw.Categorical | nw.Enum)


def _list_cells(column: Any) -> list[Cell]:
    if isinstance(column, np.ndarray):
        return column.tolist()
    return nw.from_native(column, series_only=True).to_list()


def is_arrow_column(values: object) -> bool:
    pyarrow = get_pyarrow()
    return bool(pyarrow) and isinstance(values, pyarrow.Array | pyarrow.ChunkedArray)
