"""Making, checking and writing the ONNX file."""

import json
from collections.abc import Iterator
from importlib.metadata import version
from pathlib import Path
from typing import Any

from onnx import helper

from hpsearch.data.io.cells import quote_some
from hpsearch.model.onnx.blend import model_outputs
from hpsearch.model.onnx.checking import CHECKED_ROWS, check
from hpsearch.model.onnx.columns import InputColumns
from hpsearch.model.onnx.graph import Graph, described
from hpsearch.model.onnx.levels import HASH_DOMAIN, MOST_MATCHED
from hpsearch.model.target_scale import LogScaleModel
from hpsearch.model.tuned import TunedModel
from hpsearch.nn.fitted import FittedNetwork
from hpsearch.utils.atomic import replace_file
from hpsearch.utils.errors import InputError

# The first with RegexFullMatch, which onnxruntime has had since 1.17.
_OPSETS, _IR_VERSION = {"": 20, "ai.onnx.ml": 2}, 9
_MOST_WEIGHTS = 500_000_000
_OR_SERVE = "`hpsearch serve-model` serves the model as it is."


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
    _refuse_what_has_no_graph(model)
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
    made = helper.make_model(
        helper.make_graph(graph.nodes, "model", columns.descriptions(), ends, graph.constants),
        opset_imports=[helper.make_opsetid(*each) for each in opsets.items()],
        ir_version=_IR_VERSION,
        producer_name="hpsearch",
        producer_version=version("hpsearch"),
    )
    helper.set_model_props(made, _metadata(model))
    worst = check(content := made.SerializeToString(), model, columns.vocabularies)
    agreement = f"On {CHECKED_ROWS} made-up rows it is within {worst:.0e} of the Python model."
    return content, [*notes, agreement]


def _refuse_what_has_no_graph(model: TunedModel) -> None:
    schema = model.encoder.schema
    members = [m.model if isinstance(m, LogScaleModel) else m for m, _, _ in model.members_]
    if others := [each for each in members if not isinstance(each, FittedNetwork)]:
        raise InputError(
            f"cannot export a {type(others[0]).__name__}: only networks have a graph. Run the "
            f"study again with `final: compact`, and a network learns to imitate it. {_OR_SERVE}"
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
    if sum(layer.size for each in members for layer in each.coefs_) > _MOST_WEIGHTS:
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
