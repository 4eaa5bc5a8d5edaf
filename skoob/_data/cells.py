"""What one cell says, whether its reader gave it a type or left it as text."""

import contextlib
import datetime
import decimal
import numbers
import re
import unicodedata
from collections.abc import Hashable

import numpy as np
from narwhals.dependencies import get_pandas

from .._utils.types import Cell

# The kinds of cell and of column, as messages name them and models save them.
NUMBERS, DURATIONS, EMPTY = "numbers", "durations", "no values"
NAIVE, ZONED = "dates without a time zone", "dates with a time zone"
DATES = "dates"  # A column that may hold both.
LEVELS, ORDERED = "text or categories", "ordered categories"

# What pandas.read_csv takes as missing, and other readers leave as text.
MISSING_WORDS = frozenset(
    "|#N/A|#NA|<NA>|N/A|NA|NULL|NaN|NaT|None|n/a|nan|null".split("|")  # noqa: SIM905
)
TRUTH = {"true": 1.0, "false": 0.0}
_NUMERAL = r"[-+]?(?:(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?|(?i:inf|infinity))"
_SPELLINGS = re.compile(
    rf"(?P<number>{_NUMERAL})"
    r"|(?P<date>\d{4}-\d\d-\d\d(?:[T ]\d\d:\d\d.*)?)"
    r"|(?P<period>(?P<year>[12]\d{3})(?:-(?P<month>\d\d)|[- ]?Q(?P<quarter>[1-4])))"
    r"|(?P<duration>(?:(?P<days>-?\d+) days?(?:$|,? \+?))?"
    r"(?:(?P<hours>\d\d?):(?P<minutes>[0-5]\d)(?::(?P<seconds>[0-5]\d(?:\.\d+)?))?)?)",
    re.ASCII,
)
_BAND = re.compile(rf"([(\[])({_NUMERAL}), ?({_NUMERAL})([)\]])", re.ASCII)
_EPOCH = datetime.datetime(1970, 1, 1)
_EPOCHS = {NAIVE: _EPOCH, ZONED: _EPOCH.replace(tzinfo=datetime.UTC)}
_MICROSECOND = datetime.timedelta(microseconds=1)


def read_cell(cell: Cell) -> tuple[str, float]:
    """Return a cell's kind, and its number, or microseconds, or else NaN."""
    if isinstance(cell, str):
        return _read_text(cell.strip())
    if is_missing(cell):
        return EMPTY, np.nan
    if isinstance(cell, datetime.datetime):
        return _read_timestamp(cell)
    if isinstance(cell, datetime.date | np.datetime64):
        return NAIVE, float(np.array(cell, "M8[us]").astype(np.int64))
    if isinstance(cell, datetime.timedelta | np.timedelta64):
        return DURATIONS, float(np.array(cell, "m8[us]").astype(np.int64))
    if isinstance(cell, float | int | numbers.Real | decimal.Decimal | np.bool_):
        return NUMBERS, float(cell)
    if isinstance(cell, datetime.time):
        return DURATIONS, _read_timestamp(_EPOCH.combine(_EPOCH, cell, None))[1]
    if (pandas := get_pandas()) and isinstance(cell, pandas.Period):
        return _read_timestamp(cell.start_time)
    return LEVELS, np.nan


def is_missing(cell: Cell) -> bool:
    """Test for None, NaN, NaT and NA. A list or the like raises a TypeError."""
    if type(cell) is str:
        return False
    hash(cell)
    pandas = get_pandas()
    return cell is None or (pandas and cell is pandas.NA) or bool(cell != cell)


def level_name(cell: Cell) -> str | None:
    """Return the name under which a category is saved; None if it is missing."""
    if type(cell) is str:
        return cell
    if isinstance(cell, float) and cell.is_integer():
        cell = int(cell)  # A missing value turns integer categories into floats.
    return None if is_missing(cell) else str(cell)


def level_meaning(name: str | None) -> Hashable:
    """Return what all the spellings of a level have in common."""
    text = " ".join(unicodedata.normalize("NFC", name or "").split())
    kind, value = _read_text(text)
    if kind == NUMBERS:
        if value.is_integer():
            return value if abs(value) < 2**53 else decimal.Decimal(text)
        return float(f"{value:.12g}")  # Readers differ in the last digits.
    if kind != LEVELS:
        return None if kind == EMPTY else (kind, value)
    if band := _BAND.fullmatch(text):
        return band[1], float(band[2]), float(band[3]), band[4]
    return text.casefold()


def _read_text(text: str) -> tuple[str, float]:
    if text in MISSING_WORDS:
        return EMPTY, np.nan
    found = _SPELLINGS.fullmatch(text)
    if found is None:
        truth = TRUTH.get(text.lower())
        return (LEVELS, np.nan) if truth is None else (NUMBERS, truth)
    if found.lastgroup == "number":
        return NUMBERS, float(text)
    if found.lastgroup == "duration":
        hours = 24 * int(found["days"] or 0) + int(found["hours"] or 0)
        minutes = 60 * hours + int(found["minutes"] or 0)
        seconds = decimal.Decimal(found["seconds"] or 0)
        return DURATIONS, float(60_000_000 * minutes + int(1_000_000 * seconds))
    if found.lastgroup == "period":
        month = found["month"] or 3 * int(found["quarter"]) - 2
        text = f"{found['year']}-{month:0>2}-01"
    with contextlib.suppress(ValueError):
        return _read_timestamp(datetime.datetime.fromisoformat(text))
    return LEVELS, np.nan


def _read_timestamp(moment: datetime.datetime) -> tuple[str, float]:
    kind = NAIVE if moment.tzinfo is None else ZONED
    # pandas' own subtraction is slow, and overflows.
    return kind, float(datetime.datetime.__sub__(moment, _EPOCHS[kind]) // _MICROSECOND)
