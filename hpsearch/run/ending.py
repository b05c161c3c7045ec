"""The ending of a run: the final model, its one evaluation, the advice and the files."""

from dataclasses import replace
from functools import partial

from hpsearch.final.compact import distilled
from hpsearch.final.make import make_final_model
from hpsearch.final.model import FinalModel
from hpsearch.final.pilot import describe_fidelity
from hpsearch.final.plan import Planner, trial_run
from hpsearch.objectives.supervised.study import SupervisedStudy
from hpsearch.report.front import nearest_text
from hpsearch.results.advice.advise import advise
from hpsearch.results.evaluation.diagnosis import diagnose
from hpsearch.results.evaluation.evaluate import Evaluation, evaluate
from hpsearch.results.evaluation.families import family_results
from hpsearch.results.evaluation.leaks import leaks_of
from hpsearch.results.evaluation.verdict import comparison
from hpsearch.results.summary import Summary
from hpsearch.run.reruns import run_again
from hpsearch.run.session import SearchOutcome, Session
from hpsearch.search.job import FULL_FIDELITY
from hpsearch.search.plan import Ending
from hpsearch.search.samplers.gp.estimates import Estimates, estimate
from hpsearch.spec.study import StudySpec
from hpsearch.spec.trial import State, Trial, in_play
from hpsearch.utils import clock
from hpsearch.utils import run_files as files
from hpsearch.utils.errors import SearchError

_FOR_MORE: dict[Ending | None, str] = {
    Ending.TIMEOUT: "Raise the time limit",
    Ending.TARGET: "Change or remove `search.target`",
}


def end_run(session: Session, search: SearchOutcome, written: StudySpec) -> Summary:
    """Make the final model, evaluate it once, advise, and write the results.

    `written` is the study as the user gave it.
    """
    study, recorder = session.study, session.recorder
    if _keeps_its_results(session, search):
        return recorder.write_report(search.trials)
    _warn_of_trials(session, search)
    estimates = estimate(study.space, study.objectives, search.trials)
    winner = _leader(session, search, estimates)
    reruns = run_again(session, search.trials, estimates)
    if reruns.finalists:
        winner = search.trials[reruns.finalists[0].number]
    if final := _make_model(session, search, winner):
        if _keeps_its_model(session, search, final):
            return recorder.write_report(search.trials)
        winner = final.winner
    found = _evaluate(session, search, winner, final)
    found.families = family_results(study, search.trials, found.family_scores)
    can_go_on = search.stopped_by not in (Ending.EXHAUSTED, Ending.TARGET)
    can_go_on = can_go_on and not study.spec.search.walks_grid
    advice = advise(study, written, in_play(search.trials), winner, found, estimates, can_go_on)

    cuts = [*study.cuts, *(describe_fidelity(study, search.fidelity) if winner else ())]
    cuts += reruns.cuts
    key = session.cache_key(search.trials, was_cut=bool(found.cuts or reruns.cuts))
    recorder.write_results(
        winner, final, found, advice, [*cuts, *found.cuts], key, search.stopped_by, reruns.finalists
    )
    if final:
        session.tasks.keep_only(run.task.key for run in final.runs)
    return recorder.write_report(search.trials, advice)


def _keeps_its_results(session: Session, search: SearchOutcome) -> bool:
    if not session.results_stand(search.trials):
        return False
    if session.recorder.model_is_lost():
        session.listener.note(f"{files.MODEL} is missing or damaged, so it is made again.")
        return False
    more = _FOR_MORE.get(search.stopped_by, "Raise --trials")
    session.listener.note(f"No trial is new, so the results stand. {more} for more.")
    session.recorder.add_warnings()
    return True


def _warn_of_trials(session: Session, search: SearchOutcome) -> None:
    trials = [t for t in in_play(search.trials) if t.number not in search.abandoned]
    for warning in dict.fromkeys(filter(None, (t.details.get("warning") for t in trials))):
        if warning not in session.listener.warnings:
            session.listener.warn(warning)
    if failed := [t for t in trials if t.state == State.FAIL and not t.diverged]:
        reason, _, detail = failed[-1].reason.partition("\n")
        more = f" (see {session.folder / files.error_of(failed[-1].number)})" if detail else ""
        session.listener.warn(f"{len(failed)} trial(s) failed. The last: {reason}{more}")


