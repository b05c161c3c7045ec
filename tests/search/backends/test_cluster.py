import json
import signal
import sys
from collections import Counter
from contextlib import ExitStack, closing
from importlib import import_module

import psutil
import pytest

from hpsearch import run_study
from hpsearch.objectives.prepare import prepare
from hpsearch.results.folder.stored import StoredRun
from hpsearch.search.backends.choice import start_backend
from hpsearch.search.job import Job
from hpsearch.spec.source import StudySource

distributed = pytest.importorskip("distributed", reason="the cluster extra is not installed")
HOST = ["--host", "127.0.0.1"]


class Cluster:
    """A scheduler and its workers on 127.0.0.1, each a process started by the `dask` command."""

    def __init__(self, fork, folder, port):
        self._fork, self._folder, self._stack, self.workers = fork, folder, ExitStack(), []
        self.address = f"tcp://127.0.0.1:{port}"
        options = ["--port", str(port), "--dashboard-address", "127.0.0.1:0"]
        self.scheduler = self._dask("scheduler", *options, *HOST)

    def add_worker(self, named_port=None, gpus=""):
        options = ["--nthreads", "1", "--no-nanny", "--dashboard-address", "127.0.0.1:0"]
        if gpus:
            options += ["--nthreads", "8", "--resources", f"GPU={gpus.count(',') + 1}"]
        place = HOST
        if named_port:
            place = ["--listen-address", f"tcp://127.0.0.1:{named_port}"]
            place += ["--contact-address", f"tcp://localhost:{named_port}"]
        self.workers.append(self._dask("worker", self.address, *options, *place, gpus=gpus))

    def connect(self):
        return distributed.Client(self.address, timeout=120, set_as_default=False)

    def close(self):
        self._stack.close()

    def _dask(self, *arguments, gpus=""):
        # Dask drops spare copies of data every two seconds. Here it does so all the time.
        eager = {"distributed.scheduler.active-memory-manager.interval": "10ms"}
        prelude = f"import dask, os; dask.config.set({eager}); os.chdir({str(self._folder)!r})"
        prelude += f"; os.environ['CUDA_VISIBLE_DEVICES'] = {gpus!r}"
        output = self._folder / f"dask-{len(self.workers)}-{arguments[0]}.txt"
        command = self._fork("dask.cli:run_cli", [*arguments, "--no-dashboard"], output, prelude)
        self._stack.callback(command.kill)
        return psutil.Process(command.process.pid)


@pytest.fixture(scope="module")
def cluster(fork, tmp_path_factory, free_port):
    cluster = Cluster(fork, tmp_path_factory.mktemp("dask"), free_port())
    try:
        cluster.add_worker()
        cluster.add_worker()
        with cluster.connect() as cluster.client:
            cluster.client.wait_for_workers(2, timeout=120)
            yield cluster
    finally:
        cluster.close()


def test_a_cluster_gives_the_same_network_trials_as_one_process(
    cluster, write_study, start, hpsearch_cli, inline, in_tmp
):
    write_study(
        {
            "data": {"dataset": "iris"},
            "validation": {"holdout": 0.3},
            "model": {"max_iter": 8, "hidden_layer_sizes": [8]},
            "search": {"trials": 20, "reproducible": True},
            "final": "ensemble",
        }
    )
    run = start("run", "study.yaml", "--cluster", cluster.address, "--out", "far")
    assert hpsearch_cli("run", "study.yaml", "--out", "near").returncode == 0
    run.finish()

    def outcome(name):
        summary = json.loads((in_tmp / name / "summary.json").read_text())
        trials = [(t.params, t.state, t.value, t.curve) for t in StoredRun(in_tmp / name).trials()]
        return trials, summary["trials"], summary["best"], summary["test"]

    assert outcome("far") == outcome("near")
    assert outcome("far")[1]["PRUNED"] > 0


def test_a_closure_that_uses_a_local_module_is_pruned_by_its_later_metric(
    cluster, in_tmp, monkeypatch
):
    (in_tmp / "beside.py").write_text(
        "import time\n"
        "def trainer(size):\n"
        "    def train(x):\n"
        "        for step in range(1, 4):\n"
        "            yield {'loss': x / step, 'size': size}\n"
        "            time.sleep(600 * (x > 1))\n"
        "    return train\n"
    )
    monkeypatch.syspath_prepend(in_tmp)
    pruner = {"startup": 1, "warmup": 1}
    search = {"cluster": cluster.address, "workers": 1, "pruner": pruner, "start": [{"x": 1}]}
    study = {"metric": ["loss", "size"], "direction": "minimize", "space": {"x": [1, 2]}}
    result = run_study(study | {"search": search}, function=import_module("beside").trainer(7))
    assert result.trials[["state", "size"]].values.tolist() == [["COMPLETE", 7], ["PRUNED", 7]]


