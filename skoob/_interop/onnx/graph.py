"""An ONNX graph under construction. Only an export imports `onnx`."""

import itertools
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

try:
    from onnx import AttributeProto, GraphProto, ModelProto, TensorProto, helper
    from onnx.numpy_helper import from_array
except ImportError as error:
    raise ImportError("to_onnx needs onnx: pip install 'skoob[onnx]'") from error

ML = "ai.onnx.ml"
# The first release with TreeEnsemble. A later one would only shut out runtimes.
_OPSETS, _IR_VERSION = {"": 21, ML: 5}, 10
END = np.iinfo(np.int64).max  # of a slice


class Graph:
    """Its methods return the name of the tensor that they add."""

    def __init__(self, reserved: list[str]) -> None:
        self._reserved = set(reserved)
        names = (f"t{number}" for number in itertools.count())
        self._names = (name for name in names if name not in self._reserved)
        self.model: ModelProto = helper.make_model(
            helper.make_graph([], "skoob", [], []),
            producer_name="skoob",
            ir_version=_IR_VERSION,
            opset_imports=[helper.make_opsetid(*opset) for opset in _OPSETS.items()],
        )
        self._scope = self.model.graph

    def input(self, name: str, dtype: DTypeLike, width: int, meaning: str = "") -> str:
        info = helper.make_tensor_value_info(name, _type(dtype), [None, width], meaning)
        self._scope.input.append(info)
        return name

    def output(self, name: str, tensor: str, dtype: DTypeLike, *widths: int) -> None:
        while name in self._reserved:  # A column may be called "label".
            name += "_"
        self._scope.node.append(helper.make_node("Identity", [tensor], [name]))
        info = helper.make_tensor_value_info(name, _type(dtype), [None, *widths])
        self._scope.output.append(info)

    def constant(self, value: ArrayLike) -> str:
        tensor = as_tensor(value)
        tensor.name = next(self._names)
        self._scope.initializer.append(tensor)
        return tensor.name

    def add(self, operator: str, *inputs: ArrayLike, **attributes: Any) -> str:
        """Add an operator. An input that is not a tensor's name is a constant."""
        return self.add_several(1, operator, *inputs, **attributes)[0]

    def add_several(
        self, n_outputs: int, operator: str, *inputs: ArrayLike, **attributes: Any
    ) -> list[str]:
        names = [x if isinstance(x, str) else self.constant(x) for x in inputs]
        outputs = list(itertools.islice(self._names, n_outputs))
        node = helper.make_node(operator, names, outputs, **attributes)
        self._scope.node.append(node)
        return outputs

    def add_lists(self, **lists: np.ndarray) -> None:
        """Give the last operator lists of integers; `helper` would test every item."""
        for name, items in lists.items():
            added = self._scope.node[-1].attribute.add(name=name)
            added.type = AttributeProto.INTS
            added.ints.extend(items.astype(np.int64).tolist())

    def cast(self, tensor: str, dtype: DTypeLike) -> str:
        return self.add("Cast", tensor, to=_type(dtype))

    def column(self, matrix: str, position: int) -> str:
        """Return one column, of shape (rows, 1)."""
        return self.add("Gather", matrix, [position], axis=1)

    def flat(self, tensor: str) -> str:
        return self.add("Reshape", tensor, [-1])

    def any(self, flags: str) -> str:
        count = self.add("ReduceSum", self.cast(flags, np.int64), keepdims=0)
        return self.add("Greater", count, 0)

    def weighted_sum(self, *terms: tuple[float, str]) -> str:
        """Add up float64 tensors, each times its weight."""
        return self.add("Sum", *(self.add("Mul", x, float(by)) for by, x in terms))

    def look_up[Key: (str, float)](
        self, tensor: str, table: Mapping[Key, float], default: float
    ) -> str:
        """Map strings, or float64, to float64. The table must not be empty."""
        keys = list(table)
        return self.add(
            "LabelEncoder",
            tensor,
            domain=ML,
            keys_tensor=as_tensor(
                np.array(keys, object if isinstance(keys[0], str) else np.float64)
            ),
            values_tensor=as_tensor(np.array(list(table.values()), np.float64)),
            default_tensor=as_tensor([float(default)]),
        )

    def only_if(
        self, condition: str, build: Callable[[], str], otherwise: str, dtype: DTypeLike
    ) -> str:
        """Return the tensor that `build` adds, whose operators run only if needed."""
        return self.add(
            "If",
            condition,
            then_branch=self._subgraph(lambda: [build()], [], [dtype]),
            else_branch=self._subgraph(lambda: [otherwise], [], [dtype]),
        )

    def repeat(
        self,
        step: Callable[[str], str],
        condition: Callable[[str], str],
        start: str,
        dtype: DTypeLike,
    ) -> str:
        """Apply `step` to a tensor for as long as it meets the condition."""

        def build(_count: str, _going: str, state: str) -> list[str]:
            state = step(state)
            return [condition(state), state]

        body = self._subgraph(build, [np.int64, bool, dtype], [bool, dtype])
        for scalar in body.input[:2]:
            scalar.type.tensor_type.shape.SetInParent()
        return self.add("Loop", "", condition(start), start, body=body)

    def refuse(self, flags: str, tensor: str, message: str) -> str:
        """Return the tensor, but make the run fail if a flag is set."""
        # ONNX cannot raise, but runtimes name an operator whose index is out of range.
        index = self.cast(self.any(flags), np.int64)
        return self.add(
            "Gather", self.add("Unsqueeze", tensor, [0]), index, name=message
        )

    def _subgraph(
        self,
        build: Callable[..., list[str]],
        inputs: list[DTypeLike],
        outputs: list[DTypeLike],
    ) -> GraphProto:
        outer, inner = self._scope, GraphProto(name=next(self._names))
        self._scope = inner
        names = list(itertools.islice(self._names, len(inputs)))
        results = [self.add("Identity", result) for result in build(*names)]
        self._scope = outer
        for side, tensors, dtypes in [
            (inner.input, names, inputs),
            (inner.output, results, outputs),
        ]:
            for name, dtype in zip(tensors, dtypes, strict=True):
                side.append(helper.make_tensor_value_info(name, _type(dtype), None))
        return inner


def as_tensor(value: ArrayLike) -> TensorProto:
    return from_array(np.asarray(value))


def _type(dtype: DTypeLike) -> int:
    return helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
