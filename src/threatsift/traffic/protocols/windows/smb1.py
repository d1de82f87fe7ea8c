"""The messages of SMB 1 (MS-CIFS 2.2), which attack tools still speak. A command has its words, and then its bytes."""

import struct

from threatsift.traffic.protocols.rows import Connection
from threatsift.traffic.protocols.windows.shares import SUCCESS, Shares

MAGIC = b"\xffSMB"
_HEADER = struct.Struct("<4xBIBH12xH4xH")
_CLOSE, _DELETE, _RENAME, _WRITE, _TRANSACTION = 0x04, 0x06, 0x07, 0x0B, 0x25
# These begin with the command that follows them in the same message, and its offset.
_CHAINING = _OPEN_X, _READ_X, _WRITE_X, _SESSION_SETUP, _TREE_CONNECT, _CREATE = 0x2D, 0x2E, 0x2F, 0x73, 0x75, 0xA2
_IS_ANSWER, _IS_UNICODE, _NO_COMMAND, _TRANSACT_PIPE = 0x80, 0x8000, 0xFF, 0x26


class _Command:
    """One command of a message."""

    def __init__(self, message: bytes, at: int) -> None:
        self.message = message
        _, self.status, flags, more_flags, self.tree, self.request = _HEADER.unpack_from(message)
        self.is_answer, self._is_unicode = flags & _IS_ANSWER, more_flags & _IS_UNICODE
        (count,) = struct.unpack_from("B", message, at)
        self.words, self.bytes_at = message[at + 1 : at + 1 + 2 * count], at + 3 + 2 * count

    def unpack(self, layout: str, at: int = 0) -> tuple[int, ...]:
        return struct.unpack_from("<" + layout, self.words, at)

    def read_name(self, at: int) -> tuple[str, int]:
        """Return the name that ends in a null and begins here, after any padding, and where the next may begin."""
        width = 2 if self._is_unicode else 1
        at += at % width
        name = self.message[at:].decode("utf-16-le" if width == 2 else "cp437", "replace").partition("\0")[0]
        return name, at + (len(name.encode("utf-16-le")) // 2 + 1) * width


def read_messages(shares: Shares, connection: Connection, message: bytes) -> None:
    """Read the command of a message, and those that are chained to it."""
    code, at = _HEADER.unpack_from(message)[0], _HEADER.size
    while True:
        command = _Command(message, at)
        (_read_answer if command.is_answer else _read_request)(shares, connection, code, command)
        if code not in _CHAINING:
            return
        code, next_at = command.unpack("BxH")
        if code == _NO_COMMAND or next_at <= at:
            return
        at = next_at


def _read_answer(shares: Shares, connection: Connection, code: int, command: _Command) -> None:
    if code == _SESSION_SETUP:
        shares.answer_logon(connection, command.request, command.status)
    elif code == _TREE_CONNECT:
        shares.answer_share(connection, command.request, command.status, command.tree)
    elif code in (_CREATE, _OPEN_X) and command.status != SUCCESS:
        shares.refuse_file(connection, command.request)
    elif code == _CREATE:
        outcome, attributes = command.unpack("I32xI", 7)
        shares.answer_file(connection, command.request, command.words[5:7], outcome, attributes)
    elif code == _OPEN_X:
        attributes, outcome = command.unpack("H14xB", 6)
        shares.answer_file(connection, command.request, command.words[4:6], outcome & 3, attributes)


def _read_request(shares: Shares, connection: Connection, code: int, command: _Command) -> None:
    message, words, tree, at = command.message, command.words, command.tree, command.bytes_at
    if code == _SESSION_SETUP:
        shares.ask_logon(connection, command.request, message)
    elif code == _TREE_CONNECT:
        (password_bytes,) = command.unpack("H", 6)
        shares.ask_share(connection, command.request, command.read_name(at + password_bytes)[0])
    elif code in (_CREATE, _OPEN_X):
        options = command.unpack("I", 39)[0] if code == _CREATE else 0
        shares.ask_file(connection, command.request, tree, command.read_name(at)[0], options)
    elif code == _READ_X:
        shares.act(connection, shares.get_file(connection, words[4:6]), "read")
    elif code in (_WRITE, _WRITE_X):
        handle, data_at = (words[:2], at + 3) if code == _WRITE else (words[4:6], command.unpack("H", 22)[0])
        shares.write(connection, tree, handle, shares.get_file(connection, handle), message[data_at:])
    elif code == _TRANSACTION and command.unpack("H", 28)[0] == _TRANSACT_PIPE:
        handle, (data_at,) = words[30:32], command.unpack("H", 24)
        shares.call_pipe(connection, handle, shares.get_file(connection, handle), message[data_at:])
    elif code == _CLOSE:
        shares.close(connection, words[:2])
    elif code in (_DELETE, _RENAME):
        # Each name follows a byte that gives its format.
        name, at = command.read_name(at + 1)
        file = shares.name_file(connection, tree, name)
        if code == _DELETE:
            shares.act(connection, file, "delete")
        else:
            shares.rename(connection, file, command.read_name(at + 1)[0])
