"""How a run's time is shared between the search, the plan that follows it, and the results."""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from statistics import fmean

from hpsearch.final.plan import Planner, is_sampled, search_seconds
from hpsearch.final.tasks import Task
from hpsearch.objectives.study import Study
from hpsearch.objectives.supervised.distillation import rows_to_distil
from hpsearch.objectives.supervised.study import SupervisedStudy
from hpsearch.objectives.supervised.trainer import IterativeTrainer
from hpsearch.search.job import Fidelity, Result
from hpsearch.spec.trial import Trial
from hpsearch.utils import clock

SHARE_OF_TIMEOUT = 0.35
"""What the plan gets after a search's timeout."""
_SHARE_OF_LIMIT, _SHARE_FOR_A_BLEND, _SHARE_AFTER_A_SAMPLE = 0.3, 0.45, 0.6
_SHARE_WITHOUT_A_TRIAL = 0.05
_SHARE_FOR_DISTILLATION, _SECONDS_A_DISTILLED_ROW = 0.25, 2e-5
_MARGIN = 1.08
"""A margin, without which the smallest delay would cost every worker its last task."""
# Measured: the intervals, the findings, the report and the exit; and saving one network.
_CLOSING_SECONDS, _SECONDS_A_MEMBER = 0.7, 0.006
_MOST_TIME_FOR_THE_TEST = 0.15
_USUAL_RUNS_TESTED = 10
SWAPPED_ROWS = 50_000
"""The most rows that are predicted to tell which columns matter."""
_SHARE_FOR_COLUMNS = 0.03
_SECONDS_SAVED_FOR_COLUMNS, _SECONDS_ALLOWED_FOR_COLUMNS = 1.0, 2.5
"""The second is well over the usual need, so that a busy machine changes no result."""


@dataclass(frozen=True)
class Budget:
    study: Study
    end: float = math.inf
    """The time at which the whole command must end, by `clock.now`."""
    timeout: float = math.inf
    """The plan's deadline, if the search's timeout gives it a share of its own."""

    def closing_seconds(self, results: Iterable[Result] = (), models: int | None = None) -> float:
        """What follows the last task: testing `models` like those of `results`, and the files."""
        study = self.study
        if not isinstance(study, SupervisedStudy) or self.study.spec.final == "none":
            return _CLOSING_SECONDS + study.spec.grace
        results = list(results)
        if models is None:
            models = _USUAL_RUNS_TESTED * max((len(each.models) for each in results), default=0)
        encoders = min(len(study.fold_encoders), max(models, 1))
        # Networks are alike, so the least disturbed timing stands for all. Trees differ tenfold.
        usual = fmean if study.spec.estimator else min
        a_row = models * usual([each.predict_seconds for each in results] or [0.0])
        testing = len(study.dataset.test or ()) * (a_row + encoders * study.encode_seconds)
        limit = self.study.spec.time_limit or math.inf
        testing = min(testing, _MOST_TIME_FOR_THE_TEST * limit)
        explaining = min(
            0 if study.dataset.images else SWAPPED_ROWS * (a_row + study.encode_seconds),
            _SECONDS_SAVED_FOR_COLUMNS,
            _SHARE_FOR_COLUMNS * limit,
        )
        return _files_seconds(models) + testing + explaining

    def tasks_end(self, results: Iterable[Result], models: int | None = None) -> float:
        """The time by which the plan's tasks must end. The arguments are for `closing_seconds`."""
        return min(self.timeout, self.end - self.closing_seconds(results, models))

    def extras_deadline(self, trials: Sequence[Trial], workers: int, members: int) -> float:
        """The end of a step that a late run can do without, such as feature importance."""
        wanted = _SHARE_FOR_COLUMNS * search_seconds(trials, workers)
        seconds = max(_SECONDS_ALLOWED_FOR_COLUMNS, wanted)
        return min(clock.now() + seconds, self.end - _files_seconds(members))

    def plan_seconds(
        self, planner: Planner, seconds: float, is_done: Callable[[Task], bool]
    ) -> float:
        """The time to save for the plan, of the `seconds` that it shares with the search."""
        if not planner.ranked:
            return _SHARE_WITHOUT_A_TRIAL * seconds
        most = self.most_for_plan(planner.fidelity, seconds - self.distillation_seconds)
        plan = planner.forecast(most / _MARGIN, is_done)
        return _MARGIN * plan.seconds + self.distillation_seconds

    def most_for_plan(self, fidelity: Fidelity, seconds: float) -> float:
        share = 1 - search_share(self.study, is_sampled(fidelity))
        return min(share * seconds, self.after_timeout)

    @property
    def distillation_seconds(self) -> float:
        """What is saved for a compact model. It also gets any time that the blend leaves."""
        if self.study.spec.final != "compact" or not isinstance(self.study, SupervisedStudy):
            return 0.0
        limit = self.study.spec.time_limit or math.inf
        wanted = _SECONDS_A_DISTILLED_ROW * rows_to_distil(len(self.study.dataset.train))
        wanted *= 2 if self.study.folds.with_test else 1
        return min(wanted, _SHARE_FOR_DISTILLATION * limit, self.after_timeout / 2)

    @property
    def after_timeout(self) -> float:
        return SHARE_OF_TIMEOUT * (self.study.spec.search.timeout or math.inf)


def _files_seconds(models: int) -> float:
    return _CLOSING_SECONDS + models * _SECONDS_A_MEMBER


def search_share(study: Study, on_a_sample: bool) -> float:
    """The least that the search gets of a time limit. After a sample, the refits need the most."""
    if study.spec.final == "none":
        return 1.0
    if on_a_sample:
        return 1 - _SHARE_AFTER_A_SAMPLE
    # A blend of networks gains more from refits and seeds than from a few more trials.
    blends = study.spec.blends and any(
        isinstance(each.evaluator, IterativeTrainer) for each in study.each_family
    )
    return 1 - (_SHARE_FOR_A_BLEND if blends else _SHARE_OF_LIMIT)
