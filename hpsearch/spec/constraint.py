"""An entry of the study file's `constraints`."""

from typing import Any, Self

from pydantic import model_validator

from hpsearch.spec.section import Number, Section
from hpsearch.utils.errors import InputError

_EXAMPLE = "as in {max: 20000} or {min: 0.9}."


class ConstraintSpec(Section):
    """The bounds on a recorded value. Each is itself allowed."""

    min: Number | None = None
    max: Number | None = None

    @model_validator(mode="before")
    @classmethod
    def _needs_a_side(cls, given: Any) -> Any:
        if not isinstance(given, dict | cls):
            raise InputError(f"say which side is limited, {_EXAMPLE}")
        return given

    @model_validator(mode="after")
    def _check_bounds(self) -> Self:
        if self.min is None and self.max is None:
            raise InputError(f"give a bound, {_EXAMPLE}")
        if self.min is not None and self.max is not None and self.min > self.max:
            raise InputError(f"min ({self.min:g}) is above max ({self.max:g}). Swap them.")
        return self
