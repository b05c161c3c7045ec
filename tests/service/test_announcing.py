"""The operator's webhook, which is a server of our own on 127.0.0.1."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from queue import Queue

import pytest

from hpsearch import Client
from hpsearch.service import announcing
from tests.fixtures.service import STUDY


@pytest.fixture
def hook():
    """It gives each request the next of its `statuses`, and waits while there is none."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            hook.messages.put(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
            self.send_response_only(hook.statuses.get(timeout=120))
            self.end_headers()

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as hook:
        hook.messages, hook.statuses = Queue(), Queue()
        hook.url = f"http://127.0.0.1:{hook.server_port}/a-secret"
        hook.heard = lambda: hook.messages.get(timeout=60)["text"]
        threading.Thread(target=hook.serve_forever, args=[0.01], daemon=True).start()
        yield hook
        hook.shutdown()


def test_each_end_is_posted_as_text_and_a_hook_that_hangs_delays_nothing(home, hook, wait_for):
    home.start(notify=hook.url)
    home.finish(0.25, name="<!channel> & co")
    assert hook.heard() == (
        'admin\'s study "&lt;!channel&gt; &amp; co" is done after 2 trials. Best loss: 0.25.'
    )
    client = Client()
    for trial in client.trials(client.submit(STUDY | {"name": "broken"})):
        trial.tell(error="<@U1> did it")
    client.submit({"name": "dropped", "data": {"dataset": "iris"}})
    for _ in range(2):
        home.api("POST", "/studies/dropped/cancel")
    assert list(home.states().values()) == ["done", "failed", "cancelled"]
    assert hook.messages.empty()
    for _ in range(3):
        hook.statuses.put(200)
    assert hook.heard().endswith("The last failed: &lt;@U1&gt; did it")
    assert hook.heard() == 'admin\'s study "dropped" was cancelled after 0 trials.'
    wait_for(lambda: not any(each.unsent for each in home.service.queue.entries()))
    assert hook.messages.empty()


def test_a_message_outlasts_a_failure_and_a_restart(home, hook, monkeypatch, wait_for, caplog):
    monkeypatch.setattr(announcing, "PAUSES", (0, 3600))
    home.start(notify=hook.url)
    for status in (503, 429, 404):
        hook.statuses.put(status)
    home.api("POST", "/studies", json=STUDY)
    home.api("POST", "/studies/study/cancel")
    wait_for(lambda: "status 429" in caplog.text)
    home.start(notify=hook.url)
    wait_for(lambda: not home.service.queue.get("study").unsent)
    assert hook.messages.qsize() == 3 and "status 404. It is given up." in caplog.text
    assert "a-secret" not in caplog.text


@pytest.mark.parametrize("key", ["notify", "mlflow"])
def test_only_the_operator_names_an_address(home, hook, hpsearch_cli, key):
    for study in (STUDY | {key: hook.url}, STUDY | {"search": {key: hook.url}}):
        assert "unknown key" in home.api("POST", "/studies", json=study).json()["error"]
    refused = hpsearch_cli("serve", "other", f"--{key}", "a-secret").stderr
    assert f"--{key} takes" in refused and "a-secret" not in refused
