"""run_study in a real Jupyter kernel."""

import os
import signal
import threading
import time
from pathlib import Path

import nbformat
import psutil
import pytest
from nbclient import NotebookClient
from nbclient.exceptions import DeadKernelError

CELL = """
import multiprocessing, pathlib, time
from hpsearch import run_study

def square(x):
    return x * x

def make_trainer(target):
    def train(x):
        with multiprocessing.Pool(1) as pool:
            distance = pool.apply(square, [x - target])
        for step in range(1, 6):
            if pathlib.Path("slow").exists():
                time.sleep(0.1)
            yield distance + 1 / step
    return train

study = {
    "name": "<b>bold",
    "space": {"x": {"low": -1.0, "high": 1.0}},
    "metric": "loss",
    "direction": "minimize",
    "search": {"trials": 30, "workers": 2, "sampler": "random"},
}
result = run_study(study, "run", function=make_trainer(0.3))
result
"""
CHECK = """
assert list(result.trials.number) == list(range(30)) and abs(result.best.params["x"] - 0.3) < 0.2
assert set(result.trials.state) == {"COMPLETE", "PRUNED"}
"""


class Notebook(NotebookClient):
    """It can signal its kernel once the live output shows some finished trials."""

    signal, after, shown, children = None, 0, (), ()

    def process_message(self, message, cell, index):
        if message["msg_type"] == "update_display_data":
            self.shown += (line := message["content"]["data"]["text/plain"],)
            done = int(line.partition("/30 done")[0].split()[-1]) if "/30 done" in line else 0
            if self.signal and done >= self.after:
                kernel = self.km.provisioner.pid
                self.children = psutil.Process(kernel).children(recursive=True)
                threading.Timer(0, os.kill, [kernel, self.signal]).start()
                self.signal, self.done = None, done
        return super().process_message(message, cell, index)


def notebook(*cells, **options):
    made = nbformat.v4.new_notebook(cells=list(map(nbformat.v4.new_code_cell, cells)))
    return Notebook(made, timeout=120, **options)


def have_ended(processes):
    def is_alive(process):
        try:
            return process.status() != psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return False

    deadline = time.monotonic() + 10
    while any(map(is_alive, processes)) and time.monotonic() < deadline:
        time.sleep(0.05)
    return not any(map(is_alive, processes))


@pytest.mark.slow
def test_a_generator_closure_is_pruned_and_survives_a_kill_and_an_interrupt(in_tmp):
    Path("slow").touch()
    killed = notebook(CELL)
    killed.signal, killed.after = signal.SIGKILL, 3
    with pytest.raises(DeadKernelError):
        killed.execute()
    assert killed.children and have_ended(killed.children)

    client = notebook(CELL, "pathlib.Path('slow').unlink()", CELL, CHECK, allow_errors=True)
    client.signal, client.after = signal.SIGINT, killed.done + 5
    interrupted, _, resumed, check = client.execute().cells
    assert any(line.startswith("Resuming after") for line in client.shown)
    assert have_ended(client.children)
    progress, error = interrupted.outputs
    assert "Interrupted. Finished trials are kept" in progress.data["text/plain"]
    assert error.ename == "KeyboardInterrupt" and "coordinator" not in str(error.traceback)
    progress, result = resumed.outputs
    assert progress.data["text/plain"].startswith("Done. 30/30 done")
    assert "&lt;b&gt;bold</b>: 30 trials" in result.data["text/html"]
    assert check.outputs == []


@pytest.mark.slow
def test_the_example_notebook_runs(repository, in_tmp):
    example = nbformat.read(repository / "studies" / "tour.ipynb", as_version=4)
    cells = NotebookClient(example, timeout=120).execute().cells
    shown = [out.data for cell in cells for out in cell.get("outputs", ()) if "data" in out]
    assert sum("The report is" in each.get("text/html", "") for each in shown) == 2
