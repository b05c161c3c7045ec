"""Cross-fitted ridge regression, by conjugate gradients on all models and outputs at once."""

import numpy as np

from hpsearch.data.encoders.cross_fitting import CrossFit
from hpsearch.data.encoders.design import Design

_PENALTIES = (100.0, 30.0, 10.0, 3.0, 1.0, 0.3, 0.1)
_FEW_OUTPUTS = 8
_PENALTIES_FOR_MANY = (3.0, 1.0, 0.3)
_STEPS = 5
_LEAST_GAIN = 1e-3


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
