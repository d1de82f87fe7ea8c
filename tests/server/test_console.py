"""The console, in a real browser."""

import shutil

import pytest

from tests.browser import chromium
from tests.server.serving import HOSTILE, TOKEN
from tests.support import ROOT

pytestmark = [pytest.mark.slow, pytest.mark.skipif(not shutil.which("chromium"), reason="needs Chromium")]


@pytest.fixture(scope="module")
def signed_in(running, tmp_path_factory):
    base = str(running.base_url).rstrip("/")
    with chromium(tmp_path_factory.mktemp("profile")) as browser:
        browser.set_screen(1200)
        browser.visit(f"{base}/#token={TOKEN}", until="document.querySelector('.row')")
        assert browser.evaluate("location.href") == f"{base}/"
        browser.base = base
        yield browser


@pytest.fixture
def browser(signed_in, client):
    signed_in.events.clear()
    yield signed_in
    events = [(event["method"], event["params"]) for event in signed_in.events]
    asked = [params["request"]["url"] for method, params in events if method == "Network.requestWillBeSent"]
    assert asked and all(url.startswith((signed_in.base, "data:")) for url in asked)
    assert [params for method, params in events if method in ("Runtime.exceptionThrown", "Log.entryAdded")] == []


def read(browser, selector):
    return browser.evaluate(f"[...document.querySelectorAll('{selector}')].map(each => each.innerText.trim())")


def test_a_morning_by_keyboard(browser, client):
    browser.visit(browser.base + "/?day=2026-03-04")
    first, second, third = read(browser, ".who code")[:3]
    assert read(browser, "#sensors .silent")[0] == "office 2026-03-04"
    browser.press("j", "j", "x", "j", "x", "b", *"ours, by Ann", "Enter")
    browser.wait_for("!document.getElementById('toast').hidden")
    assert not {second, third} & set(read(browser, ".who code"))
    assert [mark["note"] for mark in client.get("/api/marks").json()["marks"]] == ["ours, by Ann"] * 2
    browser.press("u")
    browser.wait_for("document.getElementById('toast').innerText.startsWith('Undone')")
    assert read(browser, ".who code")[:3] == [first, second, third]

    browser.press("k", "k", "k", "Enter")
    browser.wait_for("document.readyState == 'complete' && document.getElementById('case')")
    assert first in read(browser, "h1")[0] and "suspected controller" in read(browser, ".legend")[0]
    assert [caption.split(":")[0] for caption in read(browser, "figcaption")] == ["Intervals", "Sizes"]
    assert {"Community ID", "zeek-cut", "Wireshark"} <= set(read(browser, "dt"))
    browser.press("i", "Enter")
    browser.wait_for("document.querySelector('h1 .investigating')")
    browser.press("/", *"cdn-metrics-sync[.]example", "Enter")
    browser.wait_for("document.readyState == 'complete' && location.pathname == '/peers/cdn-metrics-sync.example'")
    assert first in read(browser, ".tall a") and read(browser, "#days") and read(browser, "td .investigating")
    browser.press("q")
    browser.wait_for("document.querySelector('.group.investigating')")
    assert read(browser, ".group.investigating .who code") == [first]


def test_marking_by_mouse_and_filtering(browser):
    browser.visit(browser.base + "/?kind=tunnel")
    for selector in (".pick-group", "#selection .malicious", "#marking .primary"):
        browser.evaluate(f"document.querySelector('{selector}').click()")
    browser.wait_for("document.querySelectorAll('.group.malicious .row').length == 1")
    browser.visit(browser.base + "/marks")
    browser.evaluate("document.querySelector('td button').click()")
    browser.wait_for("document.querySelector('.empty')")


def test_a_pasted_list_is_hunted(browser):
    browser.visit(browser.base)
    browser.press("/")
    browser.call("Input.insertText", text="hxxp://relay-ns[.]example\n198.51.100.77\n192.0.2.254")
    browser.press("Enter")
    browser.wait_for("document.querySelector('table.list')")
    assert "10.1.0.21" in read(browser, "td:first-child")


def test_dropped_files_are_judged_together_and_not_kept(browser, client):
    before = client.get("/api/inputs").json()
    browser.visit(browser.base + "/marks")
    files = [str(path) for path in (ROOT / "examples/office").iterdir()]
    for step in ("dragEnter", "dragOver", "drop"):
        data = {"items": [], "files": files, "dragOperationsMask": 1}
        browser.call("Input.dispatchDragEvent", type=step, x=500, y=400, data=data)
    browser.wait_for("document.querySelector('.verdict.alert')")
    assert "cdn-metrics-sync[.]example, then scans" in read(browser, ".story")[0]
    assert client.get("/api/inputs").json() == before


def test_hostile_text_stays_text_and_no_page_is_wider_than_a_phone(browser, client):
    queue = client.get("/api/cases").json()
    named = next(case for case in queue["cases"] if case["host_name"])
    client.post("/api/marks", json={"ids": [named["id"]], "decision": "malicious", "note": HOSTILE})
    campaign = next(case for case in queue["cases"] if "message" in case["kinds"])
    hostile = [f"/cases/{each['id']}" for each in (named, campaign, queue["findings"][0])]
    hostile += [f"/hosts/{named['subject']}", "/marks"]
    browser.set_screen(390, scheme="dark")
    for path in (*hostile, "/", "/inputs", "/scan", "/peers/<b>x", "/hosts/10.1.0.0/24", "/?mark=benign"):
        browser.visit(browser.base + path)
        assert path not in hostile or "</code></script><img src=" in browser.evaluate("document.body.innerText"), path
        assert browser.evaluate("[...document.links].every(link => link.origin == location.origin)"), path
        assert browser.evaluate("document.querySelectorAll('main img, main script, [onclick]').length") == 0, path
        assert browser.evaluate("document.documentElement.scrollWidth <= innerWidth"), path
    assert browser.evaluate("getComputedStyle(document.body).backgroundColor") == "rgb(15, 19, 25)"
    browser.set_screen(1200)
