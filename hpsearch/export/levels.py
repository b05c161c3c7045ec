"""From a categorical column's text to its level's number, inside the graph.

The usual spellings are looked up. Any other is matched by regular expressions, since the one
operator that changes letter case needs a locale.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from onnx import helper

from hpsearch.data.encoding import TableEncoder
from hpsearch.data.schema import Schema
from hpsearch.export.graph import Graph, Value, described
from hpsearch.tables.cells import MARKERS, WEAK_MARKERS, fold

UNSEEN, GAP, FIRST = 0, 1, 2
MOST_MATCHED = 1000
"""So many of a column's levels are known in any spelling, and the rest in the usual ones."""
_SPACE = r"[\s\p{Z}]"
_NUMBER = re.compile(r"(-?)(\d+)(\.\d+)?")
_SPECIAL = re.compile(r"[\\.+*?()|\[\]{}^$]")


@dataclass(frozen=True)
class Vocabulary:
    levels: list[str]
    """From number `FIRST` on. Those with inputs of their own come first."""
    spellings: list[str]
    markers: list[str]

    @classmethod
    def of(cls, column: str, schema: Schema, encoders: Sequence[TableEncoder]) -> "Vocabulary":
        spellings = schema.spellings[column].split("\n") if column in schema.spellings else []
        own = [level for each in encoders for level in each.levels_[column] if level is not None]
        levels = list(dict.fromkeys([*own, *map(fold, spellings)]))
        return cls(levels, spellings, sorted({*MARKERS, *WEAK_MARKERS, *schema.missing}))

    def numbers(self, text: Value) -> Value:
        """For each row, `UNSEEN`, `GAP` or its level's number."""
        keys = dict(self._usual_spellings())
        return text.then(
            "LabelEncoder",
            dtype=np.int64,
            domain="ai.onnx.ml",
            keys_strings=list(keys),
            values_int64s=list(keys.values()),
            default_int64=UNSEEN,
        )

    def matched(self, text: Value, found: Value) -> Value:
        """`found`, with what it lacks. Each expression tells one bit of a level's number."""
        patterns = {GAP: "(?i:{})".format("|".join(map(_escaped, self.markers)))}
        patterns |= dict(enumerate(map(self._pattern, self.levels[:MOST_MATCHED]), FIRST))
        total = found * 0
        for bit in (1 << place for place in range(max(patterns).bit_length())):
            either = "|".join(pattern for number, pattern in patterns.items() if number & bit)
            has_bit = text.test("RegexFullMatch", pattern=f"{_SPACE}*(?:{either}){_SPACE}*")
            total = total + has_bit.to(np.int64) * bit
        # A text that is two levels at once, as only odd alphabets allow, is neither.
        total = total.unless(total.test("Greater", max(patterns)), UNSEEN)
        return found.unless(found.test("Equal", UNSEEN), total)

    def _usual_spellings(self) -> Iterator[tuple[str, int]]:
        numbers = {level: number for number, level in enumerate(self.levels, FIRST)}
        digits = max((len(level) for level in self.levels if level.isdigit()), default=0)
        for text in [*self.levels, *self.spellings]:
            cases = (
                [text, text.upper(), text.title()] if len(self.levels) <= MOST_MATCHED else [text]
            )
            forms = [f"{text}.0", text.zfill(digits)] if text.isdigit() else []
            number = numbers[fold(text)] if fold(text) in numbers else numbers[text]
            yield from ((each, number) for each in cases if fold(each) == fold(text))
            yield from ((each, number) for each in [text, *forms])
        yield from ((each, GAP) for each in ("", "?", "NA", "nan", "None"))

    def _pattern(self, level: str) -> str:
        if number := _NUMBER.fullmatch(level):
            sign, whole, part = number.groups()
            ending = rf"\{part}0*" if part else r"(?:\.0*)?"
            return ("-" if sign else r"\+?") + f"0*{whole}{ending}"
        ignores_case = fold(level.upper()) == level and fold(level.lower()) == level
        return f"(?i:{_escaped(level)})" if ignores_case else _escaped(level)


def level_numbers(graph: Graph, columns: dict[Value, Vocabulary]) -> Value:
    """A column for each. The expressions run only for a batch in which some text is not usual."""
    usual = [vocabulary.numbers(text) for text, vocabulary in columns.items()]
    found, quick, slow = graph.side_by_side(usual), graph.branch(), graph.branch()
    matched = [
        vocabulary.matched(slow.named(text.name, object), slow.named(each.name, np.int64))
        for (text, vocabulary), each in zip(columns.items(), usual, strict=True)
    ]
    ends = {
        "then_branch": (slow, slow.side_by_side(matched)),
        "else_branch": (quick, quick.add("Identity", found)),
    }
    branches = {
        name: helper.make_graph(branch.nodes, name, [], [described(end, None)])
        for name, (branch, end) in ends.items()
    }
    lacks_some = found.then("ReduceMin", keepdims=0).test("Equal", UNSEEN)
    return lacks_some.then("If", dtype=np.int64, **branches)


def _escaped(text: str) -> str:
    return _SPECIAL.sub(r"\\\g<0>", text).replace(" ", f"{_SPACE}+")
