"""Uploads, long connections and ICMP tunnels as the fields of findings."""

from collections.abc import Mapping
from typing import Any

from threatsift._util.phrases import defang_host, format_count, format_duration, format_size
from threatsift.detectors.interface import Described
from threatsift.records.findings import FindingKind, utc_time
from threatsift.records.observables import of_address, of_host, of_port
from threatsift.traffic.addresses import format_endpoint, make_address
from threatsift.traffic.packets.schema import TCP

Row = Mapping[str, Any]


def describe_upload(row: Row) -> Described:
    """Describe what a host sent to one peer."""
    sent, received = row["file_sent"], row["file_received"]
    reasons = [
        f"it sent {format_size(sent)} and received {format_size(received)} in {_describe_length(row)}, "
        f"over {format_count(row['connections'], 'connection')}",
        *_describe_peer(row),
    ]
    if row["is_routine"]:
        reasons.append(
            f"but it sent about {format_size(row['usual_to_peer'])} there on {row['days_on_path']:,} earlier days"
        )
    elif row["usual_sent"] is not None:
        reasons.append(f"on a usual day the host sends {format_size(row['usual_sent'])} in all")
    is_web_service = row["is_file_sharing"] or row["is_drives"] or row["is_backup_services"]
    details = {"bytes_sent": sent, "bytes_received": received, "connections": row["connections"]}
    details["techniques"] = ["T1567.002" if is_web_service else "T1048"]
    return _describe("upload", row, f"Upload of {format_size(sent)} to {_name_peer(row)}", reasons, details)


def describe_long_connection(row: Row) -> Described:
    """Describe the longest connection that a host held to one name."""
    row = {**row, **row["longest"], "protocol": TCP}
    held = format_duration(row["held_us"] / 1e6)
    reasons = [
        f"one connection on port {row['dst_port']} was held for {held}, "
        f"and sent {format_size(row['sent'])} and received {format_size(row['received'])}",
        *_describe_peer(row),
    ]
    if row["is_routine"]:
        reasons.append(f"but the host also used it on {row['days_on_path']:,} earlier days")
    details = {"held_s": round(row["held_us"] / 1e6), "bytes_sent": row["sent"], "bytes_received": row["received"]}
    return _describe("long connection", row, f"A connection to {_name_peer(row)} held for {held}", reasons, details)


def describe_tunnel(row: Row) -> Described:
    """Describe the pings of a host to one address."""
    row = {**row, "name": None, "dst_port": None, "party": str(make_address(row["dst_high"], row["dst_low"]))}
    reasons = [
        f"{format_count(row['packets_sent'], 'ping')} carried {format_size(row['sent'])} in {_describe_length(row)}"
    ]
    if row["packets_received"] and abs(row["received"] - row["sent"]) > row["sent"] / 10:
        replies = f"the {row['packets_received']:,} replies held {format_size(row['received'])}"
        reasons.append(f"{replies}, where an echo returns what it was sent")
    if row["varies"]:
        reasons.append("the pings are of different sizes")
    details = {"bytes_sent": row["sent"], "bytes_received": row["received"], "pings": row["packets_sent"]}
    return _describe("icmp tunnel", row, f"Data carried in pings to {row['party']}", reasons, details)


def _describe(kind: FindingKind, row: Row, title: str, reasons: list[str], details: dict[str, Any]) -> Described:
    host, server = str(make_address(row["src_high"], row["src_low"])), (row["dst_high"], row["dst_low"])
    name, port = row["name"], row["dst_port"]
    observables = [of_address(host, "host"), of_address(str(make_address(*server)), "peer")]
    observables += of_host(name, "peer") if name else ()
    if port is not None:
        observables.append(of_port(port, "tcp" if row["protocol"] == TCP else "udp", "peer"))
    fields = {
        "subject": host,
        "host": host,
        "kind": kind,
        "verdict": kind,
        "peer": str(make_address(*server)) if port is None else format_endpoint(*server, port),
        "peer_names": (name,) if name else (),
        "ports": () if port is None else (port,),
        # The name may come later than the first alert, which then knew the peer by its address.
        "aliases": [(kind, host, str(make_address(*server)))] if name else [],
        "source": row["source"],
        "title": title,
        "reasons": tuple(reasons),
        "details": {**details, "port": port},
        "observables": tuple(observables),
        "start": utc_time(row["start_us"]),
        "end": utc_time(row["last_us"]),
    }
    return (kind, host, row["party"]), row["score"], fields


def _describe_peer(row: Row) -> list[str]:
    kinds = (
        (row["name"] is None, "no name of the server was seen"),
        (row["is_file_sharing"], "anyone can leave files at this service"),
        (row["is_drives"], "it is a cloud drive, but not one that this network uses much"),
        (not row["is_popular"], "the name is not among the popular sites"),
    )
    users = "no other host here uses it" if row["users"] == 1 else f"only {row['users']} hosts here use it"
    return [*[words for applies, words in kinds if applies][:1], users]


def _describe_length(row: Row) -> str:
    return format_duration((row["last_us"] - row["start_us"]) / 1e6)


def _name_peer(row: Row) -> str:
    return defang_host(row["name"]) if row["name"] else str(make_address(row["dst_high"], row["dst_low"]))
