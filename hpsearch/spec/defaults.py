"""What a study leaves unsaid. Defaults depend on the data's size and kind, and on nothing else."""

from dataclasses import dataclass
from typing import Any

from hpsearch.spec.data import ValidationSpec
from hpsearch.spec.search import SearchSpec

TRIALS = 60
LEASE_SECONDS = 60.0
WARMUP_FOLDS, WARMUP_STEPS = 1, 2
_MOST_ROWS_FOR_FOLDS = 10_000
_MOST_PIECEWISE_CELLS = 100_000_000
_CELLS_A_PIECEWISE_COLUMN = 25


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


def numeric_encoding(size: DataSize, scheme: ValidationSpec) -> str:
    """For the network: piecewise-linear, unless the encoded folds would be too large."""
    if size.images:
        return "none"
    return "piecewise" if piecewise_cells(size, scheme) <= _MOST_PIECEWISE_CELLS else "standard"


def piecewise_cells(size: DataSize, scheme: ValidationSpec) -> int:
    return size.rows * size.columns * _CELLS_A_PIECEWISE_COLUMN * (scheme.folds or 1)


def search(given: SearchSpec, warmup: int) -> SearchSpec:
    update: dict[str, Any] = {}
    if given.trials is None and given.timeout is None and given.sampler != "grid":
        update["trials"] = TRIALS
    if given.pruner.warmup is None:
        update["pruner"] = given.pruner.model_copy(update={"warmup": warmup})
    return given.model_copy(update=update)


def warmup_epochs(epochs: int, is_averaged: bool) -> int:
    """Without averaged weights, a high rate looks bad until the schedule lowers it."""
    fifth = max(round(epochs / 5), 2)
    return min(fifth, 8) if is_averaged else fifth


def final(size: DataSize) -> str:
    return "best" if size.images else "ensemble"


def workers() -> int:
    """The cores that this process may use, under any affinity mask or container quota."""
    from joblib import cpu_count

    return int(cpu_count())
