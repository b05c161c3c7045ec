"""SearchCV on our network against RandomizedSearchCV on scikit-learn's MLP, on one core each.

    python -m benchmarks searchcv TABLES_FOLDER

TABLES_FOLDER holds letter.csv. Both searches get the same float32 rows, scaler, layers, epochs,
number of candidates and folds, and the same ranges for Adam's rate, the batch size and the L2
penalty. Each time includes the refit. The test rows score each search's winner once. The line
without pruning shows how much of the gain is the training loop's alone.
"""

import argparse
import time
import warnings
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy.stats import loguniform
from sklearn.exceptions import ConvergenceWarning
from sklearn.model_selection import RandomizedSearchCV, StratifiedKFold, train_test_split
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import StandardScaler
from threadpoolctl import threadpool_limits

from hpsearch import NetworkClassifier, SearchCV
from hpsearch.nn import ensure_compiled

LAYERS, EPOCHS, CANDIDATES, FOLDS = (64, 64), 15, 20, 3
RATES, BATCHES, ALPHAS = loguniform(3e-4, 3e-2), [32, 64, 128], (1e-5, 1e-1)


def searches() -> dict[str, Any]:
    def scaled(network: Any) -> Pipeline:
        return Pipeline([("scale", StandardScaler()), ("net", network)])

    # With this much patience, neither stops before its last epoch.
    same = {"hidden_layer_sizes": LAYERS, "max_iter": EPOCHS, "n_iter_no_change": EPOCHS}
    theirs = scaled(MLPClassifier(**same, random_state=0))
    ours = scaled(NetworkClassifier(**same, random_state=0))
    their_space = {
        "net__learning_rate_init": RATES,
        "net__batch_size": BATCHES,
        "net__alpha": loguniform(*ALPHAS),
    }
    our_space = {
        "net__learning_rate": RATES,
        "net__batch_size": BATCHES,
        # scikit-learn divides its penalty by the batch size.
        "net__l2": loguniform(*(alpha / BATCHES[1] for alpha in ALPHAS)),
    }
    folds = StratifiedKFold(FOLDS, shuffle=True, random_state=0)
    options = {"n_iter": CANDIDATES, "cv": folds, "random_state": 0}
    return {
        "RandomizedSearchCV, MLP": RandomizedSearchCV(theirs, their_space, **options),
        "SearchCV, network": SearchCV(ours, our_space, **options),
        "  random, no pruning": SearchCV(ours, our_space, sampler="random", pruner=None, **options),
    }


def measure(tables: Path) -> None:
    table = pd.read_csv(tables / "letter.csv")
    X, y = table.drop(columns="letter").to_numpy(np.float32), table["letter"].factorize()[0]
    X, X_test, y, y_test = train_test_split(X, y, test_size=0.2, stratify=y, random_state=0)
    ensure_compiled(lambda: print("Compiling the training loop, once for this install."))
    print(f"{len(X):,} rows, layers {LAYERS}, {EPOCHS} epochs, {CANDIDATES} × {FOLDS} folds")
    print(f"{'':24}{'wall s':>8}{'ratio':>7}{'CPU s':>8}{'ratio':>7}{'folds':>8}{'test':>8}")
    peer = None
    for name, search in searches().items():
        with threadpool_limits(1), warnings.catch_warnings():
            warnings.simplefilter("ignore", ConvergenceWarning)
            began = time.perf_counter(), time.process_time()
            search.fit(X, y)
            wall, cpu = time.perf_counter() - began[0], time.process_time() - began[1]
        peer = peer or (wall, cpu)
        print(
            f"{name:24}{wall:8.1f}{peer[0] / wall:6.1f}×{cpu:8.1f}{peer[1] / cpu:6.1f}×"
            f"{search.best_score_:8.4f}{search.score(X_test, y_test):8.4f}",
            flush=True,
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("tables", type=Path, help="the folder that holds letter.csv")
    measure(parser.parse_args().tables)
