"""The winner's settings, trained again on each fold without the columns that may be leaks."""

from dataclasses import dataclass, replace

import numpy as np
from sklearn.base import clone

from hpsearch.data.encoders.table import TableEncoder
from hpsearch.data.leaks.find import suspected_columns
from hpsearch.data.rows import Rows
from hpsearch.final.tasks import Role, Task, TaskRun, Tier
from hpsearch.objectives.supervised.family import encoded_fold
from hpsearch.objectives.supervised.folds import EncodedFolds, Measures
from hpsearch.objectives.supervised.study import SupervisedStudy
from hpsearch.objectives.supervised.trainer import IterativeTrainer, Trainer
from hpsearch.search.job import Evaluation, Failure, Fidelity, Job, derive_seed
from hpsearch.utils import clock

_SHARE_OF_THE_TIME, _SHARE_BEFORE_A_PAIR = 0.3, 0.15
"""The most that the first fit takes from the refits, which it goes before.

A refit with the test rows may have to wait for it, and must still keep up with the scored one.
"""
_HARDER = 3
"""A fit that cannot be cut short may take this much longer, as trees grow deeper without a leak."""


@dataclass(frozen=True)
class Ablation:
    """The objective that encodes one fold anew and fits it."""

    trainer: Trainer
    encoder: TableEncoder
    train: Rows
    held: Rows
    is_sample: bool
    """Whether `train` is only some of the fold's training rows."""

    def warm_up(self) -> None:
        """Do nothing: it only ever runs in a worker that has the study's own objective."""

    def evaluate(self, job: Job) -> Evaluation:
        began, encoder, trainer = clock.now(), clone(self.encoder), self.trainer
        positions = np.arange(len(self.held))
        fold = encoded_fold(encoder, self.train, self.held, positions, trainer.metric)
        fidelity, seconds = Fidelity(epochs=job.fidelity.epochs), job.seconds - clock.now() + began
        own = replace(job, params=job.params["settings"], fidelity=fidelity, seconds=seconds)
        result = yield from trainer.on(fold).evaluate(own)
        if isinstance(result, Failure):
            return result
        return replace(
            result,
            details={"rows": len(self.train)},
            folds=[None],
            encoder=encoder,
            is_partial=result.is_partial or self.is_sample,
        )


def ablation_tasks(study: SupervisedStudy, winner: TaskRun, seconds: float) -> list[Task]:
    """A task for each fold, the last first. They lack their rows, which a forecast does without."""
    columns, job = suspected_columns(study.dataset.leaks), winner.job
    if len(columns) in (0, len(study.dataset.schema.kinds)):
        return []
    numbers = study.folds.numbers(job.fidelity)[::-1]
    tasks = []
    # In order of time only the last fold counts, as it has the latest rows.
    for number in numbers if study.spec.validation.time is None else numbers[:1]:
        params = {"settings": job.params, "without": columns, "fold": number}
        seed = derive_seed(job.seed, "ablation", number)
        own = replace(job, params=params, seed=seed, keep=True, trace=False)
        tasks.append(
            Task(Role.ABLATION, own, _cost(study, winner), (Tier.FIRST, 1), source=winner.task)
        )
    share = _SHARE_BEFORE_A_PAIR if study.folds.with_test else _SHARE_OF_THE_TIME
    first, most = tasks[0], share * max(seconds, 0)
    tasks[0] = replace(
        first,
        job=replace(first.job, seconds=most),
        seconds=min(first.seconds, most),
        priority=(Tier.VITAL, -np.inf),
        least=0,
    )
    return tasks


def with_rows(study: SupervisedStudy, winner: TaskRun, task: Task) -> Task:
    """The task, ready to run if it is an ablation. In little time it gets fewer rows."""
    if task.role != Role.ABLATION:
        return task
    dataset, params = study.dataset, task.job.params
    schema = study.encoder.schema.without(params["without"])
    encoder = clone(study.encoder).set_params(schema=schema)
    rows = replace(dataset.train, X=dataset.train.X[[*schema.kinds, *schema.word_columns]])
    train = dataset.folds(study.spec.validation, study.spec.seed)[params["fold"]][0]
    least = study.trainer.pilot_rows / 4 / len(train)
    if (share := max(task.job.seconds / _cost(study, winner), least)) < 1:
        train = train[study.folds[params["fold"]].drawn(share)]
    bare = EncodedFolds([], study.metric, study.folds.labels, Measures())
    ablation = Ablation(
        replace(study.trainer, folds=bare),
        encoder,
        _own(rows.take(train)),
        _own(rows.take(validation_rows(study, task))),
        share < 1,
    )
    return replace(task, job=replace(task.job, instead=ablation))


def validation_rows(study: SupervisedStudy, task: Task) -> np.ndarray:
    """The positions among the training rows that an ablation's outputs are for."""
    fold = study.folds[task.job.params["fold"]]
    return fold.held[fold.judging(task.job.fidelity.rows)]


def _own(rows: Rows) -> Rows:
    """The rows without the levels and texts of others, which a worker would get and split too."""
    levelled = rows.X.select_dtypes("category").items()
    X = rows.X.copy(deep=False)
    for name, column in levelled:
        X[name] = column.cat.remove_unused_categories()
    return replace(rows, X=X)


def _cost(study: SupervisedStudy, winner: TaskRun) -> float:
    """The seconds for all of a fold's rows, even if the trials took a sample of them."""
    fidelity = winner.job.fidelity
    fit = winner.result.seconds / len(study.folds.numbers(fidelity)) / fidelity.rows
    fit *= 1 if isinstance(study.trainer, IterativeTrainer) else _HARDER
    return max(fit + study.folds[-1].rows * study.encode_seconds, 1e-6)
