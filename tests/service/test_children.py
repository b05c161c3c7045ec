"""The server's child processes."""

import re
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import httpx
import pytest

from hpsearch.service import children
from hpsearch.utils.errors import InputError


@pytest.mark.slow
def test_a_tool_that_takes_too_much_memory_is_ended(in_tmp, monkeypatch):
    Path("greedy.py").write_text("import time\nheld = b'x' * 100_000_000\ntime.sleep(600)")
    monkeypatch.setenv("PYTHONPATH", str(in_tmp))
    monkeypatch.setattr(children, "_LEAST_MEMORY", 50_000_000)
    with pytest.raises(InputError, match="of the server's memory"):
        children.run_module("greedy", [], in_tmp)


def test_two_tools_run_at_once_and_few_wait(in_tmp, monkeypatch, wait_for):
    running, may_end = [], threading.Event()

    def watched(process, memory):
        running.append(process)
        may_end.wait()
        return "", ""

    monkeypatch.setattr(children, "_watched", watched)
    with ThreadPoolExecutor(12) as pool:
        jobs = [pool.submit(children.run_module, "this", [], in_tmp) for _ in range(12)]
        wait_for(lambda: sum(each.done() for each in jobs) == 2 and len(running) >= 2)
        refused, at_once = [each.exception().status for each in jobs if each.done()], len(running)
        may_end.set()
    assert (refused, at_once, len(running)) == ([503, 503], 2, 10)


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux has subreapers")
def test_a_first_process_leaves_no_zombie_and_passes_on_sigterm(start, wait_for):
    import psutil

    prelude = (
        "import ctypes, os\n"
        "from hpsearch.model.server import http\n"
        "ctypes.CDLL(None).prctl(36, ctypes.c_ulong(1))\n"
        "def run(*arguments, run=http.run_until_stopped):\n"
        "    os.system('sleep 0.1 & echo $! > orphan')\n"
        "    run(*arguments)\n"
        "http.run_until_stopped = run"
    )
    server, orphan = start("serve", "service", "--port", 0, prelude=prelude), Path("orphan")
    server.wait_for(lambda: orphan.exists() and orphan.read_text())
    wait_for(lambda: not psutil.pid_exists(int(orphan.read_text())))
    assert httpx.get(re.search(r"http://[\d.:]+", server.output)[0] + "/health").is_success
    server.end_by(15, 0)
