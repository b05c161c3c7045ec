"""Bagged AutoGluon with all its default models. It runs in an environment of its own:

    python -m venv ENV
    ENV/bin/pip install torch==2.13.0 "autogluon.tabular[lightgbm,catboost,xgboost,fastai]==1.6.3"
    ENV/bin/python benchmarks/suite/autogluon_fit.py FOLDER LABEL PROBLEM SECONDS THREADS

FOLDER holds train.parquet and test.parquet. It gains outputs.npy, and fit.json with the seconds
and the models that were trained in them.
"""

import json
import sys
import time
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pandas as pd
from autogluon.tabular import TabularPredictor


def main(folder, label, problem, seconds, threads):
    if find_spec("ray"):
        sys.exit("Use an environment without Ray, which probes the network when it starts.")
    # Without one of these, AutoGluon would leave its models out and carry on.
    for module in ("lightgbm", "catboost", "xgboost", "torch", "fastai.tabular.all"):
        __import__(module)
    # PyTorch loads this in its first step, which AutoGluon would count, and then skip its network.
    __import__("torch._dynamo")
    folder, began = Path(folder), time.monotonic()
    train, test = (pd.read_parquet(folder / f"{side}.parquet") for side in ("train", "test"))
    metric = "root_mean_squared_error" if problem == "regression" else "log_loss"
    predictor = TabularPredictor(
        label, problem_type=problem, eval_metric=metric, path=str(folder / "models")
    ).fit(
        train,
        time_limit=float(seconds),
        num_cpus=int(threads),
        num_bag_folds=5,
        num_stack_levels=0,
        dynamic_stacking=False,
        ag_args_ensemble={"fold_fitting_strategy": "sequential_local"},
    )
    if problem == "regression":
        outputs = predictor.predict(test).to_frame()
    else:
        outputs = predictor.predict_proba(test).sort_index(axis="columns")
    np.save(folder / "outputs.npy", outputs.to_numpy(float))
    fit = {"seconds": time.monotonic() - began, "models": predictor.model_names()}
    (folder / "fit.json").write_text(json.dumps(fit))


if __name__ == "__main__":
    main(*sys.argv[1:])
