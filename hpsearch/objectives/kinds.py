"""One object for each thing that a study can tune."""

from hpsearch.objectives.base import ObjectiveKind
from hpsearch.objectives.command.kind import CommandKind
from hpsearch.objectives.external import ExternalKind
from hpsearch.objectives.function.kind import FunctionKind
from hpsearch.objectives.supervised.estimator.kind import EstimatorKind
from hpsearch.objectives.supervised.network.kind import NetworkKind

KINDS: dict[str, ObjectiveKind] = {
    "network": NetworkKind(),
    "estimator": EstimatorKind(),
    "command": CommandKind(),
    "function": FunctionKind(),
    "external": ExternalKind(),
}
"""By `StudySpec.kind`."""
