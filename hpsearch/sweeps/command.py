"""A sweep's `command`, with its macros, as a study's."""

import re
import shutil
from collections.abc import Sequence
from typing import Any

from hpsearch.errors import InputError
from hpsearch.sweeps.parameters import Warn

_USUAL = ["${env}", "${interpreter}", "${program}", "${args}"]
# With these, wandb.init() needs no account, and wandb.config has the trial's settings.
_PREFIX = ["env", "WANDB_MODE=disabled", "WANDB_SWEEP_PARAM_PATH={wandb_config_file}"]
_FOR_EACH = {
    "args": ["--NAME={NAME:python}"],
    "args_no_equals": ["--NAME", "{NAME:python}"],
    "args_no_hyphens": ["NAME={NAME:python}"],
    "args_no_boolean_flags": ["{NAME:flag}"],
    "args_append_hydra": ["+NAME={NAME:python}"],
    "args_override_hydra": ["++NAME={NAME:python}"],
}
_FOR_ALL = {"args_json": "{params}", "args_json_file": "{params_file}"}
_MACRO = re.compile(r"\$\{(\w+)\}")
_VARIABLE = re.compile(r"\$\{\{envvar:(\w+)\}\}")


def command_for(command: Any, program: Any, names: Sequence[str], warn: Warn) -> list[str]:
    """`names` are those of the top-level parameters."""
    if command is not None and not (isinstance(command, list) and command):
        raise InputError("write a list here, as in [python, train.py, '${args}'].", "command")
    arguments = list(_PREFIX)
    for place, written in enumerate(map(str, command or _USUAL)):
        macro = found[1] if (found := _MACRO.fullmatch(written)) else None
        if macro is None:
            arguments.append(_VARIABLE.sub(r"{env:\1}", _literal(written)))
        elif macro in _FOR_EACH:
            arguments += [part.replace("NAME", n) for n in names for part in _FOR_EACH[macro]]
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
    for name in (each for each in names if "." in each and f"{{{each}:" not in " ".join(arguments)):
        warn(f"parameters.{name}", "has a dot, so JSON and wandb.config have it as a nested one.")
    return arguments


def _literal(text: str) -> str:
    return text.replace("{", "{{").replace("}", "}}")
