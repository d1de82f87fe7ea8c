"""NTLM's third message, in which a client names its user and itself (MS-NLMP 2.2.1.3)."""

import struct

from threatsift.traffic.protocols.windows.text import read_text

_AUTHENTICATE = b"NTLMSSP\0\3\0\0\0"
_NAMES = {"domain": 28, "user": 36, "host_name": 44}
_FLAGS_AT, _UNICODE = 60, 1


def find_logon(message: bytes) -> dict[str, str | None] | None:
    """Return the names of the logon that an SMB or RPC message carries, if it does."""
    start = message.find(_AUTHENTICATE)
    if start < 0:
        return None
    is_unicode = bool(struct.unpack_from("<I", message, start + _FLAGS_AT)[0] & _UNICODE)
    names = {}
    for name, at in _NAMES.items():
        length, offset = struct.unpack_from("<H2xI", message, start + at)
        names[name] = read_text(message, start + offset, length, is_unicode) if length else None
    return names
