"""A command's arguments, with {name} or {name:spelling} for each setting."""

import json
import re
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any

from hpsearch.spec.space import Params
from hpsearch.spec.writing import yaml_text
from hpsearch.utils.errors import InputError, did_you_mean

BUILT_IN = ("seed", "trial", "trial_dir")
"""A parameter may be called `seed`, and then takes its place."""
_VARIABLE = re.compile(r"\{env:(\w+)\}")
_DOT = re.compile(r"(?<!\\)\.")
_PLACEHOLDER = re.compile(r"\{\{|\}\}|\{([^{}]*)\}|[{}]")


def _as_wandb_config(tree: Params) -> str:
    """The settings in YAML 1.1, which W&B reads."""
    return yaml_text({name: {"value": each} for name, each in tree.items()}, version=(1, 1))


FILES: dict[str, tuple[str, Callable[[Params], str]]] = {
    "params_file": ("params.json", json.dumps),
    "wandb_config_file": ("wandb-config.yaml", _as_wandb_config),
}
"""Placeholder -> a file in the trial's folder, and its text for the `nested` settings."""
ALL_SETTINGS = ("params", *FILES)
"""The placeholders that give every setting at once. A parameter may take one of these names."""


def _flag(name: str, value: Any) -> str | None:
    name = name.replace("\\.", ".")
    return f"--{name}" if value is True else None if value is False else f"--{name}={value}"


_SPELLINGS: dict[str, Callable[[str, Any], str | None]] = {
    "": lambda name, value: value if isinstance(value, str) else json.dumps(value),
    "python": lambda name, value: str(value),
    "flag": _flag,
    "flat": lambda name, value: None,  # It is there only to keep `nested` from splitting the name.
}
"""Each spelling's text for a setting. None leaves the argument out."""


def names_in(command: Sequence[str], known: Collection[str]) -> set[str]:
    """The names that the placeholders use. One that names nothing is refused."""
    used = set()
    for index, argument in enumerate(command):
        for match in _PLACEHOLDER.finditer(argument):
            if match[0] in ("{{", "}}"):
                continue
            if (name := _parts(match[1] or "", known)[0]) not in known:
                hint = f"{did_you_mean(name, known)} " if name else ""
                message = f"{match[0]} names no parameter. {hint}Double a literal brace."
                raise InputError(message, f"command.{index}")
            used.add(name)
    return used


def filled(argument: str, values: Params) -> str | None:
    """The argument's text, or None if a parameter in it has no value, or a flag is off."""
    pieces, end = [], 0
    for match in _PLACEHOLDER.finditer(argument):
        text: str | None = match[0][0]
        if match[1]:
            name, spelling = _parts(match[1], values)
            text = _SPELLINGS[spelling](name, values[name]) if name in values else None
        if text is None:
            return None
        pieces += [argument[end : match.start()], text]
        end = match.end()
    return "".join([*pieces, argument[end:]])


def variables_in(command: Sequence[str]) -> list[str]:
    """The names in its {env:NAME} placeholders."""
    found = (match[0] for argument in command for match in _PLACEHOLDER.finditer(argument))
    return [variable[1] for each in found if (variable := _VARIABLE.fullmatch(each))]


def arguments_for(
    command: Sequence[str],
    settings: Params,
    seed: int,
    trial: int | str,
    folder: str,
    variables: Mapping[str, str],
    of_leg: Params,
) -> list[str]:
    """The command line, without the arguments that hold an inactive parameter."""
    values: Params = {"seed": seed, "trial": trial, "trial_dir": folder}
    values |= {name: str(each) for name, each in of_leg.items()}
    values |= {name: f"{folder}/{file}" for name, (file, _) in FILES.items()}
    values |= {f"env:{name}": each for name, each in variables.items()}
    values |= {"params": (tree := nested(settings, command))} | tree | settings
    arguments = (filled(argument, values) for argument in command)
    return [argument for argument in arguments if argument is not None]


def files_for(command: Sequence[str], settings: Params) -> dict[str, str]:
    """The name and the text of each file that it expects in the trial's folder."""
    return {
        file: text_of(nested(settings, command))
        for name, (file, text_of) in FILES.items()
        if any(f"{{{name}}}" in argument for argument in command)
    }


def nested(settings: Params, command: Sequence[str]) -> Params:
    """Settings as `{"a": {"b": 1}}` for `{"a.b": 1}`, unless `a` is a setting or {a.b} is used.

    A dot after a backslash is part of a key.
    """
    found = (match for argument in command for match in _PLACEHOLDER.findall(argument))
    alone = {_parts(each, settings)[0] for each in found}
    tree: Params = {}
    for name, value in settings.items():
        *parents, last = (part.replace("\\.", ".") for part in _DOT.split(name))
        has_set_parent = any(name[: dot.start()] in settings for dot in _DOT.finditer(name))
        if parents and (name in alone or has_set_parent):
            parents, last = [], name
        branch = tree
        for parent in parents:
            branch = branch.setdefault(parent, {})
        branch[last] = value
    return tree


def _parts(inside: str, known: Collection[str]) -> tuple[str, str]:
    name, _, spelling = inside.rpartition(":")
    is_spelt = name and spelling in _SPELLINGS and inside not in known
    return (name, spelling) if is_spelt else (inside, "")
