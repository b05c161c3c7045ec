"""A wide matrix that is kept as blocks of columns, each a product of sparse or dense factors."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

Block = tuple[Any, ...]
"""Factors. The first has a row for each row of the table."""


@dataclass(frozen=True)
class Design:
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
