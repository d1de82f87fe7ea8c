"""The hello in QUIC's Initial packets."""

from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes
from cryptography.hazmat.primitives.ciphers.aead import AESGCM
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support import batches_of
from tests.synthetic.payloads import hello_of
from tests.traffic.protocols.streams import batches, datagram, fields
from tests.traffic.protocols.test_tls import CIPHERS, EXTENSIONS
from threatsift.inputs.counts import ReadCounts
from threatsift.traffic.protocols.secure import quic

# The connection id of RFC 9001's appendix A, with the client's keys that it lists.
ID, KEY, IV, MASK_KEY = map(
    bytes.fromhex,
    (
        "8394c8f03e515708",
        "1f369613dd76d5467730efcbe3b1a22d",
        "fa044b2f42a3fd3b46fb255c",
        "9f50449e04a0e810283a1e9933adedd2",
    ),
)
HELLO = hello_of(CIPHERS, EXTENSIONS)[5:]
FOUND = ("www.example.org", "q13d1516h2_8daaf6152771_e5627efa2ab1")


def crypto(start=0, end=None):
    piece = HELLO[start:end]
    return b"\6" + (0x4000 | start).to_bytes(2) + (0x4000 | len(piece)).to_bytes(2) + piece


def initial(frames, number=0, destination=ID, port=50_000):
    frames = frames.ljust(1162, b"\0")
    header = b"\xc0\0\0\0\1\x08" + destination + b"\0\0" + (0x4000 | len(frames) + 17).to_bytes(2) + bytes([number])
    sealed = AESGCM(KEY).encrypt((int.from_bytes(IV) ^ number).to_bytes(12), frames, header)
    mask = Cipher(algorithms.AES(MASK_KEY), modes.ECB()).encryptor().update(sealed[3:19])
    return datagram(bytes([header[0] ^ mask[0] & 15]) + header[1:-1] + bytes([number ^ mask[1]]) + sealed, port, 443)


def read(*packets, **options):
    return fields("tls", packets, "server_name", "ja4", **options)


def test_a_hello_that_is_sent_again_is_reported_once():
    packets = [initial(crypto()), initial(crypto(), 1)]
    assert fields("tls", packets, "server_name", "ja4", "src_port", "dst_port", "protocol") == [
        (*FOUND, 50_000, 443, 17)
    ]


def test_shuffled_pieces_are_joined_across_packets_and_a_change_of_id():
    acknowledgement = b"\2\5\0\1\0\1\1"
    packets = [
        initial(b"\1" + crypto(90) + b"\0\0" + crypto(0, 30)),
        initial(acknowledgement + crypto(20, 90), 1, b"x" * 8),
    ]
    assert read(*packets) == read(*packets, one_by_one=True) == [FOUND]


def test_a_hello_without_its_end_gives_the_name_and_no_fingerprint():
    assert read(initial(crypto(0, HELLO.index(b"example") + 20))) == [("www.example.org", None)]


def test_a_flood_of_initials_is_opened_only_in_part_and_the_report_says_so(monkeypatch):
    monkeypatch.setattr(quic, "_MOST_PER_SECOND", 3)
    packets, counts = [initial(crypto(), port=50_000 + at) for at in range(5)], ReadCounts()
    found = batches(packets, ["tls"], counts, times_s=[1.0] * 5)
    assert sum(len(batch) for batch in found if batch.kind == "tls") == 3
    assert any("too many" in note and "2" in note for note in counts.notes)


@settings(max_examples=40, deadline=None)
@given(st.integers(0, len(crypto())), st.binary(max_size=8))
def test_damaged_frames_give_at_most_one_event(at, junk):
    assert len(read(initial(crypto()[:at] + junk + crypto()[at + len(junk) :]))) <= 1


def test_a_browsers_real_connections_have_the_names_that_wireshark_shows(data):
    *_, batch = batches_of(data / "traffic/benign/mercury_quic-reordered-frames.pcap.gz", "tls")
    assert batch.events.filter(protocol=17).height == 2
    assert (48726, "accounts.google.com") in batch.events.select("src_port", "server_name").rows()
