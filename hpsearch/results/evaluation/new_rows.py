"""A saved model's score on new labelled rows, and how they differ from its training rows."""

import math
import os
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any, Literal

import numpy as np

from hpsearch.data.io.cells import quote_some
from hpsearch.data.labelled_file import LabelledFile
from hpsearch.data.rows import Rows
from hpsearch.data.structure.follow import regrouped
from hpsearch.model.metrics.metric import Metric
from hpsearch.model.target_scale import domain_problem
from hpsearch.model.tuned import TunedModel, blended_outputs
from hpsearch.results.evaluation.bootstrap import Bootstrap
from hpsearch.results.evaluation.drift import Drift, Reference, named_columns
from hpsearch.results.evaluation.model_drift import drift_by_the_model
from hpsearch.results.folder.models import model_of_run
from hpsearch.results.folder.run_folder import RunFolder
from hpsearch.results.folder.scored_test import ScoredTest
from hpsearch.results.summary import Interval, Record, Summary
from hpsearch.utils import run_files as files
from hpsearch.utils.errors import InputError

_FEW_UNITS = 20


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
    change: Literal["better", "worse"] | None
    """Where the score clearly differs from that one, and the two can be compared."""
    drift: list[Drift]
    learnt: float | None
    """About what share of the rows the model was trained on. None if the run cannot tell."""
    warnings: list[str]


def evaluate_model(
    run: str | os.PathLike[str], data: Any, *, sheet: str | None = None, trusted: Iterable[str] = ()
) -> NewScore:
    """Score a run's saved model on new labelled rows, as `hpsearch evaluate` does.

    Parameters
    ----------
    run : str or path
        A run folder, or the study file that made it.
    data : str, path, DataFrame or Table
        The rows, with the model's features and targets: a file, or a table from pandas, Polars
        or Arrow.
    sheet : str, optional
        The workbook's sheet.
    trusted : iterable of str, default=()
        Types that the model may hold, as for `load_model`.

    Returns
    -------
    record
        The study's `metric` and `direction`; the `value` on so many `rows`, with the `low` and
        `high` ends of its 95% interval; the run's own `test` score, and any clear `change`
        from it; the `drift`, as a `column` and its `evidence` each; the share of the rows that
        the model has `learnt`; and `warnings`.

    Raises
    ------
    ValueError
        If the run has no model, or the rows cannot be read or scored.

    Examples
    --------
    >>> from tempfile import TemporaryDirectory
    >>> from sklearn.datasets import load_diabetes
    >>> from hpsearch import evaluate_model, run_study
    >>> rows = load_diabetes(as_frame=True).frame
    >>> study = {"data": {"target": "target"}, "space": {}, "final": "best"}
    >>> with TemporaryDirectory() as folder:
    ...     result = run_study(study, folder, data=rows[:300])
    ...     found = evaluate_model(folder, rows[300:].assign(bmi=rows.bmi + 0.1))
    >>> found.rows, [each.column for each in found.drift]
    (142, ['bmi'])
    """
    folder, spec, summary = RunFolder.find(run := Path(run).expanduser())
    if spec.data is None:
        raise InputError(f"{folder.path} has no model to evaluate: only a study on data makes one.")
    model = model_of_run(run, trusted)
    file = LabelledFile.read(data, model.encoder.schema, model.target, spec.data, sheet)
    # The earlier formats have no such record, and inferred nothing.
    record = folder.resolved(spec.search.storage) if (folder / files.RESOLVED).exists() else None
    try:
        rows = file.rows(spec.data, spec.validation)
        if record and record.data:
            rows = regrouped(rows, record.data.inferred, file.table)
            file.warn_of_groups(record.data.inferred.entity)
        rows, unseen = _labelled(file, rows)
        score, is_comparable = _score(file, model, summary, rows, unseen)
    except InputError as error:
        raise InputError(f"{file.path.name}: {error}") from None
    drift, learnt = _drift(folder, file, model, summary, rows, unseen)
    time, test = file.name_of(spec.validation.time), summary.test
    return NewScore(
        **dict(score),
        metric=summary.metric,
        direction=summary.direction,
        test=None if test is None else Score(**test.model_dump()),
        change=_change(score, summary, learnt) if is_comparable else None,
        drift=[each for each in drift if each.column != time],  # New rows are bound to be later.
        learnt=learnt,
        warnings=[*filter(None, [model.caveat_]), *file.warnings, *_optimism(summary, learnt)],
    )


def _change(
    score: Score, summary: Summary, learnt: float | None
) -> Literal["better", "worse"] | None:
    test = summary.test
    if test is None or not (score.low > test.high or score.high < test.low):
        return None
    if (score.value > test.value) == (summary.direction == "minimize"):
        return "worse"  # Rows that were learnt only hide some of that.
    return None if learnt else "better"


def _optimism(summary: Summary, learnt: float | None) -> list[str]:
    """The reasons why the score may not hold in use."""
    reasons = []
    if learnt:
        reasons.append(
            f"The model learnt about {learnt:.0%} of these rows, so the score is optimistic."
        )
    if summary.leaks:
        reasons.append(
            f"The run suspects a leak in {quote_some(summary.leaks.columns)}. This score, like its "
            "test score, holds only if that is known at the time of prediction."
        )
    return reasons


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
) -> tuple[Score, bool]:
    """The score, and whether its rows are enough, and whole enough, to set beside the test's."""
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
    is_whole = bool(rows.labelled.all())
    outputs, rows = outputs[rows.labelled], rows.without_features().take(rows.labelled)
    if problem := domain_problem(metric.scorer, rows.y):
        raise InputError(f"{metric.name} cannot score these rows: {problem}.")
    scores = Bootstrap(metric, rows, {"model": [outputs]})
    is_one_class = model.target.task == "classification" and len(np.unique(rows.y)) == 1
    if math.isnan((found := scores.score("model")).value):
        why = "a class is missing" if model.target.task == "classification" else "they are too few"
        raise InputError(f"{metric.name} is undefined for these rows, since {why}.")
    if is_one_class:
        file.warnings.append("The rows all have one class, so the score says little of the others.")
    if scores.units < _FEW_UNITS:
        few = f"{scores.units} {scores.unit}(s)"
        file.warnings.append(f"With only {few}, the interval may be far too narrow.")
    is_comparable = is_whole and not is_one_class and scores.units >= _FEW_UNITS
    return Score(**dict(found), rows=len(rows)), is_comparable


def _drift(
    folder: RunFolder,
    file: LabelledFile,
    model: TunedModel,
    summary: Summary,
    rows: Rows,
    unseen: np.ndarray,
) -> tuple[list[Drift], float | None]:
    """The drifted columns, and the share of the rows that were learnt."""
    counts = [0 if each is None else len(each) for each in model.target.classes]
    rows = replace(rows, y=np.where(unseen, counts, rows.y.reshape(len(rows), -1)))
    try:
        reference = Reference.model_validate_json((folder / files.REFERENCE).read_bytes())
    except (OSError, ValueError):
        file.warnings.append(
            f"The run has no {files.REFERENCE}, so drift is judged only by what the model holds, "
            "and some is missed. `hpsearch refit` makes a run that has one."
        )
        test = None
        with suppress(Exception):  # Format 1 kept none, and damage raises errors of many kinds.
            test = ScoredTest.read(folder / files.SCORED_TEST).rows
        return list(
            drift_by_the_model(model, summary.data.rows if summary.data else 1, test, rows)
        ), None
    columns = dict(named_columns(rows, model.encoder.schema, model.target))
    learnt = None if reference.learnt is None else reference.learnt.share_of(rows)
    return reference.drift(columns, rows.groups), learnt
