"""The interface between the search and whatever it tunes."""

import hashlib
import math
import traceback
from collections.abc import Generator, Iterator
from contextlib import closing
from copy import deepcopy
from dataclasses import dataclass, field, replace
from enum import Enum, auto
from pathlib import Path
from typing import Any, Protocol

from hpsearch.spec.trial import RUNGS, Trial, cause_of
from hpsearch.utils import clock


@dataclass(frozen=True)
class Fidelity:
    """How much of the data and the training a job takes. Its fields are a stored format.

    Scores compare only at equal fidelity.
    """

    folds: int | None = None
    """The last so many. None is all."""
    rows: float = 1.0
    epochs: float = 1.0
    """The shares of the rows and of the epochs."""


FULL_FIDELITY = Fidelity()
PRUNED_ITSELF = "TrialPruned"
"""The name of Optuna's exception."""


@dataclass(frozen=True)
class Refit:
    """One fit on all the training rows, the validation rows included."""

    fold: int | None
    """Whose encoding it takes. None is one that is fitted to all the rows."""
    epochs: int = 1
    pace: float = field(default=0.0, compare=False, repr=False)
    """The seconds that a fit took at the job's fidelity, to tell how much fits in little time."""
    growth: float = field(default=1.0, compare=False, repr=False)
    """The power of the rows that those seconds grow with."""
    with_test: bool = field(default=False, repr=False)
    """Whether it learns the test rows too. Its job's seed tells it from the refit that does not."""


@dataclass(frozen=True)
class Cutoffs:
    """Where the pruner stood when a trial began. They tell a worker when to await a decision."""

    direction: str = "minimize"
    losses: dict[int, float] = field(default_factory=dict)
    """Losses by step. A trial whose best loss is above one is likely to be pruned there."""


@dataclass(frozen=True)
class Leg:
    """The part of a trial that one job trains, from its checkpoint."""

    stop: int | None = None
    """The step at which it pauses. None is the end of its training."""
    after: int | None = None
    """The last step that it is known to have made. With None, no checkpoint is its own."""
    folder: Path | None = None
    """The trial's folder, for an objective that does not know it."""
    last: "Progress | None" = None
    """Its report at that step, where the worker has kept it."""


@dataclass(frozen=True)
class Job:
    number: int
    params: dict[str, Any]
    seed: int
    keep: bool = False
    """Send the fitted models back."""
    share: float = 1.0
    """The share of the fidelity's training rows to use."""
    trace: bool = False
    """Score the training rows too, and those that `share` leaves out."""
    ramps: bool = True
    """Learn from the bins and steps of piecewise-linear inputs, and not only from their values."""
    refit: Refit | None = None
    """Make this one model instead of the folds'. It is scored on the fold's validation rows."""
    fidelity: Fidelity = FULL_FIDELITY
    seconds: float = field(default=math.inf, compare=False)
    """A job that would take longer may end early, with a partial result."""
    cutoffs: Cutoffs = field(default_factory=Cutoffs, compare=False, repr=False)
    instead: "Objective | None" = field(default=None, compare=False, repr=False)
    """What evaluates it, if not the study's objective. `params` must tell it from other jobs."""
    family: str | None = field(default=None, repr=False)
    """Whose own settings `params` are, in a study of several model families."""
    leg: Leg | None = field(default=None, compare=False, repr=False)
    """None trains from the start to the end."""

    @property
    def goes_on(self) -> bool:
        """Whether it begins at a checkpoint."""
        return self.leg is not None and self.leg.after is not None

    @property
    def first_step(self) -> int:
        """The steps that its checkpoint has made."""
        return (self.leg and self.leg.after) or 0


@dataclass(frozen=True)
class Progress:
    """The score after an epoch, a fold or a program's step. Steps rise."""

    step: int
    value: float
    recorded: dict[str, float] = field(default_factory=dict)
    """Other values that are known by now. Each stands until it is given again."""


