"""A small study to give earlier results to."""

from pathlib import Path

import optuna

from hpsearch import run_study

SPACE = {"x": {"low": 0.0, "high": 1.0}, "kind": ["a", "b"]}


def bowl(x, kind="a"):
    return (x - 0.3) ** 2 + (kind == "b")


def tune(out="run", function=bowl, trials=3, search=(), **more):
    study = {"space": SPACE, "metric": "loss", "direction": "minimize"} | more
    search = {"trials": trials, "sampler": "random"} | dict(search)
    return run_study(study | {"search": search}, out, function=function)


def contents(folder):
    return {path: path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


def save_studies(path, studies):
    """Optuna writes its studies to a SQLite file. They are run in memory, which is far quicker."""
    storage = optuna.storages.RDBStorage(f"sqlite:///{path}")
    for each in studies:
        saved = optuna.create_study(
            study_name=each.study_name, storage=storage, directions=each.directions
        )
        if each.metric_names:
            saved.set_metric_names(each.metric_names)
        saved.add_trials(each.trials)
    storage.engine.dispose()
    return path
