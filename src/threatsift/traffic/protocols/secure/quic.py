"""The TLS hello in a QUIC client's Initial packets, whose keys anyone can derive (RFC 9000, RFC 9001, RFC 9369)."""

import hmac
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import polars as pl

from threatsift._util.arrays import Array
from threatsift.traffic.packets.schema import UDP
from threatsift.traffic.protocols.messages import CLIENT_HELLO, MAX_MESSAGE_BYTES, MESSAGE
from threatsift.traffic.protocols.secure import tls
from threatsift.traffic.services import QUIC

if TYPE_CHECKING:
    from cryptography.hazmat.primitives.ciphers import CipherContext
    from cryptography.hazmat.primitives.ciphers.aead import AESGCM


class _Version(NamedTuple):
    salt: bytes
    label: bytes = b"quic"
    initial_type: int = 0


_VERSION_1 = _Version(bytes.fromhex("38762cf7f55934b34d179ae6a4c80cadccbb7f0a"))
_DRAFT_29 = _Version(bytes.fromhex("afbfec289993d24c9e9786f19c6111e04390a899"))
_DRAFT_23 = _Version(bytes.fromhex("c3eef712c72ebb5a11a7d2432bb46365bef9f502"))
_VERSIONS = {
    **dict.fromkeys((1, 0xFF000021, 0xFF000022), _VERSION_1),
    0x6B3343CF: _Version(bytes.fromhex("0dede3def700a6db819381be6e269dcbf9bd2ed9"), b"quicv2", 1),
    **dict.fromkeys(range(0xFF00001D, 0xFF000021), _DRAFT_29),
    # The last is Meta's own.
    **dict.fromkeys((*range(0xFF000017, 0xFF00001D), 0xFACEB002), _DRAFT_23),
}
_ENDPOINTS = ["src_high", "src_low", "dst_high", "dst_low", "src_port", "dst_port"]
_PADDING, _PING, _ACK, _ACK_WITH_ECN, _CRYPTO = 0, 1, 2, 3, 6
_KEY_SIZES = ((b" key", 16), (b" iv", 12), (b" hp", 16))
_SAMPLE_BYTES = 16
_WAIT_US = 10_000_000
# Forged Initial packets cost their sender nothing, so only this many are opened for each second of the capture.
_MOST_PER_SECOND = 5_000
_MOST_CONNECTIONS, _MOST_PIECES = 20_000, 256


class _Keys(NamedTuple):
    packet: "AESGCM"
    header: "CipherContext"
    iv: int


@dataclass
class _Connection:
    time_us: int
    # None once the hello is whole, and for the server's direction.
    keys: _Keys | None = None
    # The hello's pieces by their offsets. Browsers send them shuffled, in two packets or more.
    pieces: dict[int, bytes] = field(default_factory=dict)

    def join_pieces(self) -> bytes:
        """Return the hello as far as it has no gap."""
        hello = b""
        for offset, piece in sorted(self.pieces.items()):
            if offset <= len(hello):
                hello += piece[len(hello) - offset :]
        return hello


