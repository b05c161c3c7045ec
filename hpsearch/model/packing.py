"""A blend's weights in half the bytes, or less. The class's path and fields are a stored format."""

from copy import copy
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from hpsearch.model.target_scale import RescaledModel
from hpsearch.nn.fitted import FittedNetwork

_LARGEST_CODE = np.iinfo(np.int16).max
_LEAST_CELLS = 2000

Members = list[tuple[Any, float, int]]


@dataclass(frozen=True, eq=False)
class PackedLayer:
    """Each weight is a multiple of its row's step. A row that repeats the one above is left out.

    A network that learnt from fewer bins than its encoder gives has many such rows.
    """

    codes: np.ndarray
    steps: np.ndarray
    repeats: np.ndarray

    @classmethod
    def of(cls, weights: np.ndarray) -> Self:
        starts = np.flatnonzero(np.append(True, (weights[1:] != weights[:-1]).any(axis=1)))
        rows = weights[starts]
        steps = np.maximum(np.abs(rows).max(axis=1) / _LARGEST_CODE, np.finfo(np.float32).tiny)
        codes = np.rint(rows / steps[:, None]).astype(np.int16)
        return cls(codes, steps, np.diff(starts, append=len(weights)).astype(np.int32))

    def weights(self) -> np.ndarray:
        return np.repeat(self.codes * self.steps[:, None], self.repeats, axis=0)


def packed(members: Members) -> Members:
    """Copies of the networks, with their larger layers packed."""

    def pack(layer: np.ndarray) -> Any:
        is_worth_it = layer.size >= _LEAST_CELLS and layer.dtype == np.float32
        return PackedLayer.of(layer) if is_worth_it else layer

    return [(_with_layers(model, pack), weight, encoder) for model, weight, encoder in members]


def unpacked(members: Members) -> Members:
    def unpack(layer: Any) -> np.ndarray:
        return layer.weights() if isinstance(layer, PackedLayer) else layer

    return [(_with_layers(model, unpack), weight, encoder) for model, weight, encoder in members]


def _with_layers(model: Any, change: Any) -> Any:
    if isinstance(model, RescaledModel):
        return replace(model, model=_with_layers(model.model, change))
    if isinstance(model, FittedNetwork):
        model = copy(model)
        model.coefs_ = list(map(change, model.coefs_))
    return model
