"""What a search is asked to do, and the ways in which it ends."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from pathlib import Path

from hpsearch.search.job import FULL_FIDELITY, Fidelity
from hpsearch.search.pruners.families import FamilyPruner
from hpsearch.search.pruners.pruning import Pruner, make_pruner
from hpsearch.spec.objectives import Objectives
from hpsearch.spec.search import PrunerSpec, SearchSpec
from hpsearch.spec.space import Space
from hpsearch.spec.trial import Trial


class Ending(StrEnum):
    BUDGET = "budget"
    TIMEOUT = "timeout"
    PATIENCE = "patience"
    TARGET = "target"
    EXHAUSTED = "exhausted"


@dataclass(frozen=True)
class SearchPlan:
    space: Space
    search: SearchSpec
    objectives: Objectives
    seed: int
    steps: int | None
    """The most steps that a trial takes, where that is known."""
    keep: int = 0
    """How many of the best trials' models to hold on to."""
    fidelity: Fidelity = FULL_FIDELITY
    families: Mapping[str, tuple[PrunerSpec, int | None]] = field(default_factory=dict)
    """With several model families, the pruner and the steps of each."""
    trial_seconds: Mapping[str | None, float] = field(default_factory=dict)
    """What each family's first trial is likely to take, if pilots have timed it."""
    resumes: bool = False
    """Whether a trial can go on from a checkpoint."""
    trials_folder: Path | None = None
    """Where the checkpoints are, unless clients keep them."""

    @property
    def pauses(self) -> bool:
        """Promotions follow the order of ending, and rank by one metric."""
        is_ranked = not (self.search.reproducible or self.objectives.has_several_metrics)
        return self.search.pruner.name == "asha" and self.resumes and bool(self.steps) and is_ranked

    def pruner(self, trials: Sequence[Trial]) -> Pruner:
        direction = self.objectives.direction
        if own := {n: make_pruner(p, direction, steps) for n, (p, steps) in self.families.items()}:
            return FamilyPruner(own, trials)
        spec = PrunerSpec(name="none") if self.pauses else self.search.pruner
        return make_pruner(spec, direction, self.steps)
