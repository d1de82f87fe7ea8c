"""A channel as the fields of a finding."""

from collections.abc import Mapping
from typing import Any

from threatsift.detectors.c2.explaining import explain_channel, name_peer
from threatsift.detectors.c2.families import find_resemblance
from threatsift.detectors.c2.weights import Weights
from threatsift.records.findings import FindingKind, utc_time
from threatsift.records.observables import Observable, of_address, of_host, of_port
from threatsift.traffic.addresses import format_endpoint, make_address
from threatsift.traffic.flows.community_id import compute_community_id
from threatsift.traffic.packets.schema import TCP

_MEASURES = (
    "port",
    "interval_s",
    "jitter_s",
    "regularity",
    "same_size",
    "failed_share",
    "bytes_sent",
    "bytes_received",
)
# The behaviours that another detector knows by a kind of their own.
_KINDS: dict[str, FindingKind] = {"sweep": "scan", "failed_lookups": "generated names"}
_SEEN = ("request", "user_agent", "ja3", "ja4")


def describe_channel(
    channel: Mapping[str, Any], weights: Weights, alert: bool
) -> tuple[tuple[object, ...], dict[str, Any]]:
    """Return what identifies the finding, and its fields."""
    client, server = ((channel[f"{side}_high"], channel[f"{side}_low"]) for side in ("client", "server"))
    title, reasons, behaviours = explain_channel(channel, weights.weights)
    if family := find_resemblance(channel, weights.families):
        title += f"; resembles {family}"
        reasons.append(f"its request, port and interval resemble {family}'s check-ins")
    is_sweep, protocol = channel["swept"] > 0, "tcp" if channel["protocol"] == TCP else "udp"
    name = None if is_sweep else channel["name"]
    details = {each: round(value, 3) if isinstance(value := channel[each], float) else value for each in _MEASURES}
    if channel["size"] is None and not (channel["bytes_sent"] or channel["bytes_received"] or channel["failed_share"]):
        details |= {"bytes_sent": None, "bytes_received": None}
    details |= {
        "protocol": protocol,
        "connections": channel["total"],
        "behaviours": behaviours,
        "resembles": family,
        "starts_s": [round(start - channel["first_us"] / 1e6, 1) for start in channel["starts_s"]] if alert else [],
        "sizes_bytes": [size and round(size) for size in channel["sizes_bytes"]] if alert else [],
        "addresses": channel["addresses"],
        "companions": [name_peer(each, defanged=False) for each in channel["companions"] or ()],
        **{each: channel[each] for each in _SEEN},
        **_list_first_ids(channel, client),
    }
    if channel["by_lookup"]:
        details |= {"port": None, "protocol": None}
    confirmed_name = None if channel["is_unconfirmed"] else name
    peers: list[Observable] = [] if is_sweep else [of_address(str(make_address(*server)), "peer")]
    # An allow-list matches the name unless DNS contradicts it. A lookup that was not seen does not.
    peers += of_host(name, "peer") if name and not channel["is_contradicted"] else ()
    peers += [] if channel["by_lookup"] else [of_port(channel["port"], protocol, "peer")]
    # The name may come later than the first alert, which then knew the channel by its address.
    addresses = {server, (channel["first"]["server_high"], channel["first"]["server_low"])}
    aliases = [(client, each) for each in sorted(addresses)] if confirmed_name and not channel["by_proxy"] else []
    return (client, channel["port"] if is_sweep else confirmed_name or server), {
        "aliases": aliases,
        "source": channel["first"]["source"],
        "subject": str(make_address(*client)),
        "kind": _KINDS.get(behaviours[0], "controller") if behaviours else "controller",
        "host": str(make_address(*client)),
        "ports": () if channel["by_lookup"] else (channel["port"],),
        "peer": None if is_sweep else name if channel["by_lookup"] else format_endpoint(*server, channel["port"]),
        "peer_names": (name,) if name else (),
        "observables": (of_address(str(make_address(*client)), "host"), *peers),
        "verdict": "suspected controller" if alert else "below threshold",
        "title": title,
        "start": utc_time(channel["first_us"]),
        "end": utc_time(channel["last_us"]),
        "reasons": tuple(reasons),
        "details": details,
    }


def _list_first_ids(channel: Mapping[str, Any], client: tuple[int, int]) -> dict[str, str | None]:
    """Return the ids by which an analyst finds the channel in other tools."""
    first = channel["first"]
    ends = (*client, first["client_port"]), (first["server_high"], first["server_low"], channel["port"])
    return {
        "uid": first["uid"],
        "community_id": first["community_id"] or compute_community_id(*ends, channel["protocol"]),
    }
