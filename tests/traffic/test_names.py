"""Server names from payloads, which may hold anything."""

import re
import string
import struct
from contextlib import suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st

import threatsift
from tests.synthetic import frames
from tests.synthetic.payloads import ANSWER, REQUEST, client_hello
from threatsift.traffic.names import dns_answers, http_host, tls_name


def test_an_answer_names_its_address_through_an_alias():
    assert list(dns_answers(ANSWER)) == [((0, 0xFFFF_C000_0207), "www.example.org")]


@pytest.mark.parametrize("payload", [client_hello("www.example.org"), REQUEST], ids=["TLS", "HTTP"])
def test_a_request_names_its_server_unless_the_name_is_cut(tmp_path, payload):
    frame = frames.ethernet(frames.ipv4(frames.tcp(0x18, payload, sport=40_000), 6))
    for snap, names in ((65_535, ("www.example.org",)), (frame.index(b"example") + 4, ())):
        (tmp_path / "one.pcap").write_bytes(frames.pcap([frame, frame], snap=snap))
        assert [each.peer_names for each in threatsift.scan(tmp_path / "one.pcap", include_all=True)] == [names]


def dns_name(message):
    return next((name for _, name in dns_answers(message)), "")


each_parser = pytest.mark.parametrize(
    ("parse", "message"),
    [(dns_name, ANSWER), (tls_name, client_hello("www.example.org")), (http_host, REQUEST)],
    ids=["DNS", "TLS", "HTTP"],
)


@each_parser
def test_a_name_is_refused_unless_every_byte_belongs_in_a_host_name(parse, message):
    allowed = (string.ascii_letters + string.digits + "-_.").encode()
    for byte in range(256):
        name = parse(message.replace(b"example", b"exa%cple" % byte))
        assert name == (f"www.exa{chr(byte).lower()}ple.org" if byte in allowed else "")


@each_parser
@given(data=st.data())
def test_a_damaged_message_gives_a_plain_name_or_none(parse, message, data):
    near_name = st.integers(message.index(b"example") - 9, message.index(b"example") + 9)
    at, junk = data.draw(near_name | st.integers(0, len(message))), data.draw(st.binary(min_size=1, max_size=9))
    # The caller takes these two errors to mean that a message was cut short.
    with suppress(IndexError, struct.error):
        assert re.fullmatch(r"[a-z0-9_.-]*", parse(message[:at] + junk + message[at + len(junk) :]))
