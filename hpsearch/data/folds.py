"""Encoded folds, which every trial of a study shares."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from sklearn.base import clone

from hpsearch.data.encoders.layout import Input, InputLayout
from hpsearch.data.encoders.table import TableEncoder
from hpsearch.data.rows import Rows
from hpsearch.data.splits import Split, hold_out
from hpsearch.data.target import Target, has_label
from hpsearch.data.trend import Trend

_SCORED_SAMPLE = 2000
_LEAST_VALIDATION_ROWS = 500
_VALIDATION_ROWS_A_TRAINING_ROW = 0.3
_LEAST_OF_A_CLASS = 3
_STOPPING_SHARE = 0.1

Sample = tuple[np.ndarray, np.ndarray, np.ndarray | None]
"""Encoded rows, their targets and their weights."""


@dataclass(frozen=True)
class Fold:
    """One split's encoded rows. A missing target is -1 among classes, and else NaN."""

    X: np.ndarray
    y: np.ndarray
    X_val: np.ndarray
    y_val: np.ndarray
    held: np.ndarray
    """The validation rows' positions among the study's training rows."""
    layout: InputLayout | None = None
    weights: np.ndarray | None = None
    weights_val: np.ndarray | None = None
    trend: Trend | None = None
    """The trend in the training rows, which models leave to it."""

    @property
    def training(self) -> Sample:
        return self.X, self.y, self.weights

    @property
    def validation(self) -> Sample:
        return self.X_val, self.y_val, self.weights_val

    @property
    def rows(self) -> int:
        return len(self.y) + len(self.y_val)

    @property
    def inputs(self) -> tuple[Input, ...]:
        return self.layout.inputs if self.layout else ()

    @property
    def plain_width(self) -> int:
        """The columns that are left without piecewise-linear bins and other details."""
        return self.X.shape[1] if self.layout is None else int(np.sum(~self.layout.is_detail))

    def joined(self) -> "Fold":
        """The fold with its validation rows among the training rows too."""
        X, y = np.concatenate([self.X, self.X_val]), np.concatenate([self.y, self.y_val])
        if self.weights is None or self.weights_val is None:
            return replace(self, X=X, y=y)
        return replace(self, X=X, y=y, weights=np.concatenate([self.weights, self.weights_val]))

    def labelled(self) -> "Fold":
        known = has_label(self.y)
        return self if known.all() else self.training_on(known)

    def training_on(self, rows: np.ndarray) -> "Fold":
        return replace(self, X=self.X[rows], y=self.y[rows], weights=_at(self.weights, rows))

    def validating_on(self, rows: np.ndarray | slice) -> "Fold":
        return replace(
            self,
            X_val=self.X_val[rows],
            y_val=self.y_val[rows],
            held=self.held[rows],
            weights_val=_at(self.weights_val, rows),
        )

    def validating_on_own(self, rows: np.ndarray) -> "Fold":
        """The fold with these training rows as its validation rows."""
        X, y, weights = self.X[rows], self.y[rows], _at(self.weights, rows)
        return replace(self, X_val=X, y_val=y, held=rows, weights_val=weights)

    def validating_on_some(self, count: int) -> "Fold":
        return self.validating_on(_drawn(self.y_val, count))

    def reduced(self, share: float) -> "Fold":
        """The fold with a share of its training rows. A smaller share is part of a larger one."""
        return self if share >= 1 else self.training_on(self.drawn(share))

    def drawn(self, share: float) -> np.ndarray:
        """The positions of a share of the training rows."""
        return _drawn(self.y, max(round(share * len(self.y)), 2))

    def judging(self, share: float) -> np.ndarray | slice:
        """Enough of the validation rows to judge a model of a share of the training rows."""
        count = max(
            share * len(self.y_val),
            _VALIDATION_ROWS_A_TRAINING_ROW * share * len(self.y),
            _LEAST_VALIDATION_ROWS,
        )
        return slice(None) if count >= len(self.y_val) else _drawn(self.y_val, round(count))

    def training_sample(self, excluded: np.ndarray | None = None) -> Sample:
        """Enough labelled training rows to estimate a score on them all."""
        rows = np.flatnonzero(has_label(self.y))
        rows = rows if excluded is None else np.setdiff1d(rows, excluded)
        return self.training_on(rows[_drawn(self.y[rows], _SCORED_SAMPLE)]).training


@dataclass(frozen=True)
class AllRows:
    """The typed training rows, for a model that is to have an encoding fitted to them all."""

    rows: Rows
    target: Target
    encoder: TableEncoder
    """Unfitted."""
    shuffle: bool
    seed: int

    @cached_property
    def encoded(self) -> tuple[TableEncoder, np.ndarray]:
        encoder = clone(self.encoder)
        return encoder, encoder.learn(self.rows)

    def stopping_split(self) -> Split:
        """A split for a model that cannot do without validation rows."""
        share = _STOPPING_SHARE
        return hold_out(self.rows, self.target, share, self.shuffle, self.seed, "validation")


def _at(weights: np.ndarray | None, rows: np.ndarray | slice) -> np.ndarray | None:
    return None if weights is None else weights[rows]


def _drawn(y: np.ndarray, count: int) -> np.ndarray:
    """Rows at random. Classes keep their shares, but each has a few rows, as metrics need them."""
    order = np.random.default_rng(0).permutation(len(y))
    if y.dtype.kind == "i":
        order = order[np.argsort(y[order], kind="stable")]
        _, starts, sizes = np.unique(y[order], return_index=True, return_counts=True)
        rank = np.arange(len(y)) - np.repeat(starts, sizes)
        urgency = np.where(
            rank < _LEAST_OF_A_CLASS, rank - _LEAST_OF_A_CLASS, rank / np.repeat(sizes, sizes)
        )
        order = order[np.argsort(urgency, kind="stable")]
    return np.sort(order[:count])
