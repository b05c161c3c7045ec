"""Which trial may win: the one that the study picks, or any that keeps to the limits."""

from collections.abc import Sequence
from dataclasses import replace

from hpsearch.final.plan import PlanContext, trial_run
from hpsearch.objectives.study import Study
from hpsearch.report.front import nearest_text
from hpsearch.run.session import Session
from hpsearch.spec.trial import State, Trial
from hpsearch.utils.errors import InputError, SearchError

_KEY = "winner"


def check_picked(study: Study, trials: Sequence[Trial]) -> None:
    if (number := study.spec.winner) is None:
        return
    if number >= len(trials):
        stored = f"trials 0 to {len(trials) - 1}" if trials else "no trial yet. Search first"
        raise InputError(f"the run folder has {stored}.", _KEY)
    trial = trials[number]
    if trial.set_aside:
        raise InputError(f"trial {number} is set aside: {trial.set_aside}. Pick another.", _KEY)
    if trial.value is None:
        what = "failed" if trial.is_finished else "was interrupted"
        raise InputError(f"trial {number} {what}. Pick one with a score.", _KEY)
    if not study.objectives.allows(trial):
        shortfall = study.objectives.shortfall(trial)
        raise InputError(f"trial {number} has {shortfall}. Loosen `constraints` to pick it.", _KEY)


def with_winner(session: Session, context: PlanContext) -> PlanContext:
    """Raises if no trial can win."""
    study, objectives = session.study, session.study.objectives
    if study.spec.winner is not None:
        return replace(context, picked=_to_its_end(session, context, study.spec.winner))
    if objectives.constraints and not context.best:
        found = nearest_text(objectives, context.trials) or "No trial ended in time."
        stale = " The model and the report are an earlier run's." * bool(
            session.recorder.summary.concluded
        )
        raise SearchError(
            f"{found[0].lower()}{found[1:]}\nThe trials are kept. Loosen `constraints`, or "
            f"search on if they can be met.{stale}"
        )
    return context


def _to_its_end(session: Session, context: PlanContext, number: int) -> Trial:
    """A pruned trial has no score that a model could be built on."""
    trial = context.trials[number]
    if trial.state == State.COMPLETE or not session.makes_a_model:
        return trial
    session.listener.stage(f"Running trial {number}, which was pruned, to its end")
    task = trial_run(context, trial).task
    if not (runs := session.executor.run([task], session.budget.end)):
        failure = session.executor.failed.get(task)
        why = failure.reason if failure else "the time limit is too short"
        raise SearchError(f"trial {number} did not run to its end: {why}")
    result = runs[0].result
    return replace(trial, state=State.COMPLETE, value=result.value, details=result.details)
