"""Distillation: training a network further on another model's outputs, in place of labels."""

from copy import deepcopy
from itertools import pairwise
from typing import Any, Self

import numpy as np

from hpsearch.nn.base import BaseNetwork


class Student(BaseNetwork):
    """A network whose `y` has a column for each output: a class's probability, or a number."""

    @classmethod
    def taking_after(cls, network: BaseNetwork, widths: list[int], **training: Any) -> Self:
        """A student with a network's weights. Each hidden layer is cut or padded to its width."""
        waves, kinds = network.waves_, [kind for kind, _, _ in network.heads_]
        periodic = 0 if waves is None else int(np.sum(waves[0] == waves[0, 0]))
        shape: dict[str, Any] = {"hidden_layer_sizes": widths, "activation": network.activation}
        # Its targets have no noise, so a penalty would only hold it away from them.
        student = cls(**shape, periodic=periodic, l2=0.0, **training)
        student._model, student.n_features_in_ = network, network.n_features_in_
        student.heads_ = [[kind, "columns", units] for kind, _, units in network.heads_]
        student.waves_, student.decoder_ = deepcopy(waves), None
        student.loss_curve_, student.validation_scores_ = [], None
        rng = np.random.default_rng(student.random_state)
        student.coefs_, student.intercepts_ = _resized(network, widths, rng)
        # A regressor has a mean for each unit, and a network of several tasks one for each head.
        repeats = [units for _, _, units in network.heads_] if len(kinds) > 1 else 1
        student._mean = np.repeat(getattr(network, "target_mean_", 0.0), repeats)
        student._scale = np.repeat(getattr(network, "target_scale_", 1.0), repeats)
        return student

    _model: BaseNetwork
    _mean: np.ndarray
    _scale: np.ndarray

    def graduated(self) -> BaseNetwork:
        """A network of the class that it took after, with the weights that it has now."""
        network = deepcopy(self._model)
        network.set_params(hidden_layer_sizes=self.hidden_layer_sizes, reconstruction=0.0)
        network.coefs_, network.intercepts_ = self.coefs_, self.intercepts_
        network.waves_, network.decoder_, network.dtype = self.waves_, None, self.dtype
        network.loss_curve_, network.validation_scores_ = [], None
        network.__dict__.pop("solver_state_", None)
        return network

    def _read_targets(self, y: Any) -> np.ndarray:
        return np.asarray(y)

    def _learn_targets(self, y: Any, weights: np.ndarray, classes: Any) -> None:
        raise TypeError("A student starts from a network: use taking_after, and partial_fit.")

    def _encode(self, y: np.ndarray) -> np.ndarray:
        return (y - self._mean) / self._scale

    def _quick_score(self, targets: np.ndarray) -> None:
        return None


def can_be_taught(model: Any) -> bool:
    """Whether a student can take after it."""
    if not isinstance(model, BaseNetwork) or model.activation == "identity":
        return False
    return len(model.coefs_) > 1 and all(head[0] in ("softmax", "linear") for head in model.heads_)


def weight_count(inputs: int, widths: list[int], outputs: int) -> int:
    """The number of weights and biases."""
    return sum((fan_in + 1) * fan_out for fan_in, fan_out in pairwise([inputs, *widths, outputs]))


def _resized(
    network: BaseNetwork, widths: list[int], rng: np.random.Generator
) -> tuple[list[np.ndarray], list[np.ndarray]]:
    """The units that pass on least are cut. New ones pass on nothing at first."""
    coefs = [each.astype(np.float32) for each in network.coefs_]
    intercepts = [each.astype(np.float32) for each in network.intercepts_]
    for layer, width in enumerate(widths):
        into, onward = coefs[layer], coefs[layer + 1]
        strength = np.linalg.norm(into, axis=0) * np.linalg.norm(onward, axis=1)
        kept = np.sort(np.argsort(-strength, kind="stable")[:width])
        added = width - len(kept)
        fresh = rng.normal(size=(len(into), added)) * np.sqrt(np.square(into).mean(axis=1))[:, None]
        coefs[layer] = np.hstack([into[:, kept], fresh], dtype=np.float32)
        intercepts[layer] = np.pad(intercepts[layer][kept], (0, added))
        coefs[layer + 1] = np.pad(onward[kept], ((0, added), (0, 0)))
    return coefs, intercepts
