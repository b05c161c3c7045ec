"""Where the token is sent, and what is said of an address."""

import socket
from contextlib import closing

import pytest

from hpsearch.service.client.connection import Connection
from hpsearch.utils.errors import InputError, SearchError
from tests.fixtures.service import TOKEN


@pytest.mark.parametrize(
    ("given", "used"),
    [
        ("tuner.example:8000", "https://tuner.example:8000"),
        ("127.0.0.1.example", "https://127.0.0.1.example"),
        ("192.0.2.1:8000/api/v1/", "https://192.0.2.1:8000"),
        ("http://tuner.example/a", "http://tuner.example/a"),
        ("localhost:8000", "http://localhost:8000"),
        (" 127.0.0.1:443\n", "http://127.0.0.1:443"),
        ("[::1]:8000", "http://[::1]:8000"),
    ],
)
def test_only_this_machine_gets_plain_http_unasked(given, used):
    with closing(Connection(given, TOKEN, 0)) as connection:
        assert connection.url == used


@pytest.mark.parametrize(
    "url", ["http://a:hunter2@h", "a:hunter2/x@h", "h/?token=hunter2", "a:hunter2", "hunter2://h"]
)
def test_a_password_in_the_address_is_not_repeated(url):
    with pytest.raises(InputError) as refusal:
        Connection(url, TOKEN, 0)
    assert "hunter2" not in str(refusal.value)


@pytest.mark.parametrize("scheme", ["", "http://", "https://"])
def test_no_proxy_hears_of_a_local_service(scheme, monkeypatch, free_port):
    monkeypatch.setattr("hpsearch.service.client.connection._ANSWER_SECONDS", 0.1)
    with socket.create_server(("127.0.0.1", 0)) as proxy:
        for name in ("http_proxy", "https_proxy", "all_proxy"):
            monkeypatch.setenv(name, f"http://127.0.0.1:{proxy.getsockname()[1]}")
        monkeypatch.setenv("no_proxy", "")
        with pytest.raises(SearchError, match="cannot reach"):
            Connection(f"{scheme}127.0.0.1:{free_port()}", TOKEN, 0).get("/studies")
        proxy.setblocking(False)
        with pytest.raises(BlockingIOError):
            proxy.accept()


@pytest.mark.parametrize("token", [f"\u201c{TOKEN}\u201d", "a\nb"])
def test_a_mangled_token_is_not_called_unset(token):
    with pytest.raises(InputError, match="a curly quote or a line break"):
        Connection("127.0.0.1:1", token, 0)
