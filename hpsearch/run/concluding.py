"""A run's second half: the plan, the test score and the files."""

from dataclasses import replace

from hpsearch.final import fidelity as fidelities
from hpsearch.final.compact import with_student
from hpsearch.final.finish import Final, finish
from hpsearch.results.evaluation.conclusion import Conclusion, conclude, without_a_model
from hpsearch.run.session import Searched, Session
from hpsearch.run.winner import with_winner
from hpsearch.search.scheduler import Ending
from hpsearch.spec.study import StudySpec
from hpsearch.spec.trial import State, in_play
from hpsearch.utils import clock
from hpsearch.utils import run_files as files

_MODELS_FOR_A_VERDICT = 20


def draw_conclusions(session: Session, searched: Searched, written: StudySpec) -> None:
    """`written` is the study as the user gave it."""
    recorder, listener, context = session.recorder, session.listener, searched.context
    stands, is_lost = session.results_stand(context.trials), recorder.model_is_lost()
    if stands and not is_lost:
        more = "--trials" if searched.ending != Ending.TIMEOUT else "the time limit"
        listener.note(f"No trial is new, so the results stand. Raise {more} for more.")
        recorder.add_warnings()
        return
    if stands:
        listener.note(f"{files.MODEL} is missing or damaged, so it is made again.")
    _warn_of_trials(session, searched)
    searched = replace(searched, context=(context := with_winner(session, context)))
    if not session.makes_a_model:
        _store(session, searched, without_a_model(context), written)
        return
    final = _carry_out_the_plan(session, searched)
    earlier = recorder.summary
    before, now = earlier.concluded, session.basis(context.trials)
    is_alike = before is not None and all(
        getattr(before, key) == getattr(now, key) for key in ("final", "constraints", "winner")
    )
    had_more = bool(earlier.finalists) or (final.selection is None and earlier.best is not None)
    if final.is_starved and is_alike and had_more and earlier.model and not is_lost:
        listener.warn(
            "There was too little time to better the earlier model, so it and its results are "
            "kept. Any new trials are stored, and count in a run with more time."
        )
        return
    _store(session, searched, _assess(session, searched, final, is_new=not stands), written)
    session.tasks.keep_only(run.task.key for run in final.runs)


def _carry_out_the_plan(session: Session, searched: Searched) -> Final:
    seconds = session.budget.after_timeout + (session.seconds if searched.ending is None else 0)
    timeout, context = clock.now() + seconds, searched.context
    if session.has_blend(context.trials):
        context = replace(context, has_blend=True, fills_time=True)
    context = replace(context, trials=in_play(context.trials))
    final = finish(
        context,
        session.executor,
        session.budget,
        seconds,
        searched.fallbacks,
        session.listener.stage,
    )
    if session.study.spec.final == "compact":
        session.listener.stage("Teaching one network to imitate the blend")
        results = [each.run.result for each in final.members]
        closing = session.budget.closing_seconds(results, len(results) + _MODELS_FOR_A_VERDICT)
        deadline = min(timeout, session.budget.end - closing)
        final = with_student(context, final, session.executor, deadline)
    session.backend.close()
    for warning in final.warnings:
        session.listener.warn(warning)
    return final


def _assess(session: Session, searched: Searched, final: Final, is_new: bool) -> Conclusion:
    """Making a lost model again informs no choice, so it is no new look at the test rows."""
    look = max(session.recorder.looks + is_new, 1)
    context = replace(searched.context, trials=in_play(searched.context.trials))
    ending = conclude(context, final, look, session.budget.end)
    if ending.test and look > 1:
        session.listener.warn(
            f"The test rows have now scored {look} models of this study. If their scores "
            "guided your changes, the test score is optimistic."
        )
    return ending


def _store(session: Session, searched: Searched, ending: Conclusion, written: StudySpec) -> None:
    study, trials = session.study, searched.context.trials
    of_trials = fidelities.describe(study, searched.context.fidelity) if ending.best else []
    cuts = [*study.cuts, *of_trials, *ending.cuts]
    basis = session.basis(trials, was_cut=bool(ending.cuts))
    session.recorder.conclude(written, replace(ending, cuts=cuts), in_play(trials), basis)


def _warn_of_trials(session: Session, searched: Searched) -> None:
    trials = [t for t in in_play(searched.context.trials) if t.number not in searched.abandoned]
    for warning in dict.fromkeys(filter(None, (t.details.get("warning") for t in trials))):
        session.listener.warn(warning)
    if failed := [t for t in trials if t.state == State.FAIL and not t.diverged]:
        reason, _, detail = failed[-1].reason.partition("\n")
        more = f" (see {session.folder / files.error_of(failed[-1].number)})" if detail else ""
        session.listener.warn(f"{len(failed)} trial(s) failed. The last: {reason}{more}")
