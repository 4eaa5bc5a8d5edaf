"""`read_cell` as ONNX operators, for vectors of text with tidy spaces.

Each reader gives float64, and NaN for text of another kind. A cast raises on what it
cannot read or hold, so only text that has passed a pattern reaches one.
"""

import numpy as np

from ..._data.cells import DURATIONS, MISSING_WORDS, NAIVE, TRUTH, ZONED
from .graph import Graph
from .strings import choose, concat, literal, matches, partition, screen

_NUMERAL = r"[-+]?(?:\d{1,99}(?:\.\d{0,99})?|\.\d{1,99})(?:[eE][-+]?0*\d\d?)?"
_INFINITY = "[iI][nN][fF](?:[iI][nN][iI][tT][yY])?"
NUMBER = f"(?:{_NUMERAL}|[-+]?{_INFINITY})"

_HOUR, _SIXTY, _MONTH = r"(?:[01]\d|2[0-3])", r"[0-5]\d", "(?:0[1-9]|1[0-2])"
_DAY = rf"\d{{4}}-{_MONTH}-\d\d"
_CLOCK = rf"(?:{_HOUR}:{_SIXTY}(?::{_SIXTY}(?:[.,]\d+)?)?|24:00(?::00(?:[.,]0+)?)?)"
_ZONE = rf" ?(?:Z|[-+]{_HOUR}(?:\d\d|(?::\d\d){{0,2}}))"
_DATES = {
    NAIVE: rf"{_DAY}(?:[T ]{_CLOCK})?|[12]\d{{3}}(?:-{_MONTH}|[- ]?Q[1-4])",
    ZONED: rf"{_DAY}[T ]{_CLOCK}{_ZONE}",
}
# Python also reads rarer offsets, stray characters before one, and a final NUL.
_STRAY = rf"(?:{_CLOCK}|\d\d:\d\d(?::\d\d)?[^-+Z]|\d\d:\d\d:\d\d[.,]\d{{6}}[^-+Z]*)"
_ANY_ZONE = rf"(?:Z|[-+]{_HOUR}(?::?\d\d){{0,2}}(?:[.,]\d+)?)"
_ODD_DATES = {
    NAIVE: rf"{_DAY}[T ]{_CLOCK}\x00.*",
    ZONED: rf"{_DAY}[T ]{_STRAY}{_ANY_ZONE}(?:\x00.*)?",
}
_SPAN = rf"\d\d?:{_SIXTY}(?::{_SIXTY}(?:\.\d+)?)?"
_DURATION = rf"-?\d{{1,290}} days?(?:,? \+?(?:{_SPAN})?)?|{_SPAN}"

_YEARS_PER_CYCLE, _DAYS_PER_CYCLE = 400, 146_097  # The calendar then repeats.


def is_missing(graph: Graph, texts: str) -> str:
    return matches(graph, texts, "|".join(sorted(MISSING_WORDS)))


def read_numbers(graph: Graph, texts: str) -> str:
    fit, numerals = screen(graph, texts, _NUMERAL, "0")
    values = _where(graph, fit, graph.cast(numerals, np.float64))
    words = {rf"\+?{_INFINITY}": np.inf, f"-{_INFINITY}": -np.inf}
    for word, value in TRUTH.items():
        words["".join(f"[{letter}{letter.upper()}]" for letter in word)] = value
    for pattern, value in words.items():
        values = graph.add("Where", matches(graph, texts, pattern), value, values)
    return values


def read_times(graph: Graph, texts: str, kinds: list[str]) -> str:
    """Return the microseconds of durations, or of dates of the given kinds."""
    if kinds == [DURATIONS]:
        return _read_durations(graph, texts)
    return _read_dates(graph, texts, "|".join(_DATES[kind] for kind in kinds))


def is_odd_date(graph: Graph, texts: str, kinds: list[str]) -> str:
    """Tell which texts Python may read as dates, though `read_times` does not."""
    odd, usual = (
        matches(graph, texts, "|".join(patterns[kind] for kind in kinds))
        for patterns in (_ODD_DATES, _DATES)
    )
    return graph.add("And", odd, graph.add("Not", usual))


def _read_durations(graph: Graph, texts: str) -> str:
    fit, texts = screen(graph, texts, _DURATION, "0 days")
    has_days = matches(graph, texts, ".*day.*")
    texts = choose(graph, has_days, texts, concat(graph, literal("0 days "), texts))
    days, rest = partition(graph, texts, " ")
    clock = concat(graph, *partition(graph, partition(graph, rest, " ")[1], "+"))
    days = graph.cast(days, np.float64)
    return _where(graph, fit, _microseconds(graph, clock, (86_400, days)))


