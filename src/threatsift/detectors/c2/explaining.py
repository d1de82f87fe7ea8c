"""A channel's signs, in words."""

from collections.abc import Mapping
from typing import Any

from threatsift._util.phrases import defang_host, format_count, format_duration, format_size, join_words
from threatsift.detectors.c2.signs import BEHAVIOURS, EXCUSING, TRAITS
from threatsift.traffic import services
from threatsift.traffic.addresses import format_endpoint

Channel = Mapping[str, Any]

_TITLES = {
    "check_ins": "Regular check-ins",
    "retries": "Repeated failed attempts to connect",
    "repeats": "The same small exchange, over and over",
    "heartbeat": "A long-lived connection with a heartbeat",
    "upload": "A held session that mostly uploads",
    "sweep": "Scanning for open ports",
    "failed_lookups": "A burst of lookups that appear to fail",
    "unknown_protocol": "An unknown protocol to an outside server",
    "hands_over": "A one-way upload to a rare server",
    "fetches_program": "A program fetched by something other than a web page",
    "mail_or_ftp": "Mail or FTP straight to an outside server",
    **dict.fromkeys(("nameless_tls", "self_signed", "odd_certificate", "rare_fingerprint"), "TLS unlike a browser's"),
    **dict.fromkeys(
        ("post", "script", "post_to_root", "long_token", "false_browser", "no_agent", "no_accept", "old_http"),
        "Web requests unlike a browser's",
    ),
}
_OF_THE_PEER = "Connections to a doubtful server"
# The signs whose words need no figure.
_WORDS = {
    "script": "it calls a PHP script with no referrer",
    "post_to_root": "it posts to the site's root",
    "long_token": "its requests carry a long encoded string",
    "false_browser": "its user agent claims a browser, but lacks a browser's headers",
    "no_agent": "its requests have no user agent",
    "no_accept": "its requests have no Accept header",
    "old_http": "it speaks HTTP/1.0",
    "fetches_program": "it asks for a program or a script, and no web page prompted that",
    "abused_suffix": "the name is under a top-level domain that criminals favour",
    "mail_client": "it reads a mailbox, as mail programs do",
    "ftp_download": "it fetches files by FTP",
    "bad_host": "the host that it asks for is no valid Internet name",
    "request_to_address": "it asks for a bare address",
    "nameless_tls": "its TLS hello names no server",
    "self_signed": "the certificate is self-signed",
    "rare_name": "the name is not among the popular sites",
    "open_service": "anyone can leave or collect data at this service",
    "generated_name": "the name looks generated",
    "dynamic_dns": "the name is from a dynamic DNS or tunnel service",
    "no_lookup": "no lookup of the server was seen",
    "unknown_protocol": "its protocol was not recognised",
    "remote_control_port": "the port is that of IRC or Telnet",
    "popular_name": "the name is that of a popular site",
    "browsing": "its requests follow links, as a browser's do",
    "named_product": "its user agent names a product",
    "own_headers": "its requests have an application's own headers",
    "local_server": "the server is on the local network",
    **dict.fromkeys(("scheduled", "long_schedule"), "it keeps to the second, as a scheduler does"),
    "lookup_timer": "lookups this steady may only follow the lifetime of the answer",
    "slow_timer": "it polls slowly and steadily over HTTPS, as updaters do",
    "udp": "it is UDP, where keep-alives are common",
}
_LEAST_PUSH = 0.4


def explain_channel(channel: Channel, weights: Mapping[str, float]) -> tuple[str, list[str], list[str]]:
    """Return a title, the reasons in the order of their weight in the score, and the behaviours among them."""
    pushes = {name: weight * channel[name] for name, weight in weights.items()}
    moved = sorted((name for name in pushes if abs(pushes[name]) >= _LEAST_PUSH), key=lambda name: -pushes[name])
    behaviours = [name for name in moved if name in BEHAVIOURS]
    reasons = [("but " if name in EXCUSING else "") + _describe_sign(name, channel) for name in moved]
    reasons = list(dict.fromkeys(reasons))
    if channel.get("new_peer"):
        reasons.append("it keeps this up for hours with a rare peer that came to the network only lately")
    if channel["companions"]:
        others = join_words([name_peer(each) for each in channel["companions"]])
        reasons.append(f"within minutes the host also made doubtful connections to {others}")
    signs = [name for name in moved if name in BEHAVIOURS or name in TRAITS]
    if not behaviours:
        title = next((_TITLES[name] for name in signs if name in _TITLES), _OF_THE_PEER)
        return (
            title if signs else "No sign of a controller",
            [format_count(channel["total"], "connection"), *reasons],
            [],
        )
    if channel["users"] == 1 and behaviours[0] not in ("sweep", "failed_lookups"):
        reasons.insert(len(behaviours), "no other host here uses this server")
    if channel["by_lookup"]:
        return "Regular lookups of one rare name", reasons, behaviours
    is_known_to_fail = behaviours[0] == "failed_lookups" and channel["answers"]
    return "A burst of failed lookups" if is_known_to_fail else _TITLES[behaviours[0]], reasons, behaviours


