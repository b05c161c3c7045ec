"""The study that runs a sweep's program, with a comment on all that it does differently."""

import json
import textwrap
from pathlib import Path
from typing import Any

from hpsearch.errors import InputError, did_you_mean
from hpsearch.spec import defaults
from hpsearch.spec.dimensions import is_number
from hpsearch.spec.source import StudySource
from hpsearch.spec.study import MAX_NAME, flow
from hpsearch.sweeps.command import command_for
from hpsearch.sweeps.parameters import SweepParameters, Warn

_SAMPLERS = {"grid": "grid", "random": "random", "bayes": "tpe", "custom": "tpe"}
_ETA = 3
_LINE = 'print("hpsearch:", json.dumps({"step": epoch, METRIC: float(value)}), flush=True)'
_NO_EQUIVALENT = "has no equivalent, and is left out."


class _SweepSource(StudySource):
    if_empty = "this is no sweep. One has `program`, `method` and `parameters`."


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
    line = _LINE.replace("METRIC", json.dumps(study["metric"]))
    advice = "In place of wandb.log, the script needs this line (and `import json`):"
    comments = [
        *_comment(f"From the W&B sweep {path.name}. Keep this file where the sweep was run."),
        *_comment(advice),
        f"#   {line}",
        *(each for warning in warnings for each in _comment(f"Warning: {warning}")),
    ]
    text = "\n".join([*comments, *_lines(study)]) + "\n"
    return text, [*(f"Warning: {each}" for each in warnings), advice, f"  {line}"]


def _study(sweep: dict[str, Any], path: Path, warn: Warn) -> dict[str, Any]:
    """It takes from `sweep` each key that it uses."""
    given = str(sweep.pop("name", None) or path.stem)
    spaced = " ".join(given.replace("/", "-").split())
    if (name := "".join(filter(str.isprintable, spaced))[:MAX_NAME]) != given:
        warn("name", f"must suit a folder, so it is {name!r}.")
    parameters, written = SweepParameters(warn), sweep.pop("parameters")
    parameters.add_all(written)
    names = list(map(str, written))
    study = {
        "name": name,
        "command": command_for(sweep.pop("command", None), sweep.pop("program", None), names, warn),
        **_metric(sweep.pop("metric", None), warn),
        **({"model": parameters.fixed} if parameters.fixed else {}),
        "space": parameters.space,
        "search": _search(sweep, warn),
    }
    for key, value in sweep.items():
        warn(key, f"({flow(value)}) {_NO_EQUIVALENT}")
    return study


def _metric(given: Any, warn: Warn) -> dict[str, Any]:
    if given is None:
        warn(
            "metric", "is not given, so `loss` is minimized. Change it to what the script reports."
        )
        return {"metric": "loss", "direction": "minimize"}
    if not isinstance(given, dict) or "name" not in given:
        raise InputError("write it as in {name: val_loss, goal: minimize}.", "metric")
    rest = dict(given)
    if "goal" not in rest:
        warn("metric.goal", "is not given, so the metric is minimized, as in W&B.")
    name, goal = str(rest.pop("name")), str(rest.pop("goal", "minimize")).strip().lower()
    if goal not in ("minimize", "maximize"):
        raise InputError(f"'{goal}' is not known. Write minimize or maximize.", "metric.goal")
    for key, value in rest.items():
        hint = " `search.patience` also ends a search early." * (key == "target")
        warn(f"metric.{key}", f"({flow(value)}) {_NO_EQUIVALENT}{hint}")
    return {"metric": name, "direction": goal}


def _search(sweep: dict[str, Any], warn: Warn) -> dict[str, Any]:
    if (method := str(sweep.pop("method", "")).strip().lower()) not in _SAMPLERS:
        raise InputError(f"name the way to search. {did_you_mean(method, _SAMPLERS)}", "method")
    if _SAMPLERS[method] != method:
        warn("method", f"is {method}. The study uses TPE, a Bayesian search of another kind.")
    search: dict[str, Any] = {"sampler": _SAMPLERS[method]}
    if (cap := sweep.pop("run_cap", None)) is not None:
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
    rest = dict(given) if isinstance(given, dict) else {}
    if str(rest.pop("type", "")).lower() != "hyperband":
        raise InputError("W&B has only `type: hyperband`.", "early_terminate")
    for name in ("min_iter", "max_iter", "s", "eta"):
        if name in rest and not (is_number(rest[name]) and 0 < rest[name] < 2**31):
            raise InputError("must be a number above 0.", f"early_terminate.{name}")
    eta = rest.pop("eta", _ETA)
    if "min_iter" in rest:
        first = rest.pop("min_iter")
    elif {"max_iter", "s"} <= rest.keys():
        first = rest.pop("max_iter") * max(eta, 1) ** -float(rest.pop("s"))
    else:
        raise InputError("give `min_iter`, or `max_iter` and `s`.", "early_terminate")
    if eta != _ETA:
        warn("early_terminate.eta", f"({eta}) has no equivalent. The pruner's is always {_ETA}.")
    for key, value in rest.items():
        warn(f"early_terminate.{key}", f"({flow(value)}) {_NO_EQUIVALENT}")
    return {"name": "hyperband", "warmup": max(int(first + 1e-9), 1)}


def _lines(study: dict[str, Any]) -> list[str]:
    lines = []
    for key, value in study.items():
        if isinstance(value, list):
            lines += [f"{key}:", *(f"  - {flow(each)}" for each in value)]
        elif isinstance(value, dict) and value:
            lines += [f"{key}:", *(f"  {flow(name)}: {flow(value[name])}" for name in value)]
        else:
            lines.append(f"{key}: {flow(value)}")
    return lines


def _comment(text: str) -> list[str]:
    """The user's text must not break out of it."""
    plain = "".join(each if each.isprintable() else " " for each in text)
    return textwrap.wrap(plain, 100, initial_indent="# ", subsequent_indent="#   ")
