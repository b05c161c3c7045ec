"""Our networks against scikit-learn's MLP, with a StandardScaler in front and nothing set.

    python -m benchmarks network_defaults DATA_FOLDER

DATA_FOLDER holds tables/ and tables.json, which gives each file's task, target and columns to
drop. Categories are one-hot and gaps are filled for both. A fifth of the rows are the test set.
"""

import argparse
import json
import time
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
from sklearn.base import BaseEstimator, is_classifier
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import accuracy_score, log_loss, root_mean_squared_error
from sklearn.neural_network import MLPClassifier, MLPRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from hpsearch.data.dataset import load_dataset
from hpsearch.data.encoders.table import TableEncoder
from hpsearch.nn import NetworkClassifier, NetworkRegressor
from hpsearch.spec.data import DataSpec, ValidationSpec

CONTESTANTS = {
    "classification": (NetworkClassifier, MLPClassifier),
    "regression": (NetworkRegressor, MLPRegressor),
}


class Table(NamedTuple):
    name: str
    task: str
    X: np.ndarray
    y: np.ndarray
    X_test: np.ndarray
    y_test: np.ndarray


class Result(NamedTuple):
    loss: float
    """Log loss, or the root mean squared error."""
    accuracy: float | None
    seconds: float


def read_tables(data: Path) -> Iterator[Table]:
    for name, facts in json.loads((data / "tables.json").read_text()).items():
        settings = {key: facts[key] for key in ("task", "target", "drop") if key in facts}
        spec = DataSpec(path=data / "tables" / name, **settings)
        dataset = load_dataset(spec, ValidationSpec(), seed=0)
        train, test = dataset.train, dataset.test
        encoder = TableEncoder(dataset.schema).fit(train.X)
        X, X_test = encoder.transform(train.X), encoder.transform(test.X)
        yield Table(Path(name).stem, facts["task"], X, train.y, X_test, test.y)


def evaluate(network: BaseEstimator, table: Table) -> Result:
    model, start = make_pipeline(StandardScaler(), network), time.perf_counter()
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        model.fit(table.X, table.y)
    seconds, predicted = time.perf_counter() - start, model.predict(table.X_test)
    if not is_classifier(model):
        return Result(root_mean_squared_error(table.y_test, predicted), None, seconds)
    loss = log_loss(table.y_test, model.predict_proba(table.X_test), labels=model.classes_)
    return Result(loss, accuracy_score(table.y_test, predicted), seconds)


def measure(data: Path) -> None:
    """Print a Markdown table. Each cell has our figure, then scikit-learn's."""
    print("| Table | Log loss or RMSE | Accuracy, % | Fit, s |\n|---|---|---|---|")
    wins = []
    for table in read_tables(data):
        ours, theirs = (evaluate(kind(random_state=0), table) for kind in CONTESTANTS[table.task])
        wins.append(ours.loss < theirs.loss)
        cells = [
            table.name,
            f"{ours.loss:.3g} / {theirs.loss:.3g}",
            ""
            if ours.accuracy is None
            else f"{ours.accuracy * 100:.1f} / {theirs.accuracy * 100:.1f}",
            f"{ours.seconds:.2f} / {theirs.seconds:.2f}",
        ]
        print(f"| {' | '.join(cells)} |", flush=True)
    print(f"\nOur loss is lower on {sum(wins)} of {len(wins)} tables.")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path, help="the folder that holds tables/ and tables.json")
    measure(parser.parse_args().data)
