"""What a study leaves unsaid. Defaults depend on the data's size and kind, and on nothing else."""

from dataclasses import dataclass
from typing import Any

from hpsearch.spec.data import ValidationSpec
from hpsearch.spec.dimensions import canonical
from hpsearch.spec.search import SearchSpec
from hpsearch.spec.space import Params

TRIALS = 60
LEASE_SECONDS = 60.0
WARMUP_FOLDS, WARMUP_STEPS = 1, 2
_MOST_ROWS_FOR_FOLDS = 10_000


@dataclass(frozen=True)
class DataSize:
    rows: int
    """The labelled training rows."""
    columns: int
    images: bool
    has_numbers: bool = True
    """Whether any column is encoded as more than zeros and ones."""


def validation(given: ValidationSpec, size: DataSize) -> ValidationSpec:
    if given.folds or given.holdout:
        return given
    if size.rows <= _MOST_ROWS_FOR_FOLDS:
        return given.model_copy(update={"folds": max(min(5, size.rows // 2), 2)})
    return given.model_copy(update={"holdout": 0.15 if size.rows < 100_000 else 0.1})


def search(given: SearchSpec, warmup: int) -> SearchSpec:
    update: dict[str, Any] = {}
    if given.trials is None and given.timeout is None and not given.walks_grid:
        update["trials"] = TRIALS
    if given.pruner.warmup is None:
        if given.pruner.name == "asha" and given.steps:  # At most three or four rungs.
            warmup = max(warmup, given.steps // given.pruner.one_in**3)
        update["pruner"] = given.pruner.model_copy(update={"warmup": warmup})
    return given.model_copy(update=update)


def warmup_epochs(epochs: int, is_averaged: bool) -> int:
    """The epochs before pruning. Without averaging, a high rate looks bad until it is lowered."""
    fifth = max(round(epochs / 5), 2)
    return min(fifth, 8) if is_averaged else fifth


def changed(settings: Params, usual: Params) -> Params:
    """The settings that do more than spell out a default."""
    return {
        name: value
        for name, value in settings.items()
        if name not in usual or canonical(value) != canonical(usual[name])
    }
