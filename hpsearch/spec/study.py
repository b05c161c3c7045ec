"""A whole study, as a frozen record."""

import math
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import (
    BeforeValidator,
    Field,
    ValidationInfo,
    field_serializer,
    field_validator,
    model_validator,
)

from hpsearch.spec import families as several
from hpsearch.spec.data import DataSpec, PreprocessSpec, ValidationSpec
from hpsearch.spec.decision import DecisionSpec
from hpsearch.spec.dimensions import Dimension, is_number
from hpsearch.spec.objectives import Objectives
from hpsearch.spec.report import ReportSpec
from hpsearch.spec.resources import ResourcesSpec, Variables
from hpsearch.spec.search import Duration, SearchSpec
from hpsearch.spec.section import AnyCase, Number, Section
from hpsearch.utils.errors import InputError
from hpsearch.utils.machine import VISIBLE_GPUS

_BOUND_EXAMPLE = "as in {max: 20000} or {min: 0.9}."
MAX_DIMENSIONS = 200
MAX_FAMILIES = 8
MAX_METRICS = 8
MAX_NAME = 100
_GRACE_SECONDS, _GRACE_OF_A_LIMIT = 10.0, 0.1
MAX_TAGS = 20
_PROGRAMS = {"command": "program", "function": "function", "external": "client"}
"""The keys that tune something other than a model of `data`, and the word for each."""

_Rules = list[str] | str | None
_Spaces = (
    Annotated[dict[str, Dimension], Field(max_length=MAX_DIMENSIONS)]
    | dict[str, dict[str, Dimension]]
    | None
)
Direction = Annotated[Literal["minimize", "maximize"], AnyCase]

Text = Annotated[
    str,
    BeforeValidator(
        lambda given: str(given) if is_number(given) else given,
        json_schema_input_type=str | float,
    ),
]


class ConstraintSpec(Section):
    """The bounds on a recorded value. Each is itself allowed."""

    if_no_mapping = f"say which side is limited, {_BOUND_EXAMPLE}"

    min: Number | None = None
    max: Number | None = None

    @model_validator(mode="after")
    def _check_bounds(self) -> Self:
        if self.min is None and self.max is None:
            raise InputError(f"give a bound, {_BOUND_EXAMPLE}")
        if self.min is not None and self.max is not None and self.min > self.max:
            raise InputError(f"min ({self.min:g}) is above max ({self.max:g}). Swap them.")
        return self


def rule_texts(given: Any, key: str | None = None) -> list[str] | None:
    """The rules of `require`, which is one of them or a list."""
    texts = [given] if isinstance(given, str) else [] if given is None else given
    if not (isinstance(texts, list | tuple) and all(isinstance(each, str) for each in texts)):
        raise InputError('write each rule in quotes, as in ["width % heads == 0"].', key)
    return list(texts) or None


def _several(info: ValidationInfo) -> list[str]:
    """The families, if the study that is being read has more than one."""
    return names if isinstance(names := info.data.get("estimator"), list) else []


def _unkeyed(given: Any, info: ValidationInfo) -> Any:
    """A section may still be keyed by family once all the others have been left out."""
    name = info.data.get("estimator") or "network"
    if info.data.get("data") and isinstance(given, dict) and list(given) == [name]:
        return given[name]
    return given


