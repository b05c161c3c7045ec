import json
import math
import re
import shutil
import subprocess
import sys
import time
from pathlib import Path

import pytest

pytest_plugins = [f"tests.fixtures.{name}" for name in ("session", "processes", "runs", "studies")]
HPSEARCH = [sys.executable, "-m", "hpsearch"]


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
    monkeypatch.setattr("hpsearch.results.folder.task_files.TaskFiles.put", lambda *arguments: None)


@pytest.fixture
def inline(monkeypatch, no_task_files):
    """Run trials in this process, which spares the start of workers."""
    from hpsearch.search.backends.inline import InlineBackend

    monkeypatch.setattr("hpsearch.run.api.start_backend", lambda spec: InlineBackend())


@pytest.fixture(scope="module")
def browser():
    from playwright.sync_api import sync_playwright

    chromium = shutil.which("chromium") or shutil.which("chromium-browser")
    if chromium is None:
        pytest.skip("Chromium is not on the PATH")
    quiet = ["--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync"]
    quiet += ["--disable-background-networking", "--disable-component-update"]
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=quiet)


@pytest.fixture
def far_from_utc(monkeypatch):
    with monkeypatch.context() as patch:
        patch.setenv("TZ", "IST-5:30")
        time.tzset()
        yield
    time.tzset()


@pytest.fixture
def compare_writers(far_from_utc):
    """Check that Optuna reads the same trials from our rows as from those that it wrote itself."""
    from optuna import distributions as axes
    from optuna.study import StudyDirection
    from optuna.trial import TrialState, create_trial

    from hpsearch.search.storage import rows

    settings = {
        "params": {"rate": 0.1 + 0.2, "units": 64, "it's 100% é?": None},
        "distributions": {
            "rate": axes.FloatDistribution(1e-5, 1, log=True),
            "units": axes.IntDistribution(8, 128),
            "it's 100% é?": axes.CategoricalDistribution(["a", None, True, 2.5]),
        },
    }
    news = {
        "intermediate_values": {0: 1 / 3, 1: math.inf, 2: -math.inf, 70000: math.nan},
        "user_attrs": {"reason": "line\n'é' %s ? \x00"},
        "system_attrs": {"hpsearch": {"curve": [[1, 0.5]], "details": None}},
    }
    outcomes = [("COMPLETE", value) for value in (1e-300, math.inf, -math.inf)]
    outcomes += [("PRUNED", -0.5), ("FAIL", None), ("RUNNING", None), ("WAITING", None)]
    trials = [create_trial(state=TrialState[s], value=v, **settings, **news) for s, v in outcomes]
    earlier = create_trial(state=TrialState.RUNNING, intermediate_values={0: 9.0}, **settings)

    def compare(database):
        with database.write_access("added") as access:
            with access.engine.begin() as connection:
                added = rows.add_study(connection, "added", "maximize")
                updated = rows.add_study(connection, "updated", "maximize")
                for trial in trials:
                    rows.add_trial(connection, added, trial)
                    key = rows.add_trial(connection, updated, earlier)
                    assert rows.update_trial(connection, key, trial)
            storage = access.storage()
            theirs = storage.create_new_study([StudyDirection.MAXIMIZE], "theirs")
            for trial in trials:
                storage.create_new_trial(theirs, trial)
            for ours in (added, updated):
                assert storage.get_study_directions(ours) == [StudyDirection.MAXIMIZE]
                assert fields(storage, ours) == fields(storage, theirs)

    def fields(storage, study):
        # As text, since NaN does not equal itself.
        stored = storage.get_all_trials(study)
        return [re.sub(r"trial_id=\d+", "", repr(trial)) for trial in stored]

    return compare
