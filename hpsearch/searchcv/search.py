"""Running SearchCV's trials on the coordinator."""

from collections.abc import Callable
from contextlib import AbstractContextManager, closing
from dataclasses import replace

from hpsearch.report.text import ENDINGS
from hpsearch.search.backends.base import Backend
from hpsearch.search.backends.inline import InlineBackend
from hpsearch.search.backends.local import LocalBackend
from hpsearch.search.coordinator import Coordinator
from hpsearch.search.listener import Listener
from hpsearch.search.plan import Ending, SearchPlan
from hpsearch.search.storage.store import Store
from hpsearch.searchcv.objective import CrossValidation, reason_of, record_of
from hpsearch.searchcv.table import is_unfittable
from hpsearch.spec.trial import State, Trial, in_play
from hpsearch.utils.errors import SearchError


def run_trials(
    objective: CrossValidation,
    plan: SearchPlan,
    storing: AbstractContextManager[Store | None],
    listener: Listener,
) -> tuple[list[Trial], Ending | None]:
    """The finished trials, of which one at least could be fitted, and why the search stopped."""
    folds, stop_at_failure = len(objective.splits), objective.error_score == "raise"
    with storing as store, closing(listener), closing(_start_backend(objective, plan)) as backend:
        backend.load(objective)
        coordinator = Coordinator(plan, backend, store)
        listener.search_starts(
            _finished(coordinator), coordinator.planned, plan.search.timeout, plan.objectives
        )
        try:
            ending = coordinator.run(_watcher(listener, stop_at_failure))
        except (SearchError, _TrialFailedError) as error:
            trials = _finished(coordinator)
            failed = [trial for trial in trials if trial.state == State.FAIL]
            if not (isinstance(error, _TrialFailedError) or (failed and failed == trials)):
                raise
            if store:  # Once the cause is mended, these settings deserve another go.
                store.abandon([trial.number for trial in failed])
            errors = [trial for trial in failed if is_unfittable(trial, folds)]
            if isinstance(error, SearchError) and errors != trials:
                return trials, None
        else:
            if ending in ENDINGS:
                listener.note(ENDINGS[ending])
            return _finished(coordinator), ending
    candidate = objective.candidates.meant(errors[0].params)
    try:
        _repeat(objective, errors[0])
        raise ValueError(f"The candidate {candidate} failed: {reason_of(errors[0])}")
    except Exception as error:
        if not stop_at_failure:
            error.add_note(f"All the {len(trials) * folds} fits failed. This is the first's error.")
        raise


class _TrialFailedError(Exception):
    pass


def _start_backend(objective: CrossValidation, plan: SearchPlan) -> Backend:
    workers = plan.search.workers or 1
    if workers == 1:
        return InlineBackend()
    workers = min(workers, plan.search.trials or workers)
    return LocalBackend(workers, preload=[type(objective).__module__])


def _finished(coordinator: Coordinator) -> list[Trial]:
    finished = (each for each in in_play(coordinator.trials) if each.is_finished)
    return [each for each in finished if each.number not in coordinator.abandoned]


def _watcher(listener: Listener, stop_at_failure: bool) -> Callable[[Trial], None]:
    def watch(trial: Trial) -> None:
        listener.trial_stored(trial)
        if stop_at_failure and trial.state == State.FAIL and not record_of(trial):
            raise _TrialFailedError

    return watch


def _repeat(objective: CrossValidation, failed: Trial) -> None:
    """Fit a failed candidate again here, so that the caller gets the estimator's own error."""
    if failed.diverged:  # Any other failure took its process with it.
        for _ in replace(objective, error_score="raise").attempt(failed.params):
            pass
