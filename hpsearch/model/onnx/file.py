"""Making the ONNX file, and holding it to the Python model on rows made up to strain it."""

import json
import warnings
from collections.abc import Iterator
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime
import pandas as pd
from onnx import helper

from hpsearch.data.encoders.table import TableEncoder
from hpsearch.data.io.cells import quote_some
from hpsearch.model.boosting.estimator import BoostedTrees
from hpsearch.model.onnx import trees
from hpsearch.model.onnx.blend import model_outputs
from hpsearch.model.onnx.columns import IMAGES, InputColumns, input_type
from hpsearch.model.onnx.graph import Graph, described
from hpsearch.model.onnx.levels import HASH_DOMAIN, MOST_MATCHED, Vocabulary
from hpsearch.model.target_scale import RescaledModel
from hpsearch.model.tuned import TunedModel, blended_outputs, decided
from hpsearch.nn.fitted import FittedNetwork
from hpsearch.utils.atomic import replace_file
from hpsearch.utils.errors import InputError, SearchError

# The first with RegexFullMatch, which onnxruntime has had since 1.17.
_OPSETS, _IR_VERSION = {"": 20, "ai.onnx.ml": 2}, 9
_MOST_WEIGHTS = 500_000_000
_OR_SERVE = "`hpsearch serve-model` serves the model as it is."
TOLERANCE = 1e-4
"""The largest difference allowed, as a share of an output's range."""
CHECKED_ROWS = 400
_MISSING_SHARE, _SHARE_AT_A_SPLIT = 0.08, 0.01

Feed = dict[str, np.ndarray]


def export_model(model: TunedModel, output: Path) -> list[str]:
    """Write the file, and return what to tell the user."""
    content, notes = onnx_bytes(model)
    try:
        replace_file(output.resolve(), content)
    except OSError as error:
        raise InputError(f"cannot write {output}: {error.strerror}.") from None
    return [*notes, f"Wrote {output} ({len(content) / 1e6:.2g} MB)."]


def onnx_bytes(model: TunedModel) -> tuple[bytes, list[str]]:
    """The checked file's content, and notes on it."""
    refuse_what_has_no_graph(model)
    columns, ends = InputColumns(graph := Graph(), model), []
    notes = [f"Warning: {each}" for each in _warnings(columns)]
    if precise := columns.schema.precise:
        notes.append(f"A float would blur {quote_some(precise)}, so the graph takes doubles there.")
    for name, (value, shape) in model_outputs(columns, model).items():
        while name in model.encoder.schema.kinds:
            notes.append(f"Warning: A column is called {name!r}, so that output is {name + '_'!r}.")
            name += "_"
        graph.nodes.append(helper.make_node("Identity", [value.name], [name]))
        ends.append(described(graph.named(name, value.dtype), shape))
    hashes = any(each.hashes for each in columns.vocabularies.values())
    opsets = _OPSETS | ({HASH_DOMAIN: 1} if hashes else {})
    if has_trees := any(node.op_type == trees.OPERATOR for node in graph.nodes):
        opsets[trees.DOMAIN] = trees.OPSET
    made = helper.make_model(
        helper.make_graph(graph.nodes, "model", columns.descriptions(), ends, graph.constants),
        opset_imports=[helper.make_opsetid(*each) for each in opsets.items()],
        ir_version=_IR_VERSION + has_trees,
        producer_name="hpsearch",
        producer_version=version("hpsearch"),
    )
    helper.set_model_props(made, _metadata(model))
    worst = check(content := made.SerializeToString(), model, columns.vocabularies)
    agreement = f"On {CHECKED_ROWS} made-up rows it is within {worst:.0e} of the Python model."
    return content, [*notes, agreement]


