"""The strings in a script, and the encodings that can be undone without running it."""

import binascii
import re
from collections.abc import Iterator
from urllib.parse import unquote_to_bytes

# Comments and regular expressions are passed over, since a quote in them opens no string. Every closing mark is
# optional, so that nothing is read twice, and a page that was cut short still gives up its last string.
_STRING = r"""("(?:[^"\\\n]++|\\.)*+)"?|('(?:[^'\\\n]++|\\.)*+)'?|(`(?:[^`\\]++|\\.)*+)`?"""
_TOKEN = re.compile(
    rf"{_STRING}|/(?:/[^\n]*+|\*(?:[^*]++|\*(?!/))*+(?:\*/)?|(?<=[(,=:!&|?]/)(?:[^/\\\n]++|\\.)*+/?)", re.S
)
_JOINT = re.compile(r"""(?<!\\)["']\s*+\+\s*+["']""")
_ESCAPE = re.compile(r"\\(?:x([0-9a-fA-F]{2})|u([0-9a-fA-F]{4})|(\r\n|.))", re.S)
# Serialisers escape punctuation, but only a disguise escapes letters.
_ESCAPED_LETTER = re.compile(r"\\(?:x|u00)(?:[46][1-9a-fA-F]|[57][0-9aA])")
_CONTROLS = {"n": "\n", "r": "\r", "t": "\t", "\n": "", "\r\n": ""}
_NUMBER = r"(?:0x[0-9a-f]{1,4}|[1-9][0-9]{0,3}|0)"
_CODES = re.compile(rf"[\[(]\s*+((?:{_NUMBER}\s*+,\s*+){{7,}}+{_NUMBER}?)")
_PERCENT, _WIDE_PERCENT = re.compile(r"%[0-9a-fA-F]{2}"), re.compile(r"%u([0-9a-fA-F]{4})")
_HEX, _BASE64 = re.compile(r"[0-9a-fA-F]++"), re.compile(r"=*+[A-Za-z0-9+/_\r\n-]++=*+")
_DATA_URL = re.compile(r"data:[\w/+.;=-]{0,100},")
_PACKED = re.compile(rf"\}}\s*+\(\s*+(?:{_STRING}),\s*(\d\d?),\s*\d+,\s*'([^']*+)'\.split\(", re.S)
_DIGITS = "0123456789abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ"
_URL_SAFE = str.maketrans("-_", "+/", "=\r\n")
_SHORTEST = 12
_LONGEST_PACKED_WORD = 200
# How programs, archives, disk images and shortcuts begin.
_FILES = {
    b"MZ": "a Windows program", b"PK\x03\x04": "a zip archive", b"Rar!\x1a": "a RAR archive",
    b"7z\xbc\xaf": "a 7-Zip archive", b"\xd0\xcf\x11\xe0": "an installer or Office file", b"MSCF": "a cabinet archive",
    b"L\0\0\0\x01\x14\x02": "a Windows shortcut", b"vhdxfile": "a disk image", b"conectix": "a disk image",
    b"\x7fELF": "a Linux program",
}  # fmt: skip
_ISO_AT, _SMALLEST_FILE = 0x8001, 64


def find_strings(code: str) -> Iterator[tuple[str, bool]]:
    """Yield each string, with whether it was disguised as escapes, character codes or a packed script."""
    for token in _TOKEN.finditer(_JOINT.sub("", code)):
        text = token[token.lastindex] if token.lastindex else ""
        if len(text) > _SHORTEST:
            yield _unescape(text[1:]), 16 * len(_ESCAPED_LETTER.findall(text, 0, 600)) > len(text[:600])
    for codes in _CODES.findall(code) if "fromC" in code or "TextDecoder" in code else ():
        text = "".join(chr(int(number, 0)) for number in codes.replace(",", " ").split())
        if decode_text(text.encode(errors="replace")):
            yield text, True
    packed = "p,a,c,k,e," in code and _PACKED.search(code)
    if packed:
        yield _unpack(_unescape((packed[1] or packed[2] or packed[3])[1:]), int(packed[4]), packed[5]), True


def decode_once(text: str) -> bytes | None:
    """Take off one layer of percent signs, base64 (forwards or backwards) or hexadecimal, if there is one."""
    prefix = _DATA_URL.match(text)
    if prefix:
        text = text[prefix.end() :]
        if "base64" not in prefix[0]:
            return unquote_to_bytes(text.encode(errors="replace"))
    if "%" in text:
        # A link with a few escaped characters hides nothing.
        start = text[:600]
        is_link = start.startswith("http")
        if is_link or "<" in start or 20 * (len(_PERCENT.findall(start)) + start.count("%u")) < len(start):
            return None
        return unquote_to_bytes(_WIDE_PERCENT.sub(lambda code: chr(int(code[1], 16)), text).encode(errors="replace"))
    if not _BASE64.fullmatch(text):
        return None
    if _HEX.fullmatch(text):
        return bytes.fromhex(text[: len(text) & ~1])
    digits = text.translate(_URL_SAFE)
    for each in (digits, digits[::-1]):
        data = binascii.a2b_base64(each[: len(each) - (len(each) % 4 == 1)] + "==")
        if name_file_kind(data) or decode_text(data[:400]):
            return data
    return None


def decode_text(data: bytes) -> str | None:
    """Return bytes as text, or None if they are mostly not text."""
    text = data.decode(errors="replace")
    start = "".join(text[:400].split())
    odd = start.count("\ufffd") + sum(character < " " for character in start)
    return text if start and 20 * odd < len(start) else None


def name_file_kind(data: bytes) -> str | None:
    """Name the kind of program, archive or disk image that the bytes are, if they are one."""
    if data.startswith(b"CD001", _ISO_AT):
        return "a disk image"
    is_file = len(data) >= _SMALLEST_FILE and b"\0" in data[:_SMALLEST_FILE]
    return next((kind for start, kind in _FILES.items() if data.startswith(start)), None) if is_file else None


def _unescape(text: str) -> str:
    def restore(escape: re.Match[str]) -> str:
        code = escape[1] or escape[2]
        return chr(int(code, 16)) if code else _CONTROLS.get(escape[3], escape[3])

    return _ESCAPE.sub(restore, text) if "\\" in text else text


def _unpack(body: str, base: int, words: str) -> str:
    """Undo Dean Edwards's packer, which writes each word as its position in a list."""
    base = min(max(base, 2), len(_DIGITS))

    def spell(number: int) -> str:
        return (spell(number // base) if number >= base else "") + _DIGITS[number % base]

    by_position = {spell(at): word[:_LONGEST_PACKED_WORD] for at, word in enumerate(words.split("|", 20_000)) if word}
    return re.sub(r"\w+", lambda name: by_position.get(name[0], name[0]), body[:50_000])
