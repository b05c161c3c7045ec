"""A sweep's `command`, with its macros, as a study's."""

import re
import shutil
from collections.abc import Mapping
from string import Template
from typing import Any

from hpsearch.cli.sweeps.parameters import Warn
from hpsearch.utils.errors import InputError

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


def command_for(command: Any, program: Any, names: Mapping[str, str], warn: Warn) -> list[str]:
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
