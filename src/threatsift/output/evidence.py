"""The filter or command that shows the raw records behind a finding.

Only addresses, port numbers and plain host names go into one, and paths are quoted, so an input cannot add to it.
"""

import ipaddress
import re
import shlex
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import PurePath

from threatsift.records.findings import Finding, InputReport
from threatsift.triage.kinds import FLOOD_KINDS, list_peer_values

_PLAIN_NAME = re.compile(r"[a-z0-9_][a-z0-9_.-]*")
_LOG_PATH = re.compile(r"(.*[/!._-])?(conn|dns|http|ssl)[._][^/]*")
_MOST_PORTS, _PROTOCOLS = 9, ("tcp", "udp")
_UNPACKERS = {".bz2": "bzcat", ".xz": "xzcat", ".zst": "zstdcat"}
# For each of Zeek's logs, the columns to show after the endpoints. The first holds the name, where there is one.
_COLUMNS = {
    "conn": "proto conn_state duration orig_bytes resp_bytes",
    "dns": "query qtype_name rcode_name answers",
    "http": "host method uri user_agent status_code",
    "ssl": "server_name version established",
}
_ZEEK_FIELDS = ('."id.orig_h"', '."id.resp_h"', '."id.resp_p"', "(.query // .host // .server_name)", ".rcode_name")
_EVE_NAME = "(.dns.rrname // .dns.queries[0].rrname // .http.hostname // .tls.sni)"
_EVE_FIELDS = (".src_ip", ".dest_ip", ".dest_port", _EVE_NAME, ".dns.rcode")


@dataclass(frozen=True)
class _Selection:
    """The records that lie behind a finding, in terms that each tool can filter by."""

    host: str
    # Whether the host may be the one that was called.
    either_way: bool = False
    peer: str | None = None
    ports: tuple[int, ...] = ()
    protocols: tuple[str, ...] = _PROTOCOLS
    # With the names below it.
    name: str | None = None
    no_such_name: bool = False
    log: str = "conn"


class EvidenceCommands:
    """The commands that show the records behind the findings of a scan that had these inputs."""

    def __init__(self, inputs: Iterable[InputReport]) -> None:
        self._formats = {report.source: report.format or "" for report in inputs}
        # By the start of their paths and their log, Zeek's files, which rotation makes many.
        self._logs: dict[tuple[str, str], list[str]] = defaultdict(list)
        for source, format in self._formats.items():
            if format.startswith("zeek"):
                self._logs[_split_log_path(source)].append(source)

    def list_commands(self, finding: Finding) -> dict[str, str]:
        """Return a filter or a command for each tool that suits the input. A finding on no address has none."""
        selection = _select_records(finding)
        if not selection:
            return {}
        start, own = _split_log_path(finding.source)
        if own and (start, own) in self._logs and (start, selection.log) not in self._logs:
            selection = _select_records(finding, by_name=False) or selection
        # awk and jq cannot match a network.
        format, ways = "" if "/" in selection.host else self._formats.get(finding.source, ""), {}
        if format == "zeek-tsv":
            ways["zeek-cut"] = f"{self._write_reader(finding.source, selection.log)} | {_write_zeek_cut(selection)}"
        elif format == "zeek-json":
            ways["jq"] = f"{self._write_reader(finding.source, selection.log)} | {_write_jq(selection, _ZEEK_FIELDS)}"
        elif format == "suricata-eve":
            ways["jq"] = f"{_write_reader([finding.source], 'eve.json')} | {_write_jq(selection, _EVE_FIELDS)}"
        return ways | {"Wireshark": _write_display_filter(selection)}

    def _write_reader(self, source: str, log: str) -> str:
        return _write_reader(self._logs.get((_split_log_path(source)[0], log)) or [source], f"{log}.log")


def _split_log_path(source: str) -> tuple[str, str]:
    """Return the path up to the name of one of Zeek's logs and that name, or the whole path and no name."""
    match = _LOG_PATH.fullmatch(source)
    return (match[1] or "", match[2]) if match else (source, "")