def refuse_what_has_no_graph(model: TunedModel) -> None:
    schema = model.encoder.schema
    members = [m.model if isinstance(m, RescaledModel) else m for m, _, _ in model.members_]
    if others := [each for each in members if not isinstance(each, FittedNetwork | BoostedTrees)]:
        raise InputError(
            f"cannot export a {type(others[0]).__name__}: only networks and the boosting families "
            "have a graph. Run the study again with `final: compact`, and a network learns to "
            f"imitate it. {_OR_SERVE}"
        )
    if refused := [name for name in schema.kinds if not schema.kind_of(name).has_graph]:
        kinds = " and ".join(sorted({schema.kinds[name] for name in refused}))
        raise InputError(
            f"cannot export the {kinds} column(s) {quote_some(refused)}. In a new run, list them "
            f"in `data.drop`, or as `categorical` in `data.kinds`. {_OR_SERVE}"
        )
    spelt = schema.spellings.keys() | schema.rare_spellings.keys()
    if named := schema.named_levels or [n for n in schema.many_levels if n not in spelt]:
        raise InputError(
            f"cannot export the column(s) {quote_some(named)}, whose levels' names are read as "
            f"text. In a new run, list them as `categorical` in `data.kinds`. {_OR_SERVE}"
        )
    if sum(layer.size for each in members for layer in getattr(each, "coefs_", ())) > _MOST_WEIGHTS:
        raise InputError("an ONNX file may hold 2 GB. Run the study again with `final: compact`.")


def _warnings(columns: InputColumns) -> Iterator[str]:
    schema = columns.schema
    for name in schema.words:
        yield f"Column {name!r} takes only numbers, so its words become missing values."
    for name, vocabulary in columns.vocabularies.items():
        if len(vocabulary.named) > MOST_MATCHED:
            yield f"Column {name!r} has so many levels that each must be spelt as in training."


def _metadata(model: TunedModel) -> dict[str, str]:
    schema, target = model.encoder.schema, model.target
    classes = [None if each is None else each.tolist() for each in target.classes]
    facts: dict[str, Any] = {
        "targets": target.names,
        "classes": classes[0] if target.task != "multitask" else classes,
        "columns": {"images": schema.image_shape} if schema.image_shape else schema.kinds,
        "positive": target.positive_label,
        "threshold": model.threshold,
        "warning": model.caveat_,
    }
    known = {name: json.dumps(each) for name, each in facts.items() if each is not None}
    return {"version": version("hpsearch"), "task": target.task, **known}


def check(content: bytes, model: TunedModel, vocabularies: dict[str, Vocabulary]) -> float:
    """The largest difference, as a share of its output's range. Raises if that is too large."""
    feed = made_up_rows(model, vocabularies, np.random.default_rng(0))
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 3
    session = onnxruntime.InferenceSession(content, options, providers=["CPUExecutionProvider"])
    # Only the graph's rows are rounded, so that what an input's type loses is counted.
    schema = model.encoder.schema
    taken = {
        n: v if n not in schema.kinds else v.astype(input_type(schema, n)) for n, v in feed.items()
    }
    found, gaps = iter(session.run(None, taken)), [np.zeros(CHECKED_ROWS)]
    with warnings.catch_warnings(action="ignore"):
        outputs = blended_outputs(model, schema.columns_of(_for_python(model, feed)))
    parts = list(zip(model.outputs.by_target(outputs), decided(model, outputs), strict=True))
    if numbers := [part for part, _ in parts if part.shape[1] == 1]:
        wanted = np.hstack(numbers)
        ranges = np.maximum(np.ptp(wanted, axis=0), 0.01 * np.abs(wanted).max(axis=0) + 1e-30)
        gaps.append(np.max(np.abs(next(found) - wanted) / ranges, axis=1))
    for shares, labels in (each for each in parts if each[0].shape[1] > 1):
        own_labels, own_shares = next(found), next(found)
        gaps.append(np.abs(own_shares - shares).max(axis=1))
        gaps.append((own_labels != labels) & _are_clear(shares, model))
    # A score that is summed in another order may fall on the other side of a tree's split.
    splits_scores = any(each.level_codes and each.sparse_ for each in model.encoders_)
    worst = float(np.quantile(np.max(gaps, axis=0), 1 - _SHARE_AT_A_SPLIT * splits_scores))
    if not worst <= TOLERANCE:
        raise SearchError(
            f"the ONNX graph and the Python model differ by {worst:.2g} of an output's range, and "
            f"{TOLERANCE:g} is allowed, so nothing was written. `hpsearch serve-model` runs the "
            "Python model itself."
        )
    return worst


