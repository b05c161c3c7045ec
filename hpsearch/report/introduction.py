"""What a run says before its first trial, and the defaults that `hpsearch check` lists."""

from collections.abc import Iterator, Mapping
from itertools import compress
from typing import Any

from hpsearch.objectives.study import Study
from hpsearch.objectives.supervised.study import SupervisedStudy
from hpsearch.report.text import counted, first_few
from hpsearch.spec.study import StudySpec
from hpsearch.spec.writing import flow


def introduction(study: Study) -> list[str]:
    """How the data was read and split, and what will be searched."""
    names, plan = list(study.space.dimensions), "Running `model` once"
    if study.given_blend:
        plan = f"Training {counted(study.spec.search.trials or 1, 'setting')} of an earlier run"
    elif study.parts:
        sizes = {name: len(part.space.dimensions) for name, part in study.parts.items()}
        each = (f"{name} ({counted(size, 'hyperparameter')})" for name, size in sizes.items())
        plan = f"Searching {' and '.join(each)} by {study.spec.search.sampler}"
    elif names:
        searched = f"{counted(len(names), 'hyperparameter')} ({first_few(names, ', ')})"
        plan = f"Searching {searched} by {study.spec.search.sampler}"
    aim = f"{plan}, to {study.objectives}."
    if not isinstance(study, SupervisedStudy):
        return [aim]
    return [*_data_lines(study), aim, *_scale_lines(study), *_trend_lines(study)]


def default_lines(written: StudySpec, resolved: StudySpec) -> list[str]:
    """The values that `resolved` has and that the user did not write, by section."""
    given, filled = written.model_dump(exclude_unset=True), resolved.as_mapping()
    search = filled["search"] | {"start": counted(len(resolved.search.start), "setting")}
    if written.preprocess.numeric == "auto":
        given.pop("preprocess", None)
    shown = {
        "data": ["test"],
        "validation": ["folds", "holdout", "shuffle"],
        "preprocess": ["numeric", "trend"],
        "search": ["sampler", "pruner", "trials", *["start"] * bool(resolved.search.start)],
        "model": list(filled["model"]),
    }
    if not resolved.space:
        del shown["search"]
    top = ["seed", "metric", "final", "refit"] if resolved.data else ["seed"]
    lines = [f"  {key}: {flow(filled[key])}" for key in top if given.get(key) is None]
    for section, keys in shown.items():
        values = search if section == "search" else filled.get(section, {})
        unsaid = values.keys() - given.get(section, {})
        lines += _section(section, {key: values[key] for key in keys if key in unsaid})
    lines += _section("space", filled["space"] if written.space is None else {})
    return ["Defaults for what the study leaves out:", *lines] if lines else []


def _section(name: str, values: Mapping[str, Any]) -> Iterator[str]:
    if values:
        yield f"  {name}:"
        yield from (f"    {key}: {flow(value)}" for key, value in values.items())


def _data_lines(study: SupervisedStudy) -> list[str]:
    dataset, folds = study.dataset, study.folds
    schema = dataset.schema
    texts = f", {len(schema.text)} text" if schema.text else ""
    columns = f"{len(schema.numeric)} numeric{texts} and {len(schema.categorical)} other columns"
    if schema.image_shape:
        columns = f"images of {' × '.join(map(str, schema.image_shape))}"
    scheme = f"{len(folds)} folds" if len(folds) > 1 else f"{len(folds[0].y_val):,} of them"
    labelled = int(dataset.train.labelled.sum())
    unlabelled = len(dataset.train) - labelled
    others = f" with their labels ({unlabelled:,} more have none)" if unlabelled else ""
    widths = " and ".join(f"{each.folds[0].X.shape[1]:,}" for each in study.each_family)
    return [
        f"Read {dataset.rows:,} rows: {columns}, encoded as {widths} inputs.",
        *dataset.notes,
        f"{len(dataset.test or ()):,} rows are set aside for the test. "
        f"{labelled:,} train{others}, with validation on {scheme}.",
    ]


def _trend_lines(study: SupervisedStudy) -> list[str]:
    if (time := study.encoder.time) is None:
        return []
    names = first_few(list(compress(study.dataset.target.names, study.encoder.trends)), ", ")
    return [
        f"Predictions of {names} follow a linear trend in {time!r}. "
        "`preprocess: {trend: false}` turns that off."
    ]


def _scale_lines(study: SupervisedStudy) -> list[str]:
    scale = study.metric.outputs.scale
    if scale.floor is None or scale.edge is not None:
        return []
    learnt = "models learn the target's logarithm, and " if scale.shift else ""
    return [f"To suit that metric, {learnt}no prediction is below {min(scale.floor):.3g}."]
