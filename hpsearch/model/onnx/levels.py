"""The part of a graph that turns a categorical column's text into its level's number.

The usual spellings are looked up. Any other is matched by regular expressions, since the one
operator that changes letter case needs a locale. A rare level is found by its spelling's hash.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import filterfalse
from typing import Any

import numpy as np
from onnx import helper

from hpsearch.data.columns.hashing import (
    MODULUS,
    SEEDS,
    is_among,
    is_hashed,
    name_of,
    spelling_hashes,
)
from hpsearch.data.columns.schema import Schema
from hpsearch.data.encoders.table import TableEncoder
from hpsearch.data.io.cells import MARKERS, WEAK_MARKERS, fold
from hpsearch.model.onnx.graph import Graph, Value, described

UNSEEN, MISSING, FIRST = 0, 1, 2
MOST_MATCHED = 1000
"""The most levels that are known in any spelling. The rest are known in the usual ones."""
_SPACE = r"[\s\p{Z}]"
_NUMBER = re.compile(r"(-?)(\d+)(\.\d+)?")
_SPECIAL = re.compile(r"[\\.+*?()|\[\]{}^$]")
HASH_DOMAIN = "com.microsoft"
_BLANKS = ("\t", "\xa0", " ")
_WHOLE_NUMBER = r" *[+-]?\d{1,15}(?:\.0*)? *"


@dataclass(frozen=True)
class Vocabulary:
    named: list[str]
    """The common levels. Those with inputs of their own come first."""
    spellings: list[str]
    markers: list[str]
    rare: list[str] = field(default_factory=list)
    """The rare levels' hashed names."""
    hashes: dict[int, int] = field(default_factory=dict)
    """The hash of a rare level's spelling -> the level's number."""
    literals: list[str] = field(default_factory=list)

    @classmethod
    def of(cls, column: str, schema: Schema, encoders: Sequence[TableEncoder]) -> "Vocabulary":
        spellings = schema.spellings[column].split("\n") if column in schema.spellings else []
        own = [level for each in encoders for level in each.levels_[column] if level is not None]
        named = list(dict.fromkeys([*filterfalse(is_hashed, own), *map(fold, spellings)]))
        spelt, keys = schema.rare_spellings.get(column, np.empty((0, 2), np.int64)).T
        names = list(map(name_of, keys.astype(np.uint64).tolist()))
        rare = list(dict.fromkeys([*filter(is_hashed, own), *names]))
        numbers = {name: number for number, name in enumerate(rare, FIRST + len(named))}
        hashes = dict(zip(spelt.tolist(), map(numbers.__getitem__, names), strict=True))
        # A hashed name stands for its level, as in Python, which lets the check reach it.
        hashes |= zip(spelling_hashes(rare[:MOST_MATCHED]).tolist(), numbers.values(), strict=False)
        markers = sorted({*MARKERS, *WEAK_MARKERS, *schema.missing})
        return cls(named, spellings, markers, rare, hashes, schema.literals.get(column, []))

    def numbers(self, text: Value) -> Value:
        """Each row's level's number, or `UNSEEN` or `MISSING`."""
        return _looked_up(text, "keys_strings", dict(self._usual_spellings()))

    def matched(self, text: Value, found: Value) -> Value:
        """`found`, with what it lacks. 1.10 is sought as written before it is taken for 1.1."""
        named, tries = dict(enumerate(self.named[:MOST_MATCHED], FIRST)), []
        if exact := {n: _escaped(level) for n, level in named.items() if level in self.literals}:
            tries.append(_by_patterns(text, exact))
        if self.hashes and any(map(is_hashed, self.literals)):
            tries.append(_looked_up(_hash_of(text), "keys_int64s", self.hashes))
        patterns = {MISSING: "(?i:{})".format("|".join(map(_escaped, self.markers)))}
        patterns |= {n: self._pattern(level) for n, level in named.items() if n not in exact}
        tries.append(_by_patterns(text, patterns))
        if self.hashes:
            tries.append(_looked_up(_hash_of(_respelt(text)), "keys_int64s", self.hashes))
        for numbers in tries:
            found = found.unless(found.test("Equal", UNSEEN), numbers)
        return found

    def _usual_spellings(self) -> Iterator[tuple[str, int]]:
        numbers = {level: number for number, level in enumerate(self.named, FIRST)}
        digits = max((len(level) for level in self.named if level.isdigit()), default=0)
        for text in [*self.named, *self.spellings]:
            cases = (
                [text, text.upper(), text.title()] if len(self.named) <= MOST_MATCHED else [text]
            )
            is_whole = text.isdigit() and text not in self.literals
            forms = [f"{text}.0", text.zfill(digits)] if is_whole else []
            forms = [each for each in forms if not is_among(each, self.literals)]
            number = numbers[fold(text)] if fold(text) in numbers else numbers[text]
            yield from ((each, number) for each in cases if fold(each) == fold(text))
            yield from ((each, number) for each in [text, *forms])
        yield from ((each, MISSING) for each in ("", "?", "NA", "nan", "None"))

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


