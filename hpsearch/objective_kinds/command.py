"""Studies that tune a program."""

from hpsearch.objective_kinds.base import ObjectiveKind, Occasion
from hpsearch.objectives.base import Job
from hpsearch.objectives.command import CommandObjective
from hpsearch.objectives.identity import SOURCES, TYPE_SENSITIVE
from hpsearch.objectives.sources import digests, scripts
from hpsearch.spec import defaults
from hpsearch.spec.space import Space, type_warnings, with_types
from hpsearch.spec.study import StudySpec
from hpsearch.study import Study, keyed


class CommandKind(ObjectiveKind):
    step = "step"

    def prepare(self, spec: StudySpec, occasion: Occasion) -> Study:
        assert spec.command and spec.metric
        written = spec.space or {}
        # A program gets text, so it can tell any two spellings apart.
        space = Space(with_types(written, lambda name: None), spec.model, type_sensitive=written)
        objective = CommandObjective(
            spec.command, spec.metric, spec.directory, occasion.trials_folder, spec.model
        )
        objective.check(list(space.dimensions))
        search = defaults.search(spec.search, defaults.WARMUP_STEPS)
        spec = spec.model_copy(
            update={"space": space.dimensions, "search": search, "final": "none"}
        )
        identity = {key: getattr(spec, key) for key in ("seed", "metric", "direction", "command")}
        fixed = keyed("model", spec.model)
        identity |= fixed | {TYPE_SENSITIVE: list(fixed), SOURCES: _sources(objective, space)}
        warnings = type_warnings(written, space.dimensions)
        return Study(spec, self, space, objective, None, identity, warnings=warnings)

    def command_line(self, study: Study, job: Job) -> list[str]:
        assert isinstance(study.objective, CommandObjective)
        return study.objective.arguments(job)


def _sources(objective: CommandObjective, space: Space) -> dict[str, str]:
    lines = (objective.arguments(Job(0, params, seed=0)) for params in space.examples())
    files = {file for line in lines if line for file in scripts(line, objective.directory)}
    written_by_trials = {file for file in files if file.is_relative_to(objective.trials_folder)}
    return digests(files - written_by_trials, objective.directory)
