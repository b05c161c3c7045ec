"""Ask, report and tell, on a real server."""

import re
import shutil
import signal
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
import schemathesis
from hypothesis import HealthCheck, given, settings
from schemathesis.checks import not_a_server_error

from hpsearch import Client

STUDY = {
    "external": True,
    "metric": "loss",
    "direction": "minimize",
    "space": {"x": {"low": -1.0, "high": 1.0}},
}


class Calls:
    def __init__(self, server, name="study", keys=None, **search):
        self._api, self.url = server.api, f"/studies/{name}"
        answer = server.api.post(
            "/studies", json=STUDY | {"name": name, "search": search} | (keys or {})
        )
        assert answer.status_code == 201, answer.text

    def ask(self, key):
        answer = self._api.post(f"{self.url}/ask", json={"key": key})
        return answer.json() if answer.status_code == 200 else answer.status_code

    def send(self, action, trial, **told):
        path = f"{self.url}/trials/{trial['number']}/{action}"
        return self._api.post(path, json={"lease": trial["lease"], **told})

    def tell(self, trial, **told):
        return self.send("tell", trial, **told).status_code

    def trials(self):
        return [(t["state"], t["value"]) for t in self._api.get(f"{self.url}/trials").json()]


def test_every_call_can_be_repeated_and_a_restart_changes_nothing(server):
    server.start()
    calls = Calls(server, trials=3, pruner={"startup": 1, "warmup": 1})
    first, second, third = map(calls.ask, "abc")
    assert calls.ask("a") == first and calls.ask("d") == 204
    for step in (1, 1, 2, 3):
        assert calls.send("report", first, step=step, value=1).json() == {"stop": False}
    assert [calls.tell(first, value=each) for each in (1, 1.0, 2)] == [200, 200, 409]
    assert calls.tell(second | {"lease": third["lease"]}, value=1) == 409
    assert [calls.tell(second), calls.tell(second, value=1, error="both")] == [400] * 2
    assert calls.send("report", second, step=1, value=0.5).json() == {"stop": False}

    server.command.end_by(signal.SIGKILL, -signal.SIGKILL)
    server.start()
    assert calls.ask("b") == second and calls.ask("e") == 204 and calls.tell(first, value=1) == 200
    # Its earlier report is remembered, or this one would prune it.
    assert calls.send("report", second, step=2, value=5).json() == {"stop": False}
    for _ in range(2):
        assert calls.send("report", third, step=1, value=5).json() == {"stop": True}
    assert [calls.tell(second, error="it broke"), calls.tell(second, error="it broke")] == [
        200,
        200,
    ]
    assert calls.ask("f") == 410 and server.states() == ["done"]
    assert calls.trials() == [("COMPLETE", 1), ("FAIL", None), ("PRUNED", 5)]
    assert server.api.get(f"{calls.url}/files/report.html").status_code == 200


def test_a_lost_lease_is_handed_out_again_three_times_and_its_result_is_stale(server, wait_for):
    server.start()
    calls, leases = Calls(server, trials=1, lease=0.2), []
    while (asked := calls.ask(str(time.monotonic()))) != 410:
        leases += [asked] if asked != 204 else []
        time.sleep(0.05)
    assert len(leases) == 3 and all(each["params"] == leases[0]["params"] for each in leases)
    assert calls.tell(leases[0], value=1) == calls.send("report", leases[1]).status_code == 409
    assert "its lease ran out 3 times" in server.api.get(calls.url).json()["reason"]
    assert "--trials a total above 1" in server.api.post(f"{calls.url}/resume").json()["error"]

    calls = Calls(server, "paused", trials=1)
    first = calls.ask("a")
    server.api.post(f"{calls.url}/cancel")
    assert (calls.send("report", first).json(), calls.ask("b")) == ({"stop": True}, 410)
    server.api.post(f"{calls.url}/resume")
    assert calls.tell(first, value=1) == calls.ask("a") == 409
    assert (
        calls.tell(again := calls.ask("b"), value=1) == 200 and again["params"] == first["params"]
    )

    calls = Calls(server, "timed", keys={"time_limit": 1})
    assert calls.tell(calls.ask("a"), value=1) == 200
    wait_for(lambda: server.states() == ["failed", "done", "done"])


