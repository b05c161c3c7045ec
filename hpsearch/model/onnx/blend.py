"""A model as a graph: `TableEncoder.encode`, its members, their blend and its decisions."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

from hpsearch.data.columns.numeric import FLOAT32_MAX
from hpsearch.data.encoders.sparse import FARTHEST, SCORE_GAIN, SparseEncoder
from hpsearch.data.encoders.table import CYCLES, FARTHEST_TIME, STANDARD_LIMIT, TableEncoder
from hpsearch.data.piecewise import SOFT_LIMIT, PiecewiseColumns
from hpsearch.model.boosting.estimator import BoostedTrees
from hpsearch.model.onnx.columns import ROWS, InputColumns
from hpsearch.model.onnx.graph import Value
from hpsearch.model.onnx.levels import FIRST, MISSING, Vocabulary
from hpsearch.model.onnx.trees import boosted_outputs
from hpsearch.model.target_scale import RescaledModel, TargetScale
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
_SINGLE = np.float32


def model_outputs(columns: InputColumns, model: TunedModel) -> Outputs:
    inputs = [encoded(columns, encoder) for encoder in model.encoders_]
    scale, terms = model.outputs.scale, []
    for member, weight, place in model.members_:
        heads = _member(member, inputs[place], scale, model.outputs.widths[0])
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


def _member(member: Any, inputs: Value, scale: TargetScale, width: int) -> list[Value]:
    """Each head's outputs: probabilities in float32, or numbers in float64."""

    def heads(model: Any, inputs: Value) -> list[Value]:
        is_boosted = isinstance(model, BoostedTrees)
        return [boosted_outputs(model, inputs, width)] if is_boosted else _heads(model, inputs)

    if not isinstance(member, RescaledModel):
        return [_bounded(head, scale) for head in heads(member, inputs)]
    if (trend := member.trend) is None:
        (values,) = heads(member.model, inputs)
    else:
        last = member.model.n_features_in_ - 1
        times = inputs.columns([last])
        within = [inputs.columns(range(last)), times.clipped(trend.first, trend.last)]
        (values,) = heads(member.model, inputs.graph.side_by_side(within))
        values = values + times.to(np.float64) * trend.slopes
    if scale.shift:
        values = _bounded(values.then("Min", scale.ceiling).then("Exp") - scale.shift, scale)
    return [_bounded(values * member.factor, scale)]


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


def encoded(columns: InputColumns, encoder: TableEncoder) -> Value:
    graph, lookups = columns.graph, encoder.lookups
    if columns.schema.image_shape and encoder.numeric == "none":
        return columns.pixels.unless(columns.pixels.test("IsNaN"), 0)
    dates = [columns.date_part(n, part) for n, parts in encoder.calendar_.items() for part in parts]
    parts = []
    if sources := [*filter(None, [columns.numbers]), *dates]:
        numbers = graph.side_by_side(sources)
        bins = lookups.piecewise
        parts.append(_piecewise(numbers, bins) if bins else _scaled(numbers, encoder))
    for name, cycles in encoder.cycles_.items():
        parts += [_cycles(columns.date_part(name, "elapsed"), cycles)] if cycles else []
    if lookups.levels and any(encoder.level_widths_.values()):
        parts.append((_codes if encoder.level_codes else _one_hot)(columns, encoder))
    if len(lookups.step_sources):
        stepped = numbers.columns(lookups.step_sources)
        steps = stepped.test("Greater", lookups.step_thresholds).to(_SINGLE) - lookups.step_shares
        parts.append(steps.unless(stepped.test("IsNaN"), 0))
    plain = graph.side_by_side(parts)
    parts = [plain]
    if encoder.sparse_:
        parts += _many_levels(columns, encoder.sparse_, plain, encoder.is_linear)
    if encoder.time is not None:
        if encoder.time in encoder.calendar_:
            times = columns.date_part(encoder.time, "elapsed")
        else:
            times = numbers.columns([lookups.numbers.index(encoder.time)])
        since = ((times - encoder.latest_) / encoder.half_span_).unless(times.test("IsNaN"), 0)
        parts.append((since.clipped(-FARTHEST_TIME, FARTHEST_TIME) + 1).to(_SINGLE))
    return graph.side_by_side(parts)


