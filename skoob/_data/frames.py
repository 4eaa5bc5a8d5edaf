"""Results as a table in the dataframe library that `X` came in."""

from typing import Any

import narwhals as nw
from narwhals.dependencies import is_polars_dataframe

from .._utils.types import ColumnLike, Frame, TableLike


def frame_library(X: TableLike) -> str:
    """Name the library for results about `X`: its own, or pandas for an array."""
    return "polars" if is_polars_dataframe(X) else "pandas"


def make_frame(
    library: Any, columns: dict[str, Any], index: ColumnLike | None = None
) -> Frame:
    """Build a dataframe. Only pandas has an index."""
    if library != "pandas":
        # polars would keep NumPy's arrays of objects opaque.
        columns = {
            name: values.tolist() if getattr(values, "dtype", None) == "O" else values
            for name, values in columns.items()
        }
    frame = nw.from_dict(columns, backend=library).to_native()
    return frame if index is None else frame.set_axis(index)
