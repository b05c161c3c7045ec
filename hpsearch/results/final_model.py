"""Making the final model: the winner refitted on all training rows, or a blend of the best."""

import time
from collections import defaultdict
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
from sklearn.base import clone

from hpsearch.data.splits import hold_out
from hpsearch.engines.base import Engine
from hpsearch.errors import SearchError
from hpsearch.nn import DivergenceError
from hpsearch.objectives.base import Job, derive_seed
from hpsearch.objectives.folds import Fold
from hpsearch.results.blend import blend_weights
from hpsearch.results.finalists import Selection
from hpsearch.results.model import TunedModel
from hpsearch.results.refits import Member, members_of
from hpsearch.results.summary import NO_TRIAL
from hpsearch.study import Learning, Study
from hpsearch.trial import as_loss

_STOPPING_SHARE = 0.1
# Where classes separate, the most overconfident run has the best log loss, by a trifle. So runs
# tie unless this much parts them, summed over the rows.
_TIE_NATS = 2


def final_models(
    study: Study, selection: Selection, engine: Engine, deadline: float, warn: Callable[[str], None]
) -> tuple[TunedModel, dict[int, float], TunedModel | None]:
    """The tuned model, each trial's weight in it, and the untuned model made in the same way.

    A blend's refits aim to end by the monotonic `deadline`. The engine is closed on the way.
    """
    learning, winner, baseline = study.learning, selection.winner, selection.untuned
    assert learning is not None
    if study.spec.final == "best":
        engine.close()  # The refit may need the workers' memory.
        try:
            tuned, untuned = _refit(study, learning, selection)
            return tuned, {winner.number: 1.0}, untuned
        except DivergenceError:
            warn("The refit on all rows diverged, so the model blends the folds' networks.")
    runs = selection.runs
    if not runs:
        raise SearchError("the best trials failed when they were run again. Run again to retry.")
    truth = np.concatenate([fold.y_val for fold in learning.learner.folds])
    weights = blend_weights(
        [run.result.outputs for run in runs],
        lambda outputs: as_loss(learning.learner.metric.of(truth, outputs), study.direction),
        _TIE_NATS / len(truth) if learning.learner.metric.name == "log_loss" else 0.0,
    )
    chosen = [(run, float(weight)) for run, weight in zip(runs, weights, strict=True) if weight]
    by_trial: defaultdict[int, float] = defaultdict(float)
    for run, weight in chosen:
        by_trial[run.trial.number if run.trial else NO_TRIAL] += weight
    blends = [chosen, [(baseline, 1.0)] if baseline else []]
    members, untuned_members = members_of(study, blends, engine, deadline - time.monotonic())
    engine.close()
    return (
        _blend(learning, winner.params, members),
        dict(sorted(by_trial.items(), key=lambda item: -item[1])),
        _blend(learning, {}, untuned_members) if baseline else None,
    )


def _blend(learning: Learning, params: dict[str, Any], members: list[Member]) -> TunedModel:
    model = _unfitted(learning, params)
    model.encoders_, model.members_ = learning.fold_encoders, members
    return model


def _refit(
    study: Study, learning: Learning, selection: Selection
) -> tuple[TunedModel, TunedModel | None]:
    rows, seed = learning.dataset.train, study.spec.seed
    encoder = clone(learning.encoder).fit(rows.X, rows.y)
    X, y = encoder.transform(rows.X), rows.y

    def split() -> Fold:
        target, shuffle = learning.dataset.target, study.spec.validation.shuffle
        train, held = hold_out(rows, target, _STOPPING_SHARE, shuffle, seed, "validation")
        return Fold(X[train], y[train], X[held], y[held])

    def fit(params: dict[str, Any], details: dict[str, Any]) -> TunedModel:
        job = Job(0, params, derive_seed(seed, "refit"))
        member = learning.learner.refit(job, details, Fold(X, y, X[:0], y[:0]), split)
        model = _unfitted(learning, params)
        model.encoders_, model.members_ = [encoder], [(member, 1.0, 0)]
        return model

    # While this thread only waits, it hears Ctrl-C even if a fit is deep in compiled code.
    pool = ThreadPoolExecutor(1)
    try:
        tuned = pool.submit(fit, selection.winner.params, selection.winner.details).result()
        if selection.untuned is None:
            return tuned, None
        untuned = pool.submit(fit, {}, selection.untuned.result.details)
        return tuned, None if untuned.exception() else untuned.result()
    finally:
        pool.shutdown(wait=False)


def _unfitted(learning: Learning, params: dict[str, Any]) -> TunedModel:
    learner = learning.learner
    recipe = learner.build(params, seed=0)
    return TunedModel(learning.encoder, recipe, learning.dataset.target, learner.metric.outputs)
