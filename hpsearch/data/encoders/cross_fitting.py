"""What lets a training row be encoded from the targets of other rows, as a new row will be."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.sparse import csr_array

from hpsearch.data.rows import Rows

_PARTS = 5
_TIME_CUTS = (0.05, 0.15, 0.3, 0.5, 0.75)
"""The first rows have no past to be encoded from, so their part is small."""
MOST_OUTPUTS = 64
_MOST_CODES = 32
_FARTHEST = 5.0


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
        return cls(_outputs(rows.y), parts, (learns * weights[:, None]).astype(np.float32))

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


def _outputs(y: np.ndarray) -> np.ndarray:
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


def _of_numbers(column: np.ndarray) -> np.ndarray:
    values = np.ma.masked_invalid(column)
    values = values / np.abs(values).max()
    scaled = ((values - values.mean()) / values.std()).filled(0)
    return np.asarray(scaled.clip(-_FARTHEST, _FARTHEST), np.float32)[:, None]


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
