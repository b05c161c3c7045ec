"""Stored records of earlier formats, turned into today's as they are loaded.

No other module knows what an earlier format held. Each function takes plain values, and leaves a
record of today's format as it is.
"""

import json
import re
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

from hpsearch.utils.errors import InputError
from hpsearch.utils.run_files import MODEL, SUMMARY

Record = dict[str, Any]

MOVED = {
    "hpsearch.data.encoding.TableEncoder": "hpsearch.data.encoders.table.TableEncoder",
    "hpsearch.data.levels.LevelTable": "hpsearch.data.encoders.levels.LevelTable",
    "hpsearch.data.schema.Schema": "hpsearch.data.columns.schema.Schema",
    "hpsearch.data.sparse_encoding.SparseEncoder": "hpsearch.data.encoders.sparse.SparseEncoder",
    "hpsearch.data.tfidf.TfIdf": "hpsearch.data.encoders.tfidf.TfIdf",
    "hpsearch.objectives.outputs.Outputs": "hpsearch.model.outputs.Outputs",
    "hpsearch.objectives.target_scale.LogScaleModel": "hpsearch.model.target_scale.RescaledModel",
    "hpsearch.objectives.target_scale.TargetScale": "hpsearch.model.target_scale.TargetScale",
    "hpsearch.results.model.TunedModel": "hpsearch.model.tuned.TunedModel",
    "hpsearch.results.packing.PackedLayer": "hpsearch.model.packing.PackedLayer",
}
"""Today's path of each class that a model file names by another. No entry is ever removed."""

_VERDICT_KINDS = {
    "Tuning helped": "helped",
    "Tuning did not help": "hurt",
    "Tuning made no clear": "unclear",
    "The model is not clearly": "constant",
}
_NOTED_BY_SKOPS = {
    "scikit-learn": re.compile(rb'"_sklearn_version": \{[^{}]*"content": "\\"([\w.+]+)'),
    "skops": re.compile(rb'"_skops_version": "([\w.+]+)'),
}
_TAGS_AS_AN_ARRAY = re.compile(r"^\[(?:'[^'\n]*' )+'[^'\n]*'\]$", re.MULTILINE)

# Formats 1 and 2 did not note which settings were the user's. These values may be defaults.
_OLD_DEFAULTS: dict[str, tuple[Any, ...]] = {
    "seed": (0,),
    "data.task": ("classification", "regression"),
    "data.test": (0.2,),
    "data.drop": ([],),
    "data.kinds": ({},),
    "data.missing": ([],),
    "data.not_missing": ([],),
    "validation.folds": (5,),
    "validation.holdout": (0.15, 0.1),
    "validation.shuffle": (True,),
    "preprocess.numeric": ("piecewise", "standard", "none"),
    "metric": ("log_loss", "root_mean_squared_error", "accuracy"),
    "direction": ("minimize", "maximize"),
    "search.sampler": ("tpe",),
    "search.trials": (60,),
    "search.start": ([],),
    "search.pruner.name": ("median",),
    "search.pruner.startup": (5,),
    "search.pruner.warmup": tuple(range(1, 9)),
}
_OLD_TANH_NETWORK = {
    "hidden_layer_sizes": [24],
    "activation": "tanh",
    "solver": "lbfgs",
    "max_iter": 200,
    "schedule": "constant",
    "early_stopping": False,
    **dict.fromkeys(("averaging", "dropout", "scaling_rate"), 0.0),
}
_OLD_DEFAULT_RANGES = {"l2": (1e-6, 0.1), "momentum": (0.5, 0.98)}


def check_format(found: object, supported: int, what: str) -> None:
    if not isinstance(found, int):
        raise InputError(f"{what} carries no format number, so hpsearch did not write it.")
    if found > supported:
        raise InputError(
            f"{what} has format {found}, and this hpsearch reads formats up to {supported}. "
            "It was made by a newer release: upgrade hpsearch."
        )


def summary(stored: Record) -> Record:
    """summary.json."""
    if stored["format"] >= 3:
        return stored
    stored = stored.copy()
    if test := stored.get("test"):
        text = test["verdict"]
        kinds = (kind for start, kind in _VERDICT_KINDS.items() if text.startswith(start))
        stored["verdict"] = stored.get("verdict") or {"kind": next(kinds, "unjudged"), "text": text}
        stored["looks"] = test["looks"]
    if model := stored.get("model"):
        stored["model"] = model | {"blend": _blend(model["members"])}
    if (best := stored.get("best")) and best.get("command"):
        # It holds the values of environment variables, which may be secrets.
        stored["best"] = best | {"command": None}
    return stored


def _blend(members: dict[str, float]) -> list[Record]:
    """Only each trial's weight was noted, and under -1 that of the three tanh networks together."""
    blend: list[Record] = [
        {"trial": int(n), "weight": w} for n, w in members.items() if int(n) >= 0
    ]
    for l2 in (1e-3, 1e-4, 1e-2) if "-1" in members else ():
        params = _OLD_TANH_NETWORK | {"l2": l2}
        blend.append({"trial": None, "weight": members["-1"] / 3, "bins": False, "params": params})
    return blend


