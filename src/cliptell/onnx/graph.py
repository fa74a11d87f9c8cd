"""Writes ONNX graphs as ordinary Python expressions.

    with Graph(path) as g:
        x = g.input("x", np.float32, "rows", 3)
        g.output(y=g.Relu(x @ weight + 1.0))

Arrays and numbers become constants. Large ones go straight to a file beside the graph, so that
building never holds a whole model, and ONNX Runtime can map them.
"""

from __future__ import annotations

import itertools
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

if TYPE_CHECKING:
    import onnx

_OPSETS = {"": 21, "com.microsoft": 1}
_UNLISTED = {"SimplifiedLayerNormalization"}
"""ONNX Runtime's own operators that it keeps in the standard domain."""
_IR_VERSION = 10
_PAGE = 4096


@dataclass(frozen=True)
class Value:
    """A tensor that the graph will compute."""

    graph: Graph
    name: str

    __array_ufunc__ = None

    def __add__(self, other: Value | ArrayLike) -> Value:
        return self.graph.Add(self, other)

    def __sub__(self, other: Value | ArrayLike) -> Value:
        return self.graph.Sub(self, other)

    def __mul__(self, other: Value | ArrayLike) -> Value:
        return self.graph.Mul(self, other)

    def __truediv__(self, other: Value | ArrayLike) -> Value:
        return self.graph.Div(self, other)

    def __matmul__(self, other: Value | ArrayLike) -> Value:
        return self.graph.MatMul(self, other)

    def __getitem__(self, index: slice | tuple[slice, ...]) -> Value:
        """Slices along the leading axes."""
        parts = index if isinstance(index, tuple) else (index,)
        starts = [part.start or 0 for part in parts]
        ends = [2**62 if part.stop is None else part.stop for part in parts]
        steps = [part.step or 1 for part in parts]
        return self.graph.Slice(self, starts, ends, list(range(len(parts))), steps)

    def reshape(self, *shape: int) -> Value:
        """0 keeps the size of that axis, and -1 takes what is left."""
        return self.graph.Reshape(self, shape)

    def transpose(self, *axes: int) -> Value:
        return self.graph.Transpose(self, perm=axes)

    def split(self, parts: int, axis: int = -1) -> list[Value]:
        return self.graph.node("Split", self, outputs=parts, num_outputs=parts, axis=axis)


class Graph:
    """A context manager that saves the graph on leaving. Its capitalised methods are operators."""

    def __init__(self, path: Path) -> None:
        import onnx  # here, because a warm start builds nothing and the import is slow

        self._onnx = onnx
        self._path = path
        self._weights_path = path.with_suffix(".weights")
        self._proto: onnx.GraphProto = onnx.GraphProto(name=path.stem)
        self._names = (f"_{number}" for number in itertools.count())

    def __enter__(self) -> Self:
        self._weights = self._weights_path.open("wb")
        return self

    def __exit__(self, failure: type[BaseException] | None, *details: object) -> None:
        self._weights.close()
        if failure is None:
            helper = self._onnx.helper
            opsets = [helper.make_opsetid(*opset) for opset in _OPSETS.items()]
            model = helper.make_model(self._proto, opset_imports=opsets, ir_version=_IR_VERSION)
            self._path.write_bytes(model.SerializeToString())

    def __getattr__(self, operator: str) -> Callable[..., Value]:
        if not operator[0].isupper():
            raise AttributeError(operator)
        node = partial(self.node, operator)
        return lambda *inputs, **attributes: node(*inputs, **attributes)[0]

    def input(self, name: str, dtype: DTypeLike, *shape: int | str) -> Value:
        """A name in `shape` stands for any size, and no `shape` for any shape."""
        info = self._onnx.helper.make_tensor_value_info(name, self._code(dtype), shape or None)
        self._proto.input.append(info)
        return Value(self, name)

    def output(self, **values: Value) -> None:
        for name, value in values.items():
            self._proto.node.append(self._onnx.helper.make_node("Identity", [value.name], [name]))
            self._proto.output.add(name=name)

    def cast(self, value: Value, dtype: DTypeLike) -> Value:
        return self.Cast(value, to=self._code(dtype))

    def node(
        self, operator: str, *inputs: Value | ArrayLike | None, outputs: int = 1, **attributes: Any
    ) -> list[Value]:
        """Any operator, standard or ONNX Runtime's own. None leaves an optional input out."""
        names = [
            "" if each is None else (each if isinstance(each, Value) else self.constant(each)).name
            for each in inputs
        ]
        results = [next(self._names) for _ in range(outputs)]
        standard = self._onnx.defs.has(operator) or operator in _UNLISTED
        domain = "" if standard else "com.microsoft"
        self._proto.node.append(
            self._onnx.helper.make_node(operator, names, results, domain=domain, **attributes)
        )
        return [Value(self, name) for name in results]

    def constant(self, values: ArrayLike) -> Value:
        """Floats become float32."""
        array = np.asarray(values)
        if array.dtype.kind == "f":
            array = array.astype(np.float32, copy=False)
        tensor = self._proto.initializer.add(
            name=next(self._names), dims=array.shape, data_type=self._code(array.dtype)
        )
        if array.nbytes < 4 * _PAGE:
            tensor.raw_data = array.tobytes()
        else:
            self._weights.write(bytes(-self._weights.tell() % _PAGE))
            tensor.data_location = tensor.EXTERNAL
            tensor.external_data.add(key="location", value=self._weights_path.name)
            tensor.external_data.add(key="offset", value=str(self._weights.tell()))
            tensor.external_data.add(key="length", value=str(array.nbytes))
            self._weights.write(np.ascontiguousarray(array).data)
        return Value(self, tensor.name)

    def _code(self, dtype: DTypeLike) -> int:
        return self._onnx.helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
