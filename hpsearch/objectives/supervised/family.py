"""An objective that fits models on a study's folds."""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from statistics import fmean
from typing import Any, ClassVar

import numpy as np

from hpsearch.data.encoders.table import TableEncoder
from hpsearch.data.folds import AllRows, Fold, Sample
from hpsearch.model.metrics.metric import Metric
from hpsearch.objectives.supervised.allowance import Allowance
from hpsearch.objectives.supervised.measures import Measures
from hpsearch.search.job import Evaluation, Fidelity, Job, Refit, Result, derive_seed
from hpsearch.spec.dimensions import canonical
from hpsearch.spec.objectives import Values
from hpsearch.spec.space import Params
from hpsearch.spec.trial import RECORDED
from hpsearch.utils import clock
from hpsearch.utils.errors import did_you_mean


@dataclass(frozen=True, kw_only=True)
class ModelFamily(ABC):
    fixed: Params
    metric: Metric
    labels: Sequence[str] = ()
    """The classes' names, in the order of their codes."""
    folds: Sequence[Fold] = ()
    all_rows: AllRows | None = None
    """Only where the study's refits need them, since every worker gets them."""
    measures: Measures = field(default_factory=Measures)

    pilot_rows: ClassVar[int]
    """So few that a first fit is quick, and enough for its time to tell."""
    has_epochs: ClassVar[bool] = False

    @abstractmethod
    def build(self, params: Params, seed: int) -> Any:
        """An unfitted model. `params` override the fixed settings."""

    @abstractmethod
    def check(self, params: Params) -> None:
        """Raise a ValueError for settings that are known not to work."""

    @property
    @abstractmethod
    def is_seeded(self) -> bool:
        """Whether another seed could give another model."""

    @abstractmethod
    def _on_folds(self, job: Job, allowance: Allowance) -> Evaluation: ...

    @abstractmethod
    def _on_all_rows(self, job: Job, refit: Refit, allowance: Allowance) -> Evaluation: ...

    def warm_up(self) -> None:
        for fold in self.folds[:1]:  # Some metrics are slow to import.
            self.chance_on(fold)

    def evaluate(self, job: Job) -> Evaluation:
        if job.refit is None:
            return self._on_folds(job, Allowance(job.seconds, scoring_steps=0.5))
        return self._on_all_rows(job, job.refit, Allowance(job.seconds, scoring_steps=0.05))

    def fold_numbers(self, fidelity: Fidelity) -> range:
        """The last folds, since in order of time those have the most rows."""
        return range(len(self.folds))[-(fidelity.folds or 0) :]

    def rows_learnt(self, fidelity: Fidelity) -> float:
        """By one fold's model, on average."""
        return fidelity.rows * fmean(len(self.folds[i].y) for i in self.fold_numbers(fidelity))

    def validation_rows(self, fidelity: Fidelity) -> np.ndarray:
        """The positions among the training rows that a result's `outputs` are for."""
        folds = [self.folds[number] for number in self.fold_numbers(fidelity)]
        return np.concatenate([fold.held[fold.judging(fidelity.rows)] for fold in folds])

    def chance(self, fidelity: Fidelity) -> float:
        """The validation score of a constant prediction."""
        folds = (self.folds[number] for number in self.fold_numbers(fidelity))
        # Only the targets are needed, and the inputs are costly to copy.
        bare = (replace(fold, X_val=fold.X_val[:, :0]) for fold in folds)
        return fmean(
            self.chance_on(fold.validating_on(fold.judging(fidelity.rows))) for fold in bare
        )

    def chance_on(self, fold: Fold) -> float:
        constant = self.metric.outputs.constant(fold.y, len(fold.y_val), fold.weights)
        return self.metric.of(fold.y_val, constant, fold.weights_val)

    def is_untuned(self, params: Params) -> bool:
        """Whether these settings only repeat the fixed ones and the defaults."""
        usual = self.build({}, 0).get_params()
        if len(self.metric.outputs.widths) > 1:  # The model may be wrapped, once for each target.
            usual = {name.removeprefix("estimator__"): each for name, each in usual.items()} | usual
        plain = int | float | str | list | tuple | None
        return all(
            name in usual
            and isinstance(usual[name], plain)
            and canonical(value) == canonical(usual[name])
            for name, value in params.items()
        )

    def foresee(self, params: Params) -> Values:
        """Those of a trial's values that its settings fix, or at least bound from above."""
        return {}

    def encoder_for(self, params: Params, usual: TableEncoder) -> TableEncoder:
        """The unfitted encoder that goes with `build`."""
        return usual

    @property
    def can_drop_ramps(self) -> bool:
        """Whether a job without `ramps` gives other models."""
        return False

    @property
    def extra_settings(self) -> Sequence[Params]:
        """Settings outside the space that a blend may gain from, to be run without `ramps`."""
        return ()

    def gains_from_refits(self, params: Params) -> bool:
        """Whether refits should join sound fold models in a blend."""
        return False

    def refit_epochs(self, job: Job, details: Params, is_blended: bool) -> int:
        """For a refit of a job whose result had these `details`."""
        return 1

    def likely_epochs(self, job: Job, result: Result) -> float:
        """What a job would take at full effort, and with all the time that it needs."""
        return 1

    def _folds_for(self, job: Job) -> dict[int, Fold]:
        share = job.fidelity.rows
        folds = {number: self.folds[number] for number in self.fold_numbers(job.fidelity)}
        return {
            number: fold.validating_on(fold.judging(share)).reduced(share * job.share)
            for number, fold in folds.items()
        }

    def _whole(self, job: Job, refit: Refit) -> tuple[Fold, Any]:
        """A fold that trains on all rows, and its encoder if that is new."""
        fold = self.folds[-1 if refit.fold is None else refit.fold]
        judged = fold.judging(job.fidelity.rows)
        if refit.fold is not None:
            return fold.joined().validating_on(judged), None
        assert self.all_rows is not None
        (encoder, X), rows = self.all_rows.encoded, self.all_rows.rows
        whole = replace(fold, X=X, y=rows.y, weights=rows.weights, layout=encoder.layout)
        return whole.validating_on_own(fold.held[judged]), encoder

    def _fold_seed(self, job: Job, fold: int) -> int:
        return derive_seed(job.seed, "fold", fold)

    def _score(self, model: Any, rows: Sample) -> float:
        X, y, weights = rows
        return self.metric.of(y, self.metric.outputs.of(model, X), weights)

    def _training_score(self, model: Any, rows: Sample) -> float:
        """Nothing vouches that these rows have every class, and a trial must not fail for it."""
        X, y, weights = rows
        outputs = self.metric.outputs.of(model, X)
        try:
            return self.metric.of(y, outputs, weights)
        except ValueError:
            return math.nan

    def _with_class_codes(self, settings: Params) -> Params:
        """Users weigh classes by name, and models see their codes."""
        weights = settings.get("class_weight")
        if not isinstance(weights, dict):
            return settings
        codes = {label.casefold(): code for code, label in enumerate(self.labels)}
        for label in map(str, weights):
            if label.casefold() not in codes:
                hint = did_you_mean(label, self.labels)
                raise ValueError(f"class_weight names '{label}', which is not a class. {hint}")
        coded = {codes[str(label).casefold()]: weight for label, weight in weights.items()}
        return settings | {"class_weight": coded}

    def _recorded(self, models: dict[int, Any], folds: dict[int, Fold]) -> Values:
        fitted = [(model, folds[number]) for number, model in models.items()]
        return self.measures.of(fitted, self.metric) if self.measures else {}

    def _result(
        self,
        job: Job,
        models: dict[int, Any],
        folds: dict[int, Fold],
        values: Sequence[float],
        **details: Any,
    ) -> Result:
        """`models` and `folds` go by fold number."""
        if job.trace:
            details["training"] = fmean(
                self._training_score(model, folds[number].training_sample())
                for number, model in models.items()
            )
        if job.trace and job.share < 1:
            details["same_period"] = fmean(
                self._left_out_score(job, model, self.folds[number])
                for number, model in models.items()
            )
        if recorded := details.get(RECORDED, {}) | self._recorded(models, folds):
            details[RECORDED] = recorded
        result = Result(float(np.mean(values)), details | {"folds": list(values)})
        if not job.keep:
            return result
        began, layout = clock.now(), self.metric.outputs
        outputs = np.concatenate([layout.of(model, folds[i].X_val) for i, model in models.items()])
        return replace(
            result,
            models=list(models.values()),
            folds=list(models),
            outputs=outputs,
            predict_seconds=(clock.now() - began) / len(outputs),
        )

    def _left_out_score(self, job: Job, model: Any, fold: Fold) -> float:
        learnt = fold.drawn(job.fidelity.rows * job.share)
        return self._training_score(model, fold.training_sample(learnt))

    def _refit_result(
        self, refit: Refit, model: Any, whole: Fold, encoder: Any, share: float, **details: Any
    ) -> Result:
        """`share` is how much of the wanted training there was time for."""
        began = clock.now()
        return Result(
            self._score(model, whole.validation),
            details | {"share": share},
            models=[model],
            folds=[refit.fold],
            encoder=encoder,
            predict_seconds=(clock.now() - began) / len(whole.y_val),
            is_partial=share < 1,
        )
