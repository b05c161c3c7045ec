"""The time that a study's page takes with 5,000 trials and with 50,000, running and finished.

    python -m benchmarks study_page

The service is in this process, and the time is its CPU time. Requests for the two sizes alternate.
"""

import gc
import math
import random
import tempfile
import time
from contextlib import ExitStack, closing
from datetime import datetime
from pathlib import Path
from statistics import median

from fastapi.testclient import TestClient

from hpsearch.report.events import EventLog
from hpsearch.run.resuming import prepare_run
from hpsearch.run.searching import opened_store
from hpsearch.run.session import Session
from hpsearch.search.backends.inline import InlineBackend
from hpsearch.service.core import Service
from hpsearch.service.folder import ServiceFolder
from hpsearch.service.queue.dispatcher import ServiceOptions
from hpsearch.service.queue.studies import Entry, StudyState
from hpsearch.service.web.app import service_app
from hpsearch.spec.source import StudySource
from hpsearch.spec.trial import State, Trial

SIZES, REQUESTS, TOKEN = (5_000, 50_000), 41, "benchmark"
SPACE = {name: {"low": -5.0, "high": 5.0} for name in "xyz"}
VIEWS = {"the first page": "", "sorted, filtered, page 20": "?sort=x&down=true&where=y>0&page=20"}
rng = random.Random(0)


class Study:
    """Its trials are first written as a study's own process writes them, and then by a client."""

    def __init__(self, service, browser, size):
        self.service, self.browser, self.name = service, browser, f"of-{size}"
        search = {"trials": size + 2 * len(VIEWS) * REQUESTS + 1, "sampler": "random"}
        aims = {"name": self.name, "metric": "loss", "direction": "minimize", "space": SPACE}
        self.external = aims | {"search": search, "external": True}
        own = aims | {"search": search, "command": ["echo", "{params}"]}
        service.queue.add(Entry(self.name, own, StudyState.RUNNING))
        spec, folder = StudySource(self.external).spec, service.folder.run(self.name)
        self.log, self.writing = EventLog(service.folder.events(self.name)), ExitStack()
        study = prepare_run(spec, folder)
        self.writing.enter_context(folder.claim(spec))
        session = Session(study, folder, InlineBackend(), self.log, math.inf)
        self.table = self.writing.enter_context(opened_store(session)).table
        self.write(size)

    def write(self, count=1):
        first = len(self.table.trials)
        self.table.write(*(trials := [made_up(first + each) for each in range(count)]))
        for trial in trials:
            self.log.trial_stored(trial)

    def hand_to_clients(self):
        self.writing.close()
        self.service.queue.change(self.name, study=self.external)

    def tell(self):
        path = f"/api/v1/studies/{self.name}"
        trial = self.browser.post(f"{path}/ask").raise_for_status().json()
        told = {"lease": trial["lease"], "value": loss(trial["params"])}
        self.browser.post(f"{path}/trials/{trial['number']}/tell", json=told).raise_for_status()

    def milliseconds(self, query=""):
        began = time.process_time()
        page = self.browser.get(f"/studies/{self.name}{query}").raise_for_status()
        assert page.text.count('<tr id="trial-') == 25
        return 1000 * (time.process_time() - began)


def loss(params):
    return sum(value**2 for value in params.values())


def made_up(number):
    params, now = {name: round(rng.uniform(-5, 5), 3) for name in SPACE}, datetime.now()
    state = State.PRUNED if rng.random() < 0.5 else State.COMPLETE
    curve = tuple((step, loss(params) + 9 / step) for step in range(1, 3 + (state == "COMPLETE")))
    return Trial(number, params, state, curve[-1][1], curve, started=now, ended=now, seconds=1.0)


def show(what, few, many):
    print(f"| {what} | {few:,.0f} | {many:,.0f} | {many / few:.2f} |", flush=True)


def measure(state, studies, between=lambda study: None):
    for view, query in VIEWS.items():
        times = []
        for _ in range(REQUESTS):
            for study in studies:
                between(study)
            times.append([study.milliseconds(query) for study in studies])
        show(f"{state}: {view}", *map(median, zip(*times, strict=True)))


def main():
    with tempfile.TemporaryDirectory() as scratch:
        service = Service(ServiceFolder(Path(scratch)), ServiceOptions(0, allows_code=True))
        headers = {"Authorization": f"Bearer {TOKEN}"}
        with closing(service), TestClient(service_app(service, TOKEN), headers=headers) as browser:
            warm_up, *studies = [Study(service, browser, size) for size in (25, *SIZES)]
            warm_up.milliseconds()
            warm_up.writing.close()
            gc.freeze()  # The writers' trials are not the server's.
            print(
                "| Request | 5,000 trials, ms | 50,000 trials, ms | × as long |\n"
                + "|---" * 4
                + "|"
            )
            show("The first since the server started", *(each.milliseconds() for each in studies))
            measure("Running on the server", studies, Study.write)
            for study in studies:
                study.hand_to_clients()
            measure("Running on clients", studies, Study.tell)
            for study in studies:
                study.tell()
                assert service.queue.get(study.name).state == StudyState.DONE
            measure("Done", studies)


if __name__ == "__main__":
    main()
