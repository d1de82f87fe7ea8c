"""Cutting a TCP stream into messages that each begin with a length of four bytes, as in SMB and Kerberos."""

import re
from collections.abc import Iterator

from threatsift.traffic.protocols.rows import measure_distance

# Every field that is read lies near the start of its message. The rest is a file's data, or encrypted.
HEAD_BYTES = 4096
_LONGEST_MESSAGE_BYTES = 1 << 24
# How a message starts: an SMB header, the tag of a Kerberos request, reply or error, or a NetBIOS session's own.
MESSAGE_START = re.compile(rb"\0...[\xfd-\xff]SMB|\0\0..[\x6a-\x6d\x7e]|[\x81\x82\x85]\0\0.", re.DOTALL)
_START_BYTES = 8


class MessageStream:
    """One direction of a connection. After a gap, it carries on at the next segment that begins with a message."""

    __slots__ = ("_head", "_wanted")

    def __init__(self, sequence: int) -> None:
        # The sequence number of the next byte that is needed, and the part of a message that has come before it.
        self._wanted, self._head = sequence, b""

    def is_past(self, sequence: int, length: int) -> bool:
        """Tell whether a segment holds nothing that is needed: it is a retransmission, or the bulk of a message."""
        return length <= (self._wanted - sequence) & 0xFFFFFFFF <= _LONGEST_MESSAGE_BYTES

    def add(self, sequence: int, length: int, payload: memoryview) -> Iterator[bytes]:
        """Yield the heads of the messages that this segment completes. `payload` is what was captured of `length`."""
        if self.is_past(sequence, length):
            return
        at = measure_distance(self._wanted, sequence)
        if not 0 <= at < length:
            yield from self._give_up()
            self._wanted, at = sequence, 0
        while at < length:
            start = at - len(self._head)
            head = self._head + payload[at : at + _START_BYTES]
            size = 4 + int.from_bytes(head[1:4])
            is_message = MESSAGE_START.match(head)
            if not is_message and (len(head) >= _START_BYTES or len(payload) < length):
                self._wanted, self._head = sequence + length, b""
                return
            needed = min(size, HEAD_BYTES) if is_message else _START_BYTES
            self._head = (self._head + payload[at : start + needed])[:needed]
            if start + needed > length == len(payload):
                self._wanted = sequence + length
                return
            yield from self._give_up()
            at = max(start + size, at + 1)
            self._wanted = sequence + at

    def _give_up(self) -> Iterator[bytes]:
        """Yield the message at hand, as far as it came."""
        head, self._head = self._head, b""
        if len(head) > _START_BYTES:
            yield head[4:]
