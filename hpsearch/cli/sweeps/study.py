"""The study that runs a sweep's program, with a comment on all that it does differently."""

import json
import re
import shutil
from collections.abc import Mapping
from itertools import accumulate
from operator import mul, truediv
from pathlib import Path
from string import Template
from typing import Any

import yaml  # type: ignore[import-untyped]

from hpsearch.cli.study_text import comment, study_lines
from hpsearch.cli.sweeps.parameters import SweepParameters, Warn, as_sent
from hpsearch.spec import defaults
from hpsearch.spec.dimensions import is_number
from hpsearch.spec.source import StudySource
from hpsearch.spec.study import MAX_NAME
from hpsearch.spec.writing import flow
from hpsearch.utils.errors import InputError, did_you_mean

_SAMPLERS = {"grid": "grid", "random": "random", "bayes": "auto", "custom": "auto"}
_ETA, _MOST_BANDS, _LAST_BAND = 3, 100, 10**7
_NO_EQUIVALENT = "has no equivalent, and is left out."
_USUAL = ["${env}", "${interpreter}", "${program}", "${args}"]
# With these, wandb.init() needs no account and sends nothing, and wandb.config has the trial's
# settings. Offline they are locked, as under an agent. If disabled, a script could change them.
_PREFIX = [
    "env",
    "WANDB_MODE=offline",
    "WANDB_ERROR_REPORTING=false",
    "WANDB_X_DISABLE_STATS=true",  # Its watch on the machine may ask a cloud's metadata service.
    "WANDB_X_DISABLE_MACHINE_INFO=true",
    "WANDB_SWEEP_ID=hpsearch",
    "WANDB_SWEEP_PARAM_PATH={wandb_config_file}",
]
_FOR_EACH = {
    "args": ["--$name={$place:python}"],
    "args_no_equals": ["--$name", "{$place:python}"],
    "args_no_hyphens": ["$name={$place:python}"],
    "args_no_boolean_flags": ["{$place:flag}"],
    "args_append_hydra": ["+$name={$place:python}"],
    "args_override_hydra": ["++$name={$place:python}"],
}
_FOR_ALL = {"args_json": "{params}", "args_json_file": "{params_file}"}
_MACRO = re.compile(r"\$\{(.*)\}")
_VARIABLE = re.compile(r"\$\{\{envvar:([A-Z0-9_]+)\}\}")


class _Loader(yaml.SafeLoader):
    """W&B's, for which `yes` is true and 010 is 8. A date, which W&B fails on, stays as typed."""


_Loader.add_constructor("tag:yaml.org,2002:timestamp", _Loader.construct_yaml_str)


class _SweepSource(StudySource):
    if_empty = "this is no sweep. One has `program`, `method` and `parameters`."

    def _read(self, path: Path) -> Any:
        super()._read(path)  # For its limits, its line numbers and its advice on mistakes.
        try:
            # The trip through JSON is W&B's too. It turns each key into text.
            return json.loads(json.dumps(yaml.load(path.read_bytes(), _Loader)))
        except yaml.MarkedYAMLError as error:
            line = error.problem_mark.line + 1 if error.problem_mark else 1
            raise InputError(f"{path}:{line}: W&B cannot read this ({error.problem}).") from None
        except (yaml.YAMLError, TypeError, ValueError) as error:
            raise InputError(f"{path}: W&B cannot read a value ({error}). Quote it.") from None


def study_for_sweep(path: Path) -> tuple[str, list[str]]:
    """The study file's text, and what to tell the user beside it."""
    source, warnings = _SweepSource(path), list[str]()

    def warn(key: str, text: str) -> None:
        warnings.append(f"{key} {text}")

    with source.locating_errors():
        if "parameters" not in source.written:
            raise InputError(source.if_empty)
        study = _study(dict(source.written), path, warn)
    try:
        StudySource(study).spec  # noqa: B018
    except InputError as error:
        raise InputError(f"{path} makes a study that cannot run: {error}") from None
    comments = [
        *comment(f"From the W&B sweep {path.name}. Keep this file where the sweep was run."),
        *(each for warning in warnings for each in comment(f"Warning: {warning}")),
    ]
    text = "\n".join([*comments, *study_lines(study)]) + "\n"
    return text, [f"Warning: {each}" for each in warnings]


def _study(sweep: dict[str, Any], path: Path, warn: Warn) -> dict[str, Any]:
    """The study for a sweep. Each key that is used is taken out of `sweep`."""
    given = str(sweep.pop("name", None) or path.stem)
    spaced = " ".join(given.replace("/", "-").split())
    if (name := "".join(filter(str.isprintable, spaced))[:MAX_NAME]) != given:
        warn("name", f"must suit a folder, so it is {name!r}.")
    method = str(sweep.pop("method", "")).strip().lower()
    parameters = SweepParameters(warn, method)
    names = parameters.add_all(sweep.pop("parameters"))
    target = _target(sweep.get("metric"))
    study = {
        "name": name,
        "command": _command(sweep.pop("command", None), sweep.pop("program", None), names, warn),
        **_metrics(sweep, warn),
        **({"model": parameters.fixed} if parameters.fixed else {}),
        "space": parameters.space,
        "search": _search(sweep, method, warn) | target,
    }
    for key, value in sweep.items():
        warn(key, f"({flow(value)}) {_NO_EQUIVALENT}")
    return study


def _target(metric: Any) -> dict[str, Any]:
    has_one = isinstance(metric, dict) and metric.get("target") is not None
    return {"target": as_sent(metric.pop("target"))} if has_one else {}