class StudySpec(Section):
    """An hpsearch study. Only `data` is needed."""

    name: Text = "study"
    """Names the run folder and the Optuna study. Default: the file's stem."""
    tags: list[Text] | None = Field(default=None, max_length=MAX_TAGS)
    """Labels to find the study by, on the service and in MLflow. They change no result."""
    seed: int = Field(default=0, ge=0, lt=2**32)
    directory: Path = Path()
    """Where relative paths start and a command runs. Default: the study file's folder."""
    time_limit: Duration | None = None
    """The time for the whole command, from start to exit: seconds, or a number with s, m or h."""
    data: DataSpec | None = None
    validation: ValidationSpec = ValidationSpec()
    preprocess: PreprocessSpec = PreprocessSpec()
    estimator: str | list[str] | None = None
    """network, lightgbm, xgboost, catboost, hist_gradient_boosting, or a class, whose code runs.

    With a list of families, `model`, `space` and `require` are keyed by family.
    """
    command: list[Text] | None = Field(default=None, min_length=1)
    """Tune a program: its arguments, with {name} for a parameter. This runs the program."""
    report: ReportSpec | None = None
    """Where a command's scores are. Default: lines such as `loss=0.41` in what it prints."""
    function: str | None = None
    """Tune a Python function, as in train.objective. This runs its code."""
    env: Variables | None = None
    """Environment variables for a program or a function, with a command's placeholders."""
    resources: ResourcesSpec | None = None
    """The GPUs and threads of each trial of a program or a function."""
    external: bool | None = None
    """Clients of the service run the trials, through ask, report and tell."""
    metric: str | list[str] | None = None
    """A scikit-learn scorer's name, with `neg_` optional, or a name that the trials report.

    Of a list, the first prunes and picks the winner.
    """
    direction: Direction | list[Direction] | None = None
    """Needed for a command or a function: one for all the metrics, or one for each."""
    constraints: dict[str, ConstraintSpec] | None = None
    """Limits on recorded values, as in {weights: {max: 20000}}."""
    decision: DecisionSpec | None = None
    """The costs of a false positive and a false negative, or a threshold, for two classes."""
    model: dict[str, Any] = Field(default={})
    """Fixed settings. These are taken out of the default space."""
    space: dict[str, Dimension] | None = Field(default=None, max_length=MAX_DIMENSIONS)
    """Replaces the default space. {} runs `model` once."""
    require: list[str] | None = None
    """Rules between parameters, as in "width % heads == 0". No trial breaks one."""
    search: SearchSpec = SearchSpec()
    final: Annotated[Literal["best", "ensemble", "compact", "none"], AnyCase] | None = None
    """Refit the winner, blend the best trials, distil that blend into one network, or make none."""
    refit: Annotated[Literal["all", "train"], AnyCase] | None = None
    """Whether the saved model also learns the test rows. Default: `all` with a split in time."""
    winner: int | None = Field(default=None, ge=0, strict=True)
    """Make this stored trial the winner and the saved model. No new trial runs."""

    @model_validator(mode="before")
    @classmethod
    def _skip_empty_sections(cls, given: Any) -> Any:
        """A heading whose lines are all commented out reads as null, and means the defaults."""
        if not isinstance(given, dict):
            return given
        sections = ("validation", "preprocess", "model", "search", "env")
        return {key: each for key, each in given.items() if each is not None or key not in sections}

    @field_validator("name")
    @classmethod
    def _check_name(cls, name: str) -> str:
        if not name.strip(". ") or "/" in name or not name.isprintable() or len(name) > MAX_NAME:
            raise InputError(
                f"must suit a folder: 1 to {MAX_NAME} characters, with no slash and none that is "
                "invisible, such as the joiner inside some emoji."
            )
        return name

    @field_validator("tags", mode="before", json_schema_input_type=list[Text] | Text | None)
    @classmethod
    def _one_tag_or_several(cls, given: Any) -> Any:
        if isinstance(given, str) and "," in given:
            raise InputError("put brackets around several tags, as in [churn, v2].")
        return given if isinstance(given, list | None) else [given]

    @field_validator("tags")
    @classmethod
    def _check_tags(cls, tags: list[str] | None) -> list[str] | None:
        tags = list(dict.fromkeys(tag.strip() for tag in tags or ()))
        if not all(0 < len(tag) <= MAX_NAME and tag.isprintable() for tag in tags):
            raise InputError(f"a tag has 1 to {MAX_NAME} characters, and none that is invisible.")
        return tags or None

    @field_validator("estimator", mode="before")
    @classmethod
    def _one_family_or_several(cls, given: Any) -> Any:
        """Naming the default family makes the same study as leaving it out."""
        if given is None:
            return None
        names = given if isinstance(given, list) else [given]
        if not 0 < len(names) <= MAX_FAMILIES or not all(isinstance(n, str) for n in names):
            raise InputError(f"write a model family, or a list of up to {MAX_FAMILIES}.")
        if len(set(names := list(map(several.family_name, names)))) < len(names):
            raise InputError("a family is listed twice. Remove one.")
        return names if len(names) > 1 else None if names == ["network"] else names[0]

    @field_validator("model", mode="before")
    @classmethod
    def _flatten_model(cls, given: Any, info: ValidationInfo) -> Any:
        if not (names := _several(info)):
            return _unkeyed(given, info)
        return several.flattened(several.by_family(given, names, "{...}"))

    @field_validator("space", mode="wrap", json_schema_input_type=_Spaces)
    @classmethod
    def _flatten_space(cls, given: Any, validate: Any, info: ValidationInfo) -> Any:
        if given is None or not (names := _several(info)):
            return validate(_unkeyed(given, info))
        spaces = several.by_family(given or {name: {} for name in names}, names, "{...}")
        flat = validate(several.flattened(spaces))
        spaces = {name: several.own(name, flat) for name in names if name in spaces}
        return several.joined_dimensions(spaces) if spaces else None

    @field_validator("require", mode="before", json_schema_input_type=_Rules | dict[str, _Rules])
    @classmethod
    def _one_rule_or_several(cls, given: Any, info: ValidationInfo) -> Any:
        if not (given and (names := _several(info))):
            return rule_texts(_unkeyed(given, info))
        rules = several.by_family(given, names, "[...]").items()
        return [f"{n}: {text}" for n, each in rules for text in rule_texts(each, n) or ()] or None

    @field_validator("search")
    @classmethod
    def _name_the_starts(cls, search: SearchSpec, info: ValidationInfo) -> SearchSpec:
        if not (search.start and (names := _several(info))):
            return search
        start = [
            several.qualified_start(s, names, f"start.{i}") for i, s in enumerate(search.start)
        ]
        return search.model_copy(update={"start": start})

    @field_serializer("model", "space", "require", mode="wrap")
    def _keyed_by_family(self, value: Any, dump: Any, info: Any) -> Any:
        if not (value and isinstance(self.estimator, list)):
            return dump(value)
        parts = {name: getattr(self.of_family(name), info.field_name) for name in self.families}
        is_space = info.field_name == "space"  # An empty one is not the default one.
        return {n: dump(each) for n, each in parts.items() if each or (is_space and each == {})}

    @field_validator("command", mode="before")
    @classmethod
    def _check_arguments(cls, given: Any) -> Any:
        example = 'as in [python, train.py, "--lr={lr}"].'
        if isinstance(given, str):
            raise InputError(f"write a list of arguments, {example} No shell is used.")
        if isinstance(given, list) and any(isinstance(each, dict | bool) for each in given):
            raise InputError(f"put quotes around braces and around true or false, {example}")
        return given

    @field_validator("metric", "direction", mode="before")
    @classmethod
    def _one_or_several(cls, given: Any) -> Any:
        if not isinstance(given, list):
            return given
        if not 0 < len(given) <= MAX_METRICS or not all(isinstance(each, str) for each in given):
            raise InputError(f"write a name, or a list of up to {MAX_METRICS} names.")
        return given[0] if len(given) == 1 else given

    @field_validator("direction", mode="before")
    @classmethod
    def _check_each_direction(cls, given: Any) -> Any:
        """Left to pydantic, an error in a list would be told as that of a single name."""
        for each in given if isinstance(given, list) else ():
            if str(each).strip().lower() not in ("minimize", "maximize"):
                raise InputError(f"'{each}' is not known. Choose from: minimize, maximize.")
        return given

    @model_validator(mode="after")
    def _check_metrics(self) -> Self:
        if len(set(self.metrics)) < len(self.metrics):
            raise InputError("a metric is listed twice. Remove one.", "metric")
        if isinstance(self.direction, list) and len(self.direction) != len(self.metrics):
            message = f"give one for each of the {len(self.metrics)} metric(s), or one for all."
            raise InputError(message, "direction")
        return self

    @model_validator(mode="after")
    def _check_combination(self) -> Self:
        if self.kind in _PROGRAMS:
            self._check_program()
        elif self.data is None:
            raise InputError("a study needs data. Add `data: {path: FILE, target: COLUMN}`.")
        if self.search.lease is not None and not self.external and self.data is not None:
            raise InputError("this is for `external: true`. Remove it.", "search.lease")
        if self.search.seeds and not (self.command or self.function):
            why = "A model's finalists always run" if self.data else "Agents run no trial"
            message = f"this is for a `command` or a `function`. {why} again, so remove it."
            raise InputError(message, "search.seeds")
        if self.report and not self.command:
            raise InputError("this is for a `command`. Remove it.", "report")
        if self.decision and self.data is None:
            raise InputError("this is for a model of two classes, made from `data`.", "decision")
        if self.decision and self.final == "none":
            raise InputError("`final: none` makes no model. Remove one of them.", "decision")
        self._check_space()
        return self

    def _check_space(self) -> None:
        if self.space is None and self.kind in _PROGRAMS:
            raise InputError("only a model family has a default space. Add `space`.", "space")
        for name in filter(several.is_class, self.families):
            if self.of_family(name).space is None:
                key = "space" if name == self.estimator else f"space.{name}"
                raise InputError(f"only a model family has a default space. Add `{key}`.", key)
        for name in self.space or ():
            if name in self.model:
                message = "this is fixed under `model` too. Remove it from one of them."
                raise InputError(message, f"space.{name}")

    @model_validator(mode="after")
    def _check_processes(self) -> Self:
        given = {"env": self.env, "resources": self.resources, "search.grace": self.search.grace}
        for key in (key for key, each in given.items() if each is not None and not self.runs_code):
            raise InputError("this is for a `command` or a `function`. Remove it.", key)
        if self.resources and self.resources.gpus is not None and VISIBLE_GPUS in (self.env or ()):
            message = "`resources.gpus` sets this. To choose GPUs, set it where you start hpsearch."
            raise InputError(message, f"env.{VISIBLE_GPUS}")
        if self.time_limit and self.grace >= self.time_limit:
            raise InputError("this leaves nothing of `time_limit`. Lower it.", "search.grace")
        return self

    def _check_program(self) -> None:
        kind, noun = self.kind, _PROGRAMS[self.kind]
        rivals = [key for key in _PROGRAMS if key != kind and getattr(self, key)]
        for key in ("data", "estimator", "validation", "preprocess", "refit", *rivals):
            if key in self.model_fields_set:
                raise InputError(f"has no use beside `{kind}`. Remove one of them.", key)
        if self.metric is None:
            raise InputError(f"add `metric`, the name of what the {noun} reports.", kind)
        if self.direction is None:
            raise InputError("add `direction: minimize` or `direction: maximize`.", kind)
        if self.final not in (None, "none"):
            raise InputError(f"a {noun} makes no final model. Remove this key.", "final")

    @property
    def kind(self) -> str:
        """What is tuned."""
        return next((key for key in (*_PROGRAMS, "estimator") if getattr(self, key)), "network")

    @property
    def families(self) -> list[str]:
        """The model families or classes that it tunes. A program has none."""
        if isinstance(self.estimator, list):
            return self.estimator
        return [self.estimator or "network"] if self.data else []

    def of_family(self, name: str | None) -> Self:
        """The study of one of its families alone. A study of one family is its own."""
        if name is None or not isinstance(self.estimator, list):
            return self
        start = several.own_starts(name, self.search.start)
        update = {
            "estimator": None if name == "network" else name,
            "model": several.own(name, self.model),
            "space": several.split_dimensions(self.space).get(name),
            "require": several.own_rules(name, self.require),
            "search": self.search.model_copy(update={"start": start}),
        }
        return self.model_copy(update=update)

    @property
    def runs_code(self) -> bool:
        """Whether a trial is a run of the user's program or function, started by hpsearch."""
        return self.kind in ("command", "function")

    @property
    def grace(self) -> float:
        """The seconds that a stopped trial gets. The default takes little of a time limit."""
        if self.search.grace is not None or not self.runs_code:
            return self.search.grace or 0.0
        return min(_GRACE_SECONDS, _GRACE_OF_A_LIMIT * (self.time_limit or math.inf))

    @property
    def blends(self) -> bool:
        return self.final in ("ensemble", "compact")

    @property
    def metrics(self) -> list[str]:
        return [self.metric] if isinstance(self.metric, str) else self.metric or []

    @property
    def directions(self) -> list[str]:
        """The direction of each metric, if any is given."""
        if isinstance(self.direction, str):
            return [self.direction] * max(len(self.metrics), 1)
        return list(self.direction or ())

    @property
    def objectives(self) -> Objectives:
        constraints = (self.constraints or {}).items()
        bounds = {name: each.model_dump(exclude_none=True) for name, each in constraints}
        # A model's finalists are run again instead.
        estimates = len(self.metrics) == 1 and (self.data is None or self.final == "none")
        return Objectives(self.metrics, self.directions, bounds, wants_estimates=estimates)

    def as_mapping(self) -> dict[str, Any]:
        """Plain values that read back as the same study, without any database password."""
        unused = {"validation", "preprocess"} if self.data is None else set()
        return self.model_dump(mode="json", exclude_none=True, exclude=unused)


def json_schema() -> dict[str, Any]:
    """The study file's JSON Schema, for editors."""
    schema = StudySpec.model_json_schema()
    parts = schema["$defs"]
    # pydantic sees only the long forms.
    parts["Choices"] = {"anyOf": [parts["Choices"], parts["Choices"]["properties"]["values"]]}
    pruner_names = parts["PrunerSpec"]["properties"]["name"]
    parts["PrunerSpec"] = {"anyOf": [parts["PrunerSpec"], pruner_names]}
    return {"$schema": "https://json-schema.org/draft/2020-12/schema"} | schema
