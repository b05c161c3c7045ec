"""Sixty tasks that need no training, in a development half and a held-out half.

The surrogates of real training runs are those of YAHPO Gym (Pfisterer et al., arXiv 2109.03670).
"""

import json
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache
from zlib import crc32

import numpy as np

from benchmarks.black_boxes import functions as f

_CLASSICS = (f.hartmann, f.branin, f.camel, f.styblinski_tang)


@dataclass(frozen=True)
class Task:
    name: str
    kind: str
    space: dict
    """As a study file has it."""
    loss: Callable[[dict], float | None]
    """The loss without noise, or None where the trial fails."""
    noise: float = 0.0
    """The noise's standard deviation, as a share of the median loss at random."""
    cost: Callable[[dict], float] | None = None
    """A measured value that must be at most 1."""
    least: float | None = 0.0
    """The least loss, where it is known."""

    def at_random(self, rng):
        params = {}
        for name, each in self.space.items():
            if is_active(each, params):
                params[name] = _drawn(each, rng)
        return params


def is_active(dimension, params):
    return all(params.get(name) in wanted for name, wanted in dimension.get("when", {}).items())


def _drawn(dimension, rng):
    if "values" in dimension:
        return dimension["values"][rng.integers(len(dimension["values"]))]
    ends = dimension["low"], dimension["high"]
    value = np.exp(rng.uniform(*np.log(ends))) if "scale" in dimension else rng.uniform(*ends)
    return round(value) if dimension["type"] == "int" else float(value)


def _range(low, high, scale=None, **more):
    kind = "int" if isinstance(low, int) else "float"
    return {"low": low, "high": high, "type": kind, **more} | ({"scale": scale} if scale else {})


def _units(count, prefix="x", **more):
    return {f"{prefix}{i}": _range(0.0, 1.0, **more) for i in range(count)}


def _point(params, count, prefix="x"):
    return np.array([params[f"{prefix}{i}"] for i in range(count)])


def _optimum(name, count):
    return np.random.default_rng(crc32(name.encode())).uniform(0.1, 0.9, count)


def smooth(function, count, kind="smooth", inert=0):
    name = f"{kind}-{function.__name__}-{count + inert}"
    shift = 0 if function in _CLASSICS else _optimum(name, count)
    return Task(name, kind, _units(count + inert), lambda p: function(_point(p, count) - shift))


def noisy(function, count, noise):
    return replace(smooth(function, count, "noisy"), noise=noise)


def failing(function, count, margin):
    """Trials fail past a slanted edge, which lies `margin` from the optimum."""
    task = smooth(function, count, "failing")
    best = _optimum(task.name, count)
    towards = np.sign(0.5 - best[:2])

    def loss(params):
        return None if towards @ (_point(params, 2) - best[:2]) > margin else task.loss(params)

    return replace(task, loss=loss)


def constrained(function, count, radius):
    """Only a ball is allowed, and the optimum lies outside it."""
    task = smooth(function, count, "constrained")
    centre = 0.5 + 0.15 * np.sign(0.5 - _optimum(task.name, count))
    return replace(task, cost=lambda p: f.sphere(_point(p, count) - centre) / radius**2, least=None)


def trap(function, count, choices):
    """The category that does well almost anywhere is beaten by one with a narrow optimum."""
    name = f"mixed-trap-{function.__name__}-{count}"
    options = list("abcdefgh"[:choices])
    best = options[crc32(name.encode()) % choices]
    scale = function(np.full(count, 0.25))

    def loss(params):
        own = function(_point(params, count) - _optimum(name + params["kind"], count)) / scale
        if params["kind"] == best:
            return np.tanh(1.5 * own)
        return 0.15 + 0.05 * options.index(params["kind"]) + 0.15 * np.tanh(own)

    return Task(name, "mixed", {"kind": {"values": options}, **_units(count)}, loss)


def mixed(function, reals, categories):
    """Real and whole numbers, a list of sizes, and categories that each add their own loss."""
    name = f"mixed-{function.__name__}-{reals + categories + 2}"
    sizes, options = [16, 32, 64, 128, 256, 512], list("pqrs")
    best = np.append(np.round(5 * _optimum(name, 2)) / 5, _optimum(name + "x", reals))
    penalties = _optimum(name + "c", 4 * categories).reshape(categories, 4)
    penalties -= penalties.min(axis=1, keepdims=True)
    scale = function(np.full(len(best), 0.3))

    def loss(params):
        steps = [sizes.index(params["size"]) / 5, (params["depth"] - 1) / 10]
        added = sum(row[options.index(params[f"c{i}"])] for i, row in enumerate(penalties))
        return function(np.append(steps, _point(params, reals)) - best) / scale + added / 2

    space = {"size": {"values": sizes}, "depth": _range(1, 11), **_units(reals)}
    space |= {f"c{i}": {"values": options} for i in range(categories)}
    return Task(name, "mixed", space, loss)


def tree(function, shared, branches):
    """Each branch has parameters of its own, and the one with the most can do best."""
    name = f"conditional-{function.__name__}-{shared + sum(branches) + 1}"
    own = dict(zip("abcdef", branches, strict=False))
    space = {"branch": {"values": list(own)}, **_units(shared)}
    for branch, count in own.items():
        space |= _units(count, branch, when={"branch": [branch]})

    def loss(params):
        count = own[branch := params["branch"]]
        z = np.append(
            _point(params, shared) - _optimum(name, shared),
            _point(params, count, branch) - _optimum(name + branch, count),
        )
        return function(z) / function(np.full(4, 0.3)) + 0.1 * (max(branches) - count)

    return Task(name, "conditional", space, loss)


