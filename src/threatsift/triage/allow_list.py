"""Allow-lists, which keep findings back when they are reported, and count them."""

import ipaddress
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from urllib.parse import urlsplit

from threatsift.errors import UsageError
from threatsift.inputs.pages.urls import refanged
from threatsift.records.blocks import FindingBlock, Record
from threatsift.records.findings import Finding, InputReport

# An entry's kind, and its value in one spelling. A finding has many such keys, and any one of them matches.
Key = tuple[object, ...]

_PORT = re.compile(r"(?:port:? ?|:)?(?:(tcp|udp)[/: ])?(\d{1,5})(?:/(tcp|udp))?")
_ENDPOINT = re.compile(r"(?:([\d.]+)|\[(.+)\]):(\d{1,5})")
_COMMIT = re.compile(r"[0-9a-f]{7,64}")
_DOMAIN = re.compile(r"(?:\*?\.)?((?:[\w-]{1,63}\.)+[^\W\d_][\w-]{1,62})\.?|\*?\.([a-z]{2,63})")
_MAX_BYTES = 64 << 20


class AllowList:
    def __init__(self, path: Path | None = None) -> None:
        self._entries: dict[Key, str] = {}
        for number, line in enumerate(_lines(path) if path else (), 1):
            # A URL's fragment is no comment, so one needs a space before it.
            if entry := re.sub(r"(^|\s)#.*", "", line).strip().strip("\"',;").strip():
                try:
                    self._entries.setdefault(_key(refanged(entry)), entry)
                except ValueError as error:
                    raise UsageError(f"{path}, line {number}: {entry[:80]!r} {error}") from None
        self._prefixes = sorted({key[1:3] for key in self._entries if key[0] == "network"}, key=str)

    def applied(self, records: Iterable[Record]) -> Iterator[Record]:
        """The records without the allowed findings, which their input's report counts instead."""
        counts: dict[str, Counter[str]] = defaultdict(Counter)
        opened: set[str] = set()
        concerns_rows = any(key[0] in ("network", "port", "endpoint") for key in self._entries)
        for record in records:
            if isinstance(record, InputReport):
                yield replace(record, suppressed=dict(counts.pop(record.source))) if record.source in counts else record
            elif not self._entries or (isinstance(record, FindingBlock) and not concerns_rows):
                yield record
            else:
                for finding in record if isinstance(record, FindingBlock) else (record,):
                    # What was reported as open must also be closed.
                    if finding.id in opened or not (entry := self.entry_for(finding)):
                        (opened.add if finding.state == "open" else opened.discard)(finding.id)
                        yield finding
                    elif finding.state == "closed":
                        counts[finding.source][entry] += 1

    def entry_for(self, finding: Finding) -> str | None:
        if entry := self._first(self._keys(finding)):
            return entry
        # A flood is allowed for its senders only if every one of them is.
        senders = [self._first(self._address_keys(each["address"])) for each in finding.details.get("top_sources", ())]
        return senders[0] if senders and all(senders) and len(senders) == finding.details["sources"] else None

    def _first(self, keys: Iterable[Key]) -> str | None:
        return next((self._entries[key] for key in keys if key in self._entries), None)

    def _keys(self, finding: Finding) -> Iterator[Key]:
        details = finding.details
        if finding.detector == "patch":
            for id in (finding.subject, *details["twins"]):
                yield from (("commit", id[:length]) for length in range(7, len(id) + 1) if _COMMIT.fullmatch(id))
        elif finding.detector == "page":
            yield from self._url_keys(details["url"]) if details["url"] else ()
            with suppress(ValueError):
                yield "url", _plain_url(refanged(finding.subject))
        else:
            server = finding.peer.rpartition(":")[0].strip("[]") if finding.peer else details.get("dst_ip")
            for text in filter(None, (finding.subject, server, details.get("src_ip"))):
                yield from self._address_keys(text)
            if (port := details.get("port", details.get("dst_port"))) is not None:
                yield from (("port", port, protocol) for protocol in (None, details.get("protocol")))
                yield "endpoint", ipaddress.ip_address(server) if server else None, port
            for name in finding.peer_names:
                yield from _domain_keys(name)

    def _url_keys(self, url: str) -> Iterator[Key]:
        """Of where the page really is: an allowed site that redirects does not vouch for its target."""
        with suppress(ValueError):
            plain = _plain_url(refanged(url))
            host = urlsplit(plain).hostname or ""
            yield "url", plain
            yield from self._address_keys(host)
            yield from _domain_keys(host)

    def _address_keys(self, text: str) -> Iterator[Key]:
        with suppress(ValueError):
            network = ipaddress.ip_network(text)
            for version, length in self._prefixes:
                if version == network.version and isinstance(length, int) and length <= network.prefixlen:
                    yield "network", version, length, network.supernet(new_prefix=length).network_address


def _lines(path: Path) -> list[str]:
    try:
        with path.open(encoding="utf-8-sig", errors="replace") as file:
            text = file.read(_MAX_BYTES + 1)
    except OSError as error:
        raise UsageError(f"the allow-list {path} cannot be read: {error.strerror}") from None
    if len(text) > _MAX_BYTES or "\0" in text:
        raise UsageError(f"the allow-list {path} must be UTF-8 text of at most {_MAX_BYTES >> 20} MB")
    return text.split("\n")


def _key(entry: str) -> Key:
    if "://" in entry and " " not in entry:
        return "url", _plain_url(entry)
    entry = entry.lower()
    if (port := _PORT.fullmatch(entry)) and int(port[2]) < 65_536:
        return "port", int(port[2]), port[1] or port[3]
    if _COMMIT.fullmatch(entry):
        return "commit", entry
    with suppress(ValueError):
        if (endpoint := _ENDPOINT.fullmatch(entry)) and int(endpoint[3]) < 65_536:
            return "endpoint", ipaddress.ip_address(endpoint[1] or endpoint[2]), int(endpoint[3])
        if domain := _DOMAIN.fullmatch(entry):
            return "domain", (domain[1] or domain[2]).encode("idna").decode()
        network = ipaddress.ip_network(entry, strict=False)
        return "network", network.version, network.prefixlen, network.network_address
    raise ValueError("is not an address, range, port, domain, commit id or URL")


def _plain_url(url: str) -> str:
    parts = urlsplit(url if "://" in url else f"http://{url}")
    if not parts.hostname:
        raise ValueError("is a URL without a host")
    return parts._replace(netloc=parts.netloc.lower(), path=parts.path or "/", fragment="").geturl()


def _domain_keys(name: str) -> Iterator[Key]:
    with suppress(ValueError):
        labels = name.lower().rstrip(".").encode("idna").decode().split(".")
        yield from (("domain", ".".join(labels[start:])) for start in range(len(labels)))
