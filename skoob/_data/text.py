"""Text columns that are really quantities, as a CSV reader leaves them."""

import re
from typing import Any

from .._utils.types import Label
from .cells import DURATIONS, EMPTY, NUMBERS, read_cell

_DAY, _YEAR = r"\d\d?(st|nd|rd|th)?", r"(\d\d|\d{4})"
_MONTH = r"(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]{0,6}\.?"
_CLOCK = r"\d+:[0-5]\d(:[0-5]\d)?([.,]\d+)?"
_ANY_DATE = re.compile(
    r"((mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?"
    r"(\d{4}(?P<a>[-/.])\d\d?(?P=a)\d\d?|[12]\d{3}-(0\d|1[0-2])"
    rf"|\d\d?(?P<b>[-/. ])(\d\d?|[a-z]{{3,9}})(?P=b){_YEAR}"
    rf"|({_DAY}[- ]?)?{_MONTH},?[-/ ]?({_DAY},?[-/ ])?{_YEAR})"
    r"((T|,? )\d\d?:\d\d.*)?",
    re.IGNORECASE,
)
_ANY_DURATION = re.compile(
    rf"-?\d+ days?(,? \+?{_CLOCK})?|-?{_CLOCK}( ?[AaPp][Mm])?"
    r"|-?P(?=.*T)(\d+D)?T([\d.]+[HMS])+|-?(\d+[dhm] ?)+[\d.]+[hms]"
)
_WHOLE_NUMBER = re.compile(r"[-+]?\d+")
_NUMERAL = re.compile(
    r"[-+]?[$€£¥]? ?[-+]?"
    r"(\d{1,3}([,.'\s]\d{3})+([.,]\d+)?|\d+[.,]?\d*|[.,]\d+)"
    r"([eE][-+]?\d+)?\s?[%$€£¥]?"
)
MANY_VALUES, _FEW_PLACEHOLDERS = 20, 3


def is_unparsed(kind: str, cells: list[Any]) -> bool:
    """Test whether text that all spells this kind of quantity is meant as such."""
    texts = list(filter(None, cells))
    if kind == NUMBERS:
        # Bare numerals are text by choice. Padding or "NA" defeats some CSV readers.
        return any(text[0].isspace() or read_cell(text)[0] == EMPTY for text in texts)
    if kind == DURATIONS:
        # Beside 1:02:10, 59:30 could be hours or minutes.
        return not {1, 2} <= {text.count(":") for text in texts}
    return kind != EMPTY


def refuse_measurements(levels: list[str | None], name: Label) -> None:
    """Refuse numbers, dates or durations that would lose their order as categories."""
    if len(levels) < MANY_VALUES:
        return
    for kind, pattern, parser in [
        ("dates", _ANY_DATE, "pandas.to_datetime and its format"),
        ("times", _ANY_DURATION, "pandas.to_timedelta or to_datetime"),
    ]:
        if found := _mostly(pattern, levels):
            raise ValueError(
                f"Column {name!r} holds {kind} stored as text, {_show(*found)}. Parse "
                f"it, as with {parser}, or give it a categorical type."
            )
    found = _mostly(_NUMERAL, levels)
    # Whole numbers alone are taken as codes, such as postcodes.
    if found and (found[1] or not all(map(_WHOLE_NUMBER.fullmatch, found[0]))):
        raise ValueError(
            f"Column {name!r} holds numbers stored as text, {_show(*found)}. Convert "
            "it to numbers, with NaN for missing values, or to a categorical type if "
            "these are codes."
        )


def _mostly(
    pattern: re.Pattern[str], levels: list[str | None]
) -> tuple[list[str], list[str]] | None:
    """Return the levels that match and the others, if many match and few do not."""
    matches: list[str] = []
    others: list[str] = []
    for level in filter(None, levels):
        text = level.strip()
        (matches if pattern.fullmatch(text) else others).append(text)
        if len(others) > _FEW_PLACEHOLDERS:
            return None
    return (matches, others) if len(matches) >= MANY_VALUES else None


def _show(matches: list[str], others: list[str]) -> str:
    beside = f", mixed with the text {others}" if others else ""
    return f"such as {matches[0]!r}{beside}"