class QuicHellos:
    """Gathers the hello of each connection once."""

    def __init__(self) -> None:
        self._connections: dict[tuple[int, ...], _Connection] = {}
        self._hellos: list[tuple[tuple[int, ...], int, bytes]] = []
        self._second = self._opened = 0
        # The packets that were left unopened because they were too many.
        self.passed_over = 0

    def __len__(self) -> int:
        return len(self._hellos)

    def update(self, data: Array, packets: Array, captured: Array) -> None:
        """Take in packets whose `service` is known. `captured` is how many bytes of each payload are in `data`."""
        numbers = np.flatnonzero(packets["service"] == QUIC)
        numbers = numbers[captured[numbers] == packets["payload_bytes"][numbers]]
        rows = packets[numbers][["time_us", "payload_at", "payload_bytes", *_ENDPOINTS]].tolist()
        for time_us, at, size, *ends in rows:
            key = tuple(ends)
            known = self._connections.get(key)
            if known and abs(time_us - known.time_us) > _WAIT_US:
                self._close(key)
                known = None
            if (not known or known.keys) and self._may_open(time_us):
                self._read_datagram(key, time_us, data[at : at + size].tobytes())
        self._forget(int(packets[-1]["time_us"]) - _WAIT_US)

    def finish(self) -> None:
        """Take the hellos that never became whole as far as they came."""
        for key in list(self._connections):
            self._close(key)

    def take_events(self) -> Iterator[pl.DataFrame]:
        """Return the hellos that have been gathered as TLS events."""
        hellos, self._hellos = self._hellos, []
        if not hellos:
            return
        # The reader of TLS expects each hello inside a record.
        records = [bytes([tls.HANDSHAKE_RECORD, 3, 1]) + len(hello).to_bytes(2) + hello for _, _, hello in hellos]
        messages = np.zeros(len(hellos), MESSAGE)
        for name, values in zip(_ENDPOINTS, zip(*(key for key, _, _ in hellos), strict=True), strict=True):
            messages[name] = values
        messages["time_us"] = [time_us for _, time_us, _ in hellos]
        messages["length"] = [len(record) for record in records]
        messages["at"] = messages["length"].cumsum() - messages["length"]
        messages["protocol"], messages["kind"] = UDP, CLIENT_HELLO
        for events in tls.read_events(np.frombuffer(bytearray().join(records), np.uint8), messages):
            # JA4's first letter names the transport.
            yield events.drop_nulls("server_name").with_columns(ja4="q" + pl.col("ja4").str.slice(1))

    def _may_open(self, time_us: int) -> bool:
        if time_us // 1_000_000 != self._second:
            self._second, self._opened = time_us // 1_000_000, 0
        self._opened += 1
        self.passed_over += self._opened > _MOST_PER_SECOND
        return self._opened <= _MOST_PER_SECOND

    def _read_datagram(self, key: tuple[int, ...], time_us: int, datagram: bytes) -> None:
        """Read the Initial packets that the datagram begins with."""
        connection = self._connections.get(key) or _Connection(time_us)
        while datagram:
            opened = _open_initial(datagram, connection.keys)
            if not opened:
                break
            connection.keys, frames, datagram = opened
            for offset, piece in _list_crypto_frames(frames):
                if offset + len(piece) < MAX_MESSAGE_BYTES - 5 and len(connection.pieces) < _MOST_PIECES:
                    connection.pieces[offset] = max(piece, connection.pieces.get(offset, b""), key=len)
        if not connection.keys:
            return
        self._connections[key] = connection
        self._connections.setdefault((*key[2:4], *key[:2], key[5], key[4]), _Connection(time_us))
        hello = connection.join_pieces()
        if len(hello) >= 4 + int.from_bytes(hello[1:4]):
            self._report(key, connection)

    def _report(self, key: tuple[int, ...], connection: _Connection) -> None:
        hello = connection.join_pieces()
        if len(hello) > 42 and hello[0] == 1 and hello[1] == 0 and hello[4] == 3:
            self._hellos.append((key, connection.time_us, hello))
        connection.keys, connection.pieces = None, {}

    def _close(self, key: tuple[int, ...]) -> None:
        self._report(key, self._connections.pop(key))

    def _forget(self, before_us: int) -> None:
        """Close the connections that are old, and the oldest of too many."""
        excess = len(self._connections) - _MOST_CONNECTIONS
        for number, (key, connection) in enumerate(list(self._connections.items())):
            if number >= excess and connection.time_us >= before_us:
                break
            self._close(key)


def _read_number(data: bytes, at: int) -> tuple[int, int]:
    """Read a number of variable length, and return it and where it ends. It raises `IndexError` past the end."""
    size = 1 << (data[at] >> 6)
    return int.from_bytes(data[at : at + size]) & ((1 << 8 * size - 2) - 1), at + size


