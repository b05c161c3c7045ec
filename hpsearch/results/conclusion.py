"""From what the plan made to a model, one look at the test rows, and a verdict."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from hpsearch.data.rows import Rows
from hpsearch.final.budget import extras_deadline
from hpsearch.final.finish import Final
from hpsearch.final.members import Member
from hpsearch.final.plan import Outlook
from hpsearch.results.assessment import Bootstrap
from hpsearch.results.calibration import add_intervals, coverage
from hpsearch.results.diagnosis import beats_chance, diagnose, with_errors
from hpsearch.results.held_out import held_out
from hpsearch.results.importance import Explanation, explain
from hpsearch.results.model import TunedModel
from hpsearch.results.scored_rows import encoder_of, outputs_in_time
from hpsearch.results.scored_test import ScoredTest
from hpsearch.results.summary import (
    NO_TRIAL,
    Baseline,
    Best,
    Diagnostics,
    Finalist,
    TestScore,
    Verdict,
)
from hpsearch.results.verdict import (
    CONSTANT,
    MODEL,
    UNTUNED,
    WINNER,
    Comparison,
    comparison,
    decide,
    stand_ins,
)
from hpsearch.search.coordinator import trial_job
from hpsearch.spec.space import Params
from hpsearch.study import Learning, Study
from hpsearch.trial import Trial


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


def without_a_model(outlook: Outlook) -> Conclusion:
    return Conclusion(best_of(outlook.study, outlook.best[0]), diagnose(outlook, None))


def conclude(outlook: Outlook, final: Final, look: int, deadline: float) -> Conclusion:
    """This is the study's `look`-th at the test rows. Past `deadline`, fewer of them are scored."""
    learning, selection = outlook.learning, final.selection
    known, compared = diagnose(outlook, final), comparison(outlook, selection)
    winner = selection.winner if selection else next(iter(outlook.best), None)
    model = assembled(learning, winner.params if winner else {}, final.members)
    held, metric = held_out(outlook, final), learning.learner.metric
    add_intervals(model, learning, held, extras_deadline(outlook, len(final.members), deadline))
    test, kept, verdict, cuts = None, None, None, list(final.cuts)
    if learning.dataset.test is not None:
        scored, outputs = _test_outputs(outlook, final, compared, deadline)
        rows = learning.dataset.test.take(scored)
        covered = coverage(model, rows, outputs[MODEL][0])
        kept = ScoredTest.of(
            outlook.study.spec, learning.dataset, metric, scored, outputs[MODEL][0]
        )
        scores = Bootstrap(metric, rows, outputs, deadline)
        verdict = decide(scores, compared, "test", beats_chance(known, outlook.study.direction))
        test = _test_score(scores, verdict, len(rows), look, covered)
        known = with_errors(known, learning, rows.y, outputs[MODEL][0], "test")
        if len(rows) < len(learning.dataset.test):
            cuts.append(f"There was time to score only {len(rows):,} of the test rows.")
    elif compared.winner:
        rows = learning.dataset.train.take(learning.learner.validation_rows(outlook.effort))
        known = with_errors(
            known, learning, rows.y, compared.winner[0].result.outputs, "validation"
        )
        verdict = _on_validation_rows(outlook, rows, compared, known, deadline)

    explanation = explain(outlook, held, extras_deadline(outlook, len(final.members), deadline))
    finalists = selection.finalists.items() if selection else ()
    return Conclusion(
        best=best_of(outlook.study, winner) if winner else None,
        diagnostics=known.model_copy(update={"column_effects": explanation.effects}),
        finalists=[Finalist(number=number, values=values) for number, values in finalists],
        model=model,
        members=_weights_by_trial(final.members) if selection else {},
        test=test,
        verdict=verdict,
        cuts=cuts,
        explanation=explanation,
        scored_test=kept,
    )


def best_of(study: Study, winner: Trial) -> Best:
    command = study.kind.command_line(study, trial_job(winner, study.spec.seed))
    assert winner.value is not None
    return Best(number=winner.number, params=winner.params, value=winner.value, command=command)


def assembled(learning: Learning, params: Params, members: Sequence[Member]) -> TunedModel:
    """`params` are the settings that its `fit` would train anew."""
    learner = learning.learner
    recipe = learner.build(params, seed=0)
    model = TunedModel(learning.encoder, recipe, learning.dataset.target, learner.metric.outputs)
    encoders = {member.fold: encoder_of(learning, member) for member in members}
    model.encoders_ = list(encoders.values())
    model.members_ = [(m.model, m.weight, list(encoders).index(m.fold)) for m in members]
    return model


def _test_outputs(
    outlook: Outlook, final: Final, compared: Comparison, deadline: float
) -> tuple[np.ndarray, dict[str, list[np.ndarray]]]:
    learning = outlook.learning
    blends = {
        MODEL: [final.members],
        WINNER: [stand_ins(outlook, run) for run in compared.winner],
        UNTUNED: [stand_ins(outlook, run) for run in compared.untuned],
    }
    scored, outputs = outputs_in_time(learning, {n: b for n, b in blends.items() if b}, deadline)
    train = learning.dataset.train
    constant = learning.learner.metric.outputs.constant(train.y, len(scored), train.weights)
    return scored, outputs | {CONSTANT: [constant]}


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
        verdict=verdict.text,
        looks=look,
        coverage=covered,
    )


def _on_validation_rows(
    outlook: Outlook, rows: Rows, compared: Comparison, known: Diagnostics, deadline: float
) -> Verdict | None:
    """Without test rows, only the tuning can be judged."""
    if compared.obstacle:
        return compared.obstacle if compared.obstacle.kind == "untuned_won" else None
    sides = {WINNER: compared.winner, UNTUNED: compared.untuned}
    outputs = {name: [run.result.outputs for run in runs] for name, runs in sides.items()}
    scores = Bootstrap(outlook.learner.metric, rows, outputs, deadline)
    return decide(scores, compared, "validation", beats_chance(known, outlook.study.direction))


def _weights_by_trial(members: Sequence[Member]) -> dict[int, float]:
    weights: defaultdict[int, float] = defaultdict(float)
    for member in members:
        trial = member.run.task.trial
        weights[NO_TRIAL if trial is None else trial] += member.weight
    return {n: round(w, 12) for n, w in sorted(weights.items(), key=lambda item: -item[1])}
