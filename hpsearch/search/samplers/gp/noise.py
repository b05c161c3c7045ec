"""Whether an objective is noisy, judged by trials that have the same settings."""

from collections.abc import Iterable, Sequence

import numpy as np

from hpsearch.spec.space import Space
from hpsearch.spec.trial import State, Trial

_FIRST_TRIALS = 20
_LEAST_NOISE = 0.002


def replicates(space: Space, trials: Iterable[Trial]) -> list[tuple[Trial, Trial]]:
    """Each trial that repeats a setting, after the first that had it."""
    first: dict[str, Trial] = {}
    pairs = ((first.setdefault(space.key(each.params), each), each) for each in trials)
    return [(one, other) for one, other in pairs if one is not other]


def spread(losses: np.ndarray) -> float:
    """How far the best loss lies from a typical one. Later trials crowd around the best."""
    return float(np.median(losses[:_FIRST_TRIALS]) - losses.min())


def is_noisy(space: Space, trials: Sequence[Trial], losses: np.ndarray) -> bool:
    """Whether replicates differ by enough to matter among these losses."""
    gaps = [gap for pair in replicates(space, trials) if (gap := _gap(*pair)) is not None]
    return bool(gaps) and float(np.mean(gaps)) > _LEAST_NOISE * spread(losses)


def _gap(one: Trial, other: Trial) -> float | None:
    """The difference of the scores or, if one was pruned, of the last reports that both made."""
    if one.state == other.state == State.COMPLETE:
        return abs((one.value or 0.0) - (other.value or 0.0))
    reports, others = dict(one.curve), dict(other.curve)
    step = max(reports.keys() & others.keys(), default=None)
    return None if step is None else abs(reports[step] - others[step])
