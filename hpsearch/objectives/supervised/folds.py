"""A task's folds as a family has encoded them, and the scores of the models that they train."""

import math
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from statistics import fmean
from typing import Any

import numpy as np

from hpsearch.data.encoders.inputs import described_layout
from hpsearch.data.folds import AllRows, Fold, Sample
from hpsearch.data.trend import fit_trend
from hpsearch.model.metrics.metric import Metric
from hpsearch.search.job import Fidelity, Job, Refit, Result
from hpsearch.spec.objectives import LATENCY, Values
from hpsearch.spec.trial import RECORDED
from hpsearch.utils import clock

_TIMINGS, _MOST_SECONDS = 20, 0.1

Fitted = Sequence[tuple[Any, Fold]]


@dataclass(frozen=True)
class Measures:
    """The values that a trial records beside its score, because the study has a use for them."""

    scores: Mapping[str, Metric] = field(default_factory=dict)
    has_latency: bool = False

    def __bool__(self) -> bool:
        return bool(self.scores) or self.has_latency

    def of(self, fitted: Fitted, first: Metric) -> Values:
        """The values. A score of predicted classes takes the `first` metric's threshold."""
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


@dataclass(frozen=True)
class EncodedFolds(Sequence[Fold]):
    """The folds and their metric, which are all that a worker gets of the data."""

    each: Sequence[Fold]
    metric: Metric
    labels: Sequence[str]
    """The classes' names, in the order of their codes."""
    measures: Measures
    all_rows: AllRows | None = None
    """The training rows, if the study's refits need them."""
    with_test: AllRows | None = None
    """The training rows and then the test rows, if the saved model is to learn both."""

    def __len__(self) -> int:
        return len(self.each)

    def __getitem__(self, number: Any) -> Any:
        return self.each[number]

    def numbers(self, fidelity: Fidelity) -> range:
        """The last folds, since in order of time those have the most rows."""
        return range(len(self))[-(fidelity.folds or 0) :]

    def rows_learnt(self, fidelity: Fidelity) -> float:
        """The rows that one fold's model trains on, on average."""
        return fidelity.rows * fmean(len(self[i].y) for i in self.numbers(fidelity))

    def validation_rows(self, fidelity: Fidelity) -> np.ndarray:
        """The positions among the training rows that a result's `outputs` are for."""
        folds = [self[number] for number in self.numbers(fidelity)]
        return np.concatenate([fold.held[fold.judging(fidelity.rows)] for fold in folds])

    def chance(self, fidelity: Fidelity) -> float:
        """The validation score of a constant prediction."""
        # Only the targets are needed, and the inputs are costly to copy.
        bare = (replace(self[n], X_val=self[n].X_val[:, :0]) for n in self.numbers(fidelity))
        return fmean(self.chance_on(f.validating_on(f.judging(fidelity.rows))) for f in bare)

    def chance_on(self, fold: Fold) -> float:
        constant = self.metric.outputs.constant(fold.y, len(fold.y_val), fold.weights)
        return self.metric.of(fold.y_val, constant, fold.weights_val)

    def for_job(self, job: Job) -> dict[int, Fold]:
        """The folds at the job's fidelity, by number."""
        share = job.fidelity.rows
        return {
            n: self[n].validating_on(self[n].judging(share)).reduced(share * job.share)
            for n in self.numbers(job.fidelity)
        }

    def rows_for(self, refit: Refit) -> AllRows | None:
        return self.with_test if refit.with_test else self.all_rows

    def for_refit(self, job: Job, refit: Refit) -> tuple[Fold, Any]:
        """A fold that trains on all rows, and its encoder if that is new."""
        fold = self[-1 if refit.fold is None else refit.fold]
        judged, learnt = fold.judging(job.fidelity.rows), self.metric.outputs.scale.learnt
        if refit.fold is not None:
            whole = fold.joined().validating_on(judged)
            if whole.trend and whole.layout:
                refitted = whole.trend.refitted(
                    whole.layout, whole.X, learnt(whole.y), whole.weights
                )
                whole = replace(whole, trend=refitted)
            return whole, None
        source = self.rows_for(refit)
        assert source is not None
        (encoder, X), rows = source.encoded, source.rows
        trend = fit_trend(encoder, X, learnt(rows.y), rows.weights)
        layout = described_layout(encoder)
        whole = replace(fold, X=X, y=rows.y, weights=rows.weights, layout=layout, trend=trend)
        return whole.validating_on_own(fold.held[judged]), encoder

    def score(self, model: Any, rows: Sample) -> float:
        X, y, weights = rows
        return self.metric.of(y, self.metric.outputs.of(model, X), weights)

    def training_score(self, model: Any, rows: Sample) -> float:
        """The score on rows that may lack a class, which must not fail a trial."""
        X, y, weights = rows
        outputs = self.metric.outputs.of(model, X)
        try:
            return self.metric.of(y, outputs, weights)
        except ValueError:
            return math.nan

    def recorded(self, models: dict[int, Any], folds: dict[int, Fold]) -> Values:
        fitted = [(model, folds[number]) for number, model in models.items()]
        return self.measures.of(fitted, self.metric) if self.measures else {}

    def result(
        self,
        job: Job,
        models: dict[int, Any],
        folds: dict[int, Fold],
        values: Sequence[float],
        **details: Any,
    ) -> Result:
        """The result of a job on folds. `models` and `folds` go by fold number."""
        if job.trace:
            details["training"] = fmean(
                self.training_score(model, folds[number].training_sample())
                for number, model in models.items()
            )
        if job.trace and job.share < 1:
            share = job.fidelity.rows * job.share
            details["same_period"] = fmean(
                self.training_score(model, self[n].training_sample(excluded=self[n].drawn(share)))
                for n, model in models.items()
            )
        if recorded := details.get(RECORDED, {}) | self.recorded(models, folds):
            details[RECORDED] = recorded
        result = Result(float(np.mean(values)), details | {"folds": list(values)})
        if not job.keep:
            return result
        began, layout = clock.now(), self.metric.outputs
        outputs = np.concatenate([layout.of(model, folds[i].X_val) for i, model in models.items()])
        return replace(
            result,
            models=list(models.values()),
            folds=list(models),
            outputs=outputs,
            predict_seconds=(clock.now() - began) / len(outputs),
        )

    def refit_result(
        self, refit: Refit, model: Any, whole: Fold, encoder: Any, share: float, **details: Any
    ) -> Result:
        """The result of a refit. `share` is how much of its training there was time for."""
        began = clock.now()
        return Result(
            self.score(model, whole.validation),
            details | {"share": share},
            models=[model],
            folds=[refit.fold],
            encoder=encoder,
            predict_seconds=(clock.now() - began) / len(whole.y_val),
            is_partial=share < 1,
        )


def _calls(fitted: Fitted, first: Metric) -> list[np.ndarray]:
    assert first.rule is not None
    outputs = [first.outputs.of(model, fold.X_val) for model, fold in fitted]
    truth = np.concatenate([fold.y_val for _, fold in fitted]) == first.positive
    weights = [fold.weights_val for _, fold in fitted if fold.weights_val is not None]
    scores = first.scores(np.concatenate(outputs))
    threshold = first.rule.choose(scores, truth, np.concatenate(weights) if weights else None)
    return [first.called(each, threshold) for each in outputs]


def _latency(model: Any, fold: Fold, metric: Metric) -> float:
    """The seconds for one encoded row. The least of several timings is the least disturbed."""
    row, seconds = fold.X_val[:1], list[float]()
    while len(seconds) < _TIMINGS and sum(seconds) < _MOST_SECONDS:
        began = time.perf_counter()
        metric.outputs.of(model, row)
        seconds.append(time.perf_counter() - began)
    return min(seconds)
