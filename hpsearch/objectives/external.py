"""Studies whose trials are run by clients of the service."""

from hpsearch.objectives.base import RunContext
from hpsearch.objectives.program import ProgramKind
from hpsearch.search.job import Evaluation, Job, Objective
from hpsearch.search.storage.identity import Identity
from hpsearch.spec.space import Space
from hpsearch.spec.study import StudySpec
from hpsearch.utils.errors import InputError


class _Elsewhere:
    def warm_up(self) -> None:
        """Nothing runs here."""

    def evaluate(self, job: Job) -> Evaluation:
        raise InputError("only the service's clients run this study's trials.")


class ExternalKind(ProgramKind):
    def _objective(
        self, spec: StudySpec, space: Space, context: RunContext
    ) -> tuple[Objective, Identity]:
        return _Elsewhere(), {"external": True}
