"""Extra fits that explain the winner: on fewer rows, with more room, and within its period."""

from dataclasses import replace
from typing import Any

import numpy as np

from hpsearch.final.tasks import Role, Task, TaskRun, Tier, timetable
from hpsearch.nn import BaseNetwork
from hpsearch.objectives.supervised.study import SupervisedStudy
from hpsearch.spec.objectives import LATENCY, WEIGHTS
from hpsearch.spec.trial import as_error

_SHARES = (0.5, 0.25)
_SHARE_TO_TEST_THE_PERIOD = 0.8
_LEAST_SECONDS = 2.0
_SHARE_OF_SEARCH = 0.05
_ROOMY_WIDTH = 64


def probe_tasks(
    study: SupervisedStudy, winner: TaskRun, search_seconds: float, workers: int
) -> list[Task]:
    """The probes that add little time, and the one for drift, which overfitting is told from."""
    job = replace(winner.job, keep=False, trace=False)
    model = study.trainer.build(job.params, job.seed)

    def probe(cost: float, change: dict[str, Any], **options: Any) -> Task:
        changed = replace(job, params=job.params | change, **options)
        seconds, source = cost * winner.result.seconds, winner.task
        return Task(Role.PROBE, changed, seconds, (Tier.FIRST, 0), source.trial, source=source)

    wanted = [probe(1, _same_steps(model, share), share=share) for share in _SHARES]
    may_grow = not {WEIGHTS, LATENCY}.intersection(study.objectives.names)
    if isinstance(model, BaseNetwork) and may_grow and _may_underfit(study, winner):
        wanted.insert(0, probe(2, _roomier(model)))
    cheap = timetable(wanted, workers, max(_LEAST_SECONDS, _SHARE_OF_SEARCH * search_seconds))
    tasks = [task for task, _ in cheap.tasks]
    if study.spec.validation.time is not None:
        tasks.insert(0, probe(1, {}, share=_SHARE_TO_TEST_THE_PERIOD, trace=True))
    return tasks


def _same_steps(model: Any, share: float) -> dict[str, Any]:
    """Make up for fewer rows' fewer steps, which must not be mistaken for lack of data."""
    if not isinstance(model, BaseNetwork):
        return {}
    return {name: round(getattr(model, name) / share) for name in ("max_iter", "n_iter_no_change")}


def _may_underfit(study: SupervisedStudy, winner: TaskRun) -> bool:
    if "training" not in winner.result.details:
        return False
    chance = study.folds.chance(winner.job.fidelity)
    training, validation, constant = (
        as_error(each, study.direction)
        for each in (winner.result.details["training"], winner.result.value, chance)
    )
    return training > 0.85 * validation and training > 0.1 * constant


def _roomier(network: BaseNetwork) -> dict[str, Any]:
    sizes = np.atleast_1d(network.hidden_layer_sizes).tolist()
    wider = [max(size, _ROOMY_WIDTH) for size in [*sizes, *[0] * (2 - len(sizes))]]
    roomy = {"hidden_layer_sizes": wider, "dropout": 0.0, "l1": 0.0, "l2": min(network.l2, 1e-5)}
    roomy["weight_decay"] = min(network.weight_decay, 0.01)
    if network.activation == "identity":
        roomy["activation"] = "relu"
    now = network.get_params() | {"hidden_layer_sizes": sizes}
    return {name: value for name, value in roomy.items() if value != now[name]}
