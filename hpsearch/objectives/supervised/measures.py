"""What a trial on data records beside its score, because the study has a use for it."""

import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from statistics import fmean
from typing import Any

import numpy as np

from hpsearch.data.folds import Fold
from hpsearch.model.metrics.metric import Metric
from hpsearch.spec.objectives import LATENCY, Values

_TIMINGS, _MOST_SECONDS = 20, 0.1

Fitted = Sequence[tuple[Any, Fold]]


@dataclass(frozen=True)
class Measures:
    scores: Mapping[str, Metric] = field(default_factory=dict)
    has_latency: bool = False

    def __bool__(self) -> bool:
        return bool(self.scores) or self.has_latency

    def of(self, fitted: Fitted, first: Metric) -> Values:
        """A score of predicted classes takes the threshold that the `first` metric would give."""
        values = {LATENCY: _latency(*fitted[-1], first)} if self.has_latency else {}
        calls = _calls(fitted, first) if self.scores and first.rule else None
        for name, metric in self.scores.items():
            own = (metric.outputs.of(model, fold.X_val) for model, fold in fitted)
            outputs = calls if calls and metric.judges_calls else own
            values[name] = fmean(
                metric.of(fold.y_val, each, fold.weights_val)
                for (_, fold), each in zip(fitted, outputs, strict=True)
            )
        return {name: value for name, value in values.items() if np.isfinite(value)}


def _calls(fitted: Fitted, first: Metric) -> list[np.ndarray]:
    assert first.rule is not None
    outputs = [first.outputs.of(model, fold.X_val) for model, fold in fitted]
    truth = np.concatenate([fold.y_val for _, fold in fitted]) == first.positive
    weights = [fold.weights_val for _, fold in fitted if fold.weights_val is not None]
    scores = first.scores(np.concatenate(outputs))
    threshold = first.rule.choose(scores, truth, np.concatenate(weights) if weights else None)
    return [first.called(each, threshold) for each in outputs]


def _latency(model: Any, fold: Fold, metric: Metric) -> float:
    """For one encoded row. The least of several timings is the least disturbed."""
    row, seconds = fold.X_val[:1], list[float]()
    while len(seconds) < _TIMINGS and sum(seconds) < _MOST_SECONDS:
        began = time.perf_counter()
        metric.outputs.of(model, row)
        seconds.append(time.perf_counter() - began)
    return min(seconds)
