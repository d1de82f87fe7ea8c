"""Windows event logs in the .evtx format, as libevtx's notes on it describe them. They use no templates."""

import struct
from xml.etree import ElementTree

HEADER_BYTES, _FIRST_CHUNK_AT, _CHUNK_BYTES, _FIRST_RECORD_AT = 128, 4096, 65_536, 512
_FILETIME = 134_182_000_000_000_000


def _text(value):
    return struct.pack("<H", len(value)) + value.encode("utf-16-le")


def _name(value, at):
    """A name is written as its offset in the chunk. Here it always follows that offset."""
    return struct.pack("<IIH", at + 4, 0, 0) + _text(value) + bytes(2)


def _element(element, at):
    content = _name(element.tag.rpartition("}")[2], at + 5)
    for name, value in list(element.attrib.items())[:1]:
        attribute = b"\6" + _name(name, at + 5 + len(content) + 5) + b"\5\1" + _text(value)
        content += struct.pack("<I", len(attribute)) + attribute
    content += b"\2" + (b"\5\1" + _text(element.text) if (element.text or "").strip() else b"")
    for child in element:
        content += _element(child, at + 5 + len(content))
    return struct.pack("<BI", 0x41 if element.attrib else 1, len(content) + 1) + content + b"\4"


def compact_evtx(*events):
    """The file's header and its one chunk, without their padding, for events that are given as XML."""
    records = b""
    for number, event in enumerate(events, 1):
        last_at = _FIRST_RECORD_AT + len(records)
        body = b"\x0f\1\1\0" + _element(ElementTree.fromstring(event), last_at + 28) + b"\0"
        size = struct.pack("<I", len(body) + 28)
        records += b"**\0\0" + size + struct.pack("<QQ", number, _FILETIME) + body + size
    count, end = len(events), _FIRST_RECORD_AT + len(records)
    header = b"ElfFile\0" + struct.pack("<QQQIHHHH", 0, 0, count + 1, HEADER_BYTES, 1, 3, _FIRST_CHUNK_AT, 1)
    chunk = b"ElfChnk\0" + struct.pack("<4Q3I", 1, count, 1, count, 128, last_at, end)
    return header.ljust(HEADER_BYTES, b"\0") + chunk.ljust(_FIRST_RECORD_AT, b"\0") + records


def pad_evtx(compact):
    return compact[:HEADER_BYTES].ljust(_FIRST_CHUNK_AT, b"\0") + compact[HEADER_BYTES:].ljust(_CHUNK_BYTES, b"\0")
