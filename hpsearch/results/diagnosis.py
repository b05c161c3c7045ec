"""Gathering evidence about the winner: how it fits, and what more rows or units would do."""

from collections.abc import Sequence
from statistics import fmean
from typing import Any

import numpy as np

from hpsearch.data.target import Target, has_label
from hpsearch.engines.base import Engine, run_all
from hpsearch.nn import BaseNetwork
from hpsearch.objectives.base import Job, Result
from hpsearch.objectives.outputs import Outputs
from hpsearch.results.finalists import Selection
from hpsearch.results.scheduling import affordable
from hpsearch.results.summary import Diagnostics
from hpsearch.study import Learning, Study
from hpsearch.trial import as_error

_SHARES = (0.5, 0.25)
_LEAST_SECONDS = 2.0
_SHARE_OF_SEARCH = 0.05
_ROOMY_WIDTH = 64
_MOST_CLASSES = 30
_MOST_RESIDUALS = 600
_FIRST_JOB = 10**9


def diagnose(
    study: Study, selection: Selection, engine: Engine, search_seconds: float
) -> Diagnostics:
    """Extra fits run only if they add little to the run."""
    learning, runs = study.learning, selection.winner_runs
    assert learning is not None
    if not runs:
        return Diagnostics(validation=selection.winner.value)
    traced = [run.result.details for run in runs if "training" in run.result.details]
    known = Diagnostics(
        validation=fmean(run.result.value for run in runs),
        training=fmean(each["training"] for each in traced) if traced else None,
        chance=learning.chance,
        untuned=selection.untuned.result.value if selection.untuned else None,
        trace=traced[0].get("trace", []) if traced else [],
    )
    params, seed = selection.winner.params, runs[0].job.seed
    model = learning.learner.build(params, seed)
    probes = [(1.0, _same_steps(model, share), share) for share in _SHARES]
    if isinstance(model, BaseNetwork) and _may_underfit(known, study.direction):
        probes.insert(0, (2.0, _roomier(model), 1.0))
    seconds = max(_LEAST_SECONDS, _SHARE_OF_SEARCH * search_seconds)
    probes = affordable(probes, lambda probe: probe[0] * selection.winner.seconds, seconds, engine)
    jobs = [
        (change, Job(number, params | change, seed, share=share))
        for number, (_, change, share) in enumerate(probes, _FIRST_JOB)
    ]
    outcomes = run_all(engine, [job for _, job in jobs])

    rows = fmean(int(has_label(fold.y).sum()) for fold in learning.learner.folds)
    by_rows, roomier = [], None
    for change, job in jobs:
        if isinstance(result := outcomes[job.number], Result):
            if job.share < 1:
                by_rows.append((round(rows * job.share), result.value))
            else:
                roomier = change, result.value
    by_rows += [(round(rows), runs[0].result.value)] if by_rows else []
    return known.model_copy(update={"by_rows": sorted(by_rows), "roomier": roomier})


def with_errors(
    known: Diagnostics, learning: Learning, truth: np.ndarray, outputs: np.ndarray, rows: str
) -> Diagnostics:
    """Add a confusion matrix and residuals, for the first target of each kind."""
    errors = _errors(learning.dataset.target, learning.learner.metric.outputs, truth, outputs)
    return known.model_copy(update={"shown_rows": rows, **errors})


def _errors(target: Target, layout: Outputs, truth: np.ndarray, outputs: np.ndarray) -> Any:
    found: dict[str, Any] = {}
    columns = truth.reshape(len(truth), -1).T
    for classes, y, part in zip(target.classes, columns, layout.by_target(outputs), strict=True):
        known = np.flatnonzero(~np.isnan(y))
        if classes is None:
            some = np.random.default_rng(0).permutation(known)[:_MOST_RESIDUALS]
            pairs = np.column_stack([part[some, 0], y[some] - part[some, 0]])
            found.setdefault("residuals", list(map(tuple, pairs.tolist())))
        elif "confusion" not in found:
            found |= _confusion(list(map(str, classes)), y[known], part[known].argmax(axis=1))
    return found


def _confusion(names: Sequence[str], truth: np.ndarray, predicted: np.ndarray) -> dict[str, Any]:
    counts = np.zeros((len(names), len(names)), int)
    np.add.at(counts, (truth.astype(int), predicted), 1)
    shown = np.sort(np.argsort(-counts.sum(axis=1), kind="stable")[:_MOST_CLASSES])
    return {"classes": [names[i] for i in shown], "confusion": counts[shown][:, shown].tolist()}


def _same_steps(model: Any, share: float) -> dict[str, Any]:
    """With fewer rows an epoch has fewer steps, which must not be mistaken for lack of data."""
    if not isinstance(model, BaseNetwork):
        return {}
    return {name: round(getattr(model, name) / share) for name in ("max_iter", "n_iter_no_change")}


def _may_underfit(known: Diagnostics, direction: str) -> bool:
    if known.training is None:
        return False
    training, validation = (
        as_error(each, direction) for each in (known.training, known.validation)
    )
    return training > 0.85 * validation and training > 0.1 * as_error(known.chance, direction)


def _roomier(network: BaseNetwork) -> dict[str, Any]:
    sizes = np.atleast_1d(network.hidden_layer_sizes).tolist()
    wider = [max(size, _ROOMY_WIDTH) for size in [*sizes, *[0] * (2 - len(sizes))]]
    roomy = {"hidden_layer_sizes": wider, "dropout": 0.0, "l1": 0.0, "l2": min(network.l2, 1e-5)}
    if network.activation == "identity":
        roomy["activation"] = "relu"
    now = network.get_params() | {"hidden_layer_sizes": sizes}
    return {name: value for name, value in roomy.items() if value != now[name]}
