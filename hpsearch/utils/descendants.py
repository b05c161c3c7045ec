"""Following the processes that a program starts, until the last has gone.

A killed process may hold its GPU for seconds, and whoever started it may have been killed too. So
what runs in a slot with a GPU is listed in a file, for the next user of the GPU to wait on.
"""

import fcntl
import os
import signal
import tempfile
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import psutil  # type: ignore[import-untyped]

LEDGER_VARIABLE = "HPSEARCH_SLOT"
"""The variable that names the `Ledger` of the slot that a process runs in."""
_PREFIX = "hpsearch-slot-"


class Descendants:
    """Some processes, each with the group that it leads. A number that is reused is told by age."""

    def __init__(self, ledger: str | None = None) -> None:
        self._ledger = ledger
        self._births: dict[int, float] = {}

    @classmethod
    def listed(cls, ledger: Path, text: str) -> "Descendants":
        found = cls(str(ledger))
        for line in text.splitlines():
            with suppress(ValueError):
                pid, birth, boot = line.split()
                if abs(float(boot) - psutil.boot_time()) < 60:  # The clock may have been set.
                    found._births[int(pid)] = float(birth)
        return found

    def add(self, pid: int) -> None:
        with suppress(psutil.Error, OSError):
            self._births[pid] = birth = _birth(pid)
            if self._ledger:
                with Path(self._ledger).open("a") as file:
                    file.write(f"{pid} {birth} {psutil.boot_time()}\n")

    def follow(self) -> None:
        """Add their descendants that have left the group, as those of torchrun do."""
        living = self.living()
        for pid in living:
            with suppress(psutil.Error):
                if (process := psutil.Process(pid)).ppid() not in living:
                    for child in process.children(recursive=True):
                        if child.pid not in living:
                            self.add(child.pid)

    def add_orphans(self) -> None:
        """Add those that nothing leads to but the slot's variable, which they have inherited."""
        for pid in set(psutil.pids() if self._ledger else ()) - {os.getpid(), *self._births}:
            with suppress(psutil.Error, OSError):
                if psutil.Process(pid).environ().get(LEDGER_VARIABLE) == self._ledger:
                    self.add(pid)

    def kill(self) -> set[int]:
        """Kill them all, and return those that have not gone yet."""
        self.add_orphans()
        self.send(signal.SIGKILL)
        return self.living()

    def living(self) -> set[int]:
        self._births = {pid: at for pid, at in self._births.items() if not _is_over(pid, at)}
        members = (pid for pid in psutil.pids() if self._holds(pid)) if self._births else ()
        return set(filter(_is_alive, members))

    def send(self, number: signal.Signals) -> None:
        """Signal those that are surely ours: that are still there, and their groups."""
        for pid, birth in self._births.items():
            with suppress(psutil.Error, OSError):
                if _is_same(pid, birth):
                    if (group := os.getpgid(pid)) == pid:
                        os.killpg(pid, number)
                    elif group not in self._births:
                        os.kill(pid, number)

    def _holds(self, pid: int) -> bool:
        with suppress(OSError):
            return pid in self._births or os.getpgid(pid) in self._births
        return False


def _birth(pid: int) -> float:
    return round(psutil.Process(pid).create_time() - psutil.boot_time(), 2)


def _is_same(pid: int, birth: float) -> bool:
    return abs(_birth(pid) - birth) < 1.5  # The time of the boot is known to a second.


def _is_over(pid: int, birth: float) -> bool:
    """Whether its group is empty too. The number of a group that has members is not reused."""
    with suppress(psutil.Error):
        return not _is_same(pid, birth)
    with suppress(OSError):
        os.killpg(pid, 0)
        return False
    return True


def _is_alive(pid: int) -> bool:
    """A zombie holds nothing, once its last thread has ended. Nobody may ever reap it."""
    with suppress(psutil.Error):
        process = psutil.Process(pid)
        return bool(process.status() != psutil.STATUS_ZOMBIE or process.num_threads() > 1)
    return False


class Ledger:
    """The file that lists a slot's processes. It is locked while the process that made it lives."""

    def __init__(self) -> None:
        self._descriptor, self.path = tempfile.mkstemp(prefix=_PREFIX)
        fcntl.flock(self._descriptor, fcntl.LOCK_EX)

    def release(self) -> None:
        """Leave it to whoever comes next, as this process's death would."""
        os.close(self._descriptor)


def left_behind() -> set[int]:
    """Kill what is listed in this user's ledgers that nobody holds, and return what still lives."""
    living: set[int] = set()
    for path, text in _released():
        living |= (own := Descendants.listed(path, text).kill())
        if not own:
            path.unlink(missing_ok=True)
    return living


def _released() -> Iterator[tuple[Path, str]]:
    for path in Path(tempfile.gettempdir()).glob(f"{_PREFIX}*"):
        with suppress(OSError, ValueError):
            if path.lstat().st_uid == os.getuid():
                with path.open() as file:
                    fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
                    if text := file.read():  # An empty one may be about to be locked.
                        yield path, text
