"""From the packets of one capture to the events of Windows networks."""

import struct
from collections.abc import Callable, Collection, Hashable, Iterator
from contextlib import suppress
from functools import partial

import numpy as np
import polars as pl

from threatsift._util.arrays import Array
from threatsift.tables.factorize import hash_rows
from threatsift.tables.records import select
from threatsift.traffic.packets.schema import TCP, UDP
from threatsift.traffic.packets.senders import find_sender_mac
from threatsift.traffic.protocols.rows import Connection, EventKind, EventRows, RecentItems
from threatsift.traffic.protocols.windows import host_names, kerberos, rpc, smb1, smb2
from threatsift.traffic.protocols.windows.framing import MESSAGE_START, MessageStream
from threatsift.traffic.protocols.windows.host_names import HostName
from threatsift.traffic.protocols.windows.shares import Shares

_SMB_PORTS = (139, 445)
_STREAM_PORTS = (*_SMB_PORTS, kerberos.PORT)
_IS_OUR_PORT = np.isin(np.arange(1 << 16), (*_STREAM_PORTS, *host_names.DHCP_PORTS, 137, 138))
_FIELDS = ["time_us", *Connection._fields, "payload_at"]
_NAME_READERS: dict[int, Callable[[bytes], HostName | None]] = {
    **dict.fromkeys(host_names.DHCP_PORTS, host_names.read_dhcp),
    host_names.NAME_PORT: host_names.read_name_claim,
    host_names.DATAGRAM_PORT: host_names.read_datagram_sender,
}
_MOST_STREAMS, _MOST_HOSTS, _ENOUGH_ROWS = 20_000, 100_000, 20_000
# A host that repeats its name makes another event only after this long.
_NAME_AGAIN_US = 600_000_000


class WindowsDecoder:
    """The decoder of SMB, RPC, Kerberos, NTLM and host names.

    Unless it is live, events come in few and large frames, since most of the cost of a small one is fixed.
    """

    def __init__(self, kinds: Collection[str], is_live: bool = False) -> None:
        self._rows, self._is_live = EventRows(kinds), is_live
        self._rpc, self._kerberos = rpc.RpcReader(self._rows), kerberos.KerberosReader(self._rows)
        self._shares = Shares(self._rows, self._rpc)
        self._streams: RecentItems[Hashable, MessageStream] = RecentItems(_MOST_STREAMS)
        self._calls_seen: RecentItems[Hashable, None] = RecentItems(_MOST_STREAMS)
        self._named_us: RecentItems[Hashable, int] = RecentItems(_MOST_HOSTS)
        self.encrypted_messages = 0

    def update(
        self, data: Array, frames: Array, packets: Array, captured: Array
    ) -> Iterator[tuple[EventKind, pl.DataFrame]]:
        """Read a batch. `captured` is how many bytes of each packet's payload are in `data`."""
        chosen = _choose_packets(data, packets, captured)
        if len(chosen):
            self._read_packets(data, frames, select(packets, chosen), captured[chosen])
        if self._is_live or len(self._rows) >= _ENOUGH_ROWS:
            yield from self._rows.flush()

    def finish(self) -> Iterator[tuple[EventKind, pl.DataFrame]]:
        return self._rows.flush()

    def _read_packets(self, data: Array, frames: Array, packets: Array, captured: Array) -> None:
        rows, content = packets[_FIELDS], data.data
        # Most segments are the bulk of a file, and are passed over after one look at their sequence number.
        directions = hash_rows([packets[name] for name in Connection._fields]).tolist()
        spans = zip(directions, packets["sequence"].tolist(), packets["payload_bytes"].tolist(), strict=True)
        streams: dict[int, MessageStream | None] = {}
        for number, (direction, sequence, length) in enumerate(spans):
            stream = streams.get(direction)
            if stream and stream.is_past(sequence, length):
                continue
            self._rows.time_us, *ends, at = rows[number].item()
            sent, find_mac = Connection(*ends), partial(find_sender_mac, data, frames, at)
            payload = content[at : at + captured[number]]
            if sent.protocol == TCP:
                self._read_segment(sent, sequence, length, payload, find_mac)
                streams[direction] = self._streams.get(sent)
            else:
                self._read_datagram(sent, bytes(payload), len(payload) == length, find_mac)

    def _read_segment(
        self, sent: Connection, sequence: int, length: int, payload: memoryview, find_mac: Callable[[], str | None]
    ) -> None:
        if sent.dst_port not in _STREAM_PORTS and sent.src_port not in _STREAM_PORTS:
            # Each call begins a segment, and only its first bytes are needed.
            if (sent, sequence) not in self._calls_seen:
                self._calls_seen[sent, sequence] = None
                self._note_sender(sent, None, find_mac)
                with suppress(struct.error):
                    self._rpc.read(sent, bytes(payload))
            return
        is_from_client = sent.dst_port in _STREAM_PORTS
        stream = self._streams.get(sent)
        if stream is None:
            if not MESSAGE_START.match(payload):
                return
            stream = self._streams[sent] = MessageStream(sequence)
            self._note_sender(sent, None, find_mac)
        for message in stream.add(sequence, length, payload):
            self._streams.move_to_end(sent)
            self._read_message(sent if is_from_client else sent.reverse(), message, find_mac)

    def _read_datagram(
        self, sent: Connection, message: bytes, is_whole: bool, find_mac: Callable[[], str | None]
    ) -> None:
        if kerberos.PORT in (sent.src_port, sent.dst_port):
            self._read_message(sent if sent.dst_port == kerberos.PORT else sent.reverse(), message, find_mac)
            return
        with suppress(struct.error):
            host = _NAME_READERS[sent.dst_port](message) if is_whole or sent.dst_port != host_names.NAME_PORT else None
            if host and sent.dst_port in host_names.DHCP_PORTS:
                self._note_host(sent._replace(src_high=0, src_low=host.address), host, is_overheard=False)
            elif host and host.address == sent.src_low:
                self._note_sender(sent, host.name, find_mac)

    def _read_message(self, connection: Connection, message: bytes, find_mac: Callable[[], str | None]) -> None:
        with suppress(struct.error):
            if message.startswith(smb2.MAGIC):
                smb2.read_messages(self._shares, connection, message)
            elif message.startswith(smb1.MAGIC):
                smb1.read_messages(self._shares, connection, message)
            elif message.startswith(smb2.ENCRYPTED_MAGIC):
                self.encrypted_messages += 1
            elif connection.dst_port == kerberos.PORT:
                name = self._kerberos.read(connection, message)
                if name:
                    self._note_sender(connection, name, find_mac)

    def _note_sender(self, sent: Connection, name: str | None, find_mac: Callable[[], str | None]) -> None:
        """Make an event of the name and the MAC address of a packet's sender, as far as they are known."""
        host = HostName(sent.src_low, name, find_mac())
        if host.name or host.mac:
            self._note_host(sent, host, is_overheard=True)

    def _note_host(self, sent: Connection, host: HostName, is_overheard: bool) -> None:
        now_us, key = self._rows.time_us, (host, is_overheard)
        if abs(now_us - self._named_us.get(key, -_NAME_AGAIN_US)) >= _NAME_AGAIN_US:
            self._named_us[key] = now_us
            self._rows.add("leases", sent, host_name=host.name, mac=host.mac, is_overheard=is_overheard)


