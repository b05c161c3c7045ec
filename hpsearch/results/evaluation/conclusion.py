"""From what the plan made to a model, one look at the test rows, and a verdict."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
from sklearn.base import clone

from hpsearch.data.rows import Rows
from hpsearch.final.budget import extras_deadline
from hpsearch.final.finish import Final
from hpsearch.final.members import Member, encoder_of
from hpsearch.final.plan import Blend, PlanContext
from hpsearch.final.tasks import Role
from hpsearch.model.tuned import TunedModel
from hpsearch.objectives.study import Study
from hpsearch.objectives.supervised.network.trainer import NetworkTrainer
from hpsearch.objectives.supervised.study import SupervisedStudy
from hpsearch.results.evaluation.bootstrap import Bootstrap
from hpsearch.results.evaluation.calibration import add_intervals, coverage
from hpsearch.results.evaluation.decision import (
    as_judged,
    constant_outputs,
    decision_curves,
    decision_of,
    out_of_fold,
    threshold_of,
)
from hpsearch.results.evaluation.diagnosis import beats_chance, diagnose, with_errors
from hpsearch.results.evaluation.held_out import HeldOut
from hpsearch.results.evaluation.importance import Explanation, explain
from hpsearch.results.evaluation.scored_rows import outputs_in_time
from hpsearch.results.evaluation.verdict import (
    BLEND,
    CONSTANT,
    MODEL,
    UNTUNED,
    WINNER,
    Comparison,
    comparison,
    decide,
    stand_ins,
)
from hpsearch.results.folder.scored_test import ScoredTest
from hpsearch.results.repeating import with_repetition
from hpsearch.results.summary import (
    NO_TRIAL,
    Baseline,
    Best,
    Decision,
    Diagnostics,
    Finalist,
    TestScore,
    Verdict,
)
from hpsearch.spec.space import Params
from hpsearch.spec.trial import Trial

_SHAPE = "hidden_layer_sizes"


@dataclass(frozen=True)
class Conclusion:
    best: Best | None
    diagnostics: Diagnostics
    finalists: list[Finalist] = field(default_factory=list)
    model: TunedModel | None = None
    members: dict[int, float] = field(default_factory=dict)
    test: TestScore | None = None
    verdict: Verdict | None = None
    cuts: list[str] = field(default_factory=list)
    explanation: Explanation = field(default_factory=Explanation)
    scored_test: ScoredTest | None = None
    decision: Decision | None = None
    student_layers: list[int] | None = None


def without_a_model(context: PlanContext) -> Conclusion:
    return Conclusion(best_of(context.study, context.best[0]), diagnose(context, None))


def conclude(context: PlanContext, final: Final, look: int, deadline: float) -> Conclusion:
    """This is the study's `look`-th at the test rows. Past `deadline`, fewer of them are scored."""
    supervised, selection = context.supervised, final.selection
    known, compared = diagnose(context, final), comparison(context, selection)
    winner = selection.winner if selection else next(iter(context.best), None)
    blended = final.teacher or final.members
    blend = _or_fallback(final.blend, blended)
    model = assembled(supervised, winner.params if winner else {}, final.members, blend)
    held = HeldOut.of(supervised, blend)
    metric, threshold = supervised.metric, model.threshold
    shown = {"validation": out_of_fold(supervised, held)} if metric.rule else {}
    add_intervals(model, supervised, held, extras_deadline(context, len(final.members), deadline))
    test, kept, verdict, cuts = None, None, None, list(final.cuts)
    if supervised.dataset.test is not None:
        scored, outputs = _test_outputs(context, final, compared, deadline)
        rows = supervised.dataset.test.take(scored)
        covered = coverage(model, rows, outputs[MODEL][0])
        shown["test"] = rows, (own := outputs[MODEL][0])
        judged = metric.judged(own, threshold)
        kept = ScoredTest.of(context.study.spec, supervised.dataset, metric.plain, scored, judged)
        if final.teacher:
            outputs[BLEND] = [metric.judged(outputs[BLEND][0], threshold)]
        scores = Bootstrap(metric.plain, rows, outputs | {MODEL: [judged]}, deadline)
        verdict = decide(scores, compared, "test", beats_chance(known, context.study.direction))
        test = _test_score(scores, verdict, len(rows), look, covered)
        known = with_errors(known, supervised, rows.y, metric.called(own, threshold), "test")
        if len(rows) < len(supervised.dataset.test):
            cuts.append(f"There was time to score only {len(rows):,} of the test rows.")
    elif compared.winner:
        rows = supervised.dataset.train.take(supervised.folds.validation_rows(context.fidelity))
        known = with_errors(
            known, supervised, rows.y, compared.winner[0].result.outputs, "validation"
        )
        verdict = _on_validation_rows(context, rows, compared, known, deadline)
    if test is None and shown:  # The threshold is the blend's, and so must the confusion be.
        rows, own = shown["validation"]
        known = with_errors(known, supervised, rows.y, metric.called(own, threshold), "validation")

    curves = decision_curves(metric, threshold, shown)
    explained_by = extras_deadline(context, len(final.members), deadline)
    explanation = explain(context, held, explained_by, threshold)
    finalists = selection.finalists.items() if selection else ()
    return Conclusion(
        best=best_of(context.study, winner) if winner else None,
        diagnostics=known.model_copy(update={"column_effects": explanation.effects} | curves),
        finalists=[Finalist(number=number, values=values) for number, values in finalists],
        model=model,
        members=_weights_by_trial(blended) if selection else {},
        test=test,
        verdict=verdict,
        cuts=cuts,
        explanation=explanation,
        scored_test=kept,
        decision=decision_of(metric, threshold, shown.get("test")),
        student_layers=final.members[0].run.job.params[_SHAPE] if final.teacher else None,
    )