def resolved(stored_summary: Record, settings: Record, identity: Record) -> Record:
    """resolved.json, for a run that has none, from its other records.

    `settings` are those of its study.yaml, by dotted key. `identity` is the stored study's.
    """
    began_in = stored_summary.get("first_format") or stored_summary["format"]
    written = {
        key: value
        for key, value in settings.items()
        if value is not None and value not in _OLD_DEFAULTS.get(key, ())
    }
    record: Record = {"settings": settings, "written": written}
    if (data := stored_summary["data"]) is None:
        return record
    # No column was taken for groups or times unless the study named it.
    record["settings"] = {"validation.group": None, "validation.time": None} | settings
    if settings.get("validation.time") is not None:
        record["settings"] |= {"preprocess.trend": False, "refit": "train"}
    record["data"] = {"fingerprint": identity["data"], "whole_cycles_only": began_in > 2}
    if settings.get("estimator") is None:
        record["model_defaults"] = _network_defaults(settings, written, identity, began_in)
    # Until format 3, an estimator stopped early on random rows, and counted our encoded inputs.
    record["scoring"] = {"adapted": False} if began_in < 3 else {}
    if began_in > 1:
        record["data"] |= _columns(data, settings)
        return record
    # Format 1 chose no threshold, learnt every target as it is, and gave each level one input.
    record["scoring"] |= {"threshold": False, "target_scale": False, "many_levels": False}
    if "data.positive" not in identity:  # It meant the last class.
        record["data"]["positive"], record["implied"] = 1, ["data.positive"]
    return record


def _network_defaults(settings: Record, written: Record, identity: Record, began_in: int) -> Record:
    """The values of `model` that were defaults. Those, and a default space, leave `written`."""
    model, space = settings["model"], settings["space"]
    defaults = {name: each for name, each in model.items() if f"model.{name}" not in identity}
    written["model"] = {name: each for name, each in model.items() if name not in defaults}
    ranges = {n: (e.get("low"), e.get("high")) for n, e in space.items() if isinstance(e, dict)}
    if any(ranges.get(name) == bounds for name, bounds in _OLD_DEFAULT_RANGES.items()):
        del written["space"]
        written.pop("search.start", None)
    return ({"scaling_rate": 0.0} if began_in == 1 else {}) | defaults


def _columns(data: Record, settings: Record) -> Record:
    """Format 2 inferred no missing markers, and listed booleans and dates as categorical."""
    kinds = {name: ["categorical", "boolean", "date"] for name in data["categorical"]}
    kinds |= {name: [kind] for kind in ("numeric", "text") for name in data[kind]}
    return {"kinds": kinds, "left_out": data["left_out"], "missing": settings["data.missing"]}


def study_attributes(stored: Record) -> Record:
    """Our attribute of the Optuna study. Format 2 kept the digests of one version of the code."""
    if "code" in stored:
        return stored
    sources = {name: [digest] for name, digest in stored.get("sources", {}).items()}
    return stored | {"code": [{"number": 0, "group": 0, "sources": sources}]}


def identity(stored: Record, today: Record) -> Record:
    """A study's identity. Format 1 wrote a command's numbers as Python does: 1e-3 as 0.001."""
    old, new = stored.get("command", ()), today.get("command", ())
    if old and len(old) == len(new) and all(map(_is_a_spelling, old, new)):
        return stored | {"command": new}
    return stored


def _is_a_spelling(stored: str, argument: str) -> bool:
    for read in (int, float, lambda text: int(text, 0)):
        with suppress(ValueError):
            return stored in (argument, str(read(argument)))
    return stored == argument


def trial_record(stored: Record) -> Record:
    """Our attribute of an Optuna trial. Format 1 noted only a network's best epoch."""
    details = stored.get("details", {})
    if "code" in stored or "best_step" not in details:
        return stored
    return stored | {"details": {"epochs": details["best_step"]} | details}


def model_header(stored: Record, schema: Callable[[], bytes], path: Path) -> Record:
    """The header of the model file at `path`, whose skops schema `schema` reads."""
    header = {"early": False} | stored
    if not header.get("versions"):  # Format 1 has only what skops noted.
        found = {name: pattern.search(schema()) for name, pattern in _NOTED_BY_SKOPS.items()}
        header["versions"] = {name: match[1].decode() for name, match in found.items() if match}
    if "early" not in stored and path.name == MODEL:  # Only the run beside it could tell.
        with suppress(OSError, ValueError, KeyError, TypeError):
            header["early"] = json.loads(path.with_name(SUMMARY).read_bytes())["concluded"] is None
    return header


def model(loaded: Any, header: Record) -> None:
    """Bring the attributes of a `TunedModel` up to date, in place."""
    if header["format"] >= 3:
        return
    vars(loaded).setdefault("threshold", None)
    for encoder in (loaded.encoder, *loaded.encoders_):
        schema = vars(encoder.schema)
        schema.update(vars(type(encoder.schema)({})) | schema)
        schema.pop("first_format", None)
        if schema["separator"] is None:  # In a text file, tags are spelt as the file has them.
            schema.update({key: _with_commas(schema[key]) for key in ("levels", "spellings")})
            if hasattr(encoder, "levels_"):
                encoder.levels_ = _with_commas(encoder.levels_)
    if loaded.encoder.schema.separator is None and hasattr(loaded, "intervals_"):
        loaded.intervals_ = _with_commas(loaded.intervals_)


def _with_commas(value: Any) -> Any:
    """Format 2 spelt Parquet's lists of tags as NumPy prints them: ['a' 'b']."""
    if isinstance(value, str):
        return _TAGS_AS_AN_ARRAY.sub(lambda found: found[0].replace("' '", "', '"), value)
    if isinstance(value, dict):
        return {key: _with_commas(each) for key, each in value.items()}
    return type(value)(map(_with_commas, value)) if isinstance(value, list | tuple) else value
