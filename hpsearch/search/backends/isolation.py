"""A worker as the user's code finds it: like a process that has just started, in every trial."""

import gc
import logging
import os
import random
import signal
import sys
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

_IGNORED_BY_PYTHON = (signal.SIGPIPE, signal.SIGXFSZ)
_SIGNALS = sorted(set(signal.Signals) - {signal.SIGKILL, signal.SIGSTOP})


def forget_the_parent() -> None:
    """Undo what a new interpreter inherits from whoever starts it."""
    for number in _SIGNALS:
        if signal.getsignal(number) == signal.SIG_IGN and number not in _IGNORED_BY_PYTHON:
            is_interrupt = number == signal.SIGINT
            signal.signal(number, signal.default_int_handler if is_interrupt else signal.SIG_DFL)
    signal.pthread_sigmask(signal.SIG_SETMASK, [])
    for stream in (sys.stdout, sys.stderr):
        stream.reconfigure(line_buffering=True, write_through=False)  # type: ignore[union-attr]


@contextmanager
def unshown_warnings() -> Iterator[None]:
    """The filters stay as they are, since the user's code may go by them."""
    shown, warnings.showwarning = warnings.showwarning, lambda *_, **__: None
    try:
        yield
    finally:
        warnings.showwarning = shown


@contextmanager
def own_state(seed: int) -> Iterator[None]:
    """What a trial does to the state of the process ends with the trial."""
    with ExitStack() as stack:
        for part in (_environment, _interpreter, _signals, warnings.catch_warnings):
            stack.enter_context(part())
        # Or a trial's draws would depend on its worker, and on the trials before it there.
        random.seed(seed)
        if numpy := sys.modules.get("numpy"):
            numpy.random.seed(seed % 2**32)
            stack.enter_context(numpy.errstate(**numpy.geterr()))
        yield


@contextmanager
def _environment() -> Iterator[None]:
    variables, modules, directory = dict(os.environb), set(sys.modules), Path()
    with suppress(OSError):  # It may have been deleted.
        directory = Path.cwd()
    os.umask(mask := os.umask(0o077))
    try:
        yield
    finally:
        os.umask(mask)
        with suppress(OSError):
            os.chdir(directory)
        if os.environb != variables:
            for name in os.environb.keys() - variables.keys():
                del os.environb[name]
            os.environb.update(variables)
            # One of these may set a variable as it is imported, and so must be imported again.
            for module in filter(_is_the_users, sys.modules.keys() - modules):
                del sys.modules[module]


def _is_the_users(module: str) -> bool:
    """Whether it is a lone module, or in a plain package, that is not installed."""
    spec = getattr(sys.modules.get(module.partition(".")[0]), "__spec__", None)
    file = Path(getattr(spec, "origin", None) or "")
    is_installed = {"site-packages", "dist-packages"} & set(file.parts)
    is_standard = module.partition(".")[0] in sys.stdlib_module_names
    return file.suffix == ".py" and not (is_installed or is_standard or module[:8] == "hpsearch")


@contextmanager
def _interpreter() -> Iterator[None]:
    arguments, streams = list(sys.argv), (sys.stdin, sys.stdout, sys.stderr)
    collects, thresholds = gc.isenabled(), gc.get_threshold()
    root = logging.getLogger()
    handlers, level, disabled = list(root.handlers), root.level, root.manager.disable
    try:
        yield
    finally:
        sys.argv, (sys.stdin, sys.stdout, sys.stderr) = arguments, streams
        if sys.stdin.closed:  # As `exit()` leaves it.
            sys.stdin = Path(os.devnull).open()  # noqa: SIM115
        gc.set_threshold(*thresholds)
        (gc.enable if collects else gc.disable)()
        # Or a later trial's `basicConfig` would log to this one's file.
        root.handlers[:] = handlers
        root.setLevel(level)
        logging.disable(disabled)


@contextmanager
def _signals() -> Iterator[None]:
    handlers = {number: signal.getsignal(number) for number in _SIGNALS}
    blocked = signal.pthread_sigmask(signal.SIG_BLOCK, [])
    try:
        yield
    finally:
        signal.alarm(0)
        for number, handler in handlers.items():
            if handler is not None and signal.getsignal(number) != handler:
                signal.signal(number, handler)
        signal.pthread_sigmask(signal.SIG_SETMASK, blocked)
