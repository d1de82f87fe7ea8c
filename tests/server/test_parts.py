"""Links in hostile text, and the folding of inputs into sensors."""

import re
import time
from html import unescape

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.triage.findings import sign
from threatsift.memory.allow_list_path import remember_allow_list
from threatsift.memory.history.catalog import Heard
from threatsift.memory.store.database import Store
from threatsift.records.settings import Settings
from threatsift.server.case_cache import CaseCache
from threatsift.server.pages.links import add_links
from threatsift.server.scanning.jobs import Job
from threatsift.server.scanning.judging import judge_jobs
from threatsift.server.sensors import list_sensors
from threatsift.triage.recall import Recall


@pytest.mark.parametrize(
    ("text", "paths"),
    [
        ("from 10.1.2.3 to 203.0.113.7:443.", ["/hosts/10.1.2.3", "/peers/203.0.113.7"]),
        ("hxxps://A[.]b-c[.]example/x[.]php", ["/peers/a.b-c.example"]),
        ("[2001:db8::7]:443 in 192.0.2.0/24", ["/peers/2001:db8::7", "/peers/192.0.2.0/24"]),
        ("Chrome/120.0.0.0 at 10:20:30, 02:00:0a:02:00:14, setup.exe, 1.2.3.4.5, 999.1.1.1, std::map", []),
    ],
)
def test_what_is_linked(text, paths):
    assert re.findall(r'href="([^"]*)"', add_links(text)) == paths


@given(
    st.lists(st.sampled_from(["a", "[.]", "1.2.3.4", "<", '"', "&", "/", " ", "::", "é", "javascript:"])).map("".join)
)
def test_text_stays_text_and_every_link_stays_inside(text):
    plain = re.sub(r'<a href="/(?:hosts|peers)/[\w%.:/-]+">|</a>', "", add_links(text))
    assert not set(plain) & set('<>"') and unescape(plain) == text


def test_rotated_files_are_one_sensor_and_a_live_one_is_missed_sooner():
    def heard(hours_ago, read_hours_ago, format):
        return Heard(*(int((time.time() - 3600 * hours) * 1e6) for hours in (hours_ago, read_hours_ago)), format)

    inputs = {
        "/zeek/2026-03-03/conn.23:00:00-00:00:00.log.gz": heard(60, 50, "zeek-tsv"),
        "/zeek/2026-03-04/dns.23:00:00-00:00:00.log.gz": heard(30, 20, "zeek-tsv"),
        "/ids/eve.json.2.gz": heard(100, 90, "eve"),
        "/ids/eve.json.1": heard(70, 60, "eve"),
        "0.0.0.0:2055": heard(3, 3, "flow-export"),
        "eth0": heard(1, 1, "pcap"),
    }
    found = [(sensor.name, sensor.is_silent) for sensor in list_sensors(inputs)]
    assert found == [("eth0", False), ("0.0.0.0:2055", True), ("/zeek/*", False), ("/ids/eve.json", True)]


def test_another_callers_alert_does_not_clear_a_short_link(tmp_path):
    bodies = {"short": "https://bit.ly/3AbCdE", "bad": "https://paypal.com.verify.example/", "list": "other.example"}
    for name, body in bodies.items():
        (tmp_path / name).write_text(body)
    jobs = [Job(name, str(tmp_path / name), len(bodies[name]), can_share=True) for name in ("short", "bad")]
    results = judge_jobs(jobs, Settings(intel=(str(tmp_path / "list"),)), lambda share: None)
    assert [(each.status, each.alert_count) for each in results] == [("partial", 0), ("ok", 1)]


def test_the_cases_follow_an_allow_list_that_a_later_scan_brings(tmp_path):
    store, alert = Store(str(tmp_path)), sign("check_ins")
    Recall(store).keep([alert])
    cache = CaseCache(store)
    assert [case.subject for case in cache.get_case_list().cases] == [alert.host]
    (tmp_path / "allow.txt").write_text(alert.host)
    remember_allow_list(tmp_path, str(tmp_path / "allow.txt"))
    cache.refresh()
    assert cache.get_case_list().cases == []