def made_up_rows(
    model: TunedModel, vocabularies: dict[str, Vocabulary], rng: np.random.Generator
) -> Feed:
    """Rows that are spread as training's, with missing values, unseen levels and odd spellings."""
    schema, encoder = model.encoder.schema, model.encoders_[0]
    if schema.image_shape:
        shape = CHECKED_ROWS, *schema.image_shape
        pixels = rng.random(shape) * (rng.random(shape) < 0.3) * schema.pixel_scale
        return {IMAGES: pixels.astype(np.float32)}
    places = {name: i for i, name in enumerate(encoder.lookups.numbers)}
    parts = [(name, part) for name, own in encoder.calendar_.items() for part in own]
    places |= {name: i for i, (name, part) in enumerate(parts, len(places)) if part == "elapsed"}
    feed = {}
    for name in schema.kinds:
        if (kind := schema.kind_of(name).encoded_as) == "categorical":
            values = rng.choice(np.array(_texts(vocabularies[name]), object), CHECKED_ROWS)
        elif kind == "boolean":
            values = rng.integers(2, size=CHECKED_ROWS)
        else:
            values = _numbers(encoder, places.get(name), rng)
            values = np.round(values.clip(-80_000, 80_000) * 86400) if kind == "date" else values
        missing = "" if kind == "categorical" else np.nan
        values = np.where(rng.random(CHECKED_ROWS) < _MISSING_SHARE, missing, values)
        feed[name] = values[:, None]
    return feed


def _texts(vocabulary: Vocabulary) -> list[str]:
    # Common levels stay common among many rare ones.
    named, rare = vocabulary.named[:MOST_MATCHED], vocabulary.rare[:MOST_MATCHED]
    levels = named * (1 + len(rare) // max(len(named), 1)) + rare
    odd = [f"  {each.swapcase()} " for each in levels if each.isascii() and len(each) > 2]
    unseen = ["a level that is new"] * (1 + len(levels) // 5)
    return [*levels, *odd[::2], *unseen, "N/A", *vocabulary.spellings[:MOST_MATCHED]]


def _numbers(encoder: TableEncoder, place: int | None, rng: np.random.Generator) -> np.ndarray:
    noise = rng.standard_t(5, CHECKED_ROWS)
    if place is None:
        return noise
    if encoder.numeric != "piecewise":
        return encoder.mean_[place] + encoder.scale_[place] * noise
    edges = rng.choice(encoder.piecewise_.edges_[place], CHECKED_ROWS)
    return edges + encoder.piecewise_.scale_[place] * 0.3 * noise * (rng.random(CHECKED_ROWS) < 0.8)


def _for_python(model: TunedModel, feed: Feed) -> Any:
    if model.encoder.schema.image_shape:
        return feed[IMAGES]
    columns = {name: values[:, 0] for name, values in feed.items()}
    dates = model.encoder.schema.encoded_as("date")
    return pd.DataFrame(columns | {name: pd.to_datetime(columns[name], unit="s") for name in dates})


def _are_clear(shares: np.ndarray, model: TunedModel) -> np.ndarray:
    """Which rows' labels do not hang on a rounding error."""
    if model.threshold is not None:
        return np.abs(shares[:, model.target.positive] - model.threshold) > TOLERANCE
    second, first = np.sort(shares, axis=1)[:, -2:].T
    return first - second > 2 * TOLERANCE
