"""Scans and guesses in words: the identity, score and fields of each finding."""

import ipaddress
import math
from collections.abc import Iterator, Sequence
from typing import Any

import polars as pl

from threatsift._util.phrases import format_count, format_duration, format_span, join_words, quote
from threatsift.detectors.interface import Described
from threatsift.detectors.probe.contacts import ACTOR, TARGET
from threatsift.detectors.probe.guessing import LOGIN
from threatsift.detectors.probe.logins import WEB
from threatsift.records.findings import utc_time
from threatsift.records.observables import Observable, of_address, of_host, of_port
from threatsift.traffic.addresses import make_address
from threatsift.traffic.packets.schema import ICMP, TCP, UDP

col = pl.col
MOST_LISTED, _MOST_SENDERS = 20, 100
_PROTOCOLS = {TCP: "tcp", UDP: "udp", ICMP: "icmp"}


def describe_scans(contacts: pl.DataFrame) -> Iterator[Described]:
    """Describe one finding for all that an actor scanned inside, and one for all outside."""
    for (high, low, is_inside), rows in _split_groups(contacts, [*ACTOR, "dst_is_local"]):
        actor, hosts, network = str(make_address(high, low)), rows.n_unique(TARGET), find_covering_network(rows)
        peer = network if hosts == 1 else None
        by_use = (
            rows.filter(col("protocol") != ICMP).group_by("dst_port").len().sort(-col("len").cast(pl.Int64), "dst_port")
        )
        ports, protocols = by_use["dst_port"].to_list(), [_PROTOCOLS[each] for each in rows["protocol"].unique().sort()]
        targets = peer or format_count(hosts, "inside host" if is_inside else "outside host")
        # The actor may use those that answered all day, so only the others tell when it scanned.
        accepted, missed = rows.filter("answered"), rows.filter(~col("answered"))
        attempts, units = (
            int(missed["count"].sum()),
            "hosts" if len(ports) <= 1 else "ports" if peer else "ports in all",
        )
        means = join_words([protocol.upper() for protocol in protocols])
        reasons = [
            f"{format_count(attempts, 'failed attempt')} by {means} in {_describe_duration(missed)}",
            f"{missed.height:,} of the {rows.height:,} {units} refused or did not answer",
        ]
        if network and not peer:
            reasons.append(f"all of the targets are in {network}")
        if accepted.height:
            count, first = accepted.n_unique(TARGET), list_busiest(accepted, TARGET)[0]
            reasons.append(f"{count:,} hosts answered, such as {first}" if count > 1 else f"{first} answered")
        fields = {
            "subject": actor,
            "peer": peer,
            "verdict": "scan",
            "kind": "scan",
            "host": actor,
            "ports": tuple(sorted(ports[:MOST_LISTED])),
            "title": f"Scan of {_describe_ports(ports)} on {targets}" if ports else f"Ping sweep of {targets}",
            "reasons": tuple(reasons),
            "details": {
                "techniques": ["T1046" if is_inside and rows["is_own"].any() else "T1595"],
                "attempts": attempts,
                "inside": is_inside,
                "targets": hosts,
                "network": network,
                "protocols": protocols,
                "ports": sorted(ports[:MOST_LISTED]),
                "port_count": len(ports),
                "answering": list_busiest(accepted, TARGET),
            },
            "observables": (of_address(actor, "host"), *_list_observables(network, ports, protocols)),
            **find_span(missed),
        }
        yield ("scan", actor, is_inside), _score(0.75 if is_inside else 0.65, rows.height), fields


def describe_guesses(pairs: pl.DataFrame) -> Iterator[Described]:
    """Describe one finding for each actor and kind of login, and one for each campaign."""
    if pairs.is_empty():
        return
    pairs = pairs.with_columns(actor=pl.when(~col("in_campaign")).then(pl.struct(ACTOR)), count="attempts")
    for (service, login, _), rows in _split_groups(pairs, [*LOGIN, "actor"]):
        yield _describe_guessing(service, login, rows)


