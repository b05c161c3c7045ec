import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

HPSEARCH = [sys.executable, "-m", "hpsearch"]


def pytest_configure(config):
    """Compile once, before pytest-xdist starts processes that would each do so."""
    for name in ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"):
        os.environ.setdefault(name, "1")
    if not hasattr(config, "workerinput"):
        from hpsearch.nn import ensure_compiled

        ensure_compiled(lambda: None)


@pytest.fixture(scope="session")
def repository():
    return Path(__file__).parents[1]


@pytest.fixture
def in_tmp(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return tmp_path


@pytest.fixture
def write_study(in_tmp):
    """Write a mapping, or YAML text, as a study file in the working directory."""

    def write(study, name="study"):
        path = in_tmp / f"{name}.yaml"
        path.write_text(study if isinstance(study, str) else json.dumps(study))
        return path

    return write


@pytest.fixture
def hpsearch_process(in_tmp):
    """Run the command in a process of its own. It costs a few seconds of imports."""

    def run(*arguments, **options):
        command = [*HPSEARCH, *map(str, arguments)]
        return subprocess.run(command, capture_output=True, text=True, timeout=120, **options)

    return run


@pytest.fixture
def hpsearch_cli(in_tmp, capsys):
    """Run the command in this process, with the same result as `hpsearch_process`."""
    from hpsearch.cli import call

    def run(*arguments):
        capsys.readouterr()
        status = call(list(map(str, arguments)))
        return subprocess.CompletedProcess(arguments, status, *capsys.readouterr())

    return run


@pytest.fixture
def no_task_files(monkeypatch):
    """They only serve a later run, and writing them takes longer than training a tiny network."""
    monkeypatch.setattr("hpsearch.results.task_files.TaskFiles.put", lambda *arguments: None)


@pytest.fixture
def inline(monkeypatch, no_task_files):
    """Run trials in this process, which spares the start of workers."""
    from hpsearch.engines.inline import InlineEngine

    monkeypatch.setattr("hpsearch.run.start_engine", lambda spec: InlineEngine())
