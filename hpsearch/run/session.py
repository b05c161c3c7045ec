"""What the stages of one run share."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from importlib import import_module
from typing import Any

from hpsearch.final.budget import Budget
from hpsearch.final.execute import Executor
from hpsearch.final.plan import models_to_keep
from hpsearch.final.tasks import TaskRun
from hpsearch.objectives.study import Study
from hpsearch.objectives.supervised.study import SupervisedStudy
from hpsearch.results.folder.run_folder import RunFolder
from hpsearch.results.folder.task_files import TaskFiles
from hpsearch.results.summary import CacheKey
from hpsearch.run.recorder import Recorder
from hpsearch.search.backends.base import Backend
from hpsearch.search.job import FULL_FIDELITY, Fidelity
from hpsearch.search.listener import Listener
from hpsearch.search.plan import Ending
from hpsearch.spec.trial import Trial, numbers_set_aside
from hpsearch.utils import run_files as files


class Session:
    def __init__(
        self,
        study: Study,
        folder: RunFolder,
        backend: Backend,
        listener: Listener,
        end: float,
        same_code: bool = False,
    ) -> None:
        """`end` is when the whole run must be over, by `clock.now`. `same_code` is `StudyKey`'s."""
        self.same_code = same_code
        self.study, self.folder, self.backend, self.listener = study, folder, backend, listener
        self.budget, self.recorder = Budget(study, end), Recorder(study, folder, listener)
        self.tasks = TaskFiles(folder / files.TASKS, study, self.recorder.versions)
        self.executor = Executor(backend, self.tasks)
        self.makes_a_model = models_to_keep(study) > 0
        # The tighter of the study's limits.
        self.seconds = min(study.spec.time_limit or math.inf, study.spec.search.timeout or math.inf)

    def cache_key(self, trials: Sequence[Trial], was_cut: bool = False) -> CacheKey:
        return CacheKey(
            trials=sum(trial.is_finished for trial in trials),
            final=str(self.study.spec.final),
            seconds=self.seconds if was_cut else None,
            decision=self._decision,
            constraints=self.study.objectives.constraints,
            winner=self.study.spec.winner,
            set_aside=numbers_set_aside(trials),
            refit=self.study.spec.refit or "train",
            seeds=self.study.spec.search.seeds,
        )

    @property
    def _decision(self) -> dict[str, Any] | None:
        """What the study file says that the model's threshold depends on."""
        study, spec = self.study, self.study.spec
        if not isinstance(study, SupervisedStudy) or spec.data is None:
            return None
        if spec.decision is None and spec.data.positive is None:
            return None
        asked = spec.decision.model_dump(exclude_none=True) if spec.decision else {}
        return asked | {"positive": str(study.dataset.target.positive_label)}

    def results_stand(self, trials: Sequence[Trial]) -> bool:
        """Whether no trial is new, and there is no more time than when something was cut."""
        stored = self.recorder.summary.concluded
        if stored is None or (stored.seconds and stored.seconds < self.seconds):
            return False
        return stored.model_copy(update={"seconds": None}) == self.cache_key(trials)

    def only_lacks_its_model(self, trials: Sequence[Trial]) -> bool:
        """Whether no trial is new, and the model is lost or was made for other settings."""
        stored, now = self.recorder.summary.concluded, self.cache_key(trials)
        if stored is None or (stored.trials, stored.set_aside) != (now.trials, now.set_aside):
            return False
        is_lost = self.results_stand(trials) and self.recorder.model_is_lost()
        return is_lost or stored.model_settings != now.model_settings

    def has_blend(self, trials: Sequence[Trial]) -> bool:
        """Whether the run only goes from a blend of these trials to its student, or back."""
        stored, now = self.recorder.summary.concluded, self.cache_key(trials)
        if stored is None or {stored.final, now.final} != {"ensemble", "compact"}:
            return False
        return stored.model_copy(update={"final": now.final, "seconds": None}) == now

    def load_for_results(self) -> None:
        """Do the slow loading now, so that the end need not wait for it, or guess its time."""
        from hpsearch.report.report import template

        template()
        import_module("hpsearch.run.ending")
        import_module("sklearn.ensemble")
        if self.makes_a_model:
            self.study.kind.load_for_models()
            _ = self.recorder.reference


@dataclass(frozen=True)
class SearchOutcome:
    """What the search leaves to the ending of the run."""

    trials: Sequence[Trial] = ()
    stopped_by: Ending | None = None
    """Why the search stopped. None if there was no search."""
    workers: int = 1
    fidelity: Fidelity = FULL_FIDELITY
    growth: float = 1.0
    """The power of the rows that a fit's time grows with."""
    fallbacks: Sequence[TaskRun] = ()
    """Pilots, and trials that were cut short, to make a fallback model of."""
    abandoned: set[int] = field(default_factory=set)
    trial_seconds: Mapping[str | None, float] = field(default_factory=dict)
    """What the pilots foretell for each family's first trial."""
