"""The study file's `data`, `validation` and `preprocess` sections."""

from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    SerializerFunctionWrapHandler,
    StrictInt,
    WithJsonSchema,
    field_validator,
    model_serializer,
    model_validator,
)

from hpsearch.spec.column_kinds import COLUMN_KINDS
from hpsearch.spec.dimensions import is_number
from hpsearch.spec.section import Section
from hpsearch.utils.errors import InputError, did_you_mean

DATASETS = ("digits", "iris", "wine", "breast_cancer", "diabetes", "mnist", "fashion-mnist")
NO_PATHS_VARIABLE = "HPSEARCH_NO_PATHS"
"""Where it is set, as in all the service's children, no path that a table names is looked at."""
NO_PICTURES = (
    "the service opens no pictures by their paths. Use the `hpsearch` command on your own "
    "machine, or send the images as the array X of an .npz file, with any labels as y."
)

Column = StrictInt | str
"""A column's name, or its position: 0 is the first and -1 the last."""

DateOrder = Literal["dmy", "mdy", "ymd"]

_INFERRED = ("group", "time")
_SEPARATOR_NAMES = {"tab": "\t", "\\t": "\t", "space": " ", "comma": ",", "semicolon": ";"}


def _listed(given: Any) -> Any:
    return [] if given is None else given if isinstance(given, list | tuple) else [given]


def _known_kind(name: str) -> str:
    if name not in COLUMN_KINDS:
        raise ValueError(f"'{name}' is not known. {did_you_mean(name, COLUMN_KINDS)}")
    return name


Kind = Annotated[
    str, AfterValidator(_known_kind), WithJsonSchema({"enum": [*COLUMN_KINDS], "type": "string"})
]


class DataSpec(Section):
    """Where the rows come from, what to predict, and how to read the file."""

    path: Path | None = None
    """A CSV, TSV, Parquet, Excel or .npz file or a folder of pictures, from the study file."""
    dataset: str | None = None
    """digits, iris, wine, breast_cancer, diabetes, mnist or fashion-mnist."""
    target: Column | list[Column] | None = None
    """The column to predict: a name, a position (-1 is last), or a list of them."""
    task: Literal["classification", "regression"] | None = None
    """Inferred from the target when absent."""
    positive: bool | StrictInt | float | str | None = None
    """The one of two classes that f1, precision, recall and the threshold are about."""
    weight: Column | None = None
    """A column of row weights. It is never a feature."""
    drop: Annotated[list[Column], BeforeValidator(_listed)] = Field(default_factory=list)
    """Columns that the model must not see."""
    test: float | Path = 0.2
    """The share of rows set aside for the final score, the path of a second file, or 0."""
    labels: Annotated[int, Field(ge=1)] | None = None
    """Keep only this many training labels; the other training rows become unlabelled."""
    kinds: dict[str, Kind] = Field(default_factory=dict)
    """Column name -> its kind, such as numeric or categorical. A column named here is kept."""
    images: Column | None = None
    """The column that holds pictures' paths, or `none`. Inferred when absent."""
    size: StrictInt | list[StrictInt] | None = None
    """The side, or [height, width], that pictures are resized to. Default: 32, or their own."""
    separator: str | None = None
    """The character between fields, or `tab` or `space`. Detected when absent."""
    decimal: Literal[".", ","] | None = None
    """The decimal mark. Detected when absent."""
    thousands: Literal[",", ".", " ", "'"] | None = None
    """The thousands separator. Detected when absent."""
    encoding: str | None = None
    """The file's text encoding, such as cp1252. Detected when absent."""
    header: bool | None = None
    """Whether the first row holds the column names. Detected when absent."""
    skip: Annotated[int, Field(ge=0)] | None = None
    """The number of lines above the table, such as a title. Detected when absent."""
    sheet: Column | None = None
    """A workbook's sheet, by name or position. By default the largest that names the target."""
    date_order: DateOrder | None = None
    """How to read a date such as 03/04/2025: dmy, mdy or ymd."""
    missing: list[str] = Field(default_factory=list)
    """Cell values that mean "missing", beside the usual ones such as NA and ?."""
    not_missing: list[str] = Field(default_factory=list)
    """Values of the target that are classes, though they look missing, such as NA or null."""

    @field_validator("missing", mode="before")
    @classmethod
    def _markers_are_text(cls, given: Any) -> Any:
        return [str(each) for each in _listed(given) if each is not None]

    @field_validator("not_missing", mode="before")
    @classmethod
    def _labels_are_text(cls, given: Any) -> Any:
        return [
            "null" if each is None else str(each) for each in _listed(given)
        ]  # YAML's bare null

    @field_validator("kinds", mode="before")
    @classmethod
    def _names_are_text(cls, given: Any) -> Any:
        return {str(k): str(v) for k, v in given.items()} if isinstance(given, dict) else given

    @field_validator("target", mode="before")
    @classmethod
    def _target_names_columns(cls, given: Any) -> Any:
        fit = [isinstance(c, int | str) and not isinstance(c, bool) for c in _listed(given)]
        if given is not None and not (fit and all(fit)):
            raise ValueError("give a column's name, its position, or a list of them")
        return given

    @field_validator("dataset")
    @classmethod
    def _known_dataset(cls, given: str | None) -> str | None:
        if given is None:
            return None
        for name in DATASETS:
            if name.replace("-", "_") == given.casefold().replace("-", "_"):
                return name
        raise ValueError(f"no data set is called '{given}'. {did_you_mean(given, DATASETS)}")

    @field_validator("test", mode="before")
    @classmethod
    def _share_or_path(cls, given: Any) -> Any:
        given = 0.0 if given is None or given is False else _as_number(given)
        if isinstance(given, str | Path):
            return Path(given)
        if not isinstance(given, int | float) or not 0 <= given < 1:
            raise ValueError("give a share below 1 such as 0.2, the path of a second file, or 0")
        return float(given)

    @field_validator("images", mode="before")
    @classmethod
    def _read_none(cls, given: Any) -> Any:
        return "none" if given is not None and str(given).lower() in ("none", "false") else given

    @field_validator("size", mode="before")
    @classmethod
    def _sides(cls, given: Any) -> Any:
        sides = given if isinstance(given, list) else [given, given]
        if given is None or (len(sides) == 2 and all(type(s) is int and s > 1 for s in sides)):
            return given
        raise ValueError("give a number of pixels from 2 up such as 32, or [height, width]")

    @field_validator("separator")
    @classmethod
    def _one_character(cls, given: str | None) -> str | None:
        if given is None:
            return None
        given = _SEPARATOR_NAMES.get(given.casefold(), given)
        if len(given) != 1 or given in '"\r\n':
            raise ValueError("give one character such as ';', or `tab` or `space`")
        return given

    @field_validator("encoding")
    @classmethod
    def _known_encoding(cls, given: str | None) -> str | None:
        try:
            "text".encode(given or "utf-8")
        except LookupError:
            raise ValueError(f"'{given}' is not a text encoding. Try utf-8 or cp1252") from None
        return given

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        missing = {each.casefold() for each in self.missing}
        if both := [each for each in self.not_missing if each.casefold() in missing]:
            raise InputError(f"{both[0]!r} is in `missing` too. Keep one of them.", "not_missing")
        if self.path is None and self.dataset is None:
            raise InputError("give `path` (your own file) or `dataset` (such as digits).", "path")
        if self.path is not None and self.dataset is not None:
            raise InputError("give `path` or `dataset`, not both.", "dataset")
        if self.decimal is not None and self.decimal == self.thousands:
            raise InputError("it must differ from the decimal mark.", "thousands")
        return self


