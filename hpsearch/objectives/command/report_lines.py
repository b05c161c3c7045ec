"""Finding the reports in what a program prints."""

import ast
import json
import math
import re
import warnings
from collections import deque
from collections.abc import Generator, Iterator
from contextlib import suppress
from typing import Any

from hpsearch.utils import clock

MAX_REPORT = 64 * 1024
_TAG = r"(?<!/)hpsearch(?:[ \t]*:|\]?[ \t=]*(?=\{))"
_TAGGED = re.compile(f"(?i){_TAG}")
_TOKEN = re.compile(rf"(?i)({_TAG})[ \t]*(\{{)?|\{{")
_IN_OBJECT = re.compile(rf"""(?i)"(?:[^"\\\n]|\\.)*+"|'(?:[^'\\\n]|\\.)*+'|([{{}}]|{_TAG})""")
_ANGLED = re.compile(r"<tf\.Tensor:[^<>]*numpy=([^<>]*)>|<[^<>]*>")
_WRAPPER = re.compile(r"(?i)(\w+\.)*(u?int\d*|b?float\d*|double|\w*tensor|\w*array|decimal)")
_NOT_FINITE = re.compile(r"(?i)(\w+\.)?(nan|inf(inity)?)")
_NO_OBJECT = "what follows `hpsearch:` is not a JSON object"
_QUOTES = ("'", '"', "`")
_SECONDS_FOR_AN_OBJECT = 10.0


class UnreadableError(Exception):
    """A report that cannot be read. The arguments are the reason and the line."""


class ReportLines:
    """A report is the tag and an object.

    Unbuffered processes print the two apart, so that another's output may come between them. A tag
    that stands alone therefore waits a while for an object that has no tag.
    """

    def __init__(self, metric: str) -> None:
        self._metric, self._unread, self._before = metric, "", ""
        # Each tag's deadline and, if it can be nothing but a report's, its line.
        self._waiting: deque[tuple[float, str]] = deque(maxlen=1000)
        self._doubt: UnreadableError | None = None
        self.passed_over: UnreadableError | None = None
        """The last report in mid-line that could not be read, where a later one could."""
        self.nearest: UnreadableError | None = None
        """The last line that only looked like a report."""

    def read(self, text: str, is_last: bool = False) -> Iterator[dict[str, Any]]:
        """The reports that `text` completes."""
        text = self._unread + text.replace("\r", "\n")
        end = len(text) if is_last else text.rfind("\n") + 1
        done = yield from self._scan(text[:end], is_last)
        self._unread = text[done:][-MAX_REPORT:]
        while self._waiting and (is_last or self._waiting[0][0] < clock.now()):
            if line := self._waiting.popleft()[1]:
                raise UnreadableError(_NO_OBJECT, line)
        if is_last and self._doubt:
            raise self._doubt

    def _scan(self, text: str, is_last: bool) -> Generator[dict[str, Any], None, int]:
        """Yield the reports, and return how much of the text is done with."""
        position = 0
        while token := _TOKEN.search(text, position):
            (start, position), (tag, brace) = token.span(), token.groups()
            line_start = text.rfind("\n", 0, start) + 1
            before, self._before = self._before + text[line_start:start], ""
            line = text[line_start : stop if (stop := text.find("\n", start)) >= 0 else None]
            if not tag:
                end = _end_of_object(text, start, line_start + len(line))
                if end and self._waiting:
                    yield from self._awaited(text[start:end], before)
                elif self._metric in line and not _TAGGED.search(line):
                    self.nearest = UnreadableError("it lacks the tag `hpsearch:`", line)
                elif end and _TAGGED.search(text, start, end):  # As a JSON log's message.
                    self.nearest = UnreadableError("it is in quotes", line)
                later = _TAGGED.search(text, position, line_start + len(line))
                position = end or (later.start() if later else line_start + len(line))
            elif before.endswith(_QUOTES):  # As in a traceback's source, or a shell's trace.
                self.nearest = UnreadableError("it is in quotes", line)
            elif not brace:
                self.nearest = UnreadableError(_NO_OBJECT, line)
                deadline = clock.now() + _SECONDS_FOR_AN_OBJECT
                self._waiting.append((deadline, "" if before.strip() else line))
            else:
                end = _end_of_object(text, position - 1, len(text))
                if end is None and not is_last and len(text) - start < MAX_REPORT // 2:
                    self._before = before  # It may go on in the next lines.
                    return start
                yield from self._tagged(text[position - 1 : end] if end else "", before, line)
                position = end or position
        return len(text)

    def _tagged(self, text: str, before: str, line: str) -> Iterator[dict[str, Any]]:
        try:
            report = _parsed(text)
        except ValueError as error:
            if not before.strip():
                raise UnreadableError(str(error), line) from None
            self.nearest = UnreadableError(str(error), line)
            if not any(before.count(quote) % 2 for quote in _QUOTES):
                self._doubt = self.nearest
        else:
            if self._metric in report:
                self.passed_over, self._doubt = self._doubt or self.passed_over, None
            yield report

    def _awaited(self, text: str, before: str) -> Iterator[dict[str, Any]]:
        with suppress(ValueError):
            report = _parsed(text)
            if report.keys() & {self._metric, "step"} or not before.strip():
                self._waiting.popleft()
                yield report


def _end_of_object(text: str, start: int, stop: int) -> int | None:
    """The object's end: None if it may yet come, and 0 if another report comes first."""
    depth = 0
    for found in _IN_OBJECT.finditer(text, start, stop):
        if found[1] and len(found[1]) > 1:
            return 0
        depth += {"{": 1, "}": -1}.get(found[1], 0)
        if not depth:
            return found.end()
    return None


def _parsed(text: str) -> dict[str, Any]:
    """A report from JSON, or from a mapping as Python prints it. Nothing is evaluated."""
    if not text:
        raise ValueError("its closing brace is missing")
    try:
        return json.loads(text)
    except (ValueError, RecursionError) as error:
        reason = getattr(error, "msg", "it is too large")
    with suppress(SyntaxError, ValueError, RecursionError, MemoryError):
        with warnings.catch_warnings(action="ignore"):
            tree = ast.parse(_ANGLED.sub(lambda found: found[1] or "_", text), mode="eval").body
        if isinstance(tree, ast.Dict) and all(tree.keys):
            return {str(_value(k)): _value(v) for k, v in zip(tree.keys, tree.values, strict=True)}
    raise ValueError(f"it is not a JSON object ({reason})")


def _value(node: Any) -> Any:
    """A number if it spells one, as `np.float64(0.3)` and `-nan` do, and otherwise its text."""
    match node:
        case ast.Constant(value):
            return value
        case ast.UnaryOp(ast.USub() | ast.UAdd() as sign, operand):
            if isinstance(number := _value(operand), int | float):
                return -number if isinstance(sign, ast.USub) else number
        case ast.Call(function, [argument]) if _WRAPPER.fullmatch(ast.unparse(function)):
            while isinstance(argument, ast.List) and len(argument.elts) == 1:
                argument = argument.elts[0]
            with suppress(ValueError):
                return float(inner) if isinstance(inner := _value(argument), str) else inner
    text = ast.unparse(node)
    return math.nan if _NOT_FINITE.fullmatch(text) else text