def _describe_guessing(service: str, login: str, rows: pl.DataFrame) -> Described:
    actors, servers = list_busiest(rows, ACTOR, _MOST_SENDERS), list_busiest(rows.filter(col("dst_low") > 0), TARGET)
    actor_count, server_count, in_campaign = rows.n_unique(ACTOR), rows.n_unique(TARGET), rows["in_campaign"][0]
    peer, site = servers[0] if servers and server_count == 1 else None, of_host(login.partition("/")[0], "peer")
    failed, short, entered = int(rows["failed"].sum()), int(rows["short"].sum()), rows.filter("succeeded")
    is_sure, ports = failed >= short, rows["dst_port"].filter(rows["dst_port"] > 0).unique().sort().to_list()
    is_spraying = rows["is_sprayer"].any() and not in_campaign
    title = f"{service} password {'spraying' if is_spraying else 'guessing'}"
    title += f" on {peer}" if peer else f" on {server_count:,} servers" if servers else ""
    title += f" from {actor_count:,} addresses" if actor_count > 1 else ""
    reasons = [f"{_describe_attempts(service, login, failed, short)} in {_describe_duration(rows)}"]
    if in_campaign:
        reasons.append(f"the busiest addresses: {join_words(actors[:3])}")
    else:
        reasons.append(f"at most {max(rows['peak']):,} on one server in ten minutes")
    first_entry = entered.sort("accepted_us", *TARGET).row(0, named=True) if entered.height else None
    if first_entry:
        title += ", which seems to have succeeded"
        what = "a login was accepted" if first_entry["by_log"] else "a much larger session began"
        where = f" on {make_address(first_entry['dst_high'], first_entry['dst_low'])}" if servers else ""
        reasons.insert(
            0, f"after the guesses, {what}{where} at {format_span(utc_time(first_entry['accepted_us']), None)}"
        )
    base = 0.9 if first_entry else 0.75 if rows["src_is_local"].any() else 0.55
    # An allow-list must name every address of a campaign to silence it.
    senders = [of_address(each, "sender") for each in actors if actor_count <= _MOST_SENDERS]
    fields = {
        "subject": actors[0],
        "peer": peer,
        "peer_names": tuple(each.value for each in site if each.kind == "domain"),
        "verdict": "guessing",
        "kind": "break-in" if first_entry else "guessing",
        "host": actors[0],
        "victims": tuple(list_busiest(entered.filter(col("dst_low") > 0), TARGET)),
        "ports": tuple(ports[:MOST_LISTED]),
        "title": title,
        "reasons": tuple(reasons),
        "details": {
            "techniques": ["T1110.003" if is_spraying else "T1110.001", *(["T1078"] if first_entry else [])],
            "service": service,
            "login": login or None,
            "attempts": failed + short,
            "failed_logins": failed,
            "succeeded": bool(first_entry),
            "ports": ports[:MOST_LISTED],
            "targets": server_count,
            "top_targets": servers,
            "actors": actor_count,
            "top_actors": actors[:MOST_LISTED],
        },
        "observables": (
            *(senders if in_campaign else [of_address(actors[0], "host")]),
            *_list_observables(peer, ports, ["tcp"]),
        ),
        **find_span(rows),
    }
    identity = ("guessing", service, login, None if in_campaign else actors[0])
    return identity, _score(base + 0.04 * is_sure, failed + short), fields


def _describe_ports(ports: Sequence[int]) -> str:
    if len(ports) > 3:
        return format_count(len(ports), "port")
    return f"{'ports' if len(ports) > 1 else 'port'} {join_words([*map(str, sorted(ports))])}"


def _describe_attempts(service: str, login: str, failed: int, short: int) -> str:
    if service != WEB:
        alike = f"{format_count(short, 'session')} with the size and length of a failed login"
        parts = [(failed, format_count(failed, "failed login")), (short, alike)]
        return join_words([words for count, words in parts if count])
    _, slash, path = login.partition("/")
    if slash:
        return f"{format_count(failed + short, 'post')} to {quote(slash + path)}"
    return f"{format_count(short, 'request')} refused with status 401"


def _list_observables(target: str | None, ports: Sequence[int], protocols: Sequence[str]) -> Iterator[Observable]:
    """Name the target, and the port if there is only one, since an allow-list matches any one observable."""
    if target:
        yield of_address(target, "peer")
    if len(ports) == 1:
        yield of_port(ports[0], protocols[0] if len(protocols) == 1 else None, "peer")


def _score(base: float, count: int) -> float:
    """Add a little for its size to the score of a kind of behaviour, which orders the findings of that kind."""
    return base + min(0.05, 0.01 * math.log10(max(count, 1)))


def _split_groups(rows: pl.DataFrame, keys: list[str]) -> Iterator[tuple[tuple[Any, ...], pl.DataFrame]]:
    if rows.height:
        for group in rows.sort(*ACTOR, *keys[2:]).partition_by(keys):
            yield group[keys].row(0), group


def list_busiest(rows: pl.DataFrame, side: list[str], most: int = MOST_LISTED) -> list[str]:
    """Return the addresses on one side that have the most contacts."""
    totals = rows.group_by(side).agg(col("count").sum()).sort(-col("count"), *side).head(most)
    return [str(make_address(high, low)) for high, low, _ in totals.iter_rows()]


def find_covering_network(rows: pl.DataFrame) -> str | None:
    """Return the only target, or else the smallest network that holds them all, if that is a /16 or a /48 at most."""
    ordered = rows[TARGET].sort(TARGET)
    first, last = make_address(*ordered.row(0)), make_address(*ordered.row(-1))
    if first == last:
        return str(first)
    bits = (int(first) ^ int(last)).bit_length()
    if first.version != last.version or bits > (16 if first.version == 4 else 80):
        return None
    return str(ipaddress.ip_network(first).supernet(bits))


def find_span(rows: pl.DataFrame) -> dict[str, Any]:
    """Return a finding's `start` and `end`, and the `source` of its earliest row."""
    source = col("source").sort_by("first_us", "source").first()
    first_us, last_us, number = rows.select(col("first_us").min(), col("last_us").max(), source).row(0)
    return {"start": utc_time(first_us), "end": utc_time(last_us), "source": number}


def _describe_duration(rows: pl.DataFrame) -> str:
    times = find_span(rows)
    return format_duration((times["end"] - times["start"]).total_seconds())
