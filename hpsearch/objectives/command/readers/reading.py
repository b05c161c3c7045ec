"""One trial's reports, from wherever the study or the program puts them."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from hpsearch.objectives.command.readers.base import BadReportError, Reader, Row, Steps
from hpsearch.objectives.command.readers.files import EventReader, FileReader
from hpsearch.objectives.command.readers.printed import PatternReader, PlainReader
from hpsearch.objectives.command.report_lines import ReportLines
from hpsearch.spec.report import ReportSpec

_MOST_HELD = 10_000


def reader_for(report: ReportSpec, path: Path, names: Sequence[str]) -> Reader:
    if report.pattern:
        return PatternReader(report.pattern, names)
    return FileReader(path, names) if report.file else EventReader(path, names, report.step)


class Reading:
    """Reports from a `reader`. Unless that was asked for, `hpsearch:` lines outrank it.

    A program that prints such lines often prints its scores in other ways too, and first. So where
    `has_tags` says that its code holds the tag, the reader is heard only at the end, if no such
    line came. Where that is unknown, only the reader's errors wait. The rest is for `Steps`.
    """

    def __init__(
        self,
        names: Sequence[str],
        reader: Reader | None = None,
        report: ReportSpec | None = None,
        has_tags: bool | None = None,
        after: int = 0,
        marker: Path | None = None,
        end: int | None = None,
    ) -> None:
        self.reader, self.metric = reader or PlainReader(names), names[0]
        self.tagged = None if report else ReportLines(names[0])
        self._steps = Steps(names[0], report.step if report else None, after, marker, end)
        self._has_tags = False if report else has_tags
        self._held: list[Row] = []
        self._error: BadReportError | None = None
        self.has_tagged_lines = self.is_tagged = False
        """Whether any `hpsearch:` line has come, and whether one had the metric."""

    @property
    def source(self) -> str:
        return "" if self.is_tagged else self.reader.source

    @property
    def was_held(self) -> bool:
        return bool(self.source) and len(self._held) > 1

    def read(self, text: str, is_last: bool = False) -> Iterator[Row]:
        for report in self.tagged.read(text, is_last) if self.tagged else ():
            self.has_tagged_lines = True
            self.is_tagged = self.is_tagged or self.metric in report
            yield report
        if self.is_tagged:
            return
        try:
            for row in () if self._error else self.reader.read(text, is_last):
                if self._has_tags:
                    self._held[_MOST_HELD:] = [self._steps(row)]  # The last one is the score.
                else:
                    yield self._steps(row)
        except BadReportError as error:
            self._error = error
        if self._error and (is_last or self._has_tags is False):
            raise self._error
        if is_last:
            yield from self._held
