"""Each library's default space, and the settings that are tried first."""

import json
from dataclasses import dataclass
from importlib.resources import files
from typing import Any

from hpsearch.model.boosting.library import library_named
from hpsearch.spec.dimensions import Choices, Range
from hpsearch.spec.space import Params

Dimensions = dict[str, Range | Choices]

_USUAL_WORK, _MOST_HASTE = 5000, 4
_IN_A_GRID = 3


def _log(low: float, high: float) -> Range:
    return Range(low=low, high=high, scale="log", type="int" if type(low) is int else "float")


def _share(low: float) -> Range:
    return Range(low=low, high=1.0, type="float")


def _either(*values: Any) -> Choices:
    return Choices(values=list(values))


_RATE = _log(0.01, 0.4)
SPACES: dict[str, Dimensions] = {
    "lightgbm": {
        "learning_rate": _RATE,
        "num_leaves": _log(2, 200),
        "min_child_samples": _log(1, 100),
        "colsample_bytree": _share(0.15),
        "subsample": _share(0.5),
        "extra_trees": _either(False, True),
        "max_bin": _either(63, 255),
        "reg_alpha": _log(1e-4, 3.0),
        "reg_lambda": _log(1e-3, 30.0),
        "max_cat_to_onehot": _log(2, 256),
        "min_data_per_group": _log(2, 100),
        "cat_smooth": _log(0.1, 100.0),
    },
    "xgboost": {
        "learning_rate": _RATE,
        "max_depth": _log(1, 10),
        "min_child_weight": _log(0.01, 30.0),
        "colsample_bytree": _share(0.3),
        "colsample_bynode": _share(0.3),
        "subsample": _share(0.5),
        "reg_alpha": _log(1e-4, 5.0),
        "reg_lambda": _log(1e-3, 30.0),
        "max_cat_to_onehot": _log(2, 256),
    },
    "catboost": {
        "learning_rate": _RATE,
        "depth": _log(2, 8),
        "l2_leaf_reg": _log(0.01, 30.0),
        "rsm": _share(0.2),
        "subsample": _share(0.5),
        "random_strength": _log(0.01, 5.0),
    },
    "hist_gradient_boosting": {
        "learning_rate": _RATE,
        "max_leaf_nodes": _log(2, 128),
        "min_samples_leaf": _log(1, 100),
        "max_features": _share(0.1),
        "l2_regularization": _log(1e-3, 30.0),
    },
}
"""What matters most comes first."""
_OF_CATEGORIES = ("max_cat_to_onehot", "min_data_per_group", "cat_smooth")


@dataclass(frozen=True)
class BoostingDefaults:
    library: str
    rows: int
    trees_a_round: int
    has_categories: bool

    def space(self, fixed: Params, is_grid: bool = False) -> Dimensions:
        """The default space, less what is fixed or of no use. `fixed` has the usual names."""
        unused = {*fixed, *(() if self.has_categories else _OF_CATEGORIES)}
        samples_otherwise = {"goss", "Bayesian", "No"}.intersection(map(str, fixed.values()))
        unused |= {"subsample"} if samples_otherwise or "bagging_temperature" in fixed else set()
        left = [each for each in SPACES[self.library].items() if each[0] not in unused]
        return dict(left[:_IN_A_GRID] if is_grid else left)

    def portfolio(self) -> list[Params]:
        """The learnt settings, the cheap ones first."""
        entries = files(__package__).joinpath("portfolios", f"{self.library}.json").read_text()
        return list(map(self.absolute, json.loads(entries)))

    def absolute(self, entry: Params) -> Params:
        """The settings that an entry stands for. Where a round costs more, it must learn more."""
        haste = min(max(self.rows * self.trees_a_round / _USUAL_WORK, 1) ** 0.3, _MOST_HASTE)
        rate = min(float(f"{entry['learning_rate'] * haste:.2g}"), _RATE.high)
        return entry | {"learning_rate": rate}


def untuned(library: str) -> Params:
    """The library's own defaults as an entry of a portfolio, as far as the space holds them."""
    usual = library_named(library).defaults
    return {
        name: usual[name] if isinstance(each, Choices) else max(usual[name], each.low)
        for name, each in SPACES[library].items()
    }
