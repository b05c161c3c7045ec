"""Ctrl-C at the moments where Python would print a traceback."""

import subprocess
import sys

import pytest

PRELUDE = """
import atexit, runpy, signal, sys, time
def press():
    signal.raise_signal(signal.SIGINT)
def wrapped():
    try:
        press()
    except BaseException as error:
        raise ImportError("initialization failed") from error
class Finalised:
    def __del__(self):
        press()
def dropped():
    Finalised()
    time.sleep(60)
def on_import(act):
    waiting = [act]
    def hook(event, arguments):
        if event == "import" and arguments[0] == "typer" and waiting:
            waiting.pop()()
    sys.addaudithook(hook)
"""
ENTRIES = [
    "runpy.run_module('hpsearch', run_name='__main__')",
    "import hpsearch.cli as c; c.main()",
]


@pytest.mark.slow
@pytest.mark.parametrize("entry", ENTRIES, ids=["module", "script"])
@pytest.mark.parametrize(
    ("moment", "status", "said"),
    [
        ("on_import(press)", 130, "Interrupted."),
        ("on_import(wrapped)", 130, "Interrupted."),
        ("on_import(dropped)", 130, "Interrupted."),
        ("atexit.register(press)", 0, ""),
    ],
)
def test_ctrl_c_gives_no_traceback(entry, moment, status, said):
    command = [sys.executable, "-c", f"{PRELUDE}{moment}\n{entry}", "--help"]
    done = subprocess.run(command, capture_output=True, text=True)
    assert (done.returncode, done.stderr.strip()) == (status, said)
    assert ("Usage" in done.stdout) == (status == 0)
