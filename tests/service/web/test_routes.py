"""Every route of the app, as a stranger, a member, the study's owner and an admin."""

import re
from html import unescape

import pytest
from fastapi import routing

from hpsearch.service.users import ADMIN
from hpsearch.service.web.prefix import OWN_PATHS, checked_prefix
from hpsearch.utils.errors import InputError
from tests.fixtures.service import STUDY, TOKEN

ROLES = ANYONE, MEMBER, OWNER, ADMINS = "stranger", "member", "owner", "admin"
ACCESS = {
    "GET /ping": ANYONE,
    "GET /health": ANYONE,
    "GET /login": ANYONE,
    "POST /login": ANYONE,
    "POST /logout": MEMBER,
    "POST /new/table": MEMBER,
    "POST /new/table/{file_id}": MEMBER,
    "POST /new/study": MEMBER,
    "POST /studies/{name}/predict": MEMBER,
    "POST /studies/{name}/evaluate": MEMBER,
    "POST /studies/{name}/refit": MEMBER,
    "GET /studies/{name}/delete": OWNER,
    "POST /studies/{name}/{action}": OWNER,
    "GET /api/v1/health": ANYONE,
    "POST /api/v1/files": MEMBER,
    "POST /api/v1/studies": MEMBER,
    "POST /api/v1/studies/{name}/invocations": MEMBER,
    "POST /api/v1/studies/{name}/code": OWNER,
    "POST /api/v1/studies/{name}/cancel": OWNER,
    "POST /api/v1/studies/{name}/resume": OWNER,
    "DELETE /api/v1/studies/{name}": OWNER,
    "POST /api/v1/studies/{name}/ask": OWNER,
    "POST /api/v1/studies/{name}/trials/{number}/report": OWNER,
    "POST /api/v1/studies/{name}/trials/{number}/tell": OWNER,
    "GET /api/v1/tokens": ADMINS,
    "POST /api/v1/tokens": ADMINS,
    "DELETE /api/v1/tokens/{name}": ADMINS,
}
"""The least that a route needs. Any other GET is for members, and any other method must be here."""


def routes(app):
    # Later releases of FastAPI keep an included router's routes inside it.
    found = getattr(routing, "iter_route_contexts", iter)(app.routes)
    return [f"{method} {each.path}" for each in found for method in each.methods - {"HEAD"}]


def requests_for(route):
    method, path = route.split()
    for action in ("cancel", "resume", "delete") if "{action}" in path else ("",):
        values = {"name": "study", "action": action, "file": "study.yaml"}
        yield method, re.sub(r"{(\w+).*?}", lambda m, v=values: v.get(m[1], "0"), path)


def send(home, token, method, path):
    """As the command would, to the API, and as a browser would, to a page."""
    home.browser.cookies.clear()
    if path.startswith(("/api/", "/openapi.json")):
        return home.browser.request(method, path, headers={"Authorization": f"Bearer {token}"})
    home.browser.post("/login", data={"token": token})
    key = re.search(r'form_key" value="(\w+)|$', home.browser.get("/").text)[1] or ""
    form = {"form_key": key, "token": TOKEN, "id": home.service.queue.get("study").id}
    return home.browser.request(method, path, data=form if method == "POST" else None)


def test_every_route_lets_in_only_whom_it_should(home):
    names = {MEMBER: "bob", OWNER: "ann", ADMINS: "cy"}
    tokens = {ANYONE: "wrong"} | {r: home.token(n, r == ADMINS) for r, n in names.items()}
    found = routes(home.app)
    assert ACCESS.keys() <= set(found)
    assert [each for each in found if each not in ACCESS and not each.startswith("GET ")] == []
    for route in found:
        least = ROLES.index(ACCESS.get(route, MEMBER))
        for method, path in requests_for(route):
            for rank, role in enumerate(ROLES):
                home.api("POST", "/studies", tokens[OWNER], json=STUDY)
                before = home.service.cancel("study", ADMIN)
                answer = send(home, tokens[role], method, path)
                status, told = answer.status_code, (role, method, path, answer.text[-300:])
                to_login = answer.headers.get("location", "").startswith("/login")
                if rank >= least:
                    assert status < 500 and status not in (401, 403), told
                    assert not to_login or path == "/logout", told
                else:
                    assert (status == 401 or to_login) if role == ANYONE else status == 403, told
                    assert home.service.queue.entries() == [before], told


def test_no_prefix_can_be_taken_for_a_route(home):
    for path in {route.split()[1] for route in routes(home.app)} - {"/"}:
        assert path.startswith(OWN_PATHS)
    for given in ("/api", "studies/x", "/a b", "/a/../b", "/a//b", "https://example.org/a"):
        with pytest.raises(InputError, match="--root-path"):
            checked_prefix(given)
    assert [checked_prefix(each) for each in ("/", "a/", "/api/ml")] == ["", "/a", "/api/ml"]


def test_every_link_has_the_prefix_whether_or_not_the_proxy_strips_it(home):
    home.finish(tags=["a tag"])
    home.start(root_path="/ml/tuning")
    browser = home.browser
    for asked in ("/ml/tuning/studies/study", "/studies/study"):
        assert browser.get(asked).headers["location"] == "/ml/tuning/login?then=%2Fstudies%2Fstudy"
    answer = browser.post("/ml/tuning/login?then=/studies/study", data={"token": TOKEN})
    assert answer.headers["location"] == "/ml/tuning/studies/study"
    assert "Path=/ml/tuning;" in answer.headers["set-cookie"]
    assert home.api("GET", "/openapi.json").json()["servers"] == [{"url": "/ml/tuning"}]
    waiting, seen = ["/ml/tuning", "/ml/tuning/nowhere"], set()
    while waiting:
        page = browser.get(waiting.pop())
        if page.headers["content-type"].startswith("text/html"):
            links = set(map(unescape, re.findall(r'[\w-]+="(/[^"]*)"', page.text)))
            assert all(link.startswith("/ml/tuning/") for link in links), (page.url, links)
            waiting += links - seen
            seen |= links
    assert {"/ml/tuning/studies/study/delete", "/ml/tuning/new"} <= seen
