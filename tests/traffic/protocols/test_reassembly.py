"""Messages that are split, repeated, out of order, damaged or too many."""

from itertools import pairwise

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.synthetic.payloads import ANSWER, CHAIN, REQUEST, RESPONSE, SERVER_HELLO, client_hello, record, sized
from tests.traffic.protocols.streams import batches, datagram, events, fields, opening, segment
from threatsift.inputs.counts import ReadCounts
from threatsift.traffic.protocols.streams import MAX_OPEN_MESSAGES

each_message = pytest.mark.parametrize(
    ("kind", "port", "message"),
    [
        ("dns", 53, sized(ANSWER, 2)),
        ("http", 8000, REQUEST),
        ("http", 8000, RESPONSE),
        ("tls", 8000, client_hello("www.example.org")),
        ("tls", 8000, record(SERVER_HELLO) + record(CHAIN)),
    ],
    ids=["DNS", "request", "response", "hello", "certificate"],
)


@pytest.mark.slow
@each_message
@settings(max_examples=30)
@given(data=st.data())
def test_neither_splitting_nor_order_nor_repeats_change_an_event(kind, port, message, data):
    cuts = data.draw(st.sets(st.integers(1, len(message) - 1), max_size=4))
    pieces = [segment(message[at:end], at, port) for at, end in pairwise([0, *sorted(cuts), len(message)])]
    pieces = data.draw(st.permutations(pieces + data.draw(st.lists(st.sampled_from(pieces), max_size=3))))
    (whole,) = events(kind, [segment(message, port=port)])
    assert events(kind, [opening(port=port), *pieces], one_by_one=data.draw(st.booleans())) == [whole]


@each_message
@settings(max_examples=30)
@given(data=st.data())
def test_damage_spoils_no_other_message(kind, port, message, data):
    at, junk = data.draw(st.integers(0, len(message))), data.draw(st.binary(min_size=1, max_size=4))
    damaged = (message[:at] + junk + message[at + len(junk) :])[: data.draw(st.integers(at, len(message) + 4))]
    whole = segment(message, port=port, client_port=1)
    assert events(kind, [whole])[0] in events(kind, [segment(damaged, port=port), datagram(damaged[2:]), whole])


def test_a_message_whose_end_never_comes_is_handed_on_in_time_and_before_the_packets():
    packets = [segment(REQUEST[:-2]), opening(client_port=1), opening(client_port=2)]
    found = batches(packets, ["http"], one_by_one=True, times_s=[1, 40, 41])
    assert [batch.kind for batch in found] == ["packets", "http", "packets", "packets"]
    assert found[1].events.select("host", "user_agent").rows() == [("www.example.org", None)]


def test_a_full_table_counts_the_messages_that_it_cuts_short():
    ports, counts = range(100, 100 + 2 * MAX_OPEN_MESSAGES), ReadCounts()
    packets = [segment(REQUEST[at:end], at, client_port=port) for at, end in ((0, 20), (20, 99)) for port in ports]
    hosts = fields("http", packets, "host", counts=counts)
    assert len(hosts) == len(ports) > hosts.count((None,)) >= MAX_OPEN_MESSAGES
    assert [note.rpartition(" ")[2] for note in counts.notes] == [f"{hosts.count((None,)):,}"]


def test_an_endless_head_is_read_as_far_as_the_limit():
    head, counts = REQUEST[:-2] + b"A: b\r\n" * 4000, ReadCounts()
    packets = [segment(head[at : at + 1000], at) for at in range(0, len(head), 1000)]
    assert fields("http", packets, "host", "referrer", counts=counts) == [("www.example.org", None)]
    assert len(counts.notes) == 1


def test_only_the_kinds_that_are_needed_are_decoded():
    packets = [segment(REQUEST), datagram(ANSWER)]
    assert [batch.kind for batch in batches(packets, ["dns"])] == ["packets", "dns"]
    assert [batch.kind for batch in batches(packets, ["flows"])] == ["packets"]
