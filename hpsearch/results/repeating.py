"""The lines for a shell that repeat a program's trial, and touch none of that trial's files."""

import os
import re
import shlex
from pathlib import Path

from hpsearch.objectives.command.environment import assignments
from hpsearch.objectives.command.placeholders import arguments_for, files_for, variables_in
from hpsearch.objectives.legs import FOLDER, Legs
from hpsearch.results.summary import Best
from hpsearch.search.job import derive_seed
from hpsearch.spec.study import StudySpec

_MARK = "\0"  # No argument can hold it. What stands between two is for the shell to expand.
_FOLDER, _NUMBER = "trial_dir", "trial"


def with_repetition(best: Best, spec: StudySpec) -> Best:
    """The best trial with its `repeat` and its `command`, if the study tunes a program."""
    if not spec.command:
        return best
    command = ["env", *assignments(spec.env), *spec.command] if spec.env else list(spec.command)
    settings, number = spec.model | best.params, best.number
    seed = derive_seed(spec.seed, "trial", number)
    # A program may name its files by the number, so it gets a new one, unless that is its seed.
    for place, before in enumerate(["", *command[:-1]]):
        if re.search(r"(?i)seed\W*\{trial\}", f"{before} {command[place]}"):
            command[place] = command[place].replace("{trial}", str(number))
    folder, variables = _expanded(_FOLDER), {n: _expanded(n) for n in variables_in(command)}
    of_leg = Legs(spec.search.steps).values(folder)
    arguments = arguments_for(
        command, settings, seed, _expanded(_NUMBER), folder, variables, of_leg
    )
    steps = []
    if any(folder in each for each in arguments):
        steps.append(f'{_FOLDER}=$(mktemp -d "$PWD/repeat-{number}.XXXXXX")')
        if any(str(of_leg[FOLDER]) in each for each in arguments):
            steps.append(f"mkdir {_word(str(of_leg[FOLDER]))}")
        for file, text in files_for(command, settings).items():
            lines = " ".join(map(_word, text.removesuffix("\n").split("\n")))
            steps.append(f"printf '%s\\n' {lines} > {_word(f'{folder}/{file}')}")
    if any(_expanded(_NUMBER) in each for each in arguments):
        steps.append(f"{_NUMBER}=$(date +%s)")
    line = " && ".join([*steps, " ".join(map(_word, arguments))])
    is_here = spec.directory.resolve() == Path.cwd()
    repeat = [line] if is_here else [f"cd {_word(str(spec.directory))}", line]
    plain = None if any(_MARK in each for each in arguments) else arguments
    return best.model_copy(update={"repeat": repeat, "command": plain})


def _expanded(name: str) -> str:
    return f"{_MARK}{name}{_MARK}"


def _word(argument: str) -> str:
    pieces = enumerate(argument.split(_MARK))
    return "".join(f'"${each}"' if odd % 2 else _literal(each) for odd, each in pieces) or "''"


def _literal(text: str) -> str:
    """A character that a terminal would not show is made by printf."""
    hidden = {each for each in text if not each.isprintable() and each != "\n"}
    quoted = shlex.quote(text) if text else ""
    for each in hidden:
        octal = "".join(f"\\{byte:03o}" for byte in os.fsencode(each))
        quoted = quoted.replace(each, f"'\"$(printf '{octal}')\"'")
    return quoted
