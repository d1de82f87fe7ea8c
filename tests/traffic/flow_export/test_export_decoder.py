"""NetFlow, IPFIX and sFlow datagrams, whole, damaged and in any order."""

import struct

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.synthetic import frames
from tests.synthetic.exports import (
    EXPORT_S,
    FIELDS,
    UPTIME_MS,
    VERSIONS,
    data_set,
    datagrams,
    flows,
    message,
    template_set,
)
from threatsift.traffic.flow_export import decoder, domains
from threatsift.traffic.flow_export.decoder import ExportDecoder
from threatsift.traffic.flow_export.layouts import DATAGRAM
from threatsift.traffic.packets.schema import LATEST_TIME_US

TEMPLATED = ("netflow9", "ipfix")
ADDRESSES = [(8, 4), (12, 4)]
PAIR = bytes([10, 0, 0, 1, 10, 0, 0, 2])


def decode(payloads, using=None, sender=1, time_s=EXPORT_S, port=0):
    payloads = list(payloads)
    ends = np.cumsum([len(payload) for payload in payloads])
    rows = [(time_s * 10**6, 0, sender, end - len(each), end, port) for each, end in zip(payloads, ends, strict=True)]
    return (using or ExportDecoder()).decode(b"".join(payloads), np.array(rows, DATAGRAM))[0]


def numbers(bits, least=0):
    return st.integers(least, (1 << bits) - 1)


@pytest.mark.slow
@given(
    st.sampled_from(VERSIONS),
    st.lists(st.tuples(numbers(32), numbers(16), numbers(8), numbers(15, 40), numbers(20)), min_size=1, max_size=40),
    numbers(14, 1),
)
def test_what_is_written_is_read(version, rows, rate):
    src, sport, flags, size, age_ms = map(np.array, zip(*rows, strict=True))
    sent = flows(len(rows), src=src, sport=sport, flags=flags, bytes=size, first=UPTIME_MS - age_ms)
    read = decode(datagrams(version, sent, rate), using := ExportDecoder())
    found = (
        read["src_low"] & 0xFFFFFFFF,
        read["src_port"],
        read["fwd_tcp_flags"],
        read["fwd_bytes"] - read["link_bytes"],
    )
    assert np.array_equal(found, (src, sport, flags, size)) and set(read["sampling"]) == {rate}
    assert np.array_equal(read["start_us"], EXPORT_S * 10**6 - age_ms * 1000 * (version != "sflow"))
    assert not +using.skipped and not +using.lost


@given(st.sampled_from(VERSIONS), st.lists(st.tuples(numbers(9), numbers(8)), max_size=8), numbers(9))
def test_damage_is_survived_and_spoils_no_other_exporter(version, changes, cut):
    good, using = list(datagrams(version, flows(3))), ExportDecoder()
    damaged = [bytearray(each) for each in good]
    for number, (at, value) in enumerate(changes):
        target = damaged[number % len(damaged)]
        target[at % len(target)] = value
    decode(good, using)
    read = decode([*map(bytes, damaged), *(bytes(each[:cut]) for each in damaged)], using, sender=2)
    assert ((read["start_us"] >= 0) & (read["start_us"] <= LATEST_TIME_US) & (read["duration_us"] >= 0)).all()
    assert len(decode(good[-1:], using)) == 3


ELEMENTS = st.sampled_from([1, 2, 6, 8, 12, 21, 22, 27, 28, 34, 48, 150, 153, 154, 158, 160, 161, 305, 306, 309, 315])


@given(
    st.sampled_from(TEMPLATED),
    st.lists(st.tuples(ELEMENTS, st.sampled_from([0, 1, 4, 8, 16, 65_535])), max_size=8),
    st.binary(min_size=40, max_size=300),
    st.integers(0, 1),
)
def test_any_template_reads_any_bytes(version, fields, body, scopes):
    read = decode([message(version, template_set(version, 256, fields + ADDRESSES, scopes), data_set(256, body))])
    assert len(read) <= len(body) // 8 and (read["fwd_packets"] >= -1).all()
    assert ((read["start_us"] >= 0) & (read["start_us"] <= LATEST_TIME_US) & (read["duration_us"] >= 0)).all()


