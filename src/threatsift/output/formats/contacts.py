"""The contacts that `hunt` found, in each format."""

import csv
import json
from collections.abc import Callable, Iterable, Iterator
from dataclasses import fields
from datetime import datetime
from typing import Any, TextIO

from threatsift._util.phrases import defang_host, format_count, format_size
from threatsift._util.version import __version__
from threatsift.output.formats.ocsf import OCSF_VERSION, PRODUCT
from threatsift.output.formats.sarif import build_message
from threatsift.output.report.documents import Document, Section, write_page
from threatsift.output.safe_text import escape_cell
from threatsift.records.contacts import Contact
from threatsift.records.findings import time_us

COLUMNS = tuple(field.name for field in fields(Contact))
_MOST_ROWS = {"table": 100, "html": 5000}
# OCSF's class Network Activity, and its activity Traffic.
_NETWORK_ACTIVITY, _TRAFFIC = 4001, 6


def write_contacts(contacts: Iterable[Contact], scope: str, format: str, stream: TextIO) -> None:
    """Write contacts that come in the order of their first times. `scope` says which days were searched."""
    if format in _MOST_ROWS:
        document = _build_document(contacts, scope, _MOST_ROWS[format])
        if format == "table":
            document.print_to(stream)
        else:
            write_page(document.to_html(), stream)
    elif format == "csv":
        rows = csv.writer(stream, lineterminator="\n")
        rows.writerow(COLUMNS)
        for record in map(Contact.to_record, contacts):
            rows.writerow(
                escape_cell(record[name]) if isinstance(record[name], str) else record[name] for name in COLUMNS
            )
    elif format == "sarif":
        run = {
            "tool": {"driver": {"name": "threatsift", "version": __version__, "rules": [{"id": "contact"}]}},
            "results": list(map(_build_result, contacts)),
        }
        stream.write(json.dumps({"version": "2.1.0", "runs": [run]}) + "\n")
    else:
        build: Callable[[Contact], object] = _build_network_activity if format == "ocsf" else Contact.to_record
        stream.writelines(json.dumps(build(contact)) + "\n" for contact in contacts)


def _build_document(contacts: Iterable[Contact], scope: str, most_rows: int) -> Document:
    """Give each host and name one line, however many addresses the name had."""
    lines: dict[tuple[object, ...], list[Contact]] = {}
    for contact in contacts:
        other = contact.peer if contact.direction == "inbound" else contact.name or contact.peer
        lines.setdefault((contact.host, other, contact.port, contact.protocol, contact.direction), []).append(contact)
    if not lines:
        return Document(f"No such contact in {scope}.")
    hosts, peers = ({key[at] for key in lines} for at in (0, 1))
    groups = list(lines.values())
    first, last = groups[0][0].first, max(contact.last for group in groups for contact in group)
    times = f"first on {_write_time(first)} and last on {_write_time(last)} UTC"
    title = f"{format_count(len(hosts), 'host')} and {format_count(len(peers), 'peer')}, {times}"
    text = f"Searched {scope}."
    if len(groups) > most_rows:
        text += f" These are the {most_rows:,} newest of {len(groups):,} lines; --format csv or jsonl lists them all."
    return Document(title, [Section("Contacts, by when they began", text, list(map(_build_line, groups[-most_rows:])))])


def _build_line(group: list[Contact]) -> dict[str, Any]:
    contact, addresses = group[0], {each.peer for each in group}
    peer = contact.peer if len(addresses) == 1 else f"{len(addresses):,} addresses"
    name = defang_host(contact.name) if contact.name and contact.direction == "outbound" else None
    connections, lookups = sum(each.connections for each in group), sum(each.lookups for each in group)
    line = {
        "Host": contact.host or "the server",
        "Way": "←" if contact.direction == "inbound" else "→",
        "Peer": f"{name} ({peer})" if name and peer else name or peer,
        "Port": "/".join(str(part) for part in (contact.port, contact.protocol) if part),
        "First": _write_time(contact.first),
        "Last": _write_time(max(each.last for each in group)),
        "Connections": format_count(lookups, "lookup")
        if contact.port is None and not connections
        else f"{connections:,}",
    }
    if connections and sum(each.unanswered for each in group) == connections:
        line["Connections"] = f"{connections:,} failed"
    for heading, field in {"Sent": "bytes_sent", "Received": "bytes_received"}.items():
        sizes = [getattr(each, field) for each in group if getattr(each, field) is not None]
        line[heading] = format_size(sum(sizes)) if sizes else None
    return line


def _write_time(time: datetime) -> str:
    return f"{time:%Y-%m-%d %H:%M}"


def _build_result(contact: Contact) -> dict[str, Any]:
    line = " ".join(str(cell) for cell in _build_line([contact]).values() if cell)
    return {
        "ruleId": "contact",
        "kind": "informational",
        "level": "none",
        "message": build_message([line]),
        "properties": contact.to_record(),
    }


def _build_network_activity(contact: Contact) -> dict[str, Any]:
    client, server = contact.host, contact.peer
    sent, received = contact.bytes_sent, contact.bytes_received
    if contact.direction == "inbound":
        client, server, sent, received = server, client, received, sent
    event = {
        "class_uid": _NETWORK_ACTIVITY,
        "category_uid": _NETWORK_ACTIVITY // 1000,
        "activity_id": _TRAFFIC,
        "type_uid": _NETWORK_ACTIVITY * 100 + _TRAFFIC,
        "severity_id": 1,
        "time": time_us(contact.first) // 1000,
        "start_time": time_us(contact.first) // 1000,
        "end_time": time_us(contact.last) // 1000,
        "count": contact.connections or contact.lookups or None,
        "metadata": {"version": OCSF_VERSION, "product": PRODUCT},
        "src_endpoint": {"ip": client},
        "dst_endpoint": {"ip": server, "port": contact.port, "hostname": contact.name},
        "traffic": {"bytes_out": sent, "bytes_in": received},
        "unmapped": {"protocol": contact.protocol, "lookups": contact.lookups, "days": contact.days},
    }
    return dict(_drop_empty(event))


def _drop_empty(values: dict[str, Any]) -> Iterator[tuple[str, Any]]:
    for name, value in values.items():
        kept = dict(_drop_empty(value)) or None if isinstance(value, dict) else value
        if kept is not None:
            yield name, kept