class ValidationSpec(Section):
    """How the training rows are split to score a trial."""

    holdout: StrictInt | float | None = None
    """The share of training rows to validate on; a whole number counts rows."""
    folds: Annotated[int, Field(ge=2, le=100)] | None = None
    """The number of cross-validation folds."""
    shuffle: bool = True
    """Whether to shuffle. If not, rows keep the file's order, and a holdout is the last rows."""
    group: Column | None = None
    """A column whose values never cross a split, and which is no feature.

    Copies and entities are inferred when this is absent, and ignored when it is `none`.
    """
    time: Column | None = None
    """A column of dates or numbers: no row trains on its future. Inferred, unless `none`."""

    def infers(self, key: str) -> bool:
        """Whether the study leaves `group` or `time` to the data. `none` is a None that was set."""
        return key not in self.model_fields_set

    @model_validator(mode="before")
    @classmethod
    def _read_none(cls, given: Any) -> Any:
        if not isinstance(given, dict):
            return given
        return {
            key: None if key in _INFERRED and str(value).lower() in ("none", "false") else value
            for key, value in given.items()
            if key not in _INFERRED or value is not None
        }

    @model_serializer(mode="wrap")
    def _write_none(self, dump: SerializerFunctionWrapHandler) -> Any:
        off = [key for key in _INFERRED if getattr(self, key) is None and not self.infers(key)]
        return dump(self) | dict.fromkeys(off, "none")

    @field_validator("holdout", mode="before")
    @classmethod
    def _share_or_count(cls, given: Any) -> Any:
        given = _as_number(given)
        if given is None or (isinstance(given, float) and 0 < given < 1):
            return given
        if is_number(given) and given > 1 and float(given).is_integer():
            return int(given)
        raise ValueError("give a share between 0 and 1 such as 0.2, or a number of rows above 1")

    @model_validator(mode="after")
    def _one_scheme(self) -> Self:
        if self.holdout is not None and self.folds is not None:
            raise InputError("give `holdout` or `folds`, not both.", "folds")
        return self


class PreprocessSpec(Section):
    """How feature columns become the model's inputs."""

    numeric: Literal["auto", "standard", "piecewise", "none"] = "auto"
    """The encoding of numeric columns. Images are always scaled to 0..1."""
    trend: bool | None = None
    """Extrapolate a linear trend in `validation.time`. Default: where that pays on later rows."""


def _as_number(given: Any) -> Any:
    """A number typed as text, such as "0.2" or "20%". Anything else is returned as it is."""
    if not isinstance(given, str):
        return given
    try:
        return float(given[:-1]) / 100 if given.endswith("%") else float(given)
    except ValueError:
        return given
