"""Server names from payloads, which may hold anything."""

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


@given(st.sampled_from([ANSWER, REQUEST, client_hello("www.example.org")]), st.integers(0, 200), st.binary(max_size=9))
def test_damaged_messages_give_plain_names_or_none(message, at, junk):
    message = message[:at] + junk + message[at + len(junk) :]
    for read in (lambda data: [name for _, name in dns_answers(data)], lambda data: [tls_name(data), http_host(data)]):
        with suppress(IndexError, struct.error):
            assert all(name.isascii() and name.isprintable() and " " not in name for name in read(message))
