"""The calls of DCE-RPC over TCP and over SMB's named pipes (The Open Group's C706, chapter 12)."""

import struct
from collections.abc import Hashable
from uuid import UUID

from threatsift.traffic.protocols.rows import Connection, EventRows, RecentItems
from threatsift.traffic.protocols.windows.interfaces import BY_PIPE, BY_UUID, OPERATIONS
from threatsift.traffic.protocols.windows.ntlm import find_logon

VERSION = 5
REQUEST, BIND, ALTER_CONTEXT, AUTH3 = 0, 11, 14, 16
_FIRST_FRAGMENT, _LITTLE_ENDIAN, _HEADER_BYTES = 1, 0x10, 16
_MOST_CONTEXTS = 100_000


class RpcReader:
    """Remembers which interface each context was bound to, and makes an event of each request."""

    def __init__(self, rows: EventRows) -> None:
        self._rows = rows
        self._interfaces: RecentItems[Hashable, str] = RecentItems(_MOST_CONTEXTS)

    def read(self, connection: Connection, data: bytes, handle: bytes = b"", pipe: str | None = None) -> None:
        """Read what a client sent. Over SMB, `handle` tells its pipes apart, and `pipe` is the name, if known."""
        while len(data) >= _HEADER_BYTES and data[0] == VERSION and data[1] <= 1 and not data[4] & ~_LITTLE_ENDIAN:
            kind, flags, order = data[2], data[3], "<" if data[4] else ">"
            (length,) = struct.unpack_from(order + "H", data, 8)
            if length < _HEADER_BYTES:
                return
            message, data = data[:length], data[length:]
            if kind == REQUEST and flags & _FIRST_FRAGMENT:
                self._read_request(connection, message, order, handle, pipe)
            elif kind in (BIND, ALTER_CONTEXT):
                self._read_bind(connection, message, order, handle)
            logon = find_logon(message) if kind in (ALTER_CONTEXT, AUTH3) else None
            if logon:
                self._rows.add("ntlm", connection, **logon)

    def _read_bind(self, connection: Connection, message: bytes, order: str, handle: bytes) -> None:
        (count,), at = struct.unpack_from("B", message, 24), 28
        for _ in range(count):
            context, syntaxes, raw = struct.unpack_from(order + "HBx16s", message, at)
            uuid = str(UUID(bytes_le=raw) if order == "<" else UUID(bytes=raw))
            self._interfaces[connection, handle, context] = BY_UUID.get(uuid, uuid)
            at += 24 + 20 * syntaxes

    def _read_request(
        self, connection: Connection, message: bytes, order: str, handle: bytes, pipe: str | None
    ) -> None:
        context, number = struct.unpack_from(order + "HH", message, 20)
        # Where the capture began after the bind, the pipe may tell.
        interface = self._interfaces.get((connection, handle, context)) or BY_PIPE.get((pipe or "").lower())
        if interface:
            self._interfaces[connection, handle, context] = interface  # so that a context in use is not forgotten
            operation = OPERATIONS.get(f"{interface} {number}", str(number))
            self._rows.add("rpc", connection, interface=interface, operation=operation)
