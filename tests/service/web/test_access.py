"""Sessions, and the size of a request."""

import re

import anyio
import httpx
import pytest

from tests.fixtures.service import TOKEN


def test_a_session_ends_at_log_out_and_with_its_token_but_not_at_a_restart(home):
    def log_in(**headers):
        home.browser.cookies.clear()
        answer = home.browser.post("/login", data={"token": TOKEN}, headers=headers)
        return answer.headers["set-cookie"].partition(";")[0]

    def works(*cookies):
        return [home.browser.get("/", headers={"cookie": c}).status_code == 200 for c in cookies]

    kept, replaced = log_in(), log_in()
    ended = log_in(cookie=replaced)
    key = re.search(r'form_key" value="(\w+)', home.browser.get("/").text)[1]
    assert home.browser.post("/logout", data={"form_key": key}).status_code == 303
    assert works(kept, replaced, ended) == [True, False, False]
    home.start()
    assert works(kept, replaced, ended) == [True, False, False]
    home.start("another")
    assert works(kept) == [False]
    stored = b"".join(each.read_bytes() for each in home.folder.glob("queue.db*"))
    assert kept.partition("=")[2].encode() not in stored


@pytest.mark.parametrize("path", ["/login", "/logout", "/new/study", "/api/v1/studies"])
def test_a_body_is_bounded_by_the_bytes_that_arrive(home, path):
    sent = []

    async def chunks():
        for number in range(300):
            sent.append(number)
            yield b"a=" + b"x" * 10_000 + b"&"

    async def post():
        headers = {"Content-Length": "10", "Authorization": f"Bearer {TOKEN}"}
        headers["Content-Type"] = "application/x-www-form-urlencoded"
        async with httpx.AsyncClient(transport=httpx.ASGITransport(home.app)) as client:
            return await client.post(f"http://localhost{path}", content=chunks(), headers=headers)

    assert anyio.run(post).status_code == 413 and len(sent) <= (2 if path == "/login" else 105)
