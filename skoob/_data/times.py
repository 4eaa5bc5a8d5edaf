"""Reads the `time` and `horizon` arguments, and finds a table's own dates."""

import datetime
import re
from dataclasses import dataclass
from numbers import Integral, Real

import numpy as np
from scipy import sparse

from .._utils.storage import stored
from .._utils.types import Cell, Horizon, Label
from .cells import DATES, DURATIONS, NAIVE, NUMBERS, ZONED, read_cell
from .columns import Column, factorize
from .inference import parse_cells
from .table import Table, cells_of, column_labels, is_dataframe, take_columns

_DATES = (NAIVE, ZONED, DATES)
_SECONDS = {"w": 604800, "d": 86400, "h": 3600, "min": 60, "s": 1}
_DURATION = re.compile(
    r"(\d+\.?\d*) ?(?:(w)(?:eeks?)?|(d)(?:ays?)?|(h)(?:ours?)?|(min)(?:utes?)?|(s))"
)


@stored("time column")
@dataclass(frozen=True)
class TimeColumn:
    """A column of numbers, or of dates or durations, which are read as microseconds."""

    position: int
    name: str  # as messages show it
    kind: str

    def read(self, table: Table) -> np.ndarray:
        """Return each row's time, or NaN."""
        return _read_column(table, self.position, self.name)[1]

    def as_values(self, times: np.ndarray) -> np.ndarray:
        """Return times as numbers, dates or durations."""
        if self.kind == NUMBERS:
            return times
        values = times.astype("m8[us]" if self.kind == DURATIONS else "M8[us]")
        days = values.astype(f"{values.dtype.kind}8[D]")
        return (
            days if (days == values).all() else values.astype(f"{days.dtype.kind}8[s]")
        )

    def describe_span(self, times: np.ndarray) -> str:
        first, last = self.as_values(np.array([np.nanmin(times), np.nanmax(times)]))
        spec = ".10g" if self.kind == NUMBERS else ""
        return f"{self.name} from {first:{spec}} to {last:{spec}}"


def find_time_column(table: Table, time: Label) -> tuple[TimeColumn, np.ndarray]:
    """Return the column that `time` names, and each row's time."""
    labels, shape = column_labels(table.raw), np.shape(table.raw)
    n_columns = shape[1] if len(shape) > 1 else 0
    if time in labels:
        position = labels.index(time)
    elif isinstance(time, Integral) and int(time) < n_columns:
        position = int(time)
    else:
        raise ValueError(
            f"time={time!r} is no column of X. Give the name or the position of one; "
            "after other steps of a Pipeline, as the last of them puts it out."
        )
    name = _name(table, position)
    kind, times = _read_column(table, position, name)
    if (missing := ~np.isfinite(times)).any():
        raise ValueError(
            f"The time column {name} has no value in {missing.sum():,} rows, first at "
            f"position {missing.argmax()}. Drop those rows or fill in their times."
        )
    return TimeColumn(position, name, kind), times


def find_date_column(table: Table) -> tuple[TimeColumn, np.ndarray] | None:
    """Return the column of dates, or of several the latest, and each row's date."""
    try:
        schema = table.schema
    except TypeError, ValueError:  # Only the user's estimator can read this table.
        return None
    found = [
        (TimeColumn(position, _name(table, position), kind), table.values[:, position])
        for position, kind in zip(schema.positions, schema.kinds, strict=True)
        if kind in _DATES
    ]
    return max(found, key=lambda each: np.nanmedian(each[1]), default=None)


def _name(table: Table, position: int) -> str:
    labels = column_labels(table.raw)
    return repr(labels[position] if labels else position)


def _read_column(table: Table, position: int, name: str) -> tuple[str, np.ndarray]:
    X = table.raw
    if sparse.issparse(X):
        return NUMBERS, X[:, [position]].toarray()[:, 0].astype(np.float64)
    column = take_columns(X if is_dataframe(X) else cells_of(X), position)
    if quantities := Column(column).quantities():
        return quantities.kind, np.asarray(quantities.values, dtype=np.float64)
    codes, cells = factorize(column)
    if (parsed := parse_cells(cells)) is None:
        raise ValueError(
            f"The time column {name} holds values such as {cells[0]!r}, which are not "
            "all numbers or all ISO dates. Parse it, as with pandas.to_datetime."
        )
    return parsed.kind, parsed.values[codes]


def read_horizon(horizon: Horizon, column: TimeColumn) -> tuple[float, float] | None:
    """Return the nearest and the farthest step ahead, in the column's unit."""
    if horizon is None:
        return None
    steps = horizon if isinstance(horizon, tuple | list) else [horizon]
    *nearest, farthest = [_read_step(step, column) for step in steps] or [0.0]
    if len(nearest) > 1 or not (
        0 <= sum(nearest) <= farthest and 0 < farthest < np.inf
    ):
        raise ValueError(
            f"horizon={horizon!r} is no step ahead. Give one above zero, or a pair "
            "(nearest, farthest) in that order."
        )
    return sum(nearest), farthest


def _read_step(step: Cell, column: TimeColumn) -> float:
    if column.kind == NUMBERS:
        if isinstance(step, Real) and not isinstance(step, np.timedelta64):
            return float(step)
        wanted = "a number in its unit"
    elif isinstance(step, str) and (found := _DURATION.fullmatch(step.lower())):
        return float(found[1]) * _SECONDS[found[found.lastindex or 0]] * 1e6
    elif isinstance(step, datetime.timedelta | np.timedelta64) or step == 0:
        return read_cell(step)[1]
    else:
        wanted = "a duration, such as '90D', '2W', '12h' or a timedelta"
    raise ValueError(
        f"The time column {column.name} holds {column.kind}, so horizon must be "
        f"{wanted}. Got {step!r}."
    )
