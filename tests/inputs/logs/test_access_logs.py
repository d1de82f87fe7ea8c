"""Access logs of Apache and nginx, as lines and as JSON."""

import json
from contextlib import ExitStack

import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from threatsift.inputs.counts import ReadCounts
from threatsift.inputs.live.logs import GrowingLog
from threatsift.inputs.recognise import choose_table_reader
from threatsift.inputs.streams import Stream
from threatsift.records.needs import Needs
from threatsift.records.settings import Settings
from threatsift.traffic.addresses import make_address

TIME_US = 1_738_121_485_000_000
COMMON = '203.0.113.9 - - [29/Jan/2025:04:31:25 +0100] "GET /a?b=1 HTTP/1.1" 200 3813'
COMBINED = COMMON + ' "-" "curl/8"'
NGINX = {"remote_addr": "203.0.113.9", "status": 200}
CADDY = {"remote_ip": "203.0.113.9", "method": "GET", "host": "shop.example", "uri": "/a?b=1"}
FORMATS = [
    (COMMON, None),
    (COMBINED, None),
    (COMBINED + ' "198.51.100.1" rt=0.003', None),
    (COMBINED.replace("- -", "- Ann Lee"), None),
    (COMBINED.replace("29/Jan/2025:04:31:25 +0100", "2025-01-29T04:31:25+01:00"), None),
    ("Jan 29 04:31:25 web nginx: " + COMBINED, None),
    ("Shop.Example:443 " + COMBINED, "shop.example"),
    (json.dumps({**NGINX, "time_local": "29/Jan/2025:03:31:25 +0000", "request": "GET /a?b=1 HTTP/2.0"}), None),
    (json.dumps({**NGINX, "msec": "1738121485.000", "request_method": "GET", "uri": "/a", "args": "b=1"}), None),
    (json.dumps({"ts": 1738121485.0, "request": CADDY, "status": 200}), "shop.example"),
]


def read(text):
    with ExitStack() as resources:
        reader = choose_table_reader(Stream(iter([text])), Settings(), counts := ReadCounts(), resources)
        return pl.concat(batch.events for batch in reader.read(Needs.of("http"))), counts


@pytest.mark.parametrize(("line", "host"), FORMATS)
def test_each_format_gives_the_same_request(line, host):
    events, counts = read(f"{line}\r\n\r\n{line}".encode())
    assert events.select("time_us", "method", "uri", "status", "host", "dst_low").rows() == 2 * [
        (TIME_US, "GET", "/a?b=1", 200, host, None)
    ]
    assert str(make_address(*events.select("src_high", "src_low").row(0))) == "203.0.113.9"
    assert (counts.records, counts.damage) == (2, None)


def test_a_client_by_name_is_reported_and_a_missing_request_is_not():
    lines = [COMMON.replace("GET /a?b=1 HTTP/1.1", "-"), COMMON.replace("203.0.113.9", "crawl.example.com")]
    events, counts = read("\n".join(lines).encode())
    assert events["method"].to_list() == [None]
    assert counts.damage.startswith("record 2 has no readable client address")


def test_a_followed_log_that_begins_with_ipv6_has_no_header():
    line = COMBINED.replace("203.0.113.9", "2001:db8::1").encode() + b"\n"
    log = GrowingLog(iter([line, line[:30], line[30:], line]), Settings(), ReadCounts())
    assert sum(map(len, log.read(Needs.of("http")))) == 3


PRINTABLE = st.text(st.characters(min_codepoint=32, max_codepoint=126), max_size=40)


@pytest.mark.slow
@settings(max_examples=60)
@given(st.ip_addresses(), PRINTABLE, PRINTABLE, PRINTABLE)
def test_nothing_that_a_client_sends_moves_a_field(client, user, path, agent):
    user, path, agent = (json.dumps(f"x{each}x")[1:-1] for each in (user, path, agent))
    line = f'{client} - {user} [29/Jan/2025:03:31:25 +0000] "GET /{path} HTTP/1.1" 404 0 "-" "{agent}"\n'
    (event,) = read(f"{COMMON}\n{line}".encode())[0][1:].rows(named=True)
    assert make_address(event["src_high"], event["src_low"]) == (getattr(client, "ipv4_mapped", None) or client)
    assert (event["time_us"], event["uri"], event["status"], event["user_agent"]) == (TIME_US, f"/{path}", 404, agent)


@pytest.mark.slow
@settings(max_examples=60)
@given(st.integers(0, len(COMBINED)), st.binary(max_size=20))
def test_a_damaged_line_is_read_or_counted(at, junk):
    line = COMBINED.encode()
    events, counts = read(b"\n".join([line, line[:at] + junk.replace(b"\0", b"") + line[at + 5 :], line]))
    assert events.height >= 2
    assert events.height + counts.skipped.total() == counts.records