def _read_dates(graph: Graph, texts: str, pattern: str) -> str:
    fit, texts = screen(graph, texts, pattern, "1970-01-01")
    date, after_t = partition(graph, texts, "T")
    date, quarter = partition(graph, date, "Q")
    date, after_space = partition(graph, date, " ")
    days = _read_days(graph, date, quarter)
    clock = concat(graph, after_t, after_space)
    if _ZONE not in pattern:
        return _where(graph, fit, _microseconds(graph, clock, (86_400, days)))
    clock, east = partition(graph, partition(graph, clock, "Z")[0], "+")
    clock, west = partition(graph, clock, "-")
    offset = _read_offset(graph, concat(graph, east, west))
    offset = graph.add(
        "Where", matches(graph, west, ""), offset, graph.add("Neg", offset)
    )
    clock = partition(graph, clock, " ")[0]
    return _where(graph, fit, _microseconds(graph, clock, (86_400, days), (-1, offset)))


def _read_days(graph: Graph, dates: str, quarters: str) -> str:
    """Count days since 1970; NaN for one that does not exist."""
    year, month, day = _fields(graph, dates, "-")
    quarter_starts = {str(quarter): 3.0 * quarter - 2 for quarter in range(1, 5)}
    first_month = graph.look_up(quarters, quarter_starts, 0)
    year, month = _digits(graph, year), _digits(graph, month)
    day = _digits(graph, choose(graph, matches(graph, day, ""), literal("1"), day))
    cycle = graph.add("Floor", graph.add("Div", year, float(_YEARS_PER_CYCLE)))
    months = graph.weighted_sum(
        (12, year), (-12 * _YEARS_PER_CYCLE, cycle), (1, month), (1, first_month)
    )
    # Months count from 1, so entry 0 is the December before the cycle.
    starts = np.datetime64("0000-01") + np.arange(-1, 12 * _YEARS_PER_CYCLE + 1)
    starts = starts.astype("M8[D]").astype(np.int32)
    months = graph.cast(months, np.int64)
    eve, length = (
        graph.cast(graph.add("Gather", table, months), np.float64)
        for table in (starts - 1, np.diff(starts).astype(np.uint8))
    )
    exists = graph.add(
        "And",
        graph.add("Greater", graph.add("Min", year, day), 0.0),
        graph.add("LessOrEqual", day, length),
    )
    days = graph.weighted_sum((_DAYS_PER_CYCLE, cycle), (1, eve), (1, day))
    return _where(graph, exists, days)


def _read_offset(graph: Graph, offsets: str) -> str:
    """Return the seconds in `01`, `0130`, `01:30` or `01:30:15`."""
    first, minutes, seconds = (_digits(graph, x) for x in _fields(graph, offsets, ":"))
    usual = graph.weighted_sum((3600, first), (60, minutes), (1, seconds))
    hours = graph.add("Floor", graph.add("Div", first, 100.0))
    compact = graph.weighted_sum((3600 - 100 * 60, hours), (60, first))
    return graph.add("Where", matches(graph, offsets, r"\d{4}"), compact, usual)


def _microseconds(graph: Graph, clocks: str, *terms: tuple[float, str]) -> str:
    """Add times such as `8:15:30.5` to weighted counts of seconds."""
    clocks, after_point = partition(graph, clocks, ".")
    clocks, after_comma = partition(graph, clocks, ",")
    hours, minutes, seconds = (_digits(graph, x) for x in _fields(graph, clocks, ":"))
    whole = graph.weighted_sum(*terms, (3600, hours), (60, minutes), (1, seconds))
    fraction = _six_digits(graph, concat(graph, after_point, after_comma))
    return graph.weighted_sum((1e6, whole), (1, fraction))


def _six_digits(graph: Graph, decimals: str) -> str:
    """Return the millionths in a fraction's digits, rounded down."""
    # With 1 in front, no run of zeros is too small to cast.
    value = graph.cast(concat(graph, literal("1."), decimals), np.float64)
    nearest = graph.add("Round", graph.add("Mul", value, 1e6))
    above = graph.add("Greater", graph.add("Div", nearest, 1e6), value)
    floor = graph.add("Sub", nearest, graph.cast(above, np.float64))
    return graph.add("Sub", floor, 1e6)


def _fields(graph: Graph, texts: str, separator: str) -> tuple[str, str, str]:
    first, rest = partition(graph, texts, separator)
    return first, *partition(graph, rest, separator)


def _digits(graph: Graph, texts: str) -> str:
    """Read digits, and no digits as 0."""
    return graph.cast(concat(graph, literal("0"), texts), np.float64)


def _where(graph: Graph, flags: str, values: str) -> str:
    return graph.add("Where", flags, values, np.nan)
