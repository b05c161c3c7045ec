"""The graph's inputs, and what all of a blend's encoders take from them."""

from functools import cached_property
from itertools import groupby

import numpy as np

from hpsearch.data.columns.schema import Schema
from hpsearch.data.io.numerals import parse_number
from hpsearch.model.onnx.graph import Graph, Value, described
from hpsearch.model.onnx.levels import MISSING, Vocabulary, level_numbers
from hpsearch.model.tuned import TunedModel

IMAGES, ROWS = "images", "rows"
_INPUT_TYPES = {
    "numeric": np.float32,
    "boolean": np.float32,
    "date": np.float64,
    "categorical": object,
}
_SECONDS_A_DAY = 86400


def input_type(schema: Schema, column: str) -> type:
    """An input's type. A number is a double only where Python, too, finds a float too coarse."""
    return (
        np.float64 if column in schema.precise else _INPUT_TYPES[schema.kind_of(column).encoded_as]
    )


class InputColumns:
    def __init__(self, graph: Graph, model: TunedModel) -> None:
        self.graph, self.schema = graph, model.encoder.schema
        kinds = {} if self.schema.image_shape else self.schema.kinds
        self._inputs = {name: graph.named(name, input_type(self.schema, name)) for name in kinds}
        self.vocabularies = {
            name: Vocabulary.of(name, self.schema, model.encoders_)
            for name in self.schema.encoded_as("categorical")
        }
        # A number cannot be one of its column's words, so these are always missing.
        self.vocabularies |= dict.fromkeys(self.schema.word_columns, Vocabulary([], [], []))
        self._date_parts: dict[tuple[str, str], Value] = {}

    def descriptions(self) -> list[object]:
        if self.schema.image_shape:
            return [
                described(self.graph.named(IMAGES, np.float32), [ROWS, *self.schema.image_shape])
            ]
        return [described(each, [ROWS, 1]) for each in self._inputs.values()]

    @cached_property
    def pixels(self) -> Value:
        return self.graph.named(IMAGES, np.float32).then("Flatten") / self.schema.pixel_scale

    @cached_property
    def numbers(self) -> Value | None:
        """The numeric and boolean columns, with NaN for whatever Python reads as missing."""
        if self.schema.image_shape:
            return self.pixels.to(np.float64)
        if not (names := self.schema.encoded_as("numeric", "boolean")):
            return None
        runs = groupby((self._inputs[name] for name in names), lambda each: each.dtype)
        values = self.graph.side_by_side(
            [self._with_missing(self.graph.side_by_side(list(run))) for _, run in runs]
        )
        if booleans := self.schema.encoded_as("boolean"):
            is_no_bit = (values * (values - 1)).then("Abs").test("Greater", 0)
            values = values.unless(is_no_bit.test("And", np.isin(names, booleans)), np.nan)
        return values

    def _with_missing(self, values: Value) -> Value:
        """The values as doubles. A marker such as -99.9 is compared in the inputs' own type."""
        values = values.unless(values.test("IsInf"), np.nan)
        for marker in (parse_number(each, ".") for each in self.schema.missing):
            if not np.isnan(marker):
                values = values.unless(values.test("Equal", marker), np.nan)
        return values.to(np.float64)

    @cached_property
    def levels(self) -> Value:
        """A column for each of `vocabularies`."""
        texts = {
            self._inputs[n]: each for n, each in self.vocabularies.items() if n in self._inputs
        }
        parts = [level_numbers(self.graph, texts)] if texts else []
        parts += [
            self._inputs[name].test("IsNaN").to(np.int64) * 0 + MISSING
            for name in self.schema.words
        ]
        return self.graph.side_by_side(parts)

    def date_part(self, column: str, part: str) -> Value:
        """A part of a date as the encoder has it, with NaN where missing."""
        if (column, part) not in self._date_parts:
            self._date_parts[column, part] = self._date_part(column, part)
        return self._date_parts[column, part]

    def _date_part(self, column: str, part: str) -> Value:
        if part == "elapsed":
            seconds = self._inputs[column]
            return (seconds + (seconds - seconds)) / _SECONDS_A_DAY  # Infinity becomes NaN.
        elapsed = self.date_part(column, "elapsed")
        days = elapsed.then("Floor")
        if part == "hour":
            return (elapsed - days) * 24
        if part == "day_of_week":
            return _modulo(days + 3, 7)
        # Gregorian dates repeat every 400 years. Years begin in March, so that leap days end them.
        of_era = _modulo(days + 719468, 146097)
        leaps = _quotient(of_era, 1460) - _quotient(of_era, 36524) + _quotient(of_era, 146096)
        year = _quotient(of_era - leaps, 365)
        of_year = of_era - (year * 365 + _quotient(year, 4) - _quotient(year, 100))
        month = _quotient(of_year * 5 + 2, 153)
        if part == "day":
            return of_year - _quotient(month * 153 + 2, 5) + 1
        return _modulo(month + 2, 12) + 1


def _quotient(whole: Value, divisor: int) -> Value:
    # The half keeps it right if a runtime multiplies by the reciprocal.
    return ((whole + 0.5) / divisor).then("Floor")


def _modulo(whole: Value, divisor: int) -> Value:
    return whole - _quotient(whole, divisor) * divisor
