"""What the logs of proxies, resolvers and endpoints let the driver add to any detector's finding."""

import ipaddress
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from typing import Any

import polars as pl

from threatsift._util.phrases import join_words
from threatsift.records.findings import Finding, time_us
from threatsift.tables.windows import Window
from threatsift.traffic.addresses import split_address
from threatsift.traffic.stand_ins import HOST_TEXT, SERVER_TEXT

col = pl.col
_MOST_PROGRAMS = 3


def name_programs(finding: Finding, names: Window) -> Finding:
    """Add the programs on the finding's host that used its peer, or else its ports, while it lasted."""
    rows = names["programs"]
    if rows.is_empty() or not finding.start:
        return finding
    peers = [each for each in finding.observables if each.role == "peer"]
    is_peer = [_is_address("dst", each.value) for each in peers if each.kind == "address"]
    is_peer += [("." + col("name")).str.ends_with(f".{each.value}") for each in peers if each.kind == "domain"]
    start_us, end_us = time_us(finding.start), time_us(finding.end or finding.start)
    rows = rows.filter(
        _is_address("src", finding.host or finding.subject),
        pl.any_horizontal(is_peer) if is_peer else col("dst_port").is_in(list(finding.ports)),
        (col("first_us") <= end_us) & (col("last_us") >= start_us),
    )
    totals = rows.group_by("program").agg(col("count").sum()).sort(-col("count"), "program")
    programs = totals["program"].head(_MOST_PROGRAMS).to_list()
    if not programs:
        return finding
    reason = f"the program was {programs[0]}" if len(programs) == 1 else f"the programs were {join_words(programs)}"
    is_said = all(any(program in each for each in finding.reasons) for program in programs)
    reasons = finding.reasons if is_said else (*finding.reasons, reason)
    return replace(finding, reasons=reasons, details={**finding.details, "programs": programs})


def _is_address(side: str, text: str) -> pl.Expr:
    with suppress(ValueError):
        high, low = split_address(ipaddress.ip_address(text))
        return (col(f"{side}_low") == pl.lit(low, pl.UInt64)) & (col(f"{side}_high") == pl.lit(high, pl.UInt64))
    return pl.lit(False)


def replace_stand_ins(finding: Finding, find_host_name: Callable[[str], str]) -> Finding:
    """Put names in the place of the addresses that `traffic.stand_ins` made up, so that nobody is shown those."""
    kept = tuple(each for each in finding.observables if not _is_stand_in(each.value))
    if len(kept) == len(finding.observables) and not _is_stand_in(
        f"{finding.subject} {finding.peer} {finding.details}"
    ):
        return finding
    server = finding.peer_names[0] if finding.peer_names else "a server whose address is not logged"

    def rename(value: Any) -> Any:
        if isinstance(value, list | tuple):
            return type(value)(map(rename, value))
        if not isinstance(value, str):
            return value
        return HOST_TEXT.sub(lambda match: find_host_name(match[0]), SERVER_TEXT.sub(lambda _: server, value))

    texts = {
        name: rename(getattr(finding, name)) for name in ("subject", "peer", "title", "reasons", "host", "victims")
    }
    details = {key: rename(value) for key, value in finding.details.items()}
    if "community_id" in details:
        details["community_id"] = None
    return replace(finding, **texts, details=details, observables=kept)


def _is_stand_in(text: str) -> bool:
    return bool(SERVER_TEXT.search(text) or HOST_TEXT.search(text))