def _choose_packets(data: Array, packets: Array, captured: Array) -> Array:
    """Return the positions of the packets to read. The tests are strict, so a flood on these ports costs little."""
    has_our_port = _IS_OUR_PORT.take(packets["src_port"]) | _IS_OUR_PORT.take(packets["dst_port"])
    # RPC has no fixed port, so it is known by its first bytes.
    may_be_rpc = data.take(packets["payload_at"], mode="clip") == rpc.VERSION
    near = np.flatnonzero((has_our_port | may_be_rpc) & (captured > 0))
    if not len(near):
        return near
    protocol, src_port, dst_port, at = (
        packets[name][near] for name in ("protocol", "src_port", "dst_port", "payload_at")
    )
    first, second, third, _, fifth = (data.take(at + offset, mode="clip") for offset in range(5))
    is_stream = np.isin(src_port, _STREAM_PORTS) | np.isin(dst_port, _STREAM_PORTS)
    is_call = may_be_rpc[near] & (second <= 1) & (fifth & 0xEF == 0)
    is_call &= np.isin(third, (rpc.REQUEST, rpc.BIND, rpc.ALTER_CONTEXT, rpc.AUTH3))
    is_kerberos = ((src_port == kerberos.PORT) | (dst_port == kerberos.PORT)) & np.isin(first, kerberos.TAGS)
    is_dhcp = np.isin(src_port, host_names.DHCP_PORTS) & np.isin(dst_port, host_names.DHCP_PORTS)
    is_claim = (dst_port == host_names.NAME_PORT) & np.isin(third >> 3, host_names.CLAIMS)
    is_announcement = (src_port == host_names.DATAGRAM_PORT) & (dst_port == host_names.DATAGRAM_PORT)
    is_datagram = (protocol == UDP) & (is_kerberos | is_dhcp | is_claim | is_announcement)
    return np.compress(((protocol == TCP) & (is_stream | is_call)) | is_datagram, near)
