"""Carrying out the plan: from finished trials to the members of a model."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from hpsearch.final.budget import Budget
from hpsearch.final.execute import Executor
from hpsearch.final.members import Member, fold_models, members_of
from hpsearch.final.pilot import pilot_task
from hpsearch.final.plan import Blend, PlanContext, forecast, second_stage, selection_tasks
from hpsearch.final.selection import Selection, choose_blend, select
from hpsearch.final.tasks import Role, Run, Task, timetable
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
    Role.PROBE: "probe(s) for the findings",
}


@dataclass(frozen=True)
class Final:
    members: list[Member]
    selection: Selection | None = None
    """None if the model is a stopgap, as no trial's models were ready in time."""
    blend: Blend = ()
    probes: Sequence[Run] = ()
    cuts: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    is_starved: bool = True
    """Whether time ran out before the winner was confirmed, or before a refit that it needs."""
    teacher: Sequence[Member] = ()
    """The blend's members, if the model is a compact one."""

    @property
    def runs(self) -> list[Run]:
        """All that the model and the verdict rest on."""
        judged = (
            [*self.selection.winner_runs, *self.selection.untuned_runs] if self.selection else []
        )
        return [
            *(m.run for m in (*self.members, *self.teacher)),
            *(run for run, _ in self.blend),
            *judged,
            *self.probes,
        ]


def finish(
    context: PlanContext,
    executor: Executor,
    budget: Budget,
    seconds: float,
    fallbacks: Sequence[Run],
    announce: Callable[[str], None],
) -> Final:
    """The tasks get `seconds` at most, and end in time for the budget's end."""
    timeout = clock.now() + seconds

    def run_tasks(tasks: list[Task], deadline: float) -> list[Run]:
        has_blend = context.has_blend and any(map(executor.has, selection_tasks(context)))
        return executor.run(filter(executor.has, tasks) if has_blend else tasks, deadline)

    def deadline(runs: Sequence[Run], models: int | None = None) -> float:
        closing = budget.closing_seconds((each.result for each in runs), models)
        return min(timeout, budget.end - closing) - budget.teaching_seconds

    if not context.best:
        return _last_resort(context, executor, fallbacks, min(timeout, budget.end))
    first_end = deadline([*fallbacks, *executor.offered])
    plan = forecast(context, clock.until(first_end), executor.has)
    finalists = {task.trial for task, _ in plan.selection.tasks if task.role == Role.FINALIST}
    if len(finalists) > 1 and not context.has_blend:
        announce(f"Running the {len(finalists)} best trials again on fresh seeds")
    ended = run_tasks(selection_tasks(context), first_end - plan.refits.seconds - plan.pause)
    runs = [run for run in ended if not run.result.is_partial]
    selection = select(context.best, runs, list(executor.failed), context.study.direction)

    announce("Blending the best" if context.blends else "Refitting the winner")
    weighed_by = clock.now() + _SHARE_FOR_WEIGHTS * clock.until(deadline(runs))
    if not (blend := choose_blend(context, selection, weighed_by)):
        if any(task.role == Role.TRIAL for task in executor.failed):
            raise SearchError(
                "the best trials failed when they were run again. Run again to retry."
            )
        return _last_resort(context, executor, [*fallbacks, *ended], min(timeout, budget.end))
    chosen = [run for run, _ in blend]
    winner, left = (selection.winner_runs or chosen)[0], clock.until(deadline(chosen))
    tasks = second_stage(context, blend, winner, left)
    tested = [*selection.winner_runs[:2], *selection.untuned_runs[:2], *chosen]
    models = sum(len(fold_models(context, run)) for run in tested)
    models += len(timetable(tasks, context.workers, left).tasks)
    later = run_tasks(tasks, deadline(chosen, models))
    refits = [run for run in later if run.task.role == Role.REFIT]
    members = members_of(context, blend, refits)
    probes = [run for run in later if run.task.role == Role.PROBE]
    cuts = [*describe_dropped(executor.dropped), *_shortened(members)]
    lacks_refits = context.needs_refits and all(m.run.task.role != Role.REFIT for m in members)
    is_unconfirmed = bool(context.study.space.dimensions) and not selection.finalists
    warnings = _warnings(context, executor, refits, lacks_refits)
    is_starved = bool(cuts) and (lacks_refits or is_unconfirmed)
    return Final(members, selection, blend, probes, cuts, warnings, is_starved)


def _last_resort(
    context: PlanContext, executor: Executor, runs: Sequence[Run], deadline: float
) -> Final:
    settings = [*(trial.params for trial in context.trials[:1] if trial.params), {}]
    if context.study.objectives.constraints or context.picked:  # No other settings will do.
        settings = [context.best[0].params]
        runs = [run for run in runs if run.job.params in settings]
    if not runs:
        tasks = [pilot_task(context.study, each) for each in settings]
        runs = executor.run(tasks, deadline, is_enough=bool)
    if not runs and executor.failed:
        raise SearchError(
            f"no trial ended in time, and a pilot failed: {[*executor.failed.values()][-1].reason}"
        )
    if not runs:
        key = "time_limit" if context.study.spec.time_limit else "search.timeout"
        raise SearchError(f"not even a fit on a sample of the rows ended in time. Raise `{key}`.")
    return fallback(context, runs)


def fallback(context: PlanContext, runs: Sequence[Run]) -> Final:
    """The best of some runs that are no whole trial's."""
    best = min(runs, key=lambda run: as_loss(run.result.value, context.study.direction))
    rows = context.folds.rows_learnt(best.job.fidelity)
    what = "a fit that was cut short" if best.result.is_partial else "one fit"
    if best.task.role == Role.LINEAR:
        what = "a linear one"
    cut = f"No trial's models were ready in time, so the model is {what}, on {rows:,.0f} rows."
    members = fold_models(context, best)
    return Final([each._replace(weight=1 / len(members)) for each in members], cuts=[cut])


def describe_dropped(tasks: Sequence[Task]) -> list[str]:
    counts = Counter(task.role for task in tasks if not task.is_spare)
    parts = [f"{counts[role]} {noun}" for role, noun in _NOUNS.items() if counts[role]]
    return [f"No time for {', '.join(parts)}."] if parts else []


def _shortened(members: Sequence[Member]) -> list[str]:
    shares = [each.run.result.details["share"] for each in members if each.run.result.is_partial]
    if not shares:
        return []
    return [
        f"{len(shares)} refit(s) got only {sum(shares) / len(shares):.0%} of their rows × epochs."
    ]


def _warnings(
    context: PlanContext, executor: Executor, refits: Sequence[Run], lacks_refits: bool
) -> list[str]:
    warnings = list(
        {run.result.details["warning"]: None for run in refits if "warning" in run.result.details}
    )
    for role, noun in _NOUNS.items():
        if causes := [each.cause for task, each in executor.failed.items() if task.role == role]:
            warnings.append(f"{len(causes)} {noun} failed: {causes[0]}")
    if lacks_refits:
        why = "No refit did as well" if refits else "No refit ended well in time"
        is_ordered = context.study.spec.validation.time is not None
        rows = "the latest rows" if is_ordered else "all the rows"
        warnings.append(f"The model is made of the folds' models, which never saw {rows}. {why}.")
    return warnings
