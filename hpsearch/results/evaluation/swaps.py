"""A fold's models on rows in which one column has been taken from other rows."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd

from hpsearch.data.columns.words import word_column
from hpsearch.final.plan import Blend
from hpsearch.objectives.supervised.study import SupervisedStudy

Swap = tuple[str | None, np.ndarray]
"""A column, and for each row the one that gives it that value. None changes nothing."""


class CallTime(NamedTuple):
    """What one call of `Swapper.outputs` took."""

    rows: int
    seconds: float

    def of(self, rows: int) -> float:
        """Fewer rows may be no quicker, since much of a call's time can be overhead."""
        return self.seconds * max(rows / self.rows, 1)


@dataclass(frozen=True)
class Swapper:
    """Rows are positions among the training rows."""

    supervised: SupervisedStudy
    blend: Blend

    @property
    def seconds_a_row(self) -> float:
        """An estimate, from what the search measured."""
        predicting = sum(run.result.predict_seconds for run, _ in self.blend)
        return self.supervised.encode_seconds + predicting

    def outputs(self, fold: int, rows: np.ndarray, swaps: Sequence[Swap]) -> np.ndarray:
        """Of shape (swaps, rows, outputs). One call for them all spares each call's overhead."""
        columns = {}
        for name, column in self.supervised.dataset.train.X.items():
            sources = [
                donors if own is not None and name in (own, word_column(own)) else rows
                for own, donors in swaps
            ]
            columns[name] = column.array.take(np.concatenate(sources))
        encoded = self.supervised.fold_encoders[fold].transform(pd.DataFrame(columns, copy=False))
        layout = self.supervised.metric.outputs
        each = [
            layout.of(run.result.models[run.result.folds.index(fold)], encoded)
            for run, _ in self.blend
        ]
        mean = np.average(each, axis=0, weights=[weight for _, weight in self.blend])
        return mean.reshape(len(swaps), len(rows), -1)
