"""A model's networks, their blend and its decisions as a graph."""

from collections.abc import Callable
from typing import Any

import numpy as np

from hpsearch.model.onnx.columns import ROWS, InputColumns
from hpsearch.model.onnx.encoding import encoded
from hpsearch.model.onnx.graph import Value
from hpsearch.model.target_scale import LogScaleModel, TargetScale
from hpsearch.model.tuned import TunedModel, numeric_targets
from hpsearch.nn.fitted import forward_parts

Outputs = dict[str, tuple[Value, list[int | str]]]
"""A graph's outputs by name, each with its shape."""

_ACTIVATIONS: dict[str, Callable[[Value], Value]] = {
    "identity": lambda z: z,
    "relu": lambda z: z.then("Relu"),
    "tanh": lambda z: z.then("Tanh"),
    "logistic": lambda z: z.then("Sigmoid"),
    "silu": lambda z: z * z.then("Sigmoid"),
    "mish": lambda z: z * z.then("Softplus").then("Tanh"),
}


def model_outputs(columns: InputColumns, model: TunedModel) -> Outputs:
    inputs = [encoded(columns, encoder) for encoder in model.encoders_]
    scale, terms = model.outputs.scale, []
    for member, weight, place in model.members_:
        heads = _member(member, inputs[place], scale)
        terms.append(heads if weight == 1 else [head * weight for head in heads])
    heads = [sum(others, first) for first, *others in zip(*terms, strict=True)]
    outputs: Outputs = {}
    if numbers := [head for head in heads if head.dtype == np.float64]:
        shape: list[int | str] = [ROWS, len(numeric_targets(model))]
        outputs["prediction"] = columns.graph.side_by_side(numbers), shape
    of_classes = (head for head in heads if head.dtype != np.float64)
    for name, classes in zip(model.target.names, model.target.classes, strict=True):
        if classes is not None:
            shares, ending = next(of_classes), f"_{name}" * (len(model.target.names) > 1)
            outputs[f"label{ending}"] = _label(shares, classes, model), [ROWS]
            outputs[f"probabilities{ending}"] = shares, [ROWS, len(classes)]
    return outputs


def _member(member: Any, inputs: Value, scale: TargetScale) -> list[Value]:
    """Each head's outputs: probabilities in float32, or numbers in float64."""
    if not isinstance(member, LogScaleModel):
        return [_bounded(head, scale) for head in _heads(member, inputs)]
    (logs,) = _heads(member.model, inputs)
    plain = logs.then("Min", scale.ceiling).then("Exp") - scale.shift
    return [_bounded(_bounded(plain, scale) * member.factor, scale)]


def _bounded(values: Value, scale: TargetScale) -> Value:
    if scale.floor is None:
        return values
    edge = scale.floor if scale.edge is None else scale.edge
    return values.unless(values.test("LessOrEqual", edge), scale.floor)


def _heads(network: Any, inputs: Value) -> list[Value]:
    waves, layers = forward_parts(network)
    if waves is not None:
        sources, heights, frequencies, phases = waves
        turns = inputs.columns(sources) * frequencies + phases
        inputs = inputs.graph.side_by_side([inputs, (turns * (2 * np.pi)).then("Cos") * heights])
    for depth, (weights, biases) in enumerate(layers):
        inputs = _ACTIVATIONS[network.activation](inputs) if depth else inputs
        inputs = inputs.then("Gemm", weights, biases)
    heads, start, is_lone = [], 0, len(network.heads_) == 1
    for place, (kind, _, units) in enumerate(network.heads_):
        scores = inputs if is_lone else inputs.columns(range(start, start := start + units))
        if kind == "linear":
            own = slice(None) if is_lone else place
            heads.append(
                scores.to(np.float64) * network.target_scale_[own] + network.target_mean_[own]
            )
        elif kind == "softmax":
            heads.append(scores.then("Softmax", axis=1))
        else:  # Logistic units are scaled to sum to 1, which their logarithms do without underflow.
            heads.append(scores.then("Neg").then("Softplus").then("Neg").then("Softmax", axis=1))
    return heads


def _label(shares: Value, classes: np.ndarray, model: TunedModel) -> Value:
    if model.threshold is None:
        codes = shares.then("ArgMax", dtype=np.int64, axis=1, keepdims=0)
    else:
        positive = model.target.positive
        is_called = shares.columns(positive).to(np.float64).test("GreaterOrEqual", model.threshold)
        codes = (is_called if positive else is_called.test("Not")).to(np.int64)
    return codes.look_up(classes.astype(object) if classes.dtype.kind == "U" else classes)
