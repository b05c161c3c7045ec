"""All that a fit carries from one epoch to the next, as plain arrays."""

import json

import numpy as np

from hpsearch.nn.fitted import FittedNetwork
from hpsearch.nn.layout import PackedNetwork
from hpsearch.nn.minibatch import MiniBatchSolver
from hpsearch.nn.training import Schedule, Solver

State = dict[str, np.ndarray]


def state(
    fit: FittedNetwork,
    network: PackedNetwork,
    solver: Solver,
    schedule: Schedule,
    best: np.ndarray | None,
) -> State:
    """`best` are the weights that early stopping will go back to."""
    if not isinstance(solver, MiniBatchSolver):
        return {}
    counters = [schedule.state, solver.steps, solver.rng.bit_generator.state, fit.best_iter_]
    return {
        "parameters": network.parameters.copy(),
        "moments": network.solver_state.copy(),
        "trained": solver.average.trained.copy() if solver.average else np.empty(0),
        "best": np.empty(0) if best is None else best,
        "losses": np.array(fit.loss_curve_),
        "scores": np.array(fit.validation_scores_ or []),
        "counters": np.array(json.dumps(counters)),
    }


def restore(
    saved: State, fit: FittedNetwork, network: PackedNetwork, solver: Solver, schedule: Schedule
) -> np.ndarray | None:
    """Bring a fit that has just begun to the `saved` state, and return its best weights."""
    shapes = saved["parameters"].shape, saved["moments"].shape
    is_alike = shapes == (network.parameters.shape, network.solver_state.shape)
    if not (is_alike and isinstance(solver, MiniBatchSolver)):
        raise ValueError("The checkpoint is of a network with other settings or inputs.")
    network.parameters[:], network.solver_state[:] = saved["parameters"], saved["moments"]
    if solver.average:
        solver.average.restore(saved["trained"])
    counters = json.loads(saved["counters"].item())
    schedule.state, solver.steps, solver.rng.bit_generator.state, fit.best_iter_ = counters
    fit.loss_curve_, fit.n_iter_ = saved["losses"].tolist(), len(saved["losses"])
    fit.validation_scores_ = saved["scores"].tolist() or None
    return saved["best"] if len(saved["best"]) else None