def name_peer(channel: Channel, defanged: bool = True) -> str:
    """Write a channel's name, or else its address, with its port."""
    if not channel["name"]:
        return format_endpoint(channel["server_high"], channel["server_low"], channel["port"])
    return f"{defang_host(channel['name']) if defanged else channel['name']}:{channel['port']}"


def _is_kept_open(channel: Channel) -> bool:
    return bool(channel["visits"] > 1.5 * channel["connections"])


def _describe_visits(channel: Channel) -> str:
    """Count the connections, and also the requests where those keep the rhythm on connections that stay open."""
    connections = format_count(channel["total"], "lookup" if channel["by_lookup"] else "connection")
    if channel.get("earlier_visits"):
        return f"{connections}, and {channel['earlier_visits']:,} on earlier days"
    if not _is_kept_open(channel):
        return connections
    return f"{format_count(max(channel['requests'], channel['visits']), 'request')} on {connections}"


def _describe_sizes(channel: Channel) -> list[str]:
    """Say how large the exchanges are, or nothing if the input does not show that."""
    if channel["size"] is None or _is_kept_open(channel):
        return []
    usual = format_size(channel["size"])
    return [f"the same size each time ({usual})" if channel["same_size"] >= 0.8 else f"about {usual} each"]


def _describe_bytes(sent: float, received: float) -> str:
    return f"it sent {format_size(sent)} and received {format_size(received)}"


def _describe_sign(sign: str, channel: Channel) -> str:
    if sign in _WORDS:
        return _WORDS[sign]
    speaks = services.NAMES.get(channel["service"])
    connections = format_count(channel["total"], "connection")
    held, neighbours = format_duration(channel["longest_s"]), format_count(channel["neighbours"], "server")
    lasted_s = max((channel["last_us"] - channel["first_us"]) / 1e6, channel["beats"] * channel["interval_s"])
    rate = channel["connections"] / max(channel["recent_s"], 1)
    rhythm = f"every {format_duration(channel['interval_s'])} ± {format_duration(max(channel['jitter_s'], 0.001))}"
    if channel["controllers"] > 1:
        rhythm += f" in turn with {format_count(channel['controllers'] - 1, 'other server')}"
    return {
        "check_ins": ", ".join([_describe_visits(channel), rhythm, *_describe_sizes(channel)]),
        "retries": f"{connections}, of which {channel['failed_share']:.0%} failed"
        + (f", {rhythm}" if channel["regularity"] >= 0.8 else ""),
        "repeats": ", ".join([connections, *_describe_sizes(channel)]),
        "heartbeat": f"one connection stayed open for {held}, with {channel['long_packets']:,.0f} small packets",
        "upload": f"in {held} {_describe_bytes(channel['long_sent'], channel['long_received'])}",
        "sweep": f"{channel['swept']:,} of {channel['tried']:,} addresses did not accept on port {channel['port']}",
        "failed_lookups": f"{channel['count']:,} lookups, lately {rate:.1f}/s, "
        + (
            f'{channel["no_such_name"]:,} answered "no such name"'
            if channel["answers"]
            else "with long answers of one size"
        ),
        "post": f"{format_count(channel['posts'], 'POST')} that no web page prompted",
        "odd_certificate": f"the certificate is for {channel['subject'] or 'nobody'}",
        "rare_fingerprint": "its TLS fingerprint is rare here: "
        + format_count(channel["fingerprint_users"] or 0, "host"),
        "rare_program": f"{channel['program']} connects from only {channel['program_users']} of "
        f"{format_count(channel['hosts_with_programs'], 'host')}",
        "strange_port": f"it speaks {speaks} on port {channel['port']}",
        "mail_or_ftp": f"it sent {format_size(channel['bytes_sent'])} by {speaks}",
        "hands_over": _describe_bytes(channel["bytes_sent"], channel["bytes_received"]),
        "monitor": f"the host polls {channel['sites_on_timer']:,} sites on this one timer, as a monitor does",
        "common_software": f"{channel['users']:,} of {channel['hosts']:,} hosts use this server",
        "several_hosts": f"{channel['users_checking_in']:,} hosts check in with this rare server",
        "after_download": "it began within minutes of the download of a program",
        "after_address_check": "it began just after the host asked a service for its public address",
        "host_fails_lookups": f'{channel["host_no_such_name"]:,} of the host\'s lookups were answered "no such name"',
        "odd_port": f"port {channel['port']} is that of no common service",
        "persistence": f"it kept its rhythm for {format_duration(lasted_s)}",
        "known_service": f"port {channel['port']} is that of a service that polls or idles by design",
        "shared_server": f"{channel['users']:,} hosts use this server",
        "large_provider": f"the host also uses {neighbours} in the same address range",
        "file_sharing": f"the host has {channel['odd_peers']:,} peers on odd ports, as in file sharing",
    }[sign]