def _leader(session: Session, search: SearchOutcome, estimates: Estimates | None) -> Trial | None:
    """The trial that the study picks, or else the best that meets the constraints."""
    objectives, picked = session.study.objectives, session.study.spec.winner
    if picked is not None:
        return _run_to_its_end(session, search, search.trials[picked])
    leader = next(iter(objectives.ranked(search.trials)), None)
    if estimates and objectives.wants_estimates:
        leader = estimates.winner
    if leader is None and objectives.constraints:
        found = nearest_text(objectives, search.trials) or "No trial ended in time."
        is_stale = session.recorder.summary.concluded is not None
        stale = " The model and the report are an earlier run's." if is_stale else ""
        raise SearchError(
            f"{found[0].lower()}{found[1:]}\nThe trials are kept. Loosen `constraints`, or "
            f"search on if they can be met.{stale}"
        )
    return leader


def _run_to_its_end(session: Session, search: SearchOutcome, trial: Trial) -> Trial:
    """Complete a pruned trial, which has no score that a model could be built on."""
    if trial.state == State.COMPLETE or not session.makes_a_model:
        return trial
    session.listener.stage(f"Running trial {trial.number}, which was pruned, to its end")
    task = trial_run(session.study, trial, search.fidelity).task
    if not (runs := session.executor.run([task], session.budget.end)):
        failure = session.executor.failed.get(task)
        why = failure.reason if failure else "the time limit is too short"
        raise SearchError(f"trial {trial.number} did not run to its end: {why}")
    result = runs[0].result
    return replace(trial, state=State.COMPLETE, value=result.value, details=result.details)


def _make_model(session: Session, search: SearchOutcome, leader: Trial | None) -> FinalModel | None:
    study, spec, budget = session.study, session.study.spec, session.budget
    if not (session.makes_a_model and isinstance(study, SupervisedStudy)):
        return None
    seconds = budget.after_timeout + (session.seconds if search.stopped_by is None else 0)
    has_blend = session.has_blend(search.trials)
    has_work_left = search.stopped_by == Ending.TIMEOUT or search.fidelity != FULL_FIDELITY
    has_time_left = spec.time_limit is not None and spec.search.timeout is None
    planner = Planner(
        study,
        in_play(search.trials),
        search.workers,
        search.fidelity,
        search.growth,
        fills_time=has_blend or (has_work_left and has_time_left),
        picked=None if spec.winner is None else leader,
    )
    budget = replace(budget, timeout=clock.now() + seconds)
    executor, announce = session.executor, session.listener.stage
    final = make_final_model(planner, executor, budget, search.fallbacks, announce, has_blend)
    if spec.final == "compact":
        announce("Distilling the blend into one network")
        final = distilled(final, executor, budget, search.workers)
    session.backend.close()
    for warning in final.warnings:
        session.listener.warn(warning)
    if study.folds.with_test and not final.with_test:
        session.listener.warn(
            "No refit with the test rows ended well in time, so the saved model is the one that "
            "was scored, and has not learnt them."
        )
    return final


def _keeps_its_model(session: Session, search: SearchOutcome, final: FinalModel) -> bool:
    """Whether an earlier run made the same kind of model with more time than this one had."""
    earlier, now = session.recorder.summary, session.cache_key(search.trials)
    is_alike = earlier.concluded is not None and all(
        getattr(earlier.concluded, key) == getattr(now, key)
        for key in ("final", "constraints", "winner", "refit")
    )
    had_more = bool(earlier.finalists) or (final.selection is None and earlier.best is not None)
    is_better = final.is_starved and is_alike and had_more and earlier.model is not None
    if not is_better or session.recorder.model_is_lost():
        return False
    session.listener.warn(
        "There was too little time to better the earlier model, so it and its results are "
        "kept. Any new trials are stored, and count in a run with more time."
    )
    return True


def _evaluate(
    session: Session, search: SearchOutcome, winner: Trial | None, final: FinalModel | None
) -> Evaluation:
    diagnostics = diagnose(session.study, search.fidelity, winner, final)
    if final is None:
        return Evaluation(diagnostics, leaks=leaks_of(session.study, None, None))
    trials, budget = in_play(search.trials), session.budget
    extras_deadline = partial(budget.extras_deadline, trials, search.workers, len(final.members))
    final.add_intervals(extras_deadline())
    # Making a lost model again informs no choice, so it is no new look at the test rows.
    look = max(session.recorder.summary.looks + (not session.results_stand(search.trials)), 1)
    compared = comparison(final.study, trials, final.selection)
    found = evaluate(final, compared, diagnostics, look, budget.end, extras_deadline)
    if found.test and look > 1:
        session.listener.warn(
            f"The test rows have now scored {look} models of this study. If their scores "
            "guided your changes, the test score is optimistic."
        )
    return found
