"""From finished trials to a winner, a model, one look at the test rows, and findings."""

import math
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from hpsearch.engines.base import Engine
from hpsearch.listener import Listener
from hpsearch.objectives.base import Result
from hpsearch.results.assessment import assess
from hpsearch.results.diagnosis import diagnose, with_errors
from hpsearch.results.final_model import final_models
from hpsearch.results.finalists import Selection, select
from hpsearch.results.model import TunedModel, blended_outputs
from hpsearch.results.summary import Best, Diagnostics, Finalist, TestScore
from hpsearch.search.coordinator import trial_job
from hpsearch.study import Learning, Study
from hpsearch.trial import Trial, ranked

SHARE_OF_TIMEOUT = 0.35
"""For the finalists, the diagnosis and a blend's refits together."""


@dataclass(frozen=True)
class Conclusion:
    best: Best
    diagnostics: Diagnostics
    finalists: list[Finalist] = field(default_factory=list)
    model: TunedModel | None = None
    members: dict[int, float] = field(default_factory=dict)
    test: TestScore | None = None


def conclude(
    study: Study,
    trials: Sequence[Trial],
    kept: Mapping[int, Result],
    engine: Engine,
    listener: Listener,
    looks: int,
) -> Conclusion:
    """`looks` counts earlier looks at the test rows. The engine is closed on the way."""
    learning = study.learning
    if learning is None or study.spec.final == "none":
        winner = ranked(trials, study.direction)[0]
        known = Diagnostics(validation=winner.value, **_scale_of(learning))
        return Conclusion(best_of(study, winner), known)

    deadline = time.monotonic() + SHARE_OF_TIMEOUT * (study.spec.search.timeout or math.inf)
    selection = select(study, trials, kept, engine, listener.stage)
    search_seconds = sum(trial.seconds for trial in trials) / max(engine.size(), 1)
    known = diagnose(study, selection, engine, search_seconds).model_copy(
        update=_scale_of(learning)
    )
    listener.stage("Refitting the winner" if study.spec.final == "best" else "Blending the best")
    model, members, untuned = final_models(study, selection, engine, deadline, listener.warn)

    test, rows = None, learning.dataset.test
    if rows is None:
        known = _with_validation_errors(known, learning, selection)
    else:
        metric, outputs = learning.learner.metric, blended_outputs(model, rows.X)
        constant = metric.outputs.constant(learning.dataset.train.y, len(rows))
        baseline = None if untuned is None else blended_outputs(untuned, rows.X)
        test = assess(metric, rows, outputs, constant, baseline, looks + 1)
        known = with_errors(known, learning, rows.y, outputs, "test")
    best = best_of(study, selection.winner)
    return Conclusion(best, known, selection.finalists, model, members, test)


def best_of(study: Study, winner: Trial) -> Best:
    command = study.kind.command_line(study, trial_job(winner, study.spec.seed))
    assert winner.value is not None
    return Best(number=winner.number, params=winner.params, value=winner.value, command=command)


def _scale_of(learning: Learning | None) -> dict[str, Any]:
    if learning is None:
        return {}
    rows = sum(len(fold.y_val) for fold in learning.learner.folds)
    return {"chance": learning.chance, "validation_rows": rows}


def _with_validation_errors(
    known: Diagnostics, learning: Learning, selection: Selection
) -> Diagnostics:
    if not selection.winner_runs:
        return known
    truth = np.concatenate([fold.y_val for fold in learning.learner.folds])
    outputs = selection.winner_runs[0].result.outputs
    return with_errors(known, learning, truth, outputs, "validation")
