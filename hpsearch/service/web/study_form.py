"""The form for a table: its fields, and the study that they stand for."""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from copy import deepcopy
from dataclasses import dataclass, field
from typing import Any, Literal, Self

from starlette.datastructures import FormData

from hpsearch.objectives.kinds import FAMILIES
from hpsearch.service.web.site import text_of
from hpsearch.spec.dimensions import is_number
from hpsearch.spec.writing import yaml_text
from hpsearch.utils.errors import InputError

DEFAULT_FAMILIES = ["network"]
OTHER = "Other keys"
_NAMED_KEY = re.compile(r"`([a-z_.]+)(?:: ([^`]+))?`")
_METRICS = "log_loss roc_auc average_precision accuracy balanced_accuracy f1 f1_macro rmse mae r2"


@dataclass(frozen=True)
class Field:
    key: str
    """The study file's key."""
    label: str
    takes: Literal["text", "number", "list", "option", "column"] = "text"
    blank: str = "automatic"
    """What leaving it blank means."""
    options: dict[Any, str] = field(default_factory=dict)
    """Values with their words. Text need not be one of them."""

    @property
    def name(self) -> str:
        return self.key.rpartition(".")[2]

    def value(self, text: str) -> Any:
        if self.takes in ("option", "column"):
            return next((each for each in self.options if str(each) == text), text)
        if self.takes == "list":
            return [each.strip() for each in re.split("[,，、]", text) if each.strip()]
        for kind in (int, float) if self.takes == "number" else ():
            with suppress(ValueError):
                return kind(text)
        return text.strip()

    def text(self, value: Any) -> str | None:
        """None if the field cannot hold the value."""
        is_list = isinstance(value, list) and self.takes == "list"
        text = ", ".join(map(str, value)) if is_list else str(value)
        is_plain = is_list or isinstance(value, str | bool) or is_number(value)
        return text if is_plain and self.value(text) == value else None


def _as_named(names: str) -> dict[Any, str]:
    return {name: name for name in names.split()}


_MARKS: dict[Any, str] = {".": "point", ",": "comma"}
_ORDERS: dict[Any, str] = {"dmy": "day first", "mdy": "month first", "ymd": "year first"}
SECTIONS = {
    "": [
        Field("data.target", "Column to predict", "column", "choose one"),
        Field("time_limit", "Time limit, such as 90s or 5m", "number", "none"),
        Field("name", "Name"),
        Field("tags", "Tags, with commas", "list", "none"),
    ],
    "Task and metric": [
        Field("data.task", "Task", "option", options=_as_named("classification regression")),
        Field("metric", "Metric", options=_as_named(_METRICS)),
        Field("data.positive", "Positive class"),
        Field("data.weight", "Row weights", "column", "none"),
    ],
    "Test and validation": [
        Field("data.test", "Test share", "number", "0.2"),
        Field("validation.group", "Group column", "column", options=_as_named("none")),
        Field("validation.time", "Time column", "column", options=_as_named("none")),
        Field("validation.folds", "Folds", "number"),
    ],
    "Reading the file": [
        Field("data.sheet", "Sheet", "option"),
        Field("data.date_order", "Date order", "option", options=_ORDERS),
        Field("data.decimal", "Decimal mark", "option", options=_MARKS),
        Field("data.thousands", "Thousands mark", "option", options=_MARKS | {" ": "space"}),
        Field("data.separator", "Separator", options=_as_named("comma semicolon tab space")),
        Field("data.encoding", "Encoding", options=_as_named("utf-8 cp1252 cp1251 cp932 gb18030")),
        Field("data.header", "Header", "option", options={True: "first row", False: "none"}),
        Field("data.skip", "Lines above the table", "number"),
        Field("data.missing", "Missing values", "list", "such as -999, n.a."),
        Field("data.not_missing", "Not missing", "list", "such as NA, null"),
    ],
}
FIELDS = {each.key: each for fields in SECTIONS.values() for each in fields}
READING = ["target", "task", *(each.name for each in SECTIONS["Reading the file"])]
"""The keys under `data` that have a say in how a file is read."""
_CONTROLS = {key: (each.name, each.label.partition(",")[0]) for key, each in FIELDS.items()} | {
    "data.drop": ("columns", "Leave out"),
    "data.kinds": ("columns", "Read as"),
    "estimator": ("families", "Model families"),
}
"""Key -> the ID and the label of what sets it."""


