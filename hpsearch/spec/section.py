"""What every section of a study file has in common."""

import ast
import inspect
import math
from itertools import pairwise
from numbers import Integral, Real
from typing import Annotated, Any, ClassVar

from pydantic import BaseModel, BeforeValidator, ConfigDict, PlainValidator, model_validator

from hpsearch.utils.errors import InputError, did_you_mean


def _number(given: Any) -> float:
    if isinstance(given, bool) or not isinstance(given, Real) or not math.isfinite(given):
        raise InputError(f"must be a number, such as 0.5 or 1e-3, not {given!r}.")
    return int(given) if isinstance(given, Integral) else float(given)


def keyword(given: Any) -> Any:
    return given.strip().lower().replace("_", "-") if isinstance(given, str) else given


# A finite number that remembers whether it was written whole.
Number = Annotated[int | float, PlainValidator(_number, json_schema_input_type=float)]
AnyCase = BeforeValidator(keyword)


def _describe_keys(schema: dict[str, Any], section: type[BaseModel]) -> None:
    """Give the schema each field's docstring.

    pydantic's `use_attribute_docstrings` would read the source at every start, and in every worker.
    """
    for owner in section.__mro__[: section.__mro__.index(Section)][::-1]:
        (definition,) = ast.parse(inspect.getsource(owner)).body
        assert isinstance(definition, ast.ClassDef)
        for pair in pairwise(definition.body):
            match pair:
                case ast.AnnAssign(ast.Name(name)), ast.Expr(ast.Constant(str(text))):
                    if field := section.model_fields.get(name):
                        described = schema["properties"].get(field.alias or name, {})
                        described["description"] = inspect.cleandoc(text)


class Section(BaseModel):
    """A frozen mapping that refuses a key it does not know."""

    model_config = ConfigDict(
        frozen=True,
        extra="forbid",
        allow_inf_nan=False,
        json_schema_extra=_describe_keys,
        serialize_by_alias=True,
        defer_build=True,
    )
    if_no_mapping: ClassVar[str] = ""

    @model_validator(mode="before")
    @classmethod
    def _refuse_unknown_keys(cls, given: Any) -> Any:
        if cls.if_no_mapping and not isinstance(given, dict | cls):
            raise InputError(cls.if_no_mapping)
        known = [field.alias or name for name, field in cls.model_fields.items()]
        for key in given if isinstance(given, dict) else ():
            if key not in known:
                raise InputError(f"unknown key. {did_you_mean(str(key), known)}", key=str(key))
        return given
