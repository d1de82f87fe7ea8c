"""JA3 (by Salesforce) and JA4 (by FoxIO): two fingerprints of what a TLS client offers."""

import hashlib
from functools import lru_cache

_VERSIONS = {0x0304: "13", 0x0303: "12", 0x0302: "11", 0x0301: "10", 0x0300: "s3", 0x0002: "s2"}
_SERVER_NAME, _ALPN = 0, 16


def compute_fingerprints(offer: str) -> tuple[str, str]:
    """Compute JA3 and JA4 from JA3's five lists, the signature algorithms, the versions and the first ALPN value."""
    version, ciphers, extensions, _, _, signatures, versions, protocol = parts = offer.split(",")
    ja3 = hashlib.md5(",".join(parts[:5]).encode(), usedforsecurity=False).hexdigest()
    # Browsers shuffle their extensions, which changes JA3 but not JA4.
    extensions = "-".join(sorted(extensions.split("-")))
    return ja3, _compute_ja4(versions or version, ciphers, extensions, signatures, protocol)


@lru_cache(maxsize=256)
def _compute_ja4(versions: str, ciphers: str, extensions: str, signatures: str, protocol: str) -> str:
    suites, kinds = sorted(_parse_codes(ciphers)), sorted(_parse_codes(extensions))
    version = _VERSIONS.get(max(_parse_codes(versions), default=0), "00")
    counts = f"{min(len(suites), 99):02}{min(len(kinds), 99):02}"
    hashed = _join_codes([kind for kind in kinds if kind not in (_SERVER_NAME, _ALPN)])
    if hashed and signatures:
        hashed += "_" + _join_codes(_parse_codes(signatures))
    named = "d" if _SERVER_NAME in kinds else "i"
    summary = f"t{version}{named}{counts}{_abbreviate_protocol(protocol)}"
    return f"{summary}_{_hash_text(_join_codes(suites))}_{_hash_text(hashed)}"


def _parse_codes(decimals: str) -> list[int]:
    return [int(code) for code in decimals.split("-") if code]


def _join_codes(codes: list[int]) -> str:
    return ",".join(f"{code:04x}" for code in codes)


def _hash_text(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:12] if text else "0" * 12


def _abbreviate_protocol(in_hex: str) -> str:
    if not in_hex:
        return "00"
    ends = bytes.fromhex(in_hex[:2] + in_hex[-2:])
    return ends.decode() if ends.isalnum() else in_hex[0] + in_hex[-1]
