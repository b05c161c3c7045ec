"""Writing an ONNX graph as expressions."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import count
from typing import Any

import numpy as np
from onnx import helper, numpy_helper
from onnx.helper import np_dtype_to_tensor_dtype


@dataclass(eq=False)
class Graph:
    nodes: list[Any] = field(default_factory=list)
    constants: list[Any] = field(default_factory=list)
    _numbers: Iterator[int] = field(default_factory=count)

    def branch(self) -> "Graph":
        """A graph for the inside of an `If`, which can use this graph's values."""
        return Graph([], self.constants, self._numbers)

    def named(self, name: str, dtype: Any) -> "Value":
        return Value(self, name, np.dtype(dtype))

    def constant(self, values: Any, dtype: Any) -> "Value":
        made = self._fresh(dtype)
        self.constants.append(numpy_helper.from_array(np.asarray(values, dtype), made.name))
        return made

    def add(self, operator: str, *inputs: Any, dtype: Any = None, **attributes: Any) -> "Value":
        """An input that is no `Value` becomes a constant like the last one that is."""
        like = [each.dtype for each in inputs if isinstance(each, Value)]
        given = [e if isinstance(e, Value) else self.constant(e, like[-1]) for e in inputs]
        made = self._fresh(like[-1] if dtype is None else dtype)
        names = [each.name for each in given]
        self.nodes.append(helper.make_node(operator, names, [made.name], **attributes))
        return made

    def side_by_side(self, parts: Sequence["Value"]) -> "Value":
        return parts[0] if len(parts) == 1 else self.add("Concat", *parts, axis=1)

    def _fresh(self, dtype: Any) -> "Value":
        # No column has two spaces in its name.
        return self.named(f"v  {next(self._numbers)}", dtype)


@dataclass(frozen=True)
class Value:
    """A tensor with a row for each row of the table."""

    graph: Graph
    name: str
    dtype: np.dtype

    def __add__(self, other: Any) -> "Value":
        return self.then("Add", other)

    def __sub__(self, other: Any) -> "Value":
        return self.then("Sub", other)

    def __mul__(self, other: Any) -> "Value":
        return self.then("Mul", other)

    def __truediv__(self, other: Any) -> "Value":
        return self.then("Div", other)

    def __matmul__(self, other: Any) -> "Value":
        return self.then("MatMul", other)

    def then(self, operator: str, *others: Any, **options: Any) -> "Value":
        return self.graph.add(operator, self, *others, **options)

    def test(self, operator: str, *others: Any, **attributes: Any) -> "Value":
        return self.then(operator, *others, dtype=bool, **attributes)

    def to(self, dtype: Any) -> "Value":
        code = np_dtype_to_tensor_dtype(np.dtype(dtype))
        return self if np.dtype(dtype) == self.dtype else self.then("Cast", dtype=dtype, to=code)

    def clipped(self, low: Any, high: Any) -> "Value":
        return self.then("Max", low).then("Min", high)

    def unless(self, condition: "Value", other: Any) -> "Value":
        """`other` where the condition holds."""
        return self.graph.add("Where", condition, other, self)

    def columns(self, places: Any) -> "Value":
        return self.then("Gather", self.graph.constant(places, np.int64), dtype=self.dtype, axis=1)

    def look_up(self, table: np.ndarray) -> "Value":
        """The rows of `table` at these positions."""
        return self.graph.add(
            "Gather", self.graph.constant(table, table.dtype), self, dtype=table.dtype
        )

    def row_sums(self) -> "Value":
        return self.then("ReduceSum", self.graph.constant([1], np.int64), dtype=self.dtype)

    def flat(self) -> "Value":
        """The values of shape [rows, 1], as [rows]."""
        return self.then("Squeeze", self.graph.constant([1], np.int64), dtype=self.dtype)


def described(value: Value, shape: Sequence[int | str] | None) -> Any:
    return helper.make_tensor_value_info(value.name, np_dtype_to_tensor_dtype(value.dtype), shape)
