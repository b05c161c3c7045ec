"""Keeping the values of environment variables out of what a program prints."""

import json
import os
import re
import shlex
from collections.abc import Mapping
from urllib.parse import quote, quote_plus

# Below these lengths a value, such as a GPU's number, turns up by chance: in a word, or as one.
_ANYWHERE, _AS_A_WORD = 8, 4


class Mask:
    """Puts `$NAME` for each variable's value, in the spellings that programs echo."""

    def __init__(self, variables: Mapping[str, str]) -> None:
        self._names = {
            os.fsencode(spelling): name
            for name, value in variables.items()
            for spelling in _spellings(value)
        }
        longest_first = sorted(self._names, key=len, reverse=True)
        self._longest = len(longest_first[0]) if longest_first else 0
        self._pattern = re.compile(b"|".join(map(_pattern, longest_first)) or b"(?!)")

    def __call__(self, text: str) -> str:
        return os.fsdecode(self.over(os.fsencode(text)))

    def over(self, text: bytes) -> bytes:
        if not self._names:
            return text
        return self._pattern.sub(lambda found: f"${self._names[found[0]]}".encode(), text)

    def is_value(self, text: str) -> bool:
        return len(text) >= _AS_A_WORD and text.encode(errors="replace") in self._names

    def settled(self, text: bytes) -> int:
        """The length of a stream's text that can be masked without knowing what follows."""
        end = max(text.rfind(b"\n") + 1, len(text) - self._longest)
        found = self._pattern.finditer(text) if end < len(text) else ()
        return next((each.start() for each in found if each.start() < end < each.end()), end)


def _spellings(value: str) -> set[str]:
    raw = os.fsencode(value)
    escaped = [
        repr(value)[1:-1],
        repr(f'"{value}')[2:-1],  # Among both kinds of quote.
        repr(raw)[2:-1],
        json.dumps(value)[1:-1],
        json.dumps(value, ensure_ascii=False)[1:-1],
        shlex.quote(f" {value}")[2:-1],
        value.replace("'", r"'\''"),
        quote(raw),
        quote(raw, safe=""),
        quote_plus(raw),
        *((value.upper(), value.lower()) if len(value) >= _ANYWHERE else ()),
    ]
    return {line.strip() for each in (value, *escaped) for line in each.splitlines()} - {""}


def _pattern(spelling: bytes) -> bytes:
    if len(spelling) >= _ANYWHERE:
        return re.escape(spelling)
    # `-pVALUE` is how a short option takes one.
    before = rb"(?:(?<![^\W_])(?<!\d\.)|(?<=-\w))" if len(spelling) >= _AS_A_WORD else rb"(?<==)"
    return before + re.escape(spelling) + rb"(?![^\W_]|\.\d)"