@pytest.mark.parametrize("version", TEMPLATED)
def test_data_waits_for_the_template_of_its_own_exporter_and_domain(version):
    template, using = template_set(version), ExportDecoder()
    assert not len(decode([message(version, data_set(256, flows(3).tobytes()))], using))
    assert not len(decode([message(version, template)], using, sender=2))
    assert not len(decode([message(version, template, domain=1)], using)) and using.held_sets == 1
    assert len(decode([message(version, template)], using)) == 3 and not using.held_sets


def test_a_template_or_rate_that_changes_holds_from_then_on():
    def rates(*pairs):
        return data_set(300, b"".join(bytes(pair) for pair in pairs))

    sets = [template_set("ipfix", 300, [(48, 1), (50, 1)], scopes=1), rates((1, 10), (2, 20))]
    sets += [template_set("ipfix", 256, [*ADDRESSES, (48, 1)]), data_set(256, PAIR + b"\1" + PAIR + b"\2")]
    sets += [rates((1, 99)), template_set("ipfix", 256, [(48, 1), *ADDRESSES]), data_set(256, b"\1" + PAIR)]
    read = decode([message("ipfix", *sets)])
    assert read["sampling"].tolist() == [10, 20, 99] and set(read["dst_low"] & 255) == {2}


@pytest.mark.parametrize(
    ("element", "value"),
    [
        (150, struct.pack(">I", EXPORT_S - 7)),
        (152, struct.pack(">Q", 1000 * (EXPORT_S - 7))),
        (154, struct.pack(">II", EXPORT_S - 7 + 2_208_988_800, 0)),
        (158, struct.pack(">I", 7_000_000)),
        (161, struct.pack(">I", 7000)),
    ],
)
def test_every_way_to_state_a_start(element, value):
    template = template_set("ipfix", 256, [*ADDRESSES, (element, len(value))])
    assert decode([message("ipfix", template, data_set(256, PAIR + value))])["start_us"] == (EXPORT_S - 7) * 10**6


def test_a_flow_may_begin_before_the_uptime_wraps():
    [read] = decode(datagrams("netflow5", flows(1, first=(1 << 32) - 1000)))
    assert read["duration_us"] == (UPTIME_MS + 1000) * 1000


@pytest.mark.parametrize("version", VERSIONS)
def test_gaps_are_counted_and_late_datagrams_are_not(version):
    sent = list(datagrams(version, flows(29 * 8)))
    decode([*sent[:3], *sent[4:]], gapped := ExportDecoder())
    assert +gapped.lost == ({"record": 29} if version in ("netflow5", "ipfix") else {"datagram": 1})
    decode([*sent[:3], sent[4], sent[3], *sent[5:], *sent], reordered_then_restarted := ExportDecoder())
    assert not +reordered_then_restarted.lost


def test_a_wrong_clock_is_set_only_when_asked():
    sent, now_s = list(datagrams("netflow5", flows(1))), EXPORT_S + 7200
    assert decode(sent, time_s=now_s)["start_us"] == EXPORT_S * 10**6
    assert decode(sent, ExportDecoder(sets_clocks=True), time_s=now_s)["start_us"] == now_s * 10**6


@pytest.mark.parametrize("limit", ["MAX_DOMAINS", "MAX_TEMPLATES"])
def test_endless_templates_displace_only_silent_exporters(monkeypatch, limit):
    monkeypatch.setattr(domains, limit, 10)
    good, using = list(datagrams("ipfix", flows(3))), ExportDecoder()
    decode(good, using)
    decode([message("ipfix", template_set("ipfix"), domain=number) for number in range(100)], using, sender=2)
    assert using.skipped[decoder.NO_ROOM] >= 90 and len(decode(good[1:], using)) == 3
    assert len(decode(good, using, sender=3, time_s=EXPORT_S + 3600)) == 3


def test_data_without_a_template_is_held_only_up_to_a_limit():
    decode([message("ipfix", data_set(256 + n, bytes(60_000))) for n in range(300)], using := ExportDecoder())
    assert using.held_sets * 60_000 <= decoder.MAX_HELD_BYTES
    assert using.held_sets + using.skipped[decoder.NO_TEMPLATE] == 300


