"""CVE and GHSA ids. They mark a fix as announced, and the models never see them."""

import re

_ID = re.compile(rb"(?:CVE|cve|Cve)[- _]?\d{4}[- _]\d{4,8}|(?:GHSA|ghsa)(?:-[0-9a-zA-Z]{4}){3}")


def advisories(text: bytes) -> list[str]:
    ids = (re.sub(r"^cve\D?(\d{4}).", r"cve-\1-", found.decode().lower()) for found in _ID.findall(text))
    return list(dict.fromkeys(id[:4].upper() + id[4:] for id in ids))


def masked(text: bytes) -> bytes:
    return _ID.sub(b"", text)