def best_of(study: Study, winner: Trial) -> Best:
    assert winner.value is not None
    params = dict(winner.params)
    encoding = {name: params.pop(name) for name in study.kind.encoding_parameters if name in params}
    best = Best(number=winner.number, params=params, encoding=encoding, value=winner.value)
    return with_repetition(best, study.spec)


def assembled(
    supervised: SupervisedStudy, params: Params, members: Sequence[Member], blend: Blend = ()
) -> TunedModel:
    """`params` are the settings that its `fit` would train anew. A stopgap has no `blend`."""
    trainer = supervised.trainer
    recipe, encoder = trainer.build(params, seed=0), trainer.encoder_for(params, supervised.encoder)
    if members[0].run.task.role == Role.STUDENT and not isinstance(trainer, NetworkTrainer):
        # No trace of the other estimator is left, so its library is not needed to load the model.
        student = getattr(members[0].model, "model", members[0].model)
        recipe, encoder = clone(student), clone(encoder_of(supervised, members[0]))
    threshold = threshold_of(supervised, _or_fallback(blend, members))
    model = TunedModel(
        encoder, recipe, supervised.dataset.target, trainer.metric.outputs, threshold
    )
    encoders = {member.fold: encoder_of(supervised, member) for member in members}
    model.encoders_ = list(encoders.values())
    model.members_ = [(m.model, m.weight, list(encoders).index(m.fold)) for m in members]
    return model


def _or_fallback(blend: Blend, members: Sequence[Member]) -> Blend:
    return blend or [(members[0].run, 1.0)]


def _test_outputs(
    context: PlanContext, final: Final, compared: Comparison, deadline: float
) -> tuple[np.ndarray, dict[str, list[np.ndarray]]]:
    supervised = context.supervised
    blends = {
        MODEL: [final.members],
        BLEND: [list(final.teacher)] if final.teacher else [],
        WINNER: [stand_ins(context, run) for run in compared.winner],
        UNTUNED: [stand_ins(context, run) for run in compared.untuned],
    }
    scored, outputs = outputs_in_time(supervised, {n: b for n, b in blends.items() if b}, deadline)
    for name, runs in {WINNER: compared.winner, UNTUNED: compared.untuned}.items():
        if runs:
            outputs[name] = as_judged(supervised, runs, outputs[name])
    return scored, outputs | {CONSTANT: [constant_outputs(supervised, len(scored))]}


def _test_score(
    scores: Bootstrap, verdict: Verdict, rows: int, look: int, covered: float | None
) -> TestScore:
    baselines = {
        name: Baseline(**dict(scores.score(name)), gain=scores.gain(MODEL, name))
        for name in scores.names - {MODEL}
    }
    return TestScore(
        **dict(scores.score(MODEL)),
        rows=rows,
        constant=baselines[CONSTANT],
        untuned=baselines.get(UNTUNED),
        winner=baselines.get(WINNER),
        blend=baselines.get(BLEND),
        verdict=verdict.text,
        looks=look,
        coverage=covered,
    )


def _on_validation_rows(
    context: PlanContext, rows: Rows, compared: Comparison, known: Diagnostics, deadline: float
) -> Verdict | None:
    """Without test rows, only the tuning can be judged."""
    if compared.obstacle:
        return compared.obstacle if compared.obstacle.kind == "untuned_won" else None
    sides = {WINNER: compared.winner, UNTUNED: compared.untuned}
    outputs = {
        name: as_judged(context.supervised, runs, [run.result.outputs for run in runs])
        for name, runs in sides.items()
    }
    scores = Bootstrap(context.supervised.metric.plain, rows, outputs, deadline)
    return decide(scores, compared, "validation", beats_chance(known, context.study.direction))


def _weights_by_trial(members: Sequence[Member]) -> dict[int, float]:
    weights: defaultdict[int, float] = defaultdict(float)
    for member in members:
        trial = member.run.task.trial
        weights[NO_TRIAL if trial is None else trial] += member.weight
    return {n: round(w, 12) for n, w in sorted(weights.items(), key=lambda item: -item[1])}
