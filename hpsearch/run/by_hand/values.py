"""A trial's result, from what a person types."""

import math
import re
from collections.abc import Sequence

from hpsearch.data.io.numerals import is_number, parse_number, split_unit
from hpsearch.data.io.table import match_names
from hpsearch.objectives.reporting import Reports
from hpsearch.search.job import Failure, Result
from hpsearch.spec.objectives import SECONDS, Objectives
from hpsearch.utils.errors import InputError

_NOT_FINITE = re.compile(r"[-+]?(nan|inf(inity)?)", re.IGNORECASE)


def typed_result(
    values: Sequence[str], error: str | None, objectives: Objectives
) -> Result | Failure:
    """A slip of the hand is refused, and does not fail a trial that may have taken days."""
    if bool(values) == (error is not None):
        raise InputError("give `--value`, or `--error` for a trial that failed, and not both.")
    if error is not None:
        return Failure.told(error, "it was told as failed")
    numbers = _by_name(values, objectives)
    reports = Reports(objectives.metrics[0], "experimenter")
    if isinstance(failure := reports.add(numbers), Failure):
        if failure.diverged:
            return failure
        raise InputError(f"{failure.reason}.")
    for name in objectives.names:
        if name != SECONDS and not math.isfinite(numbers.get(name, math.nan)):
            others = numbers.keys() - objectives.names
            hint = f" You gave {', '.join(map(repr, sorted(others)))}." if others else ""
            raise InputError(
                f"the study needs a number for '{name}'.{hint} Add --value {name}=NUMBER."
            )
    return reports.result()


def _by_name(values: Sequence[str], objectives: Objectives) -> dict[str, float]:
    """Numbers without a name are the metrics', in their order."""
    pairs = [(name.strip(), text) for name, _, text in (each.rpartition("=") for each in values)]
    spelt = match_names(objectives.names, [name for name, _ in pairs])
    meant, unnamed = {given: name for name, given in spelt.items()}, iter(objectives.metrics)
    numbers: dict[str, float] = {}
    for given, text in pairs:
        name = meant.get(given, given) or next(unnamed, None)
        if name is None:
            raise InputError("there are more numbers than metrics. Write each as NAME=NUMBER.")
        if name in numbers:
            raise InputError(f"'{name}' is given twice. Keep one.")
        numbers[name] = _number(text.strip())
    return numbers


def _number(text: str) -> float:
    if _NOT_FINITE.fullmatch(text):
        return float(text)
    if math.isfinite(number := parse_number(text, None)):
        return number
    bare, unit = split_unit(text)
    if "," in text and is_number(text):
        advice = (
            f"could be {text.replace(',', '')} or {text.replace(',', '.')}. Write the one you mean"
        )
    elif unit:  # Is 85% 85 or 0.85? Only the person knows what the other trials were told in.
        advice = f"has a unit. Write the number alone, such as {bare}, in one unit for all trials"
    else:
        advice = "is no number. Write one such as 0.25 or 1e-3, or NAME=NUMBER"
    raise InputError(f"--value {text!r} {advice}.")
