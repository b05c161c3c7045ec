"""`hpsearch init`: a short, commented study file for a data file."""

import textwrap
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from hpsearch.objectives.prepare import prepare
from hpsearch.objectives.study import Study
from hpsearch.objectives.supervised.study import SupervisedStudy
from hpsearch.spec.source import StudySource
from hpsearch.spec.writing import flow
from hpsearch.utils.terminal import printable


def starter_text(data: Path, targets: Sequence[str], overrides: Sequence[str]) -> str:
    # An absolute path holds wherever the file is saved.
    target = targets[0] if len(targets) == 1 else targets or None
    written = {"path": str(data.absolute()), "target": target}
    source = StudySource({"data": written}, overrides)
    with source.locating_errors():
        study = prepare(source.spec, Path())
    given = source.spec.model_dump(mode="json", exclude_unset=True, exclude={"directory"})
    others = [f"{key}: {flow(value)}" for key, value in given.items() if key != "data"]
    lines = [*_data_section(study, given["data"]), *others, "", *_defaults(study, given)]
    return "\n".join(lines) + "\n"


def _data_section(study: Study, given: dict[str, Any]) -> list[str]:
    assert isinstance(study, SupervisedStudy)
    dataset, names = study.dataset, study.dataset.target.names
    schema, task = dataset.schema, dataset.target.task
    texts = f", {len(schema.text)} text" if schema.text else ""
    facts = (
        f"{dataset.rows:,} rows, with {len(schema.numeric)} numeric{texts} and "
        f"{len(schema.categorical)} other columns to learn from."
    )
    if schema.image_shape:
        facts = f"{dataset.rows:,} images to learn from."
    shown = given | {"target": names[0] if len(names) == 1 else names}
    shown |= {} if task == "multitask" else {"task": task}
    reasons = dict.fromkeys(shown.pop("drop", ()), "as asked") | dataset.left_out
    lines = [
        *_comment(f"{facts} Try this file with `hpsearch check`, then `hpsearch run`."),
        "data:",
        *(f"  {key}: {flow(value)}" for key, value in shown.items()),
    ]
    if reasons:
        lines.append("  drop:")
        lines += [f"    - {flow(name)}  # {_one_line(why)}" for name, why in reasons.items()]
    for remark in [*dataset.notes, *study.cuts, *(f"Warning: {each}" for each in study.warnings)]:
        lines += _comment(remark, indent="  ")
    return lines


def _defaults(study: Study, given: dict[str, Any]) -> list[str]:
    spec = study.spec.as_mapping()
    scheme = {key: value for key, value in spec["validation"].items() if key != "shuffle"}
    network = {
        key: spec["model"][key]
        for key in ("hidden_layer_sizes", "max_iter")
        if key in spec["model"]
    }
    space = [
        f"  {name}: {flow(each if isinstance(each, list) else _plain_range(each))}"
        for name, each in spec["space"].items()
    ]
    sections = {
        "validation": [
            f"validation: {flow(scheme)}  # group and time: a COLUMN, or none; else inferred"
        ],
        "metric": [f"metric: {spec['metric']}"],
        "model": [f"model: {flow(network)}"],
        "space": ["space:", *space],
        "search": [f"search: {{trials: {spec['search'].get('trials')}}}  # or `time_limit: 10m`"],
        "final": [f"final: {spec['final']}  # best, ensemble or none"],
    }
    lines = [f"# {line}" for key, each in sections.items() if key not in given for line in each]
    return ["# The defaults for this data. Uncomment one to change it.", *lines]


def _plain_range(written: dict[str, Any]) -> dict[str, Any]:
    return {key: each for key, each in written.items() if key != "type" and each != "linear"}


def _one_line(text: str) -> str:
    return printable(" ".join(text.split()))


def _comment(text: str, indent: str = "") -> list[str]:
    return [f"{indent}# {line}" for line in textwrap.wrap(_one_line(text), 94)]
