"""Scores in what a program prints: as NAME=number, or as the study's own pattern has them."""

import re
from collections import deque
from collections.abc import Iterator, Sequence
from decimal import Decimal
from typing import NamedTuple

from hpsearch.objectives.command.readers.base import NUMBER, BadReportError, Reader, Row, number_in
from hpsearch.objectives.command.readers.frames import Line, Lines
from hpsearch.spec.report import group_for

_SIGN = r"""['"]?\s*[=:│]\s*"""
_START = r"(?<!\w)(?<!\w[/.@-])(?<!--)"
_ANY_PAIR = re.compile(rf"(?<![\w/.@-])(?!epoch|step|iter|batch)[\w/.@-]+{_SIGN}{NUMBER}")
_STEP = re.compile(
    r"(?i)(?<![\w/])(?:global.)?(?:step|iter(?:ation)?)[\s'\"=:#\[]{0,5}(\d+)(?!\.\d)"
)
_MEANT_AS_A_TAG = re.compile(r"(?i)(?<!/)hpsearch *:|\bhps[a-z]{4,6}\W*\{")
_WORD = re.compile(r"\b[a-z]+\b")
_OF_A_DATE = set(
    "jan feb mar apr may jun jul aug sep oct nov dec mon tue wed thu fri sat sun am pm".split()  # noqa: SIM905
)
_SPLIT = re.compile(r"\b(?:(tr)ain(?:ing)?|(val)(?:id\w*|\b)|(eval)\w*|(test)(?:ing)?|(dev))\b")
_ASIDE = re.compile(
    r"\b(?:best|lowest|highest|(?<!\d )min(?:imum)?|max(?:imum)?|previous|prev|initial|baseline"
    r"|target)(?: [a-z]+){0,2}[\s:(]*$"
)
_LOADED = re.compile(
    r"\b(?:(?:resum|restor)(?:ed|ing)|(?:re)?loaded|loading(?: \w+)? (?:checkpoint|model))\b"
)
_FINAL = re.compile(r"\b(?:final|finished|done|result|results)\b")
_MOST_REMEMBERED = 1000


class _Score(NamedTuple):
    line: Line
    text: str
    before: str
    """What stands before the name, in lower case."""
    splits: frozenset[str]
    words: frozenset[str]
    step: float | None

    def repeats(self, other: "_Score") -> bool:
        """Whether the two are one number, as far as the shorter goes."""
        ours, theirs = Decimal(self.text), Decimal(other.text)
        if not (ours.is_finite() and theirs.is_finite()):
            return False
        digit = max(int(each.as_tuple().exponent) for each in (ours, theirs))
        return abs(float(ours) - float(theirs)) <= (0.501 * 10.0**digit if digit < 0 else 0)


def pattern_line(before: str, label: str, name: str) -> str:
    """The study's line that reads the number after a `label`. `before` is a pattern itself."""
    label = re.sub(r"([\\.^$*+?{}()\[\]|])", r"\\\1", label.rstrip())
    pattern = rf"{before}\b{label}\s*(?P<{group_for(name)}>[-+]?[\d.]*\d(?:e[-+]?\d+)?|nan)"
    return "  report: {pattern: '" + pattern.replace("'", "''") + "'}"


def _likelihood(before: str) -> int:
    """How likely a number is the one to tune, by the last split that is named before it."""
    split = ["", *map("".join, _SPLIT.findall(before.lower()))][-1]
    return {"tr": 0, "": 1, "test": 2}.get(split, 3)


