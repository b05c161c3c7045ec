"""The service under kills, under many clients beside Optuna's gRPC proxy, and with many studies.

    python -m benchmarks service [kills] [clients] [lists]

All servers listen on 127.0.0.1. The proxy needs grpcio and protobuf.
"""

import argparse
import json
import multiprocessing
import os
import random
import socket
import subprocess
import sys
import tempfile
import threading
import time
import warnings
from collections import Counter
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from contextlib import suppress
from itertools import count
from pathlib import Path
from statistics import median

import httpx
import optuna
import psutil

from hpsearch import Client

TOKEN = "benchmark"
SPACE = {name: {"low": -5.0, "high": 5.0} for name in "xyz"}
EXTERNAL = {"external": True, "metric": "loss", "direction": "minimize", "space": SPACE}
KILLS, QUEUED_TRIALS, EXTERNAL_TRIALS = 20, 150, 600
CLIENTS, PROCESSES, TRIALS = 64, 2, 640


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


class Server:
    def __init__(self, folder):
        self.folder, self.port = folder, free_port()
        self.url, headers = f"http://127.0.0.1:{self.port}", {"Authorization": f"Bearer {TOKEN}"}
        self.http = httpx.Client(base_url=self.url, headers=headers, timeout=60)

    def __enter__(self):
        command = [sys.executable, "-m", "hpsearch", "serve", self.folder, "--port", str(self.port)]
        environment = os.environ | {"HPSEARCH_TOKEN": TOKEN}
        self.process = subprocess.Popen(command, env=environment, stderr=subprocess.PIPE, text=True)
        said = self.process.stderr.readline()
        assert "The service is at" in said, said
        return self

    def __exit__(self, *error):
        self.process.terminate()
        print(self.process.communicate()[1], end="", file=sys.stderr)

    def kill(self):
        """Returns how many of its processes outlive it by five seconds."""
        family = psutil.Process(self.process.pid).children(recursive=True)
        self.process.kill()
        deadline = time.monotonic() + 5
        while any(map(is_alive, family)) and time.monotonic() < deadline:
            time.sleep(0.02)
        print(self.process.communicate()[1], end="", file=sys.stderr)
        return sum(map(is_alive, family))

    def get(self, path):
        return self.http.get(f"/api/v1{path}").raise_for_status().json()


def is_alive(process):
    with suppress(psutil.NoSuchProcess):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    return False


def is_busy(server):
    return any(each["state"] == "running" for each in server.get("/studies")[:3])


def queued_scores(server):
    names = (each["name"] for each in server.get("/studies")[:3])
    stored = ((name, t) for name in names for t in server.get(f"/studies/{name}/trials"))
    return {(name, t["number"]): t["value"] for name, t in stored if t["value"] is not None}


def kills(folder):
    accepted, vanished, values = [], count(), count()
    last_kill, rng = threading.Event(), random.Random(0)

    def work(seed):
        """A client that vanishes leaves its trial unsaid, and another takes its place."""
        own = random.Random(seed)
        while True:
            for trial in client.trials("external"):
                time.sleep(0.01 if last_kill.is_set() else own.uniform(0, 1.5))
                if own.random() < 0.05:
                    next(vanished)
                    break
                trial.report(1, 0.0)
                with suppress(UserWarning):  # Its lease was lost, so it is not accepted.
                    trial.tell(value := next(values))
                    accepted.append((trial.number, value))
            else:
                return

    warnings.simplefilter("error", UserWarning)
    with Server(folder) as server, ThreadPoolExecutor(8) as pool:
        client = Client(server.url, TOKEN)
        for seed in range(3):
            search = {"trials": QUEUED_TRIALS, "workers": 1}
            small = {"max_iter": 20, "hidden_layer_sizes": [32]}
            client.submit(
                {
                    "name": f"queued-{seed}",
                    "seed": seed,
                    "data": {"dataset": "digits"},
                    "model": small,
                    "search": search,
                }
            )
        client.submit(
            EXTERNAL | {"name": "external", "search": {"trials": EXTERNAL_TRIALS, "lease": 3}}
        )
        workers, orphans, busy, seen = pool.map(work, range(8)), 0, 0, {}
        for kill in range(KILLS):
            time.sleep(rng.uniform(0.2, 9))
            # Every second kill waits for a new score, or on a slow machine all would hit start-up.
            while (now := queued_scores(server)) == seen and kill % 2 and is_busy(server):
                time.sleep(0.5)
            seen |= now
            busy += is_busy(server)
            time.sleep(rng.uniform(0, 0.3))
            orphans += server.kill()
            server.__enter__()
        last_kill.set()
        list(workers)
        while any(each["state"] in ("queued", "running") for each in server.get("/studies")):
            time.sleep(0.5)
        trials = {
            each["name"]: server.get(f"/studies/{each['name']}/trials")
            for each in server.get("/studies")
        }
        for study in server.get("/studies"):
            states = dict(Counter(trial["state"] for trial in trials[study["name"]]))
            print(
                f"{study['name']}: {study['state']}, {len(trials[study['name']])} trials, {states}"
            )
    stored = {(t["number"], t["value"]) for t in trials["external"] if t["state"] == "COMPLETE"}
    changed = sum(trials[name][number]["value"] != value for (name, number), value in seen.items())
    print(
        f"{KILLS} kills, {busy} of them with a queued study running, left {orphans} orphans. "
        f"Clients vanished {next(vanished)} times. Of {len(accepted)} accepted results, "
        f"{len(set(accepted) - stored)} are lost and {len(accepted) - len(dict(accepted))} share a "
        f"trial; {len(stored - set(accepted))} stored ones were never accepted. Of {len(seen)} "
        f"scores seen before a kill, {changed} changed."
    )


