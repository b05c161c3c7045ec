"""Solvers that use all rows for each step: SciPy's three, and Barzilai-Borwein."""

import sys
from collections import deque
from collections.abc import Generator
from queue import SimpleQueue
from threading import Thread
from typing import Any

import numpy as np

from hpsearch.nn.backprop import CostFunction, Weights, flatten
from hpsearch.nn.layout import PackedNetwork
from hpsearch.nn.minibatch import DivergenceError

# The point and the cost after each iteration, until convergence.
Iterations = Generator[tuple[np.ndarray, float], None, None]


class FullBatchSolver:
    """Iterates in float64 until no entry of the gradient is over `tol`, or no step helps."""

    def __init__(
        self, name: str, network: PackedNetwork, cost: CostFunction, start: Weights, tol: float
    ) -> None:
        self._network, self._cost = network, cost
        vector = flatten(start)
        value = cost.value_and_gradient(vector)[0]
        if not np.isfinite(value):
            raise DivergenceError("The loss overflows at the start. Scale the inputs.")
        if name == "barzilai_borwein":
            self._iterations = _barzilai_borwein(cost, vector, tol)
        else:
            self._iterations = _scipy(name, cost, vector, tol)
        # One iteration ahead, so that the last one is known to be the last.
        self._coming = next(self._iterations, (vector, value))
        self.converged = False

    def advance(self, rate: float) -> float:
        """Take one iteration, whose length the solver chooses. Returns the cost."""
        vector, value = self._coming
        self._network.load(self._cost.unflatten(vector))
        try:
            self._coming = next(self._iterations)
        except StopIteration:
            self.converged = True
        return value

    def close(self) -> None:
        self._iterations.close()


def _barzilai_borwein(cost: CostFunction, x: np.ndarray, tol: float) -> Iterations:
    """Gradient descent at the rate s·s / s·y, where s and y are the last changes of x and ∇.

    The cost may rise, but a step is halved until it beats the worst of the last ten.
    """
    value, gradient = cost.value_and_gradient(x)
    recent, rate = deque([value], maxlen=10), 1 / max(float(np.linalg.norm(gradient)), 1)
    while np.abs(gradient).max() > tol:
        s = -rate * gradient
        if np.array_equal(x + s, x):
            return
        value, new_gradient = cost.value_and_gradient(x + s)
        if not value <= max(recent) + 1e-4 * (gradient @ s):
            rate /= 2
            continue
        bend = s @ (new_gradient - gradient)
        rate = min(s @ s / bend if bend > 0 else 2 * rate, 1e10)
        x, gradient = x + s, new_gradient
        recent.append(value)
        yield x, value


def _scipy(name: str, cost: CostFunction, x: np.ndarray, tol: float) -> Iterations:
    """SciPy reports through a callback, so it runs in a thread that waits there for its turn."""
    from scipy.optimize import minimize

    options = {"gtol": tol, "maxiter": sys.maxsize}
    methods: dict[str, dict[str, Any]] = {
        "lbfgs": {"method": "L-BFGS-B", "options": options | {"ftol": 0, "maxfun": sys.maxsize}},
        "cg": {"method": "CG", "options": options},
        "newton_cg": {"method": "trust-ncg", "options": options, "hessp": cost.curvature},
    }
    reports: SimpleQueue[Any] = SimpleQueue()
    go_on: SimpleQueue[bool] = SimpleQueue()

    def report(intermediate_result: Any) -> None:
        reports.put((intermediate_result.x.copy(), float(intermediate_result.fun)))
        if not go_on.get():
            raise StopIteration

    def solve() -> None:
        try:
            minimize(cost.value_and_gradient, x, jac=True, callback=report, **methods[name])
        except Exception as error:
            reports.put(error)
        reports.put(None)

    Thread(target=solve, name=f"hpsearch-{name}", daemon=True).start()
    try:
        while (message := reports.get()) is not None:
            if isinstance(message, Exception):
                raise message
            yield message
            go_on.put(True)
    finally:
        go_on.put(False)
