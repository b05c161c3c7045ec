"""XGBoost. A model is stored as its JSON, which `xgboost.Booster.load_model` reads."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import chain
from typing import Any, ClassVar

import numpy as np

from hpsearch.model.boosting import library as shared
from hpsearch.model.boosting.library import Library, Loss, Problem, only, threads, without
from hpsearch.model.boosting.trees import CODES, Trees, numbered
from hpsearch.model.column_settings import for_xgboost
from hpsearch.spec.space import Params


class XGBoost(Library):
    title, package = "XGBoost", "xgboost"
    defaults: ClassVar[Params] = {
        "n_estimators": shared.MOST_ROUNDS, "early_stopping_rounds": None, "objective": None,
        "random_state": None, "class_weight": None, "learning_rate": 0.3, "max_depth": 6,
        "max_leaves": 0, "grow_policy": "depthwise", "min_child_weight": 1.0, "gamma": 0.0,
        "max_delta_step": 0.0, "subsample": 1.0, "colsample_bytree": 1.0, "colsample_bylevel": 1.0,
        "colsample_bynode": 1.0, "reg_alpha": 0.0, "reg_lambda": 1.0, "scale_pos_weight": 1.0,
        "max_bin": 256, "max_cat_to_onehot": 4, "max_cat_threshold": 64, "tree_method": "hist",
        "booster": "gbtree", "base_score": None, "huber_slope": 1.0, "quantile_alpha": None,
        "tweedie_variance_power": 1.5, "monotone_constraints": None,
        "interaction_constraints": None,
    }  # fmt: skip
    aliases: ClassVar[dict[str, str]] = {
        "n_estimators": "num_boost_round num_round",
        "random_state": "seed",
        "learning_rate": "eta",
        "gamma": "min_split_loss",
        "reg_alpha": "alpha",
        "reg_lambda": "lambda",
    }
    losses: ClassVar[dict[str, Loss]] = {
        "reg:squarederror": shared.SQUARED,
        "reg:absoluteerror": shared.ABSOLUTE,
        "reg:squaredlogerror": shared.OTHER,
        "reg:pseudohubererror": shared.OTHER,
        "reg:quantileerror": shared.OTHER,
        "count:poisson": shared.POISSON,
        "reg:gamma": shared.GAMMA,
        "reg:tweedie": shared.OTHER_OF_LOGS,
        "binary:logistic": shared.BINARY,
        **dict.fromkeys(["multi:softprob", "multi:softmax"], shared.MULTICLASS),
    }
    binning = ("max_bin",)
    not_monotone: ClassVar[Params] = {"objective": ["reg:absoluteerror", "reg:quantileerror"]}

    def checked(self, settings: Params) -> Params:
        settings = super().checked(settings)
        for name in ("booster", "tree_method"):
            if settings.get(name, usual := self.defaults[name]) != usual:
                raise ValueError(
                    f"{name} must be {usual}. For the others, tune the class "
                    "xgboost.XGBClassifier or XGBRegressor."
                )
        return settings

    def binned(self, problem: Problem, settings: Params) -> Any:
        from xgboost import QuantileDMatrix

        options = _described(problem) | only(settings, self.binning)
        return QuantileDMatrix(problem.X, problem.y, weight=problem.weights, **options)

    @contextmanager
    def growth(
        self, problem: Problem, binned: Any, settings: Params, X_val: np.ndarray, earlier: bytes
    ) -> Iterator["_Growth"]:
        from xgboost import Booster, DMatrix

        params = without(settings, self.rounds, "random_state") | {"nthread": threads()}
        # Its generator belongs to the thread, and the folds take turns in that.
        params |= {"seed": settings["random_state"], "seed_per_iteration": True, "verbosity": 0}
        params |= {"num_class": problem.outputs} if problem.outputs > 1 else {}
        params = {name: for_xgboost(name, value) for name, value in params.items()}
        held = [DMatrix(X_val, **_described(problem))] if len(X_val) else []
        booster = Booster(params, [binned, *held], bytearray(earlier) or None)
        yield _Growth(booster, binned, held, booster.num_boosted_rounds() if earlier else 0)

    def load(self, content: bytes) -> Any:
        from xgboost import Booster

        return Booster({"nthread": threads()}, model_file=bytearray(content))

    def margins(self, model: Any, X: np.ndarray) -> np.ndarray:
        return _margins(model, X)

    def is_sound(self, content: bytes, inputs: int) -> bool:
        return _parsed(content).are_sound(inputs)

    def trees(self, content: bytes) -> Trees:
        # How the base score is written differs between versions and objectives.
        trees, booster = _parsed(content), self.load(content)
        row, zeros = np.zeros((1, booster.num_features()), np.float32), trees.base[None]
        base = _margins(booster, row) - _margins(booster, row, base_margin=zeros)
        return trees._replace(base=base[0])


def _described(problem: Problem) -> Params:
    types = ["c" if each.role == "code" else "q" for each in problem.inputs]
    named = {"feature_names": problem.names, "feature_types": types}
    return named | {"enable_categorical": True, "nthread": threads()}


def _margins(booster: Any, X: np.ndarray, **options: Any) -> np.ndarray:
    found = booster.inplace_predict(X, predict_type="margin", validate_features=False, **options)
    return np.asarray(found, np.float64).reshape(len(X), -1)


class _Growth:
    def __init__(self, booster: Any, binned: Any, held: list[Any], done: int) -> None:
        self._booster, self._binned, self._held, self._done = booster, binned, held, done

    def grow(self, rounds: int) -> None:
        for number in range(self._done, rounds):
            self._booster.update(self._binned, number)
        self._done = rounds

    def margins(self) -> np.ndarray:
        found = self._booster.predict(*self._held, output_margin=True, validate_features=False)
        return np.array(found, np.float64).reshape(len(found), -1)

    def content(self, rounds: int) -> bytes:
        return bytes(self._booster[:rounds].save_raw("json"))


def _parsed(content: bytes) -> Trees:
    """Read the JSON without the library, which trusts it. The base is left at 0."""
    learner = json.loads(content)["learner"]
    model = learner["gradient_booster"]["model"]
    trees, chosen = model["trees"], []

    def nodes(key: str, dtype: type = int) -> np.ndarray:
        return np.fromiter(chain.from_iterable(tree[key] for tree in trees), dtype)

    for tree in trees:
        for start, size in zip(tree["categories_segments"], tree["categories_sizes"], strict=True):
            chosen.append(row := np.zeros(CODES, bool))
            row[[tree["categories"][place] for place in range(start, start + size)]] = True
    is_leaf, is_set = nodes("left_children") == -1, nodes("split_type") == 1
    value, feature = nodes("split_conditions", np.float32), nodes("split_indices")
    if (feature < 0).any():
        raise ValueError("a split reads something that is not there")
    return Trees(
        np.array([len(tree["left_children"]) for tree in trees], int),
        np.array(model["tree_info"], int),
        np.zeros(max(int(learner["learner_model_param"]["num_class"]), 1)),
        np.where(is_leaf, -1, feature),
        np.where(is_leaf, value, np.nextafter(value, -np.inf, dtype=np.float32)).astype(float),
        nodes("left_children"),
        nodes("right_children"),
        nodes("default_left", bool),
        numbered(is_set),
        ~np.array(chosen, bool).reshape(-1, CODES),  # The categories that it lists go right.
    )
