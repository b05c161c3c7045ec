"""A program's output as lines, with each progress bar boiled down to one line an epoch."""

import re
from collections.abc import Callable, Iterator
from typing import NamedTuple

_LONGEST_LINE = 8192
_BREAK = re.compile(r"[\r\n\x08]+")
# What is printed while tqdm's bar stands comes right after it.
_END_OF_TQDM = re.compile(r"\[\d+:\d\d[^\]]{0,40}(?:\w/s|s/\w)[^\]]{0,999}\]")
_BAR = re.compile(
    r"\d%\||\| *\d+/[\d?]+ \[|[━─╸╺█]{3}|\[[=>.]{10,}\]"
    r"|\b\d\w* \[\d+:\d\d.{,40}(/s|s/)"
)
_DONE = re.compile(r"(?<![\d.])(\d+)/(\d+|\?|Unknown|--)")
_EPOCH = r"(?i)(?<!\w)(?<!best )epoch\W{0,5}?(\d+(?:\.\d+)?)(?![\d.]*%)(?: ?/ ?-?\d+)?"
EPOCH, _HEADING = re.compile(_EPOCH), re.compile(r"(?i)\W*epoch")
_OVER_EPOCHS = re.compile(r"(?i)^\W*epochs?\W*\d+%|epochs?/s|s/epoch")


class Line(NamedTuple):
    text: str
    epoch: float | None
    """Its own or, as in Keras, that of the last heading."""
    is_bar: bool = False


class Lines:
    """Cuts text into lines. Those that `shows` accepts are passed on.

    A bar is drawn many times an epoch, and Lightning's shows the last epoch's validation score
    until nearly the end. So an epoch's line is its bar's last frame, or the next epoch's first.
    """

    def __init__(self, shows: Callable[[str], object]) -> None:
        self._shows, self._unread = shows, ""
        self._heading: float | None = None
        self._epoch: float | None = None
        """That of the bar."""
        self._frame, self._is_full = "", False

    def read(self, text: str, is_last: bool) -> Iterator[Line]:
        *whole, rest = _BREAK.split(self._unread + text + "\n" * is_last)
        self._unread = rest[-_LONGEST_LINE:]
        for each in whole:
            each = each[-_LONGEST_LINE:]
            cut = found.end() if (found := _END_OF_TQDM.search(each)) else 0
            for part in filter(str.strip, (each[:cut], each[cut:])):
                yield from self._take(part.strip())
        if is_last:
            yield from self._close()

    def _take(self, text: str) -> Iterator[Line]:
        own = float(found[1]) if (found := EPOCH.search(text)) else None
        if _BAR.search(text) and (done := _DONE.search(EPOCH.sub("", text))):
            yield from self._draw(text, own, int(done[1]), done[1] == done[2])
            return
        if own is not None and _HEADING.match(text):
            if own != self._epoch:
                yield from self._close()
            self._heading = own
        if self._shows(text):
            yield Line(text, self._heading if own is None else own)

    def _draw(self, text: str, own: float | None, done: int, is_full: bool) -> Iterator[Line]:
        if "%|" in text and not text.endswith(
            "]"
        ):  # Cut to the terminal's width, maybe mid-number.
            text = text.rpartition(" ")[0]
        shown, epoch = self._shows(text), self._heading if own is None else own
        if own is None and not shown:  # Another bar, such as that of validation.
            return
        if _OVER_EPOCHS.search(text):  # Its count lags, so each new value is taken for an epoch.
            if shown != self._shows(self._frame):
                yield from self._close()
            self._frame = text
            return
        if epoch != self._epoch:
            is_carried = shown and (not done or ("v_num" in text and not is_full))
            if is_carried and self._epoch is not None:
                self._frame = text
            yield from self._close()
        elif self._is_full and not is_full and own is None:
            yield from self._close()
        self._epoch = epoch
        if shown and done:
            self._frame, self._is_full = text, is_full

    def _close(self) -> Iterator[Line]:
        frame, self._frame, self._is_full = self._frame, "", False
        if frame:
            yield Line(frame, self._epoch, is_bar=True)
