"""Runs side by side, on the test rows that they share."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import reduce
from itertools import combinations
from pathlib import Path

import numpy as np

from hpsearch.data.dataset import load_dataset
from hpsearch.model.metrics.metric import Metric
from hpsearch.model.tuned import blended_outputs
from hpsearch.results.evaluation.bootstrap import Bootstrap
from hpsearch.results.folder.models import load_model
from hpsearch.results.folder.run_folder import RunFolder
from hpsearch.results.folder.scored_test import ScoredTest
from hpsearch.results.summary import Interval, Record, Summary
from hpsearch.spec.study import StudySpec
from hpsearch.utils.errors import InputError
from hpsearch.utils.run_files import SCORED_TEST

_LEAST_FOR_A_VERDICT = 5


class RunScore(Interval):
    run: str
    name: str
    """The study's."""


class Difference(Interval):
    """How much better `run` is than `other`. Above zero is better, whatever the metric."""

    run: str
    other: str
    better: str | None
    """One of the two, if the interval leaves out zero."""


class SideBySide(Record):
    metric: str
    direction: str
    rows: int
    runs: list[RunScore]
    differences: list[Difference]
    warnings: list[str]


@dataclass(frozen=True)
class _Entrant:
    label: str
    summary: Summary
    test: ScoredTest


def compare_runs(paths: Sequence[Path], trusted: Iterable[str] = ()) -> SideBySide:
    """`trusted` is for the models of runs that kept no outputs."""
    if len(paths) < 2:
        raise InputError("name at least two runs to compare.")
    entrants = [_entrant(path, list(trusted)) for path in paths]
    for one, other in combinations(entrants, 2):
        _check_pair(one, other)
    first, tests = entrants[0], [each.test for each in entrants]
    shared = reduce(np.intersect1d, (test.scored for test in tests))
    # If any run knows that rows belong together, they do.
    groups = next((test.rows.groups for test in tests if test.rows.groups is not None), None)
    outputs = {
        each.label: [each.test.outputs[np.searchsorted(each.test.scored, shared)]]
        for each in entrants
    }
    rows = replace(first.test.rows, groups=groups)
    scores, warnings = Bootstrap(first.test.metric, rows.take(shared), outputs), []
    if len(shared) < len(rows):
        warnings.append(
            f"Only {len(shared):,} of {len(rows):,} test rows were scored by every run."
        )
    if scores.units < _LEAST_FOR_A_VERDICT:
        warnings.append(f"The test has only {scores.units} {scores.unit}(s): too few to judge by.")
    return SideBySide(
        metric=first.summary.metric,
        direction=first.summary.direction,
        rows=len(shared),
        runs=[
            RunScore(**dict(scores.score(each.label)), run=each.label, name=each.summary.name)
            for each in entrants
        ],
        differences=[_difference(scores, b.label, a.label) for a, b in combinations(entrants, 2)],
        warnings=warnings,
    )


def _difference(scores: Bootstrap, run: str, other: str) -> Difference:
    gain = scores.gain(run, other)
    better = run if gain.low > 0 else other if gain.high < 0 else None
    is_judged = scores.units >= _LEAST_FOR_A_VERDICT
    return Difference(**dict(gain), run=run, other=other, better=better if is_judged else None)


def _check_pair(one: _Entrant, other: _Entrant) -> None:
    a, b, metrics = one.test, other.test, (one.summary.metric, other.summary.metric)
    weights = [np.ones(len(t.rows)) if t.rows.weights is None else t.rows.weights for t in (a, b)]
    if metrics[0] != metrics[1]:
        problem = f"their metrics differ ({' and '.join(metrics)}). Give both the same `metric`"
    elif not a.has_the_rows_of(b):
        sizes = f" ({len(a.rows):,} and {len(b.rows):,})" if len(a.rows) != len(b.rows) else ""
        problem = (
            f"their test rows or targets differ{sizes}. Give both the same data, target, `seed` "
            "and `data.test`, and the same groups, time and shuffling"
        )
    elif a.about["classes"] != b.about["classes"]:
        problem = "their targets have different classes. Run both afresh on the same data"
    elif a.metric.is_about_one_class and a.about["positive"] != b.about["positive"]:
        problem = (
            f"their metrics differ: {metrics[0]} is about {a.about['positive']!r} in one and "
            f"{b.about['positive']!r} in the other. Give both the same `data.positive`"
        )
    elif not np.allclose(weights[0] / weights[0].sum(), weights[1] / weights[1].sum(), atol=0):
        problem = "they weigh the test rows differently. Give both the same `data.weight`"
    else:
        return
    raise InputError(f"cannot compare {one.label} with {other.label}: {problem}.")


def _entrant(path: Path, trusted: list[str]) -> _Entrant:
    folder, spec, summary = RunFolder.find(path)
    if summary.concluded is None:
        raise InputError(f"cannot compare {path}: it has not ended. Run it to its end first.")
    if summary.test is None:
        raise InputError(
            f"cannot compare {path}: it has no test score. That takes a study on data, with "
            "test rows and a final model."
        )
    try:
        test = ScoredTest.read(folder / SCORED_TEST)
    except Exception as error:  # Damage raises errors of many kinds.
        lack = "is missing" if isinstance(error, FileNotFoundError) else "is damaged"
        why = f"its {SCORED_TEST} {lack}"
        try:
            test = _scored_again(folder, spec, summary, trusted)
        except InputError as cause:
            raise InputError(
                f"cannot compare {path}: {why}, so its model must predict the test rows again, "
                f"but {cause}"
            ) from None
    return _Entrant(str(path), summary, test)


def _scored_again(
    folder: RunFolder, spec: StudySpec, summary: Summary, trusted: list[str]
) -> ScoredTest:
    assert spec.data is not None
    assert summary.test is not None
    if summary.model and summary.model.learnt_test_rows:
        raise InputError("it has learnt them. Delete the model, and run the study again.")
    model = load_model(folder.path, trusted)
    keep_unlabelled = bool(getattr(model.estimator, "reconstruction", 0))
    resolved = folder.resolved(spec.search.storage)
    dataset = load_dataset(
        spec.data, spec.validation, spec.seed, keep_unlabelled, resolved.data if resolved else None
    )
    dataset = dataset.with_time_as_a_feature() if model.encoder.time else dataset
    rows, changed = dataset.test, InputError("the data has changed since it ran.")
    if rows is None or dataset.schema.kinds != model.encoder.schema.kinds:
        raise changed
    metric = Metric.named(summary.metric, summary.direction, model.outputs, model.target.positive)
    outputs = metric.judged(blended_outputs(model, rows.X), model.threshold)
    try:
        value = metric.of(rows.y, outputs, rows.weights)
    except (ValueError, IndexError):  # The classes are others.
        raise changed from None
    if len(rows) != summary.test.rows or not math.isclose(value, summary.test.value, rel_tol=1e-4):
        raise changed
    return ScoredTest.of(spec, dataset, metric, np.arange(len(rows)), outputs)