def _open_initial(datagram: bytes, known: _Keys | None) -> tuple[_Keys, bytes, bytes] | None:
    """Decrypt a client's Initial packet. Return its keys, its frames and the rest of the datagram, or else None."""
    version = _VERSIONS.get(int.from_bytes(datagram[1:5]))
    if not version or datagram[0] < 0x80 or datagram[0] >> 4 & 3 != version.initial_type:
        return None
    try:
        at = 6 + datagram[5]
        destination_id = datagram[6:at]
        token_bytes, at = _read_number(datagram, at + 1 + datagram[at])
        size, at = _read_number(datagram, at + token_bytes)
    except IndexError:
        return None
    if size < 4 + _SAMPLE_BYTES or at + size > len(datagram):
        return None
    packet, rest = datagram[: at + size], datagram[at + size :]
    # The keys come from the first packet's id. Later packets have another, but a Retry starts again from that.
    frames = _decrypt(packet, at, known) if known else None
    if known and frames is not None:
        return known, frames, rest
    keys = _derive_keys(version, destination_id)
    frames = _decrypt(packet, at, keys)
    return None if frames is None else (keys, frames, rest)


def _derive_keys(version: _Version, destination_id: bytes) -> _Keys:
    # The library takes long to import, and most captures have no use for it.
    from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes
    from cryptography.hazmat.primitives.ciphers.aead import AESGCM

    secret = _expand(hmac.digest(version.salt, destination_id, "sha256"), b"client in", 32)
    key, iv, mask_key = (_expand(secret, version.label + name, size) for name, size in _KEY_SIZES)
    return _Keys(AESGCM(key), Cipher(algorithms.AES(mask_key), modes.ECB()).encryptor(), int.from_bytes(iv))


def _expand(secret: bytes, label: bytes, size: int) -> bytes:
    """Run TLS 1.3's HKDF-Expand-Label, for keys that one block of the hash can hold."""
    label = b"tls13 " + label
    return hmac.digest(secret, size.to_bytes(2) + bytes([len(label)]) + label + b"\0\1", "sha256")[:size]


def _decrypt(packet: bytes, number_at: int, keys: _Keys) -> bytes | None:
    """Take the protection off a packet's header and its frames, or return None if these are not its keys."""
    from cryptography.exceptions import InvalidTag

    mask = keys.header.update(packet[number_at + 4 : number_at + 4 + _SAMPLE_BYTES])
    first = packet[0] ^ mask[0] & 0x0F
    size = (first & 3) + 1
    number = int.from_bytes(packet[number_at : number_at + size]) ^ int.from_bytes(mask[1 : 1 + size])
    header = bytes([first]) + packet[1:number_at] + number.to_bytes(size)
    try:
        return keys.packet.decrypt((keys.iv ^ number).to_bytes(12), packet[number_at + size :], header)
    except InvalidTag:
        return None


def _list_crypto_frames(frames: bytes) -> Iterator[tuple[int, bytes]]:
    """Yield the offset and the data of each CRYPTO frame, up to the first frame that is damaged or unknown."""
    frames = frames.lstrip(bytes([_PADDING, _PING]))
    while frames and frames[0] in (_CRYPTO, _ACK, _ACK_WITH_ECN):
        try:
            if frames[0] == _CRYPTO:
                offset, at = _read_number(frames, 1)
                size, at = _read_number(frames, at)
                yield offset, frames[at : at + size]
                at += size
            else:
                at = _skip_acknowledgement(frames)
        except IndexError:
            return
        frames = frames[at:].lstrip(bytes([_PADDING, _PING]))


def _skip_acknowledgement(frame: bytes) -> int:
    """Return where an ACK frame ends. Its third number counts the pairs that follow its fourth."""
    at = 1
    for _ in range(3):
        ranges, at = _read_number(frame, at)
    for _ in range(1 + 2 * ranges + (3 if frame[0] == _ACK_WITH_ECN else 0)):
        _, at = _read_number(frame, at)
    return at
