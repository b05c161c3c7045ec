"""The `search` section of a study file."""

import re
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, field_serializer, field_validator, model_validator

from hpsearch.spec.database_url import parse_url
from hpsearch.spec.samplers import SAMPLERS
from hpsearch.spec.section import AnyCase, Number, Section, keyword
from hpsearch.utils.errors import InputError, did_you_mean

MAX_WORKERS = 1024
MAX_SOURCES = 200
_SECONDS = {"": 1, "s": 1, "m": 60, "h": 3600, "d": 86400}
_SPAN = re.compile(
    r"(\d+\.?\d*|\.\d+)\s*"
    r"(s(?:ec(?:ond)?s?)?|m(?:in(?:ute)?s?)?|h(?:(?:ou)?rs?)?|d(?:ays?)?|$)\s*"
)


def _seconds(given: Any) -> Any:
    if not isinstance(given, str | bool):
        return given
    text = str(given).strip().lower()
    if not text or _SPAN.sub("", text):
        raise InputError(f"'{given}' is not a time. Write seconds, or 90s, 10m or 1h30m.")
    return sum(float(amount) * _SECONDS[unit[:1]] for amount, unit in _SPAN.findall(text))


Duration = Annotated[
    float, Field(gt=0), BeforeValidator(_seconds, json_schema_input_type=float | str)
]
Grace = Annotated[float, Field(ge=0), BeforeValidator(_seconds, json_schema_input_type=float | str)]


class PrunerSpec(Section):
    """The rule for giving up on a trial."""

    name: Annotated[Literal["median", "hyperband", "asha", "bands", "none"], AnyCase] = "median"
    startup: int = Field(default=5, ge=0)
    """How many trials must complete before the median rule prunes any."""
    warmup: int | None = Field(default=None, ge=0)
    """The first epoch (or fold, or step) at which a trial may be pruned."""
    reduction: int | None = Field(default=None, ge=2)
    """Under `asha`, one trial in so many goes on, to so many times the steps. Default: 3."""
    checkpoints: bool | None = None
    """Whether `asha` can pause and resume trials. Default: if they take `checkpoint_dir`."""
    bands: list[Annotated[int, Field(ge=1)]] | None = Field(default=None, min_length=1)
    """The numbers of reports after which `bands` judges a trial."""
    eta: float | None = Field(default=None, gt=1)
    """The reduction factor of `bands`: one trial in so many goes on past each. Default: 3."""
    strict: bool | None = None
    """Whether `bands` judges a trial's value at the band, not its best so far. Default: true."""

    @property
    def counts_reports(self) -> bool:
        """Whether a report's number stands in for its `step`."""
        return self.name == "bands"

    @property
    def one_in(self) -> int:
        return self.reduction or 3

    @model_validator(mode="after")
    def _check_keys(self) -> Self:
        if self.name != "asha" and (self.reduction, self.checkpoints) != (None, None):
            raise InputError("`reduction` and `checkpoints` are for `name: asha` only.")
        if self.name == "bands" and self.bands is None:
            raise InputError("list the bands, as in {name: bands, bands: [3, 9, 27]}.")
        if self.name != "bands" and (self.bands, self.eta, self.strict) != (None, None, None):
            raise InputError("`bands`, `eta` and `strict` are for `name: bands` only.")
        return self

    @model_validator(mode="before")
    @classmethod
    def _from_short_form(cls, given: Any) -> Any:
        if given is None or given is False:
            return {"name": "none"}
        return {"name": given} if isinstance(given, str) else given


class SourceSpec(Section):
    """Where another study's trials are."""

    if_no_mapping = "write a path, or {path: old.db, study: NAME}."

    path: Path
    """A run folder, an Optuna SQLite file, or a CSV file with a column for each parameter."""
    study: str | None = Field(default=None, coerce_numbers_to_str=True)
    """Which study, if a SQLite file holds several."""

    @property
    def name(self) -> str:
        return f"{self.path} ({self.study})" if self.study else str(self.path)

    @field_validator("path", mode="before")
    @classmethod
    def _from_url(cls, given: Any) -> Any:
        """Optuna's users know their file by its URL."""
        if isinstance(given, str) and "://" in (given := given.removeprefix("sqlite:///")):
            raise InputError("write a file's path. Only SQLite files of Optuna's can be read.")
        return given


