"""Telling a file that should have been readable from one that is plainly something else.

In a folder or an archive, the first kind is an error, and the second is passed over.
"""

import re
import struct
from collections.abc import Sequence
from itertools import chain, islice

CAPTURE_FORMATS = {
    b"\xd4\xc3\xb2\xa1": "pcap",
    b"\xa1\xb2\xc3\xd4": "pcap",
    b"\x4d\x3c\xb2\xa1": "pcap",
    b"\xa1\xb2\x3c\x4d": "pcap",
    b"\x0a\x0d\x0d\x0a": "pcapng",
}

# The oldest tars have no magic, so the numbers in the header count too.
_TAR_HEADER = re.compile(rb".{257}ustar(\0|  \0)|.{100}([0-7 ]{7}\0){3}([0-7 ]{11}[\0 ]){2}", re.S)

# What compression, rotation, `split` and `tcpdump -C` add to a name.
_ENDING = r"(\d+|a[a-z])?([._-](gz|zst|bz2|xz|\d+|a[a-z]|part|old|bak))*$"
_TRAFFIC_NAME = re.compile(rf"\.(pcap|pcapng|cap|binetflow){_ENDING}|^nfcapd\.\d")
_OTHER_INPUT_NAME = re.compile(rf"\.(patch|diff|warc|html?|mht|mhtml|eml|mbox|zip|tar|tgz){_ENDING}")
_PAGE_OR_MAIL_NAME = re.compile(r"\.(warc|html?|mht|mhtml|eml|mbox|msg)$")
_MAIL_START = re.compile(rb"(Return-Path|Received|Delivered-To): ")
_FLOW_LOG_NAME = re.compile(rf"^(conn(\..*)?\.log|eve\.json){_ENDING}")
_LOG_NAME = re.compile(rf"\.log{_ENDING}")
_TABLE_NAME = re.compile(rf"\.(csv|tsv|jsonl|ndjson){_ENDING}")
_PACKED_NAME = re.compile(r"\.(gz|zst|bz2|xz|zip|tar|tgz|7z|rar|parquet)$")
# Zeek's reports for people, and the attributes that macOS stores beside a file.
_PLAINLY_ELSE = re.compile(r"^(conn-summary|stderr|stdout)\.(.*\.)?log|^\._")

_IPV4_HEADER = re.compile(rb"\x45.{5}[\x00\x40]\x00.[\x01\x06\x11].{10}", re.S)
_IPV6_FRAME = re.compile(rb"\x86\xdd[\x60-\x6f].{5}[\x06\x11\x3a].[\x20-\x3f\xfd\xfe]", re.S)
_ADDRESS = re.compile(
    rb"(?<![\w.])\d{1,3}(?:\.\d{1,3}){3}(?!\d)|\b(?:[23][\da-f]{3}|f[de][\da-f]{2}):[\da-f]{0,4}:[\da-f:]+"
)
_TRAFFIC_FIELD = re.compile(
    r"(?:src|source|orig|dst|dest|destination|resp)[\W_]?(?:ip|addr|port|[hp]\b)"
    r"|\bip\.(?:src|dst)|[fb]wd[\W_]?p(?:kt|acket)|flow[\W_]?duration"
)
_FEWEST_PACKETS = 3
_SAMPLE_LINES, _SAMPLE_LINE_BYTES = 50, 2000


def is_tar(head: bytes) -> bool:
    """Say whether a file that begins so is a tar archive."""
    return bool(_TAR_HEADER.match(head))


def has_input_name(name: str, in_checkout: bool) -> bool:
    """Tell whether the name is a capture's, or outside a checkout that of a page, a message, a patch or an archive."""
    name = _get_file_name(name)
    if _PLAINLY_ELSE.match(name):
        return False
    return bool(_TRAFFIC_NAME.search(name) or (not in_checkout and _OTHER_INPUT_NAME.search(name)))


def has_traffic_name(name: str) -> bool:
    """Tell whether the name is that of a capture or a flow log."""
    return has_input_name(name, in_checkout=True) or bool(_FLOW_LOG_NAME.match(_get_file_name(name)))


def is_page_or_mail(name: str, head: bytes) -> bool:
    """Tell whether a quick look at a file in a checkout shows a page or a message."""
    return bool(head and (_PAGE_OR_MAIL_NAME.search(name.lower()) or _MAIL_START.match(head)))


def is_cut_capture(head: bytes) -> bool:
    """Tell whether it holds packets, as the later pieces of a split capture do."""
    # A network card fills in the checksum after the capture, so an Ethernet type before the header will do as well.
    ipv4 = (
        match
        for match in _IPV4_HEADER.finditer(head)
        if head.endswith(b"\x08\x00", 0, match.start()) or sum(struct.unpack(">10H", match[0])) % 0xFFFF == 0
    )
    return len(list(islice(chain(ipv4, _IPV6_FRAME.finditer(head)), _FEWEST_PACKETS))) == _FEWEST_PACKETS


def is_meant_as_log(name: str, head: bytes, columns: Sequence[str], in_checkout: bool) -> bool:
    """Tell whether an unreadable file looks like a log. In a checkout, which may hold any data, its name must too."""
    name = _get_file_name(name)
    if not head.strip() or _PLAINLY_ELSE.match(name) or (in_checkout and not _LOG_NAME.search(name)):
        return False
    is_garbled = b"\0" in head[:1024] and bool(_LOG_NAME.search(name) or _TABLE_NAME.search(name))
    if _FLOW_LOG_NAME.match(name) or (is_garbled and not in_checkout):
        return True
    return _has_traffic_fields(" ".join(columns)) or has_traffic_text(head)


def has_traffic_text(head: bytes) -> bool:
    """Tell whether most lines hold two addresses, or it is JSON with the fields and the addresses of traffic."""
    lines = head.replace(b"\0", b"").split(b"\n", _SAMPLE_LINES)[:_SAMPLE_LINES]
    rows = [line[:_SAMPLE_LINE_BYTES] for line in lines if line.strip() and not line.startswith(b"#")]
    if rows and 2 * sum(len(_ADDRESS.findall(row)) >= 2 for row in rows) >= len(rows):
        return True
    is_json = head.lstrip().startswith((b"{", b"["))
    return is_json and _has_traffic_fields(head[:8192].decode("latin-1")) and bool(_ADDRESS.search(head, 0, 8192))


def may_hold_traffic(name: str, head: bytes) -> bool:
    """Tell whether a file in a checkout is worth opening, by a quick look. Most of them are source code."""
    if has_input_name(name, in_checkout=True) or _PACKED_NAME.search(name.lower()) or _LOG_NAME.search(name.lower()):
        return True
    if head[:4] in CAPTURE_FORMATS or (b"\0" in head and is_cut_capture(head)):
        return True
    text = head.replace(b"\0", b"")
    has_addresses = bool(_ADDRESS.search(text))
    return (has_addresses and has_traffic_text(text)) or _has_traffic_fields(text.partition(b"\n")[0].decode("latin-1"))


def _has_traffic_fields(text: str) -> bool:
    return len(set(_TRAFFIC_FIELD.findall(text.lower()))) >= 2


def _get_file_name(name: str) -> str:
    return re.split(r"[/\\!]", name.lower())[-1]
