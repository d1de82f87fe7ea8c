"""DNS events."""

import ipaddress
import struct

from hypothesis import given, settings
from hypothesis import strategies as st

from tests.synthetic.payloads import ANSWER, sized
from tests.traffic.protocols.streams import datagram, fields, segment

QUESTION = b"\1a\3org\0\0\1\0\1"
QUERY = struct.pack(">6H", 1, 0x100, 1, 0, 0, 0) + QUESTION
COLUMNS = ("src_port", "query", "query_type", "is_query", "response_code", "answers")


def response(*records, code=0):
    answers = b"".join(b"\xc0\x0c" + struct.pack(">HHI", kind, 1, 60) + sized(content, 2) for kind, content in records)
    return struct.pack(">6H", 1, 0x8180 | code, 1, len(records), 0, 0) + QUESTION + answers


def test_a_query_and_its_responses_have_the_client_as_their_source():
    packets = [datagram(QUERY, 40_000, 53), datagram(ANSWER), datagram(response(code=3)), datagram(ANSWER, 5353, 5353)]
    assert fields("dns", packets, *COLUMNS) == [
        (40_000, "a.org", 1, True, None, None),
        (40_000, "WWW.example.org", 1, False, 0, ["example.org", "192.0.2.7"]),
        (40_000, "a.org", 1, False, 3, []),
    ]


def test_texts_and_other_data():
    message = response((16, b"\2a\t\1b"), (16, b"\0"), (15, b"\0\5\2mx\xc0\x0c"), (10, b"\xff\0"), (5, b"\xc0\xff"))
    assert fields("dns", [datagram(message)], "answers") == [(["a\\x09 b", "", "mx.a.org", "ff00", "c0ff"],)]


def test_answers_that_were_cut_off_are_not_none():
    assert fields("dns", [datagram(ANSWER)], "query", "answers", snap=80) == [("WWW.example.org", None)]


def test_a_name_that_points_at_itself_is_no_query():
    assert fields("dns", [datagram(QUERY[:12] + b"\xc0\x0c\0\1\0\1", 40_000, 53)], "query") == []


def test_messages_over_tcp_need_not_start_a_segment():
    stream = sized(QUERY, 2) * 3
    packets = [segment(stream[at:end], at, port=53) for at, end in ((0, 2), (2, 40), (40, 99))]
    assert fields("dns", packets, "query") == [("a.org",)] * 3


@settings(max_examples=30)
@given(st.lists(st.sampled_from([0, 0, 1, 0xABC]), min_size=8, max_size=8))
def test_ipv6_addresses_are_spelled_in_the_standard_way(groups):
    packed = struct.pack(">8H", *groups)
    assert fields("dns", [datagram(response((28, packed)))], "answers") == [([str(ipaddress.IPv6Address(packed))],)]