def _metrics(sweep: dict[str, Any], warn: Warn) -> dict[str, Any]:
    one, several = sweep.pop("metric", None), sweep.pop("metrics", None)
    if several is None:
        return _metric(one, "metric", warn)
    if one is not None or not (isinstance(several, list) and several and all(several)):
        raise InputError(
            "list them all here, as in [{name: a}, {name: b}], with no `metric`.", "metrics"
        )
    found = [_metric(each, f"metrics.{at}", warn) for at, each in enumerate(several)]
    return {key: [each[key] for each in found] for key in found[0]}


def _metric(given: Any, place: str, warn: Warn) -> dict[str, Any]:
    if given is None:
        warn(
            "metric", "is not given, so `loss` is minimized. Change it to what the script reports."
        )
        return {"metric": "loss", "direction": "minimize"}
    if not isinstance(given, dict) or "name" not in given:
        raise InputError("write it as in {name: val_loss, goal: minimize}.", place)
    rest = dict(given)
    if "goal" not in rest:
        warn(f"{place}.goal", "is not given, so the metric is minimized, as in W&B.")
    name, goal = str(rest.pop("name")), str(rest.pop("goal", "minimize")).strip().lower()
    if goal not in ("minimize", "maximize"):
        raise InputError(f"'{goal}' is not known. Write minimize or maximize.", f"{place}.goal")
    for key, value in rest.items():
        warn(f"{place}.{key}", f"({flow(value)}) {_NO_EQUIVALENT}")
    return {"metric": name, "direction": goal}


def _search(sweep: dict[str, Any], method: str, warn: Warn) -> dict[str, Any]:
    if method not in _SAMPLERS:
        raise InputError(f"name the way to search. {did_you_mean(method, _SAMPLERS)}", "method")
    if _SAMPLERS[method] != method:
        warn("method", f"is {method}. The study uses hpsearch's own Bayesian search.")
    search: dict[str, Any] = {"sampler": _SAMPLERS[method]}
    if (cap := as_sent(sweep.pop("run_cap", None))) is not None:
        if type(cap) is not int or cap < 1:
            raise InputError("must be a whole number above 0.", "run_cap")
        search["trials"] = cap
    elif method != "grid":
        warn("run_cap", f"is not given, so W&B never stops. The study stops at {defaults.TRIALS}.")
        search["trials"] = defaults.TRIALS
    stopping = sweep.pop("early_terminate", None)
    pruner = "none" if stopping is None else _pruner(stopping, warn)
    return search | {"pruner": pruner, "workers": 1}  # An agent has one run at a time.


def _pruner(given: Any, warn: Warn) -> dict[str, Any]:
    rest = as_sent(given) if isinstance(given, dict) else {}
    if str(rest.pop("type", "")).lower() != "hyperband":
        raise InputError("W&B has only `type: hyperband`.", "early_terminate")
    for name, least in {"min_iter": 0, "max_iter": 0, "s": 0, "eta": 1}.items():
        if name in rest and not (is_number(rest[name]) and least < rest[name] < 2**31):
            raise InputError(f"must be a number above {least}.", f"early_terminate.{name}")
    eta, strict = rest.pop("eta", _ETA), rest.pop("strict", True) is True
    if {"max_iter", "s"} <= rest.keys():
        count = min(int(rest.pop("s")), _MOST_BANDS)
        ends = list(accumulate([rest.pop("max_iter"), *[eta] * count], truediv))[1:]
    elif "min_iter" in rest:
        ends = list(accumulate([rest.pop("min_iter"), *[float(eta)] * (_MOST_BANDS - 1)], mul))
    else:
        raise InputError("give `min_iter`, or `max_iter` and `s`.", "early_terminate")
    if not (bands := sorted({int(each) for each in ends if 1 <= each <= _LAST_BAND})):
        raise InputError(f"these give no band from 1 to {_LAST_BAND:,}.", "early_terminate")
    for key, value in rest.items():
        warn(f"early_terminate.{key}", f"({flow(value)}) is left out, as W&B would ignore it.")
    return {"name": "bands", "bands": bands, "eta": eta, "strict": strict}


def _command(command: Any, program: Any, names: Mapping[str, str], warn: Warn) -> list[str]:
    """`names` has the top-level parameters, each with the name of its placeholder."""
    if command is not None and not (isinstance(command, list) and command):
        raise InputError("write a list here, as in [python, train.py, '${args}'].", "command")
    arguments = list(_PREFIX)
    for place, written in enumerate(map(str, command or _USUAL)):
        macro = found[1] if (found := _MACRO.fullmatch(written)) else None
        if macro is None or _VARIABLE.search(_literal(written)):
            arguments.append(_VARIABLE.sub(r"{env:\1}", _literal(written)))
        elif macro in _FOR_EACH:
            arguments += [
                Template(part).substitute(name=name, place=names[name])
                for name in names
                for part in _FOR_EACH[macro]
            ]
        elif macro in _FOR_ALL:
            arguments.append(_FOR_ALL[macro])
        elif macro == "program":
            if program is None:
                raise InputError("add `program`, the script that a run starts.")
            arguments.append(_literal(str(program)))
        elif macro == "interpreter":
            arguments.append("python" if shutil.which("python") else "python3")
        elif macro != "env":
            warn(f"command.{place}", f"is {written}, which W&B does not know, and is left out.")
    dotted = (name for name, place in names.items() if "." in name and name == place)
    return arguments + [f"{{{each}:flat}}" for each in dotted if f"{{{each}:" not in str(arguments)]


def _literal(text: str) -> str:
    return text.replace("{", "{{").replace("}", "}}")
