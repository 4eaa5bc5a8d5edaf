"""Writes a model of skoob's trees as ONNX: its inputs, its steps and its outputs."""

from typing import TYPE_CHECKING

import numpy as np

from ..._core.decision import CostDecision, Decision
from ..._data import Schema
from ..._engine.trees.nodes import Trees
from .decision import add_classes, add_probabilities
from .graph import Graph, as_tensor
from .inputs import add_inputs
from .trees import add_mean_outputs, bytes_of_trees

if TYPE_CHECKING:
    from onnx import ModelProto

_MOST_BYTES = 2**31 - 1  # of a protocol buffer
_BYTES_PER_STEP = 1500  # at most, for the operators of a curve or of the outputs


def export_onnx(
    parts: list[Trees],
    schema: Schema,
    names: list[str],
    classes: np.ndarray | None,
    decision: Decision,
) -> ModelProto:
    """An array has no `names`, and a regressor no `classes`."""
    graph = Graph(reserved=names or ["X"])
    labels = None if classes is None else _as_labels(classes)
    values = add_inputs(graph, schema, names)
    _require_room(graph, parts, _bytes_of_outputs(labels, decision))
    votes = add_mean_outputs(graph, parts, values)
    if labels is None:
        graph.output("prediction", graph.add("Squeeze", votes, [1]), np.float64)
        return graph.model
    probabilities = add_probabilities(graph, decision, votes)
    positions = add_classes(graph, decision, votes, probabilities)
    graph.output("label", graph.add("Gather", labels, positions), labels.dtype)
    graph.output("probabilities", probabilities, np.float64, len(labels))
    return graph.model


def _require_room(graph: Graph, parts: list[Trees], output_bytes: int) -> None:
    """Refuse a model before its trees, which are the bulk of it, are written."""
    splits, leaves, ranks = bytes_of_trees(parts)
    total = graph.model.ByteSize() + splits + leaves + ranks + output_bytes
    if total > _MOST_BYTES:
        raise ValueError(
            f"Cannot export: the model would take {total / 1e6:,.0f} MB, and ONNX "
            f"holds {_MOST_BYTES / 1e6:,.0f} MB. Splits take {splits / 1e6:,.0f} MB, "
            f"the leaves' values {leaves / 1e6:,.0f} MB and categories "
            f"{ranks / 1e6:,.0f} MB. Use fewer trees, raise min_samples_leaf, or merge "
            "rare classes or categories."
        )


def _bytes_of_outputs(labels: np.ndarray | None, decision: Decision) -> int:
    if labels is None:
        return _BYTES_PER_STEP
    # An isotonic curve is written with its knots twice, and with slopes.
    curves = sum(_BYTES_PER_STEP + 2 * curve.nbytes for curve in decision.curves)
    costs = decision.costs.nbytes if isinstance(decision, CostDecision) else 0
    return _BYTES_PER_STEP + as_tensor(labels).ByteSize() + curves + costs


def _as_labels(classes: np.ndarray) -> np.ndarray:
    """Return the classes as strings, booleans, int64 or float64."""
    types = {str: object, bool: bool, int: np.int64, float: np.float64}
    labels = classes.tolist() if classes.dtype.kind not in "mM" else list(classes)
    for kind, dtype in types.items():
        if all(isinstance(label, kind) for label in labels) and (
            kind is not int or -(2**63) <= min(labels) <= max(labels) < 2**63
        ):
            return np.array(labels, dtype=dtype)
    raise ValueError(
        f"Cannot export: ONNX has no type for labels such as {labels[-1]!r}. Fit on "
        "labels that are text or numbers."
    )
