"""A study that was cut down for a short time limit begins a new round when it has far more time."""

import math

from hpsearch.results.folder.run_folder import RunFolder
from hpsearch.search.job import FULL_FIDELITY
from hpsearch.search.storage.database import Database
from hpsearch.search.storage.store import read_fidelity
from hpsearch.spec.resolved import Resolved, Round
from hpsearch.spec.study import StudySpec
from hpsearch.spec.trial import State
from hpsearch.utils import run_files as files

MUCH_MORE = 4
"""With less than so many times the time, going on is worth more than larger trials."""
_OF_THE_ENCODING = ("preprocess.numeric", "space", "search.start")


def round_of(stored: Resolved | None, spec: StudySpec) -> Round:
    """The round that a run is in. Where none was noted, the last run's limit stands for its own."""
    if stored is None:
        return _round(0, spec.time_limit, spec.search.timeout)
    limits = map(stored.settings.get, ("time_limit", "search.timeout"))
    return stored.round or _round(0, *limits)


def next_round(
    spec: StudySpec, stored: Resolved, folder: RunFolder, is_hurried: bool
) -> Resolved | None:
    """The record for a new round, if one is due. `is_hurried` says that the encoding was cut."""
    last = round_of(stored, spec)
    new = _round(last.number + 1, spec.time_limit, spec.search.timeout)
    seconds = new.seconds or spec.search.timeout or math.inf
    if spec.winner is not None or last.seconds is None or seconds < MUCH_MORE * last.seconds:
        return None
    if math.isinf(seconds) and _only_adds_trials(spec, stored, folder):
        return None
    database = Database(folder / files.DATABASE, spec.search.storage)
    if not is_hurried and not (
        database.is_there and read_fidelity(database, spec.name) != FULL_FIDELITY
    ):
        return None
    lifted = _OF_THE_ENCODING if is_hurried else ()
    settings = {key: each for key, each in stored.settings.items() if key not in lifted}
    return stored.model_copy(update={"settings": settings, "round": new})


def _only_adds_trials(spec: StudySpec, stored: Resolved, folder: RunFolder) -> bool:
    """Whether a run without a limit asks for no more than a few more of the same trials."""
    wanted, before = spec.search.trials or math.inf, stored.settings
    done = (
        sum(summary.trials.get(state, 0) for state in State) if (summary := folder.summary()) else 0
    )
    only_drops_the_limit = before.get("time_limit") and before.get("search.trials") == wanted
    return wanted < MUCH_MORE * done and not only_drops_the_limit


def _round(number: int, time_limit: float | None, timeout: float | None) -> Round:
    return Round(number=number, seconds=time_limit and min(time_limit, timeout or math.inf))
