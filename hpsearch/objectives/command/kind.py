"""Studies that tune a program."""

from hpsearch.objectives.base import RunContext
from hpsearch.objectives.command.objective import CommandObjective
from hpsearch.objectives.program import ProgramKind
from hpsearch.objectives.sources import digests, scripts
from hpsearch.search.job import Job, Objective
from hpsearch.search.storage.identity import SOURCES, Identity, Sources
from hpsearch.spec.space import Space
from hpsearch.spec.study import StudySpec


class CommandKind(ProgramKind):
    def _objective(
        self, spec: StudySpec, space: Space, context: RunContext
    ) -> tuple[Objective, Identity]:
        assert spec.command
        objective = CommandObjective(
            spec.command,
            spec.metrics[0],
            spec.directory,
            context.trials_folder,
            spec.model,
            spec.search.pruner.counts_reports,
        )
        objective.check(list(space.dimensions))
        return objective, {"command": spec.command, SOURCES: _sources(objective, space)}


def _sources(objective: CommandObjective, space: Space) -> Sources:
    lines = (objective.arguments(Job(0, params, seed=0)) for params in space.examples())
    files = {file for line in lines if line for file in scripts(line, objective.directory)}
    written_by_trials = {file for file in files if file.is_relative_to(objective.trials_folder)}
    found, mask = digests(files - written_by_trials, objective.directory), objective.mask()
    return {mask(name): digest for name, digest in found.items()}
