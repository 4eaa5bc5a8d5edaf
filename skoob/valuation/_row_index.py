"""A pandas row index, kept as plain arrays so that a saved model holds no pandas."""

import contextlib
from typing import Any

import numpy as np
from narwhals.dependencies import is_pandas_dataframe, is_pandas_series

_TIMES = "datetime", "period"


def save_index(X: Any) -> list[dict[str, Any]]:
    """Describe each level of the row index; none if `X` has no index of its own."""
    if not (is_pandas_dataframe(X) or is_pandas_series(X)):
        return []
    levels = map(X.index.get_level_values, range(X.index.nlevels))
    return [
        {"name": level.name, "dtype": str(level.dtype), "cells": _plain_cells(level)}
        for level in levels
    ]


def _plain_cells(level: Any) -> np.ndarray:
    if isinstance(level.dtype, np.dtype):
        return level.to_numpy(copy=True)
    cells = level.to_numpy(dtype=object, copy=True)
    cells[level.isna()] = None
    if any(kind.__module__.startswith("pandas") for kind in set(map(type, cells))):
        return level.astype(str).to_numpy(dtype=object)  # Periods, times with a zone.
    return cells


def holds_text(levels: list[dict[str, Any]]) -> bool:
    """Test for an index that may be made of names or addresses."""
    return any(
        isinstance(cell, str | bytes)
        for level in levels
        if level["cells"].dtype == object and not level["dtype"].startswith(_TIMES)
        for cell in level["cells"]
    )


def load_index(levels: list[dict[str, Any]]) -> Any:
    """Rebuild the index that `save_index` described, or return None."""
    if not levels:
        return None
    import pandas as pd

    rebuilt = []
    for level in levels:
        index = pd.Index(level["cells"], name=level["name"], tupleize_cols=False)
        with contextlib.suppress(TypeError, ValueError):  # Intervals stay text.
            index = index.astype(level["dtype"])
        rebuilt.append(index)
    return rebuilt[0] if len(rebuilt) == 1 else pd.MultiIndex.from_arrays(rebuilt)
