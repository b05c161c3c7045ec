"""The things that a study can tune, by the names that a study file has for them."""

from pkgutil import resolve_name

from hpsearch.objectives.command.objective import CommandKind
from hpsearch.objectives.function.objective import FunctionKind
from hpsearch.objectives.program import ExternalKind
from hpsearch.objectives.study import ObjectiveKind
from hpsearch.objectives.supervised.estimator import EstimatorFamily
from hpsearch.spec.study import StudySpec

_BOOSTING = "hpsearch.objectives.supervised.boosting.family"
FAMILIES = {
    "network": "hpsearch.objectives.supervised.network.family:NetworkFamily",
    "lightgbm": f"{_BOOSTING}:LightGBMFamily",
    "xgboost": f"{_BOOSTING}:XGBoostFamily",
    "catboost": f"{_BOOSTING}:CatBoostFamily",
    "hist_gradient_boosting": f"{_BOOSTING}:HistGradientBoostingFamily",
}
"""The model families that `estimator` can name. Each is imported on use: it may need an extra."""

_KINDS: dict[str, type[ObjectiveKind]] = {
    "estimator": EstimatorFamily,
    "command": CommandKind,
    "function": FunctionKind,
    "external": ExternalKind,
}


def kind_of(spec: StudySpec) -> type[ObjectiveKind]:
    if isinstance(spec.estimator, list):
        return resolve_name("hpsearch.objectives.several:SeveralFamilies")
    family = FAMILIES.get(spec.estimator or spec.kind)
    return resolve_name(family) if family else _KINDS[spec.kind]
