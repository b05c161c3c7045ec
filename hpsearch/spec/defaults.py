"""What a study leaves unsaid. Defaults depend on the data's size and kind, and on nothing else."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from hpsearch.spec.data import ValidationSpec
from hpsearch.spec.dimensions import Choices, Range
from hpsearch.spec.search import SearchSpec
from hpsearch.spec.space import Params

TRIALS = 60
WARMUP_FOLDS, WARMUP_STEPS = 1, 2
MINI_BATCH_SOLVERS = ("sgd", "adam")
_FEW_ROWS = 2_000
_MOST_ROWS_FOR_FOLDS = 10_000
_MOST_PIECEWISE_CELLS = 100_000_000
_CELLS_A_PIECEWISE_COLUMN = 25


@dataclass(frozen=True)
class DataSize:
    rows: int
    """The labelled training rows."""
    columns: int
    images: bool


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


def network(size: DataSize, solver: str = "adam") -> Params:
    """The untuned network."""
    width = 256 if size.images or size.rows >= _FEW_ROWS else 128
    shape = {"hidden_layer_sizes": [width, width], "solver": solver}
    if solver not in MINI_BATCH_SOLVERS:
        return shape | {"max_iter": 200, "l2": 1e-3}
    epochs = min(max(round(400 / math.sqrt(size.rows)) * 10, 10), 100)
    length: Params = {"max_iter": epochs, "n_iter_no_change": 20}
    if not size.images:
        # Some tables are learnt in 3 epochs and some in 200. Averaged weights show which early.
        patience = 20 if size.rows < _FEW_ROWS else 10
        length = {"max_iter": 2 * epochs, "n_iter_no_change": patience, "averaging": 0.15}
    return shape | {
        "schedule": "cosine",
        "early_stopping": True,
        **length,
        "learning_rate": 0.003 if solver == "adam" else 0.03,
        "l2": 1e-4,
        "batch_size": _batch_sizes(size)[1],
        "momentum": 0.9,
        "dropout": 0.1,
    }


def space(size: DataSize, model: Params, encoding: str) -> dict[str, Range | Choices]:
    """The five parameters, less those that `model` fixes or that its solver has no use for."""
    solver = model.get("solver", "adam")
    slowest, fastest = (3e-4, 3e-2) if solver == "adam" else (3e-3, 0.5)
    dimensions: dict[str, Range | Choices] = {
        "learning_rate": Range(low=slowest, high=fastest, scale="log"),
        "l2": Range(low=1e-6, high=0.1, scale="log"),
        "batch_size": Choices(values=_batch_sizes(size)),
        "momentum": Range(low=0.5, high=0.98, scale="near-one"),
        "dropout": Range(low=0, high=0.5),
    }
    if encoding == "piecewise":
        # So many inputs overfit on some tables in a way that the five cannot mend.
        dimensions["input_noise"] = Range(low=0, high=0.2)
    unused = set() if solver in MINI_BATCH_SOLVERS else dimensions.keys() - {"l2"}
    if model.get("hidden_layer_sizes") == []:
        unused.add("dropout")
    return {name: each for name, each in dimensions.items() if name not in {*model, *unused}}


def start(untuned: Params, searched: Iterable[str]) -> list[Params]:
    """First trials: the untuned network, then settings for exact, for smooth and for noisy data."""
    variants: list[Params] = [
        {},
        {"l2": 1e-6, "dropout": 0.0},
        {"l2": 1e-5, "input_noise": 0.1},
        {"l2": 2e-3, "dropout": 0.3, "input_noise": 0.03},
    ]
    usual, names = {"input_noise": 0.0} | untuned, list(searched)
    settings = [{name: (usual | each)[name] for name in names} for each in variants]
    return [each for i, each in enumerate(settings) if each not in settings[:i]]


def smooth_networks(size: DataSize) -> list[Params]:
    """For a small table's blend. Adam cannot resolve collinear columns, such as a spectrum's."""
    if size.images or size.rows >= _FEW_ROWS:
        return []
    shape = {"hidden_layer_sizes": [24], "activation": "tanh", "solver": "lbfgs", "max_iter": 200}
    # A study may spell out the usual network's settings, and these must not carry over.
    plain = {"schedule": "constant", "early_stopping": False, "averaging": 0.0, "dropout": 0.0}
    return [shape | plain | {"l2": l2} for l2 in (1e-3, 1e-4, 1e-2)]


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


def _batch_sizes(size: DataSize) -> list[int]:
    smallest = 16 if size.rows < _FEW_ROWS else 32 if size.rows < 10_000 else 64
    if size.rows >= _FEW_ROWS and not size.images:
        smallest *= 2
    return [smallest * 2**power for power in range(3)]
