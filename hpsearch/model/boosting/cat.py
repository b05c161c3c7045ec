"""CatBoost. A model is stored in its binary format, which `CatBoost.load_model` reads."""

import json
import warnings
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, ClassVar

import numpy as np
import pandas as pd

from hpsearch.model.boosting import library as shared
from hpsearch.model.boosting.library import Library, Loss, Problem, only, threads, without
from hpsearch.model.boosting.stepping import SteppedFit
from hpsearch.model.boosting.trees import CODES, Trees, numbered
from hpsearch.spec.space import Params

_SETTINGS_OF_OURS = ("learning_rate", "one_hot_max_size")


class CatBoost(Library):
    title, package = "CatBoost", "catboost"
    defaults: ClassVar[Params] = {
        "iterations": shared.MOST_ROUNDS, "early_stopping_rounds": None, "loss_function": None,
        "random_state": None, "class_weight": None, "learning_rate": 0.1, "depth": 6,
        "l2_leaf_reg": 3.0, "random_strength": 1.0, "rsm": 1.0, "bootstrap_type": None,
        "subsample": 0.8, "bagging_temperature": 1.0, "mvs_reg": None, "sampling_frequency": None,
        "grow_policy": "SymmetricTree",
        "leaf_estimation_method": None, "leaf_estimation_iterations": 1, "score_function": None,
        "leaf_estimation_backtracking": None, "boosting_type": "Plain", "boost_from_average": None,
        "border_count": 254, "feature_border_type": "GreedyLogSum", "nan_mode": "Min",
        "one_hot_max_size": 255, "max_ctr_complexity": 4, "model_size_reg": 0.5,
        "auto_class_weights": None, "scale_pos_weight": 1.0, "monotone_constraints": None,
        "feature_weights": None,
    }  # fmt: skip
    aliases: ClassVar[dict[str, str]] = {
        "iterations": "n_estimators num_boost_round num_trees",
        "early_stopping_rounds": "od_wait",
        "loss_function": "objective",
        "random_state": "random_seed",
        "class_weight": "class_weights",
        "learning_rate": "eta",
        "depth": "max_depth",
        "l2_leaf_reg": "reg_lambda",
        "rsm": "colsample_bylevel",
        "border_count": "max_bin",
    }
    losses: ClassVar[dict[str, Loss]] = {
        "RMSE": shared.SQUARED,
        "MAE": shared.ABSOLUTE,
        **dict.fromkeys(["Quantile", "Huber", "MAPE", "Expectile", "Lq", "LogCosh"], shared.OTHER),
        # These start from 1, and not from the mean, so large counts can make them diverge.
        **dict.fromkeys(["Poisson", "Tweedie"], shared.OTHER_OF_LOGS),
        **dict.fromkeys(["Logloss", "CrossEntropy"], shared.BINARY),
        "MultiClass": shared.MULTICLASS,
    }
    binning = ("border_count", "feature_border_type", "nan_mode")
    rounds, objective = "iterations", "loss_function"
    resumes = False

    def checked(self, settings: Params) -> Params:
        settings = super().checked(settings)
        if settings.get("grow_policy", "SymmetricTree") != "SymmetricTree":
            raise ValueError(
                "grow_policy must be SymmetricTree, as only those can go back to their best round. "
                "For the others, tune the class catboost.CatBoostClassifier or CatBoostRegressor."
            )
        return settings

    def loss_of(self, objective: Any) -> Loss:
        return super().loss_of(str(objective).partition(":")[0])

    def binned(self, problem: Problem, settings: Params) -> Any:
        pool = _pool(problem.X, problem.categorical, problem.names, problem.y, problem.weights)
        pool.quantize(**only(settings, self.binning))
        return pool

    @contextmanager
    def growth(
        self, problem: Problem, binned: Any, settings: Params, X_val: np.ndarray, earlier: bytes
    ) -> Iterator["_Growth"]:
        params = only(self.defaults, _SETTINGS_OF_OURS) | without(settings, *self.binning)
        params |= {"thread_count": threads(), "allow_writing_files": False, "use_best_model": False}
        # With constraints it would otherwise shrink the earlier trees at each round.
        params |= {"logging_level": "Silent", "model_shrink_rate": 0}
        if "bagging_temperature" in params:  # Its default bootstrap would ignore that.
            params.setdefault("bootstrap_type", "Bayesian")
        if "subsample" in params and problem.outputs > 1:  # Its default for those takes no share.
            params.setdefault("bootstrap_type", "Bernoulli")
        held = None
        if len(X_val):
            held = _pool(
                X_val, problem.categorical, problem.names, np.resize(problem.y, len(X_val))
            )
        warnings.filterwarnings("ignore", "Can't optim", UserWarning)  # It would compile our hook.
        with closing(growth := _Growth(params, binned, held)):
            yield growth

    def load(self, content: bytes) -> Any:
        import catboost

        return catboost.CatBoost().load_model(blob=content)

    def margins(self, model: Any, X: np.ndarray) -> np.ndarray:
        pool = _pool(X, model.get_cat_feature_indices(), model.feature_names_)
        found = model.predict(pool, "RawFormulaVal", thread_count=threads())
        return np.asarray(found).reshape(len(X), -1)

    def is_sound(self, content: bytes, inputs: int) -> bool:
        """The library verifies its format's offsets as it loads a model."""
        return len(self.load(content).feature_names_) <= inputs

    def trees(self, content: bytes) -> Trees:
        model = self.load(content)
        names, categorical = model.feature_names_, model.get_cat_feature_indices()
        # It knows a category by its hash, and tells the hashes of those in a pool.
        every = np.tile(np.arange(CODES, dtype=np.float32)[:, None], len(names))
        written = _saved(model, format="json", pool=_pool(every, categorical, names))
        return _parsed(json.loads(written))


