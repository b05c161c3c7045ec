"""Cutting a study's trials down to a time limit: first the folds, then the rows and epochs."""

import math
from typing import NamedTuple

from hpsearch.final.budget import search_share
from hpsearch.objectives.study import Study
from hpsearch.objectives.supervised.study import SupervisedStudy
from hpsearch.objectives.supervised.trainer import IterativeTrainer
from hpsearch.search.job import FULL_FIDELITY, Fidelity

_WAVES = 4
"""Each worker should get through so many unpruned trials."""
_WAVES_WORTH_A_SAMPLE = 2
_EPOCHS_PART = 0.35
"""The power of a cut that falls on the epochs. The rest falls on the rows."""
_LEAST_EPOCHS = 8
_NEARLY_ALL = 0.9
# A fit that cannot be cut short is lost if it overruns, and small samples hide how its time grows.
_CAUTIOUS_SHARE, _HIDDEN_GROWTH = 0.7, 0.5


class Pace(NamedTuple):
    """What one fit takes, on a `share` of the last fold's rows."""

    seconds: float
    epochs: float = 1
    share: float = 1
    growth: float = 1
    """The power of the rows that the time grows with."""


def choose_fidelity(study: SupervisedStudy, pace: Pace, seconds: float, workers: int) -> Fidelity:
    """`seconds` are for the search and the plan together."""
    trainer, search = study.trainer, study.spec.search
    trials = min(search.trials or math.inf, study.space.size)
    waves = _WAVES if math.isinf(trials) else min(math.ceil(trials / max(workers, 1)), _WAVES)

    growth, caution = pace.growth, 1.0
    if not isinstance(trainer, IterativeTrainer):
        growth, caution = growth + _HIDDEN_GROWTH, _CAUTIOUS_SHARE if waves == 1 else 1.0
    a_fold = max(pace.seconds, 1e-9) / pace.share**growth

    def searching(is_sampled: bool) -> float:
        return caution * min(search_share(study, is_sampled) * seconds, search.timeout or math.inf)

    folds = searching(is_sampled=False) / waves / a_fold
    if folds >= len(study.folds):
        return FULL_FIDELITY
    if folds * waves >= min(waves, _WAVES_WORTH_A_SAMPLE):
        return Fidelity(folds=max(math.floor(folds), 1) if len(study.folds) > 1 else None)
    cut = max(searching(is_sampled=True), 0) / waves / a_fold
    epochs = (
        min(max(cut**_EPOCHS_PART, _LEAST_EPOCHS / pace.epochs), 1)
        if isinstance(trainer, IterativeTrainer)
        else 1
    )
    least = min(trainer.pilot_rows / 4 / len(study.folds[-1].y), 1)
    rows = max((cut / epochs) ** (1 / growth), least)
    return Fidelity(1 if len(study.folds) > 1 else None, _rounded(rows), _rounded(epochs))


def describe(study: Study, fidelity: Fidelity) -> list[str]:
    """What trials go without, if anything."""
    if not isinstance(study, SupervisedStudy):
        return []
    parts = []
    if fidelity.folds is not None:
        parts.append(f"{fidelity.folds} of the {len(study.folds)} folds")
    if fidelity.rows < 1:
        rows = study.folds.rows_learnt(fidelity)
        parts.append(f"{rows:,.0f} of a fold's {rows / fidelity.rows:,.0f} training rows")
    if fidelity.epochs < 1:
        parts.append(f"{fidelity.epochs:.0%} of max_iter")
    return [f"Each trial takes {', and '.join(parts)}."] if parts else []


def _rounded(share: float) -> float:
    return 1.0 if share > _NEARLY_ALL else float(f"{share:.2g}")
