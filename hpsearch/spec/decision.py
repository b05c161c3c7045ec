"""The `decision` section: when a model calls a row positive."""

from typing import Self

from pydantic import field_validator, model_validator

from hpsearch.spec.section import Number, Section
from hpsearch.utils.errors import InputError

_FORMS = "{false_positive: 1, false_negative: 20} or {threshold: 0.3}"


class DecisionSpec(Section):
    """The costs of both mistakes between two classes, or a threshold."""

    if_no_mapping = f"write {_FORMS}."

    false_positive: Number | None = None
    """The cost of a false alarm."""
    false_negative: Number | None = None
    """The cost of missing a row of the positive class."""
    threshold: Number | None = None
    """The least probability that is called positive; a margin if the estimator has only those."""

    @field_validator("false_positive", "false_negative")
    @classmethod
    def _check_cost(cls, cost: float | None) -> float | None:
        if cost is not None and cost <= 0:
            raise InputError(f"a cost must be above 0, not {cost}.")
        return cost

    @model_validator(mode="after")
    def _check_form(self) -> Self:
        costs = sum(each is not None for each in (self.false_positive, self.false_negative))
        if costs and self.threshold is not None:
            raise InputError("give costs or a threshold, not both: costs choose the threshold.")
        if costs < 2 and self.threshold is None:
            raise InputError(f"give both costs, or a threshold, as in {_FORMS}.")
        return self

    @property
    def costs(self) -> tuple[float, float] | None:
        """The costs of a false positive and a false negative."""
        if self.false_positive is None or self.false_negative is None:
            return None
        return self.false_positive, self.false_negative
