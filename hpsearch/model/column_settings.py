"""Settings that name or count columns, such as monotone constraints.

A user means the table's columns, and a model sees the encoder's inputs. So such a setting is first
put in terms of the columns' names, and for each fit in terms of that fit's inputs.
"""

import json
import re
from collections.abc import Sequence
from typing import Any

import numpy as np

from hpsearch.data.columns.schema import Schema
from hpsearch.data.encoders.layout import Input
from hpsearch.data.io.table import match_names
from hpsearch.spec.space import Params
from hpsearch.utils.errors import did_you_mean

MONOTONE = ("monotone_constraints", "monotone_constraint", "mc", "monotonic_cst")
_FACTORS = ("feature_weights", "feature_contri", "feature_contrib", "feature_penalty", "fc", "fp")
_GROUPS = ("interaction_constraints", "interaction_cst")
PLACED = (*MONOTONE, *_FACTORS, *_GROUPS)
_REFUSED = re.compile(
    r"cat(egorical)?_(features?|column)|(text|embedding|ignored)_features|feature_(names?|types)"
    r"|ignore_(column|feature)|max_bin_by_feature|cegb_penalty_feature_\w+|forced_?(splits|bins)\w*"
    r"|per_float_feature_quantization|per_feature_ctr|\w+_feature(_use)?_penalties"
)
_WORDS = ("auto", "from_dtype", "pairwise", "no_interactions")
"""Values that point at no column."""


def by_names(setting: str, value: Any, schema: Schema) -> Any:
    """A setting's value with each column by its name. Raises a ValueError if that is unclear."""
    outer, _, own = setting.rpartition("__")
    if not (own in PLACED or _REFUSED.fullmatch(own)) or not value or value in _WORDS:
        return value
    if own in ("mc", "fc", "fp") and np.isscalar(value) and not isinstance(value, str):
        return value  # Some other class's number.
    if outer or own not in PLACED:
        raise ValueError(
            "this would point at the encoded inputs, and not at your columns. Remove it. "
            "`data.kinds` makes a column categorical, and `data.drop` leaves one out."
        )
    value = _from_text(value, own in _GROUPS) if isinstance(value, str) else value
    if own in _GROUPS:
        if not (isinstance(value, list) and all(isinstance(each, list) for each in value)):
            raise ValueError("write lists of the columns' names, as in [[age, income], [town]].")
        return [[_column(each, schema) for each in group] for group in value]
    named = {_column(column, schema): each for column, each in _pairs(value, schema, own)}
    for column, each in named.items():
        if isinstance(each, bool) or not isinstance(each, int | float):
            raise ValueError(f"{column} needs a number, and not {each!r}.")
        if own in MONOTONE and each not in (-1, 0, 1):
            raise ValueError(f"{column} needs 1 to rise, -1 to fall or 0, and not {each!r}.")
    return named


def _from_text(text: str, is_nested: bool) -> Any:
    """The libraries' own spellings: (1,0,-1), age:1,price:-1 and [[0,1],[2]]."""
    inside = text.strip().strip("()")
    try:
        if is_nested:
            return json.loads(inside if re.match(r"\[\s*\[", inside) else f"[{inside}]")
        if ":" not in inside:
            return json.loads(f"[{inside.strip('[],')}]")
        pairs = (each.rpartition(":") for each in inside.split(","))
        return {name.strip(): json.loads(number) for name, _, number in pairs}
    except ValueError:
        return text


def _pairs(value: Any, schema: Schema, setting: str) -> list[tuple[Any, Any]]:
    if isinstance(value, dict):
        return list(value.items())
    example = f"as in {{{[*schema.numeric, *schema.kinds][0]}: 1}}."
    if not isinstance(value, list | tuple):
        raise ValueError(f"write the columns' names, each with its number, {example}")
    for columns in (_in_the_file(schema), list(schema.kinds)):
        if len(value) == len(columns):
            pairs = zip(columns, value, strict=True)
            return [(name, each) for name, each in pairs if each != _neutral(setting)]
    raise ValueError(
        f"this has {len(value)} entries for {len(schema.kinds)} columns. Name them, {example}"
    )


def _in_the_file(schema: Schema) -> list[str]:
    return [name for name in schema.file_columns if name not in schema.targets] or [*schema.kinds]


def _column(given: Any, schema: Schema) -> str:
    if found := match_names([str(given)], schema.kinds):
        return found[str(given)]
    if not str(given).isdecimal():
        raise ValueError(
            f"the model reads no column {given!r}. {did_you_mean(str(given), schema.kinds)}"
        )
    columns, place = _in_the_file(schema), int(given)
    # Past a column that was left out, a position could mean either of two.
    if place >= len(schema.kinds) or columns[place] != list(schema.kinds)[place]:
        raise ValueError(f"it is not clear which column is number {place}. Write its name.")
    return columns[place]


def _neutral(setting: str) -> int:
    return int(setting in _FACTORS)


def placed(settings: Params, inputs: Sequence[Input]) -> Params:
    """The settings as a library takes them for these inputs. They are `by_names` already."""
    return {
        name: _placed(name, value, inputs) if _names_columns(name, value) else value
        for name, value in settings.items()
    }


def _names_columns(setting: str, value: Any) -> bool:
    return setting in PLACED and isinstance(value, list if setting in _GROUPS else dict)


def _placed(setting: str, value: Any, inputs: Sequence[Input]) -> Any:
    if setting in _GROUPS:
        groups = ([i for i, each in enumerate(inputs) if each.column in group] for group in value)
        return list(filter(None, groups))
    if setting in _FACTORS:
        return [float(value.get(each.column, 1)) for each in inputs]
    for each in inputs:
        if value.get(each.column) and each.role not in ("number", "missing"):
            raise ValueError(
                f"{setting} names {each.column!r}, which the model does not get as one plain "
                "number. Categories, dates, text, bins and a trend's time cannot be constrained."
            )
    return [int(value.get(each.column, 0)) * (each.role == "number") for each in inputs]


def monotone_among(settings: Params) -> str | None:
    """The setting that makes some column monotone, if any. They are `by_names` already."""
    signs = {name: settings[name] for name in MONOTONE if isinstance(settings.get(name), dict)}
    return next((name for name, each in signs.items() if any(each.values())), None)


def for_xgboost(setting: str, value: Any) -> Any:
    """A placed value as XGBoost takes it. It would take a list for one of names."""
    if setting in _GROUPS:
        return json.dumps(value)
    return tuple(value) if setting in MONOTONE else value


def usable(X: np.ndarray, settings: Params, inputs: Sequence[Input]) -> np.ndarray:
    """The training rows. Under constraints, inputs that mix columns are blank, so go unused."""
    is_mixed = np.array([each.column is None for each in inputs], bool)
    is_constrained = any(_names_columns(name, value) for name, value in settings.items())
    return np.where(is_mixed, X.dtype.type(0), X) if is_constrained and is_mixed.any() else X


def tell_inputs(model: Any, X: np.ndarray, inputs: Sequence[Input]) -> np.ndarray:
    """Tell an unfitted model what its inputs are, and return the rows for it to train on."""
    if hasattr(model, "tell_inputs"):
        model.tell_inputs(inputs)
        return X
    model = model.estimator if type(model).__name__ == "MultiOutputRegressor" else model
    given = {n: each for n, each in model.get_params().items() if _names_columns(n, each)}
    for name, value in placed(given, inputs).items():
        is_xgboost = any(each.__module__.startswith("xgboost") for each in type(model).__mro__)
        model.set_params(**{name: for_xgboost(name, value) if is_xgboost else value})
    return usable(X, given, inputs) if given else X