@pytest.mark.parametrize("is_split", [False, True])
def test_running_totals_count_once(is_split):
    template = template_set("netflow9", fields=[({2: 86, 1: 85}.get(each, each), size) for each, size in FIELDS])
    # A flow's first three minutes, of which the last is idle, and then another flow on its ports.
    packets, first_s, last_s = np.array([[10, 25, 25, 30], [0, 0, 0, 200], [60, 120, 120, 240]])
    times = {"first": UPTIME_MS + 1000 * first_s, "last": UPTIME_MS + 1000 * last_s}
    sent = flows(4, packets=packets, bytes=100 * packets, flags=0x12, **times)
    payloads = [message("netflow9", template, data_set(256, each.tobytes()), after_s=240) for each in np.split(sent, 4)]
    using = ExportDecoder()
    read = np.concatenate([decode(each, using) for each in ([[each] for each in payloads] if is_split else [payloads])])
    assert read[["fwd_packets", "fwd_bytes", "fwd_tcp_flags"]].tolist() == [
        (10, 1000, 18),
        (15, 1500, 16),
        (30, 3000, 18),
    ]
    assert (read["start_us"] // 10**6 - EXPORT_S).tolist() == [0, 60, 200]
    assert (read["duration_us"] // 10**6).tolist() == [60, 60, 40] and using.skipped[decoder.UNCHANGED] == 1
    assert decode(payloads[3:], using, sender=2)["fwd_packets"].tolist() == [30]


def test_two_sessions_of_one_address_keep_their_own_templates_and_sequences():
    using = ExportDecoder()
    for port, fields in ((1, ADDRESSES), (2, ADDRESSES[::-1])):
        decode([message("ipfix", template_set("ipfix", fields=fields))], using, port=port)
    # A port that has sent no template takes the latest.
    turns = [(1, 0), (2, 900), (1, 1), (2, 901), (3, 0)]
    read = [decode([message("ipfix", data_set(256, PAIR), sequence=at)], using, port=port) for port, at in turns]
    assert [int(each["src_low"][0]) & 255 for each in read] == [1, 2, 1, 2, 2]
    assert not +using.lost


@pytest.mark.parametrize(("version", "scope"), [("netflow9", 2), ("ipfix", 10)])
def test_a_rate_holds_only_for_its_interface(version, scope):
    sets = [
        template_set(version, 257, [(scope, 4), (34, 4)], scopes=1),
        data_set(257, struct.pack(">4I", 3, 1000, 4, 1)),
        template_set(version, fields=[*ADDRESSES, (10, 4)]),
        data_set(256, b"".join(PAIR + interface.to_bytes(4) for interface in (3, 4, 5))),
    ]
    assert decode([message(version, *sets)])["sampling"].tolist() == [1000, 1, -1]


@pytest.mark.parametrize(
    ("code", "probability", "rate"), [("d", 0.001, 1000), ("f", 0.01, 100), ("d", 1, 1), ("d", -0.5, -1), ("d", 0, -1)]
)
def test_a_probability_is_a_rate(code, probability, rate):
    value = struct.pack(f">{code}", probability)
    sets = template_set("ipfix", fields=[*ADDRESSES, (311, len(value))]), data_set(256, PAIR + value)
    assert decode([message("ipfix", *sets)])["sampling"].tolist() == [rate]


def test_a_sampled_head_may_begin_with_the_ip_header():
    head = frames.ipv4(frames.tcp(2, b"", 50_000, 443), 6)
    (record,) = decode([message("ipfix", template_set("ipfix", fields=[(313, len(head))]), data_set(256, head))])
    assert (record["dst_port"], record["fwd_tcp_flags"], record["fwd_bytes"]) == (443, 2, len(head))


def test_a_firewalls_denial_is_an_unanswered_attempt_and_its_bytes_are_payload():
    template = template_set("netflow9", fields=[*ADDRESSES, (4, 1), (233, 1), (231, 2)])
    denied, ended = decode([message("netflow9", template, data_set(256, PAIR + b"\6\3\0\0" + PAIR + b"\6\2\0\x09"))])
    assert (denied["fwd_packets"], denied["bwd_packets"], denied["fwd_tcp_flags"]) == (1, 0, 2)
    assert (ended["fwd_packets"], ended["fwd_bytes"], ended["counts_payload"]) == (-1, 9, True)