def _select_records(finding: Finding, by_name: bool = True) -> _Selection | None:
    host = finding.host
    # Some logs know a host only by its name, which no filter can take.
    if not (host and _is_network(host)):
        return None
    kind, details = finding.kind, finding.details
    victims = [each.value for each in finding.observables if each.role == "victim" and each.kind == "address"]
    peers = [each for each in (*list_peer_values(finding, "address"), *victims) if each != host]
    names = [each for each in list_peer_values(finding, "domain") if _PLAIN_NAME.fullmatch(each)]
    # A flood's other vectors need not aim at its ports.
    ports = () if kind in FLOOD_KINDS else finding.ports
    if details.get("actors", 1) > 1 and peers:
        return _Selection(_strip_zone(peers[0]), either_way=True, ports=tuple(ports[:_MOST_PORTS]))
    protocols = {port.partition("/")[2] for port in list_peer_values(finding, "port")}
    selection = _Selection(
        _strip_zone(host),
        either_way=kind in ("flood", "listed", "sensor"),
        peer=_strip_zone(peers[0]) if len(peers) == 1 else None,
        ports=tuple(ports) if len(ports) <= _MOST_PORTS else (),
        protocols=tuple(each for each in _PROTOCOLS if each in protocols) or _PROTOCOLS,
    )
    if kind == "generated names" and not peers:
        return _Selection(selection.host, no_such_name=True, log="dns")
    # The one address that a finding names may be only one of many.
    has_more = not (peers and ports) or details.get("addresses", 1) > 1 or details.get("kind") in ("domain", "url")
    if kind == "tunnel" or (by_name and names and has_more):
        own = _split_log_path(finding.source)[1]
        log = {80: "http", 443: "ssl"}.get(next(iter(ports), 0), own if own in ("http", "ssl") else "dns")
        return _Selection(selection.host, name=next(iter(names), None), log="dns" if kind == "tunnel" else log)
    return replace(selection, ports=()) if selection.either_way else selection


def _is_network(text: str) -> bool:
    try:
        return bool(_strip_zone(text))
    except ValueError:
        return False


def _strip_zone(text: str) -> str:
    """Return an address or a network without the free text that IPv6 allows after a `%`."""
    network = ipaddress.ip_network(text.partition("%")[0])
    return str(network if "/" in text else network.network_address)


def _write_reader(sources: list[str], stand_in: str) -> str:
    """Write the command that prints these files. `stand_in` replaces a pipe, a member or an unprintable name."""
    first = PurePath(sources[0])
    if "!" in sources[0] or sources[0] == "-" or not sources[0].isprintable():
        return f"zcat -f {stand_in}"
    path = sources[0] if len(sources) == 1 else "".join(_split_log_path(sources[0]))
    path = shlex.quote(f"./{path}" if path.startswith("-") else path)
    if len(sources) > 1:
        path += "[._]*"
    return f"{_UNPACKERS.get(first.suffix, 'zcat -f')} {path}"


def _write_conditions(selection: _Selection, fields: tuple[str, ...], both: str, either: str, name_test: str) -> str:
    """Write the selection as a condition for awk or jq, which compare alike."""
    source, target, port, name, code = fields

    def write_call(by: str, of: str) -> str:
        return f'{by} == "{selection.host}"' + (f' {both} {of} == "{selection.peer}"' if selection.peer else "")

    # Suricata writes some answers from the server's side.
    either_way = selection.either_way or (selection.no_such_name and fields is _EVE_FIELDS)
    call = write_call(source, target)
    tests = [f"({call} {either} {write_call(target, source)})" if either_way else call]
    if selection.ports:
        ports = f" {either} ".join(f"{port} == {each}" for each in selection.ports)
        tests.append(f"({ports})" if len(selection.ports) > 1 else ports)
    if selection.name:
        tests.append(name_test.format(field=name, pattern=_write_pattern(selection.name)))
    if selection.no_such_name:
        tests.append(f'{code} == "NXDOMAIN"')
    return f" {both} ".join(tests)


def _write_pattern(name: str) -> str:
    """Write a pattern for the name and those below it. An HTTP host may end in a port."""
    return f"(^|[.]){name.replace('.', '[.]')}(:|$)"


def _write_zeek_cut(selection: _Selection) -> str:
    test = _write_conditions(selection, ("$3", "$4", "$5", "$6", "$8"), "&&", "||", "tolower({field}) ~ /{pattern}/")
    return f"zeek-cut -u ts uid id.orig_h id.resp_h id.resp_p {_COLUMNS[selection.log]} | awk -F'\\t' '{test}'"


def _write_jq(selection: _Selection, fields: tuple[str, ...]) -> str:
    test = _write_conditions(selection, fields, "and", "or", '({field} // "" | test("{pattern}"; "i"))')
    return f"jq -c 'select({test})'"


def _write_display_filter(selection: _Selection) -> str:
    tests = [f"{'ipv6' if ':' in each else 'ip'}.addr == {each}" for each in (selection.host, selection.peer) if each]
    ports = ", ".join(map(str, selection.ports))
    if ports:
        test = f"in {{{ports}}}" if len(selection.ports) > 1 else f"== {ports}"
        either = " || ".join(f"{protocol}.port {test}" for protocol in selection.protocols)
        tests.append(f"({either})" if len(selection.protocols) > 1 else either)
    if selection.name:
        field = {"dns": "dns.qry.name", "http": "http.host", "ssl": "tls.handshake.extensions_server_name"}
        tests.append(f'{field[selection.log]} matches "{_write_pattern(selection.name)}"')
    elif selection.log != "conn":
        tests.append("dns.flags.rcode == 3" if selection.no_such_name else "dns")
    return " && ".join(tests)
