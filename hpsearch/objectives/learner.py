"""An objective that fits models on a study's folds."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from hpsearch.errors import did_you_mean
from hpsearch.objectives.base import Evaluation, Job, Refit, Result, derive_seed
from hpsearch.objectives.folds import Fold
from hpsearch.objectives.metric import Metric
from hpsearch.spec.space import Params


@dataclass(frozen=True, kw_only=True)
class Learner(ABC):
    fixed: Params
    metric: Metric
    labels: Sequence[str] = ()
    """The classes' names, in the order of their codes."""
    folds: Sequence[Fold] = ()

    @abstractmethod
    def build(self, params: Params, seed: int) -> Any:
        """An unfitted model. `params` override the fixed settings."""

    @abstractmethod
    def check(self, params: Params) -> None:
        """Raise a ValueError for settings that are known not to work."""

    @abstractmethod
    def evaluate(self, job: Job) -> Evaluation: ...

    @abstractmethod
    def refit(self, job: Job, details: Params, everything: Fold, split: Callable[[], Fold]) -> Any:
        """Fit on all training rows, as the trial with these `details` was fitted on a fold.

        A model that cannot do without validation rows calls `split`.
        """

    @property
    @abstractmethod
    def is_seeded(self) -> bool:
        """Whether another seed could give another model."""

    @abstractmethod
    def warm_up(self) -> None: ...

    @property
    def can_drop_ramps(self) -> bool:
        """Whether a job without `ramps` gives other models."""
        return False

    @property
    def extra_settings(self) -> Sequence[Params]:
        """Settings outside the space that a blend may gain from, to be run without `ramps`."""
        return ()

    def refits_for(self, result: Result) -> list[tuple[Refit, float]]:
        """The refits that could join these fold models in a blend, and the seconds of each."""
        return []

    def _fold_seed(self, job: Job, fold: int) -> int:
        return derive_seed(job.seed, "fold", fold)

    def _score(self, model: Any, X: np.ndarray, y: np.ndarray) -> float:
        return self.metric.of(y, self.metric.outputs.of(model, X))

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

    def _result(
        self, job: Job, models: list[Any], values: Sequence[float], **details: Any
    ) -> Result:
        details["folds"] = list(values)
        if not job.keep:
            return Result(float(np.mean(values)), details)
        pairs = zip(models, self.folds, strict=True)
        outputs = [self.metric.outputs.of(model, fold.X_val) for model, fold in pairs]
        return Result(float(np.mean(values)), details, models, np.concatenate(outputs))
