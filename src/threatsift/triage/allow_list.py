"""Allow-lists, which keep findings back by their observables when they are reported."""

import ipaddress
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import NamedTuple, get_args

import webencodings

from threatsift.errors import UsageError
from threatsift.names.defanging import refang
from threatsift.records.findings import Finding, FindingKind
from threatsift.records.observables import (
    Observable,
    ObservableKind,
    normalize_domain,
    normalize_url,
    of_address,
    of_url,
)
from threatsift.triage.expiry import parse_expiry

# An entry's kind, and its value in one spelling. An observable has many such keys, and any one of them matches.
Key = tuple[object, ...]

_PORT = re.compile(r"(?:port:? ?|:)?(?:(tcp|udp)[/: ])?(\d{1,5})(?:/(tcp|udp))?")
_ENDPOINT = re.compile(r"(?:([\d.]+)|\[(.+)\]):(\d{1,5})")
_COMMIT = re.compile(r"[0-9a-f]{7,64}")
_DOMAIN = re.compile(r"(?:\*?\.)?((?:[\w-]{1,63}\.)+[^\W\d_][\w-]{1,62})\.?|\*?\.([a-z]{2,63})")
_MAIL_ADDRESS = re.compile(r"[^\s@]+@[\w-]+(\.[\w-]+)+")
_UNTIL = re.compile(r"\s(?:until|expires)[\s:=]+", re.I)
_WITH_HOST = re.compile(
    rf"(?P<host>[\da-f]*[.:][\da-f.:/]+)(?= )(?: (?P<kind>{'|'.join(get_args(FindingKind))})s?)?"
    r"(?: (?:(?:to|->|→) )?(?P<peer>.+))?",
    re.I,
)
_MAX_BYTES = 64 << 20
# One allowed observable in any of these roles allows the finding, and so does its peer.
_DECIDING_ROLES = ("host", "victim", "subject")
# The kind of observable that an entry can match, where their names differ.
_MATCHED_KINDS = {"network": "address", "endpoint": "port"}


class _Rule(NamedTuple):
    """One line: what it says besides the key under which it is filed."""

    text: str
    until: datetime | None
    # For a line that begins with a host: the kind of finding, and what the peer must match.
    kind: str | None = None
    peer: Key | None = None

    @property
    def holds(self) -> bool:
        """Say whether the line has not expired."""
        return self.until is None or datetime.now(UTC) < self.until


class AllowList:
    """The entries of the file at `path`, or else of `lines`. A bad one is a `UsageError`."""

    def __init__(self, path: str | None = None, lines: Iterable[str] = ()) -> None:
        self._path = path
        self._take(_read_lines(Path(path)) if path else lines)

    def reload(self) -> None:
        """Read the file again. After a `UsageError`, the earlier entries stay, and so do those of a pipe."""
        if self._path and not Path(self._path).is_fifo():
            self._take(_read_lines(Path(self._path)))

    def may_match(self, kinds: Iterable[ObservableKind]) -> bool:
        """Say whether any entry could match an observable of these kinds."""
        return not self._kinds.isdisjoint(kinds)

    def find_entry(self, finding: Finding) -> str | None:
        """Return the entry that allows this finding, if there is one."""
        if not self._kinds:
            return None
        seen = finding.observables
        # A sender counts only by its whole address, and if that is verified: `google.com` must not allow Gmail's users.
        deciding = (
            each for each in seen if each.role in _DECIDING_ROLES or (each.kind, each.role) == ("email", "signer")
        )
        keys = [key for each in deciding for key in self._list_keys(each)]
        entry = self._find_first([*keys, *self._list_peer_keys(finding)]) or self._find_for_host(finding)
        if entry:
            return entry
        # A flood is allowed for its senders only if every one of them is.
        senders = [self._find_first(self._list_keys(each)) for each in seen if each.role == "sender"]
        # Nor may one allowed link of a message hide another.
        parts = [each for each in seen if each.role == "part" and each.kind in ("url", "hash")]
        entries = senders + [self._find_first(self._list_part_keys(each)) for each in parts]
        return entries[0] if entries and all(entries) else None

    def _take(self, lines: Iterable[str]) -> None:
        rules: dict[Key, list[_Rule]] = defaultdict(list)
        for number, line in enumerate(lines, 1):
            # A URL's fragment is no comment, so one needs a space before it.
            entry = re.sub(r"(^|\s)#.*", "", line).strip().strip("\"',;").strip()
            if entry:
                try:
                    key, rule = _parse_line(entry)
                except ValueError as error:
                    raise UsageError(f"{self._path}, line {number}: {entry[:80]!r} {error}") from None
                rules[key].append(rule)
        self._rules = dict(rules)
        keys = [*rules, *(rule.peer for own in rules.values() for rule in own if rule.peer)]
        self._prefixes = sorted({key[1:3] for key in keys if key[0] == "network"}, key=str)
        self._kinds = {_MATCHED_KINDS.get(str(key[0]), key[0]) for key in rules}

    def _find_for_host(self, finding: Finding) -> str | None:
        """Return an entry that names the finding's host together with its kind or its peer."""
        hosts = [each for each in finding.observables if each.role in ("host", "victim")]
        rules = [rule for each in hosts for key in self._list_keys(each) for rule in self._rules.get(key, ())]
        if not rules:
            return None
        fitting = {None, *self._list_peer_keys(finding)}
        matches = (rule for rule in rules if rule.kind in (None, finding.kind) and rule.peer in fitting)
        return next((rule.text for rule in matches if rule.holds), None)

    def _list_peer_keys(self, finding: Finding) -> list[Key]:
        """Return the keys of the other side. Of several victims, one that is allowed must not hide the others."""
        peers = [each for each in finding.observables if each.role == "peer"]
        if len(finding.victims) <= 1:
            return [*(key for each in peers for key in self._list_keys(each)), *_list_endpoint_keys(peers)]
        first, *others = (list(self._list_keys(of_address(victim, "peer"))) for victim in finding.victims)
        ports = (key for each in peers if each.kind == "port" for key in self._list_keys(each))
        return [*(key for key in first if all(key in keys for keys in others)), *ports]

    def _list_part_keys(self, part: Observable) -> list[Key]:
        if part.kind == "hash":  # written like a full commit id
            return [("commit", part.value)]
        return [key for each in of_url(part.value, "part") for key in self._list_keys(each)]

    def _find_first(self, keys: Iterable[Key]) -> str | None:
        """Return the first entry that consists of one of these keys alone."""
        rules = (rule for key in keys for rule in self._rules.get(key, ()))
        return next((rule.text for rule in rules if not (rule.kind or rule.peer) and rule.holds), None)

    def _list_keys(self, observable: Observable) -> Iterator[Key]:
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


