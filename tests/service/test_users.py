"""Tokens, and the sessions that they open."""

import json
import shutil

import pytest

from tests.fixtures.service import STUDY, TOKEN


def logged_in(home, token):
    home.browser.cookies.clear()
    return home.browser.post("/login", data={"token": token}).headers["set-cookie"].split(";")[0]


def works(home, token, cookie):
    page = home.browser.get("/", headers={"cookie": cookie})
    return [each.status_code == 200 for each in (home.api("GET", "/studies", token), page)]


def test_a_token_is_stored_hashed_and_ends_with_its_sessions_for_good(home, hpsearch_cli):
    ann = hpsearch_cli("token", "add", "ann").stdout.strip()
    bob = hpsearch_cli("token", "add", "bob", "--admin").stdout.strip()
    anns, bobs = logged_in(home, ann), logged_in(home, bob)
    assert hpsearch_cli("token", "list").stdout.split()[2:] == [
        *("admin", "admin", "ann", "member", "bob", "admin")
    ]
    assert home.api("POST", "/studies", ann, json=STUDY).json()["owner"] == "ann"
    home.stack.close()
    stored = b"".join(each.read_bytes() for each in home.folder.rglob("*") if each.is_file())
    assert not any(secret.encode() in stored for secret in (ann, bob, TOKEN, anns[-64:]))
    shutil.copy(home.folder / "queue.db", "older.db")

    home.start()
    assert works(home, ann, anns) == [True, True]
    assert hpsearch_cli("token", "revoke", "ann").stdout == "ann: revoked\n"
    assert works(home, ann, anns) == [False, False] and works(home, bob, bobs) == [True, True]
    again = home.token("ann")
    home.stack.close()
    shutil.copy("older.db", home.folder / "queue.db")
    home.start("another")
    assert works(home, ann, anns) == [False, False] and works(home, bob, bobs) == [True, True]
    assert home.api("POST", "/studies/study/cancel", again).json()["state"] == "cancelled"


def test_a_mistake_with_tokens_is_told(home, hpsearch_cli, monkeypatch):
    tokens = [home.token(name) for name in ("Jose\u0301 R.", "अनिल", "a@example.org")]
    for name in ("", " a", "../a", "a/b", "<b>", "a\n", "a\u202e", "x" * 65):
        assert home.api("POST", "/tokens", json={"name": name}).status_code == 400, name
    for name in ("Admin", "josé r."):
        assert "has a token" in hpsearch_cli("token", "add", name).stderr
    assert "restart the server" in hpsearch_cli("token", "revoke", "admin").stderr
    assert "Did you mean 'José R.'" in hpsearch_cli("token", "revoke", "José").stderr
    assert hpsearch_cli("token", "revoke", "अनिल").returncode == 0
    assert len(json.loads(hpsearch_cli("token", "list", "--json").stdout)) == 3
    home.finish()
    monkeypatch.setenv("HPSEARCH_TOKEN", tokens[0])
    assert "only an admin" in hpsearch_cli("token", "add", "me", "--admin").stderr
    assert "this study is admin's" in hpsearch_cli("delete", "study").stderr


@pytest.mark.parametrize("asked", ["POST /cancel", "POST /resume", "DELETE "])
def test_an_id_keeps_a_change_from_a_newer_study_of_that_name(home, asked):
    old = home.api("POST", "/studies", json=STUDY).json()["id"]
    home.api("POST", "/studies/study/cancel")
    assert home.api("DELETE", f"/studies/study?id={old}").status_code == 204
    home.api("POST", "/studies", json=STUDY)
    method, action = asked.split(" ")
    assert "another has its name" in home.api(method, f"/studies/study{action}?id={old}").text


def test_a_stored_queue_keeps_its_tokens_and_gains_test_scores(home, repository):
    for stored in ("queue-1-table", "queue-3"):
        home.stack.close()
        shutil.copytree(repository / "tests/formats" / stored, home.folder, dirs_exist_ok=True)
        home.start()
    assert works(home, "anns-token", "hpsearch_session=anns-session") == [True, True]
    summary = json.loads((home.folder / "studies/churn/summary.json").read_text())
    churn = home.api("GET", "/studies/churn").json()
    assert (churn["owner"], churn["test"]["value"]) == ("admin", summary["test"]["value"])
