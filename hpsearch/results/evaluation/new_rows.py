"""A saved model's score on new labelled rows, and how they differ from its training rows."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from scipy.special import ndtri

from hpsearch.data.columns.hashing import are_among
from hpsearch.data.io.cells import quote_some
from hpsearch.data.labelled_file import LabelledFile
from hpsearch.data.piecewise import bin_height
from hpsearch.data.rows import Rows
from hpsearch.model.metrics.metric import Metric
from hpsearch.model.tuned import TunedModel, blended_outputs
from hpsearch.results.evaluation.bootstrap import Bootstrap
from hpsearch.results.evaluation.drift import (
    FALSE_ALARMS,
    Drift,
    Reference,
    Shares,
    drift_in,
    named_columns,
)
from hpsearch.results.folder.models import model_of_run
from hpsearch.results.folder.run_folder import RunFolder
from hpsearch.results.folder.scored_test import ScoredTest
from hpsearch.results.summary import Interval, Record, Summary
from hpsearch.spec.dimensions import show
from hpsearch.utils import run_files as files
from hpsearch.utils.errors import InputError

_FEW_UNITS = 20
_ROWS_FOR_BINS = 2000
_MOST_DEVIATIONS, _LEAST_SHIFT = 4.0, 0.3


class Score(Interval):
    rows: int


class NewScore(Record):
    """What `hpsearch evaluate` finds. `low` and `high` are the ends of a 95% interval."""

    metric: str
    direction: str
    value: float
    low: float
    high: float
    rows: int
    test: Score | None
    """The run's own test score."""
    drift: list[Drift]
    learnt: float | None
    """About what share of the rows the model was trained on. None if the run cannot tell."""
    warnings: list[str]


def evaluate_file(
    run: Path, path: Path, sheet: str | None = None, trusted: Iterable[str] = ()
) -> NewScore:
    folder, spec, summary = RunFolder.find(run)
    model = model_of_run(run, trusted)
    assert spec.data is not None
    file = LabelledFile.read(path, model.encoder.schema, model.target, spec.data, sheet)
    try:
        rows, unseen = _labelled(file, file.rows(spec.data.weight, spec.validation.group))
        score = _score(file, model, summary, rows, unseen)
    except InputError as error:
        raise InputError(f"{path.name}: {error}") from None
    drift, learnt = _drift(folder, file, model, summary, rows, unseen, spec.validation.time)
    if learnt:
        file.warnings.append(
            f"The model learnt about {learnt:.0%} of these rows, so the score is optimistic."
        )
    return NewScore(
        **dict(score),
        metric=summary.metric,
        direction=summary.direction,
        test=summary.test and Score(**summary.test.model_dump()),
        drift=drift,
        learnt=learnt,
        warnings=[*filter(None, [model.caveat_]), *file.warnings],
    )


def _labelled(file: LabelledFile, rows: Rows) -> tuple[Rows, np.ndarray]:
    """The rows that have a target and a weight, and which of their classes are unseen ones."""
    unseen, labels = file.unseen_labels()
    if not rows.labelled.any():
        detail = f" Training had no class {quote_some(labels)}." if labels else ""
        raise InputError(f"no row has a known target.{detail}")
    counted = rows.labelled | unseen.any(axis=1)
    if lost := int((~counted).sum()):
        file.warnings.append(f"{lost:,} of {len(rows):,} rows have no target, and are left out.")
    if rows.weights is not None:
        counted &= rows.weights > 0
    return rows.take(np.flatnonzero(counted)), unseen[counted]


def _score(
    file: LabelledFile, model: TunedModel, summary: Summary, rows: Rows, unseen: np.ndarray
) -> Score:
    metric = Metric.named(summary.metric, summary.direction, model.outputs, model.target.positive)
    outputs = metric.judged(blended_outputs(model, rows.X), model.threshold)
    if unseen.any():
        fate = "are left out of the score, which has no value for them"
        if metric.name == "accuracy":
            wrong = (outputs.argmax(axis=1) + 1) % outputs.shape[1]
            rows, fate = replace(rows, y=np.where(unseen[:, 0], wrong, rows.y)), "count as errors"
        file.warnings.append(
            f"{unseen.any(axis=1).sum():,} of {len(rows):,} rows have a class that training never "
            f"saw: {quote_some(file.unseen_labels()[1])}. The model never predicts it. They {fate}."
        )
    outputs, rows = outputs[rows.labelled], rows.without_features().take(rows.labelled)
    scores = Bootstrap(metric, rows, {"model": [outputs]})
    is_one_class = model.target.task == "classification" and len(np.unique(rows.y)) == 1
    if math.isnan((found := scores.score("model")).value):
        why = "which lack a class" if model.target.task == "classification" else "or their targets"
        raise InputError(f"{metric.name} is undefined for these rows, {why}. Give more of them.")
    if is_one_class:
        file.warnings.append("The rows all have one class, so the score says little of the others.")
    if scores.units < _FEW_UNITS:
        file.warnings.append(f"With only {scores.units} {scores.unit}(s), the interval is rough.")
    return Score(**dict(found), rows=len(rows))


