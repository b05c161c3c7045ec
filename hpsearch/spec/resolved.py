"""What a run resolved from its study and its data. Its fields are a stored format.

Resuming reads this record, so a later default, reader or splitting rule changes no stored run.
"""

from pathlib import Path
from typing import Any

from pydantic import BaseModel, ConfigDict

from hpsearch.spec.section import Section
from hpsearch.spec.study import StudySpec

_SECTIONS = ("data", "validation", "preprocess", "search", "search.pruner")
_PLACES = ("name", "directory", "data.path", "search.storage", "search.cluster")
"""Keys that may change as a run is moved, and decide nothing."""


class ResolvedData(BaseModel):
    """How the table was read and split."""

    model_config = ConfigDict(frozen=True, defer_build=True)

    fingerprint: str
    options: dict[str, Any] = {}
    """What the reader detected, as fields of `ReadOptions`."""
    missing: list[str] = []
    """The markers of missing values, beside the usual ones."""
    kinds: dict[str, list[str]] = {}
    """Each feature's kind, and after it any others that it may have had."""
    date_orders: dict[str, str | None] = {}
    left_out: dict[str, str] = {}
    positive: int | None = None
    """The position of the positive class, unless the study named it."""
    splits: dict[str, list[str]] = {}
    """The test split and the folds, each under the settings that it was made for."""


class Resolved(BaseModel):
    """The record in resolved.json. Settings go by dotted key, such as `search.trials`."""

    model_config = ConfigDict(frozen=True, defer_build=True, ser_json_inf_nan="constants")

    version: str | None = None
    """The version of the hpsearch that wrote it."""
    settings: dict[str, Any]
    """The study with every default explicit."""
    written: dict[str, Any] = {}
    """The settings that the user gave."""
    model_defaults: dict[str, Any] = {}
    """The `Study.model_defaults`."""
    scoring: dict[str, bool] = {}
    """Which rules that no setting can switch were used in scoring."""
    implied: list[str] = []
    """Keys that the stored identity lacks, while they have the value that is recorded here."""
    data: ResolvedData | None = None

    @property
    def numeric_encoding(self) -> str | None:
        return self.settings.get("preprocess.numeric")


def flat_settings(spec: StudySpec, only_written: bool = False) -> dict[str, Any]:
    """A study's plain values by dotted key, without its paths and addresses."""

    def leaves(section: Section, values: dict[str, Any], prefix: str) -> dict[str, Any]:
        found: dict[str, Any] = {}
        for name, value in values.items():
            key, own = prefix + name, getattr(section, name)
            if key in _SECTIONS:
                found |= leaves(own, value or {}, f"{key}.")
            elif key not in _PLACES and not (only_written and value is None):
                found[key] = "a file" if isinstance(own, Path) else value
        return found

    # The sections of a space are dumped whole, however they were written.
    settings = leaves(spec, spec.model_dump(mode="json"), "")
    if not only_written:
        return settings
    written = leaves(spec, spec.model_dump(mode="json", exclude_unset=True), "")
    return {key: settings[key] for key in written}
