"""A channel's signs, in words."""

from collections.abc import Mapping
from typing import Any

from threatsift._util.phrases import counted, duration, size
from threatsift.detectors.c2.signs import BEHAVIOURS, EXCUSING

Channel = Mapping[str, Any]

_TITLES = {
    "check_ins": "Regular check-ins",
    "retries": "Repeated failed attempts to connect",
    "repeats": "The same small exchange, over and over",
    "heartbeat": "A long-lived connection with a heartbeat",
    "upload": "A held session that mostly uploads",
    "sweep": "Scanning for open ports",
    "failed_lookups": "A burst of lookups that appear to fail",
}
_LEAST_PUSH = 0.4


def explained(channel: Channel, weights: Mapping[str, float]) -> tuple[str, list[str], list[str]]:
    """A title, the reasons in the order of their weight in the score, and the behaviours among them."""
    pushes = {name: weight * channel[name] for name, weight in weights.items()}
    moved = sorted((name for name in pushes if abs(pushes[name]) >= _LEAST_PUSH), key=lambda name: -pushes[name])
    behaviours = [name for name in moved if name in BEHAVIOURS]
    reasons = [("but " if name in EXCUSING else "") + _words(name, channel) for name in moved]
    if not behaviours:
        return "No sign of a controller", [counted(channel["total"], "connection"), *reasons], []
    if channel["users"] == 1 and behaviours[0] not in ("sweep", "failed_lookups"):
        reasons.insert(len(behaviours), "no other host here uses this server")
    return _TITLES[behaviours[0]], reasons, behaviours


def _words(sign: str, channel: Channel) -> str:
    connections = counted(channel["total"], "connection")
    held, usual = duration(channel["longest_s"]), size(channel["size"] or 0)
    rate = channel["connections"] / max(channel["recent_s"], 1)
    rhythm = f"every {duration(channel['interval_s'])} ± {duration(max(channel['jitter_s'], 0.001))}"
    if channel["controllers"] > 1:
        rhythm += f" in turn with {counted(channel['controllers'] - 1, 'other server')}"
    sizes = f"the same size each time ({usual})" if (channel["same_size"] or 0) >= 0.8 else f"about {usual} each"
    return {
        "check_ins": f"{connections}, {rhythm}, {sizes}",
        "retries": f"{connections}, of which {channel['failed_share']:.0%} failed"
        + (f", {rhythm}" if channel["regularity"] >= 0.8 else ""),
        "repeats": f"{connections}, {sizes}",
        "heartbeat": f"one connection stayed open for {held}, with {channel['long_packets']:,.0f} small packets",
        "upload": f"in {held} it sent {size(channel['long_sent'])} and received {size(channel['long_received'])}",
        "sweep": f"{channel['swept']:,} of {channel['tried']:,} addresses did not accept on port {channel['port']}",
        "failed_lookups": f'{channel["count"]:,} lookups, lately {rate:.1f}/s, with answers the size of "no such name"',
        "odd_port": f"port {channel['port']} is that of no common service",
        "remote_control_port": "the port is that of IRC or Telnet",
        "persistence": f"it kept its rhythm for {duration((channel['last_us'] - channel['first_us']) / 1e6)}",
        "known_service": f"port {channel['port']} is that of a service that polls or idles by design",
        "local_server": "the server is on the local network",
        "shared_server": f"{channel['users']:,} hosts use this server",
        "large_provider": f"the host also uses {counted(channel['neighbours'], 'server')} in the same address range",
        "file_sharing": f"the host has {channel['odd_peers']:,} peers on odd ports, as in file sharing",
        "scheduled": "it keeps to the second, as a scheduler does",
        "udp": "it is UDP, where keep-alives are common",
    }[sign]
