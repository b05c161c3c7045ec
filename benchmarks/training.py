"""Whole `fit` calls on one core, against scikit-learn's MLP and a plain PyTorch loop.

    python -m benchmarks training DATA_FOLDER

DATA_FOLDER holds mnist/. Every fit is three epochs of 20,000 float32 rows. The contestants take
turns, and each keeps its best time. "of sgemm" is our rate on the three products of
backpropagation as a share of the best rate that BLAS reaches on this core; it passes 100% where we
skip zeros. The last line fits the wide network on all the cores that the process may use.
"""

import argparse
import os
import time
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path

import numpy as np
import torch
from joblib import cpu_count
from sklearn.datasets import make_classification
from sklearn.exceptions import ConvergenceWarning
from sklearn.neural_network import MLPClassifier
from sklearn.preprocessing import scale
from threadpoolctl import threadpool_limits

from hpsearch.data.io.builtin import load_builtin
from hpsearch.nn import NetworkClassifier

ROWS, EPOCHS, ROUNDS = 20_000, 3, 3
MOMENTUM, L2 = 0.9, 1e-4
RATES = {"sgd": 0.01, "adam": 0.001}


@dataclass(frozen=True)
class Case:
    sizes: tuple[int, ...]
    batch: int
    solver: str = "sgd"
    activation: str = "relu"
    dropout: float = 0.0

    def __str__(self) -> str:
        dropout = f", dropout {self.dropout}" if self.dropout else ""
        sizes = "-".join(map(str, self.sizes))
        return f"{sizes}, {self.batch}, {self.activation}, {self.solver}{dropout}"

    @property
    def operations(self) -> int:
        """Of a whole fit. No δ is passed down to the inputs."""
        weights = [m * n for m, n in pairwise(self.sizes)]
        return 2 * ROWS * EPOCHS * (3 * sum(weights) - weights[0])


WIDE = Case((784, 512, 512, 10), 128)
CASES = [
    Case((20, 64, 64, 3), 32),
    Case((20, 64, 64, 3), 32, solver="adam", dropout=0.2),
    Case((784, 100, 10), 10),
    WIDE,
    Case((19, 67, 61, 3), 31),
    Case((23, 49, 83, 5), 37),
    Case((20, 64, 64, 3), 32, activation="logistic"),
    Case((20, 64, 64, 3), 32, activation="tanh"),
    Case((784, 100, 10), 10, activation="logistic"),
    Case((200, 512, 512, 10), 128, activation="tanh"),  # No zeros to skip.
]


def fit_ours(case: Case, X: np.ndarray, y: np.ndarray) -> None:
    NetworkClassifier(
        hidden_layer_sizes=case.sizes[1:-1],
        activation=case.activation,
        solver=case.solver,
        learning_rate=RATES[case.solver],
        schedule="constant",
        momentum=MOMENTUM,
        l2=L2,
        dropout=case.dropout,
        batch_size=case.batch,
        max_iter=EPOCHS,
        early_stopping=False,
        random_state=0,
    ).fit(X, y)


def fit_sklearn(case: Case, X: np.ndarray, y: np.ndarray) -> None:
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        MLPClassifier(
            hidden_layer_sizes=case.sizes[1:-1],
            activation=case.activation,
            solver=case.solver,
            learning_rate_init=RATES[case.solver],
            momentum=MOMENTUM,
            nesterovs_momentum=False,
            alpha=L2 * case.batch,
            batch_size=case.batch,
            max_iter=EPOCHS,
            random_state=0,
        ).fit(X, y)


