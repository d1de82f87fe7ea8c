"""A channel as the fields of a finding."""

from collections.abc import Mapping
from typing import Any

from threatsift.detectors.c2.explaining import explained
from threatsift.detectors.c2.families import resembled
from threatsift.detectors.c2.weights import Weights
from threatsift.records.findings import FindingKind, utc_time
from threatsift.records.observables import Observable, of_address, of_host, of_port
from threatsift.traffic.addresses import address, endpoint_text
from threatsift.traffic.flows.community_id import community_id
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


def described(channel: Mapping[str, Any], weights: Weights, alert: bool) -> tuple[tuple[object, ...], dict[str, Any]]:
    """What identifies the finding, and its fields."""
    client, server = ((channel[f"{side}_high"], channel[f"{side}_low"]) for side in ("client", "server"))
    title, reasons, behaviours = explained(channel, weights.weights)
    if family := resembled(channel, weights.families):
        title += f"; resembles {family}"
        reasons.append(f"port, interval and size resemble {family}'s check-ins")
    is_sweep, protocol = channel["swept"] > 0, "tcp" if channel["protocol"] == TCP else "udp"
    name = None if is_sweep else channel["name"]
    details = {each: round(value, 3) if isinstance(value := channel[each], float) else value for each in _MEASURES}
    details |= {
        "protocol": protocol,
        "connections": channel["total"],
        "behaviours": behaviours,
        "resembles": family,
        "starts_s": [round(start - channel["first_us"] / 1e6, 1) for start in channel["starts_s"]] * alert,
        "addresses": channel["addresses"],
        **{each: channel[each] for each in _SEEN},
        **_first_connection(channel, client),
    }
    # A name that DNS does not bear out is the client's own claim, and must not match an allow-list.
    vouched_name = None if channel["is_doubted"] else name
    peers: list[Observable] = [] if is_sweep else [of_address(str(address(*server)), "peer")]
    peers += of_host(vouched_name, "peer") if vouched_name else ()
    return (client, channel["port"] if is_sweep else vouched_name or server), {
        "subject": str(address(*client)),
        "kind": _KINDS.get(behaviours[0], "controller") if behaviours else "controller",
        "host": str(address(*client)),
        "ports": (channel["port"],),
        "peer": None if is_sweep else endpoint_text(*server, channel["port"]),
        "peer_names": (name,) if name else (),
        "observables": (of_address(str(address(*client)), "host"), *peers, of_port(channel["port"], protocol, "peer")),
        "verdict": "suspected controller" if alert else "below threshold",
        "title": title,
        "start": utc_time(channel["first_us"]),
        "end": utc_time(channel["last_us"]),
        "reasons": tuple(reasons),
        "details": details,
    }


def _first_connection(channel: Mapping[str, Any], client: tuple[int, int]) -> dict[str, str | None]:
    """The ids by which an analyst finds the channel in other tools."""
    first = channel["first"]
    ends = (*client, first["client_port"]), (first["server_high"], first["server_low"], channel["port"])
    return {"uid": first["uid"], "community_id": first["community_id"] or community_id(*ends, channel["protocol"])}
