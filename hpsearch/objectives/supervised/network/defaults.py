"""The network that a study does not describe, its space, and the settings that are tried first."""

import json
import math
from dataclasses import dataclass
from importlib.resources import files
from itertools import zip_longest
from typing import Any

from hpsearch.spec.defaults import DataSize
from hpsearch.spec.dimensions import Choices, Range
from hpsearch.spec.space import Params, Space
from hpsearch.spec.study import StudySpec

Dimensions = dict[str, Range | Choices]

BINS, USUAL_BINS = "n_bins", 24
"""The one setting that is the encoding's, and not the estimator's."""
_MINI_BATCH_SOLVERS = ("sgd", "adam")
_FEW_ROWS = 2_000
_MOST_COLUMNS_FOR_WAVES = 100
_SHARE_FOR_THE_PORTFOLIO = 2 / 3
_SHAPE = "hidden_layer_sizes"
_WIDTHS, _STARTING_WIDTHS = (4, 6, 8, 12, 16, 24, 32, 48, 64, 128, 256), (16, 8, 32, 4, 64)
_RATE_OF_A_SMALL_NETWORK = 0.02
_OF_HIDDEN_UNITS = ("dropout", "dropout_schedule", "activation")

# A portfolio gives these as multiples of the untuned network's, apart from the depth.
RELATIVE: dict[str, list[Any]] = {
    "width": [0.25, 0.5, 1],
    "depth": [1, 2, 3, 4],
    "batch": [0.25, 0.5, 1, 2],
    "epochs": [0.4, 1, 2],
}


@dataclass(frozen=True)
class NetworkDefaults:
    """The defaults for images: one network, and five parameters of its training."""

    size: DataSize
    minds_size: bool = False
    """Whether the network's size is a metric or has a constraint."""

    def untuned(self, solver: str = "adam") -> Params:
        size = self.size
        width = 256 if size.images or size.rows >= _FEW_ROWS else 128
        shape = {"hidden_layer_sizes": [width, width], "solver": solver}
        if solver not in _MINI_BATCH_SOLVERS:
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
            "batch_size": self._batch_sizes[1],
            "momentum": 0.9,
            "dropout": 0.1,
        }

    def space(self, model: Params, encoding: str, is_grid: bool = False) -> Dimensions:
        """The default space, less the parameters that `model` fixes or has no use for."""
        solver = model.get("solver", "adam")
        dimensions = self._dimensions(solver, encoding, is_grid)
        unused = set() if solver in _MINI_BATCH_SOLVERS else dimensions.keys() - {"l2"}
        if self.minds_size:
            dimensions[_SHAPE] = Choices(values=self._shapes(dimensions.get(_SHAPE), is_grid))
            unused.discard(_SHAPE)
        if model.get("hidden_layer_sizes") == []:
            unused.update(_OF_HIDDEN_UNITS)
        if model.get("dropout") == 0:
            unused.add("dropout_schedule")
        return {name: each for name, each in dimensions.items() if name not in {*model, *unused}}

    def start(self, spec: StudySpec, usual: Dimensions, space: Space) -> list[Params]:
        """The first trials: the study's own, and then ours, as far as the space holds them."""
        searched, unsaid = space.dimensions, self._unsaid_in_a_start() if spec.space is None else {}
        start = []
        for own in spec.search.start:
            filled = {name: unsaid[name] for name in searched if name in unsaid} | own
            start.append(filled if space.can_have(filled) else own)
        if (guesses := space.guesses()) and guesses not in start:
            start.append(guesses)
        for settings in self._in_all_sizes(self._first(spec, usual)):
            own = {name: settings[name] for name in searched if name in settings}
            is_held = all(searched[name].holds(own[name]) for name in own)
            if own not in start and is_held and space.can_have(own):
                start.append(own)
        return start

    def smooth_networks(self, usual: Dimensions, searched: Dimensions) -> list[Params]:
        """Settings for a small table's blend.

        Adam cannot resolve collinear columns, as in a spectrum. A study that has its own ideas
        about the network gets none.
        """
        of_training = NetworkDefaults(self.size).space({}, "piecewise").keys()
        is_left_to_us = searched.keys() <= of_training or searched.keys() == usual.keys()
        if self.size.images or self.size.rows >= _FEW_ROWS or not is_left_to_us:
            return []
        shape = {_SHAPE: [24], "activation": "tanh", "solver": "lbfgs", "max_iter": 200}
        # A study may spell out the usual network's settings, and these must not carry over.
        plain = {"schedule": "constant", "early_stopping": False, "averaging": 0.0, "dropout": 0.0}
        return [shape | plain | {"scaling_rate": 0.0, "l2": l2} for l2 in (1e-3, 1e-4, 1e-2)]

    def _dimensions(self, solver: str, encoding: str, is_grid: bool) -> Dimensions:
        slowest, fastest = (3e-4, 3e-2) if solver == "adam" else (3e-3, 0.5)
        dimensions: Dimensions = {
            "learning_rate": Range(low=slowest, high=fastest, scale="log"),
            "l2": Range(low=1e-6, high=0.1, scale="log"),
            "batch_size": Choices(values=self._batch_sizes),
            "momentum": Range(low=0.5, high=0.98, scale="near-one"),
            "dropout": Range(low=0, high=0.5),
        }
        if encoding == "piecewise":
            # So many inputs overfit on some tables in a way that the five cannot mend.
            dimensions["input_noise"] = Range(low=0, high=0.2)
        return dimensions

    def _shapes(self, usual: Range | Choices | None, is_grid: bool) -> list[list[int]]:
        """The usual ones, and others down to the smallest that can learn."""
        widths = [each for each in _WIDTHS if each <= self.untuned()[_SHAPE][0]]
        shapes = [[width] * depth for depth in (1, 2) for width in widths]
        shapes = shapes[::3] if is_grid else shapes
        return shapes + [each for each in getattr(usual, "values", ()) if each not in shapes]

    def _in_all_sizes(self, first: list[Params]) -> list[Params]:
        """Every second start is small, so that the front has both its ends from the outset."""
        if not (self.minds_size and first):
            return first
        small = first[0] | {"dropout": 0.0, "learning_rate": _RATE_OF_A_SMALL_NETWORK}
        ladder = [small | {_SHAPE: [width]} for width in _STARTING_WIDTHS]
        pairs = zip_longest(first[: len(ladder)], ladder)
        return [each for pair in pairs for each in pair if each]

    def _unsaid_in_a_start(self) -> Params:
        """What a study's own start does not leave to chance."""
        return {}

    def _first(self, spec: StudySpec, usual: Dimensions) -> list[Params]:
        """The untuned network, then settings for exact, for smooth and for noisy data."""
        if spec.space is not None or spec.search.start:
            return []
        variants: list[Params] = [
            {},
            {"l2": 1e-6, "dropout": 0.0},
            {"l2": 1e-5, "input_noise": 0.1},
            {"l2": 2e-3, "dropout": 0.3, "input_noise": 0.03},
        ]
        untuned = {"input_noise": 0.0} | self.untuned(spec.model.get("solver", "adam"))
        return [untuned | each for each in variants]

    @property
    def _batch_sizes(self) -> list[int]:
        rows = self.size.rows
        smallest = 16 if rows < _FEW_ROWS else 32 if rows < 10_000 else 64
        if rows >= _FEW_ROWS and not self.size.images:
            smallest *= 2
        return [smallest * 2**power for power in range(3)]


