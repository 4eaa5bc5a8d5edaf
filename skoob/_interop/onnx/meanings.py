"""`level_meaning` as ONNX operators, which tell apart the meanings that a model knows.

Known meanings are numbered from 1, and 0 is any other.
"""

import unicodedata
from collections.abc import Hashable, Iterable
from decimal import Decimal

import numpy as np

from ..._data.cells import DURATIONS, NAIVE, NUMBERS, ZONED, level_meaning, read_cell
from .cells import NUMBER, is_missing, read_numbers, read_times
from .graph import Graph
from .strings import (
    choose,
    concat,
    fold_case,
    literal,
    matches,
    partition,
    screen,
    tidy_spaces,
)

_DIGITS = 12  # that tell fractions apart
_BAND = rf"[(\[]{NUMBER}, ?{NUMBER}[)\]]"


class Meanings:
    """The meanings of some levels, with a table for each way to recognise one."""

    def __init__(self, levels: Iterable[str | None]) -> None:
        self.numbers: dict[Hashable, int] = {}
        self._texts: dict[str, float] = {}
        self._values: dict[str, dict[float, float]] = {}  # by kind
        self._bands: dict[tuple[str, float, float, str], float] = {}
        for level in levels:
            meaning = level_meaning(level)
            number = self.numbers.setdefault(meaning, len(self.numbers) + 1)
            self._enter(" ".join((level or "").split()), meaning, number)

    def _enter(self, name: str, meaning: Hashable, number: int) -> None:
        match meaning:
            case str():
                self._texts[meaning] = number
                self._texts.setdefault(unicodedata.normalize("NFD", meaning), number)
            case Decimal():  # Too long for a float64, so only its spellings tell.
                for spelling in (name.lower(), f"{meaning:.0f}", f"{meaning:.1f}"):
                    if level_meaning(spelling) == meaning:
                        self._texts[spelling] = number
            case float():
                values = self._values.setdefault(NUMBERS, {})
                values[meaning] = values[read_cell(name)[1]] = number
                if "e" in name.lower():  # Its exponent may be too large to cast.
                    self._texts[name.lower()] = number
            case (str(kind), float(value)):
                self._values.setdefault(kind, {})[value] = number
            case (str(opening), float(low), float(high), str(closing)):
                self._bands[opening, low, high, closing] = number

    def add_numbers(self, graph: Graph, texts: str) -> str:
        """Return the number of each text's meaning."""
        texts = tidy_spaces(graph, texts)
        found = self._find_texts(graph, texts)
        if self._bands:
            found = graph.add("Max", found, self._find_bands(graph, texts))
        for kind in (NAIVE, ZONED, DURATIONS):
            if kind in self._values:
                values = read_times(graph, texts, [kind])
                known = graph.look_up(values, self._values[kind], 0)
                found = _prefer(graph, known, found)
        if NUMBERS in self._values:
            found = _prefer(graph, self._find_numbers(graph, texts), found)
        missing = float(self.numbers.get(None, 0))
        return graph.add("Where", is_missing(graph, texts), missing, found)

    def _find_texts(self, graph: Graph, texts: str) -> str:
        folded = fold_case(graph, texts, self._texts)
        found = graph.look_up(folded, {"": 0} | self._texts, 0)
        # "2024Q1" is a date and "3 days" a duration, unlike "2024q1" and "3 Days".
        for kinds in self._kinds_that_texts_resemble():
            is_text = graph.add("IsNaN", read_times(graph, texts, kinds))
            found = graph.add("Where", is_text, found, 0.0)
        return found

    def _kinds_that_texts_resemble(self) -> list[list[str]]:
        kinds = {
            read_cell(spelling)[0]
            for text in self._texts
            for spelling in (text, text.upper())
        }
        return [[kind] for kind in (NAIVE, ZONED, DURATIONS) if kind in kinds]

    def _find_numbers(self, graph: Graph, texts: str) -> str:
        values = read_numbers(graph, texts)
        exact, rounded = (
            graph.look_up(each, self._values[NUMBERS], 0)
            for each in (values, _round_fractions(graph, values))
        )
        return _prefer(graph, exact, rounded)

    def _find_bands(self, graph: Graph, texts: str) -> str:
        """Number each band's two edges, and look up the band as spelt with those."""
        edges = sorted({edge for band in self._bands for edge in band[1:3]})
        places = {edge: at for at, edge in enumerate(edges, 1)}
        texts = screen(graph, texts, _BAND, "")[1]
        spelt = []
        for side in partition(graph, texts, ","):
            is_closed = matches(graph, side, r"\[.*|.*\]")
            for mark in "([ ])":
                side = concat(graph, *partition(graph, side, mark))
            place = graph.look_up(read_numbers(graph, side), places, 0)
            spelt.append(_numeral(graph, place))
            spelt.append(choose(graph, is_closed, literal("|"), literal(":")))
        marks = {"[": "|", "]": "|", "(": ":", ")": ":"}
        table = {
            f"{places[low]}{marks[opening]}{places[high]}{marks[closing]}": number
            for (opening, low, high, closing), number in self._bands.items()
        }
        return graph.look_up(concat(graph, *spelt), table, 0)


def _round_fractions(graph: Graph, values: str) -> str:
    """Round to significant digits through text, to get the float that Python gets."""
    is_fraction = graph.add("Less", graph.add("Floor", values), values)
    fractions = graph.add("Where", is_fraction, values, 0.5)
    size = graph.add("Div", graph.add("Log", graph.add("Abs", fractions)), np.log(10))
    power = graph.add("Sub", graph.add("Floor", size), _DIGITS - 1.0)
    digits = graph.add("Div", fractions, graph.add("Pow", 10.0, power))
    digits = _numeral(graph, graph.add("Round", digits))
    rounded = concat(graph, digits, literal("e"), _numeral(graph, power))
    return graph.add("Where", is_fraction, graph.cast(rounded, np.float64), values)


def _numeral(graph: Graph, whole_numbers: str) -> str:
    return graph.cast(graph.cast(whole_numbers, np.int64), object)


def _prefer(graph: Graph, found: str, otherwise: str) -> str:
    return graph.add("Where", graph.add("Greater", found, 0.0), found, otherwise)
