"""Decides during `fit` what kind of column each is, and which levels it has."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from .._utils.types import Cell, Label
from .cells import (
    DATES,
    EMPTY,
    LEVELS,
    NAIVE,
    ORDERED,
    ZONED,
    level_name,
    read_cell,
)
from .columns import Column, factorize
from .text import is_unparsed, refuse_measurements


class Inferred(NamedTuple):
    """A column's entry in the schema, and its values as that entry encodes them."""

    kind: str
    values: np.ndarray
    levels: list[str | None] | None = None


def infer_column(column: Column, name: Label) -> Inferred:
    if quantities := column.quantities():
        return Inferred(*quantities)
    codes, cells = factorize(column.native)
    if (order := column.ordered_levels()) is not None:
        return _ordered_levels(codes, cells, order)
    if column.is_categorical:
        return _levels(codes, cells)
    is_text = _is_text(cells, name)
    parsed = parse_cells(cells)
    if parsed and (not is_text or is_unparsed(parsed.kind, cells)):
        return Inferred(parsed.kind, parsed.values[codes])
    if not is_text:
        examples = {read_cell(cell)[0]: cell for cell in cells if cell is not None}
        raise _mixed(examples, name)
    inferred = _levels(codes, cells)
    refuse_measurements(inferred.levels or [], name)
    return inferred


def _is_text(cells: list[Cell], name: Label) -> bool:
    """Tell text from typed cells, and refuse a mixture or a type that has no use."""
    examples = {}
    for cell in {type(cell): cell for cell in cells if cell is not None}.values():
        is_text = isinstance(cell, str | bytes)
        kind = LEVELS if is_text else read_cell(cell)[0]
        if kind == LEVELS and not is_text:
            raise TypeError(f"it is of type {type(cell).__name__}")
        examples[kind] = cell
    if LEVELS in examples and len(examples) > 1:
        raise _mixed(examples, name)
    return LEVELS in examples


def _mixed(examples: Mapping[str, Cell], name: Label) -> ValueError:
    found = " and ".join(f"{kind} ({cell!r})" for kind, cell in examples.items())
    return ValueError(f"Column {name!r} mixes {found}. Convert it to one type.")


def parse_cells(cells: list[Cell]) -> Inferred | None:
    """Read the cells as quantities, if they are all of one kind."""
    kinds, values = set(), []
    for kind, value in map(read_cell, cells):
        if kind == LEVELS:
            return None
        kinds.add(kind)
        values.append(value)
    kinds = kinds - {EMPTY} or {EMPTY}
    if kinds == {NAIVE, ZONED}:
        kinds = {DATES}
    return Inferred(kinds.pop(), np.array(values)) if len(kinds) == 1 else None


def _levels(codes: np.ndarray, cells: list[Cell]) -> Inferred:
    # Several types of missing, or NaNs that are unequal objects, become one.
    names = list(map(level_name, cells))
    levels = list(dict.fromkeys(names))
    if levels == [None]:
        return Inferred(EMPTY, np.full(len(codes), np.nan))
    if len(levels) < len(names):
        position = {level: code for code, level in enumerate(levels)}
        codes = np.array([position[name] for name in names])[codes]
    return Inferred(LEVELS, codes + 1.0, levels)


def _ordered_levels(
    codes: np.ndarray, cells: list[Cell], order: list[Cell]
) -> Inferred:
    levels = [
        name for name in dict.fromkeys(map(level_name, order)) if name is not None
    ]
    ranks: dict[str | None, int] = {level: rank for rank, level in enumerate(levels, 1)}
    values = np.array([ranks.get(level_name(cell), np.nan) for cell in cells])
    # Missing is listed if it occurs, lest it be taken for a level named "None".
    missing: list[str | None] = [None] if np.isnan(values).any() else []
    return Inferred(ORDERED, values[codes], [*levels, *missing])
