"""Studies that tune a program."""

from hpsearch.objective_kinds.base import ObjectiveKind, Occasion
from hpsearch.objectives.base import Job
from hpsearch.objectives.command import CommandObjective
from hpsearch.spec import defaults
from hpsearch.spec.space import Space, with_types
from hpsearch.spec.study import StudySpec
from hpsearch.study import Study, keyed


class CommandKind(ObjectiveKind):
    step = "step"

    def prepare(self, spec: StudySpec, occasion: Occasion) -> Study:
        assert spec.command and spec.metric
        space = Space(with_types(spec.space or {}, lambda name: None), spec.model)
        objective = CommandObjective(
            spec.command, spec.metric, spec.directory, occasion.trials_folder, spec.model
        )
        objective.check(list(space.dimensions))
        search = defaults.search(spec.search, defaults.WARMUP_STEPS)
        spec = spec.model_copy(
            update={"space": space.dimensions, "search": search, "final": "none"}
        )
        identity = {key: getattr(spec, key) for key in ("seed", "metric", "direction", "command")}
        return Study(spec, self, space, objective, None, identity | keyed("model", spec.model))

    def command_line(self, study: Study, job: Job) -> list[str]:
        assert isinstance(study.objective, CommandObjective)
        return study.objective.arguments(job)
