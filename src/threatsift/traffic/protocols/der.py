"""Reading ASN.1 in its distinguished encoding, as far as it was captured. Libraries refuse what is cut short."""

from collections.abc import Iterator


def split_elements(der: bytes) -> Iterator[tuple[int, bytes, bool]]:
    """Yield the tag and the content of each element, and whether it is whole."""
    at = 0
    while at + 2 <= len(der):
        tag, length, at = der[at], der[at + 1], at + 2
        if length > 127:
            length, at = int.from_bytes(der[at : at + length - 128]), at + length - 128
        yield tag, der[at : at + length], at + length <= len(der)
        at += length