@cache
def _surrogate(folder):
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 3
    session = onnxruntime.InferenceSession(folder / "model.onnx", options)
    return lambda rows, codes: session.run(
        None, {"x_cont": np.float32(rows), "x_cat": np.int32([codes] * len(rows))}
    )[0]


def lcbench_errors(yahpo, index, rows):
    """The validation error for each row, which holds an epoch and then the settings."""
    return 100 - _surrogate(yahpo / "lcbench")(rows, [index])[:, 1].astype(float)


def lcbench(yahpo, index):
    """A network's validation error after 52 epochs, on one of 35 tables."""
    space = {
        "batch_size": _range(16, 512, "log"),
        "learning_rate": _range(1e-4, 0.1, "log"),
        "momentum": _range(0.1, 0.99),
        "weight_decay": _range(1e-5, 0.1),
        "num_layers": _range(1, 5),
        "max_units": _range(64, 1024, "log"),
        "max_dropout": _range(0.0, 1.0),
    }

    def loss(params):
        return float(lcbench_errors(yahpo, index, [[52, *map(params.get, space)]])[0])

    return Task(f"mixed-lcbench-{index}", "mixed", space, loss, least=None)


def xgboost(yahpo, index):
    """XGBoost's error rate on one of 119 tables."""
    trees, dart = {"when": {"booster": ["gbtree", "dart"]}}, {"when": {"booster": ["dart"]}}
    numbers = {
        "nrounds": _range(7, 2981, "log"),
        "eta": _range(1e-3, 1.0, "log", **trees),
        "gamma": _range(5e-5, 7.38, "log", **trees),
        "lambda": _range(1e-3, 1e3, "log"),
        "alpha": _range(1e-3, 1e3, "log"),
        "subsample": _range(0.1, 1.0),
        "max_depth": _range(1, 15, **trees),
        "min_child_weight": _range(2.72, 148.0, "log", **trees),
        "colsample_bytree": _range(0.01, 1.0, **trees),
        "colsample_bylevel": _range(0.01, 1.0, **trees),
        "rate_drop": _range(0.0, 1.0, **dart),
        "skip_drop": _range(0.0, 1.0, **dart),
    }
    folder = yahpo / "rbv2_xgboost"
    encoding = json.loads((folder / "encoding.json").read_text())
    codes = {"booster": encoding["booster"], "imputer": encoding["num.impute.selected.cpo"]}
    choices = {name: {"values": list(each)[1:]} for name, each in codes.items()}

    def loss(params):
        given = [*(params.get(name, 0) for name in numbers), 1.0, 10]  # All rows, and ten folds.
        chosen = [index, *(each[params[name]] for name, each in codes.items())]
        return 1 - float(_surrogate(folder)([given], chosen)[0, 0])

    return Task(f"conditional-xgboost-{index}", "conditional", choices | numbers, loss, least=None)


def development(yahpo):
    return [
        smooth(f.branin, 2),
        smooth(f.hartmann, 6),
        smooth(f.rosenbrock, 4),
        smooth(f.ackley, 5),
        smooth(f.cliff, 8),
        smooth(f.few_matter, 30, "large"),
        smooth(f.levy, 15, "large"),
        smooth(f.hartmann, 3, "large", inert=15),
        noisy(f.camel, 2, 0.05),
        noisy(f.hartmann, 3, 0.1),
        noisy(f.ellipsoid, 5, 0.2),
        noisy(f.cliff, 4, 0.05),
        noisy(f.cone, 10, 0.1),
        trap(f.sphere, 3, 4),
        trap(f.cone, 2, 5),
        mixed(f.ellipsoid, 3, 4),
        *(lcbench(yahpo, index) for index in (4, 15, 26)),
        tree(f.sphere, 2, [1, 2, 3]),
        tree(f.cliff, 1, [3, 1, 2, 4]),
        *(xgboost(yahpo, index) for index in (11, 47, 85)),
        failing(f.sphere, 4, 0.1),
        failing(f.cliff, 6, 0.05),
        failing(f.rastrigin, 3, 0.3),
        constrained(f.sphere, 3, 0.3),
        constrained(f.cone, 6, 0.6),
        constrained(f.levy, 4, 0.45),
    ]


def held_out(yahpo):
    return [
        smooth(f.camel, 2),
        smooth(f.hartmann, 3),
        smooth(f.styblinski_tang, 4),
        smooth(f.levy, 6),
        smooth(f.ellipsoid, 10),
        smooth(f.cliff, 30, "large"),
        smooth(f.ackley, 15, "large"),
        smooth(f.hartmann, 6, "large", inert=14),
        noisy(f.branin, 2, 0.1),
        noisy(f.hartmann, 6, 0.05),
        noisy(f.sphere, 4, 0.2),
        noisy(f.rosenbrock, 3, 0.05),
        noisy(f.few_matter, 8, 0.1),
        trap(f.ellipsoid, 3, 3),
        trap(f.few_matter, 4, 6),
        mixed(f.cone, 4, 3),
        *(lcbench(yahpo, index) for index in (8, 19, 30)),
        tree(f.ellipsoid, 1, [2, 4, 1]),
        tree(f.cone, 3, [1, 3, 2, 2]),
        *(xgboost(yahpo, index) for index in (27, 62, 106)),
        failing(f.ellipsoid, 5, 0.1),
        failing(f.cone, 3, 0.05),
        failing(f.ackley, 6, 0.3),
        constrained(f.ellipsoid, 4, 0.4),
        constrained(f.cliff, 5, 0.5),
        constrained(f.rosenbrock, 2, 0.2),
    ]
