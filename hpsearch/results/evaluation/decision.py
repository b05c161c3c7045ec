"""Giving a study's models their thresholds, and showing what the final one's does."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from hpsearch.data.rows import Rows
from hpsearch.final.plan import Blend
from hpsearch.final.tasks import Run
from hpsearch.model.metrics.confusion import Counts
from hpsearch.model.metrics.metric import Metric
from hpsearch.model.metrics.threshold import ThresholdRule
from hpsearch.objectives.supervised.study import SupervisedStudy
from hpsearch.results.evaluation.held_out import HeldOut
from hpsearch.results.summary import Decision

Scored = tuple[Rows, np.ndarray]
"""Rows, and a model's outputs for them."""

_CURVE_POINTS = 100
_MOST_ROWS_FOR_A_CONSTANT = 50_000
_MOST_BINS, _ROWS_A_BIN = 10, 30


def threshold_of(study: SupervisedStudy, blend: Blend) -> float | None:
    """From the blend's out-of-fold outputs, if it has them. None if the study has no threshold."""
    metric = study.metric
    if metric.rule is None:
        return None
    if any(run.result.outputs is None for run, _ in blend):
        return metric.rule.in_theory
    rows, outputs = out_of_fold(study, HeldOut.of(study, blend))
    return metric.rule.choose(metric.scores(outputs), rows.y == metric.positive, rows.weights)


def out_of_fold(study: SupervisedStudy, held: HeldOut) -> Scored:
    return study.dataset.train.without_features().take(held.all_positions), held.outputs


def as_judged(
    study: SupervisedStudy, runs: Sequence[Run], outputs: Sequence[np.ndarray]
) -> list[np.ndarray]:
    """Each run's outputs at a threshold of its own, chosen as the final model's is."""
    metric = study.metric
    if not metric.judges_calls:
        return list(outputs)
    return [
        metric.judged(each, threshold_of(study, [(run, 1.0)]))
        for run, each in zip(runs, outputs, strict=True)
    ]


def constant_outputs(study: SupervisedStudy, count: int) -> np.ndarray:
    """Beside a model with a threshold, the better of "always" and "never" on the training rows."""
    metric, train = study.metric, study.dataset.train
    if metric.rule is None or not metric.judges_calls:
        return metric.outputs.constant(train.y, count, train.weights)
    known = np.flatnonzero(train.labelled)
    some = np.random.default_rng(0).permutation(known)[:_MOST_ROWS_FOR_A_CONSTANT]
    truth, weights = train.y[some], train.weights_at(some)
    calls = [np.tile(call, (len(some), 1)) for call in np.eye(2)]
    merits = [metric.shown(metric.plain.of(truth, each, weights)) for each in calls]
    return np.tile(np.eye(2)[np.argmax(merits)], (count, 1))


def decision_of(metric: Metric, threshold: float | None, test: Scored | None) -> Decision | None:
    if (rule := metric.rule) is None or threshold is None:
        return None
    found: dict[str, Any] = {}
    if test:
        counts = _counts(metric, test, np.array([threshold, -np.inf, np.inf]))
        number = int if test[0].weights is None else float
        found["confusion"] = {name: number(each[0]) for name, each in counts._asdict().items()}
        if rule.costs:
            found |= zip(("cost", "always", "never"), counts.cost(*rule.costs), strict=True)
    return Decision(
        threshold=threshold,
        scale="probability" if rule.are_probabilities else "margin",
        chosen_for="cost" if rule.costs else rule.scorer,
        **found,
    )


def decision_curves(
    metric: Metric, threshold: float | None, scored: Mapping[str, Scored]
) -> dict[str, Any]:
    """Fields of `Diagnostics`. The calibration curve is of the last of `scored`."""
    if (rule := metric.rule) is None or threshold is None:
        return {}
    every = np.concatenate([metric.scores(outputs) for _, outputs in scored.values()])
    cuts = np.linspace(np.nanmin(every), np.nanmax(every), _CURVE_POINTS)
    cuts = np.sort(np.append(cuts, np.clip(threshold, cuts[0], cuts[-1])))
    curves = {}
    for name, each in scored.items():
        values = _curve(rule, _counts(metric, each, cuts))
        curves[name] = list(zip(cuts.tolist(), values.tolist(), strict=True))
    shown = _calibration(metric, [*scored.values()][-1]) if rule.are_probabilities else []
    return {"by_threshold": curves, "calibration": shown}


def _curve(rule: ThresholdRule, counts: Counts) -> np.ndarray:
    """The scorer, or the cost of a row. With a given threshold, any mistake costs 1."""
    if rule.scorer:
        return rule.merit(counts)
    return counts.cost(*rule.costs or (1, 1)) / np.sum(counts, axis=0)


def _counts(metric: Metric, scored: Scored, thresholds: np.ndarray) -> Counts:
    scores, truth, weights = _parts(metric, scored)
    return Counts.at(thresholds, scores, truth, weights)


def _calibration(metric: Metric, scored: Scored) -> list[tuple[float, float]]:
    """Bins hold equal shares of the probabilities' spread, so a rare class's few rows get some."""
    scores, truth, weights = _parts(metric, scored)
    order = np.argsort(scores, kind="stable")
    spread = np.cumsum(np.sqrt(scores * (1 - scores))[order] + 1e-9)
    count = int(np.clip(len(scores) // _ROWS_A_BIN, 2, _MOST_BINS))
    # Equal scores share a bin.
    bins = (count * spread[np.searchsorted(scores[order], scores)] / spread[-1]).astype(int)
    total, said, seen = (
        np.bincount(bins.clip(0, count - 1), weights * each) for each in (1, scores, truth)
    )
    return [(float(said[i] / total[i]), float(seen[i] / total[i])) for i in np.flatnonzero(total)]


def _parts(metric: Metric, scored: Scored) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    rows, outputs = scored
    weights = np.ones(len(rows)) if rows.weights is None else rows.weights.astype(float)
    return metric.scores(outputs), (rows.y == metric.positive).astype(float), weights
