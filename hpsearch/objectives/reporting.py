"""What a program or a function says of a trial, turned into progress and a result."""

import difflib
import math
import re
import sys
from collections.abc import Mapping, Sequence
from contextlib import suppress
from numbers import Integral
from typing import Any

from hpsearch.search.job import Failure, Leg, Progress, Result
from hpsearch.spec.dimensions import is_number
from hpsearch.spec.trial import RECORDED

MAX_NAMES = 1000
_LIKE_STEP = re.compile(r"(?i)(\w*_)?(epoch|step|iter(ation)?|round|batch|fold)s?")


class Reports:
    """A report maps names to numbers, and may have a `step`. Each name's last number counts."""

    def __init__(
        self, metric: str, reporter: str, counts: bool = False, leg: Leg | None = None
    ) -> None:
        """`reporter` names what reports, in messages. If it `counts`, the nth score is step n.

        A `leg` begins with the values of the one before, since it may have nothing left to train.
        """
        self._counts = counts
        self._metric, self._reporter = metric, reporter
        self._values: dict[str, float] = {}
        self.last_step = -1
        self._rising = self._others = 0
        self._like_step: str | None = None
        self._before = (leg and leg.after) or 0
        if leg and leg.last:
            self._values = leg.last.recorded | {metric: leg.last.value}

    @property
    def is_empty(self) -> bool:
        return not self._values

    @property
    def has_score(self) -> bool:
        return self._metric in self._values

    def add(self, report: Mapping[str, Any]) -> Progress | Failure | None:
        """Take a report. Return None if it lacks the metric or a higher step, and cannot prune."""
        report = {**report, "step": self._before + self._rising + 1} if self._counts else report
        if failure := self._fault(report):
            return failure
        numbers = {name: each for name, each in report.items() if is_number(each)}
        step = numbers.pop("step", None)
        self._values |= numbers
        if len(self._values) > MAX_NAMES:
            return Failure(f"a trial may report numbers under {MAX_NAMES:,} names at most")
        if self._metric not in report:
            return None
        if step is not None and step > self.last_step:
            self.last_step, self._rising = int(step), self._rising + 1
            return Progress(self.last_step, float(report[self._metric]), self._recorded())
        self._others += 1
        self._like_step = self._like_step or next(filter(_LIKE_STEP.fullmatch, numbers), None)
        return None

    def forget_steps(self) -> None:
        """The reports so far have proved to be of another series."""
        self.last_step, self._rising, self._others = -1, 0, 0

    def result(self) -> Result | Failure:
        if not self.has_score:
            hint = f", only {', '.join(map(repr, list(self._values)[:20]))}" if self._values else ""
            names = {name.lower(): name for name in self._values}
            for near in difflib.get_close_matches(self._metric.lower(), names, 1):
                hint += f". Is {names[near]!r} meant? Spell it as the study's `metric` does"
            return Failure(f"the reports have no number called '{self._metric}'{hint}")
        details = {"warning": self._warning(), RECORDED: self._recorded()}
        given = {key: each for key, each in details.items() if each}
        return Result(float(self._values[self._metric]), given)

    def _recorded(self) -> dict[str, float]:
        finite = {name: each for name, each in self._values.items() if math.isfinite(each)}
        return {} if finite.keys() == {self._metric} else finite

    def _fault(self, report: Mapping[str, Any]) -> Failure | None:
        if any(isinstance(n, int) and abs(n) > sys.float_info.max for n in report.values()):
            return Failure("malformed report: a whole number in it is too large")
        step, value = report.get("step"), report.get(self._metric, 0)
        if not is_number(value):
            what = "text" if isinstance(value, str) else f"a {type(value).__name__}"
            what = "null" if value is None else what
            lack = f"it has no number called '{self._metric}'"
            return Failure(f"malformed report: {lack}, but {what}")
        if step is not None and not (is_number(step) and 0 <= step < 2**31 and step == int(step)):
            return Failure("malformed report: `step` must be a whole number from 0 to 2^31")
        if not math.isfinite(value):
            cause = f"diverged: the {self._reporter} reported NaN or infinity"
            return Failure(cause, diverged=True)
        return None

    def _warning(self) -> str | None:
        reporter = self._reporter
        if self._rising:
            if self._others <= max(self._rising, 2):
                return None
            return (
                f'Most of the {reporter}\'s reports have no higher "step" than the one before, so '
                'pruning ignores them. Let "step" rise through the whole trial.'
            )
        if self._like_step:
            return (
                f'The {reporter} reports "{self._like_step}" but no "step", so no trial can be '
                'pruned. Call it "step".'
            )
        if self._others > 1:
            return (
                f'The {reporter}\'s reports have no "step", so no trial can be pruned. Add a '
                'rising whole number, as in {"step": 3, ...}.'
            )
        return None


def as_report(given: Any, metrics: Sequence[str], reporter: str) -> dict[str, Any] | Failure:
    """A report from a mapping, the first metric's value, or a sequence with each metric's."""
    if isinstance(given, Mapping):
        return {str(name): as_number(each) for name, each in given.items()}
    numbers = list(map(as_number, given if isinstance(given, tuple | list) else [given]))
    if all(map(is_number, numbers)) and len(numbers) in (1, len(metrics)):
        return dict(zip(metrics, numbers, strict=False))
    what = "nothing" if given is None else f"a {type(given).__name__}"
    example = f"{{'{metrics[0]}': 0.5}}"
    return Failure(f"the {reporter} gave {what}. Give a number, or a mapping such as {example}")


def as_number(given: Any) -> Any:
    """NumPy's scalars and PyTorch's tensors of one element as plain numbers. The rest stay."""
    if isinstance(given, bool | str) or not hasattr(given, "__float__"):
        return given
    with suppress(TypeError, ValueError, RuntimeError):
        return int(given) if isinstance(given, Integral) else float(given)
    return given
