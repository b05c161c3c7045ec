"""`spelling_hashes` as a graph, so that a file knows rare levels without holding their names.

No standard operator hashes text, so this takes onnxruntime's MurmurHash3.
"""

import numpy as np

from hpsearch.data.columns.hashing import MODULUS, SEEDS
from hpsearch.model.onnx.graph import Value

DOMAIN = "com.microsoft"
_BLANKS = ("\t", "\xa0", " ")
_WHOLE_NUMBER = r" *[+-]?\d{1,15}(?:\.0*)? *"


def respelt(text: Value) -> Value:
    """With 07 and 7.0 as 7."""
    is_whole = text.test("RegexFullMatch", pattern=_WHOLE_NUMBER)
    numbers = text.unless(is_whole.test("Not"), "0").to(np.float64).to(np.int64)
    return text.unless(is_whole, numbers.to(object))


def hash_of(text: Value) -> Value:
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
        options = {"dtype": np.int32, "domain": DOMAIN, "seed": seed, "positive": 0}
        own = words.then("MurmurHash3", **options).then("BitwiseXor", places)
        placed = own.then("MurmurHash3", **options) * is_word
        sums.append(placed.to(np.int64).row_sums().then("Mod", MODULUS))
    return sums[0] * MODULUS + sums[1]
