"""One object for each thing that a study can tune."""

from hpsearch.objective_kinds.base import ObjectiveKind
from hpsearch.objective_kinds.command import CommandKind
from hpsearch.objective_kinds.estimator import EstimatorKind
from hpsearch.objective_kinds.external import ExternalKind
from hpsearch.objective_kinds.function import FunctionKind
from hpsearch.objective_kinds.network import NetworkKind

KINDS: dict[str, ObjectiveKind] = {
    "network": NetworkKind(),
    "estimator": EstimatorKind(),
    "command": CommandKind(),
    "function": FunctionKind(),
    "external": ExternalKind(),
}
"""By `StudySpec.kind`."""
