"""The fitted description of a table, which alone decides what a cell means."""

import warnings
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy.special import bdtrc

from .._utils.storage import require, stored
from .._utils.types import Cell, Label
from .cells import (
    DATES,
    EMPTY,
    LEVELS,
    NAIVE,
    NUMBERS,
    ORDERED,
    ZONED,
    level_meaning,
    level_name,
    read_cell,
)
from .text import MANY_VALUES


@stored("schema")
@dataclass(frozen=True)
class Schema:
    """The columns that are not plain numbers: where, of what kind, which levels.

    A level's code is its position plus one; 0 is any other level. Levels, missing
    among them, stand in order of appearance, so their spelling changes nothing.
    Ordered levels stand in their order, and any other level is missing.
    `unseen_rates` bound the share of new rows that should bring a new level.
    """

    n_columns: int
    positions: list[int]
    kinds: list[str]
    levels: list[list[str | None] | None]
    unseen_rates: list[float]

    @cached_property
    def code_counts(self) -> np.ndarray:
        """For each column, how many level codes it has; 0 if it is ordered."""
        counts = np.zeros(self.n_columns, dtype=np.int64)
        for position, kind, levels, _ in self._columns():
            counts[position] = len(levels) + 1 if kind == LEVELS else 0
        return counts

    @cached_property
    def encoders(self) -> list[QuantityEncoder | LevelEncoder]:
        """For each column, what turns its cells into floats."""
        encoders: list[Any] = [QuantityEncoder(NUMBERS)] * self.n_columns
        for position, kind, levels, unseen_rate in self._columns():
            encoders[position] = (
                QuantityEncoder(kind)
                if levels is None
                else LevelEncoder(levels, kind == ORDERED, unseen_rate)
            )
        return encoders

    def _columns(self) -> Any:
        return zip(
            self.positions, self.kinds, self.levels, self.unseen_rates, strict=True
        )

    def check(self) -> None:
        n_special = len(set(self.positions))
        require(
            n_special == len(self.positions) == len(self.kinds) == len(self.levels)
            and n_special == len(self.unseen_rates)
            and all(
                0 <= position < self.n_columns
                and (kind in (LEVELS, ORDERED)) == (levels is not None)
                for position, kind, levels, _ in self._columns()
            ),
            "its description of the columns is inconsistent",
        )


class QuantityEncoder:
    """Reads cells as numbers, dates or durations, and refuses any other kind."""

    def __init__(self, kind: str) -> None:
        self.kind = kind
        self.accepted = {EMPTY, NAIVE, ZONED} if kind == DATES else {EMPTY, kind}

    def encode(
        self, cells: Sequence[Cell], codes: np.ndarray | None, name: Label
    ) -> list[float]:
        values = []
        for cell in cells:
            kind, value = read_cell(cell)
            # No tree splits on a column that was empty, so it may hold anything.
            if kind not in self.accepted and self.kind != EMPTY:
                raise ValueError(
                    f"Column {name!r} holds {kind}, such as {cell!r}, but held "
                    f"{self.kind} during fit. Give it the same type."
                )
            values.append(value)
        return values


class LevelEncoder:
    """Reads a cell as the level of its name, or else the only one of its meaning."""

    accepted: frozenset[str] = frozenset()

    def __init__(
        self, levels: list[str | None], ordered: bool, unseen_rate: float
    ) -> None:
        self.unseen, self.unseen_rate = np.nan if ordered else 0.0, unseen_rate
        self.by_name = {level: float(code) for code, level in enumerate(levels, 1)}
        if ordered and None in self.by_name:
            self.by_name[None] = np.nan
        self.by_meaning: dict[Hashable, float] = {}
        self.ambiguous: set[Hashable] = set()
        for level, code in self.by_name.items():
            if (meaning := level_meaning(level)) in self.by_meaning:
                self.ambiguous.add(meaning)
            self.by_meaning[meaning] = code
        for meaning in self.ambiguous:
            del self.by_meaning[meaning]

    def encode(
        self, cells: Sequence[Cell], codes: np.ndarray | None, name: Label
    ) -> list[float]:
        """Encode cells; `codes` gives each row's cell, or is None for one each."""
        values, unseen = [], []
        for at, cell in enumerate(cells):
            level = level_name(cell)
            value = self.by_name.get(level)
            if value is None:
                value = self.by_meaning.get(level_meaning(level))
            if value is None:
                value = self.unseen
                unseen += [] if level is None else [at]
            values.append(value)
        if self.ambiguous:
            self._warn_of_lost_spelling(cells, name)
        if unseen and self.unseen_rate < 1:
            counts = np.ones(len(cells), int) if codes is None else np.bincount(codes)
            self._warn_of_unseen(
                counts[unseen], int(counts.sum()), cells[unseen[0]], name
            )
        return values

    def _warn_of_lost_spelling(self, cells: Sequence[Cell], name: Label) -> None:
        for cell in cells:
            level = None if isinstance(cell, str) else level_name(cell)
            if level is not None and level_meaning(level) in self.ambiguous:
                warnings.warn(
                    f"Column {name!r} holds {cell!r}, which several levels of the "
                    "training rows spell in different ways. Read the column as text.",
                    stacklevel=2,
                )
                return

    def _warn_of_unseen(
        self, counts: np.ndarray, n_rows: int, example: Cell, name: Label
    ) -> None:
        n_unseen = counts.sum()
        if n_unseen == 1 and len(self.by_name) >= MANY_VALUES:
            return  # One more name or place is no news.
        if bdtrc(n_unseen - 1, n_rows, self.unseen_rate) < 1e-3:
            warnings.warn(
                f"Column {name!r} holds values not seen during fit, such as "
                f"{example!r}, in {n_unseen:,} of {n_rows:,} rows: far more than the "
                "training rows make likely. Check that it is coded as it was then.",
                stacklevel=2,
            )