@dataclass(frozen=True)
class Result:
    value: float
    details: dict[str, Any] = field(default_factory=dict)
    """Plain values, stored with the trial."""
    models: list[Any] = field(default_factory=list)
    """The models, if the job asked to keep them."""
    folds: list[int | None] = field(default_factory=list)
    """The fold whose encoding each model takes. None stands for `encoder`."""
    encoder: Any = None
    outputs: Any = None
    """The kept models' outputs on the folds' validation rows, one fold below another."""
    seconds: float = field(default=0.0, compare=False)
    """How long the job took."""
    predict_seconds: float = field(default=0.0, compare=False)
    """What one model takes for one row."""
    is_partial: bool = False
    """Whether time ran out. The models work, but the score does not compare with others."""
    is_paused: bool = False
    """Whether it only reached the stop of its leg, and has left a checkpoint there."""


@dataclass(frozen=True)
class Failure:
    cause: str
    """One line, the same for trials that fail in the same way."""
    detail: str = ""
    diverged: bool = False
    """The settings are at fault, and not the objective."""
    crashed: bool = False
    """The process died, so a second try may work."""
    interrupted: bool = False
    """The backend gave the job up, so its trial is to run again."""

    @classmethod
    def told(cls, error: str, otherwise: str) -> "Failure":
        """A failure from someone's text, which may be empty."""
        cause, text = cause_of(error), error.strip()
        return cls(cause or otherwise, text.removeprefix(cause).removeprefix("\n"))

    @property
    def is_pruning(self) -> bool:
        """Whether the trial gave itself up. This goes by text, as a client sends only that."""
        return self.cause.partition(":")[0].rpartition(".")[2] == PRUNED_ITSELF

    @property
    def reason(self) -> str:
        return f"{self.cause}\n{self.detail}".strip()


class Decision(Enum):
    """The scheduler's answer to a report."""

    CONTINUE = auto()
    STOP = auto()


Evaluation = Generator[Progress | None, None, Result | Failure]


class Objective(Protocol):
    def warm_up(self) -> None:
        """Do what a process needs before its first job, so that no trial is timed with it."""

    def evaluate(self, job: Job) -> Evaluation:
        """Yield progress, and return the outcome. Closing the generator stops the work.

        An objective that waits yields None now and then, so that it can be stopped meanwhile.
        """
        ...


def trial_job(
    trial: Trial, seed: int, keep: bool = False, fidelity: Fidelity = FULL_FIDELITY
) -> Job:
    own_seed = derive_seed(seed, "trial", trial.number)
    return Job(trial.number, trial.params, own_seed, keep, fidelity=fidelity)


def leg_of(trial: Trial, trials_folder: Path | None = None) -> Leg | None:
    """The leg of a running trial, if it has a checkpoint."""
    if RUNGS not in trial.details:
        return None
    known = [step for step, *_ in trial.curve[-1:] or trial.rungs[-1:]]
    folder = trials_folder and trials_folder / str(trial.number)
    return Leg(trial.stop_step, known[0] if known else None, folder)


def steps_told(leg: Leg | None, steps: int | None) -> dict[str, int | None]:
    """A leg for a client or a person, if the study has `search.steps`."""
    stop, after = (leg.stop, leg.after) if leg else (None, None)
    return {"last_step": after, "stop_step": stop or steps, "max_steps": steps} if steps else {}


def reports(objective: Objective, job: Job) -> Generator[Progress | Result | Failure | None]:
    """An evaluation as one stream that ends with its outcome, whatever goes wrong in it."""
    job = replace(job, params=deepcopy(job.params))  # The space and the trial hold the same lists.
    try:
        with closing((job.instead or objective).evaluate(job)) as evaluation:
            yield from _checked(evaluation)
    except MemoryError:
        yield Failure("the trial ran out of memory", crashed=True)
    except Exception as error:
        summary = f"{type(error).__name__}: {error}".splitlines()[0]
        yield Failure(summary, traceback.format_exc(limit=-3))


def _checked(evaluation: Evaluation) -> Iterator[Progress | Result | Failure | None]:
    report: Progress | Result | Failure | None = None
    began = clock.now()
    while not isinstance(report, Result | Failure):
        try:
            report = next(evaluation)
        except StopIteration as stop:
            report = stop.value
        if isinstance(report, Progress | Result) and not math.isfinite(report.value):
            report = Failure(f"diverged: the score is {report.value}", diverged=True)
        if isinstance(report, Result):
            report = replace(report, seconds=clock.now() - began)
        yield report


def derive_seed(*parts: object) -> int:
    """A 31-bit seed that depends on `parts` alone, never on what ran before."""
    return int.from_bytes(hashlib.sha256(repr(parts).encode()).digest()[:4]) >> 1