def _drift(
    folder: RunFolder,
    file: LabelledFile,
    model: TunedModel,
    summary: Summary,
    rows: Rows,
    unseen: np.ndarray,
    time: int | str | None,
) -> tuple[list[Drift], float | None]:
    """The drifted columns, and the share of the rows that were learnt."""
    schema, target = model.encoder.schema, model.target
    counts = [0 if each is None else len(each) for each in target.classes]
    y = np.where(unseen, counts, rows.y.reshape(len(rows), -1))
    columns = dict(named_columns(replace(rows, y=y), schema, target))
    try:
        reference = Reference.model_validate_json((folder / files.REFERENCE).read_bytes())
    except (OSError, ValueError):
        file.warnings.append(
            f"The run has no {files.REFERENCE}, so drift is judged only by what the model holds, "
            "and some is missed. `hpsearch refit` makes a run that has one."
        )
        columns.pop(file.name_of(time) or "", None)
        trained = (summary.data.rows if summary.data else 0) * 0.6  # At least a fold's rows.
        units = len(rows) if rows.groups is None else len(np.unique(rows.groups))
        share = units / len(rows)
        return [
            *_target_drift(folder, model, columns, rows),
            *_drift_by_the_encoder(model, columns, rows, trained * share, units),
        ], None
    return reference.drift(columns, rows.groups), reference.learnt and reference.learnt.share_of(
        rows
    )


def _target_drift(
    folder: RunFolder, model: TunedModel, columns: dict[str, Any], rows: Rows
) -> list[Drift]:
    """The drift of the targets from those of the test rows, if the run kept them."""
    try:
        test = ScoredTest.read(folder / files.SCORED_TEST).rows
    except Exception:  # Damage raises errors of many kinds.
        return []
    bare = replace(model.encoder.schema, kinds={})
    return Reference.of(test, bare, model.target, None).drift(columns, rows.groups)


def _drift_by_the_encoder(
    model: TunedModel, columns: dict[str, Any], rows: Rows, trained: float, units: int
) -> Iterator[Drift]:
    """Unseen levels, and numbers that have moved from the encoder's bins or means."""
    encoder = model.encoders_[0]
    schema, level = encoder.schema, FALSE_ALARMS / len(columns)
    for name in sorted(schema.levels.keys() & columns.keys() - {*schema.many_levels}):
        values, known = columns[name], schema.levels[name]
        is_new = np.append(~are_among(values.categories, known), False)[values.codes]
        # At worst, nearly all the levels had one row each.
        old = Shares(np.array([min(len(known) / trained, 1)]), trained)
        if is_new.mean() > old.values[0]:
            new = Shares(np.array([is_new.mean()]), units)
            for each in drift_in(name, ["new values"], old, new, level):
                yield Drift(column=name, evidence=each.evidence.partition(",")[0])
    for i, name in enumerate(schema.encoded_as("numeric", "boolean")):
        if name not in columns or not len(known := columns[name][np.isfinite(columns[name])]):
            continue
        count = len(known) * units / len(rows)
        if encoder.numeric != "piecewise":
            # Clipped, so that an outlier is no drift.
            scores = (known - encoder.mean_[i]) / encoder.scale_[i]
            shift = abs(scores.clip(-_MOST_DEVIATIONS, _MOST_DEVIATIONS).mean())
            noise = -ndtri(level / 10) * math.sqrt(1 / count + 1 / trained)
            if shift > max(noise, _LEAST_SHIFT):
                evidence = f"a mean of {show(float(known.mean()))}, against "
                yield Drift(column=name, evidence=evidence + show(float(encoder.mean_[i])))
        elif len(edges := encoder.piecewise_.edges_[i]) > 1:
            means = encoder.piecewise_.ramp_means_[i] / bin_height(len(edges) - 1)
            bins = ((known[:, None] - edges[:-1]) / np.diff(edges)).clip(0, 1).mean(axis=0)
            subjects = [f"above about {show(float(e))}" for e in (edges[:-1] + edges[1:]) / 2]
            old = Shares(means.clip(0, 1), min(trained, _ROWS_FOR_BINS / 2))
            yield from drift_in(name, subjects, old, Shares(bins, count), level / len(bins))
