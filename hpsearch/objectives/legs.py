"""The user's code as a trial that is trained in legs, each from the checkpoint of the last."""

import json
import math
from collections.abc import Callable, Collection
from contextlib import closing, suppress
from dataclasses import astuple, dataclass, replace
from pathlib import Path
from typing import Self

from hpsearch.search.checkpoints import CHECKPOINT, LAST_REPORT, delete_checkpoint, owner_of
from hpsearch.search.job import Evaluation, Failure, Job, Leg, Progress, Result
from hpsearch.spec.search import SearchSpec
from hpsearch.spec.space import Params
from hpsearch.spec.trial import RECORDED
from hpsearch.utils.atomic import replace_file
from hpsearch.utils.errors import InputError

FOLDER, STOP, MOST = OF_A_LEG = ("checkpoint_dir", "stop_step", "max_steps")
"""The placeholders and arguments. A parameter may have one of these names, and takes its place."""
_PAST_THE_END = (
    "A trial reported a step past `search.steps`, and was ended with its score from before. Give "
    "`steps` in the unit that it reports, and end it at `max_steps`."
)
_PAST_THE_STOP = (
    "A trial went on past its `stop_step`, so pausing saves nothing. End the training there. If "
    "it did, and scores several times in a step, report the step with each score."
)
_NOTHING_SAVED = (
    "A trial paused with nothing in its `checkpoint_dir`, so it will start again from its first "
    "step. Save a checkpoint there before each report."
)


class Pause(BaseException):
    """Thrown into an evaluation to stop it. It may still yield what was reported meanwhile."""


@dataclass(frozen=True)
class Legs:
    steps: int | None = None
    takes: frozenset[str] = frozenset()
    """Those of `OF_A_LEG` that the code asks for."""
    resumes: bool = False

    @classmethod
    def of(cls, search: SearchSpec, asked: Collection[str] = ()) -> Self:
        takes, pruner = frozenset(OF_A_LEG).intersection(asked), search.pruner
        resumes = FOLDER in takes if pruner.checkpoints is None else pruner.checkpoints
        needs = [*sorted(takes - {FOLDER}), *["asha"] * (resumes and pruner.name == "asha")]
        if needs and search.steps is None:
            message = f"`{needs[0]}` needs the most steps that a trial takes, as in `steps: 27`."
            raise InputError(message, "search.steps")
        return cls(search.steps, takes, resumes)

    def values(self, folder: Path | str, leg: Leg | None = None) -> Params:
        """The value of each of `OF_A_LEG`, for a trial with this folder."""
        stop = (leg and leg.stop) or self.steps
        return {FOLDER: Path(folder, CHECKPOINT), STOP: stop, MOST: self.steps}

    def end(self, leg: Leg | None) -> int | None:
        """The step at which the code is to end by itself."""
        return leg.stop if leg and leg.stop and STOP in self.takes else self.steps

    def run(self, job: Job, folder: Path, evaluate: Callable[[Job], Evaluation]) -> Evaluation:
        """Evaluate the job's leg. Code that is not told where to stop is stopped at its report."""
        leg = self._prepared(job, folder) if self.resumes or FOLDER in self.takes else Leg()
        if leg.last and leg.last.step > job.first_step:
            yield leg.last  # The search was killed before it had stored this.
        stop = leg.stop if leg.stop and STOP not in self.takes else math.inf
        most = math.inf if self.takes - {FOLDER} else (leg.after or 0) + (self.steps or math.inf)
        last, outcome, count = leg.last, None, 0
        with closing(evaluate(replace(job, leg=leg))) as evaluation:
            while outcome is None:
                try:
                    report = next(evaluation)
                except StopIteration as end:
                    outcome = end.value
                    break
                if report and last and report.step > most:
                    outcome = _as_result(last, warning=_PAST_THE_END)
                    break
                self._keep(job, folder, report)
                last, count, later = report or last, count + bool(report), list[Progress]()
                if report and report.step >= stop:
                    outcome, later = _paused(evaluation, report)
                    self._keep(job, folder, later[-1] if later else None)
                yield from (report, *later)
        if isinstance(outcome, Failure) or not leg.stop:
            return outcome
        # Steps that outnumber the reports may be in another unit than the rungs.
        is_past = STOP in self.takes and last is not None and leg.stop < last.step == count
        said = {"warning": _NOTHING_SAVED} if self._is_empty(folder) else {}
        said = {"warning": _PAST_THE_STOP} if is_past and not leg.after else said
        is_complete = is_past and not leg.after and count == self.steps
        return replace(outcome, details=outcome.details | said, is_paused=not is_complete)

    def _keep(self, job: Job, folder: Path, report: Progress | None) -> None:
        if report and self.resumes:
            content = json.dumps([owner_of(job), *astuple(report)])
            replace_file(folder / LAST_REPORT, content, sync=False)

    def _prepared(self, job: Job, folder: Path) -> Leg:
        """The leg, as the checkpoint here stands. It may be ahead of the search, or missing."""
        leg, owner, last = job.leg or Leg(), owner_of(job), None
        with suppress(OSError, ValueError, TypeError):
            owner, *fields = json.loads((folder / LAST_REPORT).read_bytes())
            last = Progress(*fields)
        if leg.after is None or owner != owner_of(job) or self._is_empty(folder):
            delete_checkpoint(folder)
            leg, last = replace(leg, after=None), None
        (folder / CHECKPOINT if FOLDER in self.takes else folder).mkdir(parents=True, exist_ok=True)
        return replace(leg, after=last.step, last=last) if last else leg

    def _is_empty(self, folder: Path) -> bool:
        return FOLDER in self.takes and not any((folder / CHECKPOINT).glob("*"))


def _paused(evaluation: Evaluation, at: Progress) -> tuple[Result, list[Progress]]:
    """Stop at a report. A program may make more before it has gone, which its checkpoint holds."""
    result, later = _as_result(at), list[Progress | None]()
    try:
        later.append(evaluation.throw(Pause()))
        while True:
            later.append(next(evaluation))
    except Pause:
        pass
    except StopIteration as end:
        if isinstance(end.value, Result):
            result = replace(result, details=end.value.details | result.details)
    return result, list(filter(None, later))


def _as_result(report: Progress, **said: str) -> Result:
    return Result(report.value, ({RECORDED: report.recorded} if report.recorded else {}) | said)
