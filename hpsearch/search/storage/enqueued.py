"""Trials that someone added to the database with Optuna's `enqueue_trial`."""

from dataclasses import replace

from hpsearch.search.samplers.random import RandomSampler
from hpsearch.spec.objectives import Objectives
from hpsearch.spec.search import SearchSpec
from hpsearch.spec.space import Space
from hpsearch.spec.spellings import as_settings
from hpsearch.spec.trial import ENQUEUED, OUTSIDE, State, Trial
from hpsearch.spec.writing import flow
from hpsearch.utils.errors import InputError


def is_new(trial: Trial) -> bool:
    """Whether it is still as Optuna left it, with settings that are only asked for."""
    return trial.is_enqueued and not trial.params


def accepted(trial: Trial, space: Space, objectives: Objectives) -> Trial:
    """The trial with a value for each parameter, or as a failure if the space does not hold it."""
    asked = trial.details[ENQUEUED]
    wanted, why = as_settings(space, asked), "they lie between two steps, or break a rule."
    try:
        space.check_start([wanted])
    except InputError as error:
        name = str(error.key).removeprefix("search.start.0").removeprefix(".")
        why = f"{name}: {error}" if name else str(error)
    else:
        params = RandomSampler(space, SearchSpec(), objectives, 0).filled_in(wanted, trial.number)
        if space.holds(params):
            return replace(trial, params=params)
    reason = f"the enqueued settings {flow(asked)} were not run: {why}"
    return replace(trial, state=State.FAIL, reason=reason, set_aside=OUTSIDE)
