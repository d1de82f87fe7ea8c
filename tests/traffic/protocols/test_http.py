"""HTTP events."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.synthetic.payloads import RESPONSE
from tests.traffic.protocols.streams import fields, segment
from threatsift.traffic.events import EXECUTABLE

POST = b"POST /a?b HTTP/1.0\r\nHost: Example.ORG:81\r\nuser-agent:  x/1 \r\nContent-Length: 2\r\nReferer: r\r\n\r\nOK"
COLUMNS = ("method", "host", "uri", "version", "user_agent", "referrer", "header_names", "request_bytes")


def test_each_request_of_a_connection_is_an_event():
    bare = b"GET / HTTP/1.1\n\n"
    assert fields("http", [segment(POST + bare), segment(bare, 9000)], *COLUMNS) == [
        ("POST", "example.org", "/a?b", "1.0", "x/1", "r", "Host,user-agent,Content-Length,Referer", 2),
        *[("GET", None, "/", "1.1", "", "", "", 0)] * 2,
    ]


def test_a_cut_request_does_not_say_that_it_had_no_referrer():
    snap = 54 + POST.index(b"x/1") + 1
    assert fields("http", [segment(POST)], *COLUMNS, snap=snap) == [("POST", "example.org", "/a?b", "1.0", *[None] * 4)]


@pytest.mark.parametrize(
    ("start", "host"),
    [
        (b"CONNECT A.example:443", "a.example"),
        (b"GET HTTP://user@a.example.:80/x@y", "a.example"),
        (b"CONNECT [2001:db8::1]:443", "2001:db8::1"),
        (b"GET /http://a.example/", "proxy"),
    ],
)
def test_the_host_of_a_request_to_a_proxy(start, host):
    assert fields("http", [segment(start + b" HTTP/1.1\r\nHost: proxy\r\n\r\n")], "host") == [(host,)]


@pytest.mark.parametrize(
    ("rest", "media_type"),
    [
        (b"Content-Type: Text/HTML; charset=x\r\n\r\n<html>", "text/html"),
        (b"Content-Type: application/x-msdownload\r\n\r\n", EXECUTABLE),
        (b'Content-Disposition: attachment; filename="a.EXE"\r\n\r\n', EXECUTABLE),
        (b'Content-Disposition: attachment; filename="a.exe.txt"\r\n\r\n', None),
        (b"Transfer-Encoding: chunked\r\n\r\n1f00\r\nMZ", EXECUTABLE),
        (b"Content-Type: image/png\r\n\r\nMZ", EXECUTABLE),
    ],
)
def test_the_type_of_a_response(rest, media_type):
    packets = [segment(b"HTTP/1.1 200 OK\r\n" + rest, from_server=True)]
    assert fields("http", packets, "dst_port", "method", "status", "response_type") == [(8000, None, 200, media_type)]


def test_a_response_without_its_body_does_not_swallow_the_next():
    head = RESPONSE[:-4]
    packets = [segment(head, from_server=True), segment(RESPONSE, len(head), from_server=True)]
    assert fields("http", packets, "response_type", "response_bytes") == [("image/png", 4), (EXECUTABLE, 4)]


def test_other_protocols_with_request_lines_are_not_http():
    assert fields("http", [segment(b"OPTIONS /a RTSP/1.0\r\n\r\n"), segment(b"USER /me\r\n", 99)], "method") == []


@settings(max_examples=30)
@given(st.binary(max_size=20).filter(lambda value: b"\n" not in value))
def test_any_bytes_in_a_header_stay_in_their_field(value):
    shown = "".join(chr(byte) if 32 <= byte < 127 else f"\\x{byte:02x}" for byte in value)
    request = POST.replace(b"x/1", b"<" + value + b">")
    assert fields("http", [segment(request)], "user_agent", "referrer") == [(f"<{shown}>", "r")]