def _looked_up(keys: Value, attribute: str, numbers: dict[Any, int]) -> Value:
    table: dict[str, Any] = {attribute: list(numbers), "values_int64s": list(numbers.values())}
    return keys.then(
        "LabelEncoder", dtype=np.int64, domain="ai.onnx.ml", default_int64=UNSEEN, **table
    )


def _by_patterns(text: Value, patterns: dict[int, str]) -> Value:
    """The number whose pattern the text fits. Each expression tells one bit of it."""
    bits = []
    for bit in (1 << place for place in range(max(patterns).bit_length())):
        if either := "|".join(pattern for number, pattern in patterns.items() if number & bit):
            has_bit = text.test("RegexFullMatch", pattern=f"{_SPACE}*(?:{either}){_SPACE}*")
            bits.append(has_bit.to(np.int64) * bit)
    total = sum(bits[1:], bits[0])
    # A text that is two levels at once, as only odd alphabets allow, is neither.
    return total.unless(total.test("Greater", max(patterns)), UNSEEN)


def _escaped(text: str) -> str:
    return _SPECIAL.sub(r"\\\g<0>", text).replace(" ", f"{_SPACE}+")


def _respelt(text: Value) -> Value:
    """The text, with 07 and 7.0 as 7."""
    is_whole = text.test("RegexFullMatch", pattern=_WHOLE_NUMBER)
    numbers = text.unless(is_whole.test("Not"), "0").to(np.float64).to(np.int64)
    return text.unless(is_whole, numbers.to(object))


def _hash_of(text: Value) -> Value:
    """`spelling_hashes` as a graph. No standard operator hashes text, so this is onnxruntime's."""
    graph, flat = text.graph, text.flat()
    # Every machine has the locale C, in which only A to Z change.
    lower = flat.then(
        "StringNormalizer", case_change_action="LOWER", is_case_sensitive=1, locale="C"
    )
    words = lower.unless(flat.test("RegexFullMatch", pattern=r"\s*\S{0,2}\s*"), flat)
    words = words.then("StringConcat", " ")  # An empty text would split into no cells at all.
    for blank in _BLANKS:
        words = words.then("StringSplit", delimiter=blank)
        graph.nodes[-1].output.append(f"{words.name} counts")
    words = words.then("Flatten")
    is_word = words.test("Equal", "").test("Not").to(np.int32)
    places = is_word.then("CumSum", 1)
    sums = []
    for seed in SEEDS:
        options = {"dtype": np.int32, "domain": HASH_DOMAIN, "seed": seed, "positive": 0}
        own = words.then("MurmurHash3", **options).then("BitwiseXor", places)
        placed = own.then("MurmurHash3", **options) * is_word
        sums.append(placed.to(np.int64).row_sums().then("Mod", MODULUS))
    return sums[0] * MODULUS + sums[1]
