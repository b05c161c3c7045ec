"""What a run resolved from its study and its data. Its fields are a stored format.

Resuming reads this record, so a later default, reader or splitting rule changes no stored run.
"""

from pathlib import Path
from typing import Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field

from hpsearch.spec.data import ValidationSpec
from hpsearch.spec.section import Section
from hpsearch.spec.study import StudySpec
from hpsearch.spec.trial import BlendEntry

_SECTIONS = ("data", "validation", "preprocess", "search", "search.pruner")
_PLACES = ("name", "tags", "directory", "data.path", "search.storage", "search.cluster")
"""Keys that may change as a run is moved, and decide nothing."""


class InferredSplit(BaseModel):
    """What the splits respect though the study did not ask for it."""

    model_config = ConfigDict(frozen=True, defer_build=True)

    copies: Literal["grouped", "resampled"] | None = None
    """Copies of a row stay together. If they are `resampled`, a test row also counts only once."""
    entity: list[str] = []
    """The column that names an entity, or the columns that repeat together within one."""
    entity_by: str = "value"
    """An entity's rows share the columns' `value`, are `near` in them, or share this named part."""
    ids: list[str] = []
    """The columns that are no features, since a model could only memorise them."""
    time: str | None = None
    reasons: dict[str, str] = {}
    """Why, for each of `copies`, `entity` and `time` that is set."""

    @property
    def line(self) -> str | None:
        """What was inferred and why, and how to overrule it."""
        if not self.reasons:
            return None
        keys = {"time" if key == "time" else "group": None for key in self.reasons}
        off = ", ".join(f"{key}: none" for key in keys)
        reasons = "; ".join(self.reasons.values())
        return f"Split inferred: {reasons}. To overrule it, set `validation: {{{off}}}`."

    def adding(self, key: str, value: Any, reason: str, **others: Any) -> Self:
        return self.model_copy(
            update={key: value, "reasons": self.reasons | {key: reason}} | others
        )

    def overruled(self, validation: ValidationSpec, time: str | None) -> Self:
        """The part that a study leaves standing. `time` is the column that it names, if any."""
        keys = ["copies", "entity", "entity_by", "ids"] * validation.infers("group")
        keys += ["time"] * (validation.infers("time") or time == self.time)
        reasons = {key: text for key, text in self.reasons.items() if key in keys}
        return type(self)(**{key: getattr(self, key) for key in keys}, reasons=reasons)


class Spellings(BaseModel):
    """How a file's names and labels become those of the model that is refitted on it."""

    model_config = ConfigDict(frozen=True, defer_build=True)

    columns: dict[str, str]
    """The file's name -> the model's, in the model's order."""
    classes: dict[str, list[str]]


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
    inferred: InferredSplit = Field(default_factory=InferredSplit)
    splits: dict[str, list[str]] = {}
    """The test split and the folds, each under the settings that it was made for."""
    spellings: Spellings | None = None
    picture_shape: list[int] | None = None
    """The shape in which picture files were read."""
    whole_cycles_only: bool = False
    """As in `Schema`. An earlier run's trained models take every cycle."""

    @property
    def is_settled(self) -> bool:
        """Whether the table has been read. A refit begins with only its `spellings`."""
        return bool(self.fingerprint)


class Round(BaseModel):
    """A stretch of a study in which all trials have the same cuts."""

    model_config = ConfigDict(frozen=True, defer_build=True)

    number: int
    seconds: float | None
    """The time that it began with, if it had a time limit."""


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
    encodings: dict[str, str] = {}
    """What `preprocess.numeric` came to for each family, if there are several."""
    scoring: dict[str, bool] = {}
    """Which rules that no setting can switch were used in scoring."""
    implied: list[str] = []
    """Keys that the stored identity lacks, while they have the value that is recorded here."""
    data: ResolvedData | None = None
    blend: list[BlendEntry] = []
    """The blend that `hpsearch refit` took over from another run."""
    round: Round | None = None
    sources: list[str] = []
    """The entries of `history` and `warm_start` that have been read, and so may go."""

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
