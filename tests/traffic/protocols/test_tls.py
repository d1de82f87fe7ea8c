"""TLS events."""

import hashlib

import pytest

from tests.synthetic.payloads import CERTIFICATE, CHAIN, SERVER_HELLO, client_hello, codes, hello_of, record, sized
from tests.traffic.protocols.streams import fields, segment

# The worked example in FoxIO's specification of JA4, with GREASE added.
CIPHERS = "0a0a,1301,1302,1303,c02b,c02f,c02c,c030,cca9,cca8,c013,c014,009c,009d,002f,0035"
EXTENSIONS = {
    **dict.fromkeys(
        (0x1A1A, 0x1B, 0, 0x33, 0x10, 0x4469, 0x17, 0x2D, 0xD, 5, 0x23, 0x12, 0x2B, 0xFF01, 0xB, 0xA, 0x15), b""
    ),
    0x00: sized(b"\0" + sized(b"WWW.example.org", 2), 2),
    0x0D: sized(codes("0403,0804,0401,0503,0805,0501,0806,0601"), 2),
    0x10: sized(b"\2h2\x08http/1.1", 2),
    0x2B: sized(codes("fafa,0304,0303"), 1),
}
SUBJECT = "CN=www.example.org,O=Müller\\, Inc.,C=DE"


@pytest.mark.parametrize(
    ("changed", "ja4"),
    [
        ({}, "t13d1516h2_8daaf6152771_e5627efa2ab1"),
        ({0x0D: b""}, "t13d1516h2_8daaf6152771_6d807ffa2a79"),
        ({0x10: sized(b"\2\xab\xcd", 2)}, "t13d1516ad_8daaf6152771_e5627efa2ab1"),
    ],
)
def test_ja4_of_the_specifications_examples(changed, ja4):
    packets = [segment(hello_of(CIPHERS, EXTENSIONS | changed))]
    assert fields("tls", packets, "server_name", "ja4") == [("www.example.org", ja4)]


def test_a_hello_without_extensions_names_no_server():
    ja3 = hashlib.md5(b"771,47-53,,,").hexdigest()
    ((name, found, ja4),) = fields("tls", [segment(hello_of("002f,0035", {}))], "server_name", "ja3", "ja4")
    assert (name, found, ja4[:10], ja4[-13:]) == ("", ja3, "t12i020000", "_000000000000")


def test_a_cut_hello_has_no_fingerprint_and_a_name_only_if_that_is_whole():
    hello = segment(client_hello("www.example.org"))
    for more, name in ((3, None), (20, "www.example.org")):
        assert fields("tls", [hello], "server_name", "ja3", snap=hello.index(b"example") + more) == [(name, None)]


@pytest.mark.parametrize(
    "records",
    [[SERVER_HELLO + CHAIN], [SERVER_HELLO, CHAIN], [SERVER_HELLO + CHAIN[:2], CHAIN[2:50], CHAIN[50:]]],
    ids=["joined", "apart", "fragmented"],
)
def test_the_servers_own_certificate(records):
    packets = [segment(b"".join(map(record, records)), from_server=True)]
    columns = ("dst_port", "server_name", "certificate", "subject", "issuer", "not_before_us", "not_after_us")
    fingerprint = hashlib.sha256(CERTIFICATE).hexdigest()
    assert fields("tls", packets, *columns) == [
        (8000, None, fingerprint, SUBJECT, "CN=Example CA", 915_148_800 * 10**6, 2_524_608_000 * 10**6)
    ]


def test_a_cut_certificate_gives_the_names_that_are_whole():
    packet = segment(record(SERVER_HELLO + CHAIN), from_server=True)
    for snap, subject in ((packet.index(b"www") + 3, None), (packet.index(b"www") + 20, SUBJECT)):
        assert fields("tls", [packet], "certificate", "issuer", "subject", snap=snap) == [
            (None, "CN=Example CA", subject)
        ]


def test_a_clients_certificate_is_not_taken_for_the_servers():
    hello = client_hello("a.example")
    assert fields("tls", [segment(hello), segment(record(CHAIN), len(hello))], "subject") == [(None,)]
