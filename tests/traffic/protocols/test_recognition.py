"""The service of a metered flow."""

import subprocess
import sys

import polars as pl
import pytest

from tests.synthetic import scenarios
from tests.synthetic.captures import write_pcap
from tests.synthetic.payloads import ANSWER, REQUEST, client_hello
from tests.traffic.protocols.streams import batches, datagram, opening, segment
from threatsift.traffic.flows.meter import FlowMeter
from threatsift.traffic.services import DNS, FTP, HTTP, IRC, OTHER, QUIC, SMTP, SSH, TLS, UNKNOWN

NOISE = bytes(range(200, 240))


def service(packets, **options):
    meter = FlowMeter()
    flows = [table for batch in batches(packets, ["flows"], **options) for table in meter.update(batch.packets)]
    return pl.concat([*flows, *meter.finish()])["service"].item()


@pytest.mark.parametrize(
    ("client", "server", "code"),
    [
        (REQUEST, NOISE, HTTP),
        (client_hello("a.example"), b"", TLS),
        (b"", b"SSH-2.0-x\r\n", SSH),
        (b"EHLO a\r\n", b"220 hello\r\n", SMTP),
        (b"USER a\r\n", b"220 hello\r\n", FTP),
        (b"USER a\r\n", b"+OK hello\r\n", OTHER),
        (b"NICK a\r\n", b"", IRC),
        (b"\5\1\0", b"\5\0", OTHER),
        (b"OPTIONS rtsp://a RTSP/1.0\r\n", b"", OTHER),
        (NOISE, NOISE, UNKNOWN),
        (b"", b"", None),
    ],
    ids=lambda value: value[:3].hex() if isinstance(value, bytes) else None,
)
def test_a_connection_is_known_by_its_first_payloads(client, server, code):
    assert service([opening(), segment(server, from_server=True), segment(client)]) == code


def test_nothing_is_unknown_unless_its_start_was_seen():
    assert service([segment(NOISE)]) is None
    assert service([opening(), segment(NOISE, 500)]) is None
    assert service([opening(), segment(NOISE)], snap=60) is None
    assert service([opening(), segment(NOISE, len(REQUEST)), segment(REQUEST)]) == HTTP


def test_datagrams():
    assert [service([datagram(payload)]) for payload in (ANSWER, b"\xc3\0\0\0\1" + NOISE, NOISE)] == [DNS, QUIC, None]


@pytest.mark.slow
def test_headers_alone_load_no_protocol(tmp_path):
    path = write_pcap(tmp_path / "headers.pcap", scenarios.office(1))
    program = "import sys, threatsift; list(threatsift.scan(sys.argv[1])); print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", program, path], capture_output=True, text=True, check=True).stdout
    assert "threatsift.traffic.packets.decoding" in loaded
    assert "threatsift.traffic.protocols" not in loaded