def test_a_promoted_trial_goes_on_from_its_checkpoint_on_any_worker(cluster, in_tmp):
    def train(x, checkpoint_dir, stop_step):
        for step in range(len(list(checkpoint_dir.iterdir())) + 1, stop_step + 1):
            (checkpoint_dir / str(step)).touch()
            yield x + 1 / step

    search = {"cluster": cluster.address, "steps": 9, "pruner": "asha"}
    study = {"metric": "loss", "direction": "minimize", "space": {"x": [1, 2, 3, 4]}}
    result = run_study(study | {"search": search}, function=train, out="run")
    assert (result.best.value, result.warnings) == (1 + 1 / 9, [])
    assert result.trials.set_index("x").steps[[1, 4]].tolist() == [9, 2]


def test_pruning_stops_the_work_and_each_worker_loads_the_study_once(cluster, study, start):
    pruner = {"startup": 1, "warmup": 2}
    options = {"cluster": cluster.address, "pruner": pruner, "start": [{"x": 0.1}]}
    study.write(space=[0.1, *range(1, 12)], trials=1, **options)
    program = study.folder / "trial.sh"
    program.write_text(f"echo $PPID >> parents\n{program.read_text()}")
    start().finish()
    (study.folder / "parents").unlink()
    study.write(space=[0.1, *range(1, 12)], trials=12, workers=2, **options)
    for number in range(1, 12):
        study.hook(number, "sleep 600")
    start().finish()
    assert study.states()[1:] == ["PRUNED"] * 11
    assert len(set((study.folder / "parents").read_text().split())) <= 2


def test_nothing_runs_on_after_the_coordinator_is_killed(cluster, study, start, wait_for):
    study.write(cluster=cluster.address)
    study.hold(0)
    run = start()
    run.wait_for(lambda: study.is_held(0))
    run.end_by(signal.SIGKILL, -9)
    wait_for(lambda: not any(worker.children() for worker in cluster.workers))


def test_a_version_mismatch_is_named(cluster, study, start):
    study.write(cluster=cluster.address)
    prelude = "from hpsearch.search.backends import cluster; cluster.versions()['numpy'] = '1.0'"
    output = start(prelude=prelude).finish(1)
    assert "has numpy 2." in output
    assert "this machine has 1.0" in output


def test_a_worker_without_hpsearch_is_named(cluster, study, start):
    def hide():
        sys.hidden = {name: each for name, each in sys.modules.items() if "hpsearch" in name}
        sys.modules.update(dict.fromkeys([*sys.hidden, "hpsearch"]))

    def restore():
        del sys.modules["hpsearch"]
        sys.modules.update(sys.hidden)

    study.write(cluster=cluster.address)
    cluster.client.run(hide)
    try:
        assert "Install this version of hpsearch" in start().finish(1)
    finally:
        cluster.client.run(restore)


def test_workers_join_and_die_and_the_scheduler_is_lost(
    study, fork, start, free_port, wait_for, is_gone
):
    cluster = Cluster(fork, study.folder, free_port())
    try:
        cluster.connect().close()
        study.write(cluster=cluster.address)
        study.hold(1)
        study.hold(3)
        run = start()
        run.wait_to_say("The cluster has no workers yet")
        cluster.add_worker()
        run.wait_for(lambda: study.is_held(1))
        family = cluster.workers[0].children(recursive=True)
        cluster.workers[0].kill()
        wait_for(lambda: all(map(is_gone, family)))
        study.release(1)
        cluster.add_worker()
        run.wait_for(lambda: study.is_held(3))
        cluster.scheduler.kill()
        assert "lost the Dask scheduler" in run.finish(1)
    finally:
        cluster.close()
    assert study.states() == ["COMPLETE"] * 3 + ["WAITING"]
    study.release(3)
    study.write()
    start().finish()
    assert study.states() == ["COMPLETE"] * 4
    assert [number for number, _ in study.starts()] == [0, 1, 1, 2, 3, 3]


