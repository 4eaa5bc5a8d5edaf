"""An ONNX model's inputs, and the operators that read them as a `Schema` does."""

from collections import Counter
from collections.abc import Sequence
from functools import partial

import numpy as np

from ..._data import Schema
from ..._data.cells import DATES, DURATIONS, EMPTY, NAIVE, NUMBERS, ZONED
from ..._data.schema import LevelEncoder, QuantityEncoder
from .cells import is_missing, is_odd_date, read_times
from .graph import Graph
from .meanings import Meanings
from .strings import tidy_spaces

_FLOATS = {NUMBERS: "numbers", EMPTY: "ignored"}
_NO_NAME = -1.0  # in place of a code, for text that is not a level's exact name

type Encoder = LevelEncoder | QuantityEncoder


def add_inputs(graph: Graph, schema: Schema, names: list[str]) -> str:
    """Return a matrix like `Table.values`. An array has no `names`."""
    if names:
        return _read_columns(graph, schema, _frame_inputs(graph, schema, names), names)
    is_text = [_takes_text(encoder) for encoder in schema.encoders]
    if not any(is_text):
        return graph.input("X", np.float64, schema.n_columns)
    if not all(is_text):
        raise ValueError(
            f"Cannot export: column {is_text.index(True)} holds text or dates beside "
            "numbers, and an ONNX input has one type. Fit on a dataframe, which gets "
            "an input for each column."
        )
    X = graph.input("X", object, schema.n_columns, 'text; "" is missing')
    positions = range(schema.n_columns)
    columns = [graph.column(X, at) for at in positions]
    return _read_columns(graph, schema, columns, positions)


def _takes_text(encoder: Encoder) -> bool:
    return isinstance(encoder, LevelEncoder) or encoder.kind not in _FLOATS


def _frame_inputs(graph: Graph, schema: Schema, names: list[str]) -> list[str]:
    for name, count in Counter(names).items():
        if count > 1 or not name:
            raise ValueError(
                f"Cannot export: {name!r} cannot name an ONNX input. Give each column "
                "a name of its own before the fit."
            )
    for name, encoder in zip(names, schema.encoders, strict=True):
        kind = "categories" if isinstance(encoder, LevelEncoder) else encoder.kind
        if kind in _FLOATS:
            graph.input(name, np.float64, 1, _FLOATS[kind])
        else:
            graph.input(name, object, 1, f'{kind} as text; "" is missing')
    return names


def _read_columns(
    graph: Graph, schema: Schema, inputs: list[str], names: Sequence[str | int]
) -> str:
    columns, levels = list(inputs), {}
    for at, encoder in enumerate(schema.encoders):
        if isinstance(encoder, LevelEncoder):
            columns[at] = _find_names(graph, inputs[at], encoder, names[at])
            levels[at] = encoder
        elif _takes_text(encoder):
            columns[at] = _read_time_column(graph, inputs[at], encoder.kind, names[at])
    values = graph.add("Concat", *columns, axis=1)
    if not levels:
        return values
    codes = graph.add("Gather", values, list(levels), axis=1)
    unnamed = graph.add("Equal", codes, _NO_NAME)

    def complete() -> str:
        texts = graph.add("Concat", *(inputs[at] for at in levels), axis=1)
        found = _find_meanings(graph, texts, unnamed, list(levels.values()))
        found = graph.add("Where", unnamed, found, codes)
        order = np.arange(schema.n_columns)
        order[list(levels)] = schema.n_columns + np.arange(len(levels))
        both = graph.add("Concat", values, found, axis=1)
        return graph.add("Gather", both, order, axis=1)

    return graph.only_if(graph.any(unnamed), complete, values, np.float64)


def _find_names(
    graph: Graph, texts: str, encoder: LevelEncoder, name: str | int
) -> str:
    if "" in encoder.by_name and None in encoder.by_name:
        raise ValueError(
            f'Cannot export: column {name!r} holds both "" and missing values, and in '
            'ONNX "" stands for missing. Replace one of them before the fit.'
        )
    codes = {key: code for key, code in encoder.by_name.items() if key is not None}
    codes.setdefault("", encoder.encode([None], None, name)[0])
    # With no level to mean, as in a column of identifiers, all other text is unseen.
    return graph.look_up(
        texts, codes, _NO_NAME if encoder.by_meaning else encoder.unseen
    )


def _find_meanings(
    graph: Graph, texts: str, wanted: str, encoders: list[LevelEncoder]
) -> str:
    """Return the wanted cells' codes by meaning, reading each distinct text once."""
    meanings = Meanings(level for each in encoders for level in each.by_name)
    texts = graph.add("Where", wanted, texts, np.array("", object))
    distinct, _, places = graph.add_several(3, "Unique", graph.flat(texts))
    numbers = graph.add("Gather", meanings.add_numbers(graph, distinct), places)
    numbers = graph.add("Reshape", numbers, [-1, len(encoders)])
    column = partial(graph.column, numbers)
    codes = []
    for at, encoder in enumerate(encoders):
        table = {0.0: encoder.unseen}
        for meaning, code in encoder.by_meaning.items():
            table[meanings.numbers[meaning]] = code
        codes.append(graph.look_up(column(at), table, encoder.unseen))
    return graph.add("Concat", *codes, axis=1)


def _read_time_column(graph: Graph, column: str, kind: str, name: str | int) -> str:
    texts = tidy_spaces(graph, graph.flat(column))
    kinds = [NAIVE, ZONED] if kind == DATES else [kind]
    values = read_times(graph, texts, kinds)
    excused = is_missing(graph, texts)
    if kind != DURATIONS:
        excused = graph.add("Or", excused, is_odd_date(graph, texts, kinds))
    unread = graph.add("And", graph.add("IsNaN", values), graph.add("Not", excused))
    example = {DURATIONS: "3 days 08:15:30", ZONED: "2024-01-31T08:15:30Z"}
    message = (
        f"Column {name!r} held {kind} during fit. Write them like "
        f"{example.get(kind, '2024-01-31 08:15:30')}."
    )
    return graph.add("Unsqueeze", graph.refuse(unread, values, message), [1])