@dataclass(frozen=True)
class Choices:
    """What the form holds, as it was typed."""

    texts: dict[str, str]
    """By the fields' keys."""
    families: list[str] = field(default_factory=DEFAULT_FAMILIES.copy)
    drop: list[str] = field(default_factory=list)
    kinds: dict[str, str] = field(default_factory=dict)
    other: str = ""
    """The keys that have no field, as YAML."""

    @classmethod
    def sent(cls, form: FormData) -> Self:
        items = [(name, each) for name, each in form.multi_items() if isinstance(each, str)]
        return cls(
            {key: text_of(form, each.name) for key, each in FIELDS.items()},
            [each for name, each in items if name == "family"],
            [each for name, each in items if name == "drop"],
            {name[5:]: each for name, each in items if name.startswith("kind ") and each},
            text_of(form, "other").replace("\r\n", "\n"),
        )

    @classmethod
    def of(cls, study: dict[str, Any]) -> Self:
        """The form that makes this study on a table."""
        rest, texts = deepcopy(study), {}
        for key, each in FIELDS.items():
            section = rest.get(key.rpartition(".")[0]) or {} if "." in key else rest
            if (text := each.text(section.get(each.name))) is not None:
                texts[key], section[each.name] = text, None
        data, named = rest["data"] | {"path": None}, rest.get("estimator")
        families: list[Any] = named if isinstance(named, list) and len(named) > 1 else [named]
        if all(isinstance(each, str) and each in FAMILIES for each in families):
            del rest["estimator"]
        else:
            families = DEFAULT_FAMILIES if named is None else []
        are_names = isinstance(drop := data.get("drop"), list) and {*map(type, drop)} <= {str}
        drop, kinds = data.pop("drop") if are_names else [], data.pop("kinds", {})
        rest |= {"data": _given(data), "validation": _given(rest.get("validation") or {})}
        rest = {key: each for key, each in _given(rest).items() if each != {} or key == "space"}
        other = yaml_text(rest) if rest else ""
        return cls(texts, families, drop, kinds, other)

    @property
    def offered(self) -> list[str]:
        """Every family. The ticked ones stand in their own order, since the first leads."""
        ticked = iter([each for each in dict.fromkeys(self.families) if each in FAMILIES])
        return [next(ticked) if each in self.families else each for each in FAMILIES]

    def study(self, file_id: str) -> dict[str, Any]:
        """The study that the fields make, without the `other` keys."""
        study: dict[str, Any] = {"data": {"path": file_id}}
        for key, text in self.texts.items():
            if text and (value := FIELDS[key].value(text)) not in ("", []):
                section = key.rpartition(".")[0]
                (study.setdefault(section, {}) if section else study)[FIELDS[key].name] = value
        # A column's earlier settings do not stand against its new role.
        target, weight = (self.texts.get(key) for key in ("data.target", "data.weight"))
        drop = [name for name in self.drop if name != target]
        kinds = {name: kind for name, kind in self.kinds.items() if name not in (target, weight)}
        study["data"] |= _given({"drop": drop or None, "kinds": kinds or None})
        if self.families not in ([], DEFAULT_FAMILIES):
            study["estimator"] = self.families if len(self.families) > 1 else self.families[0]
        return study


def fits_the_form(study: dict[str, Any]) -> bool:
    """Whether a study is on one uploaded table, and names one column to predict."""
    data = study.get("data") or {}
    has_test_file = isinstance(test := data.get("test"), str) and len(test) == 64
    return bool(data.get("path")) and isinstance(data.get("target"), str) and not has_test_file


def merged(study: dict[str, Any], other: dict[str, Any], prefix: str = "") -> dict[str, Any]:
    """The study with the other keys. Neither overrules the other in silence."""
    both = study | other
    for key in study.keys() & other.keys():
        if isinstance(study[key], dict) and isinstance(other[key], dict):
            both[key] = merged(study[key], other[key], f"{prefix}{key}.")
        elif key == "drop" and isinstance(other[key], list):
            both[key] = study[key] + other[key]
        elif study[key] != other[key]:
            raise InputError(f"the form sets {prefix}{key} too. Remove it from one.", "other")
    return both


def control_of(key: str | None) -> tuple[str, str] | None:
    """The ID and the label of the control that settles a key. A file's faults have none."""
    if key in (None, "data", "data.path"):
        return None
    known = (each for name, each in _CONTROLS.items() if f"{key}.".startswith(f"{name}."))
    return next(known, ("other", OTHER if key == "other" else f"{OTHER}, {key}"))


def in_parts(message: str) -> Iterator[tuple[str, str | None]]:
    """A message's texts, with the ID of a control wherever it named that control's key."""
    done = 0
    for found in _NAMED_KEY.finditer(message):
        key, value = found.groups()
        if key not in _CONTROLS and value is None:
            continue
        yield message[done : found.start()], None
        if key in _CONTROLS:
            yield _CONTROLS[key][1], _CONTROLS[key][0]
            yield _setting(FIELDS.get(key), value) if value else "", None
        else:
            yield from [(f"{found[0]} under ", None), (OTHER, "other")]
        done = found.end()
    yield message[done:].replace(" to dmy or mdy", " to day first or month first"), None


def controls_in(messages: Sequence[str]) -> set[str]:
    return {control for each in messages for _, control in in_parts(each) if control}


def _setting(known: Field | None, written: str) -> str:
    value = written.strip("[]'\"")
    words = {str(each).lower(): word for each, word in (known.options if known else {}).items()}
    return f" to {words.get(value, value)}"


def _given(section: dict[str, Any]) -> dict[str, Any]:
    return {key: each for key, each in section.items() if each is not None}
