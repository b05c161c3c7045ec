"""Evaluating the final model: one look at the test rows, a verdict, and which columns matter."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from hpsearch.data.rows import Rows
from hpsearch.final.model import FinalModel, Member, encoder_of, fold_average, threshold_of
from hpsearch.final.tasks import TaskRun
from hpsearch.model.intervals import REPORTED_LEVEL
from hpsearch.model.tuned import TunedModel, interval_bounds, numeric_targets
from hpsearch.objectives.supervised.study import SupervisedStudy
from hpsearch.results.evaluation import leaks
from hpsearch.results.evaluation.bootstrap import Bootstrap
from hpsearch.results.evaluation.diagnosis import beats_chance, with_errors
from hpsearch.results.evaluation.feature_importance import FeatureImportance, feature_importance
from hpsearch.results.evaluation.verdict import BLEND, CONSTANT, MODEL, UNTUNED, Comparison, decide
from hpsearch.results.folder.scored_test import ScoredTest
from hpsearch.results.summary import (
    Baseline,
    Decision,
    Diagnostics,
    FamilyResult,
    Leaks,
    TestScore,
    Verdict,
)
from hpsearch.utils import clock

_Blends = Mapping[str, Sequence[Sequence[Member]]]
"""One blend for each seed, by name."""
_Outputs = dict[str, list[np.ndarray]]

_FAMILY = "family "
_FIRST_BLOCK = 250
_CELLS_A_BLOCK = 1 << 24
_BLOCK_GROWTH = 4


@dataclass
class Evaluation:
    """What is known of the winner. Without a final model, that is only its diagnostics."""

    diagnostics: Diagnostics
    test: TestScore | None = None
    scored_test: ScoredTest | None = None
    verdict: Verdict | None = None
    leaks: Leaks | None = None
    family_scores: Bootstrap | None = None
    """The scores of each family's best trial, under the family's name."""
    families: list[FamilyResult] = field(default_factory=list)
    decision: Decision | None = None
    importance: FeatureImportance = field(default_factory=FeatureImportance)
    cuts: list[str] = field(default_factory=list)


def evaluate(
    final: FinalModel,
    compared: Comparison,
    diagnostics: Diagnostics,
    look: int,
    deadline: float,
    extras_deadline: Callable[[], float],
) -> Evaluation:
    """Score the model, in the study's `look`-th look at the test rows.

    Past `deadline`, fewer of them are scored. `extras_deadline` is for the feature importance.
    """
    study, held, threshold = final.study, final.out_of_fold, final.tuned.threshold
    metric, found = study.metric, Evaluation(diagnostics, cuts=list(final.cuts))
    is_skilled = beats_chance(diagnostics, study.direction)
    shown = {"validation": (held.rows(study), held.outputs)} if metric.rule else {}
    families = final.selection.family_runs if final.selection else {}
    if study.dataset.test is not None:
        sides = compared.sides | {_FAMILY + name: [run] for name, run in families.items()}
        scored, outputs = _test_outputs(final, study.dataset.test, sides, deadline)
        rows, own = shown["test"] = study.dataset.test.take(scored), outputs[MODEL][0]
        if theirs := {name: outputs.pop(_FAMILY + name) for name in families}:
            found.family_scores = Bootstrap(metric.plain, rows, theirs, deadline)
        for name in outputs.keys() & {MODEL, BLEND}:
            outputs[name] = [metric.judged(outputs[name][0], threshold)]
        found.scored_test = ScoredTest.of(
            study.spec, study.dataset, metric.plain, scored, outputs[MODEL][0]
        )
        scores = Bootstrap(metric.plain, rows, outputs, deadline)
        found.verdict = decide(scores, compared, "test", is_skilled)
        found.test = _test_score(scores, len(rows), look, _coverage(final.tuned, rows, own))
        found.leaks = leaks.leaks_of(study, final, scores)
        if len(rows) < len(study.dataset.test):
            found.cuts.append(f"There was time to score only {len(rows):,} of the test rows.")
    elif compared.winner:
        run = compared.winner[0]
        rows = study.dataset.train.take(study.folds.validation_rows(run.job.fidelity))
        diagnostics = with_errors(diagnostics, study, rows.y, run.result.outputs, "validation")
        found.verdict = _validation_verdict(study, rows, compared, is_skilled, deadline)
        if theirs := {n: [_as_judged(study, r, r.result.outputs)] for n, r in families.items()}:
            found.family_scores = Bootstrap(metric.plain, rows, theirs, deadline)
    if study.dataset.test is None:
        found.leaks = leaks.leaks_of(study, final, leaks.validation_scores(final, deadline))
    if shown:  # The threshold is the blend's, and so must the confusion matrix be.
        name, (rows, own) = [*shown.items()][-1]
        diagnostics = with_errors(diagnostics, study, rows.y, metric.called(own, threshold), name)

    charts = {}
    if metric.rule and threshold is not None:
        judged = {name: metric.scored(*each) for name, each in shown.items()}
        found.decision = Decision(**metric.rule.outcome(threshold, judged.get("test")))
        charts = metric.rule.curves(threshold, judged)
    found.importance = feature_importance(study, held, extras_deadline(), threshold)
    update = {"column_effects": found.importance.effects, **charts}
    found.diagnostics = diagnostics.model_copy(update=update)
    return found


def _test_score(scores: Bootstrap, rows: int, look: int, coverage: float | None) -> TestScore:
    baselines: dict[str, Any] = {UNTUNED: None}
    for name in scores.names - {MODEL, leaks.WITHOUT}:  # They are named as the record's fields.
        baselines[name] = Baseline(**dict(scores.score(name)), gain=scores.gain(MODEL, name))
    own = dict(scores.score(MODEL))
    groups = scores.units if scores.unit == "group" else None
    return TestScore(**own, **baselines, rows=rows, groups=groups, looks=look, coverage=coverage)


def _coverage(model: TunedModel, rows: Rows, outputs: np.ndarray) -> float | None:
    """The share of the rows' numeric targets that lie inside their prediction intervals."""
    if not hasattr(model, "intervals_"):
        return None
    low, high = interval_bounds(model, rows.X, outputs, REPORTED_LEVEL)[0].transpose(2, 0, 1)
    truth = rows.y.reshape(len(rows), -1)[:, numeric_targets(model)]
    known = ~np.isnan(truth)
    return float(((low <= truth) & (truth <= high))[known].mean()) if known.any() else None


