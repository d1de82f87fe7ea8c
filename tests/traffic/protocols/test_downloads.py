"""Programs and archives that are fetched over HTTP."""

import hashlib
from random import Random

import pytest

from tests.traffic.protocols.streams import ACK, FIN, fields, segment

PROGRAM = b"MZ" + Random(0).randbytes(9000)
DIGEST = hashlib.sha256(PROGRAM).hexdigest()
REQUEST = segment(b"GET /a.jpg?b HTTP/1.1\r\nHost: files.example\r\n\r\n")
RESPONSES = {
    "sized": b"HTTP/1.1 200 OK\r\nContent-Length: 9002\r\n\r\n" + PROGRAM,
    "chunked": b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n3e8\r\n%b\r\n1f42;a\r\n%b\r\n0\r\n\r\n"
    % (PROGRAM[:1000], PROGRAM[1000:]),
    "until closed": b"HTTP/1.0 200 OK\r\n\r\n" + PROGRAM,
}


def send(response):
    parts = [segment(response[at : at + 1000], at, from_server=True) for at in range(0, len(response), 1000)]
    return [*parts, segment(b"", len(response), from_server=True, flags=ACK | FIN)]


@pytest.mark.parametrize("one_by_one", [False, True])
@pytest.mark.parametrize("name", RESPONSES)
def test_a_program_is_hashed_whatever_the_order_of_its_segments(name, one_by_one):
    first, *rest = send(RESPONSES[name])
    packets = [REQUEST, first, *Random(1).sample(rest[:-1] * 2, len(rest) * 2 - 2), rest[-1]]
    found = fields("downloads", packets, "url", "media_type", "size_bytes", "sha256", "dst_port", one_by_one=one_by_one)
    assert found == [("http://files.example/a.jpg?b", "application/x-dosexec", 9002, DIGEST, 8000)]


def test_a_download_with_a_gap_has_no_hash():
    parts = send(RESPONSES["sized"])
    assert fields("downloads", [REQUEST, *parts[:3], *parts[4:]], "size_bytes", "sha256") == [(9002, None)]


def test_a_body_that_begins_in_a_segment_of_its_own_is_found():
    head = RESPONSES["sized"][: -len(PROGRAM)]
    packets = [REQUEST, segment(head, from_server=True), segment(PROGRAM, len(head), from_server=True)]
    assert fields("downloads", packets, "sha256") == [(DIGEST,)]


def test_a_page_is_no_download():
    assert fields("downloads", [REQUEST, *send(b"HTTP/1.0 200 OK\r\n\r\nPKW for sale")], "url") == []