def _list_endpoint_keys(peers: Sequence[Observable]) -> Iterator[Key]:
    ports = [int(each.value.partition("/")[0]) for each in peers if each.kind == "port"]
    for peer in peers:
        if peer.kind == "address":
            yield from (("endpoint", ipaddress.ip_address(peer.value), port) for port in ports)


def _read_lines(path: Path) -> list[str]:
    try:
        with path.open("rb") as file:
            data = file.read(_MAX_BYTES + 1)
    except OSError as error:
        raise UsageError(f"the allow-list {path} cannot be read: {error.strerror}") from None
    text, _ = webencodings.decode(data, webencodings.UTF8)
    if len(data) > _MAX_BYTES or "\0" in text:
        raise UsageError(f"the allow-list {path} must be UTF-8 or UTF-16 text of at most {_MAX_BYTES >> 20} MB")
    return re.split(r"\r\n?|\n", text)


def _parse_line(line: str) -> tuple[Key, _Rule]:
    """Read `ENTRY` or `HOST [KIND] [to] [ENTRY]`, either of which may end with `until DATE`."""
    entry, *expiry = _UNTIL.split(line, 1)
    try:
        until = parse_expiry(expiry[0]) if expiry else None
    except (ValueError, OverflowError):
        raise ValueError("needs a date such as 2027-06-30 after until") from None
    entry = " ".join(refang(entry).split())
    with_host = _WITH_HOST.fullmatch(entry)
    if not with_host:
        return _parse_entry(entry), _Rule(line, until)
    host, kind, peer = with_host["host"], with_host["kind"], with_host["peer"]
    key = _parse_entry(host)
    if key[0] != "network":
        raise ValueError("must begin with the host's address or range")
    try:
        return key, _Rule(line, until, kind and kind.lower(), _parse_entry(peer) if peer else None)
    except ValueError:
        kinds = ", ".join(get_args(FindingKind))
        raise ValueError(f"needs a kind ({kinds}), one peer or one port after its host; a remark follows a #") from None


def _parse_entry(entry: str) -> Key:
    if "://" in entry and " " not in entry:
        return "url", normalize_url(entry)
    entry = entry.lower()
    port, endpoint, domain = _PORT.fullmatch(entry), _ENDPOINT.fullmatch(entry), _DOMAIN.fullmatch(entry)
    if port and int(port[2]) < 65_536:
        return "port", int(port[2]), port[1] or port[3]
    if _MAIL_ADDRESS.fullmatch(entry):
        return "email", entry
    if _COMMIT.fullmatch(entry):
        return "commit", entry
    with suppress(ValueError):
        if endpoint and int(endpoint[3]) < 65_536:
            return "endpoint", ipaddress.ip_address(endpoint[1] or endpoint[2]), int(endpoint[3])
        if domain:
            return "domain", normalize_domain(domain[1] or domain[2])
        network = ipaddress.ip_network(entry, strict=False)
        return "network", network.version, network.prefixlen, network.network_address
    raise ValueError("is not an address, range, port, domain, mail address, commit id or URL")
