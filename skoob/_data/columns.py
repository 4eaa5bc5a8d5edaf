"""Reads one column of any container as numbers, or as codes into its levels."""

import datetime
import decimal
import numbers
import re
from typing import Any, NamedTuple

import numpy as np
from narwhals.dependencies import get_pandas, is_pandas_series, is_polars_series

from .text import parse_dates

NUMBERS, DATES, DURATIONS = "numbers", "dates", "durations"
LEVELS, EMPTY = "text or categories", "no values"

_NUMBER_NAME = re.compile(r"True|False|-?(0|[1-9]\d*)(\.\d*[1-9])?")


class Column(NamedTuple):
    """Floats with NaN for missing, or positions in `levels` with None for missing."""

    kind: str
    values: np.ndarray
    levels: list[Any] | None = None


def read_column(column: Any, name: str) -> Column:
    """Read a NumPy, pandas or polars column; `name` is for messages."""
    if is_categorical(column):
        return read_levels(column)
    try:
        column = _unwrap(column)
        if isinstance(column, np.ndarray) and column.dtype.kind not in "OUST":
            return _typed_column(column, name)
        return _object_column(column, name)
    except OverflowError as error:
        message = f"Column {name} holds a value beyond float64. Rescale it."
        raise ValueError(message) from error


def _object_column(column: Any, name: str) -> Column:
    try:
        codes, distinct = factorize(column)
    except TypeError as error:
        raise _unreadable(name, "a list, a dict or the like") from error
    examples = {type(value): value for value in distinct if value is not None}
    kinds = {_kind_of(value, name): value for value in examples.values()}
    if len(kinds) > 1:
        found = " and ".join(f"{kind} ({value!r})" for kind, value in kinds.items())
        raise ValueError(f"Column {name} mixes {found}. Convert it to one type.")
    kind = next(iter(kinds), EMPTY)
    if kind in (LEVELS, EMPTY):
        return _level_column(codes, [_level_name(value) for value in distinct])
    floats = np.array([_to_float(value) for value in distinct], dtype=np.float64)
    return Column(kind, floats[codes])


def read_levels(column: Any) -> Column:
    """Read a column as categories, whatever its type."""
    codes, distinct = factorize(column)
    return _level_column(codes, [_level_name(value) for value in distinct])


def spell_numbers(levels: list[str | None]) -> bool:
    """Test whether `read_levels` could have made all these names from numbers."""
    return all(level is None or _NUMBER_NAME.fullmatch(level) for level in levels)


def factorize(column: Any) -> tuple[np.ndarray, list[Any]]:
    """Return codes and the distinct values in order of appearance; missing is None."""
    if is_pandas_series(column):
        codes, uniques = column.factorize(use_na_sentinel=False)
        distinct = uniques.tolist()
    elif is_polars_series(column) and _is_polars_text(column):
        text = column.cast(str)
        uniques = text.unique(maintain_order=True)
        codes = text.replace_strict(uniques, np.arange(len(uniques))).to_numpy()
        distinct = uniques.to_list()
    else:
        items = column.to_list() if is_polars_series(column) else column.tolist()
        position = {item: code for code, item in enumerate(dict.fromkeys(items))}
        codes = np.fromiter(map(position.__getitem__, items), np.intp, len(items))
        distinct = list(position)
    return codes, [None if _is_missing(value) else value for value in distinct]


def as_dates(column: Column) -> Column:
    """Read text as dates if all of it is in ISO 8601 form, which is not ambiguous."""
    dates = parse_dates(column.levels) if column.levels else None
    if dates is None:
        return column
    return Column(DATES, np.array(list(map(_to_float, dates)))[column.values])


def is_categorical(column: Any) -> bool:
    if is_polars_series(column):
        return column.dtype.base_type().__name__ in ("Categorical", "Enum")
    return is_pandas_series(column) and column.dtype.name.startswith(
        ("category", "dictionary")
    )


def _is_polars_text(column: Any) -> bool:
    return is_categorical(column) or column.dtype.base_type().__name__ == "String"


def _unwrap(column: Any) -> Any:
    """Return a typed NumPy array where the container can give one quickly."""
    if is_polars_series(column):
        dtype = column.dtype
        if dtype.is_numeric() or dtype.to_python() is bool:
            return column.cast(float).to_numpy()
        return column.to_numpy() if dtype.is_temporal() else column
    if isinstance(column, np.ndarray) and column.dtype.kind == "O":
        plain = set(map(type, column)) <= {float, int, bool}
        return column.astype(np.float64) if plain else column
    if is_pandas_series(column):
        if column.dtype.name.startswith("period"):
            column = column.dt.to_timestamp()
        kind = column.dtype.kind
        if kind in "biuf":
            return column.to_numpy(dtype=np.float64, na_value=np.nan)
        if kind in "mM" and not column.dtype.name.startswith(("date32", "date64")):
            return column.to_numpy(f"{kind}8[us]", na_value=np.array("NaT", kind)[()])
    return column


def _typed_column(values: np.ndarray, name: str) -> Column:
    kind = values.dtype.kind
    if kind in "biuf":
        return Column(NUMBERS, values.astype(np.float64, copy=False))
    if kind not in "mM":
        raise _unreadable(name, f"{values.dtype} values")
    ticks = values.astype(f"{kind}8[us]").astype(np.int64).astype(np.float64)
    ticks[np.isnat(values)] = np.nan
    return Column(DATES if kind == "M" else DURATIONS, ticks)


def _level_column(codes: np.ndarray, names: list[str | None]) -> Column:
    # Several spellings of missing, or NaNs that are unequal objects, become one.
    position = {name: code for code, name in enumerate(dict.fromkeys(names))}
    if list(position) == [None]:
        return Column(EMPTY, np.full(len(codes), np.nan))
    if len(position) < len(names):
        codes = np.array([position[name] for name in names])[codes]
    return Column(LEVELS, codes, list(position))


def _level_name(value: Any) -> str | None:
    if isinstance(value, float) and value.is_integer():
        value = int(value)  # A missing value turns integer categories into floats.
    return None if value is None else str(value)


def _is_missing(value: Any) -> bool:
    if type(value) is str:
        return False
    pandas = get_pandas()
    return value is None or (pandas and value is pandas.NA) or bool(value != value)


def _kind_of(value: Any, name: str) -> str:
    if isinstance(value, str | bytes):
        return LEVELS
    if isinstance(value, datetime.date | np.datetime64):
        return DATES
    if isinstance(value, datetime.timedelta | datetime.time | np.timedelta64):
        return DURATIONS
    if isinstance(value, numbers.Real | decimal.Decimal | np.bool_):
        return NUMBERS
    raise _unreadable(name, f"a {type(value).__name__}")


def _to_float(value: Any) -> float:
    """Return a number, or a date or duration in microseconds."""
    if value is None:
        return np.nan
    if isinstance(value, datetime.time):
        midnight = datetime.datetime.min
        value = datetime.datetime.combine(midnight, value, None) - midnight
    if isinstance(value, datetime.datetime) and value.tzinfo is not None:
        value = value.astimezone(datetime.UTC).replace(tzinfo=None)
    if isinstance(value, datetime.date | np.datetime64):
        value = np.array(value, "M8[us]").astype(np.int64)
    elif isinstance(value, datetime.timedelta | np.timedelta64):
        value = np.array(value, "m8[us]").astype(np.int64)
    return float(value)


def _unreadable(name: str, what: str) -> TypeError:
    return TypeError(
        f"Column {name} holds {what}, but each cell of the argument must be a string, "
        "a date or a real number. Convert the column or drop it."
    )
