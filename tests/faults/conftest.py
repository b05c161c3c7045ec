import json
import multiprocessing
import os
import runpy
import socket
import time
from contextlib import suppress
from itertools import count
from pathlib import Path

import httpx
import optuna
import psutil
import pytest

PATIENCE = 120
# Trial n logs its start, reports twice, runs the file hook-n if there is one, and reports again.
PROGRAM = """
echo "$1 $$" >> started
report() { echo "hpsearch: {\\"step\\": $1, \\"loss\\": $2}"; }
hold() { touch "held-$1"; while [ -e "hook-$1" ]; do sleep 0.05; done; }
report 1 9
report 2 "$2"
if [ -e "hook-$1" ]; then . "./hook-$1"; fi
report 3 "$2"
"""
SLOW_IMPORTS = [
    "pytest",
    "hpsearch.cli",
    "hpsearch.objectives.prepare",
    "hpsearch.run.api",
    "hpsearch.run.stages",
    "hpsearch.service.web.app",
    "hpsearch.search.backends.cluster",
    "hpsearch.model.file.model_file",
    "hpsearch.search.storage.dashboard",
    "hpsearch.report.progress",
    "hpsearch.report.report",
    "alembic.command",
    "sklearn.datasets",
    "sklearn.ensemble",
]


def _wait_for(condition):
    deadline = time.monotonic() + PATIENCE
    while not (found := condition()):
        assert time.monotonic() < deadline, "the condition never held"
        time.sleep(0.03)
    return found


def _is_gone(process):
    with suppress(psutil.NoSuchProcess):
        return not process.is_running() or process.status() == psutil.STATUS_ZOMBIE
    return True


class Command:
    """A running hpsearch command."""

    def __init__(self, process, output):
        self.process, self._output = process, output

    @property
    def output(self):
        return self._output.read_text() if self._output.exists() else ""

    def wait_for(self, condition):
        _wait_for(lambda: condition() or not self.process.is_alive())
        assert condition(), self.output

    def wait_to_say(self, text):
        self.wait_for(lambda: text in self.output)

    def finish(self, status=0):
        self.process.join(PATIENCE)
        assert self.process.exitcode == status, self.output
        assert "Traceback" not in self.output
        return self.output

    def end_by(self, signal, status):
        """Signal it, and see that all that it had started ends with it."""
        family = psutil.Process(self.process.pid).children(recursive=True)
        os.kill(self.process.pid, signal)
        output = self.finish(status)
        _wait_for(lambda: all(map(_is_gone, family)))
        return output


class ShellStudy:
    """A study of PROGRAM in the working directory, whose trials can be held or made to fail."""

    def __init__(self, folder):
        self.folder, self.run_folder = folder, folder / "runs" / "study"
        (folder / "trial.sh").write_text(PROGRAM)

    def write(self, space=None, **search):
        study = {
            "command": ["sh", "trial.sh", "{trial}", "{x}"],
            "metric": "loss",
            "direction": "minimize",
            "space": {"x": space or {"low": 0.1, "high": 1.0}},
            "search": {"trials": 4, "workers": 1, "pruner": "none"} | search,
        }
        (self.folder / "study.yaml").write_text(json.dumps(study))

    def hook(self, number, code):
        (self.folder / f"hook-{number}").write_text(code)

    def hold(self, number):
        self.hook(number, f"hold {number}")

    def is_held(self, number):
        return (self.folder / f"held-{number}").exists()

    def release(self, number):
        (self.folder / f"hook-{number}").unlink()

    def starts(self):
        """The trial's number and its process, for each start of the program."""
        lines = (self.folder / "started").read_text().splitlines()
        return [tuple(map(int, line.split())) for line in lines]

    def trials(self, storage=None):
        storage = optuna.storages.RDBStorage(storage or f"sqlite:///{self.run_folder}/study.db")
        try:
            return optuna.load_study(study_name="study", storage=storage).trials
        finally:
            storage.engine.dispose()

    def states(self, storage=None):
        return [trial.state.name for trial in self.trials(storage)]


class Server:
    """The service on one port and folder, however often it is started."""

    token = "a-token-for-tests"

    def __init__(self, start, folder, port):
        self._start, self.folder, self._port = start, folder, port
        self.url, headers = f"http://127.0.0.1:{port}", {"Authorization": f"Bearer {self.token}"}
        limits = httpx.Limits(max_keepalive_connections=0)
        self.api = httpx.Client(
            base_url=f"{self.url}/api/v1", headers=headers, timeout=PATIENCE, limits=limits
        )

    def start(self, *options, token=token):
        prelude = f"import os; os.environ['HPSEARCH_TOKEN'] = {token!r}"
        self.command = self._start(
            "serve", self.folder, "--port", self._port, *options, prelude=prelude
        )
        self.command.wait_to_say("The service is at")

    def states(self):
        return [each["state"] for each in self.api.get("/studies").json()]

    def counts(self, name):
        return self.api.get(f"/studies/{name}").json()["trials"]


@pytest.fixture
def server(start, in_tmp, free_port, monkeypatch):
    server = Server(start, in_tmp / "service", free_port())
    monkeypatch.setenv("HPSEARCH_SERVER", server.url)
    monkeypatch.setenv("HPSEARCH_TOKEN", server.token)
    with server.api:
        yield server


@pytest.fixture(scope="session")
def wait_for():
    return _wait_for


@pytest.fixture(scope="session")
def is_gone():
    return _is_gone


@pytest.fixture(scope="session")
def free_port():
    def find():
        with socket.create_server(("127.0.0.1", 0)) as listener:
            return listener.getsockname()[1]

    return find


@pytest.fixture
def study(in_tmp):
    study = ShellStudy(in_tmp)
    study.write()
    return study


@pytest.fixture
def start(in_tmp):
    """Start the command in a process of its own. `prelude` is code for it to run first."""
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(SLOW_IMPORTS)
    numbers, processes = count(), []

    def start(*arguments, prelude=""):
        output = in_tmp / f"output-{next(numbers)}.txt"
        arguments = list(map(str, arguments or ("run", "study.yaml")))
        options = {"arguments": arguments, "output": output, "prelude": prelude}
        script = str(Path(__file__).with_name("launch.py"))
        processes.append(
            context.Process(target=runpy.run_path, args=[script, {"options": options}])
        )
        processes[-1].start()
        return Command(processes[-1], output)

    yield start
    for process in processes:
        process.kill()
        process.join()
