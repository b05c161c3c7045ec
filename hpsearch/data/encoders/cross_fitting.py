"""What lets a training row be encoded from the targets of other rows, as a new row will be.

Ridge regressions are fitted by conjugate gradients, on all models and outputs at once.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from scipy.sparse import csr_array

from hpsearch.data.rows import Rows

_PARTS = 5
_TIME_CUTS = (0.05, 0.15, 0.3, 0.5, 0.75)
"""The first rows have no past to be encoded from, so their part is small."""
MOST_OUTPUTS = 64
_MOST_CODES = 32
_FARTHEST = 5.0
Block = tuple[Any, ...]
"""Factors. The first has a row for each row of the table."""
_PENALTIES = (100.0, 30.0, 10.0, 3.0, 1.0, 0.3, 0.1)
_FEW_OUTPUTS = 8
_PENALTIES_FOR_MANY = (3.0, 1.0, 0.3)
_STEPS = 5
_LEAST_GAIN = 1e-3


@dataclass(frozen=True)
class CrossFit:
    """Rows in parts. Each part has a model, and a last model, for new rows, learns from all."""

    y: np.ndarray
    """Rows × outputs, centred and scaled, with 0 for a missing value."""
    parts: np.ndarray
    weights: np.ndarray
    """Rows × models: how much the model learns from the row."""

    @classmethod
    def of(cls, rows: Rows) -> Self:
        parts = _parts(rows)
        models = np.arange(parts.max() + 2)
        learns = parts[:, None] != models if rows.times is None else parts[:, None] < models
        if rows.groups is not None:
            for model in models[:-1]:
                learns[:, model] &= ~np.isin(rows.groups, rows.groups[parts == model])
        weights = rows.labelled * (1.0 if rows.weights is None else rows.weights)
        weights = weights / (weights[weights > 0].mean() if weights.any() else 1)
        return cls(scaled_targets(rows.y), parts, (learns * weights[:, None]).astype(np.float32))

    def take(self, rows: np.ndarray) -> "CrossFit":
        return CrossFit(self.y[rows], self.parts[rows], self.weights[rows])

    def means(self) -> np.ndarray:
        """Models × outputs. A score leaves its model's mean out, which would give its part away."""
        return np.asarray(self.weights.T @ self.y / self.weights.sum(axis=0).clip(1e-9)[:, None])

    def error(self, scores: np.ndarray) -> float:
        """The squared error of each row's score by its own part's model."""
        misses = self.y - self.means()[self.parts] - scores
        return float(self.weights[:, -1] @ np.square(misses).sum(axis=1))


def _parts(rows: Rows) -> np.ndarray:
    if rows.times is not None:
        return np.searchsorted(np.unique(np.quantile(rows.times, _TIME_CUTS)), rows.times)
    units = np.arange(len(rows)) if rows.groups is None else rows.groups
    distinct, places = np.unique(units, return_inverse=True)
    return np.random.default_rng(0).permutation(len(distinct))[places] % _PARTS


def scaled_targets(y: np.ndarray) -> np.ndarray:
    """Each target's columns, with a variance of about 1 in all."""
    if y.dtype.kind == "i":
        return _of_classes(y)
    columns = []
    for column in y.reshape(len(y), -1).T:
        # Among several targets, classes are codes. Counts lose nothing by being taken for them.
        known = column[~np.isnan(column)]
        are_codes = y.ndim > 1 and np.isin(known, np.arange(_MOST_CODES)).all()
        codes = np.nan_to_num(column, nan=-1).astype(int) if are_codes else None
        columns.append(_of_numbers(column) if codes is None else _of_classes(codes))
    outputs = np.hstack(columns)
    return outputs @ _projection(outputs.shape[1])


def standardised(y: np.ndarray) -> np.ndarray:
    """Standardised targets, with each missing value at its column's mean."""
    columns = np.ma.masked_invalid(y)
    columns = columns / np.abs(columns).max(axis=0)
    return ((columns - columns.mean(axis=0)) / columns.std(axis=0)).filled(0)


def _of_numbers(column: np.ndarray) -> np.ndarray:
    return np.asarray(standardised(column).clip(-_FARTHEST, _FARTHEST), np.float32)[:, None]


def _of_classes(codes: np.ndarray) -> np.ndarray:
    known = np.flatnonzero(codes >= 0)
    _, places, counts = np.unique(codes[known], return_inverse=True, return_counts=True)
    if len(counts) <= 2:
        return _of_numbers(np.where(codes >= 0, codes, np.nan))
    shares, projection = counts / len(known), _projection(len(counts))
    ones = csr_array((np.ones(len(known)), (known, places)), (len(codes), len(counts)))
    centred = ones @ projection - np.outer(codes >= 0, shares @ projection)
    return np.asarray(centred / np.sqrt(1 - shares @ shares), np.float32)


def _projection(width: int) -> np.ndarray:
    """Past `MOST_OUTPUTS`, each column becomes a random direction, which keeps most distances."""
    if width <= MOST_OUTPUTS:
        return np.eye(width, dtype=np.float32)
    basis = np.linalg.qr(np.random.default_rng(0).normal(size=(width, MOST_OUTPUTS)))[0]
    return np.asarray(basis * np.sqrt(width / MOST_OUTPUTS), np.float32)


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