def _pool(X: np.ndarray, categorical: Sequence[int], names: list[str], *known: Any) -> Any:
    from catboost import Pool

    rows: Any = np.require(X, requirements="W")
    if len(categorical):
        codes = set(categorical)
        columns = (x.astype(np.int32) if i in codes else x for i, x in enumerate(rows.T))
        rows = pd.DataFrame(dict(enumerate(columns)), copy=False)
    options = dict(
        zip(("label", "weight"), (np.array(e) for e in known if e is not None), strict=False)
    )
    return Pool(
        rows, cat_features=list(categorical), feature_names=names, thread_count=threads(), **options
    )


def _saved(model: Any, **options: Any) -> bytes:
    with TemporaryDirectory() as folder:
        model.save_model(str(file := Path(folder, "model")), **options)
        return file.read_bytes()


class _Growth(SteppedFit):
    """It is also the fit's callback and its metric, since only a metric is shown predictions."""

    def __init__(self, params: Params, binned: Any, held: Any) -> None:
        import catboost

        self._model = catboost.CatBoost(
            params | ({} if held is None else {"eval_metric": _Peek(self)})
        )
        self.seen = np.empty((0, 0))
        super().__init__(lambda: self._model.fit(binned, eval_set=held, callbacks=[self]))

    def after_iteration(self, info: Any) -> bool:
        return self.after_round()

    def margins(self) -> np.ndarray:
        return self.seen

    def content(self, rounds: int) -> bytes:
        self.close()
        if rounds < self._model.tree_count_:
            self._model.shrink(rounds)
        return _saved(self._model)


class _Peek:
    def __init__(self, growth: _Growth) -> None:
        self._growth = growth

    def __deepcopy__(self, memo: Any) -> "_Peek":
        return self

    def evaluate(self, approxes: Any, target: Any, weight: Any) -> tuple[float, float]:
        """The validation rows come last in each round."""
        if self._growth.done + 1 == self._growth.wanted:
            self._growth.seen = np.column_stack(approxes)
        return 0.0, 1.0

    def is_max_optimal(self) -> bool:
        return False

    def get_final_error(self, error: float, weight: float) -> float:
        return error


def _parsed(model: dict[str, Any]) -> Trees:
    facts, (scale, bias) = model["features_info"], model["scale_and_bias"]
    numbers = facts.get("float_features", [])
    categories = {e["feature_index"]: e for e in facts.get("categorical_features", [])}
    codes = {each["hash"]: int(each["value"]) for each in facts.get("cat_features_hash", [])}
    nodes: list[list[Any]] = []
    sizes, chosen = [], []

    def add(node: dict[str, Any], output: int, root: int) -> int:
        nodes.append(own := [-1, 0.0, 0, 0, False, False])
        place = len(nodes) - 1 - root
        if (split := node.get("split")) is None:
            own[1] = scale * np.atleast_1d(node["value"])[output]
            return place
        if split["split_type"] == "FloatFeature":
            column = numbers[split["float_feature_index"]]
            own[1], own[4] = split["border"], column["nan_value_treatment"] != "AsTrue"
        else:
            column, own[5] = categories[split["cat_feature_index"]], True
            chosen.append(codes[split["value"] % 2**32])
        own[0] = column["flat_feature_index"]
        own[2:4] = add(node["left"], output, root), add(node["right"], output, root)
        return place

    trees = [] if "ctrs" in facts else map(_nested, model["oblivious_trees"])
    for tree in trees:
        for output in range(len(bias)):
            add(tree, output, root := len(nodes))
            sizes.append(len(nodes) - root)
    feature, value, left, right, missing_left, is_set = np.array(nodes, float).reshape(-1, 6).T
    return Trees(
        np.array(sizes, int),
        np.arange(len(sizes)) % len(bias),
        np.array(bias, float),
        feature.astype(int),
        np.where(feature < 0, value, value.astype(np.float32)),
        left.astype(int),
        right.astype(int),
        missing_left > 0,
        numbered(is_set > 0),
        np.array(chosen, int)[:, None] != np.arange(CODES),  # The one category goes right.
        "one_hot_max_size" * ("ctrs" in facts),
    )


def _nested(tree: dict[str, Any]) -> dict[str, Any]:
    """A symmetric tree as an ordinary one. Its first split gives a leaf number's lowest bit."""
    splits = tree["splits"] or []
    level = [{"value": each} for each in np.reshape(tree["leaf_values"], (2 ** len(splits), -1))]
    for split in splits:
        pairs = zip(level[::2], level[1::2], strict=True)
        level = [{"split": split, "left": left, "right": right} for left, right in pairs]
    return level[0]
