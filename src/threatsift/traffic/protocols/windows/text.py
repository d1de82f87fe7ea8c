"""Reading the names in a message."""

import struct


def read_text(message: bytes, at: int, length: int, is_unicode: bool = True) -> str:
    """Decode a name of a stated length, up to its first null. One that was not captured in full is an error."""
    (raw,) = struct.unpack_from(f"{length}s", message, at)
    return str(raw.decode("utf-16-le" if is_unicode else "cp437", "replace").partition("\0")[0])
