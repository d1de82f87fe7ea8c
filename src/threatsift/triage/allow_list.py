"""Allow-lists, which keep findings back by their observables when they are reported."""

import ipaddress
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path

import webencodings

from threatsift.errors import UsageError
from threatsift.names.defanging import refang
from threatsift.records.observables import Observable, ObservableKind, of_url, plain_domain, plain_url

# An entry's kind, and its value in one spelling. An observable has many such keys, and any one of them matches.
Key = tuple[object, ...]

_PORT = re.compile(r"(?:port:? ?|:)?(?:(tcp|udp)[/: ])?(\d{1,5})(?:/(tcp|udp))?")
_ENDPOINT = re.compile(r"(?:([\d.]+)|\[(.+)\]):(\d{1,5})")
_COMMIT = re.compile(r"[0-9a-f]{7,64}")
_DOMAIN = re.compile(r"(?:\*?\.)?((?:[\w-]{1,63}\.)+[^\W\d_][\w-]{1,62})\.?|\*?\.([a-z]{2,63})")
_MAX_BYTES = 64 << 20
# One allowed observable in any of these roles allows the finding.
_DECIDING_ROLES = ("host", "peer", "victim", "subject")
# The kind of observable that an entry can match, where their names differ.
_MATCHED_KINDS = {"network": "address", "endpoint": "port"}


class AllowList:
    def __init__(self, path: str | None = None, lines: Iterable[str] = ()) -> None:
        self._path = path
        self._take(_lines(Path(path)) if path else lines)

    def reload(self) -> None:
        """After a `UsageError`, the earlier entries stay. So do those of a pipe, which can be read only once."""
        if self._path and not Path(self._path).is_fifo():
            self._take(_lines(Path(self._path)))

    def _take(self, lines: Iterable[str]) -> None:
        entries: dict[Key, str] = {}
        for number, line in enumerate(lines, 1):
            # A URL's fragment is no comment, so one needs a space before it.
            if entry := re.sub(r"(^|\s)#.*", "", line).strip().strip("\"',;").strip():
                try:
                    entries.setdefault(_key(refang(entry)), entry)
                except ValueError as error:
                    raise UsageError(f"{self._path}, line {number}: {entry[:80]!r} {error}") from None
        self._entries = entries
        self._prefixes = sorted({key[1:3] for key in self._entries if key[0] == "network"}, key=str)
        self._kinds = {_MATCHED_KINDS.get(str(key[0]), key[0]) for key in self._entries}

    def may_match(self, kinds: Iterable[ObservableKind]) -> bool:
        """Say whether any entry could match an observable of these kinds."""
        return not self._kinds.isdisjoint(kinds)

    def find_entry(self, observables: Sequence[Observable]) -> str | None:
        """Return the entry that allows a finding with these observables, if there is one."""
        if not self._entries:
            return None
        keys = [key for each in observables if each.role in _DECIDING_ROLES for key in self._keys(each)]
        if entry := self._first([*keys, *_endpoint_keys(observables)]):
            return entry
        # A flood is allowed for its senders only if every one of them is.
        senders = [self._first(self._keys(each)) for each in observables if each.role == "sender"]
        # Nor may one allowed link of a message hide another.
        parts = [each for each in observables if each.role == "part" and each.kind in ("url", "hash")]
        entries = senders + [self._first(self._part_keys(each)) for each in parts]
        return entries[0] if entries and all(entries) else None

    def _part_keys(self, part: Observable) -> list[Key]:
        if part.kind == "hash":  # written like a full commit id
            return [("commit", part.value)]
        return [key for each in of_url(part.value, "part") for key in self._keys(each)]

    def _first(self, keys: Iterable[Key]) -> str | None:
        return next((self._entries[key] for key in keys if key in self._entries), None)

    def _keys(self, observable: Observable) -> Iterator[Key]:
        kind, value, _ = observable
        if kind in ("address", "network"):
            network = ipaddress.ip_network(value)
            for version, length in self._prefixes:
                if version == network.version and isinstance(length, int) and length <= network.prefixlen:
                    yield "network", version, length, network.supernet(new_prefix=length).network_address
        elif kind == "port":
            port, _, protocol = value.partition("/")
            yield from (("port", int(port), None), ("port", int(port), protocol))
        elif kind == "domain":
            labels = value.split(".")
            yield from (("domain", ".".join(labels[start:])) for start in range(len(labels)))
        elif kind == "commit":
            yield from (("commit", value[:length]) for length in range(7, len(value) + 1))
        else:
            yield kind, value


def _endpoint_keys(observables: Sequence[Observable]) -> Iterator[Key]:
    peers = [each for each in observables if each.role == "peer"]
    ports = [int(each.value.partition("/")[0]) for each in peers if each.kind == "port"]
    for peer in peers:
        if peer.kind == "address":
            yield from (("endpoint", ipaddress.ip_address(peer.value), port) for port in ports)


def _lines(path: Path) -> list[str]:
    try:
        with path.open("rb") as file:
            data = file.read(_MAX_BYTES + 1)
    except OSError as error:
        raise UsageError(f"the allow-list {path} cannot be read: {error.strerror}") from None
    text, _ = webencodings.decode(data, webencodings.UTF8)
    if len(data) > _MAX_BYTES or "\0" in text:
        raise UsageError(f"the allow-list {path} must be UTF-8 or UTF-16 text of at most {_MAX_BYTES >> 20} MB")
    return re.split(r"\r\n?|\n", text)


def _key(entry: str) -> Key:
    if "://" in entry and " " not in entry:
        return "url", plain_url(entry)
    entry = entry.lower()
    if (port := _PORT.fullmatch(entry)) and int(port[2]) < 65_536:
        return "port", int(port[2]), port[1] or port[3]
    if _COMMIT.fullmatch(entry):
        return "commit", entry
    with suppress(ValueError):
        if (endpoint := _ENDPOINT.fullmatch(entry)) and int(endpoint[3]) < 65_536:
            return "endpoint", ipaddress.ip_address(endpoint[1] or endpoint[2]), int(endpoint[3])
        if domain := _DOMAIN.fullmatch(entry):
            return "domain", plain_domain(domain[1] or domain[2])
        network = ipaddress.ip_network(entry, strict=False)
        return "network", network.version, network.prefixlen, network.network_address
    raise ValueError("is not an address, range, port, domain, commit id or URL")
