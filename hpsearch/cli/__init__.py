"""The command line: parse, call, print, exit status.

Imports wait, so that --help is quick and Ctrl-C is handled from the first moment.
"""

import gc
import os
import signal
import sys

_SIGNALS = (signal.SIGINT, signal.SIGTERM)


class _Interrupted(BaseException):
    """Ctrl-C. Some estimators swallow a KeyboardInterrupt, and Typer takes one for its own."""


def main() -> None:
    arguments, sys.argv = sys.argv[1:], sys.argv[:1]  # The user's code may parse `sys.argv`.
    try:
        _on_signals(_interrupt)
        gc.set_threshold(50_000)  # At the default, collections take a tenth of the start-up.
        sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
        if arguments[:1] == ["run"] and not {"-h", "--help"} & set(arguments):
            from hpsearch.search.backends import fork_server

            fork_server.start_early()
        status = call(arguments)
        if _was_interrupted():
            raise _Interrupted
        _flush()
        _on_signals(lambda *_: os._exit(status))  # The work is done: only the exit is cut short.
    except BaseException:
        # An import or a compiled library may have turned our exception into one of its own.
        if not _was_interrupted():
            _on_signals(signal.SIG_DFL)
            raise
        signal.alarm(0)
        resumes = arguments[:1] == ["run"]
        advice = " Finished trials are kept: run the same command to go on." if resumes else ""
        try:
            _flush()
            print(f"\nInterrupted.{advice}", file=sys.stderr, flush=True)
        finally:
            os._exit(130)  # A thread may be deep in a fit, and nothing is left to save.
    gc.freeze()  # Or the last collection takes a second.
    sys.exit(status)


def call(arguments: list[str]) -> int:
    """Run a command, and return its exit status."""
    from hpsearch.cli.commands import app
    from hpsearch.cli.common import tell
    from hpsearch.utils.errors import InputError, SearchError

    try:
        app(arguments, prog_name="hpsearch")
    except (InputError, SearchError) as error:
        if _was_interrupted():
            raise
        tell(f"Error: {error}")
        return 2 if isinstance(error, InputError) else 1
    except SystemExit as stop:
        return int(stop.code or 0)
    return 0


def _on_signals(handler: "signal._HANDLER") -> None:
    for number in _SIGNALS:
        signal.signal(number, handler)


def _interrupt(number: int, frame: object) -> None:
    # A second signal must not cut short the saving of finished trials, which is bounded.
    _on_signals(signal.SIG_IGN)
    # The exception may be swallowed, so it comes again if we are still here.
    signal.signal(signal.SIGALRM, _interrupt)
    signal.alarm(10)
    sys.unraisablehook = _interrupt_again
    sys.excepthook = lambda *_: None  # Compiled modules print what breaks their import.
    raise _Interrupted


def _interrupt_again(dropped: "sys.UnraisableHookArgs") -> None:
    """Python prints and drops an exception that lands in a finaliser or a callback."""
    if dropped.exc_type is _Interrupted:
        signal.setitimer(signal.ITIMER_REAL, 0.01)


def _was_interrupted() -> bool:
    return signal.getsignal(signal.SIGALRM) is _interrupt


def _flush() -> None:
    from contextlib import suppress

    with suppress(OSError):
        sys.stdout.flush()
