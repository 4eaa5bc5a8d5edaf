"""Results as a table in the dataframe library that `X` came in."""

import importlib
from typing import Any

from narwhals.dependencies import is_polars_dataframe


def frame_library(X: Any) -> str:
    """Name the library for results about `X`: its own, or pandas for an array."""
    return "polars" if is_polars_dataframe(X) else "pandas"


def make_frame(library: str, columns: dict[str, Any], index: Any = None) -> Any:
    """Build a dataframe. Only pandas has an index."""
    module = importlib.import_module(library)
    if library == "pandas":
        return module.DataFrame(columns, index=index)
    # polars would keep NumPy's arrays of strings as opaque objects.
    return module.DataFrame(
        {
            name: values.tolist() if getattr(values, "dtype", None) == "O" else values
            for name, values in columns.items()
        }
    )