def _validation_verdict(
    study: SupervisedStudy, rows: Rows, compared: Comparison, is_skilled: bool, deadline: float
) -> Verdict | None:
    """The verdict without test rows, which can judge only the tuning."""
    if compared.obstacle:
        return compared.obstacle if compared.obstacle.kind == "untuned_won" else None
    outputs = {
        name: [_as_judged(study, run, run.result.outputs) for run in runs]
        for name, runs in compared.sides.items()
    }
    scores = Bootstrap(study.metric.plain, rows, outputs, deadline)
    return decide(scores, compared, "validation", is_skilled)


def _as_judged(study: SupervisedStudy, run: TaskRun, outputs: np.ndarray) -> np.ndarray:
    """A run's outputs at a threshold of its own, chosen as the final model's is."""
    if not study.metric.judges_calls:
        return outputs
    return study.metric.called(outputs, threshold_of(study, [(run, 1.0)]))


def _test_outputs(
    final: FinalModel, test: Rows, sides: Mapping[str, Sequence[TaskRun]], deadline: float
) -> tuple[np.ndarray, _Outputs]:
    """The positions of the rows that were scored, and the outputs of the model and its rivals."""
    study, blends = final.study, {MODEL: [final.members]}
    if final.distilled_from:
        blends[BLEND] = [list(final.distilled_from)]
    for name, runs in sides.items():  # Their folds' average, whatever `final` is.
        blends[name] = [fold_average(study.spec, run) for run in runs]
    if final.ablations:
        blends[leaks.WITHOUT] = [leaks.ablation_members(final)]
    scored, outputs = _outputs_in_time(study, blends, test, deadline)
    if final.ablations:
        outputs[leaks.WITHOUT] = [leaks.as_judged(final, *outputs[leaks.WITHOUT])]
    for name, runs in sides.items():
        outputs[name] = [_as_judged(study, *each) for each in zip(runs, outputs[name], strict=True)]
    return scored, outputs | {CONSTANT: [study.metric.constant(study.dataset.train, len(scored))]}


def _outputs_in_time(
    study: SupervisedStudy, blends: _Blends, rows: Rows, deadline: float
) -> tuple[np.ndarray, _Outputs]:
    """Take rows in random order, so that those scored by the deadline are a fair sample."""
    order = np.random.default_rng(0).permutation(len(rows))
    width = max(each.fold_encoders[0].width for each in study.each_family)
    most = max(_CELLS_A_BLOCK // max(width, 1), 1)
    size = most if math.isinf(deadline) else min(_FIRST_BLOCK, most)
    blocks, done = [], 0
    while done < len(rows) and size > 0:
        began, part = clock.now(), order[done : done + size]
        blocks.append(_outputs(study, blends, rows.take(part)))
        done += len(part)
        affordable = len(part) * clock.until(deadline) / max(clock.now() - began, 1e-9)
        size = int(min(_BLOCK_GROWTH * size, most, affordable))
    back = np.argsort(order[:done])
    return order[:done][back], {
        name: [np.concatenate([each[name][i] for each in blocks])[back] for i in range(len(seeds))]
        for name, seeds in blends.items()
    }


def _outputs(study: SupervisedStudy, blends: _Blends, rows: Rows) -> _Outputs:
    """Make each encoding once, and ask each model once."""
    layout = study.metric.outputs
    members = {id(m.model): m for seeds in blends.values() for blend in seeds for m in blend}
    found: dict[int, np.ndarray] = {}
    for encoding, example in {member.encoding: member for member in members.values()}.items():
        encoded = encoder_of(study, example).transform(rows.X)
        own = {key: each for key, each in members.items() if each.encoding == encoding}
        found |= {key: layout.of(each.model, encoded) for key, each in own.items()}
    zero = np.zeros((len(rows), sum(layout.widths)))
    return {
        name: [sum((m.weight * found[id(m.model)] for m in blend), zero) for blend in seeds]
        for name, seeds in blends.items()
    }