def _piecewise(numbers: Value, bins: PiecewiseColumns) -> Value:
    # Only the subtraction needs doubles, and singles halve the rest.
    sources = numbers.columns(bins.source)
    cells = ((sources - bins.origin) / bins.unit).to(_SINGLE).clipped(bins.low, bins.high)
    softness = np.zeros(len(bins.source))
    softness[bins.values] = 1 / SOFT_LIMIT**2
    cells = cells * bins.height - bins.mean
    cells = cells / (cells * cells * softness + 1).then("Sqrt")
    return cells.unless(sources.test("IsNaN"), bins.when_missing)


def _scaled(numbers: Value, encoder: TableEncoder) -> Value:
    missing = numbers.test("IsNaN")
    values, limit = numbers.unless(missing, encoder.mean_), FLOAT32_MAX
    if encoder.numeric == "standard":
        values, limit = (values - encoder.mean_) / encoder.scale_, STANDARD_LIMIT
    values = values.clipped(-limit, limit).to(_SINGLE)
    parts = [values.unless(missing, np.nan) if encoder.keep_missing else values]
    parts += [missing.to(_SINGLE).columns(encoder.with_gaps_)] if len(encoder.with_gaps_) else []
    return numbers.graph.side_by_side(parts)


def _cycles(elapsed: Value, cycles: list[str]) -> Value:
    """Each cycle's sine, and then its cosine."""
    turns = elapsed / np.repeat([CYCLES[each] for each in cycles], 2) + [0, 0.25] * len(cycles)
    angles = ((turns - turns.then("Floor")) * (2 * np.pi)).to(_SINGLE)
    return angles.then("Sin").unless(angles.test("IsNaN"), 0)


def _places(columns: InputColumns, encoder: TableEncoder, spare: int) -> Value:
    """Each level's place among the inputs, or its code. One that has neither gets `spare`."""
    tables = {}
    for name, places, other in encoder.lookups.levels:
        levels = _by_number(columns.vocabularies[name])
        tables[name] = [places.get(level, spare if other is None else other) for level in levels]
    ordered = [tables[name] for name in columns.vocabularies]
    offsets = np.cumsum([0, *map(len, ordered)])[:-1]
    return (columns.levels + offsets).look_up(np.concatenate(ordered).astype(np.int64))


def _codes(columns: InputColumns, encoder: TableEncoder) -> Value:
    return _places(columns, encoder, -1).to(_SINGLE)


def _one_hot(columns: InputColumns, encoder: TableEncoder) -> Value:
    """A level with no input of its own marks a spare one, which is then dropped."""
    width, end = sum(encoder.level_widths_.values()), encoder.lookups.steps.start
    marked = _places(columns, encoder, spare=end) - (end - width)
    ones = marked.to(_SINGLE) * 0 + 1
    zeros = ones.columns([0]) * np.zeros(width + 1)
    every = zeros.then("ScatterElements", marked, ones, axis=1)
    return every.then(
        "Slice", *(columns.graph.constant([n], np.int64) for n in (0, width, 1)), dtype=_SINGLE
    )


def _many_levels(
    columns: InputColumns, sparse: SparseEncoder, plain: Value, is_linear: np.ndarray
) -> list[Value]:
    """Each column's frequency and target means, and then the linear model's scores."""
    parts, scores, start = [], None, int(np.sum(is_linear))
    if sparse.outputs:
        coefficients = sparse.coefficients.astype(_SINGLE)
        inputs = plain.columns(np.flatnonzero(is_linear))
        scaled = ((inputs - sparse.centre) / sparse.scale).unless(inputs.test("IsNaN"), 0)
        scaled = scaled.clipped(-FARTHEST, FARTHEST)
        scores = scaled @ coefficients[:start]
    for name, table in sparse.levels.items():
        numbers = columns.levels.columns(list(columns.vocabularies).index(name))
        every = pd.Series(pd.Categorical(_by_number(columns.vocabularies[name])))
        parts.append(numbers.look_up(table.encode(every).astype(_SINGLE)))
        if scores is not None:
            own = coefficients[start : (start := start + len(table.keys))]
            scores = scores + numbers.look_up(np.asarray(table.one_hot(every) @ own, _SINGLE))
    return parts if scores is None else [*parts, scores * SCORE_GAIN]


def _by_number(vocabulary: Vocabulary) -> list[str | None]:
    """The level that each number stands for. No level has two spaces in it."""
    special = [None if number == MISSING else "never  seen" for number in range(FIRST)]
    return [*special, *vocabulary.named, *vocabulary.rare]
