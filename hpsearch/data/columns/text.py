"""Columns of phrases or of codes with parts, whose values are learnt by what they are made of."""

import re
from collections import Counter
from collections.abc import Sequence
from unicodedata import east_asian_width

import numpy as np

from hpsearch.data.columns.base import FEW_LEVELS, MOST_LEVELS, ColumnKind, ColumnProfile, Parsed
from hpsearch.data.columns.categorical import plain_levels, to_levels
from hpsearch.data.io.cells import Cells
from hpsearch.data.io.plain_cells import PlainCell

_SAMPLE_TEXTS = 1000
_SAMPLE_CHARACTERS = 500
_PART = re.compile(r"[^\W_]+")
_WORD = re.compile(r"(?<!\S)[^\W\d_]{2,}")
_LETTERS = re.compile(r"[^\W\d_]{2}")
_HASH = re.compile(r"[\da-f-]{8,}")
_DIGITS = re.compile(r"\d+")


class TextKind(ColumnKind):
    """What would otherwise be categorical, or an ID."""

    encoded_as = "text"
    has_graph = False

    def recognises(self, cells: Cells) -> bool:
        """Phrases. Those that repeat a good deal are levels, unless they are many and long."""
        sample, distinct = _sample(cells.texts), len(cells.texts)
        if distinct < FEW_LEVELS // 2 or distinct < cells.number_count():
            return False
        length = np.mean([text.count(" ") + 1 + _wide_characters(text) / 2 for text in sample])
        if 2 * distinct <= cells.present().sum():
            return bool(distinct > MOST_LEVELS and length >= 5)
        return bool(length >= 2.5 or np.mean([len(_WORD.findall(each)) for each in sample]) >= 1.5)

    def parse(self, column: str, cells: Cells, known: ColumnProfile) -> Parsed:
        """Ordered levels, by which a fingerprint tells text from the same cells as categories."""
        return to_levels(cells).as_ordered(), Counter()

    def parse_plain(self, cells: list[PlainCell], known: ColumnProfile) -> list[str | None]:
        return plain_levels(cells)


def are_mixed_codes(texts: Sequence[str]) -> bool:
    """Whether most have digits, and share a part with some of the others, as 3BHK-2019 does."""
    if len(texts) <= FEW_LEVELS:
        return False
    sample = _sample(texts)
    parts = [set(_PART.findall(text)) if _DIGITS.search(text) else set() for text in sample]
    # Digits and single letters recur by chance, and a prefix that all have says nothing.
    counts = Counter(part for own in parts for part in own if _LETTERS.search(part))
    least, most = max(3, len(sample) / 200), 0.9 * len(sample)
    shared = {part for part, count in counts.items() if least <= count <= most}
    return 2 * sum(len(own) > 1 and bool(own & shared) for own in parts) > len(sample)


def are_names(levels: Sequence[str]) -> bool:
    """Whether levels are neither numbered nor hashes, so that alike ones may act alike."""
    sample = _sample(levels)
    are_hashes = sum(bool(_HASH.fullmatch(level)) for level in sample) > 0.9 * len(sample)
    return not are_hashes and len({_DIGITS.sub("", level) for level in sample}) > 2


def _sample(texts: Sequence[str]) -> list[str]:
    drawn = np.random.default_rng(0).permutation(len(texts))[:_SAMPLE_TEXTS]
    return [texts[i][:_SAMPLE_CHARACTERS].casefold() for i in drawn.tolist()]


def _wide_characters(text: str) -> int:
    """Chinese and Japanese put no spaces between words."""
    return 0 if text.isascii() else sum(east_asian_width(each) == "W" for each in text)
