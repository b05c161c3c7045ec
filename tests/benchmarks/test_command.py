"""The command that lists and runs the benchmarks."""

import ast
import re
import subprocess
import sys
from importlib import import_module


def benchmarks(repository, *arguments):
    command = [sys.executable, "-m", "benchmarks", *arguments]
    return subprocess.run(command, cwd=repository, capture_output=True, text=True)


def test_every_benchmark_that_the_manual_names_is_listed(repository):
    listed = {line.split()[0] for line in benchmarks(repository).stdout.splitlines()[2:]}
    manual = "".join(page.read_text() for page in (repository / "docs").rglob("*.md"))
    assert {"training", "accuracy"} <= listed
    assert set(re.findall(r"python -m benchmarks ([a-z_]+)", manual)) <= listed


def test_an_unknown_benchmark_is_refused_with_the_choices(repository):
    done = benchmarks(repository, "harness")
    assert done.returncode == 1
    assert "start_up" in done.stderr


def test_what_the_benchmarks_import_from_the_package_exists(repository):
    for path in (repository / "benchmarks").rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.ImportFrom) and node.module.startswith("hpsearch"):
                for name in node.names:
                    found = hasattr(import_module(node.module), name.name)
                    assert found or import_module(f"{node.module}.{name.name}"), path
