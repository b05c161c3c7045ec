"""Finding studies through the API, the command and the list page."""

import json
import random
import re
from html import unescape

import pytest

from hpsearch.service.queue.studies import Entry
from tests.fixtures.service import STUDY, TOKEN


def test_the_api_the_command_and_the_page_find_the_same(home, hpsearch_cli):
    rng, studies = random.Random(0), []
    for number in range(130):
        name = f"{rng.choice(['Churn', 'café', 'a&b'])}-{number}"
        tags, owner = (
            rng.sample(["V2", "<b>", "x y"], rng.randrange(4)),
            rng.choice(["admin", "bo"]),
        )
        state = rng.choice(["done", "done", "failed"])
        studies.append(home.service.queue.add(Entry(name, STUDY, state, owner=owner, tags=tags)))
    home.browser.post("/login", data={"token": TOKEN})
    filters = {
        ("mine", True): lambda each: each.owner == "admin",
        ("owner", "bo"): lambda each: each.owner == "bo",
        ("state", "done"): lambda each: each.state == "done",
        ("tag", "v2"): lambda each: "V2" in each.tags,
        ("tag", "<b>"): lambda each: "<b>" in each.tags,
        ("match", "CAFE\u0301"): lambda each: each.name.startswith("café"),
    }
    for query in [[], [("state", "done")], *(rng.sample(list(filters), 2) for _ in range(8))]:
        wanted = [each.name for each in studies if all(filters[q](each) for q in query)]
        found = home.api("GET", "/studies", params=[*query, ("offset", 1), ("limit", 3)]).json()
        assert [each["name"] for each in found] == wanted[1:4]
        flags = [f"--{key}" + f"={value}" * (value is not True) for key, value in query]
        found = json.loads(hpsearch_cli("list", "--json", "--newest", *flags).stdout)
        assert [each["name"] for each in found] == wanted[::-1]
        page, shown = home.browser.get("/", params=query).text, []
        while True:
            assert "<b>" not in page.partition("<main>")[2]
            shown += map(unescape, re.findall(r'id="link ([^"]*)"', page))
            if not (older := re.search(r'id="older" href="([^"]*)"', page)):
                break
            page = home.browser.get(unescape(older[1])).text
        assert shown == wanted[::-1]
    assert home.browser.get("/?match=&tag=&state=").text.count('id="link ') == 50
    assert hpsearch_cli("list", "--tag", "none").stdout == "No study matches.\n"
    assert "'cancelled'" in hpsearch_cli("list", "--state", "over").stderr
    assert home.api("GET", f"/studies?offset={10**30}").status_code == 400


def test_a_terminal_gets_the_newest_studies_and_a_program_all(home, hpsearch_cli, monkeypatch):
    names = [home.service.queue.add(Entry(f"s{n}", STUDY, "done")).name for n in range(52)]

    def listed(*flags):
        answer = hpsearch_cli("list", *flags)
        return re.findall(r"\bs\d+", answer.stdout), "the newest 50" in answer.stderr

    assert listed() == (names, False)
    monkeypatch.setattr("sys.stdout.isatty", lambda: True)
    assert listed() == (names[2:], True)
    assert listed("--newest") == (names[:1:-1], True)
    assert listed("--match", "s5") == (["s5", "s50", "s51"], False)
    assert listed("--json") == listed("--limit", 99) == (names, False)


@pytest.mark.parametrize(
    ("given", "tags"),
    [("v2", ["v2"]), ([2024, " a", "a"], ["2024", "a"]), ([], []), ("a, b", None), ([""], None)],
)
def test_tags_as_people_write_them(home, given, tags):
    answer = home.api("POST", "/studies", json=STUDY | {"tags": given}).json()
    assert answer["error"].startswith("tags: ") if tags is None else answer["tags"] == tags
