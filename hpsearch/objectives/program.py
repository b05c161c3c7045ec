"""What all studies of the user's own code share: they have no data, and make no model."""

from abc import abstractmethod

from hpsearch.objectives.legs import Legs
from hpsearch.objectives.study import ObjectiveKind, Study, keyed
from hpsearch.search.job import Evaluation, Job, Objective
from hpsearch.search.storage.identity import TYPE_SENSITIVE, Identity
from hpsearch.spec import defaults
from hpsearch.spec.space import Space, type_warnings, with_types
from hpsearch.utils.errors import InputError


class ProgramKind(ObjectiveKind):
    legs: Legs
    """`_objective` sets it, from what the code asks for."""

    @abstractmethod
    def _objective(self, space: Space) -> tuple[Objective, Identity]:
        """The objective, once it suits the space, and what identifies its code."""

    def _lack_of_a_seed(self, objective: Objective) -> str | None:
        """Why the code is not given a trial's seed, and the remedy."""
        return None

    def prepare(self) -> Study:
        spec, written = self.spec, self.spec.space or {}
        # The user's code can tell any two spellings apart.
        typed = with_types(written, lambda name: None)
        space = Space(typed, spec.model, type_sensitive=written, require=spec.require)
        objective, of_code = self._objective(space)
        filled = {
            "space": space.dimensions,
            "search": defaults.search(spec.search, defaults.WARMUP_STEPS),
            "direction": spec.directions if len(spec.metrics) > 1 else spec.direction,
            "final": "none",
        }
        spec, fixed = spec.model_copy(update=filled), keyed("model", spec.model)
        identity = {key: getattr(spec, key) for key in ("seed", "metric", "direction")}
        identity |= {f"env.{name}": text for name, text in (spec.env or {}).items()}
        identity |= of_code | fixed | {TYPE_SENSITIVE: list(fixed)}
        steps = spec.search.steps
        identity |= {"search.steps": steps} if steps else {}
        warnings = type_warnings(written, space.dimensions)
        if spec.search.seeds:
            is_set = "seed" in written or "seed" in spec.model
            lack = "`seed` is a setting of the study. Remove it there" if is_set else None
            if lack := lack or self._lack_of_a_seed(objective):
                warnings.append(
                    f"`search.seeds` cannot give the code a fresh seed: {lack}. Until then, the "
                    "finalists' runs differ only by the code's own randomness."
                )
        return Study(
            spec, self, space, objective, steps, identity, warnings, resumes=self.legs.resumes
        )


class _Elsewhere:
    def warm_up(self) -> None:
        """Nothing runs here."""

    def evaluate(self, job: Job) -> Evaluation:
        raise InputError("only the service's clients run this study's trials.")


class ExternalKind(ProgramKind):
    """A study whose trials are run by clients of the service."""

    def _objective(self, space: Space) -> tuple[Objective, Identity]:
        self.legs = Legs.of(self.spec.search)
        return _Elsewhere(), {"external": True}
