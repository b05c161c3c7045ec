"""Where compiled code goes when the install cannot be written to, or the cache is damaged."""

import errno
import os
import shutil
import subprocess
import sys
from pathlib import Path

import numba
import pytest

from hpsearch.nn import ensure_compiled, is_compiled, kernels
from hpsearch.nn.kernels.compiling import compile_ahead, entry_point

# The smallest kernel stands in for the epoch, which takes the same path but compiles for longer.
SCRIPT = """
import numpy as np
from hpsearch.nn.kernels.rng import shuffle
from hpsearch.nn.kernels.compiling import compile_ahead
order = np.arange(50)
compile_ahead([shuffle], lambda: shuffle(order, 1), lambda: print("compiling"))
shuffle(order, 1)
assert sorted(order) == list(range(50)) != list(order)
print("loaded" if shuffle.dispatcher.stats.cache_hits else "compiled")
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


def test_a_read_only_install_compiles_once_until_a_kernel_changes(run_read_only, tmp_path):
    assert run_read_only() == ["compiling", "compiled"]
    assert run_read_only() == ["loaded"]
    with (tmp_path / "site/hpsearch/nn/kernels/vectors.py").open("a") as other_file:
        other_file.write("# A new release.\n")
    assert run_read_only() == ["compiling", "compiled"]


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


def new_entry():
    """An entry point as a new process would have it."""

    def double(x):
        return 2 * x

    return entry_point(double)


def compiles():
    entry, notices = new_entry(), []
    compile_ahead([entry], lambda: entry(1), lambda: notices.append("compiling"))
    assert entry(21) == 42
    return bool(notices)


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
@pytest.mark.parametrize("ending", ["nbi", "nbc", "checksums"])
def test_a_damaged_cache_is_compiled_again_once(cache, ending, damage):
    assert compiles() and new_entry().is_stamped()
    DAMAGE[damage](*cache.rglob(f"*.{ending}"))
    assert not new_entry().is_stamped()
    assert compiles()
    assert not compiles()


def test_a_cache_may_be_damaged_while_in_use(cache):
    entry = new_entry()
    assert entry(1) == 2
    DAMAGE["cut"](*cache.rglob("*.nbi"))
    assert entry(0.25) == 0.5


def test_a_full_disk_costs_only_the_cache(cache, monkeypatch):
    def refuse(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    with monkeypatch.context() as full:
        full.setattr(os, "replace", refuse)
        assert compiles() and not new_entry().is_stamped()
    assert compiles()
    assert not compiles()
