"""Where compiled code goes when the install cannot be written to, or the cache is damaged."""

import ctypes
import errno
import os
import shutil
import signal
import subprocess
import sys
from functools import partial
from pathlib import Path

import numba
import numpy as np
import pytest
from filelock import FileLock

from hpsearch.nn import NetworkClassifier, NetworkRegressor, ensure_compiled, is_compiled, kernels
from hpsearch.nn.kernels.compiling import Routine, entry_point
from hpsearch.nn.kernels.records import Noise

SINGLE = np.dtype("float32")

# The smallest kernel stands in for the epoch, which takes the same path but compiles for longer.
SCRIPT = """
import numpy as np
from hpsearch.nn.kernels.rng import shuffle
order, single = np.arange(50), np.dtype("float32")
if not shuffle.is_ready(single):
    print("compiling")
shuffle[single](order, 1)
assert sorted(order) == list(range(50)) != list(order)
print("loaded" if shuffle[single].stats.cache_hits else "compiled")
"""


@pytest.fixture
def run_read_only(tmp_path):
    """Files stand where the caches would go, because permissions do not stop the superuser."""
    package = tmp_path / "site/hpsearch/nn/kernels"
    source = Path(kernels.__file__).parent
    shutil.copytree(source, package, ignore=shutil.ignore_patterns("__pycache__"))
    home, temporary = tmp_path / "home", tmp_path / "temporary"
    for file in (
        package / "__pycache__",
        home,
        *(package.parents[n] / "__init__.py" for n in (0, 1)),
    ):
        file.touch()
    temporary.mkdir()
    environment = {name: value for name, value in os.environ.items() if name != "NUMBA_CACHE_DIR"}
    environment |= {"HOME": str(home), "XDG_CACHE_HOME": str(home), "TMPDIR": str(temporary)}

    def run():
        command, site = [sys.executable, "-c", SCRIPT], tmp_path / "site"
        return subprocess.check_output(command, cwd=site, env=environment, text=True).split()

    return run


@pytest.mark.slow
def test_a_read_only_install_compiles_once_until_a_kernel_changes(run_read_only, tmp_path):
    assert run_read_only() == ["compiling", "compiled"]
    assert run_read_only() == ["loaded"]
    with (tmp_path / "site/hpsearch/nn/kernels/vectors.py").open("a") as other_file:
        other_file.write("# A new release.\n")
    assert run_read_only() == ["compiling", "compiled"]


@pytest.mark.slow
def test_a_cache_that_others_can_write_is_not_used(run_read_only, tmp_path):
    shared = tmp_path / f"temporary/hpsearch-kernels-{os.getuid()}"
    shared.mkdir()
    shared.chmod(0o777)
    assert run_read_only() == ["compiling", "compiled"]
    assert not list(shared.iterdir())


def test_compiled_kernels_are_not_announced_again():
    ensure_compiled(lambda: None)
    notices = []
    ensure_compiled(lambda: notices.append("compiling"))
    assert is_compiled() and not notices


@pytest.fixture
def cache(tmp_path, monkeypatch):
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    return tmp_path / "cache"


def double(x: float) -> float:
    return 2 * x


def compiles():
    """Whether a new process would compile."""
    entry = entry_point(double)
    was_ready = entry.is_ready(SINGLE)
    assert entry[SINGLE](21) == 42 and bool(entry[SINGLE].stats.cache_hits) == was_ready
    return not was_ready


def flip_a_bit(file):
    content = bytearray(file.read_bytes())
    content[len(content) // 8] ^= 1
    file.write_bytes(content)


DAMAGE = {
    "emptied": lambda file: file.write_bytes(b""),
    "cut": lambda file: file.write_bytes(file.read_bytes()[:20]),
    "flipped": flip_a_bit,
    "removed": Path.unlink,
    "made a folder": lambda file: (file.unlink(), file.mkdir()),
}


@pytest.mark.parametrize("damage", DAMAGE)
@pytest.mark.parametrize("ending", ["nbi", "nbc", "sums"])
def test_a_damaged_cache_is_compiled_again_once(cache, ending, damage):
    assert compiles() and not compiles()
    DAMAGE[damage](*cache.rglob(f"*.{ending}"))
    assert compiles()
    assert not compiles()


def test_a_cache_may_be_damaged_while_in_use(cache):
    assert compiles()
    entry = entry_point(double)
    assert entry.is_ready(SINGLE)
    DAMAGE["cut"](*cache.rglob("*.nbi"))
    assert entry[SINGLE](0.25) == 0.5


def test_a_process_passes_over_what_another_is_compiling(cache, monkeypatch):
    monkeypatch.setattr("hpsearch.nn.kernels.cache._LONGEST_WAIT", 0.05)
    assert compiles()
    (sums,) = cache.rglob("*.sums")
    sums.unlink()
    entry = entry_point(double)
    with FileLock(sums.with_suffix(".lock")):
        entry.load(SINGLE, wait=False)
        assert not entry.is_ready(SINGLE)
        assert entry[SINGLE](2) == 4  # The other is stuck, so this one compiles for itself.
    assert not sums.exists()


OPTIONS = [{}, {"activation": "tanh"}, {"max_norm": 1}, {"norm_limit": 1}]
OPTIONS += [{name: 0.1} for name in Noise._fields]


@pytest.mark.parametrize("options", OPTIONS, ids=str)
@pytest.mark.parametrize("X", [np.tri(200), np.tri(200)[:, 90:100]], ids=["lookup", "product"])
@pytest.mark.parametrize("kind", [NetworkClassifier, NetworkRegressor])
def test_a_fit_loads_every_routine_that_it_calls(monkeypatch, routines, kind, X, options):
    """Until it is asked for, each routine's pointer leads to a trap."""
    trapped, real, load = [], numba.float32, Routine.load

    def load_and_link(routine, dtype, wait=True):
        load(routine, dtype, wait)
        routine._link(dtype, routine._code[dtype])

    monkeypatch.setattr(Routine, "load", load_and_link)
    traps = [ctypes.CFUNCTYPE(None)(partial(trapped.append, each.__name__)) for each in routines]
    for routine, trap in zip(routines, traps, strict=True):
        routine._pointers[real].value = ctypes.cast(trap, ctypes.c_void_p).value
    try:
        kind(max_iter=1, **options).fit(X, np.arange(200) % 2).predict(X)
    finally:
        for routine in routines:
            if SINGLE in routine._code:
                routine._link(SINGLE, routine._code[SINGLE])
    assert not trapped


@pytest.fixture(scope="module")
def routines():
    modules = [each for name, each in sys.modules.items() if name.startswith(kernels.__name__)]
    return {each for module in modules for each in vars(module).values() if type(each) is Routine}


def test_a_full_disk_costs_only_the_cache(cache, monkeypatch):
    def refuse(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    with monkeypatch.context() as full:
        full.setattr(os, "replace", refuse)
        assert compiles()
    assert compiles()
    assert not compiles()


def test_ctrl_c_within_a_callback_of_the_compiler_is_not_lost():
    def unused(count: int) -> int:
        return count

    compiled = entry_point(unused)
    callback = ctypes.CFUNCTYPE(None)(lambda: signal.raise_signal(signal.SIGINT))
    compiled._cache(SINGLE).load = lambda compiler, wait: callback()
    with pytest.raises(KeyboardInterrupt):
        compiled.load(SINGLE)
    assert signal.getsignal(signal.SIGINT) is signal.default_int_handler