def loss(params):
    return sum(value**2 for value in params.values())


def our_clients(url, sampler):
    def work(_):
        times = []
        for trial in Client(url, TOKEN, patience=0).trials(sampler):
            trial.tell(loss(trial.params))
            times.append(time.time())
        return times

    return on_threads(work)


def optunas_clients(port, sampler):
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    warnings.simplefilter("ignore")
    kind = optuna.samplers.TPESampler if sampler == "tpe" else optuna.samplers.RandomSampler

    def work(_):
        storage, times = optuna.storages.GrpcStorageProxy(host="127.0.0.1", port=port), []
        study = optuna.load_study(study_name=sampler, storage=storage, sampler=kind())
        for _ in range(TRIALS // CLIENTS):
            try:
                trial = study.ask()
                study.tell(trial, loss({name: trial.suggest_float(name, -5, 5) for name in SPACE}))
                times.append(time.time())
            except Exception:
                times.append(None)
        return times

    return on_threads(work)


def on_threads(work):
    """When they began, and when each trial ended. None is an error."""
    began = time.time()
    with ThreadPoolExecutor(CLIENTS // PROCESSES) as pool:
        return began, [
            each for times in pool.map(work, range(CLIENTS // PROCESSES)) for each in times
        ]


def rate(clients, *arguments):
    with ProcessPoolExecutor(PROCESSES, multiprocessing.get_context("spawn")) as pool:
        runs = [
            each.result() for each in [pool.submit(clients, *arguments) for _ in range(PROCESSES)]
        ]
    ends = [each for _, times in runs for each in times]
    done = list(filter(None, ends))
    return len(done) / (max(done) - min(began for began, _ in runs)), len(ends) - len(done)


def proxy(url, port):
    warnings.simplefilter("ignore")
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    # With the default of 5 s, many of its clients would fail on a locked database.
    storage = optuna.storages.RDBStorage(url, backend_kwargs={"connect_args": {"timeout": 600}})
    optuna.storages.run_grpc_proxy_server(storage, host="127.0.0.1", port=port)


def clients(folder):
    print(
        "| Sampler | Ours, trials a second | Errors | The proxy | Errors | Ratio |\n"
        + "|---" * 6
        + "|"
    )
    for sampler in ("random", "tpe"):
        with Server(folder / sampler) as server:
            search = {"trials": TRIALS, "sampler": sampler}
            Client(server.url, TOKEN).submit(EXTERNAL | {"name": sampler, "search": search})
            ours = rate(our_clients, server.url, sampler)
        url, port = f"sqlite:///{folder}/{sampler}.db", free_port()
        optuna.create_study(study_name=sampler, storage=url)
        (
            peer := multiprocessing.get_context("spawn").Process(target=proxy, args=[url, port])
        ).start()
        try:
            optuna.storages.GrpcStorageProxy(host="127.0.0.1", port=port).wait_server_ready(60)
            theirs = rate(optunas_clients, port, sampler)
        finally:
            peer.kill()
        print(
            f"| {sampler} | {ours[0]:.0f} | {ours[1]} | {theirs[0]:.1f} | {theirs[1]} "
            f"| {ours[0] / theirs[0]:.1f} |"
        )


def with_studies(folder, number):
    """A list reads only the queue's entries, so those are copies of one finished study's."""
    with Server(folder) as server:
        client = Client(server.url, TOKEN)
        for trial in client.trials(client.submit(EXTERNAL | {"search": {"trials": 1}})):
            trial.tell(loss(trial.params))
    entry = json.loads((folder / "entries/study.json").read_text())
    for n in range(1, number):
        own = {"name": f"s{n}", "owner": f"user{n % 5}", "tags": [f"tag{n % 7}"], "submitted": n}
        (folder / f"entries/s{n}.json").write_text(json.dumps(entry | own))
    return Server(folder)


def lists(folder):
    requests = {
        "The page": "/",
        "The page, for one owner and tag": "/?owner=user1&tag=tag1",
        "The page, for a search that reads every name": "/?match=study",
        "The API, for the newest 50": "/api/v1/studies?newest=true&limit=50",
        "The API, for a search that reads every name": "/api/v1/studies?match=study",
        "The API, for all studies": "/api/v1/studies",
    }
    print("| Request | 500 studies, ms | 5,000 studies, ms | × as long |\n|---|---|---|---|")
    with with_studies(folder / "few", 500) as few, with_studies(folder / "many", 5000) as many:
        for what, path in requests.items():
            times = {few: [], many: []}
            for server in [few, many] * 200:  # In turn, so that both meet the same load.
                began = time.perf_counter()
                server.http.get(path).raise_for_status()
                times[server].append(1000 * (time.perf_counter() - began))
            short, long = map(median, times.values())
            print(f"| {what} | {short:.1f} | {long:.1f} | {long / short:.1f} |")


def main():
    parts = {each.__name__: each for each in (kills, clients, lists)}
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("parts", nargs="*", metavar="PART", help=", ".join(parts))
    optuna.logging.set_verbosity(optuna.logging.WARNING)
    for name in parser.parse_args().parts or parts:
        with tempfile.TemporaryDirectory() as scratch:
            parts[name](Path(scratch))


if __name__ == "__main__":
    main()