def test_workers_that_go_by_a_host_name_all_get_trials(study, fork, start, free_port, wait_for):
    cluster = Cluster(fork, study.folder, free_port())
    try:
        cluster.add_worker(named_port=free_port())
        study.write(cluster=cluster.address, workers=2)
        study.hold(0)
        study.hold(1)
        cluster.connect().close()
        run = start()
        run.wait_for(lambda: study.is_held(0))
        cluster.add_worker(named_port=free_port())
        run.wait_for(lambda: study.is_held(1))
        study.release(0)
        run.wait_to_say("3/4 done")
        run.end_by(signal.SIGINT, 130)
        wait_for(lambda: not any(worker.children() for worker in cluster.workers))
    finally:
        cluster.close()
    assert study.states() == ["COMPLETE", "WAITING", "COMPLETE", "COMPLETE"]
    assert len(study.starts()) == 4


def test_the_service_sends_its_trials_to_the_cluster(cluster, server, wait_for):
    server.start("--cluster", cluster.address, "--allow-code")
    (server.folder / "code" / "where.py").write_text(
        "import psutil\n"
        "def on_dask(x):\n"
        f"    workers = {[worker.pid for worker in cluster.workers]}\n"
        "    return sum(each.pid in workers for each in psutil.Process().parents())\n"
    )
    study = {"function": "where:on_dask", "metric": "found", "direction": "maximize"}
    server.api.post("/studies", json=study | {"space": {"x": [1, 2]}}).raise_for_status()
    wait_for(lambda: server.states() in (["done"], ["failed"]))
    assert [trial["value"] for trial in server.api.get("/studies/study/trials").json()] == [1, 1]


ON_A_GPU = """
touch "gpu-$CUDA_VISIBLE_DEVICES-$1"
trap 'sleep 0.3; touch saved; exit' TERM
test -e saved; echo "hpsearch: {\\"step\\": 1, \\"loss\\": $?}"
sleep 600 & wait
"""


def test_gpus_are_worker_resources_and_a_stopped_trial_has_its_grace(cluster, in_tmp, wait_for):
    (in_tmp / "train.sh").write_text(ON_A_GPU)
    study = {"command": ["sh", "train.sh", "{x}"], "space": {"x": [0]}, "resources": {"gpus": 0.5}}
    study |= {"metric": "loss", "direction": "minimize", "directory": str(in_tmp)}
    spec = StudySource(study | {"search": {"cluster": cluster.address, "grace": 600}}).spec
    with pytest.raises(ValueError, match=r'none of the cluster.s 2 worker.* --resources "GPU=1"'):
        start_backend(spec)

    def reports(count):
        found = []
        wait_for(lambda: found.extend(backend.events(0.05)) or len(found) == count)
        return [event.report.value for event in found]

    cluster.add_worker(gpus="6,GPU-ab")
    try:
        cluster.client.wait_for_workers(3, timeout=120)
        with closing(start_backend(spec)) as backend:
            backend.load(prepare(spec, in_tmp / "trials").evaluator)
            for number in range(3):
                backend.start(Job(number, {"x": number}, 0))
            assert reports(3) == [1, 1, 1] and backend.size() == 4
            used = Counter(file.name[4:-2] for file in in_tmp.glob("gpu-*"))
            assert used == {"6": 2, "GPU-ab": 1}
            backend.stop(0)
            backend.start(Job(0, {"x": 0}, 0))
            assert not backend.has_room() and reports(1) == [0]
    finally:
        cluster.workers.pop().kill()


@pytest.mark.slow
def test_an_adaptive_cluster_with_tls_grows_to_the_trials_that_could_run(in_tmp):
    pytest.importorskip("cryptography")
    program = "touch $0; until [ -e 1 -a -e 2 -a -e 3 ]; do sleep 0.1; done; echo loss=$0"
    study = {"command": ["sh", "-c", program, "{x}"], "space": {"x": [1, 2, 3]}}
    study |= {"metric": "loss", "direction": "minimize"}
    options = {"host": "127.0.0.1", "protocol": "tls://", "dashboard_address": "127.0.0.1:0"}
    options |= {"n_workers": 0, "threads_per_worker": 1, "processes": False, "security": True}
    with distributed.LocalCluster(**options) as own:
        adaptive = own.adapt(maximum=9, interval="100ms")
        study["search"] = {"cluster": own.scheduler_address, "sampler": "grid", "timeout": 120}
        with pytest.raises(RuntimeError, match="make a Client of the cluster first"):
            run_study(study)
        with own.get_client():
            assert run_study(study).trials["state"].tolist() == ["COMPLETE"] * 3
        # For a moment, the task that brings the objective counts too.
        assert max(entry["n"] for _, entry in adaptive.log if entry["status"] == "up") in (3, 4)
