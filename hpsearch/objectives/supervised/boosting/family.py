"""LightGBM, XGBoost, CatBoost and scikit-learn's histogram boosting as model families."""

import re
from importlib import import_module
from types import MappingProxyType
from typing import Any, ClassVar

from hpsearch.model.boosting.library import MOST_ROUNDS, library_named
from hpsearch.objectives.study import RunContext
from hpsearch.objectives.supervised.boosting.defaults import BoostingDefaults
from hpsearch.objectives.supervised.boosting.trainer import BoostingTrainer
from hpsearch.objectives.supervised.family import Encoding, ModelFamily, Tuning
from hpsearch.objectives.supervised.folds import EncodedFolds
from hpsearch.objectives.supervised.parameters import Parameters, with_named_columns
from hpsearch.objectives.supervised.task import Abilities, SupervisedTask
from hpsearch.spec.space import Space
from hpsearch.spec.study import StudySpec
from hpsearch.utils.errors import InputError
from hpsearch.utils.extras import require_extra

_WARMUP_ROUNDS = 256
_SHARES = ("subsample", "colsample_bytree", "colsample_bynode", "rsm", "max_features")
_OURS = {
    r"n_?jobs|n(um_)?threads?|thread_count|device\w*|task_type": "Each worker takes one thread.",
    r"verbos\w+|silent|logging_level": "The library is kept quiet.",
    r"(eval_)?metrics?|scoring": "The study's `metric` stops each fit.",
    r"early_stopping|validation_fraction|use_best_model|od_type": "A fit stops early on its fold.",
    r"cat\w*_features?|enable_categorical": "Categories are found for you: see `data.kinds`.",
    r"num_class(es)?|classes_count": "It follows from the target.",
}
"""Settings that people bring along, with the reason why a study has no use for them."""


class BoostingFamily(ModelFamily):
    library: ClassVar[str]
    step = "round"
    limits = MappingProxyType(
        dict.fromkeys(_SHARES, (0.05, 1))
        | dict.fromkeys(("reg_alpha", "reg_lambda", "l2_regularization"), (1e-3, float("inf")))
        | {"learning_rate": (0.01, 1), "max_cat_to_onehot": (2, 256)}
    )
    overfitting_advice = "Search smaller trees and more rows a leaf"

    def __init__(self, spec: StudySpec, context: RunContext) -> None:
        self._adapter = adapter = library_named(self.library)
        if adapter.package:
            require_extra(adapter.package)
        self._parameters = _Parameters({n: adapter.defaults[e] for n, e in adapter.names.items()})
        self._parameters.check_names(spec)
        super().__init__(spec := self._parameters.as_meant(spec), context)
        self._written: dict[str, str] = {}
        for section, names in (("model", spec.model), ("space", spec.space or {})):
            for name in names:
                if (first := self._written.setdefault(adapter.names[name], name)) != name:
                    message = f"this is another name for {first}. Remove one of them."
                    raise InputError(message, f"{section}.{name}")
        self.epochs_parameter = self._written.get(adapter.rounds, adapter.rounds)
        self.abilities = Abilities(takes_log_targets=not self._has_relative_loss())

    def _has_relative_loss(self) -> bool:
        """Whether it is made for skewed targets as they are, so that no logarithm is taken."""
        spec, name = self.spec, self._written.get(self._adapter.objective, "")
        searched = (spec.space or {}).get(name)
        given = searched.examples() if searched else [spec.model.get(name)]
        if given == [None]:
            words = re.findall("poisson|gamma", "".join(spec.metrics[:1]).lower())
            return any(map(self._adapter.has_loss, words))
        return any(re.search("(?i)poisson|gamma|tweedie|mape|logerror", str(e)) for e in given)

    def encoding(self, task: SupervisedTask) -> Encoding:
        return Encoding("none", keep_missing=True, level_codes=True)

    def tuning(self, task: SupervisedTask, folds: EncodedFolds, numeric: str) -> Tuning:
        spec, adapter = with_named_columns(task.spec, task.dataset.schema), self._adapter
        trainer = BoostingTrainer(library=self.library, fixed=spec.model, folds=folds)
        rules, is_grid = boosting_defaults(trainer), spec.search.walks_grid
        usual = rules.space({adapter.names[n]: each for n, each in spec.model.items()}, is_grid)
        wanted = self._parameters.typed(usual if spec.space is None else spec.space)
        space = Space(wanted, self._parameters.defaults | spec.model, require=spec.require)
        start = list(spec.search.start)
        # Its settings are good as wholes, and not in pieces.
        for entry in rules.portfolio() if usual.keys() <= wanted.keys() and not is_grid else ():
            own = {name: entry[name] for name in wanted if name in entry}
            is_held = all(wanted[name].holds(each) for name, each in own.items())
            if is_held and own not in start and space.can_have(own):
                start.append(own)
        rounds = {} if adapter.rounds in self._written else {adapter.rounds: MOST_ROUNDS}
        return Tuning(
            trainer,
            space,
            start=start,
            final="best" if task.minds_size else "ensemble",
            model=rounds,
            model_defaults=self._parameters.defaults,
            needs_checks=bool(spec.model or wanted != usual),
        )

    def steps(self, tuning: Tuning) -> tuple[int, int]:
        assert isinstance(tuning.trainer, BoostingTrainer)
        most = max(tuning.trainer.stopping(params)[0] for params in tuning.space.examples())
        # Small trees and low learning rates look bad at first.
        return most, min(_WARMUP_ROUNDS, max(most // 4, 1))

    def load_for_models(self) -> None:
        if self._adapter.package:
            import_module(self._adapter.package)


def boosting_defaults(trainer: BoostingTrainer) -> BoostingDefaults:
    fold, outputs = trainer.folds[-1], trainer.metric.outputs
    trees = 1 if outputs.has_two_classes else sum(outputs.widths)
    has_codes = any(each.role == "code" for each in fold.inputs)
    return BoostingDefaults(trainer.library, fold.rows, trees, has_codes)


class _Parameters(Parameters):
    def is_type_sensitive(self, name: str) -> bool:
        return False

    def _is_known(self, name: str) -> bool:
        return name in self.defaults

    def check_names(self, spec: StudySpec) -> list[str]:
        """Settings that are pasted from a script have several of ours, so all are named at once."""
        ours = [
            (f"{section}.{name}", why)
            for section, names in (("model", spec.model), ("space", spec.space or {}))
            for name in names
            for pattern, why in _OURS.items()
            if re.fullmatch(pattern, name)
        ]
        if ours:
            (key, why), *others = ours
            more = "".join(f"\nRemove {other} too. {reason}" for other, reason in others)
            raise InputError(f"hpsearch sets this itself. {why} Remove it.{more}", key)
        return super().check_names(spec)

    def _value(self, name: str, value: Any) -> Any:
        is_whole = isinstance(value, float) and value.is_integer()
        if is_whole and self.defaults.get(name) is None and name != "base_score":
            return int(value)
        return super()._value(name, value)


class LightGBMFamily(BoostingFamily):
    library = "lightgbm"


class XGBoostFamily(BoostingFamily):
    library = "xgboost"


class CatBoostFamily(BoostingFamily):
    library = "catboost"


class HistGradientBoostingFamily(BoostingFamily):
    library = "hist_gradient_boosting"
