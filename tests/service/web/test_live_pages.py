"""A study's pages in a real browser, for two users, through a proxy that can fail.

The module has one server, in this process. A page's clock is moved on, so nothing waits for it.
"""

import re
import threading
from contextlib import closing, suppress
from http.client import HTTPConnection
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import combinations
from types import SimpleNamespace

import httpx
import pytest
import uvicorn
from playwright.sync_api import expect

from hpsearch.model.server.http import listen
from hpsearch.service.core import Service
from hpsearch.service.folder import ServiceFolder
from hpsearch.service.queue.dispatcher import ServiceOptions
from hpsearch.service.web.app import service_app
from tests.fixtures.service import STUDY, TOKEN

LONG = "<b>a_name_that_is_far_too_long_for_a_phone_or_for_an_axis_"
SPACE = {
    "x": {"low": 1_000_000.0, "high": 1_000_009.0},
    f"{LONG}1": [f"{LONG}{each}" for each in "abcde"],
    f"{LONG}2": {"low": 1e-7, "high": 1.0, "scale": "log"},
}
CRASH = "Traceback (most recent call last):\n  File 'train.py', line 7\nValueError: <i>no layer"


class Proxy(BaseHTTPRequestHandler):
    def do_GET(self):
        fault, body = self.server.fault, self.rfile.read(int(self.headers["Content-Length"] or 0))
        if fault == "hangs":
            self.server.is_holding.set()
            self.server.released.wait()
        elif isinstance(fault, int):
            self.answer(fault, [], b"<html><body>The proxy's own page</body></html>")
        else:
            self.relay(body, fault)

    do_POST = do_GET

    def relay(self, body, fault):
        with closing(HTTPConnection("127.0.0.1", self.server.upstream)) as upstream:
            upstream.request(self.command, self.path, body, dict(self.headers))
            reply = upstream.getresponse()
            headers, content = reply.getheaders(), reply.read()
        if fault == "cuts, with no length":
            headers = [each for each in headers if each[0] != "content-length"]
        self.answer(reply.status, headers, content[: len(content) // 2] if fault else content)

    def answer(self, status, headers, content):
        with suppress(ConnectionError):  # The page may have moved on.
            self.send_response(status)
            for header in headers:
                self.send_header(*header)
            self.end_headers()
            self.wfile.write(content)

    def log_message(self, *arguments):
        pass


@pytest.fixture(scope="module")
def team(tmp_path_factory, browser):
    """The proxy, and `ann` and `bob`, who each have a `page` and the `api`."""
    service = Service(ServiceFolder(tmp_path_factory.mktemp("team")), ServiceOptions(0))
    listener, url, _ = listen("127.0.0.1", 0)
    server = uvicorn.Server(uvicorn.Config(service_app(service, TOKEN), log_config=None))
    proxy = ThreadingHTTPServer(("127.0.0.1", 0), Proxy)
    proxy.upstream, proxy.fault = listener.getsockname()[1], None
    proxy.is_holding, proxy.released = threading.Event(), threading.Event()
    threads = [
        threading.Thread(target=server.run, args=[[listener]]),
        threading.Thread(target=proxy.serve_forever, args=[0.05]),
    ]
    for thread in threads:
        thread.start()
    api, problems = httpx.Client(base_url=f"{url}/api/v1", timeout=90), []
    expect.set_options(timeout=90_000)

    def member(name, width):
        admin = {"Authorization": f"Bearer {TOKEN}"}
        token = api.post("/tokens", json={"name": name}, headers=admin).json()["token"]
        base, size = f"http://127.0.0.1:{proxy.server_port}", {"width": width, "height": 700}
        page = browser.new_page(base_url=base, viewport=size)
        page.set_default_timeout(90_000)
        page.on("pageerror", problems.append)
        page.clock.install()
        page.request.post("/login", form={"token": token}, max_redirects=0)
        headers = {"Authorization": f"Bearer {token}"}
        return SimpleNamespace(
            page=page,
            post=lambda path, **body: api.post(path, json=body, headers=headers),
            get=lambda path: api.get(path, headers=headers),
            delete=lambda path: api.delete(path, headers=headers),
        )

    try:
        yield SimpleNamespace(proxy=proxy, ann=member("ann", 1100), bob=member("bob", 360))
    finally:
        server.should_exit = True
        proxy.released.set()
        proxy.shutdown()
        for thread in threads:
            thread.join()
        for each in (api, service, proxy.socket):
            each.close()
    assert problems == []


def submit(user, name, trials):
    search = {"trials": trials, "sampler": "random", "pruner": "none"}
    user.post(
        "/studies", **STUDY | {"name": name, "space": SPACE, "search": search}
    ).raise_for_status()


def work(user, name, count):
    """Trial 1 crashes, and each other is a little better than the one before."""
    for _ in range(count):
        trial = user.post(f"/studies/{name}/ask").json()
        path, lease = f"/studies/{name}/trials/{trial['number']}", trial["lease"]
        score = 0.99999 - trial["number"] * 1e-6
        for step in (1, 2) if trial["number"] % 28 < 3 else ():
            user.post(f"{path}/report", lease=lease, step=step, value=score + 1e-5 / step)
        result = {"error": CRASH} if trial["number"] == 1 else {"value": score}
        user.post(f"{path}/tell", lease=lease, **result).raise_for_status()


def soon(page, selector, text):
    """Move the page's clock on until its own refresh has brought the text."""
    for _ in range(90):
        page.clock.fast_forward(5000)
        with suppress(AssertionError):
            return expect(page.locator(selector)).to_contain_text(text, timeout=1000)
    pytest.fail(f"{selector} never had {text!r}")


def numbers(page):
    return list(map(int, page.locator("#leaderboard td:first-child").all_inner_texts()))


def is_tidy(page):
    """Nothing is wider than the screen, no labels of a chart overlap, and users' text is text."""
    charts = page.evaluate(
        """[...document.querySelectorAll("figure > svg")].map((svg) =>
        [...svg.querySelectorAll("text")].map((text) => text.getBoundingClientRect().toJSON()))"""
    )
    for a, b in (pair for labels in charts for pair in combinations(labels, 2)):
        is_beside = a["right"] <= b["left"] or b["right"] <= a["left"]
        assert is_beside or a["bottom"] <= b["top"] or b["bottom"] <= a["top"]
    return page.evaluate(
        """document.documentElement.scrollWidth <= innerWidth
        && !document.querySelector("td b, p i")
        && [...document.querySelectorAll(".importance td, figure > svg text")]
           .every((each) => each.getBoundingClientRect().right <= innerWidth)"""
    )


def test_a_reader_keeps_their_place_while_a_colleagues_study_runs(team):
    submit(team.bob, "long", 32)
    work(team.bob, "long", 28)
    (page := team.ann.page).goto("/studies/long")
    assert numbers(page) == list(range(27, 2, -1))
    assert not page.locator("#cancel, #delete").count()
    page.fill("#where", "half a thou")
    page.evaluate("document.getElementById('log').scrollTop = 0")
    page.evaluate("getSelection().selectAllChildren(document.querySelector('#trial-20').cells[2])")
    page.locator("#trial-20").scroll_into_view_if_needed()
    page.evaluate("scrollTo(0, document.getElementById('leaderboard').offsetTop + 100)")
    place, log = page.locator("#trial-20").bounding_box()["y"], page.inner_text("#log")
    work(team.bob, "long", 2)
    soon(page, "#now", "30 of 32 trials done")
    assert numbers(page) == list(range(29, 4, -1))
    assert page.evaluate("getSelection().toString()").strip() == "0.99997"
    assert page.locator("#trial-20").bounding_box()["y"] == pytest.approx(place, abs=1)
    assert (page.input_value("#where"), page.inner_text("#log")) == ("half a thou", log)
    page.evaluate("getSelection().empty(); document.getElementById('log').scrollTop = 1e6")
    soon(page, "#log", "Trial 29")
    soon(page, "#importance", f"{LONG}2")
    assert "Learning curves" in page.inner_text("#overview") and is_tidy(page)

    page.click("#next")
    expect(page.locator("#shown")).to_contain_text("26 to 30 of 30")
    assert numbers(page) == [4, 3, 2, 0, 1]
    page.click("#headings a:text-is('x')")
    expect(page.locator("[aria-sort=ascending]")).to_have_text("x")
    xs = {t["number"]: t["params"]["x"] for t in team.ann.get("/studies/long/trials").json()}
    assert numbers(page) == sorted(xs, key=xs.get)[:25]
    page.locator("[data-column=x]").hover(position={"x": 12, "y": 1})
    page.mouse.down()
    page.locator("[data-column=x]").hover(position={"x": 12, "y": 115})
    page.mouse.up()
    expect(page.locator("#unfilter")).to_be_visible()
    bound = float(page.input_value("#where").removeprefix("x >= "))
    assert bound == pytest.approx(1_000_004.5, abs=0.1)
    assert numbers(page) == sorted((n for n in xs if xs[n] >= bound), key=xs.get)
    page.go_back()
    expect(page.locator("#shown")).to_contain_text("1 to 25 of 30")

    (phone := team.bob.page).goto("/studies/long")
    assert "ValueError: <i>no layer" in phone.inner_text("#failures") and is_tidy(phone)
    phone.click("#failures li a")
    assert phone.inner_text("#error") == CRASH and f"{LONG}1" in phone.inner_text("#settings")
    assert phone.locator("svg path").count() == 2 and is_tidy(phone)
    work(team.bob, "long", 2)
    phone.goto("/studies/long/files/report.html")
    assert is_tidy(phone)


def test_a_page_says_when_its_proxy_fails(team):
    submit(team.ann, "proxied", 20)
    (page := team.bob.page).goto("/studies/proxied")
    notice = page.locator("#offline")
    faults = {502: "status 502", 404: "status 404", 200: "not arrive whole", "cuts": "not answer"}
    faults |= {"cuts, with no length": "not arrive whole", "hangs": "not answer"}
    for done, (fault, said) in enumerate(faults.items(), 1):
        team.proxy.fault = fault
        page.evaluate("document.getElementById('offline').textContent = ''")
        work(team.ann, "proxied", 1)
        if fault == "hangs":
            page.clock.fast_forward(5000)
            assert team.proxy.is_holding.wait(90)
            page.clock.fast_forward(10_000)
        soon(page, "#offline", said)
        expect(notice).to_be_in_viewport()
        assert page.inner_text("h1").startswith("proxied")
        team.proxy.fault = None
        soon(page, "#now", f"{done} of 20 trials done")
        expect(notice).to_be_hidden()


def test_an_owner_cancels_resumes_goes_on_and_deletes(team):
    ann, bob = team.ann.page, team.bob.page
    submit(team.ann, "mine", 3)
    work(team.ann, "mine", 1)
    ann.goto("/studies/mine")
    ann.dblclick("#cancel")
    expect(ann.locator("#state")).to_have_text("cancelled")
    bob.goto("/studies/mine")
    assert bob.inner_text("#state") == "cancelled" and not bob.locator("#resume, #more").count()
    ann.click("#resume")
    expect(ann.locator("#cancel")).to_be_visible()
    soon(bob, "#state", re.compile("running|waiting"))
    work(team.ann, "mine", 2)
    soon(ann, "#state", "done")
    ann.click("#more summary")
    assert ann.input_value("[name=trials]") == "6"
    ann.fill("[name=trials]", "5")
    ann.click("#go-on")
    expect(ann.locator("#cancel")).to_be_visible()
    work(team.ann, "mine", 2)
    soon(bob, "#leader", "The winner is trial 4")

    ann.goto("/studies/mine/delete")
    team.ann.delete("/studies/mine").raise_for_status()
    submit(team.ann, "mine", 1)
    work(team.ann, "mine", 1)
    ann.click("text=Delete it")
    expect(ann.locator("[role=alert]")).to_contain_text("another has its name")
    assert team.ann.get("/studies/mine").json()["state"] == "done"
    soon(bob, "#offline", "another has its name")

    ann.goto("/studies/mine/delete")
    form = ann.evaluate("Object.fromEntries(new FormData(document.querySelector('main form')))")
    assert bob.request.post("/studies/mine/delete", form=form).status == 403
    assert ann.request.post("/studies/mine/delete", form=form, max_redirects=0).status == 303
    ann.click("text=Delete it")  # The second click of two.
    expect(ann.locator("h1")).to_have_text("Studies")
    assert team.ann.get("/studies/mine").status_code == 404
