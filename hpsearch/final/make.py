"""Making the final model: carrying out the plan, from finished trials to the model's members."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import replace
from statistics import fmean

from hpsearch.final.ablation import with_rows
from hpsearch.final.budget import Budget
from hpsearch.final.execute import Executor
from hpsearch.final.model import (
    FinalModel,
    Member,
    fold_average,
    fold_models,
    members_of,
    members_with_test,
)
from hpsearch.final.pilot import pilot_task
from hpsearch.final.plan import Planner
from hpsearch.final.selection import choose_blend, given_blend, select
from hpsearch.final.tasks import Role, Task, TaskRun, timetable
from hpsearch.objectives.supervised.study import SupervisedStudy
from hpsearch.spec.trial import as_loss
from hpsearch.utils import clock
from hpsearch.utils.errors import SearchError

_SHARE_FOR_WEIGHTS = 0.2
_NOUNS = {
    Role.TRIAL: "earlier trial(s) for the blend",
    Role.FINALIST: "run(s) of a finalist on a fresh seed",
    Role.UNTUNED: "run(s) of the untuned model",
    Role.VARIANT: "other network(s) for the blend",
    Role.REFIT: "refit(s) on all rows",
    Role.WITH_TEST: "refit(s) with the test rows",
    Role.ABLATION: "fit(s) without the suspected leaks",
    Role.PROBE: "probe(s) for the findings",
}


def make_final_model(
    planner: Planner,
    executor: Executor,
    budget: Budget,
    fallbacks: Sequence[TaskRun],
    announce: Callable[[str], None],
    has_blend: bool,
) -> FinalModel:
    """Choose the winner, blend and refit. `compact.distilled` may follow.

    `fallbacks` are runs to make a model of if no trial's is ready in time. `has_blend` says that an
    earlier run blended these trials, so that its stored tasks are to be used as they are.
    """
    study, last_chance = planner.study, min(budget.timeout, budget.end)

    def run_tasks(tasks: list[Task], deadline: float) -> list[TaskRun]:
        is_stored = has_blend and any(map(executor.has, planner.selection_tasks()))
        return executor.run(filter(executor.has, tasks) if is_stored else tasks, deadline)

    def deadline(runs: Sequence[TaskRun], models: int | None = None) -> float:
        results = [each.result for each in runs]
        return budget.tasks_end(results, models) - budget.distillation_seconds

    if study.given_blend and not planner.ranked and study.spec.time_limit is None:
        raise SearchError("on this data, the blend's settings all fail or break a constraint.")
    if not planner.ranked:
        return _last_resort(planner, executor, fallbacks, last_chance)
    first_end = deadline([*fallbacks, *executor.offered])
    plan = planner.forecast(clock.until(first_end), executor.has)
    finalists = {task.trial for task, _ in plan.selection.tasks if task.role == Role.FINALIST}
    if len(finalists) > 1 and not has_blend:
        announce(f"Running the {len(finalists)} best trials again on fresh seeds")
    ended = run_tasks(planner.selection_tasks(), first_end - plan.refits.seconds - plan.pause)
    runs = [run for run in ended if not run.result.is_partial]
    selection = select(planner.contenders, runs, list(executor.failed), study.direction)

    announce("Blending the best" if study.spec.blends else "Refitting the winner")
    weighed_by = clock.now() + _SHARE_FOR_WEIGHTS * clock.until(deadline(runs))
    given = planner.given_tasks
    blend = given_blend(given, runs) if given else choose_blend(study, selection, weighed_by)
    if not blend:
        if any(task.role == Role.TRIAL for task in executor.failed):
            raise SearchError(
                "the best trials failed when they were run again. Run again to retry."
            )
        return _last_resort(planner, executor, [*fallbacks, *ended], last_chance)
    chosen = [run for run, _ in blend]
    winner, left = (selection.winner_runs or chosen)[0], clock.until(deadline(chosen))
    part = study.of(winner.job.family)
    tasks = [with_rows(part, winner, each) for each in planner.later_tasks(blend, winner, left)]
    tested = [*selection.winner_runs[:2], *selection.untuned_runs[:2], *chosen]
    tested += selection.family_runs.values()
    models = sum(len(fold_models(study.spec, run)) for run in tested)
    models += len(timetable(tasks, planner.workers, left).tasks)
    later = run_tasks(tasks, deadline(chosen, models))
    refits = [run for run in later if run.task.role == Role.REFIT]
    members = members_of(study, blend, refits)
    probes = [run for run in later if run.task.role == Role.PROBE]
    cuts = [*describe_dropped(executor.dropped), *_shortened(members)]
    lacks_refits = planner.needs_refits and all(m.run.task.role != Role.REFIT for m in members)
    is_unconfirmed = bool(study.space.dimensions) and not (selection.finalists or given)
    warnings = _warnings(study, executor, refits, lacks_refits)
    if lost := sum(each.weight > 0 for each in study.given_blend) - len(blend) * bool(given):
        warnings.append(
            f"{lost} run(s) of the blend failed, broke a constraint or did not end in time, so "
            "the others share their weight."
        )
    is_starved = bool(cuts) and (lacks_refits or is_unconfirmed)
    with_test = [run for run in later if run.task.role == Role.WITH_TEST]
    return FinalModel(
        study,
        members,
        blend,
        selection.winner,
        selection,
        probes,
        cuts,
        warnings,
        is_starved,
        with_test=members_with_test(study, blend, with_test, members),
        ablations=[run for run in later if run.task.role == Role.ABLATION],
        has_failed_ablations=any(task.role == Role.ABLATION for task in executor.failed),
    )


def _last_resort(
    planner: Planner, executor: Executor, runs: Sequence[TaskRun], deadline: float
) -> FinalModel:
    study, winner = planner.study, next(iter(planner.ranked), None)
    settings = [*(trial.params for trial in planner.trials[:1] if trial.params), {}]
    if winner and (study.is_restricted or planner.picked):  # No other settings will do.
        settings = [winner.params]
        runs = [run for run in runs if run.task.params in settings]
    if not runs:
        tasks = [pilot_task(study, each) for each in settings]
        runs = executor.run(tasks, deadline, is_enough=bool)
    if not runs and executor.failed:
        raise SearchError(
            f"no trial ended in time, and a pilot failed: {[*executor.failed.values()][-1].reason}"
        )
    if not runs:
        key = "time_limit" if study.spec.time_limit else "search.timeout"
        raise SearchError(f"not even a fit on a sample of the rows ended in time. Raise `{key}`.")
    return replace(fallback_model(study, runs), winner=winner)


def fallback_model(study: SupervisedStudy, runs: Sequence[TaskRun]) -> FinalModel:
    """A model of the best of some runs that are no whole trial's, such as pilots."""
    best = min(runs, key=lambda run: as_loss(run.result.value, study.direction))
    rows = study.folds.rows_learnt(best.job.fidelity)
    what = "a fit that was cut short" if best.result.is_partial else "one fit"
    if best.task.role == Role.LINEAR:
        what = "a linear one"
    cut = f"No trial's models were ready in time, so the model is {what}, on {rows:,.0f} rows."
    return FinalModel(study, fold_average(study.spec, best), [(best, 1.0)], cuts=[cut])