class _Series:
    """The numbers under one name. Two kinds of line that disagree are never mixed."""

    def __init__(self, name: str) -> None:
        self.name = name
        self._pair = re.compile(rf"(?i){_START}{re.escape(name)}{_SIGN}{NUMBER}")
        self._lines = Lines(lambda text: [each["number"] for each in self._pair.finditer(text)])
        self._taken: deque[_Score] = deque(maxlen=_MOST_REMEMBERED)
        self._kinds: set[frozenset[str]] = set()
        self._aside: _Score | None = None
        self.line = ""

    def read(self, text: str, is_last: bool) -> Iterator[Row]:
        for line in self._lines.read(text, is_last):
            if not _MEANT_AS_A_TAG.search(line.text) and (score := self._score(line)):
                yield from self._take(score)
        if is_last and self._aside and not self._taken:
            self.line = self._aside.line.text
            yield {self.name: float(self._aside.text), "step": None}

    def _score(self, line: Line) -> _Score | None:
        scores, start = [], 0
        rest = _ANY_PAIR.sub(" ", line.text.lower())
        splits = frozenset("".join(each) for each in _SPLIT.findall(rest))
        for found in self._pair.finditer(line.text):
            before, start = line.text[start : found.start()].lower(), found.end()
            words = _WORD.findall(_ANY_PAIR.sub(" ", line.text[: found.start()].lower()))
            kind = frozenset() if line.is_bar else frozenset(words) - _OF_A_DATE
            step = float(own[1]) if not line.is_bar and (own := _STEP.search(line.text)) else None
            score = _Score(line, found["number"], before, splits, kind, step)
            if _ASIDE.search(before) or (_LOADED.search(rest) and self._may_be_old(score)):
                self._aside = score
            else:
                scores.append(score)
        if len({each.text for each in scores}) > 1:
            raise BadReportError(f"a line has two numbers called '{self.name}'", *self._told(score))
        return scores[0] if scores else None

    def _may_be_old(self, score: _Score) -> bool:
        """A checkpoint's score comes first. A line that comes again with another is an epoch's."""
        aside = self._aside
        return not (
            self._taken or (aside and aside.words == score.words and not score.repeats(aside))
        )

    def _take(self, score: _Score) -> Iterator[Row]:
        last, line = self._taken[-1] if self._taken else None, score.line
        row: Row = {"epoch": line.epoch, "step": score.step}
        row = {name: each for name, each in row.items() if each is not None}
        if last and line.is_bar and not last.line.is_bar:
            return  # A line that is printed to stay outranks a bar's running value.
        is_unlike = last and (score.splits, score.words) != (last.splits, last.words)
        if last and is_unlike and line.is_bar == last.line.is_bar:
            is_next = bool(row) and (line.epoch, score.step) != (last.line.epoch, last.step)
            has_two_splits = score.splits and last.splits and score.splits != last.splits
            if _FINAL.search(score.before) and score.splits <= last.splits:
                row = {"step": None}
            elif not (has_two_splits or is_next) and any(map(score.repeats, self._taken)):
                self._kinds.add(score.words)
                return
            elif score.splits != last.splits or not (is_next or self._are_alike(last, score)):
                raise self._ambiguity(last, score)
        self._taken.append(score)
        self.line = line.text
        yield row | {self.name: float(score.text)}

    def _are_alike(self, last: _Score, score: _Score) -> bool:
        """A kind of line that has repeated another's number is the same series."""
        return bool(self._kinds & {last.words, score.words})

    def _ambiguity(self, *scores: _Score) -> BadReportError:
        cause = f"two kinds of line have a number called '{self.name}'"
        return BadReportError(cause, *self._told(*scores))

    def _told(self, *scores: _Score) -> list[str]:
        """Their lines, and a pattern for the one that is likeliest to be meant."""
        found = [at for each in scores for at in self._pair.finditer(each.line.text)]
        befores = {at: _ANY_PAIR.sub(" ", at.string[: at.start()]) for at in found}
        at = max(found, key=lambda each: _likelihood(befores[each]))
        others = " ".join(before for each, before in befores.items() if each is not at).split()
        own = [word for word in befores[at].split() if word not in others]
        word = re.findall(r"(?i)\b[a-z]+\b", " ".join(own))
        word.sort(key=lambda each: not _SPLIT.match(each.lower()))
        label = rf"\b{word[0]}\b.*?" if word else "^"
        paste = pattern_line(label, at.string[at.start() : at.start("number")], self.name)
        lines = [f"  {each.line.text}" for each in scores]
        return [*lines, f"Say which is meant. For the {at['number']}, add:", paste]


class PlainReader(Reader):
    def __init__(self, names: Sequence[str]) -> None:
        self._series = [_Series(name) for name in names]

    def read(self, text: str, is_last: bool) -> Iterator[Row]:
        # Line by line, and the first metric last, so that a step comes with the other values.
        for piece in [*text.splitlines(keepends=True), *[""] * is_last]:
            for series in reversed(self._series):
                for row in series.read(piece, not piece):
                    line = self._series[0].line
                    self.source = line and f"lines such as: {line}"
                    yield row if series is self._series[0] else {series.name: row[series.name]}

    def lack(self) -> str:
        name = self._series[0].name
        return f'the program printed no report, such as {name}=0.5 or hpsearch: {{"{name}": 0.5}}'


class PatternReader(Reader):
    def __init__(self, pattern: str, names: Sequence[str]) -> None:
        self._pattern, self._metric = re.compile(pattern), names[0]
        self._names = {group_for(name): name for name in names}
        self._lines, self._known = Lines(self._values), dict[str, float | str]()

    def read(self, text: str, is_last: bool) -> Iterator[Row]:
        for line in self._lines.read(text, is_last):
            row = self._values(line.text)
            if self._metric not in row:  # The step may have a line of its own.
                self._known |= row
                yield row
                continue
            self.source = f"lines such as: {line.text}"
            if isinstance(row[self._metric], str):
                raise BadReportError(f"`report.pattern` took text for '{self._metric}'", line.text)
            row = self._known | row
            if line.is_bar and line.epoch is not None:  # The frame may be the next epoch's first.
                row = {name: each for name, each in row.items() if name != "step"}
                row["epoch"] = line.epoch
            yield row

    def lack(self) -> str:
        return f"no line of the program's output matches `report.pattern` with '{self._metric}'"

    def _values(self, text: str) -> Row:
        return {
            self._names.get(group, group): number_in(each)
            for found in self._pattern.finditer(text)
            for group, each in found.groupdict().items()
            if each
        }
