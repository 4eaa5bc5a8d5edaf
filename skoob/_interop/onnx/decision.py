"""A `Decision` as ONNX operators, step for step, so that both round alike."""

import numpy as np

from ..._core.decision import CostDecision, Decision
from .graph import Graph


def add_probabilities(graph: Graph, decision: Decision, votes: str) -> str:
    curves = decision.curves
    if not curves:
        return votes
    if len(curves) == 1:
        second = _add_curve(graph, decision, 0, graph.column(votes, 1))
        return graph.add("Concat", graph.add("Sub", 1.0, second), second, axis=1)
    each = [
        _add_curve(graph, decision, k, graph.column(votes, k))
        for k in range(len(curves))
    ]
    shares = graph.add("Concat", *each, axis=1)
    shares = graph.add("Add", shares, graph.add("Mul", 1e-12, votes))
    return graph.add("Div", shares, graph.add("ReduceSum", shares, [1]))


def add_classes(
    graph: Graph, decision: Decision, votes: str, probabilities: str
) -> str:
    """Return each row's class, by position."""
    if isinstance(decision, CostDecision):
        expected = graph.add("MatMul", probabilities, decision.costs)
        return graph.add("ArgMin", expected, axis=1, keepdims=0)
    shares = votes if decision.by_votes else probabilities
    if decision.cut is None:
        return graph.add("ArgMax", shares, axis=1, keepdims=0)
    positive = graph.add("Gather", shares, decision.positive, axis=1)
    reached = graph.add("GreaterOrEqual", positive, decision.cut)
    return graph.add("Where", reached, decision.positive, 1 - decision.positive)


def _add_curve(graph: Graph, decision: Decision, position: int, shares: str) -> str:
    if (curve := decision.curves[position]).ndim == 1:
        return _add_sigmoid(graph, curve, shares, decision.smoothing)
    return _add_isotonic(graph, curve, shares)


def _add_sigmoid(graph: Graph, curve: np.ndarray, shares: str, smoothing: float) -> str:
    against = graph.add("Add", graph.add("Sub", 1.0, shares), smoothing)
    odds = graph.add("Div", graph.add("Add", shares, smoothing), against)
    line = graph.add(
        "Add", graph.add("Mul", graph.add("Log", odds), curve[0]), curve[1]
    )
    # Not Sigmoid, which runtimes approximate: a rare event needs its small digits.
    return graph.add(
        "Div", 1.0, graph.add("Add", 1.0, graph.add("Exp", graph.add("Neg", line)))
    )


def _add_isotonic(graph: Graph, curve: np.ndarray, shares: str) -> str:
    knots, heights = curve
    slopes = np.append(np.diff(heights) / np.diff(knots), 0.0)
    shares = graph.add("Max", shares, knots[0])
    passed = graph.cast(graph.add("GreaterOrEqual", shares, knots), np.int64)
    last = graph.add("Sub", graph.add("ReduceSum", passed, [1]), 1)
    knot, height, slope = (
        graph.add("Gather", a, last) for a in (knots, heights, slopes)
    )
    rise = graph.add("Mul", slope, graph.add("Sub", shares, knot))
    return graph.add("Add", rise, height)
