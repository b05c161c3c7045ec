"""The `report` section of a study file."""

import re
from typing import Self

from pydantic import Field, field_validator, model_validator

from hpsearch.spec.section import Section
from hpsearch.utils.errors import InputError

_FORMS = "{pattern: REGEX}, {file: PATH} or {tensorboard: FOLDER}"
_PCRE_GROUP = re.compile(r"\(\?<(?=\w)")


class ReportSpec(Section):
    """Where a program's scores are read from."""

    if_no_mapping = f"write {_FORMS}."

    pattern: str | None = None
    """A regular expression for a line of output, with a named group for each metric."""
    file: str | None = Field(default=None, min_length=1)
    """A CSV, JSON or JSON Lines file that the program writes, such as {trial_dir}/metrics.csv."""
    tensorboard: str | None = Field(default=None, min_length=1)
    """A folder in or under which the program writes event files."""
    step: str | None = None
    """The column, group or scalar that holds the step. Default: `epoch`, or else `step`."""

    @property
    def path(self) -> str | None:
        return self.file or self.tensorboard

    @field_validator("file", "tensorboard", mode="before")
    @classmethod
    def _check_quoted(cls, given: object) -> object:
        if isinstance(given, dict):
            raise InputError('put quotes around braces, as in "{trial_dir}".')
        return given

    @field_validator("pattern")
    @classmethod
    def _check_pattern(cls, pattern: str | None) -> str | None:
        try:
            return pattern and re.compile(_PCRE_GROUP.sub("(?P<", pattern)).pattern
        except (re.error, OverflowError, RecursionError) as error:
            raise InputError(f"this is no regular expression: {error}.") from None

    @model_validator(mode="after")
    def _check_form(self) -> Self:
        if sum(map(bool, (self.pattern, self.file, self.tensorboard))) != 1:
            raise InputError(f"give one of {_FORMS}.")
        return self


def group_for(name: str) -> str:
    """The group of a pattern that stands for a name, which may hold a slash or a space."""
    return re.sub(r"\W|^(?=\d)", "_", name)
