"""The names and dates of an X.509 certificate (RFC 5280).

Libraries refuse a certificate that is cut or breaks the rules, as those of malware often do.
"""

import hashlib
from contextlib import suppress
from functools import lru_cache

import polars as pl

from threatsift._util.times import parse_iso_time
from threatsift.traffic.events import Schema
from threatsift.traffic.protocols.der import split_elements

FIELDS: Schema = {
    **dict.fromkeys(("certificate", "subject", "issuer"), pl.String),
    **dict.fromkeys(("not_before_us", "not_after_us"), pl.Int64),
}
# By object identifier, under OpenSSL's short names.
_ATTRIBUTES = {
    "550403": "CN", "550404": "SN", "550405": "serialNumber", "550406": "C", "550407": "L", "550408": "ST",
    "550409": "street", "55040a": "O", "55040b": "OU", "55040c": "title", "55040d": "description",
    "55040f": "businessCategory", "550411": "postalCode", "550429": "name", "55042a": "GN",
    "2a864886f70d010901": "emailAddress", "0992268993f22c640119": "DC", "2b0601040182373c020101": "jurisdictionL",
    "2b0601040182373c020102": "jurisdictionST", "2b0601040182373c020103": "jurisdictionC",
}  # fmt: skip
_ENCODINGS = {0x14: "latin-1", 0x1C: "utf-32-be", 0x1E: "utf-16-be"}
_VERSION, _UTC_TIME = 0xA0, 0x17
_ESCAPES = {ord(","): "\\,", ord("\\"): "\\\\"} | {code: f"\\x{code:02x}" for code in (*range(32), *range(127, 160))}

Description = tuple[str | None, str | None, str | None, int | None, int | None]


@lru_cache(maxsize=1024)
def describe(der: bytes) -> Description:
    """Return the values of `FIELDS`. The fingerprint is its SHA-256, as in Zeek's logs."""
    fingerprint = subject = issuer = not_before = not_after = None
    with suppress(ValueError, StopIteration):
        _, content, is_whole = next(split_elements(der))
        fingerprint = hashlib.sha256(der).hexdigest() if is_whole else None
        signed = split_elements(next(split_elements(content))[1])
        fields = (value for tag, value, is_whole in signed if is_whole and tag != _VERSION)
        next(fields), next(fields)  # the serial number and the algorithm
        issuer = _read_name(next(fields))
        validity = next(fields)
        with suppress(ValueError):
            not_before, not_after = (_read_time_us(tag, value) for tag, value, _ in split_elements(validity))
        subject = _read_name(next(fields))
    return fingerprint, subject, issuer, not_before, not_after


def _read_name(der: bytes) -> str:
    """Write out a distinguished name, with its last part first (RFC 4514)."""
    parts = []
    for _, group, _ in split_elements(der):
        for _, attribute, _ in split_elements(group):
            (_, identifier, _), (tag, value, _) = split_elements(attribute)
            text = value.decode(_ENCODINGS.get(tag, "utf-8"), "replace").translate(_ESCAPES)
            parts.append(f"{_ATTRIBUTES.get(identifier.hex(), identifier.hex())}={text}")
    return ",".join(reversed(parts))


def _read_time_us(tag: int, text: bytes) -> int | None:
    if tag == _UTC_TIME:
        text = (b"19" if text >= b"50" else b"20") + text
    try:
        time = parse_iso_time(f"{text[:8].decode()}T{text[8:].decode()}")
    except ValueError:
        return None
    return int(time.timestamp()) * 1_000_000
