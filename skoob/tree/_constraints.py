"""Reads `monotonic_cst`."""

import warnings
from typing import Any

import numpy as np
from narwhals.dependencies import is_pandas_series
from scipy.stats import rankdata

from .._data import TrainingSet
from .._data.table import column_labels, densify
from .._data.training_set import effective_count
from .._utils.arguments import Rule, number
from .._utils.types import Constraints

_CLEAR_TREND = 3.0  # Chance passes this z score about once in 700 times.


def _holds_signs(value: Any) -> bool:
    if isinstance(value, dict):
        value = list(value.values())
    is_sequence = isinstance(value, list | tuple) or getattr(value, "ndim", 0) == 1
    return is_sequence and all(
        number().accepts(sign) and sign in (-1, 0, 1) for sign in value
    )


CONSTRAINTS = Rule("-1, 0 or 1 for each column, as a list or a dict", _holds_signs)


def _is_by_name(constraints: Constraints) -> bool:
    """Test for a dict, or a pandas series whose index is not just its positions."""
    if is_pandas_series(constraints):
        return constraints.index.tolist() != list(range(len(constraints)))
    return isinstance(constraints, dict)


def list_signs(constraints: Any, names: list[str], n_columns: int) -> np.ndarray | None:
    """Return each column's sign, or None if all are 0. An array has no `names`."""
    if constraints is None:
        return None
    if _is_by_name(constraints):
        by_name = {str(name): sign for name, sign in constraints.items()}
        known = names or list(map(str, range(n_columns)))
        if unknown := [name for name in by_name if name not in known]:
            raise ValueError(
                f"monotonic_cst names {unknown}, which X does not have. Use the names "
                "of a frame's columns, or the positions of an array's."
            )
        constraints = [by_name.get(name, 0) for name in known]
    if len(constraints) != n_columns:
        raise ValueError(
            f"monotonic_cst has {len(constraints)} entries, but X has {n_columns} "
            "columns. Give one for each, or a dict by column name."
        )
    signs = np.array(constraints, dtype=np.int64)
    return signs if signs.any() else None


def read_constraints(constraints: Constraints, data: TrainingSet) -> np.ndarray | None:
    """Return `list_signs`, if trees can keep to them on this data."""
    if constraints is None:
        return None
    schema, names = data.table.schema, list(map(str, column_labels(data.table.raw)))
    signs = list_signs(constraints, names, schema.n_columns)
    if signs is None:
        return None
    if data.n_outputs > 2:
        raise ValueError(
            f"monotonic_cst needs two classes, but y has {data.n_outputs}. Fit one "
            "class against the rest, or drop the constraints."
        )
    for column in np.flatnonzero(signs * schema.code_counts).tolist():
        raise ValueError(
            f"monotonic_cst constrains column {names[column] if names else column!r}, "
            "whose categories have no order. Make it an ordered categorical."
        )
    for column in np.flatnonzero(signs).tolist():
        if signs[column] * _trend(data, column) < -_CLEAR_TREND:
            _warn_of_contradiction(
                data, names[column] if names else column, signs[column]
            )
    return signs


def _trend(data: TrainingSet, column: int) -> float:
    """Return the z score of the rank correlation of a column with the target."""
    values = densify(data.table.matrix[:, [column]])[:, 0]
    weights = data.row_weights * ~np.isnan(values)
    if np.count_nonzero(weights) < 2:
        return 0.0
    ranks = rankdata([values[weights > 0], data.y[weights > 0]], axis=1)
    spreads = np.cov(ranks, aweights=weights[weights > 0], ddof=0)
    correlation = spreads[0, 1] / (np.sqrt(spreads.diagonal().prod()) or np.inf)
    return correlation * np.sqrt(effective_count(weights, data.groups))


def _warn_of_contradiction(data: TrainingSet, name: str | int, sign: int) -> None:
    governed, labels = "the prediction", data.target.classes.tolist()
    if labels:
        governed = f"the chance of {labels[1]!r}, the last class in sort order,"
    asked, found = ("rise", "falls") if sign > 0 else ("fall", "rises")
    warnings.warn(
        f"monotonic_cst makes {governed} {asked} with column {name!r}, but in these "
        f"rows it clearly {found}. Reverse the sign, unless other columns cause that.",
        stacklevel=2,
    )
