"""What a run resolved from its study and its data. Its fields are a stored format.

Resuming reads this record, so a later default, reader or splitting rule changes no stored run.
"""

from typing import Any

from pydantic import BaseModel, ConfigDict


class ResolvedData(BaseModel):
    """How the table was read and split."""

    model_config = ConfigDict(frozen=True, defer_build=True)


class Resolved(BaseModel):
    """The record in resolved.json."""

    model_config = ConfigDict(frozen=True, defer_build=True)

    settings: dict[str, Any]
    """The study with every default explicit."""
    data: ResolvedData | None = None

    @property
    def numeric_encoding(self) -> str | None:
        return self.settings.get("preprocess", {}).get("numeric")