Sources = Annotated[
    list[
        Annotated[
            SourceSpec,
            BeforeValidator(
                lambda given: {"path": given} if isinstance(given, str) else given,
                json_schema_input_type=str | SourceSpec,
            ),
        ]
    ],
    Field(max_length=MAX_SOURCES),
]


class SearchSpec(Section):
    """How to search, for how long, and where."""

    sampler: str = Field(
        default="auto", json_schema_extra=lambda schema: schema.update(enum=list(SAMPLERS))
    )
    pruner: PrunerSpec = PrunerSpec()
    trials: int | None = Field(default=None, ge=1)
    """The study's total, over all runs. Default: 60, a grid's size, or none under a time limit."""
    steps: int | None = Field(default=None, ge=1, lt=2**31)
    """The most steps, such as epochs, that a program's, function's or client's trial takes."""
    timeout: Duration | None = None
    """The time for this run's search: seconds, or a number with s, m or h."""
    trial_timeout: Duration | None = None
    """A trial that runs longer fails."""
    grace: Grace | None = None
    """The time that a stopped program or function gets to save. Default: 10s."""
    lease: Duration | None = None
    """The silence after which the service hands a client's trial out again. Default: 60."""
    patience: int | None = Field(default=None, ge=1)
    """Stop after this many trials without a better one."""
    target: Number | None = None
    """Stop once a trial within the constraints is at least this good, by the first metric."""
    seeds: int | None = Field(default=None, ge=1, le=100)
    """Run the best trials of a command or function on so many fresh seeds, and rank their means."""
    start: list[dict[str, Any]] = Field(default=[])
    """Settings to try first. What they leave out is sampled."""
    history: Sources | None = None
    """Results of this same objective. They are evidence and can win, outside the budget."""
    warm_start: Sources | None = None
    """Related studies. They guide the first trials, and their scores never compete."""
    workers: int | None = Field(default=None, ge=1, le=MAX_WORKERS)
    """Trials at a time. Default: as many as `resources` allow, one a core, or the cluster's."""
    reproducible: bool = False
    """Give the same trials and winner whatever the workers and interruptions."""
    cluster: str | None = None
    """A Dask scheduler's address, such as tcp://host:8786."""
    storage: str | None = Field(default=None, repr=False)
    """A PostgreSQL URL. Default: study.db in the run folder."""

    @property
    def sources(self) -> list[SourceSpec]:
        return [*(self.history or ()), *(self.warm_start or ())]

    @property
    def walks_grid(self) -> bool:
        return SAMPLERS[self.sampler].walks_grid

    @field_validator("sampler", mode="before")
    @classmethod
    def _check_sampler(cls, given: Any) -> Any:
        if (name := str(keyword(given))) not in SAMPLERS:
            raise InputError(f"'{name}' is not known. {did_you_mean(name, SAMPLERS)}")
        return name

    @field_validator("start", mode="before", json_schema_input_type=list[dict] | dict)
    @classmethod
    def _one_or_many(cls, given: Any) -> Any:
        return [given] if isinstance(given, dict) else given

    @field_validator("history", "warm_start", mode="before")
    @classmethod
    def _one_or_many_sources(cls, given: Any) -> Any:
        return [given] if isinstance(given, str | dict) else given

    @field_validator("storage")
    @classmethod
    def _check_url(cls, url: str | None) -> str | None:
        if url is not None:
            parse_url(url)
        return url

    @field_serializer("storage")
    def _without_password(self, url: str | None) -> str | None:
        return url and str(parse_url(url))