class TableDefaults(NetworkDefaults):
    """The defaults for tables. With Adam, shape and inputs are searched too, from a portfolio."""

    def untuned(self, solver: str = "adam") -> Params:
        return super().untuned(solver) | ({"scaling_rate": 6.0} if solver == "adam" else {})

    def space(self, model: Params, encoding: str, is_grid: bool = False) -> Dimensions:
        dimensions = super().space(model, encoding, is_grid)
        if "periodic" in model and "periodic_scale" in dimensions:
            scale = dimensions.pop("periodic_scale").model_copy(update={"when": {}})
            dimensions |= {"periodic_scale": scale} if model["periodic"] else {}
        return dimensions

    def absolute(self, entry: Params) -> Params:
        """The settings that an entry of a portfolio stands for, on data of this size."""
        untuned = self.untuned()
        width = int(untuned["hidden_layer_sizes"][0] * entry["width"])
        return {name: each for name, each in entry.items() if name not in RELATIVE} | {
            "hidden_layer_sizes": [width] * entry["depth"],
            "batch_size": int(untuned["batch_size"] * entry["batch"]),
            "max_iter": int(untuned["max_iter"] * entry["epochs"]),
        }

    def _dimensions(self, solver: str, encoding: str, is_grid: bool) -> Dimensions:
        dimensions = super()._dimensions(solver, encoding, is_grid)
        if solver != "adam" or is_grid:  # A grid over the rest would have millions of cells.
            return dimensions
        untuned = self.untuned()
        widths = [int(untuned["hidden_layer_sizes"][0] * each) for each in RELATIVE["width"]]
        batches = [int(untuned["batch_size"] * each) for each in RELATIVE["batch"]]
        log_or_zero = {"scale": "log", "or": 0.0}
        dimensions |= {
            "l2": Range.model_validate({"low": 1e-6, "high": 0.1, **log_or_zero}),
            "batch_size": Choices(values=batches),
            "weight_decay": Range.model_validate({"low": 0.01, "high": 3, **log_or_zero}),
            "scaling_rate": Range.model_validate({"low": 3, "high": 48, **log_or_zero}),
            _SHAPE: Choices(values=[[w] * d for d in RELATIVE["depth"] for w in widths]),
            "activation": Choices(values=["relu", "silu", "mish"]),
            "dropout_schedule": Choices(values=["constant", "cosine"]),
            "max_iter": Choices(values=[int(untuned["max_iter"] * n) for n in RELATIVE["epochs"]]),
            "embedding_size": Choices(values=[0, 4, 8]),
        }
        if not self.size.has_numbers:
            return dimensions
        if encoding == "piecewise":
            dimensions[BINS] = Choices(values=[0, 6, 12, USUAL_BINS])
        if self.size.columns <= _MOST_COLUMNS_FOR_WAVES:
            dimensions["periodic"] = Choices(values=[0, 8])
            dimensions["periodic_scale"] = Range(
                low=0.05, high=5, scale="log", when={"periodic": 8}
            )
        return dimensions

    def _unsaid_in_a_start(self) -> Params:
        """Settings for training are meant for the untuned network."""
        shape = {n: self.untuned()[n] for n in ("hidden_layer_sizes", "max_iter", "scaling_rate")}
        units = {"activation": "relu", "dropout_schedule": "constant", "weight_decay": 0.0}
        return shape | units | {"embedding_size": 0, BINS: USUAL_BINS, "periodic": 0}

    def _first(self, spec: StudySpec, usual: Dimensions) -> list[Params]:
        if spec.model.get("solver", "adam") != "adam":
            return super()._first(spec, usual)
        named = usual.keys() & (usual if spec.space is None else spec.space)
        if len(named) <= _SHARE_FOR_THE_PORTFOLIO * len(usual):
            return []  # Its settings are good as wholes, and not in pieces.
        portfolio = json.loads(files(__package__).joinpath("portfolio.json").read_text())
        return list(map(self.absolute, portfolio))
