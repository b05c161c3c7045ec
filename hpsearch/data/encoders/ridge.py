"""Cross-fitted ridge regression, by conjugate gradients on all models and outputs at once."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from hpsearch.data.encoders.cross_fitting import CrossFit

Block = tuple[Any, ...]
"""Factors. The first has a row for each row of the table."""
_PENALTIES = (100.0, 30.0, 10.0, 3.0, 1.0, 0.3, 0.1)
_FEW_OUTPUTS = 8
_PENALTIES_FOR_MANY = (3.0, 1.0, 0.3)
_STEPS = 5
_LEAST_GAIN = 1e-3


@dataclass(frozen=True)
class Design:
    """A wide matrix, kept as blocks of columns, each a product of sparse or dense factors."""

    blocks: Sequence[Block]

    @property
    def width(self) -> int:
        return sum(block[-1].shape[1] for block in self.blocks)

    def take(self, rows: np.ndarray) -> "Design":
        return Design([(first[rows], *others) for first, *others in self.blocks])

    def times(self, coefficients: np.ndarray) -> np.ndarray:
        total: Any = 0
        start = 0
        for block in self.blocks:
            part = coefficients[start : (start := start + block[-1].shape[1])]
            for factor in reversed(block):
                part = factor @ part
            total = total + part
        return np.asarray(total)

    def transposed_times(self, values: np.ndarray) -> np.ndarray:
        parts = []
        for block in self.blocks:
            part = values
            for factor in block:
                part = factor.T @ part
            parts.append(part)
        return np.vstack(parts)

    def squared(self) -> "Design":
        """Each entry's square, less the cross terms of a product."""
        return Design([tuple(factor**2 for factor in block) for block in self.blocks])


def fit_ridges(design: Design, fit: CrossFit) -> np.ndarray:
    """Columns × models × outputs. The penalty falls until the held-out error stops falling."""
    rows, (models, outputs) = len(fit.y), (means := fit.means()).shape
    weights = fit.weights[:, :, None]

    def forward(coefficients: np.ndarray) -> np.ndarray:
        return design.times(coefficients.reshape(-1, models * outputs)).reshape(rows, models, -1)

    def backward(values: np.ndarray) -> np.ndarray:
        return design.transposed_times(values.reshape(rows, -1)).reshape(-1, models, outputs)

    diagonal = design.squared().transposed_times(fit.weights)[:, :, None]
    downhill = backward(weights * (fit.y[:, None] - means))
    found, scores = np.zeros_like(downhill), np.zeros_like(fit.y)
    penalties = _PENALTIES if outputs <= _FEW_OUTPUTS else _PENALTIES_FOR_MANY
    best, least, earlier = found.copy(), np.inf, penalties[0]
    for penalty in penalties:
        downhill += (earlier - penalty) * found
        direction = downhill / (diagonal + penalty)
        size = _dot(downhill, direction)
        for _ in range(_STEPS):
            moved = forward(direction)
            curved = backward(weights * moved)
            curved += penalty * direction
            step = _ratio(size, _dot(direction, curved))
            found += step * direction
            downhill -= step * curved
            scores += step[fit.parts] * moved[np.arange(rows), fit.parts]
            scaled, last_size = downhill / (diagonal + penalty), size
            size = _dot(downhill, scaled)
            direction *= _ratio(size, last_size)
            direction += scaled
        if (error := fit.error(scores)) < least:
            best = found.copy()
        # While the penalty drowns everything, gains are small, and may yet grow.
        if error > least or (penalty <= 1 and error > (1 - _LEAST_GAIN) * least):
            break
        least, earlier = error, penalty
    return best


def _dot(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    return np.asarray(np.einsum("cmo,cmo->mo", first, second))


def _ratio(above: np.ndarray, below: np.ndarray) -> np.ndarray:
    return np.asarray(np.divide(above, below, out=np.zeros_like(above), where=below > 1e-20))
