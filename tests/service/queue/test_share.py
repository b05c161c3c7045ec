from contextlib import closing
from types import SimpleNamespace

import pytest

from hpsearch.service.core import Service
from hpsearch.service.folder import ServiceFolder
from hpsearch.service.queue.dispatcher import ServiceOptions
from hpsearch.service.users import ADMIN

STUDY = {"command": ["true"], "metric": "loss", "direction": "minimize", "space": {"x": [1]}}


def test_studies_that_run_at_once_have_gpus_of_their_own(in_tmp, monkeypatch):
    started = []

    def start(module, arguments, limits, **options):
        started.append(limits.environment())
        output = (in_tmp / "said").open("w+b")
        process = SimpleNamespace(poll=lambda: None, terminate=int, wait=int, stdout=output)
        return SimpleNamespace(process=process, end=lambda: 1)

    def submit(name, gpus, workers):
        keys = {"name": name, "resources": {"gpus": gpus}, "search": {"workers": workers}}
        service.submit(STUDY | keys, ADMIN)
        with service.queue.lock:
            service._dispatcher.tick()
        return [(each["CUDA_VISIBLE_DEVICES"], each["LOKY_MAX_CPU_COUNT"]) for each in started]

    monkeypatch.setattr("hpsearch.service.queue.dispatcher.start_module", start)
    options = ServiceOptions(9, allows_code=True, gpus=["4", "5", "GPU-ab", "7"])
    with closing(Service(ServiceFolder(in_tmp), options)) as service:
        with pytest.raises(ValueError, match="the server has 4 GPU"):
            submit("wide", 5, 1)
        submit("halves", 0.5, 3)
        assert submit("one", 1, 1) == submit("two", 2, 1) == [("4,5", "4"), ("GPU-ab", "2")]
        with service.queue.lock:
            service._dispatcher.end("halves")
        assert submit("last", 1, 1)[2:] == [("4,5", "4"), ("7", "2")]
