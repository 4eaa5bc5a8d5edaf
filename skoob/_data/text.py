"""Text columns that are really dates or measurements, as a CSV reader leaves them."""

import datetime
import re

_ISO_DATE = re.compile(r"\d{4}-\d\d-\d\d([T ]\d\d:\d\d.*)?")
_ANY_DATE = re.compile(
    r"(\d{4}([-/.])\d\d?\2\d\d?|\d\d?([-/. ])(\d\d?|[A-Za-z]{3,9})\3(\d\d|\d{4}))"
    r"([T ]\d\d?:\d\d.*)?"
)
_WHOLE_NUMBER = re.compile(r"[-+]?\d+")
_NUMERAL = re.compile(
    r"[-+]?[$€£¥]? ?[-+]?"
    r"(\d{1,3}([,.'\s]\d{3})+([.,]\d+)?|\d+[.,]?\d*|[.,]\d+)"
    r"([eE][-+]?\d+)?\s?[%$€£¥]?"
)
_MANY_VALUES, _FEW_PLACEHOLDERS = 20, 3


def parse_dates(levels: list[str | None]) -> list[datetime.datetime | None] | None:
    """Return the levels as dates if all are in ISO 8601 form or blank, else None."""
    dates: list[datetime.datetime | None] = []
    for level in levels:
        text = (level or "").strip()
        if text and not _ISO_DATE.fullmatch(text):
            return None
        try:
            dates.append(datetime.datetime.fromisoformat(text) if text else None)
        except ValueError:
            return None
    return dates if any(dates) else None


def refuse_measurements(levels: list[str | None], name: str) -> None:
    """Refuse numbers or dates that would lose their order as categories."""
    if len(levels) < _MANY_VALUES:
        return
    if found := _mostly(_ANY_DATE, levels):
        raise ValueError(
            f"Column {name} holds dates stored as text, {_show(*found)}. Parse it, as "
            "with pandas.to_datetime and its format, or give it a categorical type."
        )
    found = _mostly(_NUMERAL, levels)
    # Whole numbers alone are taken as codes, such as postcodes.
    if found and (found[1] or not all(map(_WHOLE_NUMBER.fullmatch, found[0]))):
        raise ValueError(
            f"Column {name} holds numbers stored as text, {_show(*found)}. Convert it "
            "to numbers, with NaN for missing values, or to a categorical type if "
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
    return (matches, others) if len(matches) >= _MANY_VALUES else None


def _show(matches: list[str], others: list[str]) -> str:
    beside = f", mixed with the text {others}" if others else ""
    return f"such as {matches[0]!r}{beside}"
