"""The `resources` and `env` sections of a study file."""

import math
import re
from typing import Annotated, Any

from pydantic import BeforeValidator, Field, field_validator

from hpsearch.spec.section import Number, Section
from hpsearch.utils.errors import InputError
from hpsearch.utils.process_group import TOKEN_VARIABLE

_LEAST_GPU, _MOST_GPUS = 0.01, 1024
_NAME = re.compile(r"[A-Za-z_]\w*", re.ASCII)


class ResourcesSpec(Section):
    """What each trial of a program or a function gets."""

    if_no_mapping = "write what each trial gets, as in {gpus: 1, threads: 4}."

    gpus: Number | None = None
    """Its own GPUs, or a fraction of one, such as 0.5. Default: it sees them all."""
    threads: int | None = Field(default=None, ge=1, strict=True)
    """Its CPU threads. Default: an equal share of the cores."""

    @property
    def trials_a_gpu(self) -> int:
        """How many trials share a GPU."""
        return max(math.floor(1 / (self.gpus or 1) + 1e-6), 1)

    @property
    def gpus_seen(self) -> int:
        """How many GPUs a trial sees."""
        return math.ceil(self.gpus or 0)

    def trials_on(self, gpus: int) -> int:
        """How many trials that need a GPU fit on so many."""
        return gpus // self.gpus_seen * self.trials_a_gpu

    @field_validator("gpus")
    @classmethod
    def _check_gpus(cls, gpus: float | None) -> float | None:
        if gpus and not (_LEAST_GPU <= gpus < 1 or (1 <= gpus <= _MOST_GPUS and gpus % 1 == 0)):
            raise InputError(f"must be a whole number, or a fraction from {_LEAST_GPU} to 1.")
        return gpus


def _as_texts(given: Any) -> Any:
    if not isinstance(given, dict):
        raise InputError('write names and values, as in {RUN_NAME: "trial-{trial}"}.')
    for name, value in given.items():
        if not _NAME.fullmatch(str(name)):
            raise InputError("a name has letters, digits and underscores only.", str(name))
        if name == TOKEN_VARIABLE:
            raise InputError("this is the service's token, which no trial gets.", name)
        if not isinstance(value, str | int | float) or "\0" in str(value):
            raise InputError('write a text. Put quotes around braces, as in "{trial}".', name)
    return {
        name: str(value).lower() if isinstance(value, bool) else str(value)
        for name, value in given.items()
    }


Variables = Annotated[
    dict[str, str],
    BeforeValidator(_as_texts, json_schema_input_type=dict[str, str | float | bool]),
]