def describe_dropped(tasks: Sequence[Task]) -> list[str]:
    counts = Counter(task.role for task in tasks if not task.is_spare)
    parts = [f"{counts[role]} {noun}" for role, noun in _NOUNS.items() if counts[role]]
    return [f"No time for {', '.join(parts)}."] if parts else []


def _shortened(members: Sequence[Member]) -> list[str]:
    shares = [each.run.result.details["share"] for each in members if each.run.result.is_partial]
    if not shares:
        return []
    return [f"{len(shares)} refit(s) got only {fmean(shares):.0%} of their rows × epochs."]


def _warnings(
    study: SupervisedStudy, executor: Executor, refits: Sequence[TaskRun], lacks_refits: bool
) -> list[str]:
    warnings = list(dict.fromkeys(filter(None, (r.result.details.get("warning") for r in refits))))
    for role, noun in _NOUNS.items():
        if causes := [each.cause for task, each in executor.failed.items() if task.role == role]:
            warnings.append(f"{len(causes)} {noun} failed: {causes[0]}")
    if lacks_refits:
        why = "No refit did as well" if refits else "No refit ended well in time"
        rows = "all the rows" if study.spec.validation.time is None else "the latest rows"
        model = "scored model" if study.folds.with_test else "model"
        warnings.append(f"The {model} is made of the folds' models, which never saw {rows}. {why}.")
    return warnings
