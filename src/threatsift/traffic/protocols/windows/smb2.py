"""The messages of SMB 2 and 3 (MS-SMB2 2.2). Offsets count from the start of a message's header."""

import struct

from threatsift.traffic.protocols.rows import Connection
from threatsift.traffic.protocols.windows.shares import SUCCESS, OpenFile, Shares
from threatsift.traffic.protocols.windows.text import read_text

MAGIC, ENCRYPTED_MAGIC = b"\xfeSMB", b"\xfdSMB"
_HEADER = struct.Struct("<4s4xIH2xIIQ4xI24x")
_SESSION_SETUP, _TREE_CONNECT, _CREATE, _CLOSE, _READ, _WRITE, _IOCTL, _SET_INFO = 1, 3, 5, 6, 8, 9, 11, 17
_IS_ANSWER, _IS_RELATED, _STATUS_PENDING = 1, 4, 0x103
# Where each request names its file. In a compound, a related request means the file of the one before it.
_HANDLE_AT = {_CLOSE: 72, _READ: 80, _WRITE: 80, _IOCTL: 72, _SET_INFO: 80}
_PIPE_TRANSCEIVE = 0x0011C017
_FILE_INFO, _RENAME_CLASSES, _DISPOSITION_CLASSES = 1, (10, 65), (13, 64)


def read_messages(shares: Shares, connection: Connection, data: bytes) -> None:
    """Read one message, or each of a compound."""
    file = None
    while True:
        magic, status, command, flags, next_at, request, tree = _HEADER.unpack_from(data)
        if magic != MAGIC:
            return
        message = data[:next_at] if next_at else data
        if flags & _IS_ANSWER:
            _read_answer(shares, connection, message, command, request, status, tree)
        elif command == _SESSION_SETUP:
            shares.ask_logon(connection, request, message)
        elif command == _TREE_CONNECT:
            shares.ask_share(connection, request, read_text(message, *struct.unpack_from("<HH", message, 68)))
        elif command == _CREATE:
            options, at, length = struct.unpack_from("<IHH", message, 104)
            file = shares.ask_file(connection, request, tree, read_text(message, at, length) if length else "", options)
        elif command in _HANDLE_AT:
            (handle,) = struct.unpack_from("16s", message, _HANDLE_AT[command])
            file = shares.get_file(connection, handle) or (file if flags & _IS_RELATED else None)
            _use_file(shares, connection, message, command, tree, handle, file)
        if next_at < _HEADER.size:
            return
        data = data[next_at:]


def _read_answer(
    shares: Shares, connection: Connection, message: bytes, command: int, request: int, status: int, tree: int
) -> None:
    if status == _STATUS_PENDING:
        return
    if command == _SESSION_SETUP:
        shares.answer_logon(connection, request, status)
    elif command == _TREE_CONNECT:
        shares.answer_share(connection, request, status, tree)
    elif command == _CREATE and status == SUCCESS:
        outcome, attributes, handle = struct.unpack_from("<I48xI4x16s", message, 68)
        shares.answer_file(connection, request, handle, outcome, attributes)
    elif command == _CREATE:
        shares.refuse_file(connection, request)


def _use_file(
    shares: Shares,
    connection: Connection,
    message: bytes,
    command: int,
    tree: int,
    handle: bytes,
    file: OpenFile | None,
) -> None:
    if command == _CLOSE:
        shares.close(connection, handle)
    elif command == _READ:
        shares.act(connection, file, "read")
    elif command == _WRITE:
        (at,) = struct.unpack_from("<H", message, 66)
        shares.write(connection, tree, handle, file, message[at:])
    elif command == _IOCTL:
        code, at = struct.unpack_from("<I16xI", message, 68)
        if code == _PIPE_TRANSCEIVE:
            shares.call_pipe(connection, handle, file, message[at:])
    else:
        kind, info_class, at = struct.unpack_from("<BB4xH", message, 66)
        if kind == _FILE_INFO and info_class in _RENAME_CLASSES:
            (length,) = struct.unpack_from("<I", message, at + 16)
            shares.rename(connection, file, read_text(message, at + 20, length))
        elif kind == _FILE_INFO and info_class in _DISPOSITION_CLASSES and struct.unpack_from("B", message, at)[0] & 1:
            shares.act(connection, file, "delete")