def test_clients_renew_leases_and_wait_out_a_restart(server, wait_for):
    server.start()
    client = Client()
    keys = {"metric": ["loss", "size"], "model": {"epochs": 2}}
    name = client.submit(STUDY | keys | {"search": {"trials": 30, "lease": 1.5}})

    def work(_):
        numbers = []
        for trial in client.trials(name):
            time.sleep(2.5 if trial.number == 0 else 0.05)
            trial.tell(
                {"loss": trial.params["x"], "size": trial.params["epochs"] - trial.params["x"]}
            )
            numbers.append(trial.number)
        return numbers

    with ThreadPoolExecutor(3) as pool:
        results = pool.map(work, range(3))
        wait_for(lambda: server.counts(name)["COMPLETE"] >= 3)
        server.command.end_by(signal.SIGKILL, -signal.SIGKILL)
        server.start()
        assert sorted(number for each in results for number in each) == list(range(30))
    assert client.status(name)["trials"] == {"COMPLETE": 30, "PRUNED": 0, "FAIL": 0}
    assert len(server.api.get(f"/studies/{name}/files/summary.json").json()["front"]) == 30


def test_a_study_can_name_no_code_and_no_place(server):
    server.start()
    iris, program = {"data": {"dataset": "iris"}}, {**STUDY, "external": None}
    refused = {
        "command": program | {"command": ["true", "{x}"]},
        "function": program | {"function": "os.getcwd"},
        "estimator": iris | {"estimator": "os.system", "space": {}},
        "directory": iris | {"directory": "/"},
        "search.storage": iris | {"search": {"storage": "postgresql://127.0.0.1:1/db"}},
        "search.cluster": iris | {"search": {"cluster": "tcp://127.0.0.1:1"}},
        "data.path": {"data": {"path": str(server.folder / "queue.db")}},
        "data.test": {"data": {"dataset": "iris", "test": "../queue.db"}},
        "name": iris | {"name": "../out"},
    }
    for key, study in refused.items():
        answer = server.api.post("/studies", json=study)
        assert answer.status_code in (400, 403) and answer.json()["error"].startswith(f"{key}: ")
    assert server.api.post("/studies", content=b" " * 300_000).status_code == 413
    assert server.states() == []


def test_the_manuals_loops_run(server, repository):
    page = (repository / "docs/guides/service.md").read_text()
    server.start()
    exec(re.search(r"```py\n(.*?)```", page, re.S)[1], {})
    assert server.states() == ["done"]
    if not (shutil.which("curl") and shutil.which("jq")):
        pytest.skip("curl and jq are not both on the PATH")
    Calls(server, "shell", trials=3)
    loop = re.search(r"```bash\n(.*?)```", page, re.S)[1]
    assert subprocess.run(["bash", "-c", f"HPSEARCH_TOKEN=bad\n{loop}"], timeout=60).returncode == 1
    subprocess.run(["bash", "-c", loop], check=True, timeout=60)
    assert server.counts("shell")["COMPLETE"] == 3


def test_schemathesis_finds_no_fault(server):
    server.start()
    headers = {"Authorization": f"Bearer {server.token}"}
    lease = Calls(server, trials=1000).ask("a")["lease"]
    schema = schemathesis.openapi.from_url(f"{server.url}/openapi.json", headers=headers)
    operations = [each.ok() for each in schema.get_all_operations()]
    operations.sort(
        key=lambda each: each.label.endswith(("cancel", "resume")) + 2 * (each.method == "delete")
    )
    for operation in operations:
        modes = (
            operation.as_strategy(generation_mode=mode) for mode in schemathesis.GenerationMode
        )

        @settings(
            max_examples=15,
            deadline=None,
            database=None,
            derandomize=True,
            suppress_health_check=list(HealthCheck),
        )
        @given(next(modes) | next(modes))
        def fuzz(case):
            case.call_and_validate(headers=headers, checks=[not_a_server_error])
            if "name" in (case.path_parameters or {}):  # The same, where it gets past the lookups.
                case.path_parameters |= {"name": "study", "number": 0}
                if isinstance(case.body, dict) and "lease" in case.body:
                    case.body["lease"] = lease
                case.call_and_validate(headers=headers, checks=[not_a_server_error])

        fuzz()
    assert len(operations) >= 15 and "Traceback" not in server.command.output