def fit_torch(case: Case, X: np.ndarray, y: np.ndarray) -> None:
    """Tensors in memory, a fused optimiser and no DataLoader."""
    torch.manual_seed(0)
    unit = {"relu": torch.nn.ReLU, "tanh": torch.nn.Tanh, "logistic": torch.nn.Sigmoid}
    layers: list[torch.nn.Module] = []
    for m, n in pairwise(case.sizes[:-1]):
        layers += [torch.nn.Linear(m, n), unit[case.activation]()]
        layers += [torch.nn.Dropout(case.dropout)] if case.dropout else []
    model = torch.nn.Sequential(*layers, torch.nn.Linear(*case.sizes[-2:]))
    settings = {"lr": RATES[case.solver], "weight_decay": L2, "fused": True}
    if case.solver == "adam":
        optimiser = torch.optim.Adam(model.parameters(), **settings)
    else:
        optimiser = torch.optim.SGD(model.parameters(), momentum=MOMENTUM, **settings)
    inputs, labels = torch.from_numpy(X), torch.from_numpy(y)
    for _ in range(EPOCHS):
        for batch in torch.randperm(len(X)).split(case.batch):
            optimiser.zero_grad()
            torch.nn.functional.cross_entropy(model(inputs[batch]), labels[batch]).backward()
            optimiser.step()


def table_rows(case: Case) -> tuple[np.ndarray, np.ndarray]:
    X, y = make_classification(
        ROWS, case.sizes[0], n_informative=10, n_classes=case.sizes[-1], random_state=0
    )
    return scale(X).astype(np.float32), y


def mnist_rows(data: Path) -> tuple[np.ndarray, np.ndarray]:
    os.environ["HPSEARCH_DATA"] = str(data)
    table = load_builtin("mnist")
    (labels,) = table.columns.values()
    X = table.images[:ROWS].reshape(ROWS, -1).astype(np.float32) / 255
    return X, labels.numbers[:ROWS].astype(np.int64)


def seconds(work: Callable[..., object], *arguments: object) -> float:
    start = time.perf_counter()
    work(*arguments)
    return time.perf_counter() - start


def sgemm_peak() -> float:
    """Operations a second: the best of NumPy's BLAS and PyTorch's, on large square matrices."""
    rates = []
    for size in (768, 1536):
        square = np.random.default_rng(0).random((size, size), np.float32)
        for product, operand in ((np.matmul, square), (torch.mm, torch.from_numpy(square))):
            rates += [2 * size**3 / seconds(product, operand, operand) for _ in range(4)]
    return max(rates)


def best_times(case: Case, X: np.ndarray, y: np.ndarray) -> dict[str, float]:
    fits = {"ours": fit_ours, "torch": fit_torch}
    if not case.dropout:  # scikit-learn has none.
        fits["sklearn"] = fit_sklearn
    for fit in fits.values():  # Loads each library's code.
        fit(case, X[:200], y[:200])
    rounds = [{name: seconds(fit, case, X, y) for name, fit in fits.items()} for _ in range(ROUNDS)]
    return {name: min(times[name] for times in rounds) for name in fits}


def measure(data: Path) -> None:
    """Print a Markdown table: times in milliseconds, and how many times faster we are."""
    mnist = mnist_rows(data)
    with threadpool_limits(1):
        torch.set_num_threads(1)
        peak = sgemm_peak()
        print(f"Training on one core, whose sgemm peak is {peak / 1e9:.0f} GFLOP/s\n")
        print("| Network, batch | Ours, ms | scikit-learn | PyTorch | × the faster |", end="")
        print(" × scikit-learn | of sgemm |\n|---|---|---|---|---|---|---|")
        for case in CASES:
            times = best_times(case, *(mnist if case.sizes[0] == 784 else table_rows(case)))
            ours, sklearn = times.pop("ours"), times.get("sklearn")
            cells = [
                str(case),
                f"{ours * 1e3:.0f}",
                f"{sklearn * 1e3:.0f}" if sklearn else "",
                f"{times['torch'] * 1e3:.0f}",
                f"{min(times.values()) / ours:.1f}",
                f"{sklearn / ours:.1f}" if sklearn else "",
                f"{case.operations / ours / peak:.0%}",
            ]
            print(f"| {' | '.join(cells)} |", flush=True)
        alone = min(seconds(fit_ours, WIDE, *mnist) for _ in range(ROUNDS))
    together = min(seconds(fit_ours, WIDE, *mnist) for _ in range(ROUNDS))
    print(f"\n{WIDE}: {alone / together:.2f} times as fast on all cores ({cpu_count()}) as on one")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path, help="the folder that holds mnist/")
    measure(parser.parse_args().data)
