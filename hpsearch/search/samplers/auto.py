"""The default sampler: a Gaussian process, and TPE once the trials are both many and cheap."""

from collections.abc import Sequence

from numpy.random import RandomState

from hpsearch.search.samplers.cube import Axes, Point
from hpsearch.search.samplers.gp.sampler import GPSampler
from hpsearch.search.samplers.model_based import Model
from hpsearch.search.samplers.tpe import make_tpe
from hpsearch.spec.search import SearchSpec
from hpsearch.spec.trial import Trial

FEW_TRIALS, FEW_OF_MANY = 200, 50
CHEAP_SECONDS = 0.5
"""The mean trial beside which a suggestion of the process, at about 0.02 s, is no longer small."""


class AutoSampler(GPSampler):
    def make_model(self, axes: Axes) -> Model:
        return Auto(super().make_model(axes), make_tpe(axes, self.objectives), self.search)


class Auto:
    def __init__(self, gp: Model, tpe: Model, search: SearchSpec) -> None:
        self._gp, self._tpe = gp, tpe
        # A reproducible search must depend neither on the clock nor on the budget, which may grow.
        self._is_timed = not search.reproducible
        is_short = search.trials is not None and search.trials <= FEW_TRIALS
        self._few = FEW_TRIALS if is_short or search.reproducible else FEW_OF_MANY
        self._untaught: list[tuple[Point, Trial]] = []
        self._seconds: dict[int, float] = {}
        self._total = 0.0

    def learn(self, point: Point, trial: Trial) -> None:
        self._untaught.append((point, trial))
        self._total += trial.seconds - self._seconds.get(trial.number, 0)
        self._seconds[trial.number] = trial.seconds
        self._gp.learn(point, trial)

    def draw(self, rng: RandomState, running: Sequence[Point]) -> Point:
        count = len(self._seconds)
        is_dear = self._is_timed and self._total > CHEAP_SECONDS * count
        if count < self._few or is_dear:
            return self._gp.draw(rng, running)
        for point, trial in self._untaught:  # Until now, it has cost nothing.
            self._tpe.learn(point, trial)
        self._untaught = []
        return self._tpe.draw(rng, running)
